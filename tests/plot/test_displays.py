import io
from xml.etree import ElementTree

import matplotlib
import numpy as np
import pandas as pd
import pytest
from matplotlib import pyplot
from matplotlib.colors import to_hex, to_rgb
from numpy.testing import assert_allclose
from scipy.cluster.hierarchy import dendrogram
from scipy.spatial.distance import pdist
from sklearn.pipeline import make_pipeline
from sklearn.utils import Bunch

import skfrna
from skfrna import plot
from skfrna.cluster import reproducibility_curve
from skfrna.datasets import make_ffpe_cohort
from skfrna.differential import marker_genes
from skfrna.enrichment import enrich
from skfrna.preprocessing import sample_qc
from skfrna.prognosis import cross_validate_risk, gene_removal_curve, hazard_ratios, logrank_test, validate

matplotlib.use("agg")
# Not a formula that matplotlib could typeset.
ODD = r"$\nosuch$"


@pytest.fixture(autouse=True)
def close_figures():
    yield
    pyplot.close("all")


@pytest.fixture(scope="module")
def s():
    return fit_study()


def fit_study():
    cohort = make_ffpe_cohort(120, 600, random_state=0)
    clinical = cohort.clinical.replace({"batch": {"run1": ODD}})
    counts, y = skfrna.annotate(cohort.counts, clinical[["batch"]]), clinical.relapsed
    imputer = skfrna.PreffectImputer(batch="batch", max_epochs=2, random_state=0)
    X = skfrna.CountNormalizer().fit_transform(imputer.fit_transform(counts))
    risk = make_pipeline(skfrna.WGCNATransformer(), skfrna.MetaGeneClassifier()).fit(X, y)
    clusterer, selector = (
        skfrna.ConsensusUMAPClusterer(16, random_state=0).fit(X),
        skfrna.NBDistributionSelector().fit(counts),
    )
    sets = {f"program {k} {ODD}": genes.index for k, genes in cohort.modules.groupby(cohort.modules)}
    scores = skfrna.GeneSetScorer(sets).fit_transform(counts)
    markers, set_tests = marker_genes(counts, clusterer.labels_), marker_genes(scores, clusterer.labels_, scale="log")
    meta_genes, survival = risk[0].transform(X), clinical[["relapsed", "time"]].set_axis(["event", "time"], axis=1)
    cox = skfrna.MetaGeneSurvival().fit(meta_genes[:60], survival[:60])
    held_out = validate(cox, {ODD: (meta_genes[60:], survival[60:])})
    return Bunch(**locals())


def embedding(s, geometry):
    return plot.EmbeddingDisplay.from_estimator(
        skfrna.ConsensusUMAPClusterer(8, geometry=geometry, random_state=0).fit(s.X)
    )


