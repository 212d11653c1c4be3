"""Train the networks through skorch, on data that stay on the device."""

import math
import signal
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from copy import copy, deepcopy
from dataclasses import replace
from types import FrameType

import torch
from skorch import NeuralNet
from skorch.callbacks import Callback, GradientNormClipping
from skorch.helper import predefined_split
from skorch.history import History
from torch import Tensor
from tqdm.auto import tqdm

from skfrna.preffect.fitted_model import Epoch, Model
from skfrna.preffect.vae.inputs import Inputs
from skfrna.preffect.vae.loss import PreffectLoss
from skfrna.preffect.vae.network import Preffect, as_tensors, build_module
from skfrna.preffect.vae.settings import Training, optimizer_class
from skfrna.runtime.devices import device_or_cpu, working_device
from skfrna.typing import FloatArray

Minibatch = tuple[dict[str, list[dict[str, Tensor]]], list[Tensor]]

# Even 60 samples then give the validation loss some thousands of counts.
_VALIDATION_SHARE = 0.25
# The random pairs that each row's edges are told from.
_N_NEGATIVES = 8
# In nats per count: smaller gains are within the noise of the validation loss.
_LEAST_GAIN = 1e-3
# A run has diverged when the loss of one step, or of a whole epoch, is this many times that at the start.
_WILD_STEP, _WILD_EPOCH = 1000, 3
# Steps have at least 64 samples, and an epoch has at most about 24, since each costs much the same whatever its size.
_LEAST_BATCH, _SAMPLES_PER_BATCH_ROW, _VALIDATION_BATCH = 64, 32, 256
# As in the paper's code.
_LONGEST_GRADIENT = 10.0


class HiddenCounts(torch.utils.data.Dataset):
    """Each tissue's network inputs and hidden counts, and the `rows` of them that belong to this set."""

    def __init__(self, inputs: list[dict[str, Tensor]], targets: list[Tensor], rows: Tensor) -> None:
        self.inputs, self.targets, self.rows = inputs, targets, rows

    def __len__(self) -> int:
        return len(self.rows)

    def __getitem__(self, index: Tensor) -> Minibatch:
        rows = self.rows[index]
        tissues = [{name: values[rows] for name, values in tissue.items()} for tissue in self.inputs]
        return {"tissues": tissues}, [counts[rows] for counts in self.targets]


class Minibatches:
    """skorch's iterator. With a `generator` it shuffles, and adds the random numbers that a training step needs."""

    def __init__(
        self,
        dataset: HiddenCounts,
        batch_size: int,
        generator: torch.Generator | None = None,
        n_anchors: list[int] | None = None,
    ) -> None:
        self.dataset, self.batch_size, self.generator, self.n_anchors = dataset, batch_size, generator, n_anchors

    def __iter__(self) -> Iterator[Minibatch]:
        size, device = len(self.dataset), self.dataset.rows.device
        order = torch.arange(size) if self.generator is None else torch.randperm(size, generator=self.generator)
        # Equal parts, so that no step rests on a remainder of one sample.
        for index in order.to(device).tensor_split(math.ceil(size / self.batch_size)):
            inputs, targets = self.dataset[index]
            for rows, n_anchors in zip(inputs["tissues"], self.n_anchors or [], strict=False):
                rows["noise"] = torch.randn(rows["own"].shape, generator=self.generator).to(device)
                if "neighbours" in rows:
                    shape = (len(index), _N_NEGATIVES)
                    rows["negatives"] = torch.randint(n_anchors, shape, generator=self.generator).to(device)
            yield inputs, targets


class KeepBest(Callback):
    """Stop when validation no longer improves, and restore the best weights, which may be those of the start."""

    def __init__(self, patience: int, validation: HiddenCounts) -> None:
        self.patience, self.validation = patience, validation

    def on_train_begin(self, net: NeuralNet, **kwargs: object) -> None:
        batches = net.get_iterator(self.validation, training=False)
        losses = [float(net.validation_step(batch)["loss"]) * len(batch[1][0]) for batch in batches]
        self.start_loss_ = self.best_loss_ = sum(losses) / len(self.validation)
        self.best_epoch_, self.best_weights_ = 0, deepcopy(net.module_.state_dict())

    def on_batch_end(self, net: NeuralNet, training: bool, **kwargs: object) -> None:
        step = net.history[-1, "batches", -1, "train_loss" if training else "valid_loss"]
        if not step < _WILD_STEP * (self.start_loss_ + 1):
            self._diverged(net, step)

    def on_epoch_end(self, net: NeuralNet, **kwargs: object) -> None:
        epoch, loss = net.history[-1, "epoch"], net.history[-1, "valid_loss"]
        if loss > _WILD_EPOCH * (self.start_loss_ + 1):
            self._diverged(net, loss)
        if loss < self.best_loss_ - _LEAST_GAIN:
            self.best_loss_, self.best_epoch_, self.best_weights_ = loss, epoch, deepcopy(net.module_.state_dict())
        elif epoch - self.best_epoch_ >= self.patience:
            raise KeyboardInterrupt

    def on_train_end(self, net: NeuralNet, **kwargs: object) -> None:
        # The edge decoder takes no part in the validation loss, so its latest weights are its best.
        counts_only = {name: weights for name, weights in self.best_weights_.items() if ".edges." not in name}
        net.module_.load_state_dict(counts_only, strict=False)

    def _diverged(self, net: NeuralNet, loss: float) -> None:
        raise ValueError(
            f"Training diverged in epoch {len(net.history)}: the loss went from {self.start_loss_:.3g} to {loss:.3g} "
            f"at the learning rate lr={net.lr:g}. Lower it."
        )


