import numpy as np
import pandas as pd
import pytest

from skfrna import ComBat, annotate
from skfrna.cohort.confounding import batch_confounding, check_batch_is_categorical, check_batch_spares_traits
from skfrna.exceptions import InputError, Option

RNG = np.random.default_rng(0)


def cohort(**annotations):
    table = pd.DataFrame(annotations)
    return annotate(pd.DataFrame(np.random.default_rng(0).normal(size=(len(table), 3))), table)


@pytest.mark.parametrize(
    "values",
    [
        RNG.normal(size=120),
        RNG.normal(7, 1, 300).round(1),
        RNG.normal(7, 1, 300).round(1).astype(str),
        RNG.normal(60, 11, 120).round(),
        RNG.normal(60, 11, 900).round(),
        [f"slide {i}" for i in range(50)],
    ],
)
def test_a_measurement_or_an_id_is_no_batch(values):
    with pytest.raises(InputError) as refusal:
        ComBat("batch", mean_only=True).fit(cohort(batch=values))
    assert Option("remove") in refusal.value.parts


@pytest.mark.parametrize(
    "values",
    [
        np.arange(120) % 40,
        [1.1, 1.2, 2.1] * 9,
        pd.Categorical(np.arange(60) % 12 / 10),
        [*"abc", *"d" * 20],
    ],
)
def test_numbered_and_small_batches_pass(values):
    assert check_batch_is_categorical(cohort(batch=values), "batch") is None


def test_a_batch_that_holds_the_biology_is_refused_with_its_table():
    # The design of the bladder cohort of Dyrskjøt et al. (2004), as Bioconductor's bladderbatch has it.
    cells = [(1, "cancer", 11), (2, "cancer", 14), (2, "normal", 4), (3, "normal", 4), (4, "biopsy", 5)]
    cells += [(5, "biopsy", 4), (5, "cancer", 15)]
    batch, tissue = zip(*((batch, tissue) for batch, tissue, n in cells for _ in range(n)), strict=True)
    with pytest.raises(InputError, match=r"biopsy +cancer +normal[\s\S]*2 +0 +14 +4") as refusal:
        check_batch_spares_traits(cohort(batch=batch, tissue=tissue), "batch", ["tissue"])
    assert {Option("preserve"), Option("remove")} <= set(refusal.value.parts)


def test_a_rare_class_in_its_own_batch_and_a_number_with_gaps():
    X = cohort(batch=["a"] * 6 + ["b", "c"] * 47)
    assert batch_confounding(X, "batch", ["normal"] * 6 + list("AABBCCDD" * 12)[:94]).share == pytest.approx(1)
    age = pd.Series(np.r_[np.zeros(6), np.tile([50, 70], 47)] + RNG.normal(size=100)).mask(np.arange(100) % 9 == 0)
    assert batch_confounding(X, "batch", age).strong


@pytest.mark.parametrize(("n_samples", "n_batches"), [(12, 2), (20, 4), (40, 18), (200, 70)])
def test_chance_imbalance_is_seldom_strong(n_samples, n_batches):
    rng = np.random.default_rng(n_samples)
    X = cohort(batch=rng.integers(n_batches, size=n_samples))
    found = [batch_confounding(X, "batch", rng.integers(2, size=n_samples)) for _ in range(40)]
    assert sum(each.strong for each in found) <= 1
    assert np.mean([each.share for each in found]) < 0.1


def test_repeated_samples_add_no_evidence():
    sheet = pd.DataFrame({"patient": range(20), "site": ["a", "b"] * 10, "trait": [0, 1] * 7 + [1, 0] * 3})
    once, thrice = (
        annotate(pd.DataFrame({"ESR1": range(len(rows))}), rows)
        for rows in (sheet, pd.concat([sheet] * 3, ignore_index=True))
    )
    found = [batch_confounding(X, "site", X.index.get_level_values("trait")) for X in (once, thrice)]
    assert found[0][:3] == found[1][:3]


def test_a_trait_in_another_order_is_refused():
    X = cohort(batch=list("aabb")).rename(index=str)
    with pytest.raises(InputError, match="another order"):
        batch_confounding(X, "batch", pd.Series([0, 1, 0, 1], list("0213")))
