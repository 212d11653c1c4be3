"""The report says what the evidence says, in one file that any browser shows."""

import base64
import copy
import os
import re
import shutil
import subprocess
from dataclasses import replace
from html import unescape
from xml.etree import ElementTree

import matplotlib
import numpy as np
import pandas as pd
import pytest
from matplotlib.figure import Figure

import skfrna
from skfrna.analysis.confounding import subtype_confounding
from skfrna.report.confounders import _check, _outcome_by_number, technical_checks
from skfrna.report.figures import study_figures
from skfrna.report.methods import methods_paragraph
from skfrna.report.page import write_report
from skfrna.report.summary import summarise
from skfrna.report.summary.confounding import cleared
from skfrna.report.tables import study_tables

ODD = r"<script>$\no$ 癌/.."
GENES = [f"G{number}" for number in range(160)]
SETS = {"first block": GENES[:40], "risk block": GENES[80:120], "scattered": GENES[::7]}


def cohort(seed, n=120, *, effect=1.2, subtypes=True):
    """Log expression with two subtypes, a module that sets the hazard, and a grade and a site that mean nothing."""
    rng = np.random.default_rng(seed)
    subtype, activity = np.arange(n) % 2 * subtypes, rng.normal(size=n)
    programs = np.repeat(np.c_[3.0 * subtype, -3.0 * subtype, activity, np.zeros(n)], 40, axis=1)
    levels = np.random.default_rng(0).uniform(6, 10, 160)
    X = pd.DataFrame(levels + programs + rng.normal(0, 0.7, (n, 160)), [f"s{seed}-{i}" for i in range(n)], GENES)
    relapse, follow_up = rng.exponential(6 * np.exp(-effect * activity)), rng.uniform(2, 12, n)
    sheet = {
        "status": np.where(relapse < follow_up, "relapse", "stable"),
        "years": np.minimum(relapse, follow_up),
        "grade": rng.integers(1, 4, n),
        "site": rng.choice(["north", "south", "east"], n),
        ODD: np.where(subtype, ODD, "plain"),
        "activity": activity,
    }
    return X, pd.DataFrame(sheet, X.index)


def fit(X, sheet, cohorts=None, **settings):
    further = {name: skfrna.annotate(*each) for name, each in (cohorts or {}).items()}
    return skfrna.Study(quiet=True, jobs=1, **settings).fit(skfrna.annotate(X, sheet), further)._results()


def findings(study, section=None):
    """The summary's findings, or one section's, each followed by those that qualify it."""
    sections = summarise(study, technical_checks(study))
    shown = sections.values() if section is None else [sections[section]]
    return [each for found in shown for finding in found for each in (finding, *finding.qualifiers)]


def says(study, level, words):
    return any(each.level == level and words in f"{each.claim} {each.detail}" for each in findings(study))


def table(study, title):
    [found] = [each for each in study_tables(study, technical_checks(study)) if each.title.startswith(title)]
    return pd.DataFrame(found.rows, columns=found.headings)


@pytest.fixture(scope="module")
def clean():
    settings = {"time": "years", "batch": "site", "grade": "grade", "compare": ODD, "gene_sets": SETS}
    return fit(*cohort(1), {ODD: cohort(2)}, outcome="status", **settings)


@pytest.fixture(scope="module")
def written(clean, tmp_path_factory):
    folder = tmp_path_factory.mktemp("report")
    write_report(clean, folder)
    return folder


def test_the_risk_model_is_judged_by_its_external_validation(clean):
    first, second, *_ = findings(clean, "risk")
    external = clean.validation.concordance.loc[(ODD, "model", "all")]
    assert first.claim == f"In the independent cohort “{ODD}” the risk model ranked patients better than chance."
    assert first.detail.startswith(f"Its C-index was {external.c_index:.2f} (95% CI {external.low:.2f}–")
    assert "added information to “grade”" in second.claim
    assert says(clean, "result", "no sign that the batch (“site”) explains the outcome or the subtypes")
    assert "–" not in set(table(clean, "Predicted against")["Slope"])
    assert "warning" not in {each.level for each in findings(clean)}


