"""The columns and rows of a plain table that may be no sample or no gene.

A name only raises the suspicion. The values, the clinical sheet or the user settle it, or else it is a question.
"""

import re

import numpy as np
import pandas as pd

from skfrna.cohort.names import first_few
from skfrna.cohort.scale import Scale
from skfrna.decisions import record
from skfrna.exceptions import InputError, Option
from skfrna.io.expression_file import ReadingOptions
from skfrna.io.matrix import Matrix
from skfrna.io.vocabulary import describes_genes, find_traits, heading
from skfrna.typing import BoolArray, FloatArray

# As `heading` gives them, the most useful first.
_COUNTS = "expectedcount numreads estcounts rawcounts rawcount readcounts readcount counts count"
_LINEAR = "tpm fpkm rpkm cpm rpm normalizedcount avgsignal"
_OTHERS = """coverage cov detection detectionpval detectionpvalue beadstderr avgnbeads pvalue pval zscore se sd stderr
    stdev raw normalised normalized log2 rlog vst"""
MEASURES: dict[str, Scale | None] = {
    **dict.fromkeys(_COUNTS.split(), "counts"),
    **dict.fromkeys(_LINEAR.split(), "linear"),
    **dict.fromkeys(_OTHERS.split()),
}
_MEASURE = "|".join("[ _.-]?".join(name) for name in sorted(MEASURES, key=len, reverse=True))
_SAMPLE_AND_MEASURE = re.compile(
    rf"(?i)(?P<alone>{_MEASURE})|(?P<before>.+?)[ _.:(-]+(?P<last>{_MEASURE})\)?"
    rf"|(?P<first>{_MEASURE})[ _.:-]+(?P<after>.+)"
)
# Fewer values may add up, or be alike, by chance. More than the upper number tell nothing new.
_MIN_VALUES, _MAX_VALUES = 20, 500
# Samples rank the genes alike with a correlation of 0.8 or more, unless the genes are centred or few.
_RELATED = 0.7


