"""A study does what is asked, and each stage gives what the library's own call does."""

import numpy as np
import pandas as pd
import pytest
from pandas.testing import assert_frame_equal

import skfrna
from skfrna.datasets import make_ffpe_cohort
from skfrna.exceptions import InputError
from skfrna.genome import annotate_genes, hallmarks, microenvironment_markers

COHORT = make_ffpe_cohort(150, 400, n_modules=2, n_batches=2, dropout=0, random_state=0)
COUNTS, CLINICAL = COHORT.counts, COHORT.clinical
LOGS = skfrna.CountNormalizer().fit_transform(COUNTS)
ALL = {"outcome": "relapsed", "time": "time", "batch": "batch", "compare": "grade"}
TABLE_OF = {
    "denoising": "count_families",
    "subtypes": "subtypes",
    "modules": "modules",
    "comparison": "comparison_genes",
    "risk": "cv_concordance",
}


def fit(X, sheet=CLINICAL, cohorts=None, **settings):
    return skfrna.Study(quiet=True, jobs=1, **settings).fit(skfrna.annotate(X, sheet), cohorts)


def page_of(study, folder):
    study.write(folder)
    return (folder / "report.html").read_text("utf-8")


@pytest.mark.parametrize("stage", TABLE_OF)
def test_one_stage_runs_alone_and_is_reported(stage, tmp_path):
    study = fit(COUNTS[:70], only=stage, **ALL)
    assert [name for name, table in TABLE_OF.items() if table in study.tables_] == [stage]
    page = page_of(study, tmp_path)
    assert [name for name in TABLE_OF if f'<h2 id="{name}">' in page] == [stage] * (stage != "denoising")


@pytest.mark.parametrize("time", ["time", None])
def test_skipping_other_stages_leaves_the_risk_model_as_it_is(time):
    whole, part = (fit(LOGS[:80], outcome="relapsed", time=time, skip=skip) for skip in (None, ["subtypes", "modules"]))
    assert part.clusterer_ is None and part.network_ is None
    assert_frame_equal(whole.tables_["cv_predictions"], part.tables_["cv_predictions"])
    np.testing.assert_allclose(whole.risk_model_.predict(LOGS[80:]), part.risk_model_.predict(LOGS[80:]))


@pytest.mark.parametrize(
    ("settings", "cause"),
    [
        ({"only": "clusters"}, "only= names 'clusters'"),
        ({"only": "risk"}, "needs outcome="),
        ({"only": "modules", "skip": "modules"}, "No stage is left"),
        ({"batch": "batch", "reference_batch": "frozen"}, "reference_batch='frozen' is none of"),
        ({"contrast": "age"}, "contrast= needs design="),
        ({"centroids": LOGS.T.iloc[:, :2]}, "centring='cohort'"),
        ({"names": ["one", "two"], "clusters": 3}, "2 names for clusters=3"),
    ],
)
def test_settings_that_cannot_hold_are_refused(settings, cause):
    with pytest.raises(InputError, match=cause):
        fit(LOGS, **settings)


def test_each_contrast_of_a_design_is_a_comparison(tmp_path):
    design, contrasts = "~ subtype + age", ["age", "subtype[T.B]", "subtype"]
    study = fit(COUNTS, design=design, contrast=contrasts, batch="batch", only="comparison")
    tables = [table for _, table in study.tables_["comparison_genes"].groupby("comparison", sort=False)]
    for contrast, table in zip(contrasts, tables, strict=True):
        right = skfrna.differential_expression(skfrna.annotate(COUNTS, CLINICAL), design=design, contrast=contrast)
        np.testing.assert_allclose(table.pvalue, right.pvalue[table.index])
    assert page_of(study, tmp_path).count("Volcano plot") == 2 * len(contrasts)


def test_a_panel_without_modules_gets_a_classifier_on_its_genes():
    rng = np.random.default_rng(0)
    X = pd.DataFrame(rng.normal(8, 1, (150, 40)), CLINICAL.index).add_prefix("g")
    X["g0"] += 2 * CLINICAL.relapsed
    X.iloc[:, 20:] = X.iloc[:, 20:].mask(rng.random((150, 20)) < 0.03)
    study = fit(X, outcome="relapsed")
    assert study.network_ is None and "g0" in study.risk_model_[-1].selected_
    assert study.tables_["cv_auc"].auc["all folds", "model", "all"] > 0.85


def test_subtypes_and_modules_are_sought_again_without_an_outcome(tmp_path):
    shuffled = pd.DataFrame(np.random.default_rng(0).permuted(LOGS[75:], axis=0), columns=LOGS.columns)
    study = fit(
        LOGS[:75],
        cohorts={"real": COUNTS[75:], "noise": shuffled},
        batch="batch",
        names=list("XYZ"),
        min_module_size=15,
    )
    replicated = study.tables_["subtype_replication"].replicated.groupby("cohort").mean()
    preserved = study.tables_["module_preservation"].z_summary.groupby("cohort").median()
    assert replicated.to_dict() == {"noise": 0, "real": 1}
    assert preserved["noise"] < 2 < preserved["real"]
    page = page_of(study, tmp_path)
    assert "It was replicated in “real”" in page and "and not replicated in “noise”" in page
    assert '<td class="short">1</td><td class="short">Y</td>' in page
    assert "<b>X (" in page and "Subtype 0" not in page + (tmp_path / "figures/embedding.svg").read_text("utf-8")


