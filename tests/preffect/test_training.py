import signal
from copy import deepcopy

import numpy as np
import pytest
import torch
from skorch import NeuralNet
from skorch.callbacks import Callback, Checkpoint, EarlyStopping

from skfrna import PreffectImputer
from skfrna.datasets import make_nb_counts, make_subtype_cohort
from skfrna.runtime.devices import working_device


@pytest.mark.parametrize("shape", [(1000, 50), (100, 1500)])
def test_the_networks_learn_what_the_linear_path_misses(shape, log_error):
    cohort = make_subtype_cohort(*shape, theta=1, random_state=0)
    linear, full = (
        PreffectImputer(output="expected", max_epochs=epochs, random_state=0).fit(cohort.counts)
        for epochs in (0, "auto")
    )
    assert full.best_epoch_ > 0 and linear.history_.empty
    assert log_error(full.transform(cohort.counts), cohort.rates) < 0.95 * log_error(
        linear.transform(cohort.counts), cohort.rates
    )


def test_the_net_is_rebuilt_with_its_weights_and_history(fitted):
    net = fitted.net_
    assert type(net) is NeuralNet
    assert net.history[:, "valid_loss"] == fitted.history_.valid_loss.tolist()
    assert len(fitted.history_) == fitted.best_epoch_ + fitted.patience
    for name, weights in net.module_.state_dict().items():
        np.testing.assert_array_equal(weights, fitted.state_.weights[name])


def test_callbacks_optimiser_and_checkpoints(study, tmp_path):
    seen = []

    class Spy(Callback):
        def on_epoch_end(self, net, **kwargs):
            seen.append((type(net.optimizer_), net.optimizer_.param_groups[0]["lr"]))

    checkpoint = Checkpoint(dirname=tmp_path)
    model = PreffectImputer(callbacks=[Spy(), checkpoint, ("stop", EarlyStopping(patience=2, threshold=0.5))])
    model.set_params(optimizer=torch.optim.SGD, lr=0.03).fit(study.counts)
    assert seen == [(torch.optim.SGD, 0.03)] * 3
    net = model.net_
    net.load_params(checkpoint=checkpoint)
    saved = torch.load(tmp_path / "params.pt")
    assert all(torch.equal(saved[name], weights) for name, weights in net.module_.state_dict().items())


def test_ctrl_c_is_not_taken_for_an_early_stop(study):
    class Interrupt(Callback):
        def on_epoch_end(self, net, **kwargs):
            signal.raise_signal(signal.SIGINT)

    # A process that was started in the background ignores the signal.
    before = signal.signal(signal.SIGINT, signal.default_int_handler)
    with pytest.raises(KeyboardInterrupt):
        PreffectImputer(callbacks=[Interrupt()]).fit(study.counts)
    assert signal.signal(signal.SIGINT, before) is signal.default_int_handler


@pytest.mark.parametrize("n_samples", [129, 172])
def test_no_minibatch_is_left_with_one_sample(n_samples):
    counts = make_nb_counts(n_samples, 30, random_state=0).counts
    model = PreffectImputer(batch_size=128, max_epochs=2, output="imputed").fit(counts)
    np.testing.assert_array_equal(model.transform(counts), counts)
    assert np.isfinite(model.history_[["train_loss", "valid_loss"]]).all(axis=None)


@pytest.mark.parametrize("seed", range(3))
def test_a_deep_network_stays_finite_and_an_absurd_rate_is_reported(seed, study):
    model = PreffectImputer(n_layers=4, lr=0.01, max_epochs=20, random_state=seed)
    assert np.isfinite(model.fit_transform(study.counts[:60])).all(axis=None)
    with pytest.raises(ValueError, match=r"diverged in epoch [12]\b.*lr=1000"):
        model.set_params(lr=1000).fit(study.counts[:60])
    assert not hasattr(model, "theta_")


def test_a_fit_is_silent_and_leaves_the_global_generators_alone(study, capsys):
    torch_state, numpy_state = torch.get_rng_state(), np.random.get_state()[1].copy()  # noqa: NPY002
    PreffectImputer(random_state=0, max_epochs=2, graph="knn").fit_transform(study.counts)
    assert torch.equal(torch.get_rng_state(), torch_state)
    np.testing.assert_array_equal(np.random.get_state()[1], numpy_state)  # noqa: NPY002
    assert capsys.readouterr() == ("", "")
    PreffectImputer(max_epochs=2, verbose=True).fit(study.counts)
    assert "PreffectImputer" in capsys.readouterr().err


def test_a_model_whose_device_is_gone_runs_on_the_cpu(fitted, study):
    moved = deepcopy(fitted).set_params(device="cuda:99")
    np.testing.assert_array_equal(moved.transform(study.X), fitted.transform(study.X))


def test_the_model_is_chosen_by_name(study):
    counts = study.counts[:40].iloc[:, :40]
    networks = PreffectImputer(model="vae", patience=1, random_state=0).fit(counts)
    plain = PreffectImputer(model="linear", max_epochs=5, random_state=0).fit(counts)
    assert (networks.model_, plain.model_) == ("vae", "linear")
    assert len(networks.history_) > 0 and plain.history_.empty


@pytest.mark.parametrize(
    ("params", "message"),
    [
        ({"model": "linear", "graph": "knn"}, "Only the networks use a graph"),
        ({"model": "vae", "max_epochs": 0}, "trains the networks"),
        ({"model": "VAE"}, "model must be"),
    ],
)
def test_a_model_that_cannot_be_is_refused(params, message, study):
    with pytest.raises(ValueError, match=message):
        PreffectImputer(**params).fit(study.counts)


@pytest.mark.skipif(torch.cuda.is_available(), reason="needs a machine without CUDA")
def test_a_device_that_fails_is_an_error_or_a_logged_fallback(fitted, study, caplog, monkeypatch):
    with pytest.raises(ValueError, match="absent from this machine"):
        PreffectImputer(device="cuda").fit(study.counts)
    moved = deepcopy(fitted).set_params(device="cuda")
    assert moved.transform(study.X[:3]).equals(fitted.transform(study.X[:3]))
    assert "run on the CPU, since cuda failed" in caplog.text
    caplog.clear()
    monkeypatch.setattr(torch.cuda, "is_available", lambda: True)
    assert working_device("auto").type == "cpu" and "run on the CPU" in caplog.text
