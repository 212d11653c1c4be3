import gzip

import pandas as pd
import pytest

from skfrna import GeneMapper
from skfrna.io import read_gene_map, read_gmt, read_gtf

GMT = "luminal\tna\tESR1\tPGR\tESR1\nbasal, core\t\tKRT5\tNA\n"
SETS = {"luminal": ["ESR1", "PGR"], "basal, core": ["KRT5", "NA"]}
GTF = (
    "##description: made up\n"
    'chr6\tx\tgene\t100\t900\t.\t+\t.\tgene_id "ENSG00000000001.5"; gene_type "protein_coding"; gene_name "ESR1";\n'
    'chr6\tx\texon\t100\t200\t.\t+\t.\tgene_id "ENSG00000000001.5"; transcript_id "t";\n'
    'chrX\tx\texon\t50\t60\t.\t-\t.\tref_gene_id "other"; gene_id "added";\n'
    'chrX\tx\texon\t10\t20\t.\t-\t.\tgene_id "added";\n'
    'chrY\tx\texon\t1\t999\t.\t-\t.\tgene_id "added";\n'
)


@pytest.mark.parametrize(
    "content",
    [
        GMT,
        gzip.compress(GMT.encode(), mtime=0),
        "\ufeff" + GMT.replace("\n", "\t\t\r\n\r\n"),
        "My sets\n\n" + GMT.replace("\t", " \t "),
        GMT.replace("\t", ";"),
        GMT.replace("\tna", '\t"5 inches'),
        GMT.replace("\tna", '\t"two\tparts"'),
        GMT.replace("\tna", "\t5 µg").encode("latin-1"),
        GMT.replace("basal, core", '"basal, core"').replace("\t", ","),
        GMT.replace("PGR", "PGR,1.0") + "luminal\tagain\tESR1\tPGR\nempty\tna\n",
    ],
)
def test_gmt(file, content):
    assert read_gmt(file(content)) == SETS


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (GMT + "luminal\tna\tFOXA1\n", "'luminal' is listed twice"),
        (GMT + "typed na ESR1 PGR\n", "separated by tabs"),
        (GMT.replace("\t", " "), "separated by tabs"),
        (GMT + "listed\tna\tESR1, PGR, AR\n", "not one gene"),
        (GMT.replace("PGR", "9-Sep"), "9-Sep"),
        ("luminal\tESR1\tPGR\n", "descriptions=False"),
    ],
)
def test_gmt_errors(file, content, cause):
    with pytest.raises(ValueError, match=cause):
        read_gmt(file(content))


def test_gmt_without_descriptions(file):
    path = file("luminal\tESR1\tPGR\n")
    assert read_gmt(path, descriptions=False) == {"luminal": ["ESR1", "PGR"]}
    assert read_gmt(path, descriptions=True) == {"luminal": ["PGR"]}


@pytest.mark.parametrize("content", [GTF, gzip.compress(GTF.replace("\n", "\r\n").encode(), mtime=0)])
def test_gtf(file, content):
    table = read_gtf(file(content))
    assert table.fillna("").to_numpy().tolist() == [
        ["ENSG00000000001.5", "ESR1", "chr6", 100, 900, "+", "protein_coding"],
        ["added", "", "chrX", 10, 60, "-", ""],
    ]
    counts = pd.DataFrame({"ENSG00000000001.4": [3], "added": [1]})
    assert list(GeneMapper(table).fit_transform(counts)) == ["ESR1", "added"]


def test_gtf_with_lines_for_transcripts(file):
    line = 'chr1\tx\t{}\t{}\t{}\t.\t+\t.\tgene_id "{}"; gene_version "1"; transcript_id "{}";\n'
    rows = [("transcript", 5, 90, "A", "a1"), ("exon", 5, 9, "A", "a1"), ("transcript", 1, 50, "A", "a2")]
    path = file("".join(line.format(*row) for row in [*rows, ("exon", 7, 8, "B", "b1")]))
    assert read_gtf(path)[["gene_id", "start", "end"]].to_numpy().tolist() == [["A", 1, 90], ["B", 7, 8]]
    assert read_gtf(path, transcripts=True).transcript_id.tolist() == ["a1", "a2", "b1"]