DISPLAYS = {
    "qc": lambda s: plot.SampleQCDisplay.from_result(sample_qc(s.counts), color_by=s.clinical.batch),
    "qc of logs": lambda s: plot.SampleQCDisplay.from_result(sample_qc(s.X)),
    "subtypes": lambda s: plot.EmbeddingDisplay.from_estimator(s.clusterer),
    "age": lambda s: plot.EmbeddingDisplay.from_estimator(s.clusterer, color_by=s.clinical.age.rename(ODD)),
    "flow": lambda s: plot.ResolutionDisplay.from_estimator(s.clusterer),
    "curves": lambda s: plot.KaplanMeierDisplay.from_outcome(s.survival, s.clusterer),
    "curves by batch": lambda s: plot.KaplanMeierDisplay.from_outcome(s.survival, s.clinical.batch),
    "one curve": lambda s: plot.KaplanMeierDisplay.from_outcome(s.survival),
    "risk groups": lambda s: plot.KaplanMeierDisplay.from_result(s.held_out),
    "forest": lambda s: plot.ForestDisplay.from_result(hazard_ratios(s.survival, s.clinical[["age", "batch"]])),
    "cohorts": lambda s: plot.ForestDisplay.from_result(s.held_out),
    "calibration": lambda s: plot.RiskCalibrationDisplay.from_result(s.held_out),
    "volcano": lambda s: plot.VolcanoDisplay.from_result(s.markers.loc[0].rename(index=lambda gene: ODD + gene)),
    "markers": lambda s: plot.MarkerHeatmapDisplay.from_result(s.markers, s.X, s.clusterer, annotations="batch"),
    "sets": lambda s: plot.SetScoreDisplay.from_result(s.set_tests, s.scores, s.clusterer),
    "consensus": lambda s: plot.ConsensusDisplay.from_estimator(s.clusterer),
    "plane": lambda s: plot.EmbeddingDisplay.from_estimator(s.clusterer, color_by=s.clinical.batch),
    "sphere": lambda s: embedding(s, "spherical"),
    "disc": lambda s: embedding(s, "hyperbolic"),
    "sweep": lambda s: plot.SweepDisplay.from_estimator(
        skfrna.ConsensusUMAPSearch([5, 15], n_embeddings=8, random_state=0).fit(s.X)
    ),
    "reproducibility": lambda s: plot.ReproducibilityDisplay.from_result(
        reproducibility_curve(s.clusterer, s.X, [1, 4, 16])
    ),
    "scale-free": lambda s: plot.ScaleFreeDisplay.from_estimator(s.risk),
    "dendrogram": lambda s: plot.DendrogramDisplay.from_estimator(s.risk),
    "traits": lambda s: plot.ModuleTraitDisplay.from_estimator(s.risk, s.X, s.clinical),
    "enrichment": lambda s: plot.EnrichmentDisplay.from_result(enrich(s.risk, s.sets)),
    "roc": lambda s: plot.CohortRocDisplay.from_result(cross_validate_risk(s.risk, s.X, s.y, cv=3)),
    "removal": lambda s: plot.GeneRemovalDisplay.from_result(gene_removal_curve(s.risk, s.X, s.y)),
    "families": lambda s: plot.FamilyShareDisplay.from_estimator(s.selector),
    "variance": lambda s: plot.MeanVarianceDisplay.from_estimator(s.selector),
    "gene": lambda s: plot.GeneFitDisplay.from_estimator(s.selector, s.counts, "G00007"),
    "training": lambda s: plot.TrainingCurveDisplay.from_estimator(s.imputer),
    "batches": lambda s: plot.BatchAdjustmentDisplay.from_cohorts(
        skfrna.CountNormalizer().fit_transform(s.counts), s.X, "batch"
    ),
}


@pytest.mark.parametrize("name", DISPLAYS)
def test_draws_and_draws_again_on_given_axes(s, name):
    display = DISPLAYS[name](s)
    display.figure_.savefig(io.BytesIO(), dpi=30)
    drawn = len(display.artists_)
    figure, axes = pyplot.subplots(1, display.n_panels)
    assert display.plot(axes).figure_ is figure
    assert len(display.artists_) == drawn > 0
    with pytest.raises(ValueError, match="Axes; got 9"):
        display.plot(pyplot.subplots(3, 3)[1])


def test_dendrogram_has_scipys_joins(s):
    drawn = DISPLAYS["dendrogram"](s).ax_.lines[0].get_xydata().reshape(-1, 5, 2)[:, 1:3]
    peer = dendrogram(s.risk[0].linkage_, no_plot=True)
    for mine, theirs in [
        (drawn[..., 0], (np.array(peer["icoord"]) - 5) / 10),
        (drawn[..., 1], np.array(peer["dcoord"])),
    ]:
        assert_allclose(np.sort(mine, axis=None), np.sort(theirs[:, 1:3], axis=None))


def test_poincare_disc_keeps_distances(s):
    display = embedding(s, "hyperbolic")
    points = display.embedding[display.groups.notna()].astype(float)
    disc = np.asarray(display.ax_.collections[-1].get_offsets())
    room = 1 - (disc**2).sum(axis=1)
    pairs = np.triu_indices(len(disc), 1)
    cosh = (np.outer(points[:, 0], points[:, 0]) - points[:, 1:] @ points[:, 1:].T)[pairs]
    assert_allclose(1 + 2 * pdist(disc, "sqeuclidean") / np.outer(room, room)[pairs], cosh, rtol=0.02)


def test_gene_bins_hold_every_count_and_follow_the_fit(s):
    display = DISPLAYS["gene"](s)
    assert_allclose(display.observed.sum(), 1)
    assert np.abs(display.fitted["nb"].cumsum() - display.observed.cumsum()).max() < 0.1


def words(display):
    """The text of a Display's SVG file."""
    svg = io.StringIO()
    with matplotlib.rc_context({"svg.fonttype": "none"}):
        display.figure_.savefig(svg, format="svg", dpi=30)
    return [element.text for element in ElementTree.fromstring(svg.getvalue()).iterfind(".//{*}text")]


