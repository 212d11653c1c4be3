"""From a damaged library's rates to those of its tissue, as frozen samples of the same kind show it.

The counts measure the library, and the library is the tissue with damage and noise. On the log scale,

    library = each gene's mean in the damaged libraries + shared biology + the gene's own biology + damage + noise.

Shared biology is up to ten principal components of the frozen samples, and the first one of the damaged libraries,
weighted by their quality. Damage is the sample's own multiple of the mean FFPE effect, and its own trend with the
genes' mean log expression (their "levels"). The noise has one variance for each sample. The repaired profile is the
posterior mean of the biology, which is a Wiener filter.
"""

from dataclasses import dataclass, replace
from math import ceil
from typing import NamedTuple

import numpy as np

from skfrna.cohort.depth import PRIOR_COUNT
from skfrna.cohort.design import reference_code
from skfrna.cohort.names import level_name
from skfrna.exceptions import InputError, Option
from skfrna.preffect.covariates import BatchName, Covariates
from skfrna.preffect.input_counts import TissueCounts
from skfrna.preffect.linear.low_rank import LowRank
from skfrna.preffect.linear.model import MAX_Z, MOST_DOWNWARD_STRETCH, LinearModel
from skfrna.preffect.recognition import Match
from skfrna.typing import BoolArray, FloatArray, IntArray

# The value of `reference` that names the reference cohort in place of a batch.
REFERENCE_COHORT = "reference_cohort"
# Subtypes, proliferation, stroma and immune cells lie within the first ten. The rest is kept gene by gene.
_COMPONENTS = 10
# Variances depend on the fit, and that on them. A third round changes no error by 1%.
_ROUNDS = 2
# A gene's variance is drawn to the median gene's as by this many samples, much as limma moderates it.
_PRIOR_SAMPLES = 3
# In median deviations. A program of some FFPE samples adds to the mean effect in a few genes, and must not lead it.
_LARGEST_EFFECT = 2
# These fix a sample's noise within 5%, in this many scoring steps.
_NOISE_GENES, _NOISE_STEPS = 1000, 6
# A variance of log rates that is as good as none, and one that is as good as unlimited.
_NONE, _ANY = 1e-4, 1e4


class Libraries(NamedTuple):
    """Samples × genes: denoised `rates`, and whether each rests on a count."""

    rates: FloatArray
    observed: BoolArray

    def take(self, rows: BoolArray, genes: IntArray) -> "Libraries":
        """Some of the samples and the genes."""
        return Libraries(self.rates[rows].take(genes, axis=1), self.observed[rows].take(genes, axis=1))


class _Fit(NamedTuple):
    """Each profile's `scores` with their posterior variances, what they leave over, and the variance of its noise."""

    scores: FloatArray
    score_variances: FloatArray
    residuals: FloatArray
    noise: FloatArray


@dataclass(frozen=True)
class Repair:
    """What the frozen samples and the damaged ones showed of the first tissue's `genes`."""

    batch: int | None  # the position of the frozen batch; None for the reference cohort
    genes: IntArray
    depth: float  # at which logs are taken
    n_frozen: int
    frozen_levels: FloatArray
    damaged_levels: FloatArray
    components: FloatArray  # of biology, in standard deviations
    gene_variance: FloatArray  # of the biology beyond those
    damage: FloatArray  # its directions, the first being a constant
    damage_variance: FloatArray

    def factors(self, libraries: Libraries) -> FloatArray:
        """What each rate is to be multiplied by."""
        logs = log_profiles(libraries.rates, self.depth)
        fit = self._fit(logs, libraries.observed)
        noise, limit = fit.residuals * (fit.noise / (self.gene_variance + fit.noise)), MAX_Z * np.sqrt(fit.noise)
        biology = fit.scores[:, len(self.damage) :] @ self.components + fit.residuals - noise.clip(-limit, limit)
        repaired = self.frozen_levels + biology
        # Taking the pseudocount off again inflates a decrease in a low-count gene, so such decreases are capped.
        least = np.exp(MOST_DOWNWARD_STRETCH * np.minimum(repaired - logs, 0))
        return np.maximum((np.exp(repaired) - PRIOR_COUNT) / _at_depth(libraries.rates, self.depth), least)

    def _fit(self, logs: FloatArray, observed: BoolArray) -> _Fit:
        """Weighted least squares for each row's damage and components, in turn with its noise."""
        profiles, terms = logs - self.damaged_levels, np.vstack([self.damage, self.components])
        precision = np.diag(np.r_[1 / self.damage_variance, np.ones(len(self.components))])
        products = (terms[:, None] * terms).reshape(-1, terms.shape[1])
        noise = np.zeros((len(logs), 1), logs.dtype)
        for _ in range(_ROUNDS):
            weights = 1 / (self.gene_variance + noise)
            covariance = np.linalg.inv((weights @ products.T).reshape(-1, *precision.shape) + precision)
            weights *= profiles
            scores = (covariance @ (weights @ terms.T)[:, :, None])[:, :, 0].astype(logs.dtype)
            residuals = profiles - scores @ terms
            noise = _excess_variance(residuals, observed, self.gene_variance)
        return _Fit(scores, covariance.diagonal(axis1=1, axis2=2), residuals, noise)


