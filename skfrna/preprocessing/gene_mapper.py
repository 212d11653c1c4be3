"""Turn Ensembl ids, probes and old symbols into symbols."""

import re
from collections.abc import Mapping
from itertools import compress
from typing import Literal, Self, TypeAlias

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike
from sklearn.base import TransformerMixin
from sklearn.utils.validation import check_is_fitted

from skfrna.cohort.names import first_few, gene_names, level_name, wrap_like
from skfrna.cohort.scale import StatedScale, decide_scale, log_base, to_counts_or_logs
from skfrna.cohort.validation import UNCONVERTED, CohortEstimator, check_choice, check_cohort
from skfrna.genome.names import ENTREZ_PREFIX
from skfrna.numerics.blocks import take_genes
from skfrna.schema import Schema
from skfrna.typing import Cohort, Outcome

GeneTable: TypeAlias = pd.DataFrame | pd.Series | Mapping[str, str]
MergeRule: TypeAlias = Literal["sum", "sum_counts", "mean"]

_ENSEMBL_ID = re.compile(r"(ENS[A-Z]*+[0-9]{11})(?:\.[0-9]++(?:_[0-9]++)?)?(?:_PAR_Y)?")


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
        How genes merge. ``"auto"`` sums counts and linear values, sums the counts behind ``log_counts``, and averages
        other logs. A sum with a missing part is missing; a mean is over the values present.
    unmapped : {"keep", "drop"}, default="keep"
        Whether genes without a symbol stay under their identifier, so that no reads are lost.
    scale : {"auto", "counts", "log_counts", "linear", "log"}, default="auto"
        The scale of the values, from which ``combine="auto"`` follows.

    Attributes
    ----------
    symbols_ : ndarray of shape (n_symbols,)
        The output genes, in order of first appearance.
    groups_ : ndarray of shape (n_genes,)
        Each input gene's position in `symbols_`; -1 if it is dropped.
    mapped_ : ndarray of shape (n_genes,)
        Which input genes the table gave a symbol.
    combine_ : {"sum", "sum_counts", "mean"}

    Examples
    --------
    >>> counts = pd.DataFrame({"ENSG00000002586.20": [90], "ENSG00000002586.20_PAR_Y": [4]})
    >>> GeneMapper({"ENSG00000002586": "CD99"}).fit_transform(counts)
       CD99
    0  94.0
    """

    _takes_missing = True
    _proof_of_fit = "combine_"
    _schema = Schema(mapped="mapped_", groups="groups_", symbols="symbols_", combine="combine_")

    def __init__(
        self,
        table: GeneTable | None = None,
        combine: Literal["auto", "sum", "mean"] = "auto",
        unmapped: Literal["keep", "drop"] = "keep",
        scale: StatedScale = "auto",
    ) -> None:
        self.table = table
        self.combine = combine
        self.unmapped = unmapped
        self.scale = scale

    def fit(self, X: Cohort, y: Outcome | None = None) -> Self:
        """Find each gene's symbol, and whether `X` is counts."""
        check_choice("combine", self.combine, ("auto", "sum", "mean"))
        check_choice("unmapped", self.unmapped, ("keep", "drop"))
        values = check_cohort(self, _with_repeats_numbered(X), reset=True, dtype=UNCONVERTED)
        if isinstance(X, pd.DataFrame) and hasattr(self, "feature_names_in_"):
            ids = _plain_ids(X.columns.to_numpy())
        else:
            ids = _plain_ids(gene_names(self))
        lookup, listed = ({}, ids) if self.table is None else _lookup(self.table)
        found = [lookup.get(name) or lookup.get(name.removeprefix(ENTREZ_PREFIX)) for name in ids]
        if None in found:
            # A gene that goes by its symbol already keeps it.
            own = set(listed)
            found = [symbol or (name if name in own else None) for name, symbol in zip(ids, found, strict=True)]
        symbols = np.array(found, dtype=object)
        self.mapped_ = pd.notna(symbols)
        if not self.mapped_.any():
            raise ValueError(
                f"No gene of X is in the table. X has {first_few(ids)}; the table has {first_few(lookup)}. "
                "Rows of X must be samples, and the table's first column the identifiers that X uses."
            )
        self.groups_, self.symbols_ = pd.factorize(
            np.where(self.mapped_, symbols, np.array(ids, dtype=object)) if self.unmapped == "keep" else symbols
        )
        self.combine_ = merge_rule(values, self.scale) if self.combine == "auto" else self.combine
        return self

    def transform(self, X: Cohort) -> Cohort:
        """`X` with one column per symbol."""
        values = check_cohort(self, _with_repeats_numbered(X), reset=False, dtype=UNCONVERTED)
        return wrap_like(X, merge_genes(values, self.groups_, self.combine_), self.symbols_)

    def get_feature_names_out(self, input_features: ArrayLike | None = None) -> np.ndarray:
        """The symbols."""
        check_is_fitted(self)
        gene_names(self, input_features)
        return self.symbols_.copy()