@pytest.mark.parametrize("name", ["age", "curves by batch", "cohorts", "markers"])
def test_users_text_is_written_as_it_is(s, name):
    assert ODD in words(DISPLAYS[name](s))


def test_control_characters_leave_a_readable_svg(s):
    assert "a b" in words(plot.KaplanMeierDisplay.from_outcome(s.survival, ["a\x07b", "c"] * 60))


def test_a_subtype_has_one_colour_in_every_figure(s):
    labels = s.clusterer.labels_
    expected = [plot.subtype_color(label).lower() for label in range(3)]
    points = DISPLAYS["subtypes"](s).ax_.collections[-1].get_facecolors()
    assert [to_hex(color) for color in points] == [expected[label] for label in labels]
    for name in ("consensus", "markers"):
        strip = DISPLAYS[name](s).ax_.images[1].get_array()[0]
        assert list(dict.fromkeys(map(to_hex, strip))) == expected
    assert [to_hex(bar.get_facecolor()) for bar in DISPLAYS["sets"](s).ax_.patches] == expected
    # Also where another subtype is absent.
    for groups in (plot.subtype_groups(np.where(labels == 0, -1, labels)), np.where(labels == 0, -1, labels)):
        lines = plot.KaplanMeierDisplay.from_outcome(s.survival, groups).ax_.lines
        assert [to_hex(line.get_color()) for line in lines if line.get_drawstyle() == "steps-post"] == expected[1:]


def test_a_branch_has_the_colour_of_its_module():
    tree = np.array([[0, 1, 0.1, 2], [2, 3, 0.2, 2], [4, 5, 0.9, 4]])
    display = plot.DendrogramDisplay(tree, {"Branches": np.array([1, 1, 2, 2]), "Modules": np.array([2, 2, 1, 1])})
    for strip in display.plot().ax_.child_axes[0].images:
        assert [to_hex(color).upper() for color in strip.get_array()[0, ::2]] == [*map(plot.module_color, (2, 1))]


@pytest.mark.parametrize("colors", [[*map(plot.subtype_color, range(10))], [*map(plot.module_color, range(1, 10))]])
@pytest.mark.parametrize(
    "eye",
    [
        # Viénot, Brettel and Mollon's (1999) protanope and deuteranope, on linear RGB.
        [[0.11238, 0.88762, 0], [0.11238, 0.88762, 0], [0.00401, -0.00401, 1]],
        [[0.29275, 0.70725, 0], [0.29275, 0.70725, 0], [-0.02234, 0.02234, 1]],
    ],
)
def test_colour_blind_readers_can_tell_the_colours_apart(colors, eye):
    def least_distance(colors):
        seen = (np.array([to_rgb(color) for color in colors]) ** 2.2 @ np.transpose(eye)).clip(0, 1) ** (1 / 2.2)
        return pdist(seen).min()

    assert least_distance(colors) > 0.1 > least_distance(matplotlib.colormaps["tab10"].colors)


def test_numbers_at_risk_and_the_test_are_the_cohorts(s):
    display, labels = DISPLAYS["curves"](s), s.clusterer.labels_
    for label in range(3):
        followed = s.survival.time[labels == label]
        expected = [(followed >= time).sum() for time in display.at_risk_.columns]
        assert display.at_risk_.loc[f"Subtype {label}"].tolist() == expected
    assert display.pvalue == pytest.approx(logrank_test(s.survival, labels).pvalue)


def test_curves_leave_out_unknown_outcomes_and_count_patients(s):
    gaps = s.survival.astype(float)
    gaps.iloc[:8] = np.nan
    assert plot.KaplanMeierDisplay.from_outcome(gaps, s.clusterer).at_risk_[0].sum() == 112
    twice = pd.concat([s.survival, s.survival.rename(index="{}b".format)])
    twice = skfrna.annotate(twice, pd.Series(np.tile(range(120), 2), twice.index, name="patient"))
    display = plot.KaplanMeierDisplay.from_outcome(twice, np.tile(s.clusterer.labels_, 2))
    assert display.at_risk_[0].sum() == 120
    assert display.pvalue == pytest.approx(DISPLAYS["curves"](s).pvalue)


