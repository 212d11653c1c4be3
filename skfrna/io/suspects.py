"""The columns and rows of a plain table that may be no sample or no gene.

A name only raises the suspicion. The values, the clinical sheet or the user settle it, or else it is a question.
"""

import re
from collections import Counter
from collections.abc import Collection, Iterable

import numpy as np
import pandas as pd

from skfrna.cohort.names import first_few
from skfrna.cohort.scale import Scale
from skfrna.decisions import record
from skfrna.exceptions import InputError, Option
from skfrna.io.expression_file import ExpressionFile, ReadingOptions
from skfrna.io.matrix import Matrix
from skfrna.io.vocabulary import (
    SAMPLE_OR_PATIENT,
    all_headings,
    describes_genes,
    find_traits,
    heading,
    is_summary,
)
from skfrna.typing import BoolArray, FloatArray

# As `heading` gives them, the most useful first.
_COUNTS = "expectedcount numreads estcounts rawcounts rawcount readcounts readcount counts count"
_LINEAR = "tpm fpkm rpkm cpm rpm normalizedcount scaledestimate readspermillionmirnamapped avgsignal"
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
# Traits are added before or after the genes, and seldom more than this many.
_EDGE = 50
# Samples rank the genes alike with a correlation of 0.8 or more, unless the genes are centred or few.
_RELATED = 0.7


