import os
import pickle
import subprocess
import sys
from copy import deepcopy

import numpy as np
import pytest
import torch
from sklearn.pipeline import make_pipeline
from skorch.callbacks import Callback

from skfrna import CountNormalizer, PreffectImputer, adapt
from skfrna.datasets import make_matched_tissues

pytestmark = pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a CUDA device")


@pytest.mark.parametrize(
    "params",
    [
        {},
        {"likelihood": "zinb", "library_size": "observed"},
        {"graph": "knn", "preserve": "subtype"},
        {"reference": "run1"},
    ],
)
def test_cuda_learns_what_the_cpu_does(params, study, log_error):
    on_cpu, on_cuda = (
        PreffectImputer(batch="batch", device=device, model="vae", random_state=0, **params).fit(study.X)
        for device in ("cpu", "cuda")
    )
    assert log_error(on_cuda.transform(study.X), on_cpu.transform(study.X)) < 0.02
    assert on_cuda.score(study.X) == pytest.approx(on_cpu.score(study.X), abs=0.02)
    assert np.isfinite(on_cuda.sample(study.X)).all() and on_cuda.model_ == "vae"
    np.testing.assert_allclose(on_cuda.sample_quality(study.X), on_cpu.sample_quality(study.X), atol=0.1)


def test_a_gpu_that_is_not_there_is_an_error_in_fit_and_a_logged_fallback_later(fitted, study, caplog):
    absent = f"cuda:{torch.cuda.device_count()}"
    with pytest.raises(ValueError, match="absent from this machine"):
        PreffectImputer(device=absent).fit(study.counts)
    np.testing.assert_array_equal(
        deepcopy(fitted).set_params(device=absent).transform(study.X), fitted.transform(study.X)
    )
    assert "run on the CPU" in caplog.text


def test_auto_trains_on_the_gpu_with_the_data_there(study):
    devices = set()

    class Spy(Callback):
        def on_batch_begin(self, net, batch, **kwargs):
            devices.update(each.device.type for each in [*batch[0]["tissues"][0].values(), *batch[1]])

    state = torch.cuda.get_rng_state()
    PreffectImputer(callbacks=[Spy()], graph="knn", max_epochs=2).fit(study.counts)
    assert devices == {"cuda"} and torch.equal(torch.cuda.get_rng_state(), state)


def test_tissues_graphs_transfer_and_adapt_run_on_cuda(study):
    cohort = make_matched_tissues(200, random_state=0)
    subtype = cohort.clinical.subtype
    graph = subtype.apply(lambda own: subtype == own)
    model = PreffectImputer(tissues=cohort.tissues, graph=graph, device="cuda", warm_start=True, output="latent")
    model.fit(cohort.counts[:150]).fit(cohort.counts[150:])
    results = [method(cohort.counts) for method in (model.transform, model.reconstruct_graph)]
    model.set_params(device="cpu")
    for result, method in zip(results, (model.transform, model.reconstruct_graph), strict=True):
        np.testing.assert_allclose(result, method(cohort.counts), atol=1e-5)
    new = (study.clinical.batch == "run3").to_numpy()
    adapted = adapt(PreffectImputer(batch="batch", device="cuda", max_epochs=5).fit(study.X[~new]), study.X[new])
    assert np.isfinite(adapted.transform(study.X)).all(axis=None)


def test_a_pipeline_pickled_on_the_gpu_loads_without_one(study, tmp_path):
    model = make_pipeline(PreffectImputer(batch="batch", graph="knn", device="cuda"), CountNormalizer()).fit(study.X)
    (tmp_path / "job").write_bytes(pickle.dumps((model, study.X)))
    code = (
        "import pickle, numpy, torch; assert not torch.cuda.is_available(); "
        "model, X = pickle.load(open('job', 'rb')); model[0].net_; numpy.save('result', model.transform(X))"
    )
    subprocess.run(
        [sys.executable, "-c", code], cwd=tmp_path, env=os.environ | {"CUDA_VISIBLE_DEVICES": ""}, check=True
    )
    np.testing.assert_allclose(np.load(tmp_path / "result.npy"), model.transform(study.X), atol=1e-6)