def test_a_model_that_fails_elsewhere_is_not_saved_by_its_cross_validation():
    study = fit(*cohort(1), {"other": cohort(2, effect=0)}, outcome="status")
    assert study.cross_validation.auc.low["all folds", "model", "all"] > 0.5
    assert findings(study, "risk")[0].level == "warning"
    assert "not shown to rank patients better than chance" in findings(study, "risk")[0].claim
    assert says(study, "caution", "Do not quote the predicted risks")


def test_a_cohort_without_events_is_not_counted_as_validation():
    X, sheet = cohort(3, 30)
    study = fit(*cohort(1), {"quiet": (X, sheet.assign(status="stable")), "other": cohort(2)}, outcome="status")
    claim, detail, *_ = findings(study, "risk")[0]
    assert claim.startswith("In the independent cohort “other”")
    assert "too few events to judge it in “quiet”" in detail
    assert table(study, "The model's performance")["Judged on"].tolist() == ["quiet", "other", "Cross-validation"]


def test_a_model_that_only_repeats_the_grade_adds_nothing():
    study = fit(*cohort(1), outcome="status", time="years", grade="activity")
    assert says(study, "caution", "It has not been validated in an independent cohort")
    assert says(study, "caution", "not shown to add anything to “activity”")


def test_a_confounded_study_reads_differently():
    X, sheet = cohort(1)
    mostly = (sheet["status"] == "relapse") ^ (np.arange(120) % 7 == 0)
    sheet = sheet.assign(site=np.where(mostly, "north", "south"), purity=X[GENES[:40]].mean(axis=1))
    study = fit(X, sheet, outcome="status", batch="site", traits="purity")
    assert findings(study, "risk")[0].level == "warning"
    assert says(study, "warning", "The outcome is largely confounded with the batch (“site”)")
    assert says(study, "warning", "This subtype largely follows the tumour content (“purity”)")
    assert not any("no sign" in each.claim for each in findings(study))


@pytest.mark.parametrize("role", ["hold_out", "remove"])
def test_every_technical_group_is_checked_against_the_outcome(role):
    X, sheet = cohort(1)
    mostly = (sheet["status"] == "relapse") ^ (np.arange(120) % 7 == 0)
    study = fit(X, sheet.assign(site=np.where(mostly, "north", "south")), outcome="status", **{role: "site"})
    assert says(study, "warning", "The outcome is largely confounded with “site”")


def test_no_sign_is_said_only_of_what_was_checked():
    X, sheet = cohort(1)
    study = fit(X, sheet.assign(purity=["high", "high", "low"] * 40), outcome="status", batch="site", traits="purity")
    assert says(study, "result", "that the batch (“site”) explains the outcome, or that the batch (“site”) or the tum")


def test_a_batch_with_shorter_follow_up_is_no_confounder_and_one_with_earlier_events_is():
    X, sheet = cohort(1, 240)
    recent = np.arange(240) < 120
    sheet["site"] = np.where(recent, "recent", "old")
    cut_short = sheet.assign(
        status=sheet["status"].mask(recent & (sheet["years"] > 1), "stable"),
        years=sheet["years"].mask(recent, sheet["years"].clip(upper=1)),
    )
    settings = {"outcome": "status", "time": "years", "batch": "site", "times": [0.5]}
    assert says(fit(X, cut_short, **settings), "result", "no sign that the batch (“site”) explains the outcome")
    earlier = sheet.assign(years=sheet["years"] / np.where(recent, 10, 1))
    assert technical_checks(fit(X, earlier, **settings))[0].degree != "no"


def test_a_few_events_do_not_make_a_random_number_a_confounder():
    X, sheet = cohort(1, 60)
    sheet["status"] = np.where(np.arange(60) < 6, "relapse", "stable")
    study, rng = fit(X, sheet, outcome="status", time="years"), np.random.default_rng(0)
    checks = [check for _ in range(500) for check in _outcome_by_number(study, "noise", rng.random(60))]
    assert len(checks) == 500
    assert np.mean([check.degree != "no" for check in checks]) < 0.025


