import numpy as np
import pytest

from skfrna import GeneMapper
from skfrna.cohort import annotation_table
from skfrna.io import read_annotations, read_cohort, read_expression


def tabs(text):
    """Spaces stand for tabs in these examples, and tildes for spaces."""
    return text.replace(" ", "\t").replace("~", " ")


def star(forward, reverse):
    summaries = "".join(f"N_{name} 9000 9000 9000\n" for name in ("unmapped", "multimapping", "noFeature", "ambiguous"))
    return tabs(f"{summaries}A 1000 {forward} {reverse}\nB 0 0 0\n")


GDC = (
    "#~gene-model:~made~up\n"
    "gene_id gene_name gene_type unstranded stranded_first stranded_second tpm_unstranded\n"
    "N_unmapped   5 5 5 \nN_noFeature   5 5 5 \nA ESR1 protein_coding 12 1 11 3.5\nB PGR protein_coding 4 0 4 0.5\n"
)
GEO = (
    '!Series_title "A~study"\n\n!Sample_title "one" "two"\n!Sample_geo_accession "GSM1" "GSM2"\n'
    '!Sample_characteristics_ch1 "age:~50" "er:~Positive"\n!Sample_characteristics_ch1 "er:~positive" ""\n'
    '!series_matrix_table_begin\n"ID_REF" "GSM1" "GSM2"\n1 1.234 -2.5\n2 null 4\n!series_matrix_table_end\n'
)
TOOLS = {
    "counts.txt": (
        "#~Program:featureCounts;~Command:" + '"a,b"~' * 30_000 + "\nGeneid Chr Start End Strand Length "
        "/x/T1.bam /x/T2Aligned.sortedByCoord.out.bam\nA 1;1 5;9 7;12 +;+ 7 3 4\nB 2 5 7 - 3 0 1\n",
        {"T1": {"A": 3, "B": 0}, "T2": {"A": 4, "B": 1}},
    ),
    "T1_counts.txt": ("A 3\nB 0\n__no_feature 99\n__ambiguous 9\n", {"T1": {"A": 3, "B": 0}}),
    "T1.htseq.out": ("7157 3\n20 0\nno_feature 99\nalignment_not_unique 9\n", {"T1": {"7157": 3, "20": 0}}),
    "T2.counts": ("A ESR1 3\nB PGR 0\n__no_feature  99\n", {"T2": {"A": 3, "B": 0}}),
    "T1.rna_seq.augmented_star_gene_counts.tsv": (GDC, {"T1": {"A": 12, "B": 4}}),
    "T1.genes.results": (
        "gene_id transcript_id(s) length effective_length expected_count TPM FPKM\nA t1,t2,t3 9.0 8.0 2.50 7.0 6.0\n",
        {"T1": {"A": 2.5}},
    ),
    "T1/quant.sf": ("Name Length EffectiveLength TPM NumReads\nA 900 800.000 5.5 12.000\n", {"T1": {"A": 12}}),
    "tximport.csv": ('"","V1"\n"A1BG",29.638\n"A2M",0\n', {"V1": {"A1BG": 29.638, "A2M": 0}}),
    "old.gct": ("#1.2\r\n2 1\r\nNAME Description a\r\n11 7 -1.5\r\n12 8 2\r\n", {"a": {"11": -1.5, "12": 2}}),
    "new.gct": ("#1.3\n2 1 1 1\nid mass a\ndose na 10\nA 7 1.5\nB 8 2\n", {"a": {"A": 1.5, "B": 2}}),
    "data_mrna.txt": ("Hugo_Symbol Entrez_Gene_Id a\nX 2099 -0.5\n 5241 2\n", {"a": {"X": -0.5, "5241": 2}}),
    "T1.mirbase21.mirnas.quantification.txt": (
        "miRNA_ID read_count reads_per_million_miRNA_mapped cross-mapped\nA 4 9.5 N\nB 0 0.0 Y\n",
        {"T1": {"A": 4, "B": 0}},
    ),
    "T1.tab": (
        "Gene~ID Gene~Name Reference Strand Start End Coverage FPKM TPM\nA X chr1 + 1 9 0.5 1.5 2.5\n",
        {"T1": {"A": 2.5}},
    ),
    "firehose.txt": (
        "Hybridization~REF a a a b b b\ngene_id" + " raw_count scaled_estimate transcript_id" * 2 + "\n"
        "?|1 3.00 1e-6 uc1.1 4.00 2e-6 uc1.1\nX|2 5.50 1e-5 uc2.1 6.00 2e-5 uc2.1\n",
        {"a": {"?|1": 3, "X|2": 5.5}, "b": {"?|1": 4, "X|2": 6}},
    ),
    "firehose_array.txt": (
        "Hybridization~REF a b\nComposite~Element~REF log2~lowess log2~lowess\nX -0.5 1\nY 2 null\n",
        {"a": {"X": -0.5, "Y": 2}, "b": {"X": 1, "Y": -9}},
    ),
    "two_measures.txt": (
        "gene_id a_fpkm b_fpkm a_count b_count\nX 0.5 1.5 3 4\n",
        {"a": {"X": 3}, "b": {"X": 4}},
    ),
    "illumina.txt": (
        "ID_REF a Detection~Pval b Detection~Pval\nILMN_1 90.5 0.01 80.5 0.2\n",
        {"a": {"ILMN_1": 90.5}, "b": {"ILMN_1": 80.5}},
    ),
    "annotated.txt": (
        "gene_id a gene_name gene_chr gene_start gene_length tf_family\nA 1 X 1 100 800 -\nB 2 Y 2 100 800 -\n",
        {"a": {"A": 1, "B": 2}},
    ),
    "nsolver.txt": (
        "Code~Class Probe~Name a\nEndogenous X 1\nHousekeeping Y 2\nPositive P 9\nSpikeIn ath-miR159a 9\n",
        {"a": {"X": 1, "Y": 2}},
    ),
    "nsolver_lanes.txt": (
        "File~Name   a.RCC b.RCC\nLane~ID   1 2\nFOV~Count   280 280\nCode~Class Name Accession  \n"
        "Endogenous X NM_1 1 3\nEndogenous Y NM_2 2 4\nPositive P E 9 9\n",
        {"a": {"X": 1, "Y": 2}, "b": {"X": 3, "Y": 4}},
    ),
    "GSM1.txt": ("ID_REF VALUE ABS_CALL DETECTION~P-VALUE\n1_at 5.5 P 0.01\n", {"GSM1": {"1_at": 5.5}}),
    "from_r.txt": ("X gene a\n3 Y 1\n7 Z 2\n", {"a": {"Y": 1, "Z": 2}}),
    "classes_first.txt": ("panel target GSM10001\nimmune X 1\nimmune Y 2\n", {"GSM10001": {"X": 1, "Y": 2}}),
    "unnamed.txt": ("Hugo_Symbol Entrez_Gene_Id a\nNA 1 10\nNA 2 20\n", {"a": {"1": 10, "2": 20}}),
    "nameless.txt": ("gene a\nX 1\n--- 10\n--- 20\n", {"a": {"X": 1, "--- (row 2)": 10, "--- (row 3)": 20}}),
    "series_matrix.txt": (GEO, {"GSM1": {"1": 1.234, "2": -9}, "GSM2": {"1": -2.5, "2": 4}}),
}


