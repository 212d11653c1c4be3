import pytest

from skfrna.cohort import annotation_table
from skfrna.io import read_annotations, read_cohort

CLINICAL = """cases.submitter_id,diagnoses.diagnosis_is_primary_disease,diagnoses.ajcc_pathologic_stage
A,false,Stage I
A,true,Stage III
B,true,'--
B,false,Stage I
C,'--,Stage II
"""
VISITS = """cases.submitter_id,follow_ups.days_to_follow_up,follow_ups.disease_response,follow_ups.days_to_recurrence
A,700,With Tumor,'--
A,90,Tumor Free,'--
A,'--,Tumor Free,400
B,30,Tumor Free,20
B,910,Tumor Free,'--
C,'--,'--,'--
"""


@pytest.fixture
def cart(file, tmp_path):
    header = "gene_id,gene_name,gene_type,unstranded,stranded_first,stranded_second\n"
    names = [f"{case}.rna_seq.augmented_star_gene_counts.tsv" for case in "abc"]
    for name in names:
        file(header + "N_unmapped,,,9,9,9\nE1,ESR1,protein_coding,5,2,3\n", f"cart/{name[0]}/{name}")
    rows = ['"A, A","A-1, A-2","Tumor, Tumor"', 'B,"B-1, B-2","Normal, Normal"', "C,C-1,Tumor"]
    listed = "".join(f"{name},{row}\n" for name, row in zip(names, rows, strict=True))
    samples = file("File Name,Case ID,Sample ID,Tissue Type\n" + listed, "samples.csv")
    return lambda sheet, columns: read_cohort(tmp_path / "cart", [samples, file(sheet)], columns=columns)


def names_of(found, what):
    return found.decisions.set_index("what").names[what]


def test_a_pool_goes_by_its_first_sample_and_its_case(cart):
    found = cart(CLINICAL, [])
    assert annotation_table(found.X).patient.to_dict() == {"A-1": "A", "B-1": "B", "C-1": "C"}
    assert ("A-1, A-2", "B-1, B-2") in found.decisions.names.tolist()
    assert found.normal_samples == ["B-1"]


def test_the_stage_is_that_of_the_primary_disease(cart):
    found = cart(CLINICAL, ["ajcc_pathologic_stage"])
    assert annotation_table(found.X).iloc[:, 0].fillna("").tolist() == ["Stage III", "", "Stage II"]
    assert names_of(found, "other diagnoses of") == ("A", "B")


def test_the_last_visit_counts_and_an_earlier_recurrence_stays(cart):
    found = cart(VISITS, ["days_to_follow_up", "disease_response", "days_to_recurrence"])
    rows = annotation_table(found.X).iloc[:, :3].fillna(-1).to_numpy().tolist()
    assert rows == [[700, "With Tumor", 400], [910, "Tumor Free", 20], [-1, -1, -1]]
    assert names_of(found, "earlier visits of") == ("A", "B")


@pytest.mark.parametrize("day", ["soon", "1.700"])
def test_a_visit_on_no_whole_number_of_days_is_refused(file, day):
    with pytest.raises(ValueError, match=f"'{day}' in the column"):
        read_annotations(file(VISITS.replace("910", day)))
