import datetime
import gzip
import subprocess
import sys

import numpy as np
import openpyxl
import pandas as pd
import pytest
from scipy import sparse

from skfrna import annotate
from skfrna.io import read_expression

CLEAN = "gene,S1,S2,007\nESR1,1200,2.5,3\nNA,7,8,0\nSEPT2,15000,,1\n"
RIGHT = pd.DataFrame(
    {"ESR1": [1200, 2.5, 3], "NA": [7.0, 8, 0], "SEPT2": [15000, np.nan, 1]},
    pd.Index(["S1", "S2", "007"], name="sample"),
)
CONTINENTAL = CLEAN.replace(",", ";").replace(".", ",")

SAME = {
    "clean": CLEAN,
    "gzip": gzip.compress(CLEAN.encode(), mtime=0),
    "tabs": CLEAN.replace(",", "\t"),
    "semicolons": CLEAN.replace(",", ";"),
    "spaces, as R writes them": '"S1" "S2" "007"\n"ESR1" 1200 2.5 3\n"NA" 7 8 0\n"SEPT2" 15000 NA 1\n',
    "decimal commas": CONTINENTAL,
    "quoted decimal commas": CLEAN.replace("2.5", '"2,5"'),
    "thousands points": CONTINENTAL.replace("1200", "1.200").replace("15000", "15.000"),
    "thousands spaces": CONTINENTAL.replace("1200", "1\xa0200"),
    "thousands commas": CLEAN.replace("1200", '"1,200"'),
    "byte-order mark": "\ufeff" + CLEAN,
    "CRLF": CLEAN.replace("\n", "\r\n"),
    "CR": CLEAN.replace("\n", "\r"),
    "title": "Counts of run 4\n\n" + CLEAN,
    "padded title": "Counts,,,\nExported,2024-01-01,,\n,,,\n" + CLEAN,
    "separator line": "sep=;\n" + CONTINENTAL,
    "comments": "# made by a pipeline, v2\n# today\n" + CLEAN,
    "commented header": "#" + CLEAN,
    "group names above": ",tumour,tumour,normal\n" + CLEAN,
    "empty rows": CLEAN.replace("\nNA", "\n\n  \n,,,\nNA") + ",,,\n\n",
    "stray spaces": CLEAN.replace(",", " , ").replace("\n", " \n"),
    "spaces before quotes": 'gene, "S1", "S2", "007"\nESR1, "1200", 2.5, 3\nNA,7,8,0\nSEPT2,15000,,1\n',
    "trailing separators": CLEAN.replace("\n", ",\n"),
    "trailing separators below the header": "gene,S1,S2,007\nESR1,1200,2.5,3,\nNA,7,8,0,\nSEPT2,15000,,1,\n",
    "capitals": CLEAN.replace("gene", "GENE"),
    "words for gaps": CLEAN.replace(",,", ",-,"),
    "totals": "gene,S1,S2,007,Total\nESR1,1200,2.5,3,1205.5\nNA,7,8,0,15\nSEPT2,15000,,1,15001\n"
    "Total,16207,10.5,4,16221.5\n",
    "a note below": CLEAN + "Source: our lab,,,\n",
    "row numbers": '"",gene,S1,S2,007\n1,ESR1,1200,2.5,3\n2,NA,7,8,0\n3,SEPT2,15000,,1\n',
    "annotations": "chr,end,gene,S1,S2,note,007\n6,9,ESR1,1200,2.5,,3\nX,9,NA,7,8,odd,0\n2,9,SEPT2,15000,,,1\n",
    "units below the header": CLEAN.replace("\nESR1", "\nunit,reads,reads,reads\nESR1"),
    "classes below the header": CLEAN.replace("\nESR1", "\nclass,tumour,tumour,normal\nESR1"),
    "notes of one cell": CLEAN.replace("\nNA", "\n# checked\nNA") + "Source: our lab\n",
    "numbered rows": "No.,gene,S1,S2,007\n1,ESR1,1200,2.5,3\n2,NA,7,8,0\n3,SEPT2,15000,,1\n",
    "numbered rows headed id": "id,gene,S1,S2,007\n1,ESR1,1200,2.5,3\n2,NA,7,8,0\n3,SEPT2,15000,,1\n",
    "row numbers after a sort": ",gene,S1,S2,007\n9,ESR1,1200,2.5,3\n2,NA,7,8,0\n31,SEPT2,15000,,1\n",
    "controls": CLEAN + "ERCC-00002,5,5,5\nPOS_A(128),9,9,9\nNEG_B,0,0,1\n",
    "another encoding in unused text": ("# 5 µg\n" + CLEAN).encode("latin-1"),
    "names last": "S1;S2;007;gene\n1200;2,5;3;ESR1\n7;8;0;NA\n15000;;1;SEPT2\n",
    "samples in rows": "sample,tissue,ESR1,NA,SEPT2\nS1,a,1200,7,15000\nS2,b,2.5,8,\n007,a,3,0,1\n",
}


