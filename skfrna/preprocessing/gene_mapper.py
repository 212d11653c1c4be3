"""Turn Ensembl ids, probes and old symbols into symbols."""

import re
from collections.abc import Mapping
from typing import Any, Self

import numpy as np
import pandas as pd
from sklearn.base import TransformerMixin
from sklearn.utils.validation import check_is_fitted

from skfrna.cohort.design import level_name
from skfrna.cohort.names import first_few, gene_names, wrap_like
from skfrna.cohort.validation import CohortEstimator, check_choice, check_cohort, holds_logs

_ENSEMBL_ID = re.compile(r"ENS[A-Z]*\d{11}(?=(\.\d+(_\d+)?)?(_PAR_Y)?$)")
# How array annotations list the genes of a probe that matches none, or several.
_NO_SINGLE_SYMBOL = re.compile(r"-*$|.*///")


class GeneMapper(TransformerMixin, CohortEstimator):
    """Rename genes to symbols, and merge those that get the same one.

    Ensembl ids match whatever their version, and ``_PAR_Y`` copies join their gene. An identifier that the
    table gives several symbols counts as unmapped. Unlike other estimators, it accepts repeated column names.

    Parameters
    ----------
    table : DataFrame, Series or dict, optional
        Identifier to symbol. Of a DataFrame the first two columns are used, as :func:`skfrna.io.read_gtf`
        gives them, or the index and a single column. Without it, only versions and repeats are removed.
    combine : {"auto", "sum", "mean"}, default="auto"
        How genes merge. ``"auto"`` sums counts and averages log values. A sum with a missing part is
        missing; a mean is over the values present.
    unmapped : {"keep", "drop"}, default="keep"
        Whether genes without a symbol stay under their identifier, so that no reads are lost.

    Attributes
    ----------
    symbols_ : ndarray of shape (n_symbols,)
        The output genes, in order of first appearance.
    groups_ : ndarray of shape (n_genes,)
        Each input gene's position in `symbols_`; -1 if it is dropped.
    mapped_ : ndarray of shape (n_genes,)
        Which input genes the table gave a symbol.
    combine_ : {"sum", "mean"}

    Examples
    --------
    >>> counts = pd.DataFrame({"ENSG00000002586.20": [90], "ENSG00000002586.20_PAR_Y": [4]})
    >>> GeneMapper({"ENSG00000002586": "CD99"}).fit_transform(counts)
       CD99
    0  94.0
    """

    _takes_missing = True

    def __init__(self, table: Any = None, combine: str = "auto", unmapped: str = "keep") -> None:
        self.table = table
        self.combine = combine
        self.unmapped = unmapped

    def fit(self, X: Any, y: Any = None) -> Self:
        """Find each gene's symbol, and whether `X` is counts."""
        check_choice("combine", self.combine, ("auto", "sum", "mean"))
        check_choice("unmapped", self.unmapped, ("keep", "drop"))
        values = check_cohort(self, _with_repeats_numbered(X), reset=True)
        named = isinstance(X, pd.DataFrame) and hasattr(self, "feature_names_in_")
        ids = _plain_ids(X.columns if named else gene_names(self))
        lookup = dict(zip(ids, ids, strict=True)) if self.table is None else _lookup(self.table)
        symbols = np.array([lookup.get(name) for name in ids], dtype=object)
        self.mapped_ = pd.notna(symbols)
        if not self.mapped_.any():
            raise ValueError(
                f"No gene of X is in the table. X has {first_few(ids)}; the table has {first_few(lookup)}. "
                "Rows of X must be samples, and the table's first column the identifiers that X uses."
            )
        self.groups_, self.symbols_ = pd.factorize(
            np.where(self.mapped_, symbols, np.array(ids, dtype=object)) if self.unmapped == "keep" else symbols
        )
        self.combine_ = merge_rule(values) if self.combine == "auto" else self.combine
        return self

    def transform(self, X: Any) -> pd.DataFrame | np.ndarray:
        """`X` with one column per symbol."""
        values = check_cohort(self, _with_repeats_numbered(X), reset=False)
        return wrap_like(X, merge_genes(values, self.groups_, self.combine_), self.symbols_)

    def get_feature_names_out(self, input_features: Any = None) -> np.ndarray:
        """The symbols."""
        check_is_fitted(self)
        gene_names(self, input_features)
        return self.symbols_.copy()


