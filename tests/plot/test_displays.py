import io

import matplotlib
import numpy as np
import pytest
from matplotlib import pyplot
from numpy.testing import assert_allclose
from scipy.cluster.hierarchy import dendrogram
from scipy.spatial.distance import pdist
from sklearn.pipeline import make_pipeline
from sklearn.utils import Bunch

import skfrna
from skfrna import plot
from skfrna.cluster import reproducibility_curve
from skfrna.datasets import make_ffpe_cohort
from skfrna.enrichment import enrich
from skfrna.prognosis import cross_validate_risk, gene_removal_curve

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
    imputer = skfrna.PreffectImputer(batch="batch", random_state=0)
    X = skfrna.CountNormalizer().fit_transform(imputer.fit_transform(counts))
    risk = make_pipeline(skfrna.WGCNATransformer(), skfrna.MetaGeneClassifier()).fit(X, y)
    clusterer, selector = (
        skfrna.ConsensusUMAPClusterer(16, random_state=0).fit(X),
        skfrna.NBDistributionSelector().fit(counts),
    )
    sets = {f"program {k} {ODD}": genes.index for k, genes in cohort.modules.groupby(cohort.modules)}
    return Bunch(**locals())


def embedding(s, geometry):
    return plot.EmbeddingDisplay.from_estimator(
        skfrna.ConsensusUMAPClusterer(8, geometry=geometry, random_state=0).fit(s.X)
    )


DISPLAYS = {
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
    drawn = np.array(DISPLAYS["dendrogram"](s).ax_.collections[0].get_segments())[:, 1:3]
    peer = dendrogram(s.risk[0].linkage_, no_plot=True)
    for mine, theirs in [
        (drawn[..., 0], (np.array(peer["icoord"]) - 5) / 10),
        (drawn[..., 1], np.array(peer["dcoord"])),
    ]:
        assert_allclose(np.sort(mine, axis=None), np.sort(theirs[:, 1:3], axis=None))


def test_poincare_disc_keeps_distances(s):
    display = embedding(s, "hyperbolic")
    points = display.embedding[np.argsort(display.groups.to_numpy(), kind="stable")].astype(float)
    disc = np.vstack([group.get_offsets() for group in display.ax_.collections])
    room = 1 - (disc**2).sum(axis=1)
    pairs = np.triu_indices(len(disc), 1)
    cosh = (np.outer(points[:, 0], points[:, 0]) - points[:, 1:] @ points[:, 1:].T)[pairs]
    assert_allclose(1 + 2 * pdist(disc, "sqeuclidean") / np.outer(room, room)[pairs], cosh, rtol=0.02)


def test_gene_bins_hold_every_count_and_follow_the_fit(s):
    display = DISPLAYS["gene"](s)
    assert_allclose(display.observed.sum(), 1)
    assert np.abs(display.fitted["nb"].cumsum() - display.observed.cumsum()).max() < 0.1