@pytest.mark.parametrize("form", SAME)
def test_files_as_people_save_them(file, form):
    pd.testing.assert_frame_equal(
        read_expression(file(SAME[form]), samples=["S1", "S2"] if "R writes" in form else None), RIGHT
    )


REFUSED = {
    "": "empty",
    "gene,S1\n": "no rows",
    "gene,S1\nA,1,5\nB,3,1\n": "decimal commas",
    "gene,S1,S2\nA,1,5,2,5\nB,3,1,4,2\n": "decimal commas",
    "ENSG00000000001,about 6\nENSG00000000002,7\n": "'about 6'",
    "gene,S1,S2\nA,1,ND\nB,2,ND\nC,3,5\n": "'ND' in row 'A', column 'S2'",
    CLEAN.replace("2.5", "#DIV/0!"): "'#DIV/0!' in row 'ESR1', column 'S2'",
    CLEAN.replace("2.5", "about 2"): "'about 2' in row 'ESR1', column 'S2'",
    CLEAN.replace("2.5", "-Inf"): "'-Inf' in row 'ESR1', column 'S2'",
    CLEAN.replace("8", "-Inf"): "'NA' is infinite in sample 'S2'",
    CLEAN.replace("\nESR1", "\nPGR,ND,ND,ND\nESR1"): "'ND' in row 'PGR'",
    CLEAN.replace("S2", "S1"): "Duplicate sample ids: 'S1'",
    CLEAN.replace("S2", ""): "no name in the header",
    CLEAN.replace("\nNA", "\n"): "after 'ESR1' has values but no name",
    CLEAN[:-4]: "'SEPT2,15000' has 2 cells",
    CLEAN.replace("ESR1", '"ESR1').replace("SEPT2", 'SEPT2"') + "A,1,2,3\nB,1,2,3\n" * 3: "quote",
    CLEAN.replace("SEPT2", "2-Sep").replace("ESR1", "Mar-01"): "'Mar-01', '2-Sep'",
    CLEAN.replace("SEPT2", "44441"): "dates or numbers: '44441'",
    ",GSM10001,GSM10002\n0,5,6\n1,7,8\n2,9,9\n": "numbers in place of gene names",
    "gene,a,b,SD\nX,1,3,1.4\n": "'SD' may be no samples",
    "gene,a,b,Total\nX,1,3,9\n": "'Total' may be no samples",
    "gene,Length,a,b\nX,900,1,3\n": "'Length' may be no samples",
    CLEAN.replace("\nESR1", "\nbatch,1,1,2\nESR1"): "'batch' may be no genes",
    "T1,T2,T3\nESR1,1,2,\nPGR,4,5,\n": "'T1' may head the first column or the second",
    "ESR1,1,2\nPGR,3,4\n": "no header",
    "S1,S2\n1,2\n3,4\n": "no column of gene or sample names",
    "gene,sample,count\nA,s1,1\nB,s1,2\nA,s2,3\nB,s2,4\n": "Pivot",
    "gene;S1\nA;1.200\nB;7\n": "'1.200' has a decimal mark or a thousands mark",
    "gene\tS1\nA\t1.200\nB\t7\n": "'1.200' has a decimal mark or a thousands mark",
    "gene\tS1\nA\t1,234\nB\t7\n": "'1,234' has a decimal mark or a thousands mark",
    "gene;S1\nA;1,5\nB;2,5\nC;7.5\n": "'7.5' in row 'C'",
    CLEAN.replace("S1", "Sé").encode("latin-1"): "not UTF-8",
    CLEAN.encode("utf-16"): "UTF-8",
    gzip.compress(CLEAN.encode(), mtime=0)[:-9]: "cut short",
    b"\xd0\xcf\x11\xe0": r"\.xls",
}


@pytest.mark.parametrize(("content", "cause"), REFUSED.items(), ids=range(len(REFUSED)))
def test_the_error_names_the_file_and_the_cause(file, content, cause):
    with pytest.raises(ValueError, match=f"table.csv: .*{cause}"):
        read_expression(file(content))


