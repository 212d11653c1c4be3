"""Effects are planted in real counts by thinning, which keeps the counts' own spread and correlations."""

import numpy as np
import pandas as pd
import pytest

from skfrna import annotate, differential_expression
from skfrna.differential import marker_genes

# Median counts of about 500, 10 and 1.
DEPTHS = [1, 1 / 50, 1 / 500]
N_DRAWS = 10


@pytest.fixture(scope="module")
def tumours(real_cohort):
    return real_cohort("lusc_tcga_raw")[0].to_numpy(int)[:, ::16]


def plant(counts, is_case, kept, rng, shares=(0.8, 0.1, 0.1)):
    """Thinned counts in which `shares` of the genes are unchanged, 2.5 times higher in cases and lower, and which."""
    effect = rng.choice([0, 1, -1], counts.shape[1], p=shares)
    is_lowered = np.outer(np.where(is_case, 1, -1), effect) < 0
    return pd.DataFrame(rng.binomial(counts, kept * 0.4**is_lowered)), effect


def check_rates(draw, least_power, n_draws=N_DRAWS, most_false=0.07):
    false, found = [], []
    for seed in range(n_draws):
        table, effect = draw(np.random.default_rng(seed))
        called = (table["qvalue"] < 0.05).to_numpy()
        false.append(np.sum(called & (effect == 0)) / max(called.sum(), 1))
        found.append(np.mean((called & (table["log_fold_change"].to_numpy() * effect > 0))[effect != 0]))
    assert np.mean(false) <= most_false
    assert np.mean(found) >= least_power


@pytest.mark.parametrize(("depth", "least_power"), list(zip(DEPTHS, [0.6, 0.5, 0.2], strict=True)))
def test_unbalanced_batches(tumours, depth, least_power):
    def draw(rng):
        is_case = np.arange(60) < 30
        late = is_case ^ (np.arange(60) % 5 == 0)
        kept = depth * np.where(late[:, None], rng.uniform(0.2, 1, tumours.shape[1]), 1)
        X, effect = plant(rng.permutation(tumours)[:60], is_case, kept, rng)
        return differential_expression(annotate(X, pd.Series(late.astype(int), name="batch")), is_case), effect

    check_rates(draw, least_power)


@pytest.mark.parametrize(("depth", "least_power"), list(zip(DEPTHS, [0.55, 0.3, 0.05], strict=True)))
def test_groups_of_unequal_depth(tumours, depth, least_power):
    def draw(rng):
        is_case = np.arange(60) < 20
        X, effect = plant(rng.permutation(tumours)[:60], is_case, depth * np.where(is_case, 0.2, 1)[:, None], rng)
        return differential_expression(X, is_case), effect

    check_rates(draw, least_power)


@pytest.mark.parametrize(("depth", "least_power"), list(zip(DEPTHS, [0.55, 0.45, 0.2], strict=True)))
def test_repeated_patients(tumours, depth, least_power):
    def draw(rng):
        # Cases have one sample each, and the others up to five.
        patients = np.repeat(np.arange(45), [1] * 15 + [1, 3, 5] * 10)
        X, effect = plant(rng.permutation(tumours)[patients], patients < 15, depth / 2, rng)
        return differential_expression(annotate(X, pd.Series(patients, name="patient")), patients < 15), effect

    check_rates(draw, least_power)


@pytest.mark.parametrize(("depth", "least_power"), list(zip(DEPTHS, [0.75, 0.6, 0.3], strict=True)))
def test_more_genes_rise_than_fall(tumours, depth, least_power):
    def draw(rng):
        is_case = np.arange(100) < 50
        X, effect = plant(rng.permutation(tumours)[:100], is_case, depth, rng, shares=(0.8, 0.2, 0))
        return differential_expression(X, is_case), effect

    check_rates(draw, least_power)