def test_gff3_is_refused(file):
    with pytest.raises(ValueError, match="this is a GFF3"):
        read_gtf(file("##gff-version 3\nchr1\tx\tgene\t1\t9\t.\t+\t.\tID=gene:A\n"))


@pytest.mark.parametrize(
    "content",
    [
        "1_at,ESR1\n2_at,NA\n3_at,NA\n4_at,\n",
        "id,gene,chrom,chromStart\n1_at,ESR1,chr6,100\n2_at,NA,chr1,5\n",
        "symbol\tprobe\nESR1\t1_at\nNA\t2_at\nNA\t3_at\n\t4_at\n",
        '"","probe","symbol"\n"1","1_at","ESR1"\n"2","2_at",NA\n"3","3_at",NA\n',
    ],
)
def test_gene_map_keeps_genes_without_a_symbol_apart(file, content):
    counts = pd.DataFrame({"1_at": [1], "2_at": [2], "3_at": [3], "4_at": [4]})
    assert list(GeneMapper(read_gene_map(file(content))).fit_transform(counts)) == ["ESR1", "2_at", "3_at", "4_at"]


@pytest.mark.parametrize("content", ["2099.0,ESR1\n5241.0,PGR\n", "ESR1,2099\nPGR,5241\n"])
def test_gene_map_of_entrez_ids(file, content):
    assert read_gene_map(file(content)).to_numpy().tolist() == [["2099", "ESR1"], ["5241", "PGR"]]


@pytest.mark.parametrize(
    ("name", "cells"),
    [
        ("Gene symbol", ["ESR1", "UBB///UBC", "---", "1-Mar"]),
        ("GENE_SYMBOL", ["ESR1 /// ESR1", "UBB /// UBC", "", ""]),
        ("GENE_SYM", ["ESR1", "", "", ""]),
        ("ORF", ["2099", "7314 /// 7316", "", ""]),
        (
            "gene_assignment",
            ["NM_1 // ESR1 // a/b // 6q /// NM_2 // ESR1 // x", "N // UBB // x /// N // UBC // x", "---", ""],
        ),
    ],
)
def test_gene_map_of_a_geo_platform(file, name, cells):
    rows = "".join(f"{i}\ttitle\t{cell}\n" for i, cell in enumerate(cells))
    table = read_gene_map(
        file(f"^PLATFORM = G\n!platform_table_begin\nID\tGENE_NAME\t{name}\n{rows}!platform_table_end\n")
    )
    assert table.dropna().to_numpy().tolist() == [["0", "ESR1"]]


@pytest.mark.parametrize(
    ("name", "gene", "control"), [("Class Name", "Endogenous", "Positive"), ("CONTROL_TYPE", "FALSE", "neg")]
)
def test_the_controls_of_a_platform_are_no_genes(file, name, gene, control):
    rows = f"ID\tGENE_SYMBOL\t{name}\n1\tESR1\t{gene}\n2\tPOS_A\t{control}\n"
    table = read_gene_map(file(f"!platform_table_begin\n{rows}!platform_table_end\n"))
    assert table.gene.dropna().tolist() == ["ESR1"]


def test_transcripts_of_a_gene_without_a_symbol_still_join(file):
    table = read_gene_map(file("".join(f"ENST{i:011},ENSG{i // 2:011},{'ESR1' * (i < 2)}\n" for i in range(4))))
    counts = pd.DataFrame({f"ENST{i:011}": [i + 1] for i in range(4)})
    assert GeneMapper(table).fit_transform(counts).to_dict("list") == {"ESR1": [3], "ENSG00000000001": [7]}


def test_transcripts_of_a_gene_join_although_its_symbol_is_mistyped(file):
    table = read_gene_map(file("".join(f"ENST{i:011},ENSG{0:011},{name}\n" for i, name in enumerate(["PGR", "pgr"]))))
    assert table.gene[:2].tolist() == ["PGR", "PGR"]


def test_gene_map_names_symbols_that_became_dates(file):
    with pytest.raises(ValueError, match="1-Mar"):
        read_gene_map(file("1_at,ESR1\n2_at,1-Mar\n"))