def test_the_decimal_mark_is_judged_on_the_whole_file(file):
    head = "gene;S1\n" + "".join(f"G{i};{i}\n" for i in range(100))
    doubtful = file(head + "LAST;1.200\n")
    with pytest.raises(ValueError, match="decimal="):
        read_expression(doubtful)
    assert read_expression(doubtful, decimal=",").LAST.item() == 1200
    assert read_expression(doubtful, decimal=".").LAST.item() == 1.2
    assert read_expression(file(head + "LAST;1.200\nEND1;0,5\n")).LAST.item() == 1200


def test_one_decimal_mark_serves_columns_on_both_sides_of_the_names(file):
    X = read_expression(file("S1;gene;S2\n0,5;A;1,234\n1,234;B;0,5\n"))
    assert X.to_numpy().tolist() == [[0.5, 1.234], [1.234, 0.5]]


def test_a_total_is_left_out_in_any_language(file):
    table = "gene;a;b\n" + "".join(f"G{i};{i};2\n" for i in range(20))
    assert read_expression(file(table + "Summe;190;40\n")).shape == (2, 20)
    assert read_expression(file(table + "ALB;190;41\n")).shape == (2, 21)


def counts_table(n_genes=300):
    rng = np.random.default_rng(0)
    counts = rng.poisson(rng.lognormal(1, 3, (n_genes, 1)) * np.ones(4))
    return pd.DataFrame(counts, pd.Index([f"G{i}" for i in range(n_genes)], name="gene"), list("abcd"))


def test_a_column_of_totals_is_left_out_in_any_language(file):
    counts = counts_table()
    assert list(read_expression(file(counts.assign(Summe=counts.sum(axis=1)).to_csv())).index) == list("abcd")


@pytest.mark.parametrize(
    ("unit", "odd"),
    [(1, np.linspace(0.3, 0.7, 300)), (0.37, np.arange(300) % 7 * 900), (1, np.arange(300) * 7 + 500)],
    ids=["a share among counts", "whole numbers among FPKM", "a length among counts"],
)
def test_a_column_of_another_kind_is_asked_about(file, unit, odd):
    path = file((unit * counts_table()).assign(odd=odd).to_csv())
    with pytest.raises(ValueError, match=r"'odd' may be no samples.*exclude="):
        read_expression(path)
    assert list(read_expression(path, exclude=["odd"]).index) == list("abcd")
    assert len(read_expression(path, samples=["odd"])) == 5


def test_the_reference_of_a_normalisation_is_a_sample(file):
    assert len(read_expression(file((counts_table() * [1, 0.93, 1.07, 1.21]).to_csv()))) == 4


def test_two_measures_under_unknown_names_are_asked_about(file):
    with pytest.raises(ValueError, match="'a_FPKM', 'b_FPKM' may be no samples"):
        read_expression(file("gene,a,b,a_FPKM,b_FPKM\nX,1,2,0.5,0.7\n"))


def test_dates_can_be_left_out(file):
    assert list(read_expression(file(CLEAN.replace("SEPT2", "2-Sep")), drop_dates=True)) == ["ESR1", "NA"]


def test_repeated_genes_are_summed_or_averaged(file):
    assert read_expression(file("gene,a,b\nX,10,1\nY,5,5\nX,200,2\n")).X.tolist() == [210, 3]
    assert read_expression(file("gene,a,b\nX,7.5,8.25\nY,5.5,5.1\nX,8.5,\n")).X.tolist() == [8, 8.25]


def test_a_known_sample_is_never_taken_for_an_annotation(file):
    path = file("gene,Start,Mean,S3\nA,1,2,3\n")
    assert read_expression(path, samples=["Start", "Mean", "S3"]).A.tolist() == [1, 2, 3]


@pytest.mark.parametrize(
    ("corner", "genes", "samples", "options"),
    [
        ("", ["ENSG00000000001.2", "ENSG00000000002.1"], ["a", "b", "c"], {}),
        ("sample", ["Esr1", "Actb", "Xyz", "Tp53"], ["a", "b"], {}),
        ("id", ["10", "20"], ["GSM10001", "GSM10002", "GSM10003"], {}),
        ("", ["x", "y"], ["a", "b", "TP53"], {"samples": ["b", "a", "z"]}),
        ("", [f"g{i}" for i in range(15_000)], ["a", "b"], {}),
    ],
)
def test_orientation_comes_from_evidence(tmp_path, corner, genes, samples, options):
    right = pd.DataFrame(np.arange(len(samples) * len(genes), dtype=float).reshape(len(samples), -1), samples, genes)
    for table in (right, right.T):
        table.to_csv(tmp_path / "x.csv", index_label=corner)
        pd.testing.assert_frame_equal(read_expression(tmp_path / "x.csv", **options), right.rename_axis("sample"))