class _Progress(Callback):
    def __init__(self, bar: tqdm) -> None:
        self.bar = bar

    def on_epoch_end(self, net: NeuralNet, **kwargs: object) -> None:
        self.bar.update()


def build_net(module: Preffect, training: Training, **settings: object) -> NeuralNet:
    """An initialised skorch net around `module`."""
    batch_size = training.batch_size or max(_LEAST_BATCH, len(module.tissues[0].anchors) // _SAMPLES_PER_BATCH_ROW)
    decay = {"optimizer__weight_decay": training.weight_decay} if training.weight_decay else {}
    return NeuralNet(
        module,
        PreffectLoss,
        criterion__kl_weight=training.kl_weight,
        optimizer=optimizer_class(training.optimizer),
        lr=training.lr,
        batch_size=batch_size,
        max_epochs=training.max_epochs,
        iterator_train=Minibatches,
        iterator_valid=Minibatches,
        iterator_valid__batch_size=max(batch_size, _VALIDATION_BATCH),
        device=module.tissues[0].loadings.device,
        verbose=0,
        callbacks__print_log=None,
        **decay,
        **settings,
    ).initialize()


def trained_net(model: Model, training: Training) -> NeuralNet:
    """The net as training left it."""
    net = build_net(build_module(model, device_or_cpu(training.device), torch.float32), training)
    net.history = History([{**epoch, "batches": []} for epoch in model.history])
    return net


def train_networks(
    model: Model, inputs: list[Inputs], hidden: list[FloatArray], training: Training, seed: int
) -> Model:
    """`model` with its networks trained to predict each tissue's `hidden` counts from its `inputs`."""
    device, generator = working_device(training.device), torch.Generator().manual_seed(seed)
    module = build_module(model, device, torch.float32, seed)
    tensors = [as_tensors(each, device, torch.float32) for each in inputs]
    if model.weights is None:
        _start_edge_decoders(module, tensors, generator)
    targets = [torch.tensor(counts, device=device) for counts in hidden]
    with torch.enable_grad():
        history, best_epoch = _train(module, tensors, targets, training, generator)
    weights = {name: values.cpu().numpy() for name, values in module.state_dict().items()}
    return replace(model, weights=weights, history=history, best_epoch=best_epoch)


def _train(
    module: Preffect,
    inputs: list[dict[str, Tensor]],
    targets: list[Tensor],
    training: Training,
    generator: torch.Generator,
) -> tuple[list[Epoch], int]:
    """Train `module` in place. Returns the history by epoch, and the epoch whose weights were kept."""
    scored = torch.stack([~counts.isnan().all(1) for counts in targets]).cpu()
    order = torch.randperm(scored.shape[1], generator=generator)
    # The first tissue is the one whose counts are returned, so it alone decides when to stop.
    checked = order[scored[0, order]][: math.ceil(_VALIDATION_SHARE * int(scored[0].sum()))]
    trained = order[scored.any(0)[order] & ~torch.isin(order, checked)]
    if not (len(checked) and len(trained)):
        return [], 0
    validation = HiddenCounts(inputs[:1], targets[:1], checked.to(targets[0].device))
    dataset = HiddenCounts(inputs, targets, trained.to(targets[0].device))
    keep_best = KeepBest(training.patience, validation)
    # skorch writes to its callbacks, and an estimator's parameters must stay as they were given.
    callbacks = [(each[0], copy(each[1])) if isinstance(each, tuple) else copy(each) for each in training.callbacks]
    with tqdm(desc="PreffectImputer", total=training.max_epochs, unit="epoch", disable=not training.verbose) as bar:
        net = build_net(
            module,
            training,
            train_split=predefined_split(validation),
            iterator_train__generator=generator,
            iterator_train__n_anchors=[len(tissue.anchors) for tissue in module.tissues],
            callbacks=[GradientNormClipping(_LONGEST_GRADIENT), _Progress(bar), *callbacks, keep_best],
        )
        # NeuralNet.fit would take Ctrl-C for an early stop and return a half-trained model.
        net.notify("on_train_begin", X=dataset, y=None)
        with _until_a_callback_stops():
            net.fit_loop(dataset)
        net.notify("on_train_end", X=dataset, y=None)
    history = [
        {name: value for name, value in epoch.items() if isinstance(value, bool | int | float | str)}
        for epoch in net.history
    ]
    return history, keep_best.best_epoch_


@contextmanager
def _until_a_callback_stops() -> Iterator[None]:
    """skorch's callbacks end training by raising KeyboardInterrupt. Only one that a signal caused goes further."""
    handler = signal.getsignal(signal.SIGINT)
    signals = []

    def note(number: int, frame: FrameType | None) -> None:
        signals.append(number)
        if callable(handler):
            handler(number, frame)

    # Signals reach no other thread.
    listening = callable(handler) and threading.current_thread() is threading.main_thread()
    if listening:
        signal.signal(signal.SIGINT, note)
    try:
        yield
    except KeyboardInterrupt:
        if signals:
            raise
    finally:
        if listening:
            signal.signal(signal.SIGINT, handler)


def _start_edge_decoders(module: Preffect, inputs: list[dict[str, Tensor]], generator: torch.Generator) -> None:
    for network, rows in zip(module.tissues, inputs, strict=True):
        if not (network.has_graph and rows["strengths"].any()):
            continue
        joined = rows["strengths"] > 0
        own, neighbours = rows["own"][joined.nonzero()[:, 0]], rows["neighbours"][joined]
        negatives = torch.randint(len(network.anchors), neighbours.shape, generator=generator).to(own.device)
        near, far = ((own - network.anchors[ends]) / network.unit for ends in (neighbours, negatives))
        network.edges.start_from(near, far)
