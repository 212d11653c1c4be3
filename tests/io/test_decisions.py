"""Nothing is joined, dropped or merged by a name alone, and whatever is left out is on the record."""

import numpy as np
import pandas as pd
import pytest

from skfrna.cohort import annotation_table, sample_ids
from skfrna.exceptions import InputError, Option
from skfrna.io import read_annotations, read_cohort, read_expression

TRAITS = ["Relapse", "Case", "Sample", "Patient", "Age"]
ANY_NAMES = [*TRAITS, "Total", "Mean", "SD", "SD.1", "A1_SD", "Start", "End", "Length", "Max", "TPM", "ID", "X", "chr"]


def counts(samples, genes=60, seed=0):
    """Genes × samples."""
    rng = np.random.default_rng(seed)
    values = rng.poisson(rng.lognormal(4, 1.5, (genes, 1)) * rng.gamma(20, 1 / 20, (genes, len(samples))))
    return pd.DataFrame(values, pd.Index([f"G{i}" for i in range(genes)], name="gene"), samples)


def cohort(file, table, sheet, **options):
    sheet = None if sheet is None else file(pd.DataFrame(sheet).to_csv(index=False), "sheet.csv")
    return read_cohort(file(table.to_csv()), sheet, **options)


def recorded(found, action="left out"):
    return {name for names in found.decisions.query("action == @action").names for name in names}


@pytest.mark.parametrize("name", ANY_NAMES)
def test_a_sample_survives_any_name(file, name):
    samples = ["A1", "A2", name, "A3"]
    table = counts(samples)
    assert list(sample_ids(cohort(file, table, {"sample": samples, "age": 50}).X)) == samples
    assert list(cohort(file, table, None, include=[name]).X.index) == samples
    try:
        assert list(cohort(file, table, None).X.index) == samples
    except InputError as question:
        assert {Option("exclude"), Option("include")} <= set(question.parts)


@pytest.mark.parametrize("samples", [["Tumor", "Relapse", "Case", "Control"], ["SD.1", "SD.2", "HFD.1", "HFD.2"]])
def test_a_trait_or_a_diet_names_a_sample_without_a_question(file, samples):
    assert list(cohort(file, counts(samples), None).X.index) == samples


def test_a_sheet_settles_a_column_that_it_does_not_list(file):
    table = counts(["A1", "A2", "A3"]).assign(Length=np.arange(60) + 500, A1_SD=1.5)
    found = cohort(file, table, {"sample": ["A1", "A2", "A3"], "age": 50})
    assert (list(sample_ids(found.X)), recorded(found)) == (["A1", "A2", "A3"], {"Length", "A1_SD"})
    with pytest.raises(InputError, match="no row: 'A3'"):
        cohort(file, table, {"sample": ["A1", "A2"], "age": 50})


def test_a_trait_among_the_genes_is_settled_by_the_sheet_or_the_user(file):
    table = counts(["A1", "A2", "A3"]).rename({"G7": "RIN"}).T.rename_axis("sample")
    with pytest.raises(InputError, match="'RIN' may be no genes"):
        cohort(file, table, None)
    assert "RIN" in cohort(file, table, None, include=["RIN"]).X
    assert "RIN" not in cohort(file, table, None, exclude=["RIN"]).X
    assert "RIN" not in cohort(file, table, {"sample": table.index, "rin": 7}).X


NUMBERED = [str(number) for number in range(1, 31)]
SHUFFLED = np.random.default_rng(0).permutation(NUMBERED)


@pytest.mark.parametrize("running", ["No", "", "id", "index"])
@pytest.mark.parametrize("key", ["sample", "code"])
def test_a_running_number_never_replaces_ids_with_a_typo(file, running, key):
    sheet = {running: NUMBERED, key: SHUFFLED, "age": SHUFFLED.astype(int) + 100}
    options = {"columns": ["age"], "sample_column": key if (running, key) == ("id", "code") else None}
    assert annotation_table(cohort(file, counts(NUMBERED), sheet, **options).X).age.tolist() == list(range(101, 131))
    with pytest.raises(InputError, match="1 of the 30 samples have no row: '17'"):
        cohort(file, counts(NUMBERED), sheet | {key: np.where(SHUFFLED == "17", "17b", SHUFFLED)}, **options)


def test_the_row_names_of_a_sorted_r_table_are_no_key(file):
    with pytest.raises(InputError, match="30 of the 30 samples have no row"):
        cohort(file, counts(NUMBERED), {"": SHUFFLED, "sample": [f"S{name}" for name in NUMBERED]})


