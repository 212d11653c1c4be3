"""What the names in a table say: which are genes, samples, annotations and summaries."""

import re
import string
import unicodedata
from collections.abc import Iterable, Sequence
from datetime import date, timedelta
from itertools import product

from skfrna.cohort.names import as_names, first_few
from skfrna.exceptions import InputError, Option


def _words(text: str) -> tuple[str, ...]:
    return tuple(text.split())


# Headings, as `heading` gives them.
GENE_HEADINGS = _words(
    """gene genes geneid geneids genename genenames genesymbol symbol hugosymbol hgncsymbol externalgenename ensembl
    ensemblid ensemblgeneid ensgene entrez entrezid entrezgene entrezgeneid idref probe probeid probeset probesetid
    feature featureid transcript transcriptid targetid targetname trackingid mirna mirnaid probename
    genesymbols ilmngene ncbigeneid txid txname ensembltranscriptid refseq hybridizationref compositeelementref"""
)
SYMBOL_HEADINGS = _words(
    "genesymbol genesymbols symbol hugosymbol hgncsymbol externalgenename genename geneshortname ilmngene"
)
BIOTYPE_HEADINGS = _words("genetype genebiotype biotype")
# NanoString's column that tells genes from controls.
CLASS_HEADINGS = _words("codeclass classname probeclass class")
FILE_HEADINGS = _words("filename file rccfile rccfilename")
# The likeliest to be the key of a clinical sheet come first.
SAMPLE_HEADINGS = _words(
    """sampleid sample samples sampleids samplename sampleidentifier samplebarcode tumorsamplebarcode geoaccession
    specimenid specimen barcode"""
)
PATIENT_HEADINGS = (
    *_words("patientid patient casesubmitterid casessubmitterid caseid subjectid subject bcrpatientbarcode"),
    *_words("participantid donorid"),
    *map("".join, product(("patient", "subject"), _words("identifier barcode code no nr number name"))),
    "case",
)
SAMPLE_OR_PATIENT = SAMPLE_HEADINGS + PATIENT_HEADINGS
NEUTRAL_HEADINGS = _words("id name rownames index unnamed0 indexlevel0")
NAME_HEADINGS = frozenset(GENE_HEADINGS + SAMPLE_OR_PATIENT + NEUTRAL_HEADINGS)
CHROMOSOME_HEADINGS = frozenset(
    map("".join, product(("", "gene"), _words("chr chrom chromosome chromosomename seqname seqnames")))
)
COORDINATE_HEADINGS = CHROMOSOME_HEADINGS.union(
    map(
        "".join,
        product(
            ("", "gene", "transcript", "exon", "feature"),
            _words("start end stop startposition endposition strand length lengthbp width"),
        ),
    )
)
_GENE_ANNOTATIONS = COORDINATE_HEADINGS.union(_words("description type biotype locus accession version"))
_TRAITS = _words(
    """age sex gender batch grade stage time event status relapse recurrence outcome ostime osstatus osmonths group
    condition label subtype cluster purity unit units"""
)
# Columns that never hold the names of a table's rows.
ANNOTATION_HEADINGS = _GENE_ANNOTATIONS.union(_TRAITS, CLASS_HEADINGS, BIOTYPE_HEADINGS)
# Headings of numbers that describe a gene, or a test of it.
_OF_A_GENE = _GENE_ANNOTATIONS.union(
    GENE_HEADINGS,
    NEUTRAL_HEADINGS,
    _words(
        """effectivelength efflength gccontent gcpercent percentgc copies numexons basemean logfc log2fc log2foldchange
        lfcse stat aveexpr logcpm adjpval padj qvalue fdr min max sd stddev var cv gc rank class tid transcriptids"""
    ),
)
# The same, as one word of a heading.
_GENE_WORDS = _words(
    """len length size bp kb start end position chromosome id hgnc entrez mim omim transcripts exons score mean
    means avg average median sum sums total variance fold fc ratio"""
)
_WORD = re.compile(r"[A-Z]?[a-z]+|[A-Z]+(?![a-z])")
# What tables write for a gene that has no name, in lower case.
NO_NAME = frozenset(["", "na", "n/a", "#n/a", "<na>", "nan", "null", "none", "unknown", "-", "--", "---", ".", "?"])
# Traits and totals that a table may carry among its genes.
_OF_A_SAMPLE = frozenset(SAMPLE_OR_PATIENT + NEUTRAL_HEADINGS + _TRAITS).union(
    _words(
        """class type target response responder os dfs rfs pfs dmfs dss pfi dfi recurred relapsed dead died death
        censored metastasis diagnosis histology gleason treatment tissue phenotype classlabel ngenes ncounts
        normfactors sizefactor sizefactors colsums rowsums sumofcounts no nr row rownumber"""
    )
)
# The names that tools and kits reserve.
_RESERVED_LINE = re.compile(
    r"""(?mx)^(?:
      (?:POS|NEG)_[A-H](?:\ ?\([\d.]+\))? | NegProbe.*            # NanoString's nCounter and GeoMx
    | ERCC[-_]\d{5}(?:\.\d+)? | SIRV\d+                           # spike-ins; ERCC1 to ERCC8 are genes
    | DarkCorner\d? | GE_BrightCorner | \([-+]\)(?:3xSLv1|E1A_).*  # Agilent
    | __.* | (?i:N_(?:unmapped|multimapping|noFeature|ambiguous))  # HTSeq and STAR
    | no_feature | ambiguous | too_low_aQual | not_aligned | alignment_not_unique
    | (?i:(?:neg|pos)(?:ative|itive)?[ _.-]?(?:ctrl|control|probe).*)  # HTG, and tables made by hand
    )$"""
)
# A name of several words, such as "ER status", "age_at_diagnosis" or "mapped reads".
_TRAIT_WORD = "(?:age|sex|stage|grade|status|time|days|months|years|size|event|relapse|survival|batch|purity)"
_TRAIT_LINE = re.compile(
    rf"(?im)^(?:(?:{_TRAIT_WORD}|total|unassigned|unmapped|mapped)[ _.].*|.*[ _.]{_TRAIT_WORD}(?:[ _.].*)?|RIN|DV200)$"
)
# Beyond this many such names, they are the table's own features, as the scores of pathways would be.
_MAX_TRAITS = 30
# A spreadsheet's totals, as `heading` gives them.
_SUMMARIES = frozenset(
    map("".join, product(("", "grand"), _words("total totals sum mean average median"), ("", "reads", "counts")))
).union(_words("libsize librarysize"))
# What R and pandas call a first column that has no heading.
UNNAMED = ("", "X", "...1", "Unnamed: 0", "index")
_ROW_NUMBER = re.compile(r"0|[1-9][0-9]{0,7}")
PROBE_ID = re.compile(r"(?ix) .*_at | ILMN_\d+ | A_\d+_P\d+")
GENE_ID = re.compile(PROBE_ID.pattern + r" | ENS[A-Z]*[GT]\d{11}.* | [NX][MR]_\d+.*")
GENE_NAME = re.compile(
    GENE_ID.pattern
    + r""" | (hsa|mmu)-.* | C\d+orf\d+
    | LOC\d{6,} | LINC\d{5} | .*-AS\d | MIR\d{2,}.* | SLC\d+A\d+ | ZNF\d+ | RP[LS]\d+ | COL\d+A\d | KRT\d+ | MMP\d+
    | ABC[A-G]\d+ | CXCL\d+ | CYP\d+[A-Z]\d+ | CCN[ABDE]\d | CDKN\d[A-D] | TMEM\d+ | HLA-[A-Z]+\d? | FOX[A-Z]\d
    | A1BG | A2M | ACTB | GAPDH | B2M | GUSB | TFRC | TP53 | ESR1 | PGR | ERBB[234] | EGFR | MKI67 | MYC | KRAS | BRAF
    | PTEN | BRCA[12] | BCL2 | BIRC5 | GATA3 | AURKA | PIK3CA | CDH[123] | VIM | CD274 | CD8A | VEGFA | TSPAN6"""
)
SAMPLE_NAME = re.compile(r"(?i)GSM\d{4,}.*|[SED]RR\d{6,}.*|TCGA[-.]\w\w[-.]\w{4}.*|GTEX[-.].*|sample[ _.-]?\d+|.*\.bam")
# Among this many names of genes a few are well known, and three that fit are no accident.
_NAMES_TO_JUDGE, _ENOUGH_MATCHES = 400, 3

