"""Whole jobs, from the files that a repository or a tool gives to an annotated cohort."""

import numpy as np
import pandas as pd
import pytest

from skfrna import annotate
from skfrna.cohort import annotation_table, sample_ids
from skfrna.cohort.design import learn_coding
from skfrna.exceptions import InputError, Option
from skfrna.io import read_cohort, read_expression, write_expression

COUNTS = "gene,T1,T2,T3\nESR1,10,20,30\nPGR,1,2,3\n"
SAMPLES = "SAMPLE_ID,PATIENT_ID,site\nT3,P2,liver\nT1,P1,breast\nT2,P1,node\nT9,P9,skin\n"
PATIENTS = "#Patient,Months\n#STRING,NUMBER\nPATIENT_ID,OS_MONTHS\nP2,7\nP1,30.5\nP9,>90\n"


def traits(found):
    return annotation_table(found.X).fillna("?").to_dict("list")


@pytest.mark.parametrize("order", [1, -1])
def test_a_sheet_by_patient_joins_through_the_sheet_by_sample(file, order):
    sheets = [file(SAMPLES, "samples.csv"), file(PATIENTS, "patients.csv")][::order]
    found = read_cohort(file(COUNTS), sheets, columns=["os_months", "site"], optional_columns=["grade"])
    assert traits(found) == {
        "os_months": [30.5, 30.5, 7],
        "site": ["breast", "node", "liver"],
        "grade": ["?"] * 3,
        "patient": ["P1", "P1", "P2"],
    }
    assert (found.patient_column, found.scale, found.control_qc) == ("PATIENT_ID", None, None)
    assert found.X.ESR1.tolist() == [10, 20, 30]


def test_patients_are_not_mistaken_for_samples_of_the_same_numbers(file):
    counts = file("gene,1,2,3\nESR1,10,20,30\n")
    sheets = [file("patient_id,age\n1,50\n2,60\n3,70\n", "p.csv"), file("sample,patient_id\n1,3\n2,3\n3,1\n", "s.csv")]
    assert traits(read_cohort(counts, sheets, columns=["age"]))["age"] == [70, 70, 50]


def test_a_stated_patient_column(file):
    sheets = [file("sample,donor\nT1,7\nT2,7\nT3,\n", "s.csv"), file("Donor,age\n7,61\n", "p.csv")]
    found = read_cohort(file(COUNTS), sheets, columns=[], optional_columns=["age"], patient="donor")
    assert traits(found) == {"age": [61, 61, "?"], "patient": ["7", "7", "sample T3"]}
    with pytest.raises(InputError, match="no column 'person'"):
        read_cohort(file(COUNTS), sheets[0], patient="person")


def test_case_or_control_is_no_patient(file):
    names = [f"T{i}" for i in range(8)]
    counts = file(f"gene,{','.join(names)}\nESR1{',1' * 8}\n")
    sheet = file("sample,case\n" + "".join(f"{name},{i % 2}\n" for i, name in enumerate(names)), "s.csv")
    assert read_cohort(counts, sheet).patient_column is None


def test_sheets_fill_each_others_gaps_and_must_not_disagree(file):
    first = file("sample,site\nT1,Breast\nT2,\n", "1.csv")
    both = read_cohort(file(COUNTS), [first, file("sample,site\nT1,breast\nT2,node\nT3,breast\n", "2.csv")])
    assert traits(both) == {"site": ["Breast", "node", "Breast"]}
    with pytest.raises(InputError, match="differ in 'site' for sample 'T1'"):
        read_cohort(file(COUNTS), [first, file("sample,site\nT1,liver\nT3,node\n", "2.csv")])


def test_sheets_must_agree_on_which_samples_share_a_patient(file):
    first = file("sample,patient_id\nT1,P1\nT2,P1\nT3,P2\n", "1.csv")
    own_ids = read_cohort(file(COUNTS), [first, file("sample,patient_id\nT1,7\nT2,7\nT3,8\n", "2.csv")], columns=[])
    assert traits(own_ids) == {"patient": ["P1", "P1", "P2"]}
    with pytest.raises(InputError, match="differ in which of 'T1', 'T2' share a patient"):
        read_cohort(file(COUNTS), [first, file("sample,patient_id\nT1,P1\nT2,P3\nT3,P2\n", "2.csv")], columns=[])


