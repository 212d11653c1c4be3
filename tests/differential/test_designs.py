import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
import statsmodels.formula.api as smf
from numpy.testing import assert_allclose
from pandas.testing import assert_frame_equal

from skfrna import annotate, differential_expression
from skfrna.decisions import recording
from skfrna.differential import design_annotations
from skfrna.differential.least_squares import Design, fit_genes
from skfrna.exceptions import InputError

ROWS = np.arange(36)


@pytest.fixture
def sheet():
    rng = np.random.default_rng(0)
    columns = {
        "arm": np.tile(["a", "b", "c"], 12),
        "site": np.tile(["left lung", "right lung"], 18),
        "stage": ROWS // 9,
    }
    return pd.DataFrame({**columns, "age": rng.normal(60, 9, 36), "tumour size": rng.uniform(1, 5, 36)})


@pytest.fixture
def logs():
    return pd.DataFrame(np.random.default_rng(1).normal(size=(36, 40)))


@pytest.fixture
def counts():
    rng = np.random.default_rng(0)
    return pd.DataFrame(rng.negative_binomial(10, 10 / (10 + rng.lognormal(4, 1.5, 200)), (36, 200)))


@pytest.mark.parametrize(
    ("design", "contrast", "weights"),
    [
        ("~ arm * age + site", "arm[T.b]:age", [{"arm[T.b]:age": 1}]),
        ("~ arm * age + site", "age + `arm[T.c]:age`", [{"age": 1, "arm[T.c]:age": 1}]),
        ("~ arm * age + site", "2 * age + 2 * arm[T.c]:age", [{"age": 2, "arm[T.c]:age": 2}]),
        ("~ 0 + site + age", "site[left lung]-site[right lung]", [{"site[left lung]": 1, "site[right lung]": -1}]),
        ("~ age + I(age**2)", "I(age**2)", [{"I(age ** 2)": 1}]),
        ("~ arm * age + site", "`age`:arm", [{"arm[T.b]:age": 1}, {"arm[T.c]:age": 1}]),
        ("~ arm + C(stage) + site", "site[T.right lung]", [{"site[T.right lung]": 1}]),
        ("~ 0 + arm + age", "(arm[b] + arm[c]) / 2 - arm[a]", [{"arm[b]": 0.5, "arm[c]": 0.5, "arm[a]": -1}]),
        ("~ arm + age", ["arm[T.b]", "arm[T.c]", "arm[T.b] - arm[T.c]"], [{"arm[T.b]": 1}, {"arm[T.c]": 1}]),
        ("~ arm + age", "arm[T.b] - arm[T.c], age", [{"arm[T.b]": 1, "arm[T.c]": -1}, {"age": 1}]),
    ],
)
def test_contrasts_match_statsmodels(sheet, logs, design, contrast, weights):
    # A lone gene is not moderated.
    [row] = differential_expression(annotate(logs[[0]], sheet), design=design, contrast=contrast).to_dict("records")
    fit = smf.ols(f"y {design}", sheet.assign(y=logs[0])).fit()
    rows = pd.DataFrame(weights, columns=fit.params.index).fillna(0).to_numpy()
    expected = fit.f_test(rows)
    assert row["statistic"] ** (2 if len(rows) == 1 else 1) == pytest.approx(expected.fvalue, rel=1e-5)
    # A slope within one arm rests on few samples, so its p-value allows for the gene's skew.
    assert row["pvalue"] == pytest.approx(expected.pvalue, rel=1e-3 if "arm * age" in design else 1e-5)
    effects = [row[name] for name in row if name.startswith("log_fold_change[")] or [row["log_fold_change"]]
    assert_allclose(effects[: len(rows)], rows @ fit.params, atol=1e-6)


def test_groups_and_covariates_are_shorthand(sheet, counts):
    X = annotate(counts, sheet.assign(batch=ROWS % 5))
    expected = differential_expression(X, "site", covariates=["tumour size", "arm"]).rename_axis(columns=None)
    for options in (
        {"design": "~ arm + `tumour size` + site + batch", "contrast": "site"},
        {"design": "site", "covariates": ["arm", "tumour size"]},
    ):
        assert_frame_equal(differential_expression(X, **options).rename_axis(columns=None), expected, atol=1e-6)


def test_samples_without_an_annotation_of_the_design_are_on_the_record(sheet, logs):
    X = annotate(logs, sheet.assign(age=sheet["age"].where(ROWS > 1)))
    with recording() as made:
        table = differential_expression(X, design="~ arm + log(age)", contrast="arm[T.b]")
    assert [(decision.action, decision.names) for decision in made] == [("left out", ("0", "1"))]
    assert_frame_equal(table, differential_expression(X[2:], design="~ arm + log(age)", contrast="arm[T.b]"))


@pytest.mark.parametrize(
    "term", ["print(age)", "{age.sum()}", "I([x for x in age])", "np.load('ages')", "I(age[0])", "C(arm, lambda: 0)"]
)
def test_a_formula_runs_no_code(term):
    with pytest.raises(InputError, match="may hold only annotations"):
        design_annotations(f"~ arm + {term}")


