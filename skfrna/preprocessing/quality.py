"""Quality control of samples: which libraries have failed, and which samples are outliers."""

from copy import copy

import numpy as np
import pandas as pd

from skfrna.cohort.aligner import GeneAligner
from skfrna.cohort.annotations import sample_ids
from skfrna.cohort.depth import gene_means, library_sizes
from skfrna.cohort.patients import fold_units
from skfrna.cohort.scale import StatedScale, decide_scale, to_counts_or_logs
from skfrna.cohort.steps import pipeline_steps
from skfrna.cohort.validation import check_number, check_values, is_empty
from skfrna.genome import match_genes
from skfrna.numerics.moments import gene_moments
from skfrna.typing import BoolArray, Cohort, FloatArray, Model

# A sound library counts nearly all of the top quarter of the expressed genes, even at a tenth of the depth.
_LEAST_CORE_DETECTED, _EXPRESSED_COUNT = 0.75, 10
# Fewer core genes may all be markers of another tissue. Such a panel fails only if it can measure no gene within 15%.
_LEAST_CORE_GENES, _LEAST_READS = 25, 50
# Of the cohort's depth. In a deeper library than this, zeros are biology or dropout.
_LOW_DEPTH = 0.25
# An even floor of a tenth of the reads buries the less expressed half of the genes.
_MOST_BACKGROUND = 0.1
# Probes and filtered matrices have a floor in every sample, which a failed library must far exceed.
_TIMES_USUAL_BACKGROUND = 3
# A panel's genes are chosen for being expressed somewhere, so none of them is silent.
_GENES_TO_FIND_SILENT = 2000
# The most expressed genes, which even a shallow library measures.
_PROFILE_GENES = 1000
# Iglewicz and Hoaglin's cut for a modified z-score.
_ROBUST_DEVIATIONS = 3.5
# Fewer have no usable median deviation.
_MIN_SAMPLES_TO_COMPARE = 5
# Beyond a few, the ids would make the table grow with the square of the copies.
_COPIES_NAMED = 10


def failed_libraries(X: Cohort, model: Model | None = None) -> pd.DataFrame:
    """Which libraries say too little about their tissue to be analysed or scored.

    A library has failed if it is empty, has too few reads, or is genomic DNA.

    Too few reads are under a quarter of the cohort's mean depth, and either under 50 or none of over a quarter of the
    core genes. Those are the top quarter of the genes with a mean count of 10 or more, if there are 100 such genes.

    Genomic DNA is over a tenth of the reads lying evenly on all genes. That background is read off the least
    expressed quarter, needs 2,000 genes, and must be three times the cohort's.

    Parameters
    ----------
    X : DataFrame or array of shape (n_samples, n_genes)
        Raw counts, with NaN for what is missing.
    model : fitted Pipeline that starts with a GeneAligner, optional
        Such as a study's. Each sample is then judged on its own, against the model's training cohort, and `X` is
        whatever the model takes. By default the cohort is `X`. For any other model, and one that takes no counts,
        only an empty sample has failed.

    Returns
    -------
    DataFrame, indexed by sample id
        ``core_detected`` and ``background``, both shares; ``failed``; and the ``reason``, which is ``"empty"``,
        ``"too few reads"``, ``"genomic DNA"`` or ``""``.

    Examples
    --------
    >>> from skfrna.datasets import make_ffpe_cohort
    >>> counts = make_ffpe_cohort(30, 500, random_state=0).counts
    >>> counts.loc["S0003"] //= 2000
    >>> failed_libraries(counts).query("failed").reason.to_dict()
    {'S0003': 'too few reads'}
    """
    if model is None:
        counts = check_values(X, "failed_libraries", counts=True, allow_nan=True)
        return _judge_libraries(counts, gene_means(counts)).set_axis(sample_ids(X))
    aligner = pipeline_steps(model)[0]
    if isinstance(aligner, GeneAligner) and not aligner.log_scale_:
        # A failed library is on no scale.
        counts = np.asarray(copy(aligner).set_params(check_scale=False).transform(X))
        return _judge_libraries(counts, np.nan_to_num(aligner.source_mean_)).set_axis(sample_ids(X))
    if isinstance(aligner, GeneAligner) and aligner.depth_reference_ is not None:
        # A model of logs that is given counts knows the usual counts of the most expressed genes.
        usual, given = aligner.depth_reference_, aligner._all_counts(X)
        positions = match_genes(usual.index, given.columns, exact=aligner.exact_names_)
        counts = np.where(positions >= 0, given.to_numpy(float)[:, positions], np.nan)
        if (positions >= 0).any():
            return _judge_libraries(counts, usual.to_numpy()).set_axis(sample_ids(X))
    values = pd.DataFrame(X).select_dtypes("number").to_numpy(float)
    return _judge_empty(values).set_axis(sample_ids(X))


