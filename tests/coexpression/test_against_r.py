"""Each step against the outputs of data/make_fixtures.R."""

from itertools import product

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.cluster.hierarchy import linkage
from scipy.spatial.distance import pdist, squareform
from sklearn.metrics import adjusted_rand_score

from skfrna.coexpression import WGCNATransformer, module_preservation
from skfrna.coexpression.adjacency import raise_to_power, similarity
from skfrna.coexpression.correlation import Profiles
from skfrna.coexpression.discovery import NetworkSettings, build_network
from skfrna.coexpression.tiles import Workers
from skfrna.coexpression.tree_cut import cut_tree

CASES = list(product(["complete", "gaps"], ["pearson", "bicor"], ["unsigned", "signed", "signed hybrid"]))


@pytest.mark.usefixtures("small_tiles")
@pytest.mark.parametrize("case", CASES, ids="/".join)
def test_power_tree_and_modules(r_table, case):
    cohort, correlation, network = case
    fit, genes = r_table("scale_free", "/".join(case)), r_table("genes", "/".join(case))
    model = WGCNATransformer("auto", 0.7, network, correlation, min_module_size=12, min_kme=0)
    model.fit(r_table(cohort))
    assert_allclose(model.scale_free_.drop(columns="fit"), fit.drop(columns="chosen"), rtol=0, atol=1e-4)
    assert model.power_ == fit.chosen[0]
    assert_allclose(model.linkage_[:, 2], genes.height[:-1], rtol=0, atol=1e-5)
    assert_array_equal(model.unmerged_labels_, genes.cut)
    assert adjusted_rand_score(model.labels_, genes.merged) == 1
    assert_array_equal(model.labels_ == 0, genes.merged == 0)


@pytest.mark.usefixtures("small_tiles")
@pytest.mark.parametrize("case", CASES, ids="/".join)
def test_adjacency_and_overlap(r_table, case):
    cohort, correlation, network = case
    X, power = r_table(cohort), r_table("scale_free", "/".join(case)).chosen[0]
    varies = (X.std() > 0).to_numpy()
    values, expected = X.to_numpy()[:, varies], r_table("genes", "/".join(case))[varies]
    profiles = Profiles.of(values, correlation)
    adjacency = similarity(profiles[49:50], profiles, network)
    raise_to_power(adjacency, slice(None), slice(0, len(profiles)), power)
    assert_allclose(adjacency[0], expected.adjacency, rtol=0, atol=1e-5)

    overlap = build_network(values, NetworkSettings(correlation, network, power, 0.9), Workers()).overlap
    assert_array_equal(overlap, overlap.T)
    np.fill_diagonal(overlap, 1)
    assert_allclose(overlap[[49, -1]].T, expected[["overlap_50", "overlap_200"]], rtol=1e-4, atol=1e-9)


@pytest.mark.parametrize("case", [1, 2, 3, 4])
def test_tree_cut(r_table, case):
    table = r_table("tree_cuts", case)
    distance = pdist(table.filter(like="x"))
    apart = distance / distance.max() if case % 2 else 1 - 1 / (1 + distance**2)
    tree, close = linkage(apart, "average"), squareform(1 - apart)
    cuts = table.filter(like="/")
    assert cuts.shape[1] == 30
    for settings, expected in cuts.items():
        deep_split, min_size, pam_stage = map(int, settings.split("/"))
        assert_array_equal(cut_tree(tree, close, min_size, deep_split, pam_stage), expected, settings)


@pytest.mark.parametrize("cohort", ["complete", "gaps"])
def test_meta_genes_and_kme(r_table, programs, cohort):
    X = r_table(cohort)
    model = WGCNATransformer(modules=programs).fit(X)
    assert_allclose(model.kme_, r_table("kme", cohort), rtol=0, atol=1e-5)
    # R's eigengenes have length 1, and it fills gaps from the other samples, which transform must not.
    ours = model.transform(X).where(model.coverage(X) == 1).to_numpy()
    theirs = r_table("eigengenes", cohort).where(~np.isnan(ours)).to_numpy() * np.sqrt(len(X) - 1)
    scale = np.nanmedian(theirs / ours, axis=0)
    assert_allclose(scale, 1, atol=1e-6 if cohort == "complete" else 0.05)
    assert_allclose(ours * scale, theirs, rtol=0, atol=1e-5)


def test_preservation(r_table, programs):
    X, expected = r_table("complete"), r_table("preservation")
    model = WGCNATransformer(modules=programs).fit(X)
    table = module_preservation(model, X, r_table("second"), random_state=0)
    observed = {
        "variance_explained": "propVarExplained.pres",
        "mean_kme": "meanSignAwareKME.pres",
        "mean_correlation": "meanSignAwareCorDat.pres",
        "mean_adjacency": "meanAdj.pres",
        "cor_connectivity": "cor.kIM",
        "cor_kme": "cor.kME",
        "cor_correlation": "cor.cor",
    }
    assert_allclose(table[list(observed)], expected[list(observed.values())], rtol=0, atol=1e-5)
    # Each side's standard deviation comes from 200 permutations, and so is uncertain by 5% or more.
    z = table[["z_summary", "z_density", "z_connectivity"]]
    assert_allclose(z, expected[["Zsummary.pres", "Zdensity.pres", "Zconnectivity.pres"]], rtol=0.2, atol=0.3)


@pytest.mark.parametrize(
    ("name", "power", "sizes"),
    [
        ("nki150", 5, [38, 296, 249, 163, 116]),
        ("tcga_brca_blind", 9, [890, 62, 46]),
        ("gse42568", 9, [1462, 1063, 555, 421, 368, 136, 90, 70]),
    ],
)
def test_real_cohorts(real_cohort, name, power, sizes):
    """The power and the sizes of modules 0, 1, 2, … that R's step-by-step recipe gives."""
    model = WGCNATransformer(min_kme=0).fit(real_cohort(name)[0])
    assert (model.power_, np.bincount(model.labels_).tolist()) == (power, sizes)
