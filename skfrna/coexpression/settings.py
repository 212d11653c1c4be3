"""The choices that decide a network. Nothing here needs numba, so a loaded model starts without it."""

from typing import Literal, NamedTuple, TypeAlias

from skfrna.numerics.moments import Moments
from skfrna.typing import BoolArray

Correlation: TypeAlias = Literal["pearson", "bicor"]
NetworkType: TypeAlias = Literal["unsigned", "signed", "signed hybrid"]

# R's minimum: among three samples, most pairs of genes correlate strongly.
MIN_SAMPLES = 4
# R's limit too. At this power even a correlation of 0.9 leaves an adjacency of 0.005.
MAX_POWER = 50
# The powers from 1 to this are tried, as in R's tutorials.
N_POWERS = 20
FIT_COLUMNS = ("fit", "r_squared", "slope", "truncated_r_squared", "mean_k", "median_k", "max_k")
# A gene that varies by less than this share of its level varies by rounding error.
_ROUNDING = 1e-10


class NetworkSettings(NamedTuple):
    """All that decides the network; a `power` of None is chosen by `scale_free_fit`.

    R keeps constant genes as nodes without links, which moves the scale-free fit and the height of the cut.
    They are counted here as `n_isolated`, and take no room in the matrix.
    """

    correlation: Correlation
    network: NetworkType
    power: float | None
    scale_free_fit: float
    n_isolated: int = 0


class ModuleSettings(NamedTuple):
    """All that decides the modules of a given network."""

    min_size: int
    deep_split: int
    pam_stage: bool
    merge_threshold: float
    min_kme: float


def measured_genes(moments: Moments, n_samples: int) -> BoolArray:
    """Which genes have a value in more than half of the samples, and in four or more."""
    return (2 * moments.n > n_samples) & (moments.n >= MIN_SAMPLES)


def varying_genes(moments: Moments) -> BoolArray:
    """Which genes vary by more than rounding error."""
    return moments.variance > (_ROUNDING * moments.mean) ** 2


def usual_power(n_samples: int, network: NetworkType) -> int:
    """The fallback of WGCNA's FAQ: fewer samples give larger chance correlations, which take a higher power."""
    steps = (n_samples <= 40) + (n_samples <= 30) + (n_samples < 20)
    return standard_power(network) + steps * (2 if network == "signed" else 1)


def standard_power(network: NetworkType) -> int:
    """The power that is customary for a cohort of ordinary size."""
    return 12 if network == "signed" else 6
