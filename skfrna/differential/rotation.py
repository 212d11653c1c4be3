"""Moderated t statistics under the null hypothesis, by rotating the residuals (Langsrud 2005; Wu et al. 2010).

A rotation mixes a gene's effect with its residuals, by the same random direction for all genes. Like a permutation of
the samples it keeps the genes' correlations, but it allows any design and never runs out at three samples a group.
"""

from typing import NamedTuple

import numpy as np
from scipy.special import stdtrit

from skfrna.differential.designs import dry_run
from skfrna.differential.least_squares import Blocks, Design, fit_genes, mean_share
from skfrna.differential.models import GeneModels
from skfrna.numerics.blocks import gene_blocks
from skfrna.typing import FloatArray, IntArray


class RotatableResiduals(NamedTuple):
    """The rows × genes of one error stratum, in units of each gene's moderated standard deviation.

    With a unit direction (a, v), a gene of moderated t has the effect u = a t + v · `residuals`, and the moderated
    t u / √(1 + (t² - u²) / `freedom`). What is under the root is at least the prior's share of it, `least`.
    """

    residuals: FloatArray
    freedom: FloatArray
    least: FloatArray
    design: Design
    n_dimensions: float

    def null_effects(self, t: FloatArray) -> FloatArray:
        """`t`, with none larger than chance gives a gene of its rank. True effects would otherwise widen the null."""
        order = np.argsort(np.abs(t))
        by_chance = np.empty(len(t))
        by_chance[order] = stdtrit(np.median(self.freedom), 0.5 + (np.arange(len(t)) + 0.5) / (2 * len(t)))
        return np.clip(t, -by_chance, by_chance).astype(np.float32)

    def directions(self, n_rotations: int, rng: np.random.Generator) -> tuple[FloatArray, FloatArray]:
        """Random unit directions: the part a of each along the effect, and rotations × rows of v."""
        along, across = rng.standard_normal(n_rotations), rng.standard_normal((n_rotations, len(self.residuals)))
        # Only what the terms leave of v meets the residuals, and counts towards its length.
        variance = np.nan_to_num(fit_genes(across.T, self.design).variance[:, 0], nan=1)
        length = np.sqrt(along**2 + variance * self.n_dimensions)
        return (along / length).astype(np.float32), (across / length[:, None]).astype(np.float32)


def error_strata(models: GeneModels, contrasts: FloatArray) -> IntArray:
    """For each contrast, the stratum that most of its variance comes from: 1 if it is made between patients."""
    return dry_run(models.design).contrast_variance(contrasts)[0].argmax(axis=0)


def rotatable_residuals(models: GeneModels, stratum: int, genes: IntArray) -> RotatableResiduals:
    """The residuals of `genes`, which are positions among the models, in one stratum."""
    terms, codes, n_tested, correlation = models.design
    patients, design = Blocks(np.ones((len(terms), 1)), codes), Design(terms, codes, n_tested)
    if stratum:
        design = Design(
            patients.members @ terms / np.bincount(codes)[:, None], np.zeros(codes.max() + 1, int), n_tested
        )
    whitened = np.empty((len(design.terms), models.residuals.shape[1]), np.float32, order="F")
    for block in gene_blocks(models.residuals):
        residuals = models.residuals[:, block]
        is_present = ~np.isnan(residuals)
        weights = is_present * (1.0 if models.weights is None else models.weights[:, block])
        residuals = np.where(is_present, residuals, 0)
        if correlation is not None:
            totals = patients.members @ weights
            means = patients.means(residuals, weights, totals)
            residuals = means if stratum else residuals - means[codes]
            weights = totals * mean_share(patients.members @ is_present, correlation) if stratum else weights
        whitened[:, block] = residuals * np.sqrt(weights)

    own, moderated = models.fit, models.moderated
    squares = np.nan_to_num(own.variance * own.freedom / moderated.variance)[genes, stratum]
    whitened = whitened if len(genes) == whitened.shape[1] else whitened[:, genes]
    lengths = np.einsum("ij,ij->j", whitened, whitened)
    whitened *= np.sqrt(np.divide(squares, lengths, out=np.zeros_like(squares), where=lengths > 0), dtype=np.float32)
    freedom = np.maximum(moderated.freedom[genes, stratum], 1)
    return RotatableResiduals(
        residuals=whitened,
        freedom=freedom.astype(np.float32),
        least=np.maximum(1 - squares / freedom, np.finfo(np.float32).eps).astype(np.float32),
        design=design,
        n_dimensions=float(own.freedom[genes, stratum].max()),
    )
