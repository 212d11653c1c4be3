"""Correlations between genes, each pair over the samples that both have."""

from dataclasses import dataclass
from typing import Self

import numpy as np
from numpy.typing import DTypeLike

from skfrna.coexpression.settings import Correlation
from skfrna.numerics.moments import gene_moments


@dataclass(frozen=True)
class Profiles:
    """Genes × samples, prepared so that the dot product of two complete genes is their correlation."""

    unit: np.ndarray
    missing: np.ndarray
    # Only where a robust correlation has to be worked out anew for pairs with missing values.
    raw: np.ndarray | None

    @classmethod
    def of(cls, values: np.ndarray, correlation: Correlation = "pearson", dtype: DTypeLike = np.float32) -> Self:
        """Prepare the columns of a samples × genes matrix."""
        missing = np.isnan(values)
        robust = correlation == "bicor"
        if robust:
            # Here and below, so that Pearson's correlation needs no numba.
            from skfrna.coexpression.biweight import biweight_deviations

            deviations = biweight_deviations(values)
        else:
            deviations = values - gene_moments(values).mean
        deviations[missing] = 0
        length = np.sqrt(np.einsum("ij,ij->j", deviations, deviations))
        deviations /= np.where(length > 0, length, np.inf)
        raw = np.array(values.T, float, order="C") if robust else None
        return cls(np.ascontiguousarray(deviations.T, dtype), np.ascontiguousarray(missing.T), raw)

    def __len__(self) -> int:
        return len(self.unit)

    def __getitem__(self, genes: slice | np.ndarray) -> Self:
        return type(self)(self.unit[genes], self.missing[genes], None if self.raw is None else self.raw[genes])


def correlate(a: Profiles, b: Profiles) -> np.ndarray:
    """The correlation of each gene of `a` with each of `b`; 0 where it is undefined."""
    products = a.unit @ b.unit.T
    partial = np.logical_or(a.missing.any(axis=0), b.missing.any(axis=0))
    if not partial.any():
        return products
    if a.raw is not None and b.raw is not None:
        from skfrna.coexpression.biweight import pairwise_biweight

        return pairwise_biweight(a.raw, b.raw, products)

    # Only the samples with a missing value make a pair's sums differ from each gene's own.
    present_a, present_b = (
        (~a.missing[:, partial]).astype(products.dtype),
        (~b.missing[:, partial]).astype(products.dtype),
    )
    n_shared = present_a @ present_b.T
    n_shared += max(np.count_nonzero(~partial), 1e-9)
    sum_a, sum_b = a.unit[:, partial] @ (present_b - 1).T, (present_a - 1) @ b.unit[:, partial].T
    squares_a = a.unit[:, partial] ** 2 @ present_b.T + _sum_of_squares(a, ~partial)[:, None]
    squares_b = present_a @ (b.unit[:, partial] ** 2).T + _sum_of_squares(b, ~partial)
    products -= sum_a * sum_b / n_shared
    products /= _spread(sum_a, squares_a, n_shared)
    products /= _spread(sum_b, squares_b, n_shared)
    return products


def pearson(a: np.ndarray, b: np.ndarray) -> np.ndarray:
    """Pearson's correlation of each column of `a` with each of `b`, in float64; NaN for a constant column."""
    first, second = Profiles.of(a, dtype=float), Profiles.of(b, dtype=float)
    defined = np.outer(first.unit.any(axis=1), second.unit.any(axis=1))
    return np.where(defined, correlate(first, second).clip(-1, 1), np.nan)


def _sum_of_squares(profiles: Profiles, samples: np.ndarray) -> np.ndarray:
    return profiles.unit**2 @ samples.astype(profiles.unit.dtype)


def _spread(total: np.ndarray, squares: np.ndarray, n: np.ndarray) -> np.ndarray:
    """The root of the centred sum of squares; infinite where rounding error is all that is left of it."""
    centred = squares - total * total / n
    centred[centred <= 100 * np.finfo(squares.dtype).eps * squares] = np.inf
    return np.sqrt(centred, out=centred)