def libraries(
    covariates: Covariates, linear: LinearModel, samples: TissueCounts, rates: FloatArray, batch: int | None
) -> Libraries:
    """The `rates` of `samples` in the frozen `batch`, or else the average one, and at the mean of all annotations."""
    target = covariates.adjusted(covariates.average()[None], batch)
    return Libraries(rates * linear.factors(target - samples.design), ~np.isnan(samples.counts))


def frozen_batch(covariates: Covariates, reference: BatchName | None) -> int | None:
    """The position of the batch that `reference` names, if it names one."""
    if reference is None or reference == REFERENCE_COHORT:
        return None
    name = level_name(reference)
    if name in covariates.lone:
        raise InputError(Option("reference", name), " has one sample, whose biology would pass for the batch's.")
    return reference_code(reference, covariates.batches)


def is_damaged(covariates: Covariates, samples: TissueCounts, batch: int | None) -> BoolArray:
    """Which `samples` have reads, and are not in the frozen `batch`."""
    return samples.present if batch is None else samples.present & ~covariates.membership(samples.design)[:, batch]


def learn_frozen(frozen: Libraries, batch: int | None, genes: IntArray, depth: float) -> Repair:
    """The biology of the `frozen` samples, as a repair that knows of no damage yet."""
    logs = log_profiles(frozen.rates, depth)
    levels, n_frozen = logs.mean(axis=0), len(logs)
    profiles = logs - levels
    profiles -= profiles.mean(axis=1, keepdims=True)
    weights, themselves = np.ones(n_frozen, logs.dtype), Match.exact(np.arange(n_frozen))
    variance = _moderated(profiles, frozen.observed)
    for _ in range(_ROUNDS):
        scale = np.sqrt(variance)
        model = LowRank.fit(profiles / scale, weights, weights / n_frozen, _COMPONENTS, np.random.default_rng(0))
        # Leave-one-out errors, or a few frozen samples would seem to explain all biology.
        variance = _moderated(profiles - scale * model.predict(profiles / scale, themselves), frozen.observed)
    return Repair(
        batch=batch,
        genes=genes,
        depth=depth,
        n_frozen=n_frozen,
        frozen_levels=levels,
        damaged_levels=levels,
        components=_loadings(model, scale),
        gene_variance=variance,
        damage=np.ones_like(levels[None]),
        damage_variance=np.array([_ANY]),
    )


def learn_damage(repair: Repair, damaged: Libraries, batch_effect: FloatArray) -> Repair:
    """`repair` for libraries like the `damaged` ones, whose rates have already lost the mean `batch_effect`."""
    logs = log_profiles(damaged.rates, repair.depth)
    levels, frozen_variance = logs.mean(axis=0), repair.gene_variance
    effect = levels - repair.frozen_levels + batch_effect
    effect -= np.median(effect)
    largest = _LARGEST_EFFECT * np.median(np.abs(effect))
    damage = np.vstack([level_trends(repair.frozen_levels), effect.clip(-largest, largest)], dtype=logs.dtype)
    repair = replace(repair, damaged_levels=levels, damage=damage, damage_variance=np.full(len(damage), _ANY))
    fit = repair._fit(logs, damaged.observed)
    repair = _with_own_component(_pooled(repair, fit, damaged.observed, frozen_variance), fit)
    fit = repair._fit(logs, damaged.observed)
    repair = _pooled(repair, fit, damaged.observed, frozen_variance)
    # Damage that varies no more than chance allows is none, so an undamaged batch loses nothing, even on a panel.
    by_chance = fit.score_variances.mean(axis=0) * (1 + MAX_Z * np.sqrt(2 / len(logs)))
    spread = (fit.scores.var(axis=0) - by_chance)[1 : len(damage)]
    return replace(repair, damage_variance=np.r_[_ANY, spread.clip(_NONE**2)])


