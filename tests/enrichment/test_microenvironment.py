from itertools import chain

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from sklearn.pipeline import make_pipeline

from skfrna import GeneAligner, GeneSetScorer, MicroenvironmentScorer, load, save
from skfrna.enrichment import enrich, has_hallmarks, has_microenvironment_markers
from skfrna.exceptions import FewGenesError
from skfrna.genome import annotate_genes, hallmarks, microenvironment_markers

MARKERS = microenvironment_markers()
GENES = pd.Index(sorted({*chain(*hallmarks().values(), *MARKERS.values())}))
IMPURITY = np.linspace(0.05, 0.8, 30)


@pytest.fixture(scope="module")
def X():
    """Tumours mixed with a tissue that has more of the markers."""
    rng = np.random.default_rng(0)
    tumours = 2 ** (rng.normal(5, 2, len(GENES)) + rng.normal(0, 0.3, (30, len(GENES))))
    other = tumours * np.where(GENES.isin(chain(*MARKERS.values())), 30, 1)
    return np.log2(pd.DataFrame(tumours + IMPURITY[:, None] * (other - tumours), columns=GENES))


def with_ensembl_ids(X):
    return X.rename(columns=(annotate_genes(X.columns)["ensembl_id"].dropna() + ".4").to_dict())


def test_populations_are_mean_logs_and_non_tumour_follows_impurity(X):
    scores = MicroenvironmentScorer().fit(X[::2]).transform(X)
    assert scores.columns.tolist() == [*MARKERS, "non_tumour"]
    for population, genes in MARKERS.items():
        assert_allclose(scores[population], X[genes].mean(axis=1))
    assert scores["non_tumour"].corr(pd.Series(IMPURITY), method="spearman") > 0.95


def test_a_missing_marker_does_not_shift_its_population(X):
    model = make_pipeline(GeneAligner(), MicroenvironmentScorer()).fit(X)
    highest = X[MARKERS["Fibroblasts"]].mean().nlargest(4).index
    scores = model.transform(X.drop(columns=[*highest, "CD8B"]))
    assert_allclose(scores["Fibroblasts"].mean(), model.transform(X)["Fibroblasts"].mean())
    assert scores.columns[scores.isna().any()].tolist() == ["CD8 T cells"]


def test_a_saved_scorer_gives_the_same_scores(X, tmp_path):
    scorer = MicroenvironmentScorer().fit(X)
    save(scorer, tmp_path / "model")
    pd.testing.assert_frame_equal(load(tmp_path / "model").transform(X[:1]), scorer.transform(X)[:1])


def test_counts_and_cohorts_without_markers_are_refused(X):
    with pytest.raises(ValueError, match="CountNormalizer"):
        MicroenvironmentScorer().fit(np.exp2(X).round())
    with pytest.raises(FewGenesError, match="no marker of any population"):
        MicroenvironmentScorer().fit(X.add_prefix("probe"))


@pytest.mark.parametrize("scorer", [GeneSetScorer(), MicroenvironmentScorer()])
def test_ensembl_ids_give_the_same_scores(X, scorer):
    pd.testing.assert_frame_equal(scorer.fit_transform(with_ensembl_ids(X)), scorer.fit_transform(X))


@pytest.mark.parametrize("universe", ["genes", 20_000])
def test_enrichment_is_in_the_hallmarks_and_keeps_the_users_names(X, universe):
    ids = with_ensembl_ids(X).columns
    module = ids[GENES.isin(hallmarks()["HALLMARK_HYPOXIA"][:40])]
    best = enrich({"M1": module}, universe=ids if universe == "genes" else universe).iloc[0]
    assert best[["term", "overlap", "set_size"]].tolist() == ["HALLMARK_HYPOXIA", 40, 200]
    assert set(best["genes"].split(";")) == set(module)


@pytest.mark.parametrize("has_enough", [has_hallmarks, has_microenvironment_markers])
def test_defaults_apply_to_enough_human_genes_only(X, has_enough):
    assert has_enough(with_ensembl_ids(X).columns)
    assert has_enough(GENES[::3])
    assert not has_enough(GENES[::40])
    assert not has_enough(GENES.str.capitalize())
    assert not has_enough(GENES.str.lower())
    assert not has_enough(range(1, 20_000))