def test_orientation_is_asked_for_without_evidence(file):
    path = file(",a,b\n" + "".join(f"x{i},1,2\n" for i in range(500)))
    with pytest.raises(ValueError, match="genes_in='rows'"):
        read_expression(path)
    assert read_expression(path, genes_in="rows").shape == (2, 500)
    assert read_expression(path, genes_in="columns").shape == (500, 2)


def test_several_files_meet_by_gene_name(file):
    first = file("gene,a\nX,1\nY,2\nZ,3\n", "1.csv")
    both = read_expression([first, file("sample,Z,X,Y\nb,30,10,20\n", "2.csv")])
    assert both.to_numpy().tolist() == [[1, 2, 3], [10, 20, 30]]
    with pytest.raises(ValueError, match=r"3\.csv: .*differ in 'Z'"):
        read_expression([first, file("gene,b\nX,1\nY,2\n", "3.csv")])
    with pytest.raises(ValueError, match="no files"):
        read_expression(first.parent.glob("*.none"))


@pytest.mark.parametrize("whole", [True, False])
def test_a_table_of_several_blocks_is_read_exactly(tmp_path, whole):
    rng = np.random.default_rng(0)
    values = rng.integers(10**12, size=(40, 9000)).astype(float) if whole else rng.normal(size=(40, 9000))
    values[3, -1] = np.nan
    right = pd.DataFrame(values, [f"s{i}" for i in range(40)], [f"g{i}" for i in range(9000)]).rename_axis("sample")
    right.T.to_csv(tmp_path / "x.tsv", sep="\t", index_label="gene", float_format="%d" if whole else None)
    X = read_expression(tmp_path / "x.tsv")
    pd.testing.assert_frame_equal(X, right, check_exact=True)
    X.iloc[0, 0] = 1
    right.to_csv(tmp_path / "wide.csv", float_format="%d" if whole else None)
    pd.testing.assert_frame_equal(read_expression(tmp_path / "wide.csv"), right, check_exact=True)


def test_excel(tmp_path):
    book, path = openpyxl.Workbook(), tmp_path / "x.xlsx"
    book.active.append(["Notes on the run"])
    page = book.create_sheet("counts")
    for row in (["Title"], [], ["gene", "S1", "S2", "007"], *([gene, *RIGHT[gene]] for gene in RIGHT)):
        page.append([None if pd.isna(cell) else cell for cell in row])
    book.save(path)
    pd.testing.assert_frame_equal(read_expression(path), RIGHT)
    book.copy_worksheet(page)["A6"] = datetime.date(2021, 9, 2)
    book.save(path)
    with pytest.raises(ValueError, match=r"'counts', 'counts Copy'.*sheet="):
        read_expression(path)
    pd.testing.assert_frame_equal(read_expression(path, sheet="counts"), RIGHT)
    with pytest.raises(ValueError, match=r"dates.*2021-09-02"):
        read_expression(path, sheet="counts Copy")


@pytest.mark.parametrize(
    "table",
    [
        RIGHT,
        RIGHT.reset_index(),
        RIGHT.rename_axis(None),
        RIGHT.rename_axis(None).T.rename_axis("gene"),
        annotate(RIGHT, pd.Series([1, 2, 1], RIGHT.index, name="run")),
    ],
)
def test_parquet(tmp_path, table):
    table.to_parquet(tmp_path / "x.parquet")
    pd.testing.assert_frame_equal(read_expression(tmp_path / "x.parquet", samples=RIGHT.index), RIGHT)


def test_a_workbook_with_numbers_as_text_is_asked_for_its_decimal_mark(tmp_path):
    path = tmp_path / "x.xlsx"
    pd.DataFrame({"gene": ["A", "B"], "S1": ["14.431", 7]}).to_excel(path, index=False)
    with pytest.raises(ValueError, match="decimal="):
        read_expression(path)
    assert read_expression(path, decimal=",").A.item() == 14431
    pd.DataFrame({"gene": ["A", "B"], "S1": [14.431, 7]}).to_excel(path, index=False)
    assert read_expression(path).A.item() == 14.431


