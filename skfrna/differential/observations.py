"""What a comparison is made on: the samples that have values, and the annotations that it needs."""

from typing import NamedTuple

import numpy as np
import pandas as pd

from skfrna.cohort.annotations import sample_ids
from skfrna.cohort.names import first_few, refuse_duplicates
from skfrna.cohort.scale import Scale, StatedScale, decide_scale, to_counts_or_logs
from skfrna.cohort.validation import check_values
from skfrna.decisions import record
from skfrna.exceptions import InputError
from skfrna.typing import BoolArray, Cohort, FloatArray


class Observations(NamedTuple):
    """The `kept` rows of a cohort. `samples` has no column, but their index with its annotations."""

    values: FloatArray
    scale: Scale
    genes: pd.Index
    samples: pd.DataFrame
    kept: BoolArray

    @property
    def are_counts(self) -> bool:
        """Whether `values` are counts. Otherwise they are on a log scale."""
        return self.scale in ("counts", "log_counts")


def observe(X: Cohort, needed: pd.DataFrame, scale: StatedScale) -> Observations:
    """The samples of `X` that have values and all of the `needed` annotations."""
    values = check_values(X, "Differential expression", allow_nan=True)
    genes = pd.Index(X.columns if isinstance(X, pd.DataFrame) else range(values.shape[1])).set_names("gene")
    refuse_duplicates(genes, "gene names", "Merge them, for example with skfrna.GeneMapper.")
    decided = decide_scale(values, scale)
    # A library without reads has no depth, and intensities that are all zero were not measured.
    has_values = ~np.isnan(values).all(axis=1) if decided == "log" else (values > 0).any(axis=1)
    if not has_values.any():
        raise InputError("Every value of X is zero or missing.")
    is_missing = needed.isna()
    kept = has_values & ~is_missing.any(axis=1).to_numpy()
    incomplete = first_few(needed.columns[is_missing.any()], 10)
    if not kept.any():
        raise InputError(f"A comparison needs groups, or numbers that differ, but no sample has all of {incomplete}.")
    ids = sample_ids(X)
    record("left out", "samples", ids[~has_values], "they have no values to compare")
    record("left out", "samples", ids[has_values & ~kept], f"the comparison needs a value of {incomplete}")
    return Observations(
        values=to_counts_or_logs(values if kept.all() else values[kept], decided),
        scale=decided,
        genes=genes,
        samples=pd.DataFrame(index=(X.index if isinstance(X, pd.DataFrame) else ids)[kept]),
        kept=kept,
    )
