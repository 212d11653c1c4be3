"""What sets the clusters apart: an annotation such as batch, or sequencing depth."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy import stats
from sklearn.metrics import adjusted_rand_score

from skfrna.cluster.labels import check_labels
from skfrna.cohort.annotations import annotation_table
from skfrna.cohort.depth import library_sizes
from skfrna.cohort.groups import is_categorical
from skfrna.cohort.names import first_few
from skfrna.cohort.outcomes import per_sample
from skfrna.cohort.patients import PATIENT, patient_codes
from skfrna.cohort.scale import decide_scale
from skfrna.cohort.validation import check_values
from skfrna.typing import Cohort, IntArray, PerSample


class _Association(NamedTuple):
    association: float
    ari: float
    pvalue: float


def annotation_agreement(
    X: Cohort, labels: PerSample, *, depth: PerSample | None = None, annotations: str | Sequence[str] | None = None
) -> pd.DataFrame:
    """How closely the clusters follow each annotation of `X`, and sequencing depth. Is a subtype only a batch?

    Parameters
    ----------
    X : DataFrame of shape (n_samples, n_genes)
        With annotations in its index (see `annotate`). Pass the raw counts, and depth is their total. A patient's
        samples in one cluster count once, and the annotation ``patient`` itself is not tested.
    labels : array of shape (n_samples,)
        Samples that are not clustered (-1), or lack an annotation's value, are left out of its row.
    depth : array or Series of shape (n_samples,), optional
        Each sample's depth, for when `X` is not counts.
    annotations : str or list of str, optional
        The annotations to test beside depth; by default all. Leave follow-up times out: they are censored, and need
        `skfrna.prognosis.logrank_test`.

    Returns
    -------
    DataFrame
        A row per annotation, strongest first: its ``kind``; ``n_samples``; ``association``, from 0 to 1 and
        corrected for chance (Cramér's V for levels, the correlation ratio of the ranks for numbers); ``ari``
        for levels; ``pvalue`` (chi-squared or Kruskal–Wallis) and ``qvalue``.

    Examples
    --------
    >>> from skfrna.cohort import annotate
    >>> from skfrna.datasets import make_ffpe_cohort
    >>> cohort = make_ffpe_cohort(90, 100, random_state=0)
    >>> X = annotate(cohort.counts, cohort.clinical[["batch", "age"]])
    >>> table = annotation_agreement(X, labels=cohort.clinical["batch"])
    >>> sorted(table.index), float(table.loc["batch", "association"].round(2))
    (['age', 'batch', 'depth'], 1.0)
    """
    values, codes = check_values(X, "annotation_agreement", allow_nan=True), check_labels(X, labels).codes
    table = annotation_table(X)
    if depth is not None:
        table["depth"] = per_sample(depth, X, "depth").astype(float)
    elif "depth" not in table and decide_scale(values) == "counts":
        table["depth"] = library_sizes(values)
    if annotations is not None:
        table = table[_chosen(annotations, table.columns)]
    table, patients = table.drop(columns=PATIENT, errors="ignore"), patient_codes(X)
    rows = []
    for name, column in table.items():
        known = column.notna().to_numpy() & (codes >= 0)
        numeric = not is_categorical(column) or (name == "depth" and column.dtype.kind in "fiu")
        test = _by_rank if numeric else _by_level
        counted = _once_per_patient(patients[known], codes[known], column[known], numeric)
        rows.append(("numeric" if numeric else "categorical", known.sum(), *test(*counted)))
    result = pd.DataFrame(rows, table.columns.rename("annotation"), ["kind", "n_samples", *_Association._fields])
    result["qvalue"] = stats.false_discovery_control(result["pvalue"].to_numpy(float))
    return result.sort_values("association", ascending=False, kind="stable")


def _chosen(annotations: str | Sequence[str], available: pd.Index) -> list[str]:
    """The annotations asked for, and depth if it is known."""
    names = [annotations] if isinstance(annotations, str) else list(annotations)
    absent = [name for name in names if name not in available]
    if absent:
        raise ValueError(f"X has no annotation {first_few(absent)}; it has {first_few(available) or 'none'}.")
    return [name for name in available if name in names or name == "depth"]


def _once_per_patient(
    patients: IntArray, codes: IntArray, column: pd.Series, numeric: bool
) -> tuple[IntArray, pd.Series]:
    """The clusters and values, with a patient's samples in one cluster as their mean rank, or once for each level."""
    rows = pd.DataFrame({"patient": patients, "cluster": codes})
    if numeric:
        rows = rows.assign(value=column.rank().to_numpy(float)).groupby(["patient", "cluster"], as_index=False).mean()
    else:
        rows = rows.assign(value=pd.factorize(column)[0]).drop_duplicates()
    return rows["cluster"].to_numpy(), rows["value"]


def _by_level(codes: IntArray, column: pd.Series) -> _Association:
    """Cramér's V less its expectation under chance, and the chi-squared test."""
    levels, n = pd.factorize(column)[0], len(codes)
    shape = len(np.unique(codes)), levels.max(initial=-1) + 1
    if not 1 < min(shape) <= max(shape) < n:
        return _Association(0.0, 0.0, 1.0)
    test = stats.chi2_contingency(stats.contingency.crosstab(codes, levels).count, correction=False)
    chance = test.dof * n / (n - 1)
    excess = max(test.statistic - chance, 0) / (n * (min(shape) - 1) - chance)
    return _Association(np.sqrt(excess), adjusted_rand_score(codes, levels), test.pvalue)


def _by_rank(codes: IntArray, column: pd.Series) -> _Association:
    """The correlation ratio of the ranks less its expectation under chance, and the Kruskal–Wallis test."""
    ranks = column.rank().to_numpy(float)
    groups = [ranks[codes == code] for code in np.unique(codes)]
    if not 1 < len(groups) < len(codes) or not np.ptp(ranks):
        return _Association(0.0, np.nan, 1.0)
    test = stats.kruskal(*groups)
    excess = max(test.statistic - len(groups) + 1, 0) / (len(codes) - len(groups))
    return _Association(np.sqrt(excess), np.nan, test.pvalue)