def test_a_formula_reads_no_variable_of_the_callers(sheet, logs):
    with pytest.raises(InputError, match="no annotation 'ROWS'"):
        differential_expression(annotate(logs, sheet), design="~ arm + I(ROWS)", contrast="arm")


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({}, "either with group= or with design="),
        ({"group": "arm", "design": "~ arm"}, "either with"),
        ({"design": "~ arm", "reference": "b"}, "Name the reference in the formula"),
        ({"design": "~ arm + age"}, r"which coefficients to test: 'Intercept', 'arm\[T.b\]'"),
        ({"design": "~ arm +"}, "is no formula"),
        ({"design": "y ~ arm"}, "nothing before the ~"),
        ({"design": "~ arm + (1 | site)"}, "the annotation 'patient'"),
        ({"design": "~ tumour size"}, "backticks"),
        ({"design": "~ I(stage^2)"}, r"\*\* and the functions"),
        ({"design": "~ C(arm, levels=['a', 'b'])"}, "outside of the nominated levels"),
        ({"design": "~ log(arm)"}, "cannot be evaluated"),
        ({"design": "~ log(stage)"}, r"'log\(stage\)' must hold finite numbers"),
        ({"design": "~ arm", "contrast": "armb"}, r"no coefficient .* 'arm\[T.c\]'"),
        ({"design": "~ age", "contrast": "age = 1"}, "tested against zero"),
        ({"design": "~ age", "contrast": "age - age"}, "must weigh some"),
        ({"design": "~ 0 + arm", "contrast": "arm[b]"}, "no difference"),
        ({"design": "~ arm", "contrast": "Intercept"}, "no difference"),
        ({"design": "~ arm + patient + batch", "contrast": "arm[T.b]"}, "is confounded with 'patient':"),
        ({"design": "~ arm * I(arm == 'a')", "contrast": "arm:I(arm == 'a')"}, "has no samples"),
    ],
)
def test_bad_formulas_and_contrasts_are_refused(sheet, logs, options, cause):
    with pytest.raises(InputError, match=cause):
        differential_expression(annotate(logs, sheet.assign(patient=ROWS % 6, batch=ROWS // 18)), **options)


def test_a_balanced_batch_is_not_blamed_for_too_few_patients(sheet, logs):
    X = annotate(logs, sheet.assign(patient=ROWS % 3, batch=ROWS // 18))
    with pytest.raises(InputError, match="with the terms 'arm', 'patient':"):
        differential_expression(X, "arm")


@pytest.mark.parametrize("seed", range(3))
def test_correlated_fits_with_missing_values_match_statsmodels(seed):
    rng = np.random.default_rng(seed)
    terms, patients = np.c_[rng.normal(size=(30, 3)), np.ones(30)], pd.factorize(rng.integers(16, size=30))[0]
    values, weights = np.where(rng.random((30, 4)) < 0.15, np.nan, rng.normal(size=(30, 4))), rng.gamma(4, size=(30, 4))
    fit = fit_genes(values, Design(terms, patients, 2, 0.6), weights)
    for gene, known in enumerate(~np.isnan(values.T)):
        weight, same = weights[known, gene], patients[known, None] == patients[known]
        covariance = np.diag(1 / weight) + same * 0.6 / 0.4 * same.sum(axis=1) / (same @ weight)
        expected = sm.GLS(values[known, gene], terms[known], covariance).fit()
        assert_allclose(fit.effects[gene], expected.params[:2], atol=1e-6)
        assert_allclose(fit.covariance[gene].sum(axis=0), expected.normalized_cov_params[:2, :2], atol=1e-6)
        assert fit.variance[gene] @ fit.freedom[gene] == pytest.approx(expected.ssr)


def test_a_fully_paired_design_is_that_with_a_term_for_the_patient(sheet, counts):
    X = annotate(counts, sheet.assign(patient=ROWS // 2))
    fixed = differential_expression(X, design="~ patient + site", contrast="site")
    assert_allclose(differential_expression(X, "site"), fixed, atol=1e-6)


def test_near_copies_of_one_age_are_no_replicates(counts):
    rng = np.random.default_rng(0)
    twice = pd.DataFrame(rng.poisson(20 * counts.to_numpy()[ROWS // 2]))
    ages = pd.Series(rng.normal(60, 9, 18)[ROWS // 2], name="age")
    stated = annotate(twice, pd.Series(ROWS // 2, name="patient"))
    assert_frame_equal(differential_expression(twice, ages), differential_expression(stated, ages))


def test_only_a_contrast_that_differs_in_depth_is_thinned(sheet, counts):
    kept = np.where(sheet[["arm"]] == "c", 0.05, 1)
    X = annotate(pd.DataFrame(np.random.default_rng(0).binomial(counts, kept)), sheet)
    for contrast, is_thinned in (("arm[T.b]", False), ("arm[T.c]", True)):
        with recording() as made:
            differential_expression(X, design="~ arm", contrast=contrast)
        assert any("thinned" in decision.why for decision in made) == is_thinned


def test_the_result_states_its_shift(sheet, counts):
    is_right = (sheet["site"] == "right lung").to_numpy()
    counts.iloc[is_right, :80] *= 3
    with recording() as made:
        table = differential_expression(counts, is_right)
    assert abs(table["log_fold_change"][80:].median()) < 0.05 < table.attrs["shift"]
    assert any(f"{table.attrs['shift']:+.2f}" in decision.why for decision in made)


@pytest.mark.parametrize("unit", [1e-9, 1e9])
def test_the_unit_of_a_number_changes_no_pvalue(sheet, logs, unit):
    pvalues = differential_expression(logs, sheet["age"] * unit)["pvalue"]
    assert_allclose(pvalues, differential_expression(logs, sheet["age"])["pvalue"])


def test_a_clusterers_unassigned_samples_are_in_no_group(logs):
    labels = ROWS % 3 - 1
    expected = differential_expression(logs[labels >= 0], labels[labels >= 0], reference=0)
    assert_frame_equal(differential_expression(logs, labels), expected)
