"""Read tables of genes: the symbols of gene, transcript or probe identifiers, and weights by gene."""

import re
from collections.abc import Sequence

import numpy as np
import pandas as pd

from skfrna.cohort.names import first_few, refuse_duplicates
from skfrna.decisions import record
from skfrna.genome import as_entrez_ids, gene_symbols
from skfrna.io.delimited import find_table
from skfrna.io.geo import platform_columns
from skfrna.io.gtf import read_gtf
from skfrna.io.matrix import text_matrix
from skfrna.io.nanostring import OTHER_CLASSES
from skfrna.io.numbers import DecimalMark, is_number
from skfrna.io.parquet import parquet_columns
from skfrna.io.signatures import HEAD_BYTES, Kind, read_file, signed_kind
from skfrna.io.source import open_bytes, reading, refuse_undecoded
from skfrna.io.vocabulary import (
    BIOTYPE_HEADINGS,
    CLASS_HEADINGS,
    GENE_HEADINGS,
    GENE_ID,
    NO_NAME,
    SAMPLE_OR_PATIENT,
    SYMBOL_HEADINGS,
    find_dates,
    heading,
    is_row_numbers,
    refuse_dates,
    some_of,
)
from skfrna.typing import FilePath

# A column is its heading, if it has one, and then its cells.
Column = list[str]

# On some platforms "Gene Name" is a description. GENE and ORF hold symbols or Entrez ids.
_PLATFORM_GENES = (
    *(name for name in SYMBOL_HEADINGS if name != "genename"),
    *("genesym", "geneassignment", "gene", "orf", "entrezgeneid"),
)
_GENE_OF_TRANSCRIPT = re.compile(r"ENS[A-Z]*G\d{11}.*")
_NUMBER = re.compile(r"-?[\d.]+")


def read_gene_map(path: FilePath) -> pd.DataFrame:
    """Read a table for :class:`skfrna.GeneMapper`: a GTF, a GEO platform, or columns of identifiers and symbols.

    A table of two columns needs no header; if it has one, that is a row which matches no gene. Ensembl, Entrez,
    RefSeq and probe ids may also come second. Of a wider table, such as a tx2gene table or a file of the GDC, every
    column of ids is mapped to the column of symbols.

    Parameters
    ----------
    path : path

    Returns
    -------
    DataFrame
        ``gene_id`` and ``gene``. The symbol is missing where it is empty, ``NA`` or ``---``, or where a probe
        matches several genes. A GTF's transcripts follow its genes; one whose gene has no symbol maps to that
        gene's id.

    Examples
    --------
    >>> import pathlib, tempfile
    >>> with tempfile.TemporaryDirectory() as folder:
    ...     path = pathlib.Path(folder, "probes.csv")
    ...     _ = path.write_text("205225_at;ESR1\\n212022_s_at;MKI67\\n")
    ...     read_gene_map(path).gene.tolist()
    ['ESR1', 'MKI67']
    """
    return read_gene_table(path)[["gene_id", "gene"]]


def read_gene_table(path: FilePath) -> pd.DataFrame:
    """`read_gene_map`, with each gene's ``biotype`` if the file gives it."""
    if _is_gtf(path):
        return _from_gtf(read_gtf(path, transcripts=True))
    with reading(path):
        kind, data = read_file(path, "a gene map", (Kind.GEO_PLATFORM, Kind.PARQUET))
        if kind is Kind.GEO_PLATFORM:
            return _from_platform(platform_columns(data))
        if kind is Kind.PARQUET:
            return _from_columns(parquet_columns(data))
        sheet = find_table(data)
        cells = sheet.text_columns() if sheet.first_rows else [[]] * len(sheet.header)
        return _from_columns([[name, *column] for name, column in zip(sheet.header, cells, strict=True)])


def read_gene_weights(path: FilePath, decimal: DecimalMark | None = None) -> pd.DataFrame:
    """A signature's weights, or the centroids of known subtypes: the numeric columns, with a row for each gene."""
    with reading(path):
        _, data = read_file(path, "a table of genes", ())
        matrix = text_matrix(find_table(data), (), decimal)
        table = pd.DataFrame(matrix.values, matrix.rows, matrix.columns)
        refuse_duplicates(table.index, "genes")
        return table


