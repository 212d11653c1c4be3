"""Name a file's genes by their symbols, keep the protein-coding ones, and merge those that share a name."""

import re
from collections.abc import Sequence

import numpy as np
import pandas as pd

from skfrna.cohort.gene_lengths import at_library_sizes, state_lengths
from skfrna.cohort.names import first_few
from skfrna.cohort.scale import Scale
from skfrna.decisions import record
from skfrna.exceptions import InputError, Option
from skfrna.genome import as_entrez_ids
from skfrna.io.expression_file import ExpressionFile, ReadingOptions
from skfrna.io.gene_map import read_gene_table, single_symbols
from skfrna.io.matrix import Matrix
from skfrna.io.sheet import texts
from skfrna.io.source import reading, refuse_undecoded
from skfrna.io.vocabulary import (
    BIOTYPE_HEADINGS,
    PROBE_ID,
    SYMBOL_HEADINGS,
    find_dates,
    heading,
    look_like,
    refuse_dates,
)
from skfrna.preprocessing.gene_mapper import GeneMapper, merge_genes, merge_rule
from skfrna.typing import FloatArray, NameArray

# GENCODE's FASTA names a transcript by id|gene id|two Havana ids|transcript's name|symbol|length|type|.
_GENCODE_FIELDS, _GENCODE_SYMBOL, _GENCODE_TYPE = 9, 5, 7

# Firehose names a gene by its symbol and its Entrez id.
_SYMBOL_AND_ID = re.compile(r"[^|]+\|\d+")
# "GeneID", in this spelling, heads NCBI's count tables.
_ENTREZ_HEADING = re.compile(r"GeneID|(?i:entrez.*|ncbi.?gene.?id)")


def gene_table(
    values: FloatArray, samples: pd.Index, files: Sequence[ExpressionFile], options: ReadingOptions, scale: Scale | None
) -> pd.DataFrame:
    """The samples × rows `values` of the `files`, with one column for each gene."""
    file = files[0]
    genes = _named_genes(values, file, options)
    groups, names = pd.factorize(genes.name.to_numpy(object))
    probes = file.holds_probes or look_like(PROBE_ID, file.matrix.rows)
    X = pd.DataFrame(_merged(values, groups, names, scale, probes), samples, names, copy=False)
    measured = [each.matrix for each in files if each.matrix.columns]
    if options.length_correction and genes.symbol.notna().any() and all(matrix.measures for matrix in measured):
        counts, lengths = _length_scaled_tpm(X.to_numpy(), measured, groups)
        X = pd.DataFrame(counts, samples, names, copy=False)
        state_lengths(X, pd.Series(lengths, names))
        why = "a longer isoform gives more reads, so the counts are tximport's lengthScaledTPM"
        record("converted", "the counts of", samples, why, "length_correction")
    if options.protein_coding:
        coding = X.columns.isin(genes.name[_is_protein_coding(genes)])
        if not coding.any():
            finding = f"{options.gene_map or file.path}: it gives no gene the type protein_coding, which "
            raise InputError(finding, Option("protein_coding", True), " needs. Name a GTF in ", Option("gene_map"), ".")
        record("left out", "genes", X.columns[~coding], "they are not protein-coding", "protein_coding")
        X = X.loc[:, coding]
    if options.gene_ids == "entrez":
        X.columns = as_entrez_ids(X.columns)
    return X


def _named_genes(values: FloatArray, file: ExpressionFile, options: ReadingOptions) -> pd.DataFrame:
    """Each row's ``id``, ``symbol`` and ``biotype``, and the ``name`` that it gets; none if it is left out."""
    genes, gencode = _own_genes(file), _is_gencode(file.matrix.rows)
    ids = genes.id
    if options.gene_map is not None:
        table = read_gene_table(options.gene_map)
        with reading(options.gene_map):
            genes = _mapped(genes, table, options.protein_coding)
            names = genes.symbol.fillna(genes.id)
            if file.holds_transcripts or gencode:
                _refuse_other_transcriptome(values, genes)
                names = genes.symbol
        record("left out", "transcripts", ids[names.isna()], "the gene map lacks them", "gene_map")
        record("renamed", "ids", ids[names.notna() & (names != ids)], "the gene map gives their symbols", "gene_map")
    elif options.symbols or (options.symbols is None and file.from_gdc) or gencode:
        with reading(file.path):
            names = _own_symbols(genes, options)
        record("renamed", "ids", ids[names.notna() & (names != ids)], "the file gives their symbols", "symbols")
    elif _ENTREZ_HEADING.fullmatch(file.matrix.corner):
        names = pd.Series(as_entrez_ids(ids), dtype=object)
    else:
        names = ids
    return genes.assign(name=names)


def _is_gencode(rows: list[str]) -> bool:
    return rows[0].startswith("ENS") and all(name.count("|") == _GENCODE_FIELDS - 1 for name in rows)


