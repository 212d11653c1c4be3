import numpy as np
import pandas as pd
import pytest

from skfrna.io import read_annotations

CLEAN = "sample,batch,time,relapse\n007,Run A,1.5,0\n008,Run A,,1\nNA,Run B,12,0\n"
RIGHT = pd.DataFrame(
    {"batch": ["Run A", "Run A", "Run B"], "time": [1.5, np.nan, 12], "relapse": [0, 1, 0]},
    pd.Index(["007", "008", "NA"], name="sample"),
)
SAME = {
    "clean": CLEAN,
    "continental": "\ufeff" + CLEAN.replace(",", ";").replace(".", ",").replace("\n", "\r\n"),
    "case and spaces": CLEAN.replace("008,Run A", " 008 , run\xa0 a ").replace("sample", " Sample ID "),
    "a full stop": CLEAN.replace("008,Run A", "008,Run A."),
    "title": "Clinical data,,,\nExported,today,,\n,,,\n" + CLEAN,
    "group names above": "ids,lab,outcome,outcome\n" + CLEAN,
    "empty rows and a total": CLEAN.replace("\n008", "\n,,,\n\n008") + "Total,,13.5,1\n",
    "cBioPortal": "#Id,Batch,Time,Relapse\n#STRING,STRING,NUMBER,NUMBER\n#1,1,1,1\n"
    + CLEAN.replace("sample", "SAMPLE_ID").replace(",,", ",[Not Available],"),
    "no heading over the ids": CLEAN.replace("sample", ""),
    "as R writes it": CLEAN.replace("sample,", ""),
    "row numbers": ",id,batch,time,relapse\n1,007,Run A,1.5,0\n2,008,Run A,unknown,1\n3,NA,Run B,12,0\n",
    "units": CLEAN.replace("\n007", "\n,-,years,-\n007"),
    "a row for each treatment": CLEAN + "007,run a,1.5,0\n008,Run A,'--,1\n",
    "ids last": "batch,time,relapse,sample\nRun A,1.5,0,007\nRun A,?,1,008\nRun B,12,0,NA\n",
}


@pytest.mark.parametrize("form", SAME)
def test_sheets_as_people_save_them(file, form):
    pd.testing.assert_frame_equal(read_annotations(file(SAME[form])), RIGHT)


def test_excel(tmp_path):
    RIGHT.to_excel(tmp_path / "x.xlsx", startrow=2, startcol=1)
    pd.testing.assert_frame_equal(read_annotations(tmp_path / "x.xlsx"), RIGHT)


def test_the_sample_column(file):
    path = file("PATIENT_ID,Sample,Lab code,SAMPLE_ID\np1,tumour,x,a\np1,tumour,y,b\np2,tumour,z,c\n")
    assert list(read_annotations(path).index) == list("abc")
    assert list(read_annotations(path, samples=["z", "y"]).index) == list("xyz")
    assert list(read_annotations(path, sample_column="lab_code").index) == list("xyz")
    assert list(read_annotations(file("age,code\n1,x\n2,y\n")).index) == list("xy")
    with pytest.raises(ValueError, match="sample_column="):
        read_annotations(file("block,slide\nx,a\ny,b\n"))


def test_a_level_is_not_taken_for_the_header(file):
    table = read_annotations(file("code,group\nx,control\ny,case\nz,control\n"))
    assert table.group.to_dict() == {"x": "control", "y": "case", "z": "control"}


def test_levels_codes_and_dates_stay_text(file):
    header = "sample,er,drug,stage,block,patient,day,dv200\n"
    table = read_annotations(file(header + "a,+,None,1,01,7,01.02.2024,45%\nb,-,TAM,2,02,8,,50%\nc,NA,tam,2b,3,9,,\n"))
    assert table.fillna("?").to_dict("list") == {
        "er": ["+", "-", "?"],
        "drug": ["None", "TAM", "TAM"],
        "stage": ["1", "2", "2b"],
        "block": ["01", "02", "3"],
        "patient": ["7", "8", "9"],
        "day": ["01.02.2024", "?", "?"],
        "dv200": [45, 50, "?"],
    }