def test_a_model_of_noise_gets_no_slope_and_no_credit_for_its_genes():
    study = fit(*cohort(1, effect=0), outcome="status", time="years")
    assert set(table(study, "Predicted against")["Slope"]) == {"–"}
    assert any("these may be noise" in each.note for each in study_tables(study, []))


def test_a_gradient_is_no_subtype_and_its_purity_is_named(tmp_path):
    rng = np.random.default_rng(0)
    X, sheet = cohort(1, subtypes=False)
    purity = rng.uniform(size=120)
    X = np.exp2(X + np.outer(purity, rng.normal(0, 4, 160)) - 4) - 3
    sheet = sheet.assign(purity=purity, status=np.where(purity + rng.normal(0, 0.2, 120) > 0.5, "relapse", "stable"))
    study = fit(X, sheet, outcome="status", traits="purity", scale="linear", exclude="s1-3")
    assert says(study, "result", "There are no subtypes, but a gradient")
    assert says(study, "warning", "gradient largely follows the tumour content")
    assert says(study, "warning", "outcome is largely confounded with the cohort's gradient")
    floor = f"under {study.preparation[0].floor_:g}"
    assert floor in findings(study, "samples")[0].detail
    assert floor in methods_paragraph(study)
    assert "Left out (excluded): s1-3." in findings(study, "samples")[0].detail
    write_report(study, tmp_path)
    assert not {"consensus", "markers"} & {path.stem for path in tmp_path.glob("figures/*")}


def test_subtypes_that_were_forced_on_one_population_carry_a_warning():
    assert says(fit(*cohort(1, subtypes=False), clusters=3), "warning", "The data do not support any subtypes")


def test_every_count_is_of_what_was_used():
    X, sheet = cohort(1)
    sheet.loc[X.index[:5], "status"] = "not reported"
    sheet.loc[X.index[5:9], "grade"] = np.nan
    other, other_sheet = cohort(2)
    other.iloc[:10], other_sheet.iloc[:10] = X.iloc[20:30] + 0.01, sheet.iloc[20:30]
    study = fit(
        X, sheet, {"other": (other, other_sheet)}, outcome="status", time="years", horizon=3, covariates="grade"
    )
    early = ((sheet["status"] == "relapse") & (sheet["years"] <= 3)).iloc[9:].sum()
    assert f"on 111 samples with {early} events" in findings(study, "risk")[0].detail
    assert f"in 111 samples with {early} events" in methods_paragraph(study)
    assert "on 110 samples" in findings(study, "risk")[0].detail
    assert "Left out of “other” as patients of another cohort: 10 samples" in findings(study, "samples")[0].detail
    assert table(study, "Near copies")["Sample"].tolist() == other.index[:10].tolist()
    labels = table(study, "How each label").query("Cohort == 'discovery'").set_index("Label")
    assert labels["Samples"].astype(int).to_dict() == sheet["status"].value_counts().to_dict()
    assert labels["Read as"].to_dict() == {"relapse": "Event", "stable": "Censored", "not reported": "Unknown"}
    assert labels[["Used for risk", "Events by 3"]].astype(int).sum().tolist() == [111, early]


def test_too_few_events_give_no_interval(tmp_path):
    X, sheet = cohort(1, 60)
    sheet["status"] = np.where(np.arange(60) < 4, "relapse", "stable")
    study = fit(X, sheet, outcome="status", time="years", grade="grade")
    assert says(study, "warning", "could not be judged")
    write_report(study, tmp_path)
    page = re.sub(r'src="[^"]*"', "", (tmp_path / "report.html").read_text("utf-8"))
    assert not re.search(r"\.\d\d(–| to )−?\d|\bnan\b", page)
    assert not {"forest", "module_forest", "calibration"} & {path.stem for path in tmp_path.glob("figures/*")}


def test_risks_that_only_rank_are_called_so(clean):
    result = clean.validation
    relative = {name: getattr(result, name).assign(ranking_only=1) for name in ("cohorts", "calibration")}
    study = replace(clean, validation=replace(result, **relative))
    assert says(study, "caution", f"In “{ODD}” the score ranks patients, and is not calibrated")
    assert set(table(study, "Predicted against")["Judged on"]) == {f"{ODD} (ranking only)", "Cross-validation"}