def sample_columns(matrix: Matrix, options: ReadingOptions) -> Matrix:
    """Genes × columns less the columns that are no samples, or that the user excludes."""
    listed = options.samples | options.include
    names, values = np.array(matrix.columns, object), matrix.values[:: max(len(matrix.rows) // _MAX_VALUES, 1)]
    kept = np.array([name not in options.exclude for name in names], bool)
    unlisted = np.array([name not in listed for name in names], bool)
    suspect = unlisted & _named_as_measures(matrix.columns)

    def leave_out(columns: BoolArray, why: str) -> None:
        record("left out", "columns", dict.fromkeys(names[columns & unlisted & kept]), why, "include")
        kept[columns & unlisted] = False

    # A total may have been taken with the excluded columns, or without them.
    for apart in [suspect] if kept.all() else [suspect, suspect | ~kept]:
        leave_out(_summaries(values.T, apart, of_samples=True), "the values are the sum or the mean of the others")
    empty = suspect.copy()
    empty[suspect] = np.isnan(matrix.values[:, suspect]).all(axis=0)
    leave_out(empty, "they are empty")
    # Illumina's exports have one beside each sample.
    detection = np.array([heading(name).startswith("detection") for name in names], bool)
    leave_out(detection & ~(values > 1).any(axis=0), "they hold detection p-values")
    if options.samples:
        # An id that the sheet spells a little differently may well be this sample's.
        misspelt = pd.Index(all_headings(matrix.columns)).isin(all_headings(list(options.samples)))
        why = "the name suggests a measure of the genes, and the clinical sheet lists no such sample"
        leave_out(suspect & ~misspelt, why)
    if (suspect & kept).any():
        raise _question(names[suspect & kept], "samples", "annotations or further measures of the genes")
    odd = unlisted[kept] & _unrelated(values[:, kept], names[kept].tolist())
    if odd.any():
        raise _question(names[kept][odd], "samples", "annotations, since they do not follow the genes' levels")
    return matrix.with_columns(np.flatnonzero(kept).tolist())


def gene_rows(file: ExpressionFile, options: ReadingOptions) -> BoolArray:
    """Which rows of a file are genes, and no traits or totals. A known format has room only for an added total."""
    matrix, names = file.matrix, pd.Index(file.matrix.rows)
    traits = find_traits(matrix.rows) if file.is_plain else set(filter(is_summary, matrix.rows[-_EDGE:]))
    traits -= options.include
    symbols = _amid_genes(matrix, traits - options.exclude)
    record("assumed", "to be genes", symbols, "they are written as symbols, and stand amid the genes", "exclude")
    traits.difference_update(symbols)
    in_sheet = {name for name in traits - options.exclude if heading(name) in options.traits}
    record("left out", "traits", sorted(in_sheet), "they stand among the genes, and the sheet has them too", "include")
    record("left out", "traits", sorted(traits & options.exclude), "as you asked", "exclude")

    suspect, settled = names.isin(traits), names.isin(traits & options.exclude | in_sheet)
    sums = _summaries(matrix.values[:, :_MIN_VALUES], suspect, of_samples=False)
    sums &= (suspect | file.is_plain) & ~settled & ~names.isin(options.include)
    record("left out", "genes", names[sums], "the values are the sum or the mean of the others", "include")
    if (suspect & ~settled & ~sums).any():
        raise _question(names[suspect & ~settled & ~sums], "genes", "traits or totals of the samples")
    return ~(settled | sums)


def _amid_genes(matrix: Matrix, names: set[str]) -> list[str]:
    """The `names` that are genes by their capitals, their place far from either end, and values other than 0 and 1."""
    rows = {name: matrix.rows.index(name) for name in sorted(names) if name.isalpha() and name.isupper()}
    inner = {name: row for name, row in rows.items() if _EDGE <= row < len(matrix.rows) - _EDGE}
    return [name for name, row in inner.items() if set(matrix.values[row]) != {0, 1}]


def _split(column: str) -> tuple[str, str]:
    """The sample and the measure in a column's name. Either may be empty.

    >>> _split("T1_FPKM"), _split("read_count.T1"), _split("TPM"), _split("T1")
    (('T1', 'fpkm'), ('T1', 'readcount'), ('', 'tpm'), ('T1', ''))
    """
    found = _SAMPLE_AND_MEASURE.fullmatch(column)
    if found is None:
        return column, ""
    return found["before"] or found["after"] or "", heading(found["alone"] or found["last"] or found["first"])


def one_measure(matrix: Matrix, options: ReadingOptions) -> tuple[Matrix, Scale | None]:
    """The best measure and its scale, if each sample has it among others, or the header names no sample."""
    of_samples = options.genes_in == "columns" or heading(matrix.corner) in SAMPLE_OR_PATIENT
    if of_samples or not (options.samples | options.include).isdisjoint(matrix.columns):
        return matrix, None
    parts = {i: _split(name) for i, name in enumerate(matrix.columns) if not describes_genes(name)}
    parts = {i: part for i, part in parts.items() if matrix.columns[i] not in options.exclude}
    samples, found = {sample for sample, _ in parts.values()}, {measure for _, measure in parts.values()}
    best = best_measure(found)
    chosen = {i: sample for i, (sample, measure) in parts.items() if measure == best}
    is_grid = len(found) > 1 and "" not in found | samples and set(chosen.values()) == samples
    if best is None or not (is_grid or samples == {""}):
        return matrix, None
    if not is_grid and len(chosen) > 1:
        raise ValueError(f"the header repeats {best!r}. Name each column by its sample, in one header row.")
    kept = [i for i in range(len(matrix.columns)) if i in chosen or (is_grid and i not in parts)]
    others = [name for i, name in enumerate(matrix.columns) if i not in kept]
    record("left out", "columns", others, f"each sample's {best} is read")
    renamed = [matrix.columns[i] for i, sample in chosen.items() if sample]
    record("renamed", "columns", renamed, "a sample is named without its measure")
    return matrix.with_columns(kept, [chosen.get(i, matrix.columns[i]) for i in kept]), MEASURES[best]


def best_measure(headings: Collection[str]) -> str | None:
    """The most useful measure of expression among the `headings`."""
    return next((name for name, scale in MEASURES.items() if scale and name in headings), None)


def _named_as_measures(columns: list[str]) -> BoolArray:
    """Which columns are named as a property of the genes, or as a further measure of another column's sample."""
    parts = list(map(_split, columns))
    n_measures = Counter(sample for sample, _ in set(parts))
    further = [bool(measure) and (not sample or n_measures[sample] > 1) for sample, measure in parts]
    return np.logical_or(further, list(map(describes_genes, columns)))


def _summaries(lines: FloatArray, suspect: BoolArray, *, of_samples: bool) -> BoolArray:
    """Which of the `lines` are the sum or the mean of the others.

    For a `suspect` the equality is proof, and any other needs many values. One gene among thousands is near the
    mean by chance, so genes must agree to two decimals, and only a suspect one is tried for the mean.
    """
    lines = np.nan_to_num(lines, posinf=0, neginf=0)
    others, found = lines[~suspect], np.zeros(len(lines), bool)
    if len(others) < 2 or not others.any():
        return found
    with np.errstate(over="ignore", invalid="ignore"):
        total, spread = others.sum(axis=0), np.ptp(others, axis=0)
        rounding = np.minimum(0.5 if of_samples else 0.01, spread / 10)

        def equal(values: FloatArray, summary: FloatArray) -> BoolArray:
            # Many programs write six digits.
            return np.asarray(np.isclose(values, summary, rtol=1e-5, atol=rounding).all(axis=1))

        found[suspect] = equal(lines[suspect], total) | equal(lines[suspect], total / len(others))
        if len(others) > 2 and len(total) > 1 and np.count_nonzero(others) >= 2 * _MIN_VALUES:
            # With the summary itself among them, the lines add up to twice their sum, and keep their mean.
            unnamed = equal(others, total / 2) & (np.abs(total) > 2 * rounding).any()
            if of_samples and np.count_nonzero(spread) >= _MIN_VALUES:
                unnamed |= equal(others, total / len(others))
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


def _question(names: Iterable[str], kind: str, alternative: str) -> InputError:
    return InputError(
        f"{first_few(dict.fromkeys(names), 30)} may be no {kind}, but {alternative}. Leave them out with ",
        Option("exclude"),
        f", or keep them as {kind} with ",
        Option("include"),
        ". What the clinical sheet lists needs neither.",
    )
