"""Quality control that knows human genes: the share of mitochondrial reads, and each sample's sex."""

import numpy as np
import pandas as pd

from skfrna.cohort.annotations import annotation, annotation_table, sample_ids
from skfrna.cohort.depth import library_sizes
from skfrna.cohort.names import first_few
from skfrna.cohort.scale import StatedScale, decide_scale, to_counts_or_logs
from skfrna.cohort.validation import check_values
from skfrna.decisions import record
from skfrna.exceptions import InputError, Option
from skfrna.genome import annotate_genes
from skfrna.numerics.blocks import spread_evenly
from skfrna.numerics.moments import gene_moments
from skfrna.typing import Cohort, FloatArray

# The genes of the Y chromosome that every male tissue expresses.
_Y_GENES = ["RPS4Y1", "DDX3Y", "KDM5D", "EIF1AY", "UTY", "USP9Y"]
# Genomic DNA and an array's noise lift silent genes too, so an expressed gene lies an order of magnitude above them.
_EXPRESSED = 10
# As shares of the sample's upper quartile. The gap between them is for tumours that have lost Y, and for contamination.
_Y_ABSENT, _Y_PRESENT = 1 / 100, 1 / 30
_SEXES = {"f": "female", "female": "female", "woman": "female", "m": "male", "male": "male", "man": "male"}
# These place a sample's quantiles within a percentile.
_GENES_FOR_QUANTILES = 4000


def gene_qc(X: Cohort, sex: str | None = None, *, scale: StatedScale = "auto") -> pd.DataFrame:
    """Each sample's share of mitochondrial reads, and its sex from XIST and Y genes, to find swapped samples.

    A sample is male if its Y genes are clearly expressed, and above XIST. It is female if it has the depth to show Y
    genes and they are absent, or if XIST is clearly expressed and far above them. Otherwise its sex is left open. Each
    sample is judged alone, so a cohort may be of one sex, unless its genes were centred: a man with little Y among
    men then looks female.

    Parameters
    ----------
    X : DataFrame of shape (n_samples, n_genes)
        Expression of all genes, under any of their names.
    sex : str, optional
        The annotation with the patients' sex, as female and male, or F and M. By default the one named sex or gender.
    scale : {"auto", "counts", "log_counts", "linear", "log"}, default="auto"

    Returns
    -------
    DataFrame, indexed by sample id
        Those of these columns that `X` allows, which for another species may be none. ``mitochondrial_share`` needs
        counts. ``inferred_sex`` needs most of six Y genes, and counts or else XIST. ``sex_mismatch`` is true where
        the annotation has the other sex.

    Examples
    --------
    >>> from skfrna import annotate
    >>> genes = ["MT-CO1", "ACTB", "TP53", "ALB", "INS", "RPS4Y1", "DDX3Y", "KDM5D", "UTY"]
    >>> counts = [[500, 8500, 1000, 0, 0, 0, 0, 0, 0], [2000, 6000, 1000, 0, 0, 500, 300, 100, 100]]
    >>> gene_qc(annotate(pd.DataFrame(counts, ["a", "b"], genes), pd.Series({"a": "F", "b": "F"}, name="sex")))
            mitochondrial_share inferred_sex  sex_mismatch
    sample
    a                      0.05       female         False
    b                      0.20         male          True
    """
    values = check_values(X, "gene_qc", allow_nan=True)
    stated = _stated_sex(X, sex)
    genes = annotate_genes(X.columns if isinstance(X, pd.DataFrame) else range(values.shape[1]))
    measured = ~np.isnan(values).all(axis=0)
    mitochondrial = measured & genes["chromosome"].isin(["MT"]).to_numpy()
    on_y = measured & genes["symbol"].isin(_Y_GENES).to_numpy()
    xist = measured & genes["symbol"].isin(["XIST"]).to_numpy()
    decided = decide_scale(values, scale)
    values, counted = to_counts_or_logs(values, decided), decided in ("counts", "log_counts")
    table = pd.DataFrame(index=sample_ids(X))
    if counted and mitochondrial.any():
        depth = library_sizes(values)
        table["mitochondrial_share"] = np.nansum(values[:, mitochondrial], axis=1) / np.where(depth > 0, depth, np.nan)
    # Normalised values do not show how few reads they rest on, so Y genes alone would call shallow libraries male.
    if on_y.sum() > len(_Y_GENES) / 2 and (counted or xist.any()):
        some = np.union1d(spread_evenly(np.arange(len(genes)), _GENES_FOR_QUANTILES), np.flatnonzero(on_y | xist))
        levels = values[:, some] + 1 if counted else np.exp2(values[:, some])
        table["inferred_sex"] = _infer_sex(levels, on_y[some], xist[some])
        if stated is not None:
            known = table["inferred_sex"].notna() & stated.notna()
            table["sex_mismatch"] = known & (table["inferred_sex"] != stated)
    return table


def _infer_sex(levels: FloatArray, on_y: np.ndarray, is_xist: np.ndarray) -> np.ndarray:
    """The sex, or None, for each row of positive, unlogged `levels`."""
    y = gene_moments(levels[:, on_y].T).mean
    xist = np.nansum(levels[:, is_xist], axis=1)
    # A tenth of a tissue's genes are silent.
    background, upper_quartile = np.nanquantile(np.where(np.isnan(y)[:, None], 1, levels), [0.1, 0.75], axis=1)
    male = (y > _EXPRESSED * background) & (y > _Y_PRESENT * upper_quartile) & (y > xist)
    female = (y < _Y_ABSENT * upper_quartile) | (xist > _EXPRESSED * np.maximum(background, y))
    return np.array([None, "female", "male"])[female + 2 * male]


def _stated_sex(X: Cohort, name: str | None) -> pd.Series | None:
    """Each sample's sex by its annotation; missing where that has a code or another word."""
    headed = [each for each in annotation_table(X) if str(each).strip().lower() in ("sex", "gender")]
    if name is None and not headed:
        return None
    labels = annotation(X, name or headed[0], allow_missing=True)
    stated = labels.astype(str).str.strip().str.lower().map(_SEXES)
    unread = labels[stated.isna()].dropna().unique()
    if name is not None and stated.isna().all():
        raise InputError(Option("sex"), f" must name an annotation of female and male; it has {first_few(unread)}.")
    record("left out", f"labels of {labels.name!r}", unread, "the check of sex reads only female and male, or F and M")
    return stated if stated.notna().any() else None