def test_text_in_a_measurement(file):
    path = file("sample,Age,Relapse\na,61,0\nb,48,1\nc,>90,0\n")
    with pytest.raises(ValueError, match=r"'Age' holds numbers, but '>90' for sample 'c'"):
        read_annotations(path)
    assert read_annotations(path, text_columns=["age"]).Age.tolist() == ["61", "48", ">90"]
    assert read_annotations(path, columns=["relapse"]).to_dict("list") == {"relapse": [0, 1, 0]}
    with pytest.raises(ValueError, match=r"no column 'grade'.*'Age'"):
        read_annotations(path, columns=["grade"])


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (CLEAN.replace("008", "007"), "Duplicate sample ids.*'007'"),
        (CLEAN.replace("008", ""), "no sample id"),
        (CLEAN.replace("time", "batch"), "Duplicate column names"),
        (CLEAN.replace("time", ""), "column 3 has values but no name"),
        (CLEAN.replace(",1\n", ",#REF!\n"), "'#REF!' for sample '008'"),
        (CLEAN.replace(",,", ","), "has 3 cells"),
        (CLEAN.split("\n", 1)[1].replace(",,", ",2,"), "no header"),
        ("sample,note\n" + "".join(f"s{i},x\n" for i in range(50)) + 'a,"open\nb,x\n', "quote"),
        ("age\tstatus\tnote\nT1\t51\t1\t\nT2\t62\t0\t\n", "'age' may head the first column or the second"),
        ("sample;days\na;1.200\nb;30\n", "decimal="),
    ],
)
def test_the_error_names_the_cause(file, content, cause):
    with pytest.raises(ValueError, match=cause):
        read_annotations(file(content))


def test_what_is_not_read_cannot_block(file):
    path = file("sample,note,note,,drug,age\na,Jörg,x,1,TAM,61\na,,,,AI,61\nb,,,,,48\n".encode("latin-1"))
    assert read_annotations(path, columns=["age"]).age.to_dict() == {"a": 61, "b": 48}
    with pytest.raises(ValueError, match="rows for 'a' differ in 'drug'"):
        read_annotations(path, columns=["drug"])
    with pytest.raises(ValueError, match="Duplicate column names: 'note'"):
        read_annotations(path, columns=["note"])
    with pytest.raises(ValueError, match="not UTF-8"):
        read_annotations(file("sample,lab\na,Jörg\n".encode("latin-1")))


def test_sample_ids_may_look_like_genes(file):
    assert list(read_annotations(file("sample,age\nNM_01,5\nNM_02,6\n3_AT,7\n")).index) == ["NM_01", "NM_02", "3_AT"]


def test_parquet(tmp_path):
    table = RIGHT.rename({"NA": "009"})
    table.to_parquet(tmp_path / "x.parquet")
    pd.testing.assert_frame_equal(read_annotations(tmp_path / "x.parquet"), table)


def test_a_note_may_have_line_breaks(file):
    assert read_annotations(file('sample,note\na,"two\nlines"\nb,\n')).note["a"] == "two lines"


def test_a_real_sheet(data_folder):
    table = read_annotations(data_folder / "formats/cbioportal/data_clinical_sample.txt")
    assert table.shape == (845, 2)
    assert table.index.str.endswith("-01").sum() > 500


def test_codes_of_digits_and_capitals_are_levels(file):
    sites = [*map(str, range(11, 40)), "6A", "L3", "O2"]
    sheet = "sample,site\n" + "".join(f"S{i},{site}\n" for i, site in enumerate(sites))
    assert read_annotations(file(sheet))["site"].tolist() == sites
    with pytest.raises(ValueError, match="'6A'"):
        read_annotations(file(sheet.replace("L3", "13").replace("O2", "12")))