def test_the_test_over_folds_allows_for_their_dependence(s):
    folds = cross_validate_risk(skfrna.MetaGeneSurvival(), s.meta_genes, s.survival, cv=3)
    rows = folds.predictions.reset_index(drop=True)
    as_if_independent = logrank_test(rows[["event", "time"]], rows["risk_group"]).pvalue
    assert 2 * as_if_independent < plot.KaplanMeierDisplay.from_result(folds).pvalue < 0.05


def test_risk_groups_are_cut_where_training_set_them(s):
    riskier = s.meta_genes[60:][s.cox.predict(s.meta_genes[60:]) > s.cox.cuts_[0]]
    survival = s.survival.loc[riskier.index.get_level_values(0)]
    assert plot.KaplanMeierDisplay.from_estimator(s.cox, riskier, survival).at_risk_[0].to_dict() == {
        "high": len(riskier)
    }
    direct = plot.KaplanMeierDisplay.from_estimator(s.cox, s.meta_genes[60:], s.survival[60:])
    assert direct.at_risk_.index.tolist() == ["low", "high"]
    assert direct.pvalue == pytest.approx(DISPLAYS["risk groups"](s).pvalue)


def test_one_groups_table_of_markers_is_refused(s):
    with pytest.raises(ValueError, match="by group and gene"):
        plot.MarkerHeatmapDisplay.from_result(s.markers.loc[0], s.X, s.clusterer)


def test_labels_in_another_order_are_refused(s):
    with pytest.raises(ValueError, match="order"):
        plot.KaplanMeierDisplay.from_outcome(s.survival, s.clinical.grade[::-1])
    with pytest.raises(ValueError, match="color_by has 3 values for 120"):
        plot.EmbeddingDisplay.from_estimator(s.clusterer, color_by=[1, 2, 3])
    with pytest.raises(ValueError, match="too many"):
        plot.KaplanMeierDisplay.from_outcome(s.survival, s.clinical.age)


def test_every_row_of_the_flow_holds_every_sample(s):
    display = DISPLAYS["flow"](s)
    n_levels = len(s.clusterer.resolutions_)
    for shapes, n_rows in zip(display.ax_[0].collections, (n_levels - 1, n_levels), strict=True):
        tops = [path.vertices[path.vertices[:, 1] == path.vertices[0, 1]] for path in shapes.get_paths()]
        edges = pd.DataFrame([(top[0, 1], top[:, 0].min(), top[:, 0].max()) for top in tops])
        assert edges[0].nunique() == n_rows
        for _, row in edges.sort_values(1).groupby(0):
            assert_allclose((row[2] - row[1]).sum(), 1)
            assert (row[1].to_numpy()[1:] >= row[2].to_numpy()[:-1] - 1e-9).all()


def test_heat_maps_show_each_groups_own_markers_and_only_what_passed(s):
    markers = DISPLAYS["markers"](s)
    highest = markers.values.T.groupby(markers.bars["Subtype"].cat.codes).mean().idxmax()
    assert highest.tolist() == [0] * 10 + [1] * 10 + [2] * 10
    sets = DISPLAYS["sets"](s)
    assert set(sets.means.index) == set(s.set_tests.query("qvalue < 0.05").index.get_level_values(1))
    assert sets.passed.sum().sum() == (s.set_tests["qvalue"] < 0.05).sum()
    with pytest.raises(ValueError, match="No gene set differs"):
        plot.SetScoreDisplay.from_result(s.set_tests.assign(qvalue=0.06), s.scores, s.clusterer)


def test_a_trait_called_subtype_stands_beside_the_subtypes(s):
    X = skfrna.annotate(s.X, s.clinical.grade.rename("Subtype"))
    display = plot.MarkerHeatmapDisplay.from_result(s.markers, X, s.clusterer, annotations="Subtype")
    assert [set(bar) for _, bar in display.bars.items()] == [{"Subtype 0", "Subtype 1", "Subtype 2"}, {1, 2, 3}]
    assert "Subtype 2" in words(display)


def test_forest_keeps_an_endless_or_missing_interval_on_the_page():
    table = pd.DataFrame(
        {
            "odds_ratio": [2, 1e-8, 3],
            "low": [1.5, 0, np.nan],
            "high": [2.7, np.inf, np.nan],
            "pvalue": [1e-9, 1, np.nan],
        }
    )
    display = plot.ForestDisplay.from_result(table)
    assert {"2.00 (1.50–2.70)", "0.00 (0.00–∞)", "3.00", "< 0.001"} <= set(words(display))
    assert display.ax_.get_xlim()[1] < 100
