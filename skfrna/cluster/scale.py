"""Everything here takes log expression: notice counts."""

import numpy as np

from skfrna.cohort.validation import MIN_GENES_TO_JUDGE_SCALE

COUNTS_ADVICE = (
    "takes log expression, but X looks like counts or linear intensities, in which depth and a few abundant "
    "genes hide all else. Put it through CountNormalizer first."
)
# Far above any logarithm, and above percentages too.
_LARGE_COUNT = 200


def looks_like_counts(values: np.ndarray) -> bool:
    """Whether a matrix of many genes is plainly on a linear scale."""
    return bool(
        values.shape[1] >= MIN_GENES_TO_JUDGE_SCALE
        and np.fmax.reduce(values, axis=None) > _LARGE_COUNT
        and np.fmin.reduce(values, axis=None) >= 0
    )


def refuse_counts(values: np.ndarray, user: str) -> None:
    """Raise a `ValueError` on behalf of `user` if `values` look like counts."""
    if looks_like_counts(values):
        raise ValueError(f"{user} {COUNTS_ADVICE}")