@pytest.mark.parametrize("name", TOOLS)
def test_tool_outputs(file, name):
    content, right = TOOLS[name]
    assert read_expression(file(tabs(content), name)).fillna(-9).to_dict("index") == right


def test_each_star_file_tells_its_strand(file):
    reads = {"u": (510, 520), "f": (990, 30), "r": (20, 1010)}
    paths = [file(star(*pair), f"{name}_ReadsPerGene.out.tab") for name, pair in reads.items()]
    assert read_expression(paths).to_dict() == {"A": {"u": 1000, "f": 990, "r": 1010}, "B": dict.fromkeys(reads, 0)}
    strands = read_cohort([*paths, file(star(20, 990), "s_ReadsPerGene.out.tab")]).decisions.query("option == 'strand'")
    assert strands.names.tolist() == [("u",), ("f",), ("r", "s")]


@pytest.mark.parametrize("reads", [(750, 250), (9, 1)])
def test_a_doubtful_strand_is_asked_for(file, reads):
    with pytest.raises(ValueError, match="strand="):
        read_expression(file(star(*reads)))
    assert read_expression(file(star(*reads)), strand="reverse").A.item() == reads[1]


def test_the_strand_of_a_gdc_file_can_be_chosen(file):
    assert read_expression(file(tabs(GDC)), strand="reverse").A.item() == 11


