import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from skfrna import ComBat, CountNormalizer, GeneAligner, GeneMapper, adapt, annotate
from skfrna.cohort import decide_scale
from skfrna.cohort.scale import fitting_scales, linear_floor
from skfrna.datasets import make_ffpe_cohort
from skfrna.exceptions import InputError, Option, ScaleError

COUNTS = make_ffpe_cohort(40, 400, dropout=0, random_state=0).counts
LOGS = CountNormalizer().fit_transform(COUNTS)
SHARES = COUNTS.div(COUNTS.sum(axis=1), axis=0)
INTENSITIES = 2**LOGS / 7


def with_cell(X, value):
    changed = X.copy()
    changed.iloc[0, 0] = value
    return changed


CASES = {
    "counts": (COUNTS, ("counts",)),
    "counts with gaps": (COUNTS.mask(COUNTS % 7 == 0), ("counts",)),
    "Xena": (np.log2(COUNTS + 1).round(4), ("log_counts",)),
    "Xena to two decimals": (np.log2(COUNTS + 1).round(2), ("log_counts",)),
    "Xena in single precision": (np.log2(COUNTS + 1).astype("float32"), ("log_counts",)),
    "natural logs of counts": (np.log1p(COUNTS).round(4), ("log_counts",)),
    "log10 of counts": (np.log10(COUNTS + 1).round(4), ("log_counts",)),
    "unlogged ratios": (2 ** ((LOGS - LOGS.mean()) / 2), ("log", "linear")),
    "TPM": (SHARES * 1e6, ("counts", "linear")),
    "rounded TPM": ((SHARES * 1e6).round(), ("counts", "linear")),
    "intensities": (INTENSITIES, ("counts", "linear")),
    "whole intensities on a floor": (INTENSITIES.round().clip(lower=20), ("counts", "linear")),
    "one negative intensity": (with_cell(INTENSITIES, -1.5), ("linear",)),
    "many negative intensities": (INTENSITIES - 40, ("linear",)),
    "logs": (LOGS, ("log",)),
    "centred logs": (LOGS - LOGS.mean(), ("log",)),
    "one cell of 33": (with_cell(LOGS, 33), ("log",)),
    "rounded logs": (LOGS.round(), ("log", "counts")),
    "log1p of counts per 10,000": (np.log1p(SHARES * 1e4), ("log",)),
}


@pytest.mark.parametrize("case", CASES)
def test_the_scales_that_values_fit(case):
    X, expected = CASES[case]
    assert fitting_scales(X) == expected


def test_a_doubt_is_asked_about_only_on_request():
    assert decide_scale(INTENSITIES) == "counts"
    assert decide_scale(INTENSITIES, "linear", ask=True) == "linear"
    with pytest.raises(InputError) as asked:
        decide_scale(INTENSITIES, ask=True)
    assert {Option("scale", "counts"), Option("scale", "linear")} <= set(asked.value.parts)


@pytest.mark.parametrize(
    ("X", "scale"),
    [(LOGS, "counts"), (with_cell(LOGS, 9999), "counts"), (LOGS, "linear"), (COUNTS, "log"), (LOGS - 9, "log_counts")],
)
def test_a_stated_scale_must_be_possible(X, scale):
    with pytest.raises(ScaleError, match="cannot be"):
        decide_scale(X, scale)


def test_an_unknown_scale_lists_the_choices():
    with pytest.raises(InputError, match=r"'log_counts'.*got 'tpm'"):
        GeneAligner("tpm").fit(COUNTS)


@pytest.mark.parametrize("name", ["os_breast_duke", "leukemia_armstrong", "colorectal_tcga", "nki150"])
def test_real_logs_are_logs_even_of_whole_intensities(real_cohort, name):
    assert decide_scale(real_cohort(name)[0], ask=True) == "log"


@pytest.mark.parametrize("form", [pd.DataFrame, np.asarray])
def test_unstated_logs_of_counts_stay_logs_without_their_depth(real_cohort, form):
    counts = real_cohort("tcga_kirc_pairs")[0]
    counts = counts.loc[:, counts.mean() >= 100]
    rng = np.random.default_rng(0)
    kept = np.exp(rng.uniform(-2, 0, (len(counts), 1)))
    xena = form(np.log2(counts * 0 + rng.binomial(counts.to_numpy(int), kept) + 1))
    aligner = GeneAligner().fit(xena)
    logs = np.asarray(aligner.transform(xena))
    with_depth = [np.corrcoef(np.median(each, axis=1), np.log(kept[:, 0]))[0, 1] for each in (xena, logs)]
    assert aligner.log_scale_ and with_depth[0] > 0.7 and abs(with_depth[1]) < 0.3
    assert_allclose(aligner.transform(xena[:1]), logs[:1])