@pytest.mark.parametrize(("depth", "least_power"), list(zip(DEPTHS, [0.6, 0.35, 0.05], strict=True)))
def test_depths_that_spread_widely_within_the_groups(tumours, depth, least_power):
    def draw(rng):
        is_case, kept = np.arange(60) < 30, depth * 150 ** -rng.random((60, 1))
        X, effect = plant(rng.permutation(tumours)[:60], is_case, kept, rng)
        return differential_expression(X, is_case), effect

    check_rates(draw, least_power, n_draws=30, most_false=0.05)


def test_real_repeats_of_one_kidney(real_cohort):
    counts, samples = real_cohort("ccrcc_ffpe_rnalater")
    counts, patients = counts.to_numpy(int)[:, ::16], pd.factorize(samples["patient"])[0]

    def draw(rng):
        is_case = rng.permutation(16)[patients] < 8
        X, effect = plant(counts, is_case, 1, rng)
        X = annotate(X, samples.reset_index(drop=True))
        return differential_expression(X, is_case, covariates=["tissue", "preservation"]), effect

    check_rates(draw, 0.5)


def test_markers_of_one_subtype(tumours):
    def draw(rng):
        labels = np.arange(80) % 4 - 1
        X, effect = plant(rng.permutation(tumours)[:80], labels == 2, 1 / 50, rng)
        return marker_genes(X, labels).loc[2].sort_index(), effect

    check_rates(draw, 0.5)