def merge_rule(values: np.ndarray) -> str:
    """How the genes of `values` merge: counts by ``"sum"``, log values by ``"mean"``."""
    return "mean" if holds_logs(values) else "sum"


def merge_genes(values: np.ndarray, groups: np.ndarray, rule: str) -> np.ndarray:
    """One column per group, the `rule` (sum or mean) of its members. Group -1 is left out."""
    kept = np.flatnonzero(groups >= 0)
    _, first, sizes = np.unique(groups[kept], return_index=True, return_counts=True)
    merged = values[:, kept[first]]
    # Most groups have one member, and are done.
    members = kept[sizes[groups[kept]] > 1]
    if len(members):
        members = members[np.argsort(groups[members], kind="stable")]
        shared, starts = np.unique(groups[members], return_index=True)
        parts = values[:, members]
        if rule == "sum":
            merged[:, shared] = np.add.reduceat(parts, starts, axis=1)
        else:
            present = np.add.reduceat(~np.isnan(parts), starts, axis=1, dtype=float)
            totals = np.add.reduceat(np.nan_to_num(parts), starts, axis=1)
            merged[:, shared] = totals / np.where(present > 0, present, np.nan)
    return merged


def _lookup(table: Any) -> dict[str, str]:
    """Each identifier's one symbol. A symbol of the table that is not listed as an identifier stays itself."""
    if isinstance(table, Mapping):
        table = pd.Series(table, dtype=object)
    if isinstance(table, pd.Series) or (isinstance(table, pd.DataFrame) and table.shape[1] == 1):
        table = pd.DataFrame({"id": table.index, "symbol": table.to_numpy().ravel()})
    if not isinstance(table, pd.DataFrame) or table.shape[1] < 2:
        raise ValueError(
            f"table must be a DataFrame of identifiers and symbols, a Series or a dict; got {type(table).__name__}. "
            "For a GTF, pass skfrna.io.read_gtf(path)."
        )
    pairs = table.iloc[:, :2].dropna()
    lookup: dict[str, str] = {}
    ambiguous = set()
    for name, symbol in zip(_plain_ids(pairs.iloc[:, 0]), _plain_ids(pairs.iloc[:, 1]), strict=True):
        if not _NO_SINGLE_SYMBOL.match(symbol) and lookup.setdefault(name, symbol) != symbol:
            ambiguous.add(name)
    symbols = list(lookup.values())
    for name in ambiguous:
        del lookup[name]
    for symbol in symbols:
        lookup.setdefault(symbol, symbol)
    return lookup


def _plain_ids(names: Any) -> list[str]:
    texts = names.tolist()
    if pd.api.types.infer_dtype(texts, skipna=False) != "string":
        # pandas reads a column of Entrez ids with gaps as floats.
        texts = list(map(level_name, texts))
    return [
        found[0] if len(text) > 15 and (found := _ENSEMBL_ID.match(text)) else text for text in map(str.strip, texts)
    ]


def _with_repeats_numbered(X: Any) -> Any:
    """`X` with column names that scikit-learn can record and check."""
    if not isinstance(X, pd.DataFrame) or X.columns.is_unique:
        return X
    repeat = X.columns.to_series().groupby(level=0, dropna=False).cumcount()
    numbered = X.copy(deep=False)
    numbered.columns = [f"{name} ({n + 1})" if n else str(name) for name, n in zip(X.columns, repeat, strict=True)]
    return numbered