def merge_rule(values: np.ndarray, scale: StatedScale = "auto") -> MergeRule:
    """How the genes of `values` merge. Logs of counts must give the logs of the merged counts."""
    rules: dict[str, MergeRule] = {"log": "mean", "log_counts": "sum_counts"}
    return rules.get(decide_scale(values, scale), "sum")


def merge_genes(values: np.ndarray, groups: np.ndarray, rule: str) -> np.ndarray:
    """One column per group, its members merged by a `MergeRule`. Group -1 is left out."""
    kept = np.flatnonzero(groups >= 0)
    _, first, sizes = np.unique(groups[kept], return_index=True, return_counts=True)
    merged = take_genes(values, kept[first])
    # Most groups have one member, and are done.
    members = kept[sizes[groups[kept]] > 1]
    if len(members):
        members = members[np.argsort(groups[members], kind="stable")]
        shared, starts = np.unique(groups[members], return_index=True)
        parts = take_genes(values, members)
        if rule == "sum":
            merged[:, shared] = np.add.reduceat(parts, starts, axis=1)
        elif rule == "sum_counts":
            base = log_base(values)
            counts = np.add.reduceat(to_counts_or_logs(parts, "log_counts", base=base), starts, axis=1)
            merged[:, shared] = np.log2(counts + 1) / np.log2(base)
        else:
            present = np.add.reduceat(~np.isnan(parts), starts, axis=1, dtype=float)
            totals = np.add.reduceat(np.nan_to_num(parts), starts, axis=1)
            merged[:, shared] = totals / np.where(present > 0, present, np.nan)
    return merged


def _lookup(table: GeneTable) -> tuple[dict[str, str], list[str]]:
    """Each identifier's one symbol, and all the symbols of the table."""
    ids, symbols = _pairs(table)
    known = pd.notna(ids) & pd.notna(symbols)
    names, meanings = _plain_ids(ids[known]), _plain_ids(symbols[known])
    # How array annotations list the genes of a probe that matches none, or several.
    single = [symbol.strip("-") and "///" not in symbol for symbol in meanings]
    names, meanings = list(compress(names, single)), list(compress(meanings, single))
    lookup = dict(zip(names, meanings, strict=True))
    if len(lookup) < len(names):
        for name in {name for name, symbol in zip(names, meanings, strict=True) if lookup[name] != symbol}:
            del lookup[name]
    return lookup, meanings


def _pairs(table: GeneTable) -> tuple[np.ndarray, np.ndarray]:
    if isinstance(table, Mapping):
        table = pd.Series(table, dtype=object)
    if isinstance(table, pd.Series) or (isinstance(table, pd.DataFrame) and table.shape[1] == 1):
        return table.index.to_numpy(), table.to_numpy().ravel()
    if not isinstance(table, pd.DataFrame) or table.shape[1] < 2:
        raise ValueError(
            f"table must be a DataFrame of identifiers and symbols, a Series or a dict; got {type(table).__name__}. "
            "For a GTF, pass skfrna.io.read_gtf(path)."
        )
    return table.iloc[:, 0].to_numpy(), table.iloc[:, 1].to_numpy()


def _plain_ids(names: np.ndarray) -> list[str]:
    # pandas reads a column of Entrez ids with missing values as floats.
    is_text = pd.api.types.infer_dtype(names, skipna=False) == "string"
    texts = list(map(str.strip, names.tolist() if is_text else map(level_name, names.tolist())))
    matches = map(_ENSEMBL_ID.fullmatch, texts)
    return [match[1] if match else text for match, text in zip(matches, texts, strict=True)]


def _with_repeats_numbered(X: Cohort) -> Cohort:
    """`X` with column names that scikit-learn can record and check."""
    if not isinstance(X, pd.DataFrame) or X.columns.is_unique:
        return X
    repeat = X.columns.to_series().groupby(level=0, dropna=False).cumcount()
    numbered = X.copy(deep=False)
    numbered.columns = [f"{name} ({n + 1})" if n else str(name) for name, n in zip(X.columns, repeat, strict=True)]
    return numbered