def test_a_sample_needs_a_row_unless_it_is_excluded_or_empty(file):
    sheet = file("sample,age\nT1,5\nT2,6\n", "s.csv")
    with pytest.raises(InputError, match=r"s\.csv: 1 of the 3 samples have no row: 'T3'") as caught:
        read_cohort(file(COUNTS), sheet)
    assert Option("exclude") in caught.value.parts
    found = read_cohort(file(COUNTS), sheet, exclude=["T3"])
    assert (traits(found), found.excluded_samples) == ({"age": [5, 6]}, ["T3"])
    assert read_cohort(file("gene,T1,T2,T3\nESR1,1,2,0\nPGR,1,2,\n"), sheet).empty_samples == ["T3"]
    with pytest.raises(InputError, match="names 'T4'"):
        read_cohort(file(COUNTS), sheet, exclude=["T3", "T4"])


def test_errors_name_the_option_that_settles_them(file, tmp_path):
    with pd.ExcelWriter(tmp_path / "s.xlsx") as book:
        for name in "ab":
            pd.DataFrame({"sample": ["T1", "T2", "T3"], "age": 1}).to_excel(book, sheet_name=name, index=False)
    for sheet, option in ((tmp_path / "s.xlsx", "annotations_sheet"), (None, "annotations")):
        with pytest.raises(InputError) as caught:
            read_cohort(file(COUNTS), sheet, columns=["age"])
        assert Option(option) in caught.value.parts


def test_tcga_barcodes_match_at_any_length(file):
    counts = file("gene,TCGA.AA.0001.01A.11R.A144.07,TCGA-AA-0001-11A,TCGA-AA-0002-01\nESR1,1,2,3\n")
    by_sample = file(
        "sample,tissue\nTCGA-AA-0001-11,normal\nTCGA-AA-0001-01,tumour\nTCGA-AA-0002-01B,tumour\n", "s.csv"
    )
    by_patient = file("barcode,age\ntcga-aa-0002,70\ntcga-aa-0001,50\n", "p.csv")
    assert traits(read_cohort(counts, [by_patient, by_sample])) == {
        "age": [50, 50, 70],
        "tissue": ["tumour", "normal", "tumour"],
        "patient": ["TCGA-AA-0001", "TCGA-AA-0001", "TCGA-AA-0002"],
    }
    with pytest.raises(InputError, match="rows for 'TCGA-AA-0001' differ in 'tissue'"):
        read_cohort(file("gene,TCGA-AA-0001\nESR1,1\n"), by_sample)
    with pytest.raises(InputError, match="no row: 'TCGA-AA-0001-06A'"):
        read_cohort(file("gene,TCGA-AA-0001-06A,TCGA-AA-0001-01A\nESR1,1,2\n"), by_sample)