def test_no_term_that_fails_the_threshold_is_shown(clean):
    assert "scattered" in set(clean.tables["enrichment"]["term"])
    named = set(table(clean, "The modules")["Enriched for"].str.removesuffix(" (inversely)"))
    assert {"first block"} <= named <= {"first block", "risk block", "–"}
    tested = ("enrichment", "subtype_gene_sets", "comparison_gene_sets")
    study = replace(clean, tables=clean.tables | {name: clean.tables[name].assign(qvalue=0.051) for name in tested})
    assert "block" not in str(study_tables(study, []))
    assert "pathways" not in [figure.name for figure in study_figures(study)]


def test_the_cross_table_counts_each_class(clean):
    counts = table(clean, f"The subtypes against “{ODD}”").iloc[:, 1:]
    assert sorted(counts.to_numpy().ravel()) == ["0 (0%)", "0 (0%)", "60 (100%)", "60 (100%)"]


def test_the_methods_are_this_runs(clean):
    text = methods_paragraph(clean)
    for words in ("160 genes in 120 samples", "“site” was removed with ComBat", "Cox", "3-fold", "3 gene sets"):
        assert words in text
    for words in ("PREFFECT", "logistic", "voom", "floor"):
        assert words not in text


def test_the_page_holds_each_figure_file_and_keeps_text_as_text(written):
    page = (written / "report.html").read_text("utf-8")
    embedded = [base64.b64decode(data) for data in re.findall(r'src="data:image/svg\+xml;base64,([^"]+)"', page)]
    files = list(written.glob("figures/*.svg"))
    assert sorted(embedded) == sorted(path.read_bytes() for path in files)
    assert len(files) == len(list(written.rglob("*.*"))) - 1 >= 15
    assert all(link.startswith(("data:", "#")) for link in re.findall(r'(?:src|href)="([^"]*)"', page))
    assert set(re.findall(r'href="#(\w+)"', page)) <= set(re.findall(r'id="(\w+)"', page))
    assert "<script" not in page
    assert ODD in unescape(page)
    assert "<details>" in page
    assert ODD in [text.text for text in ElementTree.parse(written / "figures/forest.svg").iterfind(".//{*}text")]


def test_the_same_study_gives_the_same_files_whatever_matplotlibs_settings(clean, written, tmp_path):
    with matplotlib.rc_context({"font.size": 30, "text.usetex": True}):
        write_report(clean, tmp_path)
        assert matplotlib.rcParams["font.size"] == 30
    assert (tmp_path / "report.html").read_bytes() == (written / "report.html").read_bytes()


def test_a_browser_shows_every_figure_within_the_page(written, tmp_path):
    browser = next(filter(None, map(shutil.which, ("chromium", "chromium-browser", "google-chrome"))), None)
    if browser is None:
        pytest.skip("no browser on PATH")
    # The report allows no script, so a page around it does the measuring.
    shutil.copy(written / "report.html", tmp_path)
    (tmp_path / "around.html").write_text(
        """<body><iframe src="report.html" width="900" onload="
        const page = this.contentDocument, root = page.documentElement;
        const shown = [...page.images].filter(image => image.naturalWidth > 0).length;
        document.title = `shown ${shown}, too wide ${root.scrollWidth > root.clientWidth}`"></iframe>"""
    )
    flags = "headless disable-gpu disable-quic no-first-run disable-background-networking disable-component-update"
    flags += " disable-sync allow-file-access-from-files dump-dom"
    if hasattr(os, "geteuid") and os.geteuid() == 0:
        flags += " no-sandbox"
    command = [browser, *(f"--{flag}" for flag in flags.split()), f"--user-data-dir={tmp_path / 'profile'}"]
    done = subprocess.run([*command, (tmp_path / "around.html").as_uri()], capture_output=True, text=True, timeout=120)
    assert f"<title>shown {len(list(written.glob('figures/*')))}, too wide false</title>" in done.stdout


