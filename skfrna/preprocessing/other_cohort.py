"""A second cohort, from any platform, as log expression of a first one's genes."""

import numpy as np
import pandas as pd

from skfrna.cohort.names import refuse_duplicates
from skfrna.cohort.scale import StatedScale, decide_scale, to_counts_or_logs
from skfrna.cohort.validation import check_values, with_text_gene_names
from skfrna.genome import match_genes
from skfrna.numerics.blocks import take_genes
from skfrna.preprocessing.normalizer import CountNormalizer
from skfrna.typing import Cohort, FloatArray, IntArray, NameArray


def logs_of_genes(
    cohort: Cohort, genes: NameArray | None, scale: StatedScale, user: str, *, exact: bool = False
) -> FloatArray:
    """The cohort's own log expression of `genes`, NaN where it lacks one. Nothing is taken from another cohort.

    Counts are normalised among themselves. Without `genes`, or from an array, the columns stay as they are.
    """
    cohort = with_text_gene_names(cohort)
    values = check_values(cohort, user, allow_nan=True)
    decided = decide_scale(values, scale)
    positions: IntArray = np.arange(values.shape[1])
    if genes is not None and isinstance(cohort, pd.DataFrame):
        refuse_duplicates(cohort.columns, "gene names", "Merge them, for example with skfrna.GeneMapper.")
        positions = match_genes(genes, cohort.columns, exact=exact)
    logs, found = np.full((len(values), len(positions)), np.nan), positions >= 0
    if found.any():
        taken = to_counts_or_logs(take_genes(values, positions[found]), decided)
        logs[:, found] = CountNormalizer().fit_transform(taken) if decided in ("counts", "log_counts") else taken
    return logs