def _is_gtf(path: FilePath) -> bool:
    """Told from the top of the file, since a GTF is too large to hold whole."""
    with reading(path), open_bytes(path) as stream:
        head = stream.read(HEAD_BYTES)
    return str(path).lower().endswith((".gtf", ".gtf.gz")) or signed_kind(head) is Kind.GTF


def single_symbols(cells: list[str]) -> list[str | None]:
    """Each cell's one symbol; None if it lists none, or several.

    >>> single_symbols(["ESR1", "---", "UBB /// UBC", "PGR /// PGR"])
    ['ESR1', None, None, 'PGR']
    """
    listed = ({symbol.strip() for symbol in cell.split("///")} for cell in cells)
    named = ([symbol for symbol in symbols if symbol.lower() not in NO_NAME] for symbols in listed)
    return [symbols[0] if len(symbols) == 1 else None for symbols in named]


def _table(ids: Column, symbols: Sequence[str | None], biotypes: Column | None = None) -> pd.DataFrame:
    # pandas writes a column of Entrez ids with missing values as floats.
    ids = [name[:-2] if name.endswith(".0") and name[:-2].isdecimal() else name for name in ids]
    return pd.DataFrame({"gene_id": np.array(ids, object), "gene": np.array(symbols, object), "biotype": biotypes})


def _from_gtf(rows: pd.DataFrame) -> pd.DataFrame:
    genes = rows.groupby("gene_id", sort=False)[["gene", "biotype"]].first()
    transcripts = rows[["transcript_id", "gene_id"]].dropna().join(genes, on="gene_id")
    transcripts = transcripts.assign(
        gene=transcripts.gene.fillna(transcripts.gene_id), gene_id=transcripts.transcript_id
    )
    return pd.concat([genes.reset_index(), transcripts.drop(columns="transcript_id")], ignore_index=True)


def _from_platform(columns: list[Column]) -> pd.DataFrame:
    named = _headed(columns, _PLATFORM_GENES)
    if named is None:
        raise ValueError(
            f"the platform has no column of gene symbols among {first_few((column[0] for column in columns), 20)}. "
            "Make a table of two columns, of its ids and their symbols."
        )
    ids, cells = columns[0][1:], named[1:]
    if heading(named[0]) == "geneassignment":
        # Affymetrix's whole-transcript arrays list "accession // symbol // title // …" for each transcript.
        cells = ["///".join(re.findall(r"(?:^|///)[^/]*?// *([^/]*)", cell)) for cell in cells]
    genes = pd.Series(single_symbols(cells), dtype=object)
    listed = genes.dropna().tolist()
    if all(map(str.isdecimal, listed)):
        genes[genes.notna()] = gene_symbols(as_entrez_ids(listed)).tolist()
    # The submitters' tables cannot be corrected, so a symbol that became a date leaves its probe unmapped.
    dates = find_dates(genes.dropna().tolist())
    record("left out", "symbols", dates, "a spreadsheet has turned them into dates")
    return _table(ids, genes.where(~(genes.isin(dates) | _is_control(columns)), None).tolist())


def _is_control(columns: list[Column]) -> pd.Series:
    """Which probes of a platform are controls, as Affymetrix, Agilent and NanoString mark them."""
    marks = (
        (columns[0], ("affx",)),
        (_headed(columns, ("controltype",)), ("pos", "neg", "ignore", "true")),
        (_headed(columns, CLASS_HEADINGS), OTHER_CLASSES),
    )
    found = [[cell.lower().startswith(starts) for cell in column[1:]] for column, starts in marks if column]
    return pd.Series(np.any(found, axis=0))


