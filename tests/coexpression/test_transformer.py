import pickle
import subprocess
import sys

import joblib
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.cluster.hierarchy import is_valid_linkage
from sklearn.decomposition import PCA
from sklearn.exceptions import NotFittedError
from sklearn.metrics import adjusted_rand_score
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import scale
from threadpoolctl import threadpool_info, threadpool_limits

from skfrna import GeneAligner, WGCNATransformer, load, save
from skfrna.coexpression import discovery
from skfrna.exceptions import NoModuleError
from skfrna.runtime import memory


def test_finds_the_modules_and_leaves_its_input(simulate):
    X, truth = simulate()
    X.iloc[::7, ::5] = np.nan
    before = X.copy()
    model = WGCNATransformer().fit(X)
    meta_genes = model.transform(X)
    assert_array_equal(model.labels_, truth)
    assert model.modules_["M2"] == X.columns[truth == 2].tolist()
    assert meta_genes.columns.tolist() == model.get_feature_names_out().tolist() == ["M1", "M2", "M3"]
    assert meta_genes.index.equals(X.index)
    assert_allclose(meta_genes.std(), 1)
    pd.testing.assert_frame_equal(X, before)
    pd.testing.assert_frame_equal(pickle.loads(pickle.dumps(model)).transform(X), meta_genes)


@pytest.mark.parametrize("noise", [0, 0.3, 1])
@pytest.mark.parametrize("seed", range(8))
def test_one_factor_gives_one_module(noise, seed):
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(40, 1)) + rng.normal(0, noise, (40, 100))
    assert WGCNATransformer().fit_transform(X).shape == (40, 1)


@pytest.mark.parametrize("shape", [(4, 500), (10, 100), (10, 1200), (12, 1200), (20, 500), (40, 100)])
@pytest.mark.parametrize("network", ["unsigned", "signed"])
def test_noise_gives_no_module(shape, network):
    with pytest.raises(NoModuleError, match=r"No module was found.*min_module_size.*deep_split.*power"):
        WGCNATransformer(network=network).fit(np.random.default_rng(shape).normal(size=shape))


def test_a_real_module_does_not_vouch_for_branches_of_noise():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(10, 1200))
    X[:, :150] += 2 * rng.normal(size=(10, 1))
    model = WGCNATransformer(power=6, deep_split=4).fit(X)
    assert model.unmerged_labels_.max() > 5
    assert model.labels_.max() == 1
    assert model.labels_[:150].mean() > 0.95


def test_a_small_real_cohort_has_modules_and_its_shuffled_genes_have_none(real_cohort):
    X = real_cohort("nki150")[0].iloc[:12, :1000].dropna(axis=1)
    assert WGCNATransformer().fit(X).labels_.max() >= 2
    with pytest.raises(NoModuleError):
        WGCNATransformer().fit(np.random.default_rng(0).permuted(X.to_numpy(), axis=0))


@pytest.mark.parametrize(
    ("n_samples", "network", "power"),
    [(11, "unsigned", 9), (11, "signed", 18), (25, "signed hybrid", 8), (35, "unsigned", 7), (60, "unsigned", 6)],
)
def test_fallback_power(simulate, n_samples, network, power):
    model = WGCNATransformer(network=network).fit(simulate(n_samples, (200, 150, 150), noise=0.4)[0])
    assert (model.power_, model.scale_free_reached_) == (power, False)
    assert (model.scale_free_["fit"] < 0.9).all() and len(model.scale_free_) == 20


@pytest.mark.parametrize("seed", [8, 14, 22])
def test_the_standard_power_is_used_where_the_fallback_leaves_no_module(seed):
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(18, 150))
    X[:, :75] += 0.7 * rng.normal(size=(18, 1))
    model = WGCNATransformer().fit(X)
    assert (model.power_, model.scale_free_reached_, model.labels_.max()) == (6, False, 1)
    with pytest.raises(ValueError, match=r"No module was found.*power \(now 9\)"):
        WGCNATransformer(power=9).fit(X)


@pytest.mark.parametrize(("network", "n_modules"), [("signed", 2), ("signed hybrid", 2), ("unsigned", 1)])
def test_opposed_genes(simulate, network, n_modules):
    X = simulate(40, (100,))[0] * np.repeat([1, -1], 50)
    model = WGCNATransformer(network=network).fit(X)
    assert len(model.modules_) == n_modules
    if n_modules == 2:
        assert adjusted_rand_score(model.labels_, np.repeat([1, 2], 50)) == 1


