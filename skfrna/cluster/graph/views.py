"""Views of the expression matrix: coordinates in which samples of one subtype are neighbours."""

from typing import Literal, NamedTuple, TypeAlias, get_args

import numpy as np
from sklearn.utils.extmath import randomized_svd, row_norms

from skfrna.numerics.blocks import take_genes
from skfrna.numerics.moments import gene_moments
from skfrna.typing import FloatArray, IntArray

ComponentMetric: TypeAlias = Literal["wide_balanced", "narrow_balanced_angle", "narrow", "wide_angle"]
GeneMetric: TypeAlias = Literal["euclidean", "centred_cosine", "scaled_cosine", "cosine", "correlation", "manhattan"]
Metric: TypeAlias = ComponentMetric | GeneMetric
Distance: TypeAlias = Literal["euclidean", "cosine", "manhattan"]

COMPONENT_METRICS: tuple[Metric, ...] = get_args(ComponentMetric)

# Fewer genes make no profile: an angle says little, and missing or equal values are no sign of a failed sample.
MIN_GENES_FOR_PROFILE = 10
# The usual choice of variable genes for clustering, and a quarter of it, in which noise has less say.
_WIDE_GENES = 2000
_NARROW_GENES = (100, 500)
# Later components are mostly noise. Balancing raises the late ones, so it takes fewer.
_COMPONENTS, _BALANCED_COMPONENTS = 50, 20
# No gene weighs more than the one of this rank, so that RPS4Y1 and its few fellows make no subtype.
_CAP_RANK, _CAP_SHARE = 50, 0.05
# In a smaller panel a sample's mean is as likely to be biology as the brightness of its array.
_MIN_GENES_FOR_BRIGHTNESS = 50


class GeneScales(NamedTuple):
    """Each gene's mean and standard deviation in the training cohort; 0 for a gene that never varies."""

    means: FloatArray
    deviations: FloatArray


class GeneChoice(NamedTuple):
    """The columns that a view reads, and what is subtracted from and multiplied with each."""

    genes: IntArray
    means: FloatArray
    weights: FloatArray

    @property
    def has_brightness(self) -> bool:
        """Whether each sample's mean over the genes is taken out."""
        return len(self.genes) >= _MIN_GENES_FOR_BRIGHTNESS

    def centred(self, values: FloatArray) -> FloatArray:
        """The chosen genes, centred by gene and then by sample. A missing value is 0."""
        taken = values if len(self.genes) == values.shape[1] else take_genes(values, self.genes)
        view = np.subtract(taken, self.means, out=np.empty(taken.shape, np.float32), casting="same_kind")
        view *= self.weights.astype(np.float32)
        missing = np.isnan(view)
        view[missing] = 0
        if self.has_brightness:
            view -= (view.sum(axis=1) / np.maximum(np.count_nonzero(~missing, axis=1), 1)).astype(np.float32)[:, None]
            view[missing] = 0
        return view


class Components(NamedTuple):
    """Principal components: orthonormal genes × axes, and the samples' scores on them."""

    axes: FloatArray
    scores: FloatArray


def gene_scales(values: FloatArray) -> GeneScales:
    """Learn the genes' scales from the values that are not NaN."""
    _, means, variances = gene_moments(values)
    return GeneScales(np.nan_to_num(means), np.sqrt(np.nan_to_num(variances)))


def variable_genes(scales: GeneScales) -> tuple[GeneChoice, GeneChoice]:
    """The wide and the narrow choice of the most variable genes."""
    n_varying = max(int(np.count_nonzero(scales.deviations)), 1)
    ranked = np.argsort(-scales.deviations, kind="stable")[:n_varying]
    n_capped = min(_CAP_RANK, max(int(_CAP_SHARE * n_varying), 1), n_varying - 1)
    cap = scales.deviations[ranked[n_capped]] or 1.0

    def first(n_genes: int) -> GeneChoice:
        genes = np.sort(ranked[:n_genes])
        return GeneChoice(genes, scales.means[genes], 1 / np.maximum(scales.deviations[genes], cap))

    return first(_WIDE_GENES), first(int(np.clip(n_varying // 4, *_NARROW_GENES)))


def principal_components(view: FloatArray, n_axes: int = _COMPONENTS, n_iter: int = 4) -> Components:
    """The leading components of a centred `view`, without those that hold only rounding error."""
    _, sizes, axes = randomized_svd(view, min(n_axes, *view.shape), n_iter=n_iter, random_state=0)
    rank = max(np.count_nonzero(sizes > 1e-4 * sizes[0]), 1)
    axes = np.ascontiguousarray(axes[:rank].T)
    return Components(axes, view @ axes)


def components_near(view: FloatArray, guess: FloatArray) -> Components:
    """The leading components of a centred `view`, by one power iteration from scores that are nearly its own."""
    sketch = np.linalg.qr(guess)[0].T @ view
    squares, rotation = np.linalg.eigh((sketch @ sketch.T).astype(float))
    leading = np.flatnonzero(squares >= 1e-6 * squares[-1])[::-1]
    axes = sketch.T @ (rotation[:, leading] / np.sqrt(squares[leading] + 1e-30)).astype(np.float32)
    return Components(axes, view @ axes)


def unit_rows(matrix: FloatArray) -> FloatArray:
    """Scale each row to length 1 in place. A row of zeros stays, at a right angle to all others."""
    lengths = row_norms(matrix)[:, None]
    return np.divide(matrix, lengths, out=matrix, where=lengths > 0)


def balanced(scores: FloatArray) -> FloatArray:
    """Halfway to whitening: each component spreads by the square root of its singular value."""
    leading = scores[:, :_BALANCED_COMPONENTS]
    sizes = np.linalg.norm(leading, axis=0)
    return leading / np.sqrt(np.where(sizes > 0, sizes, 1))


def all_genes(metric: Metric, values: FloatArray, scales: GeneScales) -> FloatArray:
    """Every gene in float32, with its mean in place of NaN."""
    means, deviations = scales
    view = np.subtract(values, means, out=np.empty(values.shape, np.float32), casting="same_kind")
    view[np.isnan(view)] = 0
    if metric in ("cosine", "correlation"):
        view += means
        return view - view.mean(axis=1, keepdims=True) if metric == "correlation" else view
    # One unit for all genes keeps the squares within float32.
    units = deviations if metric == "scaled_cosine" else deviations.max()
    view *= np.divide(1, units, out=np.zeros(len(means), np.float32), where=deviations > 0)
    return view