def test_files_of_one_name_are_named_by_folder_or_as_the_sheet_has_them(file):
    paths = [file(star(500, 500), f"{name}/star/ReadsPerGene.out.tab") for name in ("007", "008")]
    assert list(read_expression(paths).index) == ["007", "008"]
    path = file("gene,x/a.bam,y/b.bam\nA,1,2\n")
    assert list(read_expression(path, samples=["a.bam", "b.bam"]).index) == ["a.bam", "b.bam"]


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        ("#1.2\n3 1\nNAME Description a\nA x 1\nB y 2\n", "announces 3 genes"),
        (GEO[: GEO.index("2 null")], "cut short"),
        (GEO[: GEO.index("1 1.234")] + "!series_matrix_table_end\n", "supplementary"),
    ],
)
def test_incomplete_files_are_refused(file, content, cause):
    with pytest.raises(ValueError, match=cause):
        read_expression(file(tabs(content)))


def test_unused_lines_of_a_series_matrix_cannot_block(file):
    protocol = '!Sample_protocol "5~µg\r" "5~µg\n"\n!Sample_description "one~cell"\n'
    path = file(tabs(GEO.replace("!Sample_geo", protocol + "!Sample_geo")).encode("latin-1"))
    assert read_expression(path).shape == (2, 2)
    assert read_annotations(path).er.tolist() == ["positive", "positive"]


def test_firehose_names_hold_symbols(file):
    assert list(read_expression(file(tabs(TOOLS["firehose.txt"][0])), symbols=True)) == ["?|1", "X"]


def test_geo_traits_are_read_by_their_own_names(file):
    traits = read_annotations(file(tabs(GEO)))
    assert traits.er.to_dict() == {"GSM1": "positive", "GSM2": "positive"}
    np.testing.assert_array_equal(traits.age, [50, np.nan])


@pytest.mark.parametrize(
    ("pattern", "shape"),
    [
        ("featurecounts/*", (6, 300)),
        ("htseq/*", (3, 300)),
        ("htseq_legacy/*", (2, 300)),
        ("star/*", (2, 300)),
        ("gdc/*", (1, 96)),
        ("rsem/*", (1, 300)),
        ("tximport/*", (4, 300)),
        ("gct/Leukemia*", (48, 300)),
        ("gct/downsampled*", (1, 300)),
        ("cbioportal/data_mrna*", (526, 6)),
        ("geo/*", (24, 123)),
    ],
)
def test_real_files(data_folder, pattern, shape):
    assert read_expression((data_folder / "formats").glob(pattern)).shape == shape


@pytest.mark.parametrize("before", ["", "row"])
def test_a_gct_with_a_column_before_its_names(file, before):
    path = file(tabs(f"#1.2\n2 1\n{before} Name Description a\n1 X x 5\n2 Y y 6\n"))
    assert read_expression(path).to_dict("index") == {"a": {"X": 5, "Y": 6}}


@pytest.mark.parametrize("announced", [1, 3])
def test_a_gct_with_other_samples_than_it_announces(file, announced):
    with pytest.raises(ValueError, match=f"announces 1 genes and {announced} samples"):
        read_expression(file(tabs(f"#1.2\n1 {announced}\nName Description a b\nX 7 5 6\n")))