def test_meta_gene_is_the_first_component_in_any_gene_order(simulate):
    X, truth = simulate()
    meta_genes = WGCNATransformer().fit_transform(X)
    module = scale(X.loc[:, truth == 1])
    assert abs(np.corrcoef(meta_genes["M1"], PCA(1).fit_transform(module)[:, 0])[0, 1]) == pytest.approx(1)
    assert meta_genes["M1"] @ module.mean(axis=1) > 0
    assert_allclose(WGCNATransformer().fit_transform(X.sample(frac=1, axis=1, random_state=0)), meta_genes, atol=1e-9)
    assert_allclose(WGCNATransformer().fit_transform(-X), -meta_genes, atol=1e-9)


def test_unusable_genes_stay_unassigned(simulate):
    X, truth = simulate()
    X = X.assign(constant=0.1, empty=np.nan, scarce=X["g0"].where(np.arange(60) < 25))
    model = WGCNATransformer(network="signed").fit(X)
    assert_array_equal(model.labels_, [*truth, 0, 0, 0])
    assert model.kme_.iloc[-3:].isna().all(axis=None) and model.kme_.iloc[:-3].notna().all(axis=None)
    assert is_valid_linkage(model.linkage_) and len(model.linkage_) == X.shape[1] - 1


@pytest.mark.parametrize("correlation", ["pearson", "bicor"])
def test_an_empty_sample_gets_no_meta_genes(simulate, correlation):
    X, _ = simulate()
    X.iloc[0] = np.nan
    model = WGCNATransformer(correlation=correlation).fit(X)
    assert_array_equal(model.labels_, WGCNATransformer(correlation=correlation).fit(X[1:]).labels_)
    assert model.transform(X).isna().sum(axis=1).tolist() == [3] + [0] * 59


def test_few_genes_form_one_module(simulate):
    model = WGCNATransformer().fit(simulate(sizes=(5, 5))[0].assign(constant=1))
    assert model.labels_.tolist() == [1] * 10 + [0]
    assert model.power_ is model.scale_free_ is model.linkage_ is None


def test_absent_genes_are_projected_out(simulate):
    X, truth = simulate()
    model = make_pipeline(GeneAligner(), WGCNATransformer()).fit(X)
    new = X.drop(columns=[*X.columns[70:76], *X.columns[123:]])
    meta_genes, kept = model.transform(new), X.columns[76:120]
    assert_allclose(model[-1].coverage(model[0].transform(new)), np.tile([1, 44 / 50, 3 / 40], (60, 1)))
    standard = (X[kept] - X[kept].mean()) / X[kept].std()
    assert_allclose(meta_genes["M2"], np.linalg.lstsq(model[-1].kme_.loc[kept, ["M2"]], standard.T)[0][0])
    assert_allclose(meta_genes["M1"], model.transform(X)["M1"])
    assert meta_genes["M3"].isna().all()
    assert model.transform(X.iloc[:, : np.argmax(truth == 3) + 4])["M3"].notna().all()


def test_a_row_does_not_depend_on_its_neighbours(simulate):
    X, _ = simulate()
    model = WGCNATransformer().fit(X)
    X.iloc[1, ::2] = np.nan
    assert_allclose(pd.concat([model.transform(X.iloc[[i]]) for i in range(4)]), model.transform(X)[:4], atol=1e-12)


def test_signatures_may_overlap_and_lack_genes(simulate):
    X, _ = simulate()
    modules = {"first": ["g2", "g1", "g0", "ESR1", "g1"], "second": {"g2", "g80"}, "single": pd.Index(["g150"])}
    model = WGCNATransformer(modules=modules).fit(X)
    assert model.modules_ == {"first": ["g0", "g1", "g2"], "second": ["g2", "g80"], "single": ["g150"]}
    assert model.absent_genes_ == {"first": ["ESR1"], "second": [], "single": []}
    assert model.labels_[[0, 2, 3, 80, 150]].tolist() == [1, 1, 0, 2, 3]
    assert_allclose(model.transform(X)["single"], (X["g150"] - X["g150"].mean()) / X["g150"].std())
    by_position = WGCNATransformer(modules={"first": [0, 1, 2]}).fit_transform(X.to_numpy())
    assert_allclose(by_position[:, 0], model.transform(X)["first"])


def test_signatures_from_a_padded_sheet_of_entrez_ids(simulate):
    X = simulate()[0].set_axis(range(1000, 1160), axis=1)
    sheet = pd.DataFrame({"long": pd.Series([1000, 1001, 1002]), "short": pd.Series([1080, 1081])})
    model = WGCNATransformer(modules=dict(sheet)).fit(X)
    assert model.modules_ == {"long": ["1000", "1001", "1002"], "short": ["1080", "1081"]}
    assert model.absent_genes_ == {"long": [], "short": []}


