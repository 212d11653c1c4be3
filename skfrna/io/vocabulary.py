"""What the names in a table say: which are genes, samples, annotations and summaries."""

import re
import string
import unicodedata
from collections.abc import Sequence
from datetime import date, timedelta
from itertools import product

from skfrna.cohort.names import first_few


def _words(text: str) -> tuple[str, ...]:
    return tuple(text.split())


# Headings, as `heading` gives them.
GENE_HEADINGS = _words(
    """gene genes geneid geneids genename genenames genesymbol symbol hugosymbol hgncsymbol externalgenename ensembl
    ensemblid ensemblgeneid ensgene entrez entrezid entrezgene entrezgeneid idref probe probeid probeset probesetid
    feature featureid transcript transcriptid targetid targetname trackingid mirna mirnaid"""
)
# The likeliest to be the key of a clinical sheet come first.
SAMPLE_HEADINGS = _words(
    """sampleid sample samples sampleids samplename sampleidentifier samplebarcode tumorsamplebarcode geoaccession
    specimenid specimen barcode"""
)
PATIENT_HEADINGS = _words("patientid patient caseid case subjectid subject bcrpatientbarcode")
NEUTRAL_HEADINGS = _words("id name rownames index unnamed0 indexlevel0")
NAME_HEADINGS = frozenset(GENE_HEADINGS + SAMPLE_HEADINGS + PATIENT_HEADINGS + NEUTRAL_HEADINGS)
# Columns that may hold numbers and are neither a sample nor a gene.
ANNOTATION_HEADINGS = frozenset(
    _words(
        """chr chrom chromosome chromosomename seqname seqnames start end stop startposition endposition genestart
        geneend strand length genelength width effectivelength efflength gccontent description genetype biotype
        genebiotype transcriptids basemean logfc log2fc log2foldchange pvalue padj fdr age batch grade stage time"""
    )
)

_TOTALS = product(("", "grand", "grand "), ("total", "totals"), ("", " reads", "_reads", " counts", "_counts"))
# In lower case. Whatever starts with two underscores, as HTSeq's do, is one too.
_SUMMARIES = frozenset(
    _words(
        """n_unmapped n_multimapping n_nofeature n_ambiguous no_feature ambiguous too_low_aqual not_aligned
        alignment_not_unique"""
    )
) | {name + colon for name in [*map("".join, _TOTALS), "sum", "mean", "average", "median"] for colon in ("", ":")}
GENE_ID = re.compile(r"(?ix) ENS[A-Z]*[GT]\d{11}.* | [NX][MR]_\d+.* | .*_at | ILMN_\d+ | A_\d+_P\d+")
GENE_NAME = re.compile(
    GENE_ID.pattern
    + r""" | (hsa|mmu)-.* | C\d+orf\d+
    | LOC\d{6,} | LINC\d{5} | .*-AS\d | MIR\d{2,}.* | SLC\d+A\d+ | ZNF\d+ | RP[LS]\d+ | COL\d+A\d | KRT\d+ | MMP\d+
    | ABC[A-G]\d+ | CXCL\d+ | CYP\d+[A-Z]\d+ | CCN[ABDE]\d | CDKN\d[A-D] | TMEM\d+ | HLA-[A-Z]+\d? | FOX[A-Z]\d
    | A1BG | A2M | ACTB | GAPDH | B2M | GUSB | TFRC | TP53 | ESR1 | PGR | ERBB[234] | EGFR | MKI67 | MYC | KRAS | BRAF
    | PTEN | BRCA[12] | BCL2 | BIRC5 | GATA3 | AURKA | PIK3CA | CDH[123] | VIM | CD274 | CD8A | VEGFA | TSPAN6"""
)
SAMPLE_NAME = re.compile(r"(?i)GSM\d{4,}.*|[SED]RR\d{6,}.*|TCGA[-.]\w\w[-.]\w{4}.*|GTEX[-.].*|sample[ _.-]?\d+|.*\.bam")

