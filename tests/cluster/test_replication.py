import numpy as np
import pandas as pd
import pytest
from matplotlib.figure import Figure

from skfrna import ConsensusUMAPClusterer, CountNormalizer, annotate
from skfrna.cluster import replication
from skfrna.datasets import make_ffpe_cohort
from skfrna.exceptions import FewGenesError, InputError
from skfrna.genome import annotate_genes, hallmarks
from skfrna.plot.groups import named_subtypes
from skfrna.plot.palette import subtype_color
from skfrna.plot.subtypes import ReplicationDisplay


@pytest.fixture(scope="module")
def halves():
    """Half of a cohort as logs, with its subtypes, and the other half as counts."""
    cohort = make_ffpe_cohort(160, 400, n_batches=1, random_state=0)
    genes = annotate_genes(sorted(set().union(*hallmarks().values()))).dropna(subset="ensembl_id")
    counts = cohort.counts.set_axis(genes.drop_duplicates("ensembl_id").index[:400], axis=1)
    return CountNormalizer().fit_transform(counts[:80]), cohort.clinical["subtype"][:80], counts[80:]


def test_subtypes_replicate_on_any_scale_and_under_other_gene_names(halves):
    X, subtypes, counts = halves
    table = replication(X, subtypes, counts, random_state=0)
    assert table["size"].to_dict() == subtypes.value_counts().to_dict()
    assert table["replicated"].all()
    logs = CountNormalizer().fit_transform(counts)
    by_id = logs.set_axis(annotate_genes(logs.columns)["ensembl_id"], axis=1).iloc[:, ::-1]
    pd.testing.assert_frame_equal(replication(X, subtypes, by_id, random_state=0), table)
    platform = 0.5 * logs.iloc[:, ::2] + np.random.default_rng(0).normal(size=200)
    assert replication(X, subtypes, platform, random_state=0)["replicated"].all()


@pytest.mark.parametrize("n_genes", [100, 400])
def test_unrelated_subtypes_do_not_replicate(halves, n_genes):
    X, subtypes, counts = halves
    logs, called = CountNormalizer().fit_transform(counts), 0
    for seed in range(5):
        shuffled = logs.sample(n_genes, axis=1, random_state=seed).set_axis(X.columns[:n_genes], axis=1)
        called += replication(X, subtypes, shuffled, random_state=0)["replicated"].sum()
    assert not called


def test_only_the_subtypes_that_the_other_cohort_has_replicate(groups):
    X, truth = groups([40] * 5, n_genes=200, spacing=1)
    first = np.arange(200) % 2 == 0
    table = replication(X[first], truth[first], X[~first & (truth < 4)], random_state=0)
    assert table["replicated"].tolist() == [True] * 4 + [False]
    assert table["match_size"][:4].tolist() == [20] * 4


def test_random_groups_do_not_replicate_although_they_lie_along_the_subtypes_axes(groups):
    X, _ = groups([60, 60], n_genes=200, spacing=2)
    draws = [np.random.default_rng(seed).integers(3, size=60) for seed in range(10)]
    table = pd.concat([replication(X[::2], labels, X[1::2], random_state=0) for labels in draws])
    assert (table["correlation"] > 0.5).mean() > 0.3
    assert not table["replicated"].any()


def test_a_sample_or_two_are_no_cluster(groups):
    X, truth = groups([40, 40, 22], n_genes=200, spacing=1)
    other = np.r_[0:20, 40:60, 100, 101]
    first = np.delete(np.arange(102), other)
    table = replication(X[first], truth[first], X[other], random_state=0)
    assert table["match_size"].min() >= 5
    assert table["replicated"][:2].all()
    with pytest.raises(InputError, match="no cluster of 5"):
        replication(X[first], truth[first], X[[0, 1, 2, 40, 41, 42]])


def repeated(X, times):
    patients = pd.Series(np.repeat(range(len(X)), times), name="patient")
    noise = np.random.default_rng(0).normal(0, 0.1, (len(patients), X.shape[1]))
    return annotate(pd.DataFrame(X[patients] + noise), patients)


def test_a_patients_repeated_samples_are_no_further_evidence(groups):
    X, truth = groups([40, 40, 11], n_genes=200, spacing=2)
    labels = np.random.default_rng(0).integers(3, size=40)
    once = replication(X[:80:2], labels, X[1:80:2], random_state=0)
    often = replication(repeated(X[:80:2], 5), np.repeat(labels, 5), X[1:80:2], random_state=0)
    np.testing.assert_allclose(often["pvalue"], once["pvalue"], atol=0.05)

    other = np.r_[0:20, 40:60, 90]
    first = np.delete(np.arange(91), other)
    table = replication(X[first], truth[first], repeated(X[other], 6), random_state=0)
    assert table["match_size"].min() >= 5 * 6


def test_what_cannot_be_compared_is_refused(halves):
    X, subtypes, counts = halves
    with pytest.raises(FewGenesError, match="Only 30 of"):
        replication(X, subtypes, counts.iloc[:, :30])
    with pytest.raises(ValueError, match="two subtypes or more"):
        replication(X, np.zeros(80, int), counts)
    with pytest.raises(ValueError, match="needs the 400 genes"):
        replication(X, subtypes, counts.to_numpy()[:, :300])


def test_breast_subtypes_replicate_in_breast_and_not_in_lymphoma(real_cohort):
    X = real_cohort("tcga_brca")[0]
    labels = ConsensusUMAPClusterer(8, n_resamples=0, random_state=0).fit_predict(X)
    assert replication(X, labels, real_cohort("gse42568")[0], random_state=0)["replicated"].sum() >= 3
    assert not replication(X, labels, real_cohort("os_dlbcl_rchop")[0], random_state=0)["replicated"].any()


def test_the_figure_fills_replicated_bars_and_follows_the_users_names():
    from matplotlib.colors import to_rgba

    table = pd.DataFrame({"correlation": [0.3, 0.8], "replicated": [False, True]})
    with named_subtypes(["Luminal", "Basal"]):
        ax = ReplicationDisplay.from_result(table, ax=Figure()).ax_
    assert [label.get_text() for label in ax.get_yticklabels()] == ["Luminal", "Basal"]
    assert [bar.get_width() for bar in ax.patches] == [0.3, 0.8]
    assert [bar.get_facecolor() for bar in ax.patches] == [to_rgba("white"), to_rgba(subtype_color(1))]