@pytest.mark.parametrize("running", ["id", "patient_id", "No", "X"])
@pytest.mark.parametrize("numbers", [NUMBERED, SHUFFLED], ids=["in order", "sorted"])
def test_a_running_number_never_replaces_ids_that_match_nothing(file, running, numbers):
    sheet = {running: numbers, "sample" if "id" in running else "block": [f"S{name}" for name in NUMBERED[::-1]]}
    with pytest.raises(InputError, match="30 of the 30 samples have no row"):
        cohort(file, counts(NUMBERED), sheet)
    assert len(cohort(file, counts(NUMBERED), sheet, sample_column=running).X) == 30


def test_two_sheets_are_not_joined_by_their_own_running_numbers(file):
    first = file("id,sample\n1,T1\n2,T2\n3,T3\n", "first.csv")
    second = file("id,block,age\n1,T3,53\n2,T1,51\n3,T2,52\n", "second.csv")
    table = file(counts(["T1", "T2", "T3"]).to_csv())
    with pytest.raises(InputError, match="one row by the column 'id', and another by 'block'"):
        read_cohort(table, [first, second])
    assert annotation_table(read_cohort(table, [first, second], sample_column="block").X).age.tolist() == [51, 52, 53]


@pytest.mark.parametrize(
    "headings", [("sample_id", "specimen"), ("block", "slide"), ("RNA ID", "id"), ("Sample No", "patient_id")]
)
def test_two_keys_that_join_differently_are_a_question(file, headings):
    sheet = dict(zip(headings, (SHUFFLED, SHUFFLED[::-1]), strict=True)) | {"age": SHUFFLED.astype(int) + 100}
    with pytest.raises(InputError, match=r"one row by the column .* and another by .*sample_column="):
        cohort(file, counts(NUMBERED), sheet)
    found = cohort(file, counts(NUMBERED), sheet, sample_column=headings[0])
    assert annotation_table(found.X).age.tolist() == list(range(101, 131))


@pytest.mark.parametrize("typed", [["t.1", "n.1"], ["T-1", "N-1"]])
def test_respelt_ids_do_not_hand_the_join_to_a_column_that_contradicts_them(file, typed):
    table = counts(["T.1", "N.1"])
    with pytest.raises(InputError, match="one row by the column 'matched', and another by 'sample'"):
        cohort(file, table, {"sample": typed, "matched": ["N.1", "T.1"], "age": [50, 60]})
    found = cohort(file, table, {"sample": typed, "in R": ["T.1", "N.1"], "age": [50, 60]})
    assert annotation_table(found.X).age.tolist() == [50, 60]


@pytest.mark.parametrize(("renamed", "typed"), [("X101", "101"), ("A.1", "A-1")])
def test_ids_that_r_renamed_get_a_hint(file, renamed, typed):
    with pytest.raises(InputError, match=f"check.names = FALSE: '{renamed}' may be '{typed}'"):
        cohort(file, counts([renamed, "B"]), {"sample": [typed, "B"], "age": 50})


SIX = list("uvwxyz")


@pytest.mark.parametrize("word", ["unknown", "-", "None", "NA", "?", "Not Reported", "TBD", "n.d."])
def test_a_missing_patient_is_no_patient(file, word):
    found = cohort(file, counts(SIX), {"sample": SIX, "patient_id": [word, word, "1.1", "1.10", "007", "007"]})
    assert annotation_table(found.X).patient.tolist() == ["sample u", "sample v", "1.1", "1.10", "007", "007"]


@pytest.mark.parametrize("name", ["Patient code", "Subject No.", "patient_barcode", "Case ID"])
def test_a_heading_that_says_patient_names_the_patients(file, name):
    assert cohort(file, counts(SIX), {"sample": SIX, name: list("aabbcc")}).patient_column == name


def test_a_bare_case_names_patients_only_when_stated(file):
    sheet = {"sample": SIX, "Case": ["IDC", "ILC", "DCIS", "mixed", "other", "IDC"]}
    found = cohort(file, counts(SIX), sheet)
    assert found.patient_column is None and "Case" in recorded(found, "assumed")
    assert cohort(file, counts(SIX), sheet, patient="case").patient_column == "Case"


@pytest.mark.parametrize(
    "cells", [["AA", "Aa", "aa"], ["A/A", "A/a", "a/a"], ["1.1", "1.10", "1.2"], ["1,1", "1,10", "1,2"]]
)
def test_short_labels_and_numbered_runs_are_never_merged(file, cells):
    sheet = {"sample": SIX, "trait": 2 * cells}
    with pytest.raises(InputError, match="text_columns="):
        cohort(file, counts(SIX), sheet, columns=["trait"])
    for options in ({"columns": ["trait"], "text_columns": ["trait"]}, {}):
        assert annotation_table(cohort(file, counts(SIX), sheet, **options).X).trait.tolist() == 2 * cells