def _pooled(repair: Repair, fit: _Fit, observed: BoolArray, frozen_variance: FloatArray) -> Repair:
    """`repair` with the levels and genes' variances that the damaged libraries show, the good ones counting most."""
    reliability = observed * repair.gene_variance / (repair.gene_variance + fit.noise)
    shift = (reliability * fit.residuals).sum(axis=0) / reliability.sum(axis=0).clip(_NONE)
    weights, n_frozen = reliability**2, repair.n_frozen + _PRIOR_SAMPLES
    squares = (weights * (fit.residuals**2 - fit.noise)).sum(axis=0) + n_frozen * frozen_variance
    variance = np.maximum(squares / (weights.sum(axis=0) + n_frozen), _NONE)
    return replace(repair, damaged_levels=repair.damaged_levels + shift, gene_variance=variance)


def _with_own_component(repair: Repair, fit: _Fit) -> Repair:
    """`repair` with the leading component of the good damaged libraries as biology.

    A class of tumours that no frozen sample has is part of the mean effect, and would otherwise pass for damage.
    """
    effect, scale = len(repair.damage) - 1, np.sqrt(repair.gene_variance)
    weights = (repair.gene_variance / (repair.gene_variance + fit.noise)).mean(axis=1) ** 2
    profiles = fit.residuals + np.outer(fit.scores[:, effect], repair.damage[effect])
    profiles -= np.average(profiles, axis=0, weights=weights)
    model = LowRank.fit(profiles / scale, weights, np.zeros_like(weights), 1, np.random.default_rng(0))
    return replace(repair, components=np.vstack([repair.components, _loadings(model, scale)]))


def _loadings(model: LowRank, scale: FloatArray) -> FloatArray:
    """The log fold changes along each component, for one standard deviation of its shrunken scores."""
    return model.axes * scale / np.sqrt(model.precision)[:, None]


def log_profiles(rates: FloatArray, depth: float) -> FloatArray:
    """The log of each row's rates at one `depth`."""
    return np.log(_at_depth(rates, depth) + PRIOR_COUNT)


def level_trends(levels: FloatArray) -> FloatArray:
    """A constant, and the linear and the quadratic term in the genes' log `levels`."""
    return np.vander((levels - levels.mean()) / max(levels.std(), _NONE), 3, increasing=True).T


def amount_of_damage(differences: FloatArray, directions: FloatArray) -> FloatArray:
    """The root mean square log2 fold change of the part of each row's `differences` along the damage's `directions`."""
    return (differences @ np.linalg.pinv(directions) @ directions).std(axis=1) / np.log(2)


def _at_depth(rates: FloatArray, depth: float) -> FloatArray:
    return rates * (depth / rates.sum(axis=1, keepdims=True))


def _moderated(errors: FloatArray, observed: BoolArray) -> FloatArray:
    squares, n_observed = (observed * errors**2).sum(axis=0), observed.sum(axis=0, dtype=errors.dtype)
    typical = np.median((squares / n_observed.clip(1))[n_observed > 0])
    return np.maximum((squares + _PRIOR_SAMPLES * typical) / (n_observed + _PRIOR_SAMPLES), _NONE)


def _excess_variance(residuals: FloatArray, observed: BoolArray, gene_variance: FloatArray) -> FloatArray:
    """Each row's most likely variance beyond the genes' own, as a column, by Fisher scoring."""
    some = slice(None, None, ceil(len(gene_variance) / _NOISE_GENES))
    squares, own = residuals[:, some] ** 2, gene_variance[some]
    noise = squares.mean(axis=1, keepdims=True)
    for _ in range(_NOISE_STEPS):
        variance = own + noise
        weights, excess = observed[:, some] / variance**2, np.minimum(squares, MAX_Z**2 * variance) - own
        noise = (np.vecdot(weights, excess) / weights.sum(axis=1).clip(_NONE)).clip(0)[:, None]
    return noise
