import numpy as np
import pandas as pd
import pytest

from skfrna import PreffectImputer, for_sharing
from skfrna.datasets import make_ffpe_cohort
from skfrna.preffect.recognition import first_copies, recognise


@pytest.fixture(scope="module")
def counts():
    """Fractional, as a pseudo-aligner gives them."""
    whole = make_ffpe_cohort(80, 400, dropout=0, random_state=0).counts
    return whole * np.random.default_rng(0).uniform(0.9, 1.1, whole.shape)


@pytest.fixture(scope="module", params=[{}, {"rank": 100, "penalty": 0.2}], ids=["tuned", "flexible"])
def model(counts, request):
    return PreffectImputer(output="frequencies", max_epochs=0, random_state=0, **request.param).fit(counts[:60])


def change(first, second):
    return np.median(np.abs(np.log(first.to_numpy() / second.to_numpy())))


@pytest.mark.parametrize(
    "convert",
    [
        lambda counts: counts * 1.001,
        lambda counts: counts.round(),
        lambda counts: counts.astype(np.float32).add_prefix("other", axis=0),
        lambda counts: counts.mask(np.broadcast_to(np.arange(400) % 50 == 0, counts.shape)),
    ],
    ids=["rescaled", "rounded", "converted", "lacking genes"],
)
def test_a_training_sample_that_comes_back_changed_gets_the_same(convert, model, counts):
    assert change(model.transform(convert(counts[:60])), model.transform(counts[:60])) < 0.01


@pytest.mark.parametrize("factor", [0.1, 10])
def test_a_training_sample_at_another_depth_changes_about_as_much_as_a_new_one(factor, model, counts):
    before, after = model.transform(counts), model.transform(counts * factor)
    assert change(after[:60], before[:60]) < 0.01 + 2 * change(after[60:], before[60:])


def test_the_result_has_no_edge_between_a_training_sample_and_a_stranger(model, counts):
    noise = np.random.default_rng(1).normal(0, 0.3, 400)
    path = [model.transform(counts[:10] * np.exp(step * noise)) for step in np.linspace(0, 1, 101)]
    unrecognised = change(for_sharing(model).transform(counts[:10]), path[0])
    assert max(map(change, path, path[1:])) < 0.25 * unrecognised


def test_a_second_library_of_the_same_tissue_is_new():
    rng = np.random.default_rng(0)
    tissues = rng.lognormal(5, 0.3, (40, 500))
    first, second = (rng.poisson(tissues * rng.lognormal(0, 0.2, tissues.shape)) for _ in range(2))
    model = PreffectImputer(rank=100, penalty=0.2, random_state=0).fit(first)
    np.testing.assert_array_equal(model.transform(second), for_sharing(model).transform(second))


def test_new_tumours_are_not_taken_for_the_only_one_in_training(real_cohort):
    counts, meta = real_cohort("tcga_kirc_pairs")
    counts = counts.loc[:, counts.mean() > 5].iloc[:, ::6]
    normal, tumour = counts[meta.tissue == "normal"], counts[meta.tissue == "tumour"]
    model = PreffectImputer(random_state=0).fit(pd.concat([normal[:30], tumour[1:2]]))
    np.testing.assert_array_equal(model.transform(tumour[2:]), for_sharing(model).transform(tumour[2:]))


def test_a_new_sample_under_a_training_id_is_new(model, counts):
    np.testing.assert_array_equal(
        model.transform(counts[60:].set_axis(counts.index[:20])), model.transform(counts[60:])
    )


def test_training_samples_are_recognised_at_any_depth_and_strangers_never(counts):
    marks = counts.to_numpy()[:, :96]
    returning = np.where(np.arange(96) % 3, np.nan, marks / 7)
    position, certainty = recognise(returning, marks[:60])
    assert position[:60].tolist() == list(range(60))
    assert certainty.tolist() == [1] * 60 + [0] * 20


def test_a_sample_with_too_few_markers_is_not_recognised(counts):
    marks = counts.to_numpy()[:, :96]
    assert not recognise(np.where(np.arange(96) < 5, marks, np.nan), marks)[1].any()


def test_rescaled_copies_count_once(counts):
    marks = counts.to_numpy()[:3, :96]
    assert first_copies(np.vstack([marks, 2.5 * marks[::-1]])).tolist() == [0, 1, 2, 2, 1, 0]