def _own_genes(file: ExpressionFile) -> pd.DataFrame:
    """Each row's ``id``, and the ``symbol`` and ``biotype`` that the file gives it, if any."""
    rows = pd.Series(file.matrix.rows, dtype=object)
    if _is_gencode(file.matrix.rows):
        fields = rows.str.split("|", expand=True)
        symbols, types = fields[_GENCODE_SYMBOL], fields[_GENCODE_TYPE]
        # The types are the transcripts', and a gene is protein-coding if one of them is.
        coding = symbols.isin(symbols[types == "protein_coding"])
        return pd.DataFrame({"id": fields[0], "symbol": symbols, "biotype": types.mask(coding, "protein_coding")})
    if all(map(_SYMBOL_AND_ID.fullmatch, rows)):
        return pd.DataFrame({"id": rows, "symbol": rows.str.partition("|")[0], "biotype": None})
    # CELLxGENE keeps an AnnData's symbols under feature_name.
    symbols = file.matrix.description((*SYMBOL_HEADINGS, "featurename"))
    columns = {"symbol": symbols, "biotype": file.matrix.description(BIOTYPE_HEADINGS)}
    return pd.DataFrame(
        {"id": rows} | {name: None if cells is None else texts(cells) for name, cells in columns.items()}
    )


def _own_symbols(genes: pd.DataFrame, options: ReadingOptions) -> pd.Series:
    if genes.symbol.isna().all():
        raise InputError("the file has no column of symbols. Name a table of them in ", Option("gene_map"), ".")
    symbols = pd.Series(single_symbols(genes.symbol.tolist()), dtype=object)
    listed = symbols.dropna().tolist()
    refuse_undecoded(listed)
    return symbols.fillna(genes.id).mask(symbols.isin(unwanted_dates(listed, options)))


def unwanted_dates(genes: list[str], options: ReadingOptions) -> list[str]:
    """The symbols that a spreadsheet has turned into dates, which are an error unless the user drops them."""
    if not options.drop_dates:
        refuse_dates(genes, "leave them out with ", Option("drop_dates", True))
        return []
    dates = find_dates(genes)
    record("left out", "genes", dates, "a spreadsheet has turned their symbols into dates", "drop_dates")
    return dates


def _mapped(genes: pd.DataFrame, table: pd.DataFrame, with_types: bool) -> pd.DataFrame:
    """`genes` with the symbols of a gene map, and its types if it has any."""
    ids = genes.id.tolist()
    any_sample = pd.DataFrame(np.ones((1, len(ids))), columns=ids)
    mapper = GeneMapper(table, combine="sum").fit(any_sample)
    names = mapper.symbols_[mapper.groups_]
    genes = genes.assign(id=np.where(mapper.mapped_, ids, names), symbol=np.where(mapper.mapped_, names, None))
    if with_types and table.biotype.notna().any():
        coding = table[_is_protein_coding(table)]
        found = GeneMapper(coding, combine="sum").fit(any_sample).mapped_ if len(coding) else False
        genes["biotype"] = np.where(found, "protein_coding", "other")
    return genes


def _refuse_other_transcriptome(values: FloatArray, genes: pd.DataFrame) -> None:
    """Raise a `ValueError` if most reads would be left out."""
    unknown, reads = genes.symbol.isna().to_numpy(), np.nansum(values, axis=0)
    if reads[unknown].sum() > reads.sum() / 2:
        raise ValueError(
            f"it lacks {unknown.sum()} of the {len(genes)} transcripts, with most of the reads: "
            f"{first_few(genes.id[unknown])}. Use the annotation from which the index was built."
        )


def _is_protein_coding(genes: pd.DataFrame) -> pd.Series:
    return genes.biotype.fillna("").map(heading) == "proteincoding"


def _merged(values: FloatArray, groups: np.ndarray, names: NameArray, scale: Scale | None, probes: bool) -> FloatArray:
    """Reads and their shares add up; logs, and the probes of an array, are averaged. Group -1 is left out."""
    if len(names) == len(groups):
        return values
    rule = "mean" if probes and scale != "counts" else merge_rule(values, scale or "auto")
    repeated = names[np.bincount(groups[groups >= 0], minlength=len(names)) > 1]
    how = {"sum": "summed", "sum_counts": "summed as counts", "mean": "averaged"}[rule]
    record("merged", "genes", repeated, f"each has several rows, which are {how}", "" if scale else "scale")
    return merge_genes(values, groups, rule)


def _length_scaled_tpm(
    reads: FloatArray, samples: Sequence[Matrix], genes: np.ndarray
) -> tuple[FloatArray, FloatArray]:
    """Samples × genes counts that do not follow a change of isoform, and each gene's length.

    A gene's TPM is multiplied by its mean length over the `samples`, and scaled to the total of their `reads` in
    genes. `genes` has each transcript's gene, or -1. This is ``lengthScaledTPM`` (Soneson, Love and Robinson 2015).
    """
    tpm, lengths = (np.array([sample.measures[name] for sample in samples]) for name in ("tpm", "length"))
    abundance = merge_genes(tpm, genes, "sum")
    expressed = abundance > 0
    with np.errstate(invalid="ignore", divide="ignore"):
        by_sample = merge_genes(tpm * lengths, genes, "sum") / abundance
        geometric_mean = np.exp(np.log(by_sample).sum(axis=0, where=expressed) / expressed.sum(axis=0))
    # A gene has no length of its own where it is not expressed. It takes the other samples', or its transcripts'.
    of_transcripts = merge_genes(lengths.mean(axis=0, keepdims=True), genes, "mean")[0]
    elsewhere = np.where(expressed.any(axis=0), geometric_mean, of_transcripts)
    mean_lengths = np.where(expressed, by_sample, elsewhere).mean(axis=0)
    return at_library_sizes(abundance * mean_lengths, reads), mean_lengths