@pytest.mark.parametrize("contrast", ["a:b", "a + `a:b`"])
def test_an_interaction_whose_cell_is_shallow(tumours, contrast):
    def draw(rng):
        sheet = pd.DataFrame({"a": np.arange(80) % 2, "b": np.arange(80) // 40, "age": rng.normal(60, 9, 80)})
        is_case = (sheet["a"] * sheet["b"] == 1).to_numpy()
        X, effect = plant(rng.permutation(tumours)[:80], is_case, np.where(is_case, 0.02, 0.1)[:, None], rng)
        return differential_expression(annotate(X, sheet), design="~ a * b + age", contrast=contrast), effect

    check_rates(draw, 0.35)


@pytest.mark.parametrize(
    "test",
    [
        pytest.param(lambda X: differential_expression(X, design="~ group", contrast="group[T.b]"), id="one contrast"),
        pytest.param(lambda X: differential_expression(X, "group"), id="F test"),
        pytest.param(lambda X: marker_genes(X, "group").loc["b"].sort_index(), id="markers"),
    ],
)
def test_a_shallow_third_group(tumours, test):
    def draw(rng):
        group = pd.Series(np.repeat(list("abc"), [30, 30, 3]), name="group")
        kept = group.map({"a": 0.05, "b": 0.02, "c": 0.0002}).to_numpy()[:, None]
        X, effect = plant(rng.permutation(tumours)[:63], group == "b", kept, rng)
        table = test(annotate(X, group))
        return table.assign(log_fold_change=table.get("log_fold_change[b]", table["log_fold_change"])), effect

    check_rates(draw, 0.5)


@pytest.fixture(scope="module")
def kidneys(real_cohort):
    """Patients × (RNAlater, FFPE) × genes, of their tumours."""
    counts, samples = real_cohort("ccrcc_ffpe_rnalater")
    order = samples.query("tissue == 'tumour'").sort_values(["patient", "preservation"], ascending=False).index
    return counts.loc[order].to_numpy(int)[:, ::16].reshape(16, 2, -1)


@pytest.mark.parametrize(
    ("contrast", "least_power"), [("group[T.before]", 0.5), ("group[T.healthy]", 0.4), ("group", 0.5)]
)
def test_healthy_controls_beside_pairs(kidneys, contrast, least_power):
    def draw(rng):
        patients = np.r_[0:6, np.arange(6, 16).repeat(2)]
        group = np.array(["healthy"] * 6 + ["before", "after"] * 10)
        # Half of each group is FFPE.
        is_ffpe = np.r_[np.arange(6) % 2, np.tile([0, 1, 1, 0], 5)]
        counts = rng.permutation(kidneys)[patients, is_ffpe]
        X, effect = plant(counts, group != "after", np.where(group == "after", 0.3, 1)[:, None], rng)
        X = annotate(X, pd.DataFrame({"group": group, "patient": patients, "batch": is_ffpe}))
        return differential_expression(X, design="~ group", contrast=contrast), effect

    check_rates(draw, least_power, n_draws=20)


@pytest.mark.parametrize("depth", [2e-5, 2e-4])
def test_a_few_nearly_empty_libraries_as_a_group(tumours, depth):
    rng, is_case = np.random.default_rng(0), np.arange(36) < 3
    X = pd.DataFrame(rng.binomial(tumours[:36], np.where(is_case, depth, 0.1)[:, None]))
    assert (differential_expression(X, is_case, scale="counts")["qvalue"] < 0.05).sum() <= 2


def test_a_group_whose_depth_the_batch_explains_stays_in_the_rest():
    rng, groups = np.random.default_rng(0), np.repeat([0, 1, 2], 20)
    degraded = np.arange(60) % 20 < np.where(groups == 0, 14, 4)
    means = np.outer(np.where(degraded, 0.01, 1) * rng.lognormal(0, 0.5, 60), rng.lognormal(7, 1, 300))
    # The first gene is high in groups 0 and 1, so against the rest group 1 has half of its rise.
    means[groups < 2, 0] *= 16
    counts = pd.DataFrame(rng.poisson(means)).add_prefix("g")
    X = annotate(counts, pd.DataFrame({"batch": np.where(degraded, "FFPE", "frozen")}))
    markers = marker_genes(X, groups, batch="batch", scale="counts")
    assert markers.log_fold_change[1, "g0"] == pytest.approx(2, abs=0.3)


@pytest.mark.parametrize(
    ("design", "column"),
    [
        ("~ x", lambda rng: np.arange(100) < 5),
        ("~ x", lambda rng: np.repeat(list("abc"), [50, 45, 5])),
        ("~ x", lambda rng: rng.lognormal(size=48)),
        ("~ bs(x, df=4)", lambda rng: rng.normal(60, 9, 48)),
    ],
    ids=["rare mutation", "small third group", "skewed dose", "spline"],
)
def test_nulls_that_rest_on_a_few_samples(tumours, design, column):
    def calls_any(rng):
        sheet = pd.DataFrame({"x": column(rng)})
        X = annotate(pd.DataFrame(rng.permutation(tumours)[: len(sheet)]), sheet)
        return (differential_expression(X, design=design)["qvalue"] < 0.05).any()

    # Of 40 draws at a rate of 5%, over five occur once in 70 times.
    assert sum(calls_any(np.random.default_rng(seed)) for seed in range(40)) <= 5


def test_a_rare_mutation_keeps_its_power(tumours):
    def draw(rng):
        is_case = np.arange(100) < 5
        X, effect = plant(rng.permutation(tumours)[:100], is_case, 1, rng)
        return differential_expression(X, is_case), effect

    check_rates(draw, 0.45, most_false=0.05)


def test_a_group_with_some_shallow_libraries_stays_in_the_rest():
    rng, groups = np.random.default_rng(0), np.repeat([0, 1, 2], [30, 15, 15])
    degraded = np.arange(60) % 15 < 6
    # Most libraries are deep, and so the median library is far deeper than any group is on average.
    depths = np.where(degraded, np.where(groups == 0, 0.01, 0.1), 1) * rng.lognormal(0, 0.2, 60)
    means = np.outer(depths, rng.lognormal(7, 1, 300))
    means[groups < 2, 0] *= 8
    X = annotate(pd.DataFrame(rng.poisson(means)), pd.Series(np.where(degraded, "FFPE", "frozen"), name="batch"))
    assert marker_genes(X, groups).log_fold_change[1, 0] == pytest.approx(1, abs=0.3)