def test_one_subtype_from_one_site_is_said_beside_that_subtype():
    rng = np.random.default_rng(0)
    subtype = np.repeat([0, 1, 2], [140, 140, 20])
    X = pd.DataFrame(8 + 3 * np.repeat(np.eye(4)[subtype], 40, axis=1) + rng.normal(size=(300, 160)), columns=GENES)
    site = np.where(rng.random(300) < np.where(subtype == 2, 0.9, 0.36), "north", rng.choice(["east", "west"], 300))
    study = fit(X, pd.DataFrame({"site": site, "coin": rng.integers(2, size=300)}), outcome="coin", hold_out="site")
    assert study.tables["subtype_agreement"].association["site"] < 0.3
    [small] = [each for each in findings(study, "subtypes") if "(20 samples" in each.claim]
    assert [each.level for each in small.qualifiers if "“north”" in each.detail] == ["warning"]
    assert not any("no sign" in each.claim for each in findings(study))


def test_a_subtypes_checks_keep_their_error_rate(clean):
    rng, found = np.random.default_rng(0), []
    for _ in range(150):
        shuffled = clean.samples.annotations.assign(site=rng.permutation(clean.samples.annotations["site"]))
        study = replace(clean, samples=replace(clean.samples, annotations=shuffled))
        tests = subtype_confounding(study, clean.tables["subtypes"]["cluster"])["subtype_confounding"]
        found.append((tests["pvalue"] < 0.05).any())
    assert np.mean(found) <= 0.05


def test_a_borderline_test_gives_no_reassurance(clean):
    checks = technical_checks(clean)
    assert list(cleared(checks))
    assert not list(cleared([replace(checks[0], pvalue=0.03), *checks[1:]]))


def test_a_subtype_is_described_by_what_sets_it_apart():
    subtype = np.repeat([0, 1, 2], [60, 40, 20])
    noise = np.random.default_rng(0).normal(size=(120, 160))
    X = pd.DataFrame(8 + 3 * np.repeat(np.eye(4)[subtype], 40, axis=1) + noise, columns=GENES)
    north = np.where(subtype == 2, np.arange(120) % 10 > 0, np.arange(120) % 4 == 0)
    sheet = pd.DataFrame({"er": subtype != 1, "site": np.where(north, "north", "south")})
    study = fit(X, sheet, traits=["er", "site"], only="subtypes")
    assert says(
        study, "result", "By “site” it is enriched for “north”: 18 of 20 (90%), against 25% in the other subtypes."
    )


def test_a_module_that_follows_a_technical_factor_carries_a_caution(clean):
    X, sheet = cohort(1)
    sheet["site"] = np.where(sheet["activity"] > 0, "north", "south")
    study = fit(X, sheet, outcome="status", hold_out="site", only="modules")
    module = study.tables["module_genes"].module["G100"]
    assert {each.claim for each in findings(study, "modules") if each.level == "caution"} == {
        f"{module} is correlated with “site”."
    }
    assert not says(clean, "caution", "so the cause may be technical")


def test_a_module_is_described_by_its_trait_and_cautioned_once_with_the_correlations_sign():
    X, sheet = cohort(1)
    study = fit(X, sheet.assign(lane=-sheet["activity"]), outcome="status", hold_out="lane", traits=ODD, only="modules")
    [caution] = [each for each in findings(study, "modules") if each.level == "caution"]
    assert "The correlation is −0.9" in caution.detail
    assert says(study, "result", f"in “{ODD}” (r = 1.00).")


def test_the_word_for_an_effect_agrees_with_its_printed_size(clean):
    degrees = [_check(clean, "site", 0, effect, subject="subtypes", strength="").degree for effect in (0.297, 0.498)]
    assert degrees == ["partly", "largely"]


def test_a_leading_gene_shows_its_own_direction():
    X, sheet = cohort(1)
    X[GENES[80:120:2]] = 16 - X[GENES[80:120:2]]
    study = fit(X, sheet, outcome="status", time="years", skip="subtypes")
    leading = table(study, "What carries the risk")["Leading genes"][0].split(", ")
    assert leading == [gene[:-1] + "↓↑"[int(gene[1:-1]) % 2] for gene in leading]