def test_h5ad(tmp_path, monkeypatch):
    anndata, path = pytest.importorskip("anndata"), tmp_path / "x.h5ad"
    anndata.AnnData(RIGHT, layers={"double": sparse.csr_matrix(2 * RIGHT.to_numpy())}).write_h5ad(path)
    pd.testing.assert_frame_equal(read_expression(path), RIGHT)
    pd.testing.assert_frame_equal(read_expression(path, sheet="double"), 2 * RIGHT)
    monkeypatch.setitem(sys.modules, "anndata", None)
    with pytest.raises(ImportError, match=r"skfrna\[h5ad\]"):
        read_expression(path)


def test_reading_a_small_table_is_light(file):
    heavy = {"torch", "numba", "skops", "anndata", "h5py", "openpyxl"}
    code = (
        f"import sys, skfrna.io; skfrna.io.read_cohort({str(file(CLEAN))!r}); print(sorted({heavy} & set(sys.modules)))"
    )
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == "[]"


def logs_table():
    rng = np.random.default_rng(0)
    logs = rng.normal(rng.uniform(3, 12, (200, 1)), 0.4, (200, 6))
    return pd.DataFrame(logs, pd.Index([f"G{i}" for i in range(200)], name="gene"), [f"S{i}" for i in range(6)])


@pytest.mark.parametrize(
    ("name", "column"),
    [
        ("B", lambda logs: np.linspace(3, 12, 200)),
        ("mean_tumour", lambda logs: logs.iloc[:, :3].mean(axis=1)),
        ("S1_raw", lambda logs: logs["S1"] + 1),
    ],
)
def test_a_statistic_among_the_samples_is_asked_about(file, name, column):
    logs = logs_table()
    logs.insert(2, name, column(logs))
    with pytest.raises(ValueError, match=rf"'{name}' may be no samples"):
        read_expression(file(logs.to_csv()))
    assert len(read_expression(file(logs.to_csv()), samples=[name])) == 7


@pytest.mark.parametrize("summary", ["mean", "sum"])
def test_the_mean_or_the_sum_of_the_samples_is_left_out_under_any_name(file, summary):
    logs = logs_table()
    path = file(logs.assign(Alle=logs.agg(summary, axis=1).round(2)).to_csv())
    assert list(read_expression(path).index) == list(logs)
    assert len(read_expression(path, samples=["Alle"])) == 7


def test_a_failed_array_and_a_cell_line_are_samples(file):
    logs = logs_table().rename(columns={"S0": "HeLa"}).assign(S6=np.linspace(3, 12, 200))
    assert list(read_expression(file(logs.to_csv())).index) == list(logs)


@pytest.mark.parametrize("measure", ["_pvalue", ".SE", "_zscore"])
def test_a_measure_beside_each_listed_sample_is_left_out(file, measure):
    logs = logs_table()
    path = file(logs.join((logs / 20).add_suffix(measure)).to_csv())
    assert list(read_expression(path, samples=logs.columns).index) == list(logs)
    with pytest.raises(ValueError, match=f"'S0{measure}'.* may be no samples"):
        read_expression(path)


def test_a_sample_named_like_a_measure_is_kept(file):
    names = ["COV_1", "COV_2", "CTL_1", "CTL_2", "CTL_3", "CTL_4"]
    assert list(read_expression(file(logs_table().set_axis(names, axis=1).to_csv())).index) == names


@pytest.mark.parametrize("name", ["y", "OS", "recurred", "No.", "norm.factors", "ER status", "Total reads mapped"])
def test_an_outcome_among_the_genes_is_asked_about(file, name):
    logs = logs_table().T.rename_axis("sample")
    path = file(logs.assign(**{name: [0, 1] * 3}).to_csv())
    with pytest.raises(ValueError, match=f"'{name}' may be no genes"):
        read_expression(path)
    assert list(read_expression(path, exclude=[name])) == list(logs)


def test_genes_that_are_named_like_measures_are_kept(file):
    assert list(read_expression(file("sample,MAX,CPM,GC\na,3,4,5\n"))) == ["MAX", "CPM", "GC"]


@pytest.mark.parametrize("name", ["NegProbe-WTX", "NEG_CTRL_ANT1", "__no_feature", "N_unmapped"])
def test_a_control_is_no_gene(file, name):
    logs = logs_table().T.rename_axis("sample")
    assert list(read_expression(file(logs.assign(**{name: [0, 1] * 3}).to_csv()))) == list(logs)