def sample_columns(matrix: Matrix, options: ReadingOptions) -> tuple[Matrix, Scale | None]:
    """Genes × columns less the columns that are no samples, and the scale if the header states it."""
    listed = options.samples | options.include
    parts = list(map(_split, matrix.columns))
    if listed.isdisjoint(matrix.columns) and (measure := _shared_measure(parts)):
        kept = [i for i, (_, other) in enumerate(parts) if other == measure]
        others = [name for name, (_, other) in zip(matrix.columns, parts, strict=True) if other != measure]
        record("left out", "columns", others, f"each sample's {measure} is read, of its several measures")
        record("renamed", "samples", [matrix.columns[i] for i in kept], "the measure is no part of the name")
        return matrix.with_columns(kept, [parts[i][0] for i in kept]), MEASURES[measure]

    names = np.array(matrix.columns, object)
    unlisted = np.array([name not in listed for name in names], bool)
    measures = pd.DataFrame(parts, columns=["sample", "measure"]).groupby("sample").measure.transform("nunique")
    suspect = unlisted & [
        describes_genes(name) or (bool(measure) and (not sample or n_measures > 1))
        for name, (sample, measure), n_measures in zip(names, parts, measures, strict=True)
    ]
    values = matrix.values[:: max(len(matrix.rows) // _MAX_VALUES, 1)]
    sums = unlisted & _summaries(values.T, suspect, means=True)
    record("left out", "columns", names[sums], "the values are the sum or the mean of the others", "include")
    # Illumina's exports have one beside each sample.
    pvalues = unlisted & [re.match(r"(?i)detection", name) is not None for name in names] & ~(values > 1).any(axis=0)
    record("left out", "columns", dict.fromkeys(names[pvalues]), "they hold detection p-values", "include")

    kept_mask = ~(sums | pvalues)
    if np.isin(names[~suspect & kept_mask], list(options.samples)).sum() > (~suspect & kept_mask).sum() / 2:
        why = "the name suggests a measure of the genes, and the clinical sheet lists no such sample"
        record("left out", "columns", names[suspect & kept_mask], why, "include")
        kept_mask &= ~suspect
    if (suspect & kept_mask).any():
        raise _question(names[suspect & kept_mask], "samples", "annotations or further measures of the genes")
    odd = unlisted[kept_mask] & _unrelated(values[:, kept_mask], names[kept_mask].tolist())
    if odd.any():
        raise _question(names[kept_mask][odd], "samples", "annotations, since they do not follow the genes' levels")
    return matrix.with_columns(np.flatnonzero(kept_mask).tolist()), None


def gene_rows(matrix: Matrix, options: ReadingOptions) -> BoolArray:
    """Which rows of genes × samples are genes, and no traits or totals."""
    names = np.array(matrix.rows, object)
    traits = find_traits(matrix.rows) - options.include
    excluded = traits & options.exclude
    in_sheet = {name for name in traits - excluded if heading(name) in options.traits}
    record("left out", "columns", sorted(in_sheet), "the clinical sheet has them as traits", "include")

    index = pd.Index(names)
    suspect, settled = index.isin(traits), index.isin(excluded | in_sheet)
    sums = _summaries(matrix.values[:, :_MIN_VALUES], suspect, means=False) & ~settled & ~index.isin(options.include)
    record("left out", "genes", names[sums], "the values are the sum or the mean of the others", "include")
    if (suspect & ~settled & ~sums).any():
        raise _question(names[suspect & ~settled & ~sums], "genes", "traits or totals of the samples")
    return ~(settled | sums)


def _split(column: str) -> tuple[str, str]:
    """The sample and the measure in a column's name. Either may be empty.

    >>> _split("T1_FPKM"), _split("read_count.T1"), _split("TPM"), _split("T1")
    (('T1', 'fpkm'), ('T1', 'readcount'), ('', 'tpm'), ('T1', ''))
    """
    found = _SAMPLE_AND_MEASURE.fullmatch(column)
    if found is None:
        return column, ""
    return found["before"] or found["after"] or "", heading(found["alone"] or found["last"] or found["first"])


def _shared_measure(parts: list[tuple[str, str]]) -> str | None:
    """The best measure, if the columns are several measures of named samples, and every sample has that one."""
    samples, found = {sample for sample, _ in parts}, {measure for _, measure in parts}
    best = next((name for name, scale in MEASURES.items() if scale and name in found), None)
    complete = samples == {sample for sample, measure in parts if measure == best}
    return best if complete and len(found) > 1 and "" not in found | samples else None


def _summaries(lines: FloatArray, suspect: BoolArray, *, means: bool) -> BoolArray:
    """Which of the `lines` are the sum or the mean of the others.

    For a `suspect` the equality is proof. Any other needs many values, and is tried for the mean only with `means`:
    one gene among thousands is near it by chance.
    """
    lines = np.nan_to_num(lines, posinf=0, neginf=0)
    plain = lines[~suspect] if suspect.any() else lines
    found = np.zeros(len(lines), bool)
    if len(plain) < 2 or not plain.any():
        return found
    # To two decimals or six digits, as programs round. Values that hardly differ must agree more closely.
    with np.errstate(over="ignore", invalid="ignore"):
        total, spread = plain.sum(axis=0), np.ptp(plain, axis=0)
        tolerance = np.minimum(0.01, spread / 10) + 1e-5 * np.abs(total) / len(plain)

        def equal(values: FloatArray, summary: FloatArray) -> BoolArray:
            return (np.abs(values - summary) <= tolerance + 1e-5 * np.abs(summary)).all(axis=1)

        found[suspect] = equal(lines[suspect], total) | equal(lines[suspect], total / len(plain))
        if min(plain.shape) > 1 and len(plain) > 2 and np.count_nonzero(plain) >= 2 * _MIN_VALUES:
            # With the summary itself among them, the lines add up to twice their sum, and keep their mean.
            unnamed = equal(plain, total / 2) & (np.abs(total) > 2 * tolerance).any()
            if means and np.count_nonzero(spread) >= _MIN_VALUES:
                unnamed |= equal(plain, total / len(plain))
            found[~suspect] = unnamed & (unnamed.sum() == 1)
    return found


def _unrelated(values: FloatArray, names: list[str]) -> BoolArray:
    """The columns named by a bare word that do not rank the genes as the samples do. A failed "T7" is for the QC."""
    worded = np.array([not any(map(str.isdigit, name)) for name in names], bool)
    if not worded.any() or len(names) < 4 or len(values) < 2 * _MIN_VALUES:
        return np.zeros_like(worded)
    ranks = pd.DataFrame(values).rank()
    with np.errstate(invalid="ignore", divide="ignore"):
        likeness = ranks.corrwith(ranks.median(axis=1)).to_numpy()
    usual = np.median(np.nan_to_num(likeness))
    return worded & (usual > _RELATED) & (likeness < usual / 2)


def _question(names: np.ndarray, kind: str, alternative: str) -> InputError:
    return InputError(
        f"{first_few(dict.fromkeys(names), 30)} may be no {kind}, but {alternative}. Leave them out with ",
        Option("exclude"),
        f", or keep them as {kind} with ",
        Option("include"),
        ". What the clinical sheet lists needs neither.",
    )
