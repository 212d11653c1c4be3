import numpy as np
import pandas as pd
import pytest
from scipy import sparse

from skfrna import CountNormalizer, GeneAligner, GeneFilter, GeneMapper, adapt
from skfrna.cohort.scale import can_be
from skfrna.datasets import make_ffpe_cohort
from skfrna.preprocessing import sample_qc


@pytest.fixture
def counts():
    return make_ffpe_cohort(12, 200, dropout=0, random_state=0).counts


def test_log_scale_is_refused_but_small_fractional_counts_are_not(counts):
    with pytest.raises(ValueError, match="log scale"):
        GeneFilter().fit(np.log2(counts + 1))
    shallow = np.random.default_rng(0).lognormal(-2, 1.5, (3, 2000)).clip(max=30)
    for values in (shallow, counts.to_numpy() + 0.33, counts.clip(upper=20).to_numpy()):
        assert can_be(values, "counts")


def test_an_anndata_is_told_its_conversion(counts):
    adata = pytest.importorskip("anndata").AnnData(counts)
    aligner = GeneAligner().fit(counts)
    for call in (GeneFilter().fit, GeneMapper().fit, aligner.transform, sample_qc, lambda X: adapt(aligner, X)):
        with pytest.raises(ValueError, match=r"skfrna\.from_anndata"):
            call(adata)


def test_text_column_is_named(counts):
    with pytest.raises(ValueError, match="columns 'batch' hold something else"):
        GeneFilter().fit(counts.assign(batch="a"))


def test_every_container_gives_the_same_result(counts):
    expected = CountNormalizer().fit_transform(counts.to_numpy())
    for X in (
        counts,
        counts.astype("Int64"),
        counts.astype("float32"),
        sparse.csr_array(counts),
        counts.to_numpy().tolist(),
    ):
        np.testing.assert_allclose(CountNormalizer().fit_transform(X), expected)


def test_numeric_gene_ids_are_names():
    X = pd.DataFrame([[1, 2], [3, 4]], columns=[2099, 7157])
    model = GeneFilter().fit(X)
    assert model.get_feature_names_out().tolist() == ["2099", "7157"]
    with pytest.raises(ValueError, match="same order"):
        model.transform(X.iloc[:, ::-1])


def test_a_copy_that_cannot_fit_is_refused():
    with pytest.raises(MemoryError, match="X as floats needs about"):
        CountNormalizer().fit(np.broadcast_to(1, (10**6, 10**6)))


@pytest.mark.parametrize("fitted, given", [([0, 1, 2], [2, 0, 1]), ([2, 0, 1], [0, 1, 2])])
def test_numbered_columns_are_never_paired_by_position_with_their_shuffle(fitted, given):
    X = pd.DataFrame([[10, 200, 3000], [20, 100, 5000]])
    with pytest.raises(ValueError, match="another order"):
        CountNormalizer().fit(X[fitted]).transform(X[given])