_MONTH = "(jan|feb|m[aä]r|mrz|apr|ma[yi]|jun|jul|aug|sept?|o[ck]t|nov|de[cz])"
# A line among many, the first few letters of which rule nearly all others out.
_DATE_LINE = re.compile(
    rf"""(?ix) \n (?=[0-9]|....?[-./ ]) (?P<date> \d\d?[-./ ]+{_MONTH}\.?([-./ ]\d+)? | {_MONTH}[-./ ]\d\d(\d\d)?
    | \d{{4}}[-/]\d\d?[-/]\d\d?([ T][\d:]+)? | \d\d?[-./]\d\d?[-./]\d\d(\d\d)? | \d[.,]\d+E\+\d+ ) (?=\n)"""
)
_SPREADSHEET_EPOCH = date(1899, 12, 30)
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


def level_key(label: str) -> str:
    """What the spellings of one label have in common. In one or two characters, as in genotypes, case counts.

    >>> level_key("Run A."), level_key("Aa"), level_key("A/a"), level_key("No")
    ('run a', 'Aa', 'A/a', 'no')
    """
    plain = unicodedata.normalize("NFKC", label).removesuffix(".")
    return plain.casefold() if len(plain.replace("/", "")) > 2 or plain.casefold() == "no" else plain


def tidy_names(names: Iterable[object] | None) -> frozenset[str]:
    """None, one id or several, as the text that a file would hold."""
    return frozenset(tidy(str(name)) for name in as_names(names))