_MONTH = "(jan|feb|m[aä]r|mrz|apr|ma[yi]|jun|jul|aug|sept?|o[ck]t|nov|de[cz])"
# A line among many, the first few letters of which rule nearly all others out.
_DATE_LINE = re.compile(
    rf"""(?ix) \n (?=[0-9]|....?[-./ ]) (?P<date> \d\d?[-./ ]+{_MONTH}\.?([-./ ]\d+)? | {_MONTH}[-./ ]\d\d(\d\d)?
    | \d{{4}}[-/]\d\d?[-/]\d\d?([ T][\d:]+)? | \d\d?[-./]\d\d?[-./]\d\d(\d\d)? | \d[.,]\d+E\+\d+ ) (?=\n)"""
)
_PUNCTUATION = dict.fromkeys(map(ord, string.punctuation + " \xa0"))
_INVISIBLE = dict.fromkeys(map(ord, "\ufeff\u200b\u2060\xad"))


def tidy(text: str) -> str:
    """A name without stray spaces, stray quotes and invisible characters."""
    if not text.isascii():
        text = unicodedata.normalize("NFC", text.translate(_INVISIBLE))
    text = " ".join(text.split())
    return text[1:-1].strip() if len(text) > 1 and text[0] == text[-1] == '"' else text


def tidy_all(texts: list[str]) -> list[str]:
    """`tidy` for many names, which seldom need it."""
    joined = "".join(texts)
    clean = joined.isascii() and joined.isprintable() and " " not in joined and '"' not in joined
    return texts if clean else list(map(tidy, texts))


def heading(text: str) -> str:
    """A column's name without case, spaces and punctuation.

    >>> heading("#Sample ID")
    'sampleid'
    """
    return text.translate(_PUNCTUATION).lower()


def all_headings(names: list[str]) -> list[str]:
    """`heading` for many tidy names."""
    return heading("\n".join(names)).split("\n")


def is_summary(name: str) -> bool:
    """Whether a row is a counting tool's summary, or a spreadsheet's total."""
    return name.lower() in _SUMMARIES or name.startswith("__")


def find_non_genes(names: list[str]) -> set[str]:
    """The summaries and annotations among a table's genes."""
    lines = "\n".join(names).lower()
    if "__" not in lines and (_SUMMARIES | ANNOTATION_HEADINGS).isdisjoint(lines.split("\n")):
        return set()
    return {name for name in names if is_summary(name) or name.lower() in ANNOTATION_HEADINGS}


def is_row_numbers(name: str, cells: list[str]) -> bool:
    """Whether a column only counts the rows, as R and pandas add one."""
    if heading(name) not in ("", "unnamed0", "index") or not cells:
        return False
    return all(cell.isdecimal() and len(cell) < 9 and cell == str(int(cell)) for cell in cells) and cells[0] in (
        "0",
        "1",
    )


def find_dates(genes: Sequence[str]) -> list[str]:
    """The gene symbols that a spreadsheet has turned into dates or numbers.

    >>> find_dates(["ESR1", "2-Sep", "SEPT9", "44257", "TP53"])
    ['2-Sep', '44257']
    """
    dates = [found["date"] for found in _DATE_LINE.finditer("\n".join(["", *genes, ""]))]
    numbers = list(filter(str.isdecimal, genes))
    return dates + list(filter(_is_day_number, numbers)) if len(numbers) < len(genes) / 2 else dates


def refuse_dates(genes: Sequence[str], way_out: str) -> None:
    """Raise a `ValueError` that lists what `find_dates` finds."""
    if dates := find_dates(genes):
        raise ValueError(
            f"a spreadsheet has turned gene symbols into dates or numbers: {first_few(dates, 30)}. "
            f"'1-Mar' may have been MARCH1 or MARC1, so restore them from the source file, or {way_out}."
        )


def _is_day_number(name: str) -> bool:
    """Whether a spreadsheet's day count from 2000 to 2035 is that of a MARCH, SEPT or DEC gene."""
    if len(name) != 5 or not 36526 <= int(name) <= 49674:
        return False
    day = date(1899, 12, 30) + timedelta(int(name))
    return day.month in (3, 9, 12) and day.day <= 15