def sample_qc(
    X: Cohort, n_top: int = 50, *, scale: StatedScale = "auto", copies: pd.DataFrame | None = None
) -> pd.DataFrame:
    """Each sample's depth, detected genes and share of the top genes, and whether it has failed or is an outlier.

    An outlier is one of the :func:`failed_libraries`, or lies on the bad side of the cohort's median both by 3.5
    robust standard deviations and by a margin that matters. The flag depends on the other samples, and removes none.

    The margins keep a uniform cohort from flagging harmless differences. For counts they are a depth under a quarter of
    the median, and a share of the top genes that is higher by 0.15; for logs, a shift of 2 units; and for both, 1.5
    times the median distance.

    Parameters
    ----------
    X : DataFrame or array of shape (n_samples, n_genes)
        Expression, with NaN for what is missing.
    n_top : int, default=50
        How many of a sample's largest counts make its ``top_share``; at most a tenth of the genes.
    scale : {"auto", "counts", "log_counts", "linear", "log"}, default="auto"
        The scale of `X`. ``log_counts`` are judged as counts, and ``linear`` values as their logs.
    copies : DataFrame, optional
        The table of :func:`~skfrna.cohort.near_copies`, if it is at hand, which spares the search.

    Returns
    -------
    DataFrame, indexed by sample id
        ``depth`` (total count, scaled up for missing genes), ``detected_genes`` (above zero; on a log scale,
        measured and above the floor of the data), ``top_share``, ``missing_share``, ``distance`` (root mean
        square of the log differences from the median sample, less their mean), ``core_detected``, ``background``
        and ``failed`` (as in :func:`failed_libraries`), ``low_depth``, ``outlier``, ``reason`` and ``near_copies``
        (the ids of the sample's :func:`~skfrna.cohort.near_copies`, which make it no outlier). On a log scale the
        measures of reads are NaN.

    Examples
    --------
    >>> from skfrna.datasets import make_ffpe_cohort
    >>> counts = make_ffpe_cohort(30, 500, random_state=0).counts
    >>> counts.loc["S0003"] //= 100
    >>> sample_qc(counts).query("outlier").index.tolist()
    ['S0003']
    """
    check_number("n_top", n_top, 1, whole=True)
    values = check_values(X, "sample_qc", allow_nan=True)
    missing = np.isnan(values).mean(axis=1)
    decided = decide_scale(values, scale)
    values = to_counts_or_logs(values, decided)
    logs = decided in ("log", "linear")
    if logs:
        libraries = _judge_empty(values)
        depth = top_share = np.full(len(values), np.nan)
        detected = (values > _no_reads(values)).sum(axis=1)
        profile = values[:, _largest(gene_moments(values).mean)]
    else:
        means = gene_means(values)
        libraries = _judge_libraries(values, means)
        depth, top_share = library_sizes(values), _top_share(values, n_top)
        detected = (values > 0).sum(axis=1)
        to_median_depth = np.median(depth) / np.where(depth > 0, depth, np.nan)
        profile = np.log2(values[:, _largest(means)] * to_median_depth[:, None] + 1)
    differences = gene_moments((profile - pd.DataFrame(profile).median().to_numpy()).T)
    distance = np.sqrt(differences.variance)
    with np.errstate(divide="ignore", invalid="ignore"):
        # The margins that matter: a low depth, half as far again from the median, a fourfold brightness.
        faults = {
            "low depth": _far_above(-np.log(depth), -np.log(_LOW_DEPTH)),
            "dominated by top genes": _far_above(top_share, 0.15),
            "unlike the cohort": _far_above(np.log(distance), np.log(1.5)),
            "shifted": logs & _far_above(np.abs(differences.mean), 2),
        }
    flags = np.column_stack(list(faults.values()))
    names = np.array(list(faults))
    reasons = [
        failure if failure == "empty" else ", ".join(filter(None, [failure, *names[row]]))
        for failure, row in zip(libraries["reason"], flags, strict=True)
    ]
    table = {
        "depth": depth,
        "detected_genes": detected,
        "top_share": top_share,
        "missing_share": missing,
        "distance": distance,
        **{name: libraries[name].to_numpy() for name in ("core_detected", "background", "failed")},
        "low_depth": faults["low depth"],
        "outlier": flags.any(axis=1) | libraries["failed"].to_numpy(),
        "reason": reasons,
        "near_copies": _copies_of_each(pd.DataFrame(values, sample_ids(X), copy=False), copies),
    }
    return pd.DataFrame(table, sample_ids(X))