def _from_columns(columns: list[Column]) -> pd.DataFrame:
    columns = [column for column in columns if any(column)]
    if len(columns) > 2 and is_row_numbers(columns[0][0], columns[0][1:]):
        del columns[0]
    if any(heading(column[0]) in SAMPLE_OR_PATIENT for column in columns):
        raise ValueError("this is a table of samples, not a gene map.")
    ids, symbols = _two_columns(columns) if len(columns) == 2 else _many_columns(columns)
    if heading(symbols[0]) not in SYMBOL_HEADINGS:
        why = "no column of the gene map is headed 'symbol', and the others look like ids"
        record("assumed", "symbols in the column that starts with", symbols[:1], why)
    genes = single_symbols(symbols)
    listed = list(filter(None, genes))
    refuse_undecoded(listed)
    refuse_dates(listed, "empty those cells")
    biotypes = _headed(columns, BIOTYPE_HEADINGS)
    gene_ids = next((column for column in ids if _holds(_GENE_OF_TRANSCRIPT, column)), None)
    of_others = genes if gene_ids is None else _one_name_per_gene(gene_ids, genes)
    tables = [_table(column, genes if column is gene_ids else of_others, biotypes) for column in ids]
    return pd.concat(tables, ignore_index=True)


def _one_name_per_gene(gene_ids: Column, symbols: list[str | None]) -> list[str | None]:
    """The transcripts of one Ensembl gene stay together: under its first symbol, or else under its id."""
    ids, own = pd.Series(gene_ids, dtype=object), pd.Series(symbols, dtype=object)
    first = own.groupby(ids.where(ids.str.startswith("ENS"))).transform("first")
    names = first.where(first.notna(), own)
    record("renamed", "symbols", own[own.notna() & (own != names)].unique(), "their gene's id has an earlier symbol")
    return names.where(names.notna(), ids).tolist()


def _two_columns(columns: list[Column]) -> tuple[list[Column], Column]:
    first, second = columns
    if any(is_number(cell) and not cell.removesuffix(".0").isdecimal() for cell in some_of(second)):
        raise ValueError("this is a table of values, not a gene map.")
    return ([second], first) if _holds_ids(second) and not _holds_ids(first) else ([first], second)


def _many_columns(columns: list[Column]) -> tuple[list[Column], Column]:
    """The columns of ids, and the one of symbols."""
    headed = [column for column in columns if heading(column[0]) in (*GENE_HEADINGS, "id")]
    ids = [column for column in columns if _holds(GENE_ID, column) or any(column is other for other in headed)]
    symbols = _headed(columns, SYMBOL_HEADINGS) or _headed([c for c in columns[1:] if not _holds_ids(c)], ("gene",))
    if symbols is None and len(columns) == 3:
        # A tx2gene table: the transcript, the gene's id and its symbol.
        words = [column for column in columns if not _holds_ids(column)]
        if len(words) in (1, 3) and not _holds(_NUMBER, columns[-1]):
            symbols, ids = words[-1], columns
    ids = [column for column in ids if column is not symbols]
    if symbols is None or not ids:
        names = first_few(column[0] for column in columns)
        if sum(_holds(_NUMBER, column) for column in columns) > len(columns) / 2:
            raise ValueError(f"this is a table of values, with the columns {names}, not a gene map.")
        raise ValueError(f"cannot tell the ids and the symbols among {names}. Head them 'gene_id' and 'symbol'.")
    # The numbers of two columns, such as Entrez ids and a platform's own, would be mistaken for each other.
    numbered = [column for column in ids if _holds(_NUMBER, column)]
    return [column for column in ids if not any(column is later for later in numbered[1:])], symbols


def _headed(columns: list[Column], headings: tuple[str, ...]) -> Column | None:
    """The column under the first of `headings` that the table has."""
    by_heading = {heading(column[0]): column for column in reversed(columns)}
    return next((by_heading[name] for name in headings if name in by_heading), None)


def _holds_ids(cells: Column) -> bool:
    return _holds(GENE_ID, cells) or _holds(_NUMBER, cells)


def _holds(pattern: re.Pattern[str], cells: Column) -> bool:
    """Whether half of the filled cells fit `pattern`."""
    judged = [cell for cell in some_of(cells) if cell.lower() not in NO_NAME]
    return sum(pattern.fullmatch(cell) is not None for cell in judged) >= max(len(judged) / 2, 1)