def test_logs_of_counts_are_handed_on_as_those_counts(real_cohort):
    counts = real_cohort("tcga_kirc_pairs")[0]
    xena = np.log2(counts + 1).round(4)
    aligner = GeneAligner("log_counts").fit(xena)
    assert_allclose(aligner.transform(xena), counts, rtol=1e-4)
    for model, other in ((aligner, counts), (GeneAligner().fit(counts), xena)):
        with pytest.raises(ScaleError, match="adapt"):
            model.transform(other[:1])
        assert_allclose(adapt(model, other).transform(other[:1]), counts[:1], rtol=1e-4)


def test_linear_values_are_logged_above_a_floor():
    aligner = GeneAligner("linear").fit(INTENSITIES)
    assert_allclose(aligner.transform(INTENSITIES), np.log2(INTENSITIES))
    subtracted = INTENSITIES - 40
    aligner = GeneAligner().fit(subtracted)
    assert 1 < aligner.floor_ < 200
    assert_allclose(aligner.transform(subtracted[:1]), np.log2(subtracted[:1].clip(lower=aligner.floor_)))


def test_the_mapper_merges_by_the_scale():
    table = dict.fromkeys(COUNTS.columns[:2], "A")
    two = COUNTS.columns[:2]
    xena = np.log2(COUNTS + 1)
    assert_allclose(GeneMapper(table).fit_transform(xena).A, np.log2(COUNTS[two].sum(axis=1) + 1))
    assert_allclose(GeneMapper(table, scale="log").fit_transform(xena).A, xena[two].mean(axis=1))
    assert_allclose(GeneMapper(table).fit_transform(INTENSITIES - 40).A, (INTENSITIES - 40)[two].sum(axis=1))


def test_a_nearly_empty_sample_of_logged_counts_is_the_same_alone():
    counts = COUNTS.copy()
    counts.iloc[0] = 1 * (np.arange(400) % 50 == 0)
    counts.iloc[0, 1] = 6
    xena = np.log2(counts + 1)
    assert_array_equal(GeneAligner("log_counts").fit(xena).transform(xena[:1]), counts[:1])


@pytest.mark.parametrize("base", [2, np.e, 10])
def test_logs_of_counts_to_any_base_give_the_counts_back(base):
    logs = (np.log1p(COUNTS) / np.log(base)).round(6)
    assert_allclose(GeneAligner("log_counts").fit_transform(logs), COUNTS, rtol=1e-5)
    # Too few values to show their base, which is the one stored.
    assert_allclose(
        GeneAligner("log_counts").fit(logs).transform(logs.iloc[:1, :25]).dropna(axis=1),
        COUNTS.iloc[:1, :25],
        rtol=1e-5,
    )
    merged = GeneMapper(dict.fromkeys(COUNTS.columns[:2], "X")).fit_transform(logs)["X"]
    assert_allclose(base**merged - 1, COUNTS.iloc[:, :2].sum(axis=1), rtol=1e-5)


@pytest.mark.parametrize("log", [np.log2, np.log])
def test_a_model_of_logged_counts_refuses_logs_of_tpm(log):
    tpm = SHARES * 1e6 / np.random.default_rng(0).lognormal(0, 0.7, COUNTS.shape[1])
    with pytest.raises(ScaleError, match="adapt"):
        GeneAligner("log_counts").fit(np.log2(COUNTS + 1)).transform(log(tpm + 1))


@pytest.mark.parametrize("case", CASES)
def test_the_order_of_the_samples_does_not_matter(case, monkeypatch):
    monkeypatch.setattr("skfrna.cohort.scale._CELLS_TO_JUDGE", 4000)
    X = CASES[case][0]
    orders = [X.sample(frac=1, random_state=seed) for seed in range(3)]
    assert len({(fitting_scales(each), linear_floor(each.to_numpy())) for each in orders}) == 1


def test_panels_of_an_array_are_not_logged_counts(real_cohort):
    arrays = real_cohort("os_breast_duke")[0]
    assert {decide_scale(arrays.sample(60, axis=1, random_state=seed)) for seed in range(30)} == {"log"}


def test_z_scores_with_a_long_tail_stay_as_they_are():
    linear = np.exp(np.random.default_rng(0).normal(0, 1.6, (200, 300)))
    scores = (linear - linear[:30].mean(axis=0)) / linear[:30].std(axis=0) * 2
    assert fitting_scales(scores) == ("log", "linear")
    for scale in ("auto", "log"):
        assert_array_equal(GeneAligner(scale).fit(scores[:150]).transform(scores[150:]), scores[150:])
    annotated = annotate(pd.DataFrame(scores), pd.Series(np.arange(200) % 9, name="rin"))
    assert len(ComBat(remove="rin").fit(annotated).transform(annotated[:1] * 40 + 20)) == 1