def _judge_libraries(counts: FloatArray, usual: FloatArray) -> pd.DataFrame:
    """The table of `failed_libraries`, given each gene's `usual` count."""
    # A gene without any read may be one that the pipeline cannot count.
    ranked = np.argsort(usual, kind="stable")[np.sum(usual <= 0) :]
    n_core = np.sum(usual >= _EXPRESSED_COUNT) // 4
    silent, core = ranked[: len(ranked) // 4], counts[:, ranked[len(ranked) - n_core :]]
    background, too_much = np.full(len(counts), np.nan), np.inf
    with np.errstate(divide="ignore", invalid="ignore"):
        depth = library_sizes(counts, usual / usual.sum())
        n_measured = (~np.isnan(core)).sum(axis=1)
        core_detected = (core > 0).sum(axis=1) / n_measured
        if len(ranked) >= _GENES_TO_FIND_SILENT:
            background = _floor_level(counts[:, silent]) * len(ranked) / depth
            usual_background = usual[silent].mean() / usual[ranked].mean()
            too_much = max(_MOST_BACKGROUND, _TIMES_USUAL_BACKGROUND * usual_background)
    lacks_core = (core_detected < _LEAST_CORE_DETECTED) & (n_measured >= _LEAST_CORE_GENES)
    failures = {
        "empty": is_empty(counts),
        "too few reads": (lacks_core | (depth < _LEAST_READS)) & (depth < _LOW_DEPTH * usual.sum()),
        "genomic DNA": background > too_much,
    }
    return _library_table(core_detected, background, failures)


def _judge_empty(values: FloatArray) -> pd.DataFrame:
    unknown = np.full(len(values), np.nan)
    return _library_table(unknown, unknown, {"empty": is_empty(values)})


def _library_table(core_detected: FloatArray, background: FloatArray, failures: dict[str, BoolArray]) -> pd.DataFrame:
    reason = np.select(list(failures.values()), list(failures), "")
    columns = {"core_detected": core_detected, "background": background, "failed": reason != "", "reason": reason}
    return pd.DataFrame(columns)


def _floor_level(silent: FloatArray) -> FloatArray:
    """Each row's mean count, capped just above its upper quartile: a tumour switches some silent genes on."""
    n_measured = (~np.isnan(silent)).sum(axis=1)
    quartile = np.take_along_axis(np.sort(silent, axis=1), 3 * n_measured[:, None] // 4, axis=1)
    level = np.nansum(np.minimum(silent, quartile + 1), axis=1) / n_measured
    return np.where(n_measured >= _GENES_TO_FIND_SILENT / 4, level, np.nan)


def _copies_of_each(X: pd.DataFrame, copies: pd.DataFrame | None) -> list[str]:
    ids, codes = X.index, pd.Series(fold_units(X, copies))
    members = codes.groupby(codes).indices
    named = [
        [str(ids[other]) for other in members[code][:_COPIES_NAMED] if other != row] for row, code in codes.items()
    ]
    return [", ".join(names) for names in named]


def _no_reads(logs: np.ndarray) -> float:
    """The value that stands for no reads: the lowest, if many cells share it."""
    lowest = np.fmin.reduce(logs, axis=None)
    return lowest if (logs == lowest).sum() > max(1, logs.size / 1000) else -np.inf


def _largest(scores: np.ndarray) -> np.ndarray:
    return np.argsort(-scores, kind="stable")[:_PROFILE_GENES]


def _top_share(counts: np.ndarray, n_top: int) -> np.ndarray:
    n_top = min(n_top, max(counts.shape[1] // 10, 1))
    ranked = np.array(counts, np.float32, order="C")
    np.fmax(ranked, 0, out=ranked).partition(-n_top, axis=1)
    totals = ranked.sum(axis=1, dtype=float)
    return ranked[:, -n_top:].sum(axis=1, dtype=float) / np.where(totals > 0, totals, np.nan)


def _far_above(scores: np.ndarray, margin: float) -> np.ndarray:
    finite = scores[np.isfinite(scores)]
    if len(finite) < _MIN_SAMPLES_TO_COMPARE:
        return np.zeros(len(scores), dtype=bool)
    centre = np.median(finite)
    spread = 1.4826 * np.median(np.abs(finite - centre))
    return scores - centre > max(_ROBUST_DEVIATIONS * spread, margin)
