import numpy as np
import pytest
import torch

from skfrna import WGCNATransformer
from skfrna.coexpression.devices import device_with_room

needs_gpu = pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a CUDA device")


@pytest.fixture
def full_gpu(monkeypatch):
    monkeypatch.setattr(torch.cuda, "mem_get_info", lambda device: (1000, 10**9))
    monkeypatch.setattr(torch.cuda, "memory_reserved", lambda device: 0)
    monkeypatch.setattr(torch.cuda, "memory_allocated", lambda device: 0)
    monkeypatch.setattr("skfrna.coexpression.transformer.find_device", lambda name: name and torch.device("cuda"))


@pytest.mark.usefixtures("full_gpu")
def test_a_full_gpu_is_an_error_if_named_and_a_logged_fallback_if_not(simulate, caplog):
    X, _ = simulate()
    with pytest.raises(MemoryError, match=r"160 genes needs .* cuda has"):
        WGCNATransformer(device="cuda").fit(X)
    np.testing.assert_array_equal(WGCNATransformer(device="auto").fit(X).labels_, WGCNATransformer().fit(X).labels_)
    assert "built on the CPU" in caplog.text


@needs_gpu
def test_cuda_gives_the_cpus_modules_and_refuses_what_it_cannot_hold(simulate):
    X, _ = simulate(sizes=(900, 600, 300))
    plain, on_gpu = WGCNATransformer().fit(X), WGCNATransformer(device="cuda").fit(X)
    np.testing.assert_array_equal(on_gpu.labels_, plain.labels_)
    np.testing.assert_allclose(on_gpu.linkage_[:, 2], plain.linkage_[:, 2], atol=1e-5)
    with pytest.raises(MemoryError, match="GB free"):
        device_with_room(torch.device("cuda"), 10**6, may_fall_back=False)


@pytest.mark.skipif(torch.cuda.is_available(), reason="needs a machine without CUDA")
def test_a_broken_gpu_that_was_not_named_is_a_logged_fallback(simulate, caplog, monkeypatch):
    X, _ = simulate()
    monkeypatch.setattr(torch.cuda, "is_available", lambda: True)
    np.testing.assert_array_equal(WGCNATransformer(device="auto").fit(X).labels_, WGCNATransformer().fit(X).labels_)
    assert "run on the CPU, since cuda failed" in caplog.text