def test_signatures_as_sets_and_indexes_are_saved(simulate, tmp_path):
    X, _ = simulate()
    model = WGCNATransformer(modules={"set": {"g0", "g1"}, "index": X.columns[70:90]}).fit(X)
    save(model, tmp_path / "model.skops")
    loaded = load(tmp_path / "model.skops")
    pd.testing.assert_frame_equal(loaded.transform(X), model.transform(X))
    assert loaded.fit(X).modules_ == model.modules_


@pytest.mark.parametrize(
    ("parameters", "message"),
    [
        ({"power": "best"}, "power"),
        ({"power": 0}, "power"),
        ({"network": "directed"}, "network"),
        ({"correlation": "spearman"}, "correlation"),
        ({"deep_split": 5}, "deep_split"),
        ({"min_module_size": 1}, "min_module_size"),
        ({"merge_threshold": -1}, "merge_threshold"),
        ({"min_coverage": 2}, "min_coverage"),
        ({"device": "abacus"}, "device"),
        ({"device": "cuda:99"}, "absent from this machine"),
        ({"max_memory_gb": 0}, "max_memory_gb"),
        ({"modules": ["g0"]}, "modules must be a dict"),
        ({"modules": {"a": "g0"}}, "'a' must be a list"),
        ({"modules": {"a": ["g0", "ESR1", "PGR"]}}, "'a' has 1 of its 3 genes.*'ESR1', 'PGR'"),
    ],
)
def test_bad_parameters(simulate, parameters, message):
    with pytest.raises(ValueError, match=message):
        WGCNATransformer(**parameters).fit(simulate()[0])


def test_a_failed_fit_forgets_the_last_one(simulate):
    X, _ = simulate()
    model = WGCNATransformer().fit(X)
    with pytest.raises(ValueError, match="at least 4 samples"):
        model.fit(X[:3])
    with pytest.raises(ValueError, match="constant"):
        model.fit(X * 0)
    with pytest.raises(NotFittedError):
        model.transform(X)


@pytest.mark.usefixtures("small_tiles")
def test_one_result_for_any_workers(simulate, capsys):
    X, _ = simulate()
    serial = WGCNATransformer(n_jobs=1).fit(X)
    with threadpool_limits(2):
        before = threadpool_info()
        threads = WGCNATransformer().fit(X)
        assert threadpool_info() == before
    assert capsys.readouterr() == ("", "")
    with joblib.parallel_config(backend="loky"):
        processes = WGCNATransformer(n_jobs=2, verbose=True).fit(X)
    assert "Overlap" in capsys.readouterr().err
    for other in (threads, processes):
        assert_array_equal(other.linkage_, serial.linkage_)
        assert_array_equal(other.scale_free_, serial.scale_free_)


@pytest.mark.parametrize(("max_memory_gb", "n_blocks"), [(4, 1), (1e-4, 2)])
def test_a_search_over_the_cut_builds_each_network_once(simulate, tmp_path, monkeypatch, max_memory_gb, n_blocks):
    X, built, link = simulate()[0], [], discovery.average_linkage
    monkeypatch.setattr(discovery, "average_linkage", lambda matrix: built.append(1) or link(matrix))
    grid = {"deep_split": [1, 3], "min_module_size": [15, 20], "merge_threshold": [0.1, 0.3]}
    model = WGCNATransformer(max_memory_gb=max_memory_gb, memory=str(tmp_path))
    search = GridSearchCV(model, grid, cv=2, error_score="raise").fit(X)
    assert len(built) == 3 * n_blocks
    uncached = WGCNATransformer(max_memory_gb=max_memory_gb, **search.best_params_).fit(X)
    assert_array_equal(search.best_estimator_.labels_, uncached.labels_)