def test_what_a_tool_adds_is_on_the_record(file):
    decided = read_cohort(file(tabs(GDC))).decisions.set_index(["action", "what"]).names
    assert ("N_unmapped", "N_noFeature") in decided.tolist()
    assert "tpm_unstranded" in decided["left out", "columns"]
    assert decided["renamed", "ids"] == ("A", "B")


def test_ncbi_count_tables_have_entrez_ids(file):
    counts = file("GeneID,GSM1,GSM2\n7157,1,2\n2099,3,4\n")
    X = read_expression(counts)
    assert list(X) == ["GeneID:7157", "GeneID:2099"]
    assert list(GeneMapper({7157: "TP53", 2099: "ESR1"}).fit_transform(X)) == ["TP53", "ESR1"]


def test_two_channels_and_a_trait_called_sample(file):
    lines = [
        'characteristics_ch1 "sample:~a" "sample:~b"',
        'characteristics_ch2 "age:~7" "dye:~red"',
        'source_name_ch2 "T1" "T2"',
    ]
    added = "".join(f"!Sample_{line}\n" for line in lines)
    X = read_cohort(file(tabs(GEO.replace("!series_matrix_table_begin", added + "!series_matrix_table_begin")))).X
    traits = annotation_table(X).loc["GSM1"]
    assert traits[["sample_ch1", "age", "age_ch2", "source_name_ch2"]].tolist() == ["a", 50, 7, "T1"]


def test_an_rcc_file_with_proteins_and_variants(file):
    probes = "Endogenous,ESR1,X,5\nSNV_VAR,BRAF V600E|hg19,X,6\nPROTEIN,ER|NA,X,7\nPROTEIN_NEG,IgG|NA,X,8\n"
    lane = "<Lane_Attributes>\nBindingDensity,0.08\n</Lane_Attributes>\n"
    found = read_cohort(file(f"{lane}<Code_Summary>\nCodeClass,Name,Accession,Count\n{probes}</Code_Summary>\n"))
    assert list(found.X) == ["ESR1"]
    assert found.decisions.names.tolist() == [("CodeClass", "Accession"), ("BRAF V600E", "ER", "IgG"), ("table",)]
    assert found.control_qc.reason.item() == "binding density out of range"


FEATURE_COUNTS = "#~Program:featureCounts\nGeneid Chr Start End Strand Length {}\nA 1 5 9 + 5 {}\nB 1 5 9 + 5 {}\n"


def test_the_first_row_does_not_tell_which_columns_are_samples(file):
    path = file(tabs(FEATURE_COUNTS.format("note a.bam Total.bam", "x NA 4", "y 5 6")))
    assert read_expression(path).fillna(-9).to_dict("index") == {"a": {"A": -9, "B": 5}, "Total": {"A": 4, "B": 6}}
    assert list(read_expression(path, exclude=["a"]).index) == list(read_expression(path, exclude=["a.bam"]).index)
    with pytest.raises(ValueError, match=r"'ND' in row 'A', column 'a\.bam'"):
        read_expression(file(tabs(FEATURE_COUNTS.format("a.bam b.bam", "ND 4", "5 6"))))


def test_a_folder_of_feature_counts_with_their_summaries(file, tmp_path):
    for name in "ab":
        file(tabs(FEATURE_COUNTS.format(f"bam/{name}.bam", 3, 4)), f"{name}.txt")
        file(tabs(f"Status bam/{name}.bam\nAssigned 7\n"), f"{name}.txt.summary")
    found = read_cohort(tmp_path)
    assert list(found.X.index) == ["a", "b"]
    assert {("a.txt.summary", "b.txt.summary"), ("a", "b")} <= set(found.decisions.names)


@pytest.mark.parametrize("table", ["CodeClass,Name,CV,S2\nEndogenous,A,1,2\n", "ID_REF,VALUE,S2\nA,1,2\n"])
def test_a_listed_sample_survives_a_heading_of_its_format(file, table):
    samples = table.split()[0].split(",")[-2:]
    assert read_expression(file(table), samples=samples).A.to_dict() == dict(zip(samples, (1, 2), strict=True))
