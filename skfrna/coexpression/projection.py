"""Meta-genes of new samples: a least-squares fit of fixed loadings to the genes that are present."""

from typing import NamedTuple

import numpy as np

# However small a module, one or two of its genes do not stand for it unless they are half of it.
_MIN_GENES = 3


def genes_needed(size: np.ndarray | int, min_coverage: float) -> np.ndarray:
    """How many of a module's genes must be present."""
    return np.ceil(np.maximum(min_coverage * size, np.minimum(_MIN_GENES, size / 2)) - 1e-9)


class Projection(NamedTuple):
    """The modules laid end to end: one entry of `genes`, `mean`, `std` and `loadings` for each member."""

    sizes: np.ndarray
    genes: np.ndarray
    mean: np.ndarray
    std: np.ndarray
    loadings: np.ndarray

    def coverage(self, values: np.ndarray) -> np.ndarray:
        """Samples × modules: the share of the genes that are present."""
        return self._per_module(~np.isnan(values[:, self.genes])) / self.sizes

    def meta_genes(self, values: np.ndarray, min_coverage: float) -> np.ndarray:
        """Samples × modules; NaN where too few genes are present."""
        terms = self._standardise(values)
        terms *= self.loadings
        totals = self._per_module(terms)
        if not np.isnan(totals).any():
            return totals / self._per_module(self.loadings**2)
        present = ~np.isnan(terms)
        weight = self._per_module(present * self.loadings**2)
        weight[(self._per_module(present) < genes_needed(self.sizes, min_coverage)) | (weight == 0)] = np.nan
        return self._per_module(np.where(present, terms, 0)) / weight

    def squared_error_saved(self, values: np.ndarray) -> float:
        """How much better each standardised gene is predicted by the rest of its module than by its mean."""
        standard = self._standardise(values)
        loadings = np.where(np.isnan(standard), 0, self.loadings)
        standard = np.nan_to_num(standard)

        def of_the_rest(terms: np.ndarray) -> np.ndarray:
            return np.repeat(self._per_module(terms), self.sizes, axis=1) - terms

        predicted = loadings * of_the_rest(loadings * standard) / np.maximum(of_the_rest(loadings**2), 1e-9)
        # A gene in several modules counts once.
        saved = (standard**2 - (standard - predicted) ** 2).sum(axis=0) / np.bincount(self.genes)[self.genes]
        return float(saved.sum())

    def _standardise(self, values: np.ndarray) -> np.ndarray:
        standard = values[:, self.genes]
        standard -= self.mean
        standard /= self.std
        return standard

    def _per_module(self, terms: np.ndarray) -> np.ndarray:
        return np.add.reduceat(terms, np.cumsum(self.sizes) - self.sizes, axis=-1, dtype=float)