def test_score_prefers_the_true_modules(simulate):
    X, truth = simulate(120)

    def score(labels):
        modules = {str(label): X.columns[labels == label] for label in set(labels)}
        return WGCNATransformer(modules=modules).fit(X[:60]).score(X[60:])

    assert score(truth) == pytest.approx(0.77, abs=0.05)
    assert score(truth) > max(score(np.minimum(truth, 2)), score(np.arange(len(truth)) // 2)) + 0.05
    assert score(np.arange(len(truth))) == pytest.approx(0)


@pytest.mark.parametrize("network", ["unsigned", "signed"])
def test_blocks_keep_modules_whole(simulate, network):
    X, truth = simulate(sizes=range(100, 40, -10))
    order = np.random.default_rng(0).permutation(len(truth))
    X, truth = X.iloc[:, order], truth[order]
    whole, split = (WGCNATransformer(network=network, max_memory_gb=gb).fit(X) for gb in (4, 3e-4))
    assert set(whole.blocks_) == {1}
    assert split.blocks_.max() >= 3 and np.bincount(split.blocks_).max() <= np.sqrt(3e5 / 7)
    # Each block has its own cut height, above which its last gene may join.
    assigned = split.labels_ > 0
    assert_array_equal(split.labels_[assigned], truth[assigned])
    assert np.sum(~assigned) <= split.blocks_.max()
    assert_allclose(split.scale_free_, whole.scale_free_)
    assert is_valid_linkage(split.linkage_)


def test_a_module_larger_than_a_block_is_merged_again(simulate):
    model = WGCNATransformer(max_memory_gb=1e-4).fit(simulate(sizes=(300, 60))[0])
    assert len(model.modules_) == 2 and len(model.modules_["M1"]) > 270


def test_a_network_that_cannot_fit_is_refused(monkeypatch):
    monkeypatch.setattr(memory, "available_memory", lambda: 10**9)
    with pytest.raises(MemoryError, match=r"60000 genes needs about 25.2 GB.*fewer genes.*max_memory_gb"):
        WGCNATransformer().fit(np.random.default_rng(0).normal(size=(30, 60_000)))


def test_a_network_that_fits_is_not_split(monkeypatch):
    def stop(values, settings, workers):
        raise InterruptedError(values.shape[1])

    monkeypatch.setattr(memory, "available_memory", lambda: 20 * 10**9)
    monkeypatch.setattr(discovery, "build_network", stop)
    with pytest.raises(InterruptedError, match="40000"):
        WGCNATransformer().fit(np.random.default_rng(0).normal(size=(10, 40_000)))


@pytest.mark.usefixtures("small_tiles")
@pytest.mark.parametrize("n_jobs", [1, 2])
def test_torch_gives_the_same_tree(simulate, n_jobs):
    X, _ = simulate()
    plain, on_device = WGCNATransformer().fit(X), WGCNATransformer(device="cpu", n_jobs=n_jobs).fit(X)
    assert_array_equal(on_device.labels_, plain.labels_)
    assert_allclose(on_device.linkage_[:, 2], plain.linkage_[:, 2], atol=1e-6)


def test_transform_loads_no_numba_and_fit_no_torch(simulate, tmp_path):
    X, _ = simulate()
    (tmp_path / "model").write_bytes(pickle.dumps((WGCNATransformer().fit(X), X)))
    script = """
import pickle, sys
model, X = pickle.load(open("model", "rb"))
model.transform(X), model.summary_, model.coverage(X)
assert "numba" not in sys.modules
model.fit(X)
assert "torch" not in sys.modules
"""
    subprocess.run([sys.executable, "-c", script], cwd=tmp_path, check=True)


def test_nothing_of_a_sample_is_kept_or_passed_in_attrs(simulate):
    X, _ = simulate(n_samples=61)
    model = WGCNATransformer().fit(X)
    assert not [name for name, value in vars(model).items() if 61 in np.shape(value)]
    assert model.transform(X * np.nan).attrs == {}


@pytest.mark.parametrize("network", ["unsigned", "signed"])
def test_every_member_reaches_min_kme(simulate, network):
    X, truth = simulate(n_samples=200)
    X.iloc[:, :10] *= -1
    # Genes that follow the first program from not at all to fairly well.
    weak = np.random.default_rng(1).normal(size=(200, 100)) + np.outer(X["g20"], np.linspace(0, 0.4, 100))
    X = X.join(pd.DataFrame(weak, X.index).add_prefix("weak"))

    def least_kme(model):
        meta_genes = model.transform(X)
        kme = pd.concat([X[list(genes)].corrwith(meta_genes[name]) for name, genes in model.modules_.items()])
        return (kme.abs() if network == "unsigned" else kme).min()

    model = WGCNATransformer(3, network=network).fit(X)
    assert least_kme(WGCNATransformer(3, network=network, min_kme=0).fit(X)) < 0.25
    assert 0.3 <= least_kme(model) < 0.33
    assert model.labels_[10 : len(truth)].all()
    assert model.labels_[:10].all() == (network == "unsigned")


def test_min_kme_holds_for_the_measured_values_where_some_are_missing():
    rng = np.random.default_rng(0)
    X = np.repeat(rng.normal(size=(100, 3)), 100, axis=1) * rng.uniform(0.2, 1.5, 300) + rng.normal(size=(100, 300))
    X[rng.random(X.shape) < 0.15] = np.nan
    assert 0.3 <= WGCNATransformer(3).fit(X).genes_["kme"].abs().min() < 0.33