def test_names_for_another_number_of_subtypes_do_not_cost_the_results(tmp_path):
    study = fit(LOGS, batch="batch", names=["one", "two"], only="subtypes")
    assert "name" not in study.tables_["subtypes"]
    assert study.decisions_.set_index("option").why["names"] == "the number of subtypes is 3"
    assert "<b>Subtype 0 (" in page_of(study, tmp_path)


def test_known_subtypes_are_called_and_crossed_with_the_found_ones():
    centroids = (LOGS - LOGS.median()).groupby(CLINICAL.subtype).mean().T
    tables = fit(COUNTS, batch="batch", centroids=centroids, centring="cohort", skip="modules").tables_
    assert (tables["known_subtypes"].known_subtype == CLINICAL.subtype).mean() > 0.95
    assert tables["subtype_agreement"].association["known_subtype"] > 0.95


def test_competing_events_give_cumulative_incidences(tmp_path):
    other = (CLINICAL.relapsed == 0) & (np.arange(150) % 2 == 0)
    sheet = CLINICAL.assign(status=CLINICAL.relapsed.map({1: "relapse", 0: "alive"}).mask(other, "accident"))
    settings = {"outcome": "status", "event": "relapse", "time": "time", "time_unit": "years"}
    with pytest.raises(InputError, match="competing="):
        fit(LOGS, sheet, **settings)
    study = fit(LOGS, sheet, competing="accident", **settings)
    assert study.tables_["subtype_survival"].competing.sum() == other.sum()
    page = page_of(study, tmp_path)
    assert "cumulative incidences, which allow for “accident”" in page and "Kaplan" not in page


def test_ensembl_ids_reach_the_report_as_symbols_pathways_and_cell_scores(tmp_path):
    sets, cycling = {**hallmarks(), **microenvironment_markers()}, hallmarks()["HALLMARK_E2F_TARGETS"]
    ids = annotate_genes(pd.unique(np.concatenate(list(sets.values())))).ensembl_id.dropna().drop_duplicates()
    rng, group = np.random.default_rng(0), np.arange(40) % 2
    means = rng.lognormal(5, 1, len(ids)) * (1 + 2 * np.outer(group, ids.index.isin(cycling)))
    X = pd.DataFrame(rng.poisson(means * rng.gamma(20, 1 / 20, means.shape)), CLINICAL.index[:40], ids + ".3")
    study = fit(X, CLINICAL[:40].assign(group=group), compare="group", top_genes=500, scale="counts")
    assert study.tables_["comparison_genes"].symbol[:20].isin(cycling).all()
    assert study.tables_["comparison_gene_sets"].index[0] == "HALLMARK_E2F_TARGETS"
    assert "non_tumour" in study.tables_["microenvironment"]
    summary = page_of(study, tmp_path).partition('<h2 id="comparison">')[0]
    assert "Higher pathways: E2F targets" in summary and "ENSG" not in summary


@pytest.mark.parametrize("gene_sets", [None, {"only": microenvironment_markers()["Fibroblasts"]}])
def test_scores_are_free_of_the_batch_like_the_expression(gene_sets):
    genes = pd.Index(pd.unique(np.concatenate([*hallmarks().values(), *microenvironment_markers().values()])))
    rng, is_ffpe = np.random.default_rng(0), np.arange(40) % 2
    stroma, marker = rng.normal(size=40), genes.isin(microenvironment_markers()["Fibroblasts"])
    logs = rng.normal(8, 1, len(genes)) + np.outer(stroma - 3 * is_ffpe, marker) + rng.normal(0, 0.3, (40, len(genes)))
    X, sheet = pd.DataFrame(logs, columns=genes), pd.DataFrame({"kept": np.where(is_ffpe, "FFPE", "frozen")})
    tables = fit(X, sheet, batch="kept", only="modules", top_genes=100, gene_sets=gene_sets).tables_
    assert np.corrcoef(tables["microenvironment"]["Fibroblasts"], stroma)[0, 1] > 0.85
    assert tables["gene_set_scores"].corrwith(pd.Series(is_ffpe, tables["gene_set_scores"].index)).abs().max() < 0.5


def test_a_trait_called_depth_is_not_the_sequencing_depth(tmp_path):
    sheet = CLINICAL.assign(depth=np.where(CLINICAL.subtype == "A", "deep", "superficial"))
    study = fit(COUNTS[:70], sheet, batch="batch", traits="depth", min_module_size=15)
    association = study.tables_["subtype_agreement"].association
    assert association["depth"] > 0.9 and association["sequencing_depth"] < 0.3
    page = page_of(study, tmp_path)
    assert "enriched for “deep”" in page and "correlated with the sequencing depth" not in page