def test_a_download_from_the_gdc(file, tmp_path):
    header = (
        "# gene-model: made up\ngene_id,gene_name,gene_type,unstranded,stranded_first,stranded_second,tpm_unstranded\n"
    )
    listed = "File ID,File Name,Case ID,Sample ID,Sample Type\n"
    for i, name in enumerate(["TCGA-AA-0002-01A", "TCGA-AA-0001-01A", "TCGA-AA-0001-01A"], 1):
        rows = f"N_unmapped,,,9,9,9,\nE1.1,CD99,protein_coding,{i}0,1,1,.5\nE1.1_PAR_Y,CD99,protein_coding,1,0,0,.1\n"
        counts = f"f{i}.rna_seq.augmented_star_gene_counts.tsv"
        file((header + rows + "E2.1,XIST,lncRNA,5,1,1,.2\n").replace(",", "\t"), f"gdc/u{i}/{counts}")
        file("log", f"gdc/u{i}/logs/{counts}.parcel")
        listed += f"u{i},{counts},{name[:12]},{name},Primary Tumor\n"
    file("id\tfilename\n", "gdc/MANIFEST.txt")
    clinical = "cases.case_id,cases.submitter_id,demographic.vital_status,treatments.treatment_type\n" + "".join(
        f"c{i},TCGA-AA-000{i},{status},{kind}\n"
        for i, status in ((1, "Alive"), (2, "Dead"))
        for kind in ("drug", "rays")
    )
    sheets = [file(clinical, "clinical.csv"), file(listed, "gdc_sample_sheet.csv")]
    found = read_cohort(tmp_path / "gdc", sheets, columns=["vital_status"], protein_coding=True)
    assert sample_ids(found.X).tolist() == ["TCGA-AA-0002-01A", "TCGA-AA-0001-01A", "TCGA-AA-0001-01A (2)"]
    assert found.X.to_dict("list") == {"CD99": [11, 21, 31]}
    assert traits(found) == {
        "vital_status": ["Dead", "Alive", "Alive"],
        "patient": ["TCGA-AA-0002", "TCGA-AA-0001", "TCGA-AA-0001"],
    }
    assert found.scale == "counts"
    assert list(read_cohort(tmp_path / "gdc", symbols=False).X) == ["E1.1", "E1.1_PAR_Y", "E2.1"]
    assert list(read_expression(tmp_path / "gdc", symbols=True)) == ["CD99", "XIST"]


def test_a_series_matrix_is_the_sheet_of_its_supplementary_counts(file):
    lines = ["title\tT3\tT1\tT2", "geo_accession\tGSM3\tGSM1\tGSM2", "characteristics_ch1\tage: 3\tage: 1\tage: 2"]
    series = file("".join(f"!Sample_{line}\n" for line in lines), "series_matrix.txt")
    assert traits(read_cohort(file(COUNTS), series, columns=["age"])) == {"age": [1, 2, 3]}
    files = [file("ESR1\t5\nPGR\t1\n", f"GSM{i}_run{i}.txt") for i in (2, 3)]
    assert traits(read_cohort(files, series, columns=["age"])) == {"age": [2, 3]}


def test_an_h5ad_is_expression_and_sheet_at_once(file, tmp_path):
    X = annotate(
        read_expression(file(COUNTS)), pd.DataFrame({"run": [*"aab"], "age": [5, 6, np.nan]}, ["T1", "T2", "T3"])
    )
    write_expression(X, tmp_path / "x.h5ad")
    pd.testing.assert_frame_equal(read_cohort(tmp_path / "x.h5ad").X, X)
    pd.testing.assert_frame_equal(read_cohort(tmp_path / "x.h5ad", tmp_path / "x.h5ad").X, X)
    newer = read_cohort(tmp_path / "x.h5ad", file("sample,age\nT1,1\nT2,2\nT3,3\n", "s.csv"), columns=["run", "age"])
    assert traits(newer) == {"run": [*"aab"], "age": [1, 2, 3]}


@pytest.mark.parametrize(
    ("scale", "ids", "merged"),
    [
        ("counts", "a b", 5),
        ("linear", "a b", 5),
        ("linear", "1_at 2_at", 2.5),
        ("log", "a b", 2.5),
        ("log_counts", "a b", np.log2(3 + 7 + 1)),
    ],
)
def test_ids_merge_as_the_stated_scale_needs(file, scale, ids, merged):
    one, other = ids.split()
    paths = file(f"gene,T1\n{one},2\n{other},3\n"), file(f"{one},ESR1\n{other},ESR1\n", "map.csv")
    assert read_cohort(paths[0], gene_map=paths[1], scale=scale).X.ESR1.item() == pytest.approx(merged)