def test_an_adjusted_ratio_counts_the_samples_that_have_the_grade():
    X, sheet = cohort(1)
    sheet.loc[X.index[:9], "grade"] = np.nan
    study = fit(X, sheet, outcome="status", time="years", grade="grade", only="risk")
    assert table(study, "The model's performance").loc[0, ["Samples", "Samples in the ratio"]].tolist() == [
        "120",
        "111",
    ]


def test_crossing_curves_are_called_so_and_the_last_patients_make_no_median():
    X, sheet = cohort(1, 200)
    early, rank = sheet[ODD] == ODD, np.arange(200) // 2
    # In one subtype 40% relapse at once, and then only the last patient does.
    sheet["years"] = np.where(early, np.where(rank < 40, rank / 40 + 0.01, rank / 5), 2 + rank / 10)
    sheet["status"] = np.where(~early | (rank < 40) | (rank == 99), "relapse", "stable")
    study = fit(X, sheet, outcome="status", time="years", only="subtypes")
    assert says(study, "result", "That is an average, since hazards were not proportional (p < 0.001).")
    assert set(table(study, "The subtypes")["Median time to the event"]) == {"6.9", "Not reached"}


def test_the_summary_says_where_the_prior_was_judged_and_what_could_not_be_tested():
    prior = pd.Series(1.0, GENES[80:120])
    study = fit(*cohort(1), {"other": cohort(2)}, outcome="status", time="years", prior=prior, time_unit="months")
    assert re.search(r"Its prior alone, .* of 0.\d\d in “other”", findings(study, "risk")[0].detail)
    assert says(study, "result", "No pathways or cell populations were tested.")
    assert says(study, "result", "2 subtypes were found: all are stable, all are distinct and all are replicated.")
    [calibration] = [each.draw(ax=Figure()) for each in study_figures(study) if each.name == "calibration"]
    assert calibration.ax_.get_xlabel().endswith(" months (%)")


def test_the_embedding_shown_is_not_one_that_a_stray_sample_squeezes(clean):
    clusterer = copy.deepcopy(clean.clusterer)
    clusterer.embeddings_[:-1, 0] = 1000
    [figure] = [each for each in study_figures(replace(clean, clusterer=clusterer)) if each.name == "embedding"]
    np.testing.assert_array_equal(figure.draw(ax=Figure()).embedding, clusterer.embeddings_[-1])


def test_the_table_of_damage_says_which_batches_it_shows(clean):
    batches = pd.Series(np.arange(120) % 8, clean.samples.qc.index)
    samples = replace(clean.samples, annotations=clean.samples.annotations.assign(site=batches))
    qc = clean.tables["sample_qc"].assign(damage=batches / 10, noise=1.0)
    shown = study_tables(replace(clean, samples=samples, tables=clean.tables | {"sample_qc": qc}), [])
    [damage] = [each for each in shown if each.title == "Damage and noise in the 5 most damaged of 8 batches"]
    assert [row[0] for row in damage.rows] == list("76543")


def test_the_summary_counts_the_patients_whose_samples_disagree():
    X, sheet = cohort(1)
    # Neighbours are of different subtypes.
    patients = np.r_[0, 0, 1, 1, 2, 3, 2, 3, 4:116]
    study = fit(X, sheet.assign(patient=patients), only="subtypes")
    assert says(study, "result", "Of 4 patients with several samples, 2 had them in different subtypes.")
    assert says(study, "result", "(60 samples from 59 patients, 50%)")


def test_a_modules_preservation_says_how_many_of_its_genes_were_measured():
    other, sheet = cohort(2)
    study = fit(*cohort(1), {"panel": (other[GENES[::4]], sheet)}, only="modules")
    module = study.tables["module_genes"].module["G100"]
    [described] = [each for each in findings(study, "modules") if each.claim.startswith(f"{module} (40 genes)")]
    assert "on 10 of its genes" in str(described)