def test_a_stated_decimal_mark_makes_them_numbers(file):
    assert read_annotations(file("sample,size\na,1.1\nb,1.10\n"), decimal=".")["size"].tolist() == [1.1, 1.1]


def test_other_spellings_are_one_label_on_the_record(file):
    found = cohort(file, counts(SIX), {"sample": SIX, "relapse": ["Yes", "yes", "Yes", "No", "no", "No"]})
    assert annotation_table(found.X).relapse.tolist() == ["Yes"] * 3 + ["No"] * 3
    assert recorded(found, "merged") == {"yes", "no"}


def test_a_total_in_both_files_is_no_sample(file):
    table = counts(SIX).assign(Total=lambda table: table.sum(axis=1))
    found = cohort(file, table, {"sample": [*SIX, "Total"], "relapse": [0, 1, 1, 0, 0, 1, 3]})
    assert list(sample_ids(found.X)) == SIX


def test_normal_tissue_is_told_whatever_columns_are_read(file):
    samples = ["TCGA-AA-0001-01A", "TCGA-AA-0001-11A", "C3L-1-01", "C3L-1-06"]
    tissues = ["Tumor", "", "Tumor", "Normal"]
    sheet = {"File Name": list("abcd"), "Case ID": list("ppqq"), "Sample ID": samples, "Tissue Type": tissues}
    assert cohort(file, counts(samples), sheet, columns=[]).normal_samples == samples[1::2]


@pytest.mark.parametrize("seed", range(40))
def test_every_column_and_row_is_in_the_result_or_the_record(file, seed):
    rng = np.random.default_rng(seed)
    samples = [*rng.choice(ANY_NAMES, 3, replace=False).tolist(), *(f"T{i}" for i in range(6))]
    table = counts(samples, seed=seed).rename({"G1": "ERCC-00002", "G2": "2-Sep", "G3": "G4", "G5": "OS"})
    table["T0"] = 0
    if in_rows := rng.random() < 0.6:
        extras = [
            {"Alle": table.drop(columns="T1").sum(axis=1).to_numpy()},
            {"note": "checked", "Entrez_Gene_Id": np.arange(60) + 900},
            {"chrom": ["1", "X"] * 30, "gene_start": 5, "gene_end": 9},
            {"gene_len": np.arange(60) + 500},
        ]
        for extra in rng.permutation(extras)[: rng.integers(5)]:
            table = table.assign(**extra)
    else:
        table = table.T.rename_axis("sample").assign(tissue="liver")
    listed = rng.permutation([*samples, "T77", "T78"])
    sheet = pd.DataFrame({"No": range(11), "sample": listed, "OS": 5, "site": "a", "patient_id": listed})
    columns = [None, [], ["site"]][rng.integers(3)]
    genes_in = "rows" if in_rows else "columns"
    found = cohort(file, table, sheet, columns=columns, exclude=["T1"], drop_dates=True, genes_in=genes_in)

    ids, genes = list(sample_ids(found.X)), list(found.X)
    assert ids == [name for name in samples if name not in ("T0", "T1")]
    assert set(genes) == {f"G{i}" for i in range(60)} - {"G1", "G2", "G3", "G5"}
    result = {*ids, *genes, *found.X.index.names, found.patient_column}
    assert {*table.index, *table.columns, *listed, *sheet.columns} <= result | recorded(found)
    assert not recorded(found) & {*ids, *genes} and "G4" in recorded(found, "merged")


def test_a_gct_with_a_column_before_the_names(file):
    X = read_expression(file("#1.2\n2\t1\nid\tName\tDescription\tS1\n0\tA\tx\t5\n1\tB\ty\t6\n"))
    assert X.to_dict("index") == {"S1": {"A": 5, "B": 6}}


def test_a_symbol_amid_the_genes_is_a_gene(file):
    table = counts(SIX, 200).rename({"G100": "RIN"})
    found = cohort(file, table, {"sample": SIX, "RIN": 7})
    assert "RIN" in found.X and "RIN" in recorded(found, "assumed")
    assert "RIN" not in cohort(file, table, None, exclude=["RIN"]).X