def rcc(name, *, imaged=275, density=0.6, positive=1.0, content=1.0, background=8):
    rows = [f"Endogenous,ESR1,NM_1,{500 * content:.0f}", f"Housekeeping,ACTB,NM_2,{4000 * content:.0f}"]
    rows += [
        f"Positive,POS_{k}({c}),E,{200 * c * positive:.0f}" for k, c in zip("ABCDE", (128, 32, 8, 2, 0.5), strict=True)
    ]
    rows += [f"Negative,NEG_{k}(0),E,{background + i}" for i, k in enumerate("ABC")]
    return (
        f"<Header>\r\nFileVersion,1.7\r\n</Header>\r\n<Sample_Attributes>\r\nID,{name}\r\nOwner,Jörg\r\n</Sample_Attributes>\r\n"
        f"<Lane_Attributes>\r\nID,1\r\nFovCount,280\r\nFovCounted,{imaged}\r\nBindingDensity,{density}\r\nCartridgeID,c1\r\n"
        "</Lane_Attributes>\r\n<Code_Summary>\r\nCodeClass,Name,Accession,Count\r\n"
        + "\r\n".join(rows)
        + "\r\n</Code_Summary>\r\n"
    ).encode("latin-1")


def test_a_folder_of_rcc_files(file, tmp_path):
    lanes = {
        "good": ({}, ""),
        "fine": ({"content": 2}, ""),
        "blurred": ({"imaged": 100}, "few fields imaged"),
        "crowded": ({"density": 2.5}, "binding density out of range"),
        "noisy": ({"background": 200}, "POS_E within the background"),
        "weak": ({"positive": 0.2}, "positive controls unlike the cohort"),
        "degraded": ({"content": 0.01}, "housekeeping genes unlike the cohort"),
        "failed": (
            {"positive": 0},
            "positive controls not linear; POS_E within the background; positive controls unlike the cohort",
        ),
    }
    for i, (name, (faults, _)) in enumerate(lanes.items()):
        file(rcc(name, **faults), f"run/20240101_c1_{name}_{i}.RCC")
    sheet = file("sample,age\n" + "".join(f"{name},{len(name)}\n" for name in lanes), "run/sheet.csv")
    found = read_cohort(tmp_path / "run", sheet, columns=["age", "cartridge"])
    assert (list(found.X), found.scale) == (["ESR1", "ACTB"], "counts")
    assert found.X.loc["fine"].reset_index().to_numpy().tolist() == [[4, "c1", 1000, 8000]]
    assert found.control_qc.reason.to_dict() == {name: reason for name, (_, reason) in lanes.items()}
    assert found.control_qc.outlier.sum() == 6
    assert found.control_qc.loc["good", ["background", "positive_linearity"]].tolist() == pytest.approx([11, 1])


def test_a_sheet_that_names_the_rcc_files(file, tmp_path):
    for name in "ab":
        file(rcc("", content=ord(name)), f"run/{name}.RCC")
    found = read_cohort(tmp_path / "run", file("RCC file,sample,age\nb.RCC,T1,5\na.RCC,T2,6\n"), columns=["age"])
    assert found.X.ESR1.to_dict() == {("T2", 6): 500 * ord("a"), ("T1", 5): 500 * ord("b")}


def test_a_column_that_nobody_named_blocks_nothing(file):
    counts = file("gene," + ",".join(f"S{i}" for i in range(30)) + "\nESR1" + ",5" * 30 + "\n", "counts.csv")
    ages = [">89", *range(41, 70)]
    rows = [f"S{i},{age},{i % 2},{drug}\n" for i, age in enumerate(ages) for drug in "ab"]
    sheet = file("sample,age,dead,drug\n" + "".join(rows), "sheet.csv")
    found = read_cohort(counts, sheet)
    X = found.X
    assert X.index.names == ["sample", "age", "dead"] and X.index[0] == ("S0", ">89", 0)
    assert found.decisions[["action", "names"]].to_numpy().tolist() == [["left out", ("drug",)], ["assumed", ("age",)]]
    with pytest.raises(ValueError, match="'>89'"):
        read_cohort(counts, sheet, columns=["age"])
    with pytest.raises(ValueError, match="'age' holds numbers, but also '>89'"):
        learn_coding(X, "age")