def heading(text: str) -> str:
    """A column's name without case, spaces and punctuation.

    >>> heading("#Sample ID")
    'sampleid'
    """
    return text.translate(_PUNCTUATION).lower()


def all_headings(names: list[str]) -> list[str]:
    """`heading` for many tidy names."""
    return heading("\n".join(names)).split("\n")


def look_like(pattern: re.Pattern[str], names: list[str]) -> bool:
    """Whether more names fit than a stray one, such as a sample called after a gene."""
    judged = some_of(names)
    n_fitting = sum(pattern.fullmatch(name) is not None for name in judged)
    return n_fitting >= _ENOUGH_MATCHES or n_fitting > len(judged) / 2


def some_of(names: list[str]) -> list[str]:
    """An even draw of the `names`, large enough to tell their kind."""
    return names[:: max(len(names) // _NAMES_TO_JUDGE, 1)]


def is_summary(name: str) -> bool:
    """Whether a name is that of a spreadsheet's total."""
    return heading(name) in _SUMMARIES


def is_file_name(column: str) -> bool:
    """Whether a column is headed by its sample's file of reads or counts."""
    return column.lower().endswith((".bam", ".sam", ".cram", ".rcc"))


def describes_genes(column: str) -> bool:
    """Whether a column's name is more like that of an annotation or a statistic of the genes than of a sample.

    >>> [describes_genes(name) for name in ("gene_len", "rowMeans", "%CV", "P7_end", "HeLa", "Relapse")]
    [True, True, True, False, False, False]
    """
    if is_file_name(column):
        return False
    if heading(column) in _OF_A_GENE or is_summary(column) or column.startswith("%"):
        return True
    # A sample's name has a number, as a rule.
    return not any(map(str.isdigit, column)) and any(word.lower() in _GENE_WORDS for word in _WORD.findall(column))


def find_traits(genes: list[str]) -> set[str]:
    """The names among a table's genes that are more like those of the samples' traits or totals.

    >>> sorted(find_traits(["ESR1", "OS", "ER status", "MAX", "Total"]))
    ['ER status', 'OS', 'Total']
    """
    headings = zip(genes, all_headings(genes), strict=True)
    traits = {name for name, simple in headings if simple in _OF_A_SAMPLE or simple in _SUMMARIES}
    # What machine learning calls the outcome, unless the table is a toy one of x and y.
    if "x" not in genes:
        traits |= {"y"}.intersection(genes)
    phrases = _TRAIT_LINE.findall("\n".join(genes))
    return traits.union(phrases if len(phrases) <= _MAX_TRAITS else [])


def find_reserved(genes: list[str]) -> list[str]:
    """The counting tools' summaries and the kits' controls among a table's genes."""
    return _RESERVED_LINE.findall("\n".join(genes))


def counts_rows(cells: list[str]) -> bool:
    """Whether `cells` are 0, 1, 2, … or 1, 2, 3, …"""
    return any(cells[0] == str(first) and cells == list(map(str, range(first, first + len(cells)))) for first in (0, 1))


def are_row_names(cells: list[str]) -> bool:
    """Whether `cells` could be row numbers, which need not be in order once R has sorted or filtered a table."""
    return all(map(_ROW_NUMBER.fullmatch, filter(None, cells)))


def is_row_numbers(name: str, cells: list[str]) -> bool:
    """Whether a column is the row names that R and pandas add, from their first."""
    return name in UNNAMED and cells[:1] in (["0"], ["1"]) and are_row_names(cells)


def find_dates(genes: Sequence[str]) -> list[str]:
    """The gene symbols that a spreadsheet has turned into dates or numbers.

    >>> find_dates(["ESR1", "2-Sep", "SEPT9", "44257", "TP53"])
    ['2-Sep', '44257']
    """
    dates = [found["date"] for found in _DATE_LINE.finditer("\n".join(["", *genes, ""]))]
    numbers = list(filter(str.isdecimal, genes))
    return dates + list(filter(_is_day_number, numbers)) if len(numbers) < len(genes) / 2 else dates


def refuse_dates(genes: Sequence[str], *way_out: str | Option) -> None:
    """Raise a `ValueError` that lists what `find_dates` finds."""
    dates = find_dates(genes)
    if dates:
        raise InputError(
            f"a spreadsheet has turned gene symbols into dates or numbers: {first_few(dates, 30)}. "
            "'1-Mar' may have been MARCH1 or MARC1, so restore them from the source file, or ",
            *way_out,
            ".",
        )


def _is_day_number(name: str) -> bool:
    """Whether a spreadsheet's day count from 2000 to 2035 is that of MARCH, SEPT or DEC 1 to 15, as the genes run."""
    if len(name) != len("44441"):
        return False
    day = _SPREADSHEET_EPOCH + timedelta(int(name))
    return 2000 <= day.year <= 2035 and day.month in (3, 9, 12) and day.day <= 15