@pytest.mark.parametrize("endings", [[".bam"], ["_count", "_FPKM"]])
def test_a_sheet_settles_a_length_beside_samples_with_longer_names(file, endings):
    table = pd.concat([counts(SIX).add_suffix(ending) for ending in endings], axis=1).assign(Length=900)
    assert list(sample_ids(cohort(file, table, {"sample": SIX, "age": 50}).X)) == SIX


def test_one_table_serves_as_expression_and_sheet(file):
    table = counts(SIX).T.rename_axis("sample").assign(OS=[0, 1] * 3, stage=["1", "2", "2b"] * 2)
    found = read_cohort(file(table.to_csv()), file(table.to_csv()), columns=["OS", "stage"])
    assert (found.X.shape, found.X.index[2]) == ((6, 60), ("w", 0, "2b"))


def test_an_outcome_amid_the_genes_is_a_question(file):
    table = counts(SIX, 200).rename({"G100": "OS"})
    table.loc["OS"] = [0, 1] * 3
    with pytest.raises(InputError, match="'OS' may be no genes"):
        cohort(file, table, None)


def test_a_total_below_a_known_format_is_no_gene(file):
    path = file("Name,Length,TPM,NumReads\nA,900,5,12\nB,900,5,30\nTotal,,10,42\nChecked by us,,,\n", "T1/quant.sf")
    assert read_expression(path).to_dict("index") == {"T1": {"A": 12, "B": 30}}


def test_a_sample_is_listed_in_whichever_column_turns_out_to_be_the_key(file):
    samples = ["T1", "T2", "T3", "Max"]
    assert list(sample_ids(cohort(file, counts(samples), {"id": range(1, 5), "array": samples}).X)) == samples


def test_a_trait_under_any_name_can_be_excluded(file):
    table = counts(["A1", "A2", "G1"]).rename({"G7": "Ki67", "G8": "OS"}).T.rename_axis("sample")
    found = cohort(file, table, None, exclude=["Ki67", "OS", "G1"])
    assert list(found.X.index) == ["A1", "A2"] and set(table).difference(found.X) == {"Ki67", "OS"}
    assert found.excluded_samples == ["G1"]
    asked = found.decisions.query("option == 'exclude'")
    assert dict(zip(asked.what, asked.names, strict=True)) == {
        "traits": ("OS",),
        "samples": ("G1",),
        "genes": ("Ki67",),
    }


def test_numbered_folders_never_replace_file_names_with_a_typo(file):
    paths = [
        file("A\t5\nB\t6\n__no_feature\t9\n", f"{folder}/{name}.txt") for folder, name in zip("123", "312", strict=True)
    ]
    found = read_cohort(paths, file("sample,age\n1,51\n2,52\n3,53\n", "sheet.csv"))
    assert list(found.X.index) == [("3", 53), ("1", 51), ("2", 52)] and recorded(found, "assumed") == set("312")
    paths[0] = paths[0].rename(paths[0].with_name("3b.txt"))
    with pytest.raises(InputError, match="no row: '3b'"):
        read_cohort(paths, file("sample,age\n1,51\n2,52\n3,53\n", "sheet.csv"))


def test_a_listed_sample_with_words_can_be_excluded_as_the_error_advises(file):
    table, sheet = counts(SIX).assign(z=["ND", 5] * 30), {"sample": SIX, "age": 50}
    with pytest.raises(InputError, match=r"'ND' in row 'G0', column 'z'.*exclude="):
        cohort(file, table, sheet)
    assert list(sample_ids(cohort(file, table, sheet, exclude=["z"]).X)) == SIX[:-1]


def test_a_total_that_includes_an_excluded_sample_is_no_sample(file):
    table = counts(SIX).assign(Summe=lambda table: table.sum(axis=1))
    assert list(cohort(file, table, None, exclude=["u"]).X.index) == SIX[1:]


def test_a_column_that_has_the_name_of_the_ids_or_the_patients_is_not_lost_in_silence(file):
    sheet = {"sample_id": SIX, "sample": ["tumour", "normal"] * 3, "patient": ["yes", "no"] * 3, "donor_id": SIX}
    found = cohort(file, counts(SIX), sheet)
    assert annotation_table(found.X).sample_annotation.tolist() == sheet["sample"]
    assert (recorded(found, "renamed"), recorded(found)) == ({"sample"}, {"patient"})


@pytest.mark.parametrize(("name", "typed"), [("End", "end"), ("A1_SE", "A1-SE")])
def test_a_misspelt_id_does_not_settle_that_a_column_is_no_sample(file, name, typed):
    with pytest.raises(InputError, match=f"'{name}' may be no samples"):
        cohort(file, counts(["A1", "A2", name]), {"sample": ["A1", "A2", typed], "age": 50})
