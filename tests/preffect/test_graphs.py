from copy import deepcopy

import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import roc_auc_score
from sklearn.model_selection import cross_val_score
from sklearn.neighbors import kneighbors_graph
from sklearn.preprocessing import scale

from skfrna import PreffectImputer, annotate
from skfrna.datasets import make_sample_graph, make_subtype_cohort
from skfrna.metrics import jensen_shannon_divergence, median_relative_error
from skfrna.preffect import annotation_graph, correlation_graph, feature_graph


@pytest.fixture(scope="module")
def cohort():
    """Subtypes that a sample's own few, noisy reads hardly reveal."""
    cohort = make_subtype_cohort(300, 30, n_subtypes=4, library_size=30, theta=1, random_state=0)
    cohort.graph = make_sample_graph(cohort.clinical.subtype).graph
    return cohort


def fit(X, **params):
    return PreffectImputer(**{"output": "expected", "random_state": 0} | params).fit(X)


@pytest.fixture(scope="module")
def with_graph(cohort):
    return fit(cohort.counts[:280], graph=cohort.graph)


def test_a_true_graph_lowers_the_error(cohort, with_graph):
    simple, true = (
        jensen_shannon_divergence(model.set_params(output="frequencies").transform(cohort.counts), cohort.rates).mean()
        for model in (fit(cohort.counts[:280]), deepcopy(with_graph))
    )
    assert true < 0.5 * simple


@pytest.mark.parametrize(("removed", "added"), [(0.9, 0.1), (0, 0.8)])
def test_a_useless_or_false_graph_does_no_harm(removed, added, study, hide):
    graph = make_sample_graph(
        study.clinical.subtype, false_negatives=removed, false_positives=added, random_state=0
    ).graph
    masked = hide(study.counts)
    simple, misled = (
        median_relative_error(study.counts, fit(masked, graph=each).transform(masked), masked.isna())
        for each in (None, graph)
    )
    assert misled < 1.03 * simple


def test_a_new_sample_without_counts_is_placed_by_its_edges(cohort, with_graph):
    expected = with_graph.transform(cohort.counts[280:] * np.nan)
    closest = np.corrcoef(expected, cohort.frequencies)[:20, 20:].argmax(axis=1)
    assert list(cohort.frequencies.index[closest]) == list(cohort.clinical.subtype[280:])


def test_attention_covers_the_edges_to_training_samples(cohort, with_graph):
    attention = with_graph.attention(cohort.counts[270:])
    np.testing.assert_allclose(attention.groupby("sample").weight.sum(), 1)
    edges = cohort.graph.iloc[270:, :280].stack()
    assert set(zip(attention["sample"], attention.neighbour, strict=True)) == set(edges[edges > 0].index)


def test_the_graph_is_reconstructed(cohort, with_graph):
    rebuilt = with_graph.reconstruct_graph(cohort.counts)
    truth = cohort.graph.loc[rebuilt.index, rebuilt.columns].to_numpy()
    assert roc_auc_score(truth.ravel(), rebuilt.to_numpy().ravel()) > 0.95
    assert rebuilt.mean(axis=None) == pytest.approx(truth.mean(), abs=0.1)


def test_a_graph_is_looked_up_by_id_so_it_works_under_cross_validation(cohort):
    counts, model = cohort.counts[:60], PreffectImputer(max_epochs=3, random_state=0)
    scores = [
        cross_val_score(model.set_params(graph=graph), counts, cv=2, error_score="raise")
        for graph in (cohort.graph, cohort.graph.iloc[::-1].sample(frac=1, axis=1, random_state=0))
    ]
    np.testing.assert_allclose(*scores)


def test_knn_attaches_a_sample_to_other_training_samples_alone(study):
    model = fit(study.counts[:70], graph="knn", n_neighbors=5, max_epochs=5)
    attention = model.attention(study.counts)
    assert (attention.groupby("sample").size() == 5).all() and (attention["sample"] != attention.neighbour).all()
    assert attention.neighbour.isin(study.counts.index[:70]).all()
    subtype = study.clinical.subtype
    assert np.mean(subtype[attention["sample"]].to_numpy() == subtype[attention.neighbour].to_numpy()) > 0.7
    np.testing.assert_allclose(model.transform(study.counts[80:81]), model.transform(study.counts)[80:81], rtol=1e-7)


@pytest.mark.parametrize("n_isolated", [5, 90])
def test_isolated_samples_rest_on_their_own_counts(n_isolated, study, log_error):
    graph = annotation_graph(study.X, "subtype")
    graph.iloc[:n_isolated], graph.iloc[:, :n_isolated] = False, False
    with_graph, without = (fit(study.counts, graph=each).transform(study.counts[:5]) for each in (graph, None))
    assert log_error(with_graph, without) < 0.05


@pytest.mark.parametrize(
    ("damage", "message"),
    [
        (lambda graph: graph.where(np.tri(300, dtype=bool), 0), "symmetric"),
        (lambda graph: graph.add_prefix("x", axis=1), "same sample ids on both axes"),
        (lambda graph: graph.iloc[3:, 3:], "are not in graph"),
        (lambda graph: pd.DataFrame(graph.to_numpy()), "are not in graph"),
        (lambda graph: -graph, "0 or more"),
        (lambda graph: graph.replace(0, np.nan), "finite"),
        (lambda graph: graph.to_numpy(), "DataFrame"),
        (lambda graph: "umap", "knn"),
    ],
)
def test_a_faulty_graph_is_refused(damage, message, cohort):
    with pytest.raises(ValueError, match=message):
        fit(cohort.counts, graph=damage(cohort.graph))


def test_graph_methods_need_a_graph_and_a_graph_needs_ids(fitted, study, cohort):
    with pytest.raises(ValueError, match="no graph"):
        fitted.attention(study.X)
    with pytest.raises(ValueError, match="sample id"):
        fit(cohort.counts.to_numpy(), graph=cohort.graph)


def test_built_graphs_are_symmetric_and_follow_their_data():
    cohort = make_subtype_cohort(60, n_subtypes=3, random_state=0)
    same = annotation_graph(annotate(cohort.counts, cohort.clinical), "subtype")
    pd.testing.assert_frame_equal(same, make_sample_graph(cohort.clinical.subtype).graph.astype(bool))
    counts = cohort.counts.astype(float)
    counts.iloc[0], counts.iloc[1, :5] = np.nan, np.nan
    for graph in (correlation_graph(counts, 4), feature_graph(np.log1p(counts), 4)):
        assert graph.equals(graph.T) and not (graph & ~same).any(axis=None)
        assert not graph.iloc[0].any() and (graph.iloc[1:].sum(axis=1) >= 4).all()


@pytest.mark.parametrize("n_features", [5, 200])
def test_built_graphs_have_scikit_learns_neighbours(n_features):
    features = np.random.default_rng(0).normal(3, 2, (40, n_features))
    chosen = kneighbors_graph(scale(features), 4).toarray() > 0
    assert (feature_graph(features, 4).to_numpy() == chosen | chosen.T).all()
