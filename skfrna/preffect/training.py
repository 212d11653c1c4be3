"""Train the networks through skorch, on data that stay on the device."""

import math
import traceback
from collections.abc import Iterator
from copy import copy, deepcopy
from typing import Any, NamedTuple

import torch
from skorch import NeuralNet
from skorch.callbacks import Callback, GradientNormClipping
from skorch.helper import predefined_split
from skorch.history import History
from torch import Tensor
from tqdm.auto import tqdm

from skfrna.preffect.network import Preffect, PreffectLoss

_VALIDATION_SHARE = 0.25
_N_STRANGERS = 8
# In nats per count: smaller gains are within the noise of the validation loss.
_LEAST_GAIN = 1e-3


class Training(NamedTuple):
    """The settings of the training run."""

    optimizer: Any
    lr: float
    weight_decay: float
    kl_weight: float
    batch_size: int | None
    max_epochs: int
    patience: int
    callbacks: list[Any]
    verbose: bool

    @classmethod
    def of(cls, imputer: Any) -> "Training":
        """From the parameters of a `PreffectImputer`."""
        given = cls(*(getattr(imputer, name) for name in cls._fields))
        return given._replace(optimizer=_optimizer_class(given.optimizer), callbacks=list(given.callbacks or []))


class HiddenCounts(torch.utils.data.Dataset):
    """Each tissue's network inputs and hidden counts, and the `rows` of them that belong to this set."""

    def __init__(self, inputs: list[dict[str, Tensor]], targets: list[Tensor], rows: Tensor) -> None:
        self.inputs, self.targets, self.rows = inputs, targets, rows

    def __len__(self) -> int:
        return len(self.rows)

    def __getitem__(self, index: Any) -> tuple[dict[str, Any], list[Tensor]]:
        rows = self.rows[index]
        tissues = [{name: values[rows] for name, values in tissue.items()} for tissue in self.inputs]
        return {"tissues": tissues}, [counts[rows] for counts in self.targets]


class Minibatches:
    """skorch's iterator. With a `generator` it shuffles, and adds the random numbers that a training step needs."""

    def __init__(
        self, dataset: HiddenCounts, batch_size: int, generator: Any = None, n_anchors: list[int] | None = None
    ) -> None:
        self.dataset, self.batch_size, self.generator, self.n_anchors = dataset, batch_size, generator, n_anchors

    def __iter__(self) -> Iterator[Any]:
        size, device = len(self.dataset), self.dataset.rows.device
        order = torch.arange(size) if self.generator is None else torch.randperm(size, generator=self.generator)
        # Equal parts, so that no step rests on a remainder of one sample.
        for index in order.to(device).tensor_split(math.ceil(size / self.batch_size)):
            inputs, targets = self.dataset[index]
            for rows, n_anchors in zip(inputs["tissues"], self.n_anchors or [], strict=False):
                rows["noise"] = torch.randn(rows["own"].shape, generator=self.generator).to(device)
                if "neighbours" in rows:
                    shape = (len(index), _N_STRANGERS)
                    rows["strangers"] = torch.randint(n_anchors, shape, generator=self.generator).to(device)
            yield inputs, targets


class KeepBest(Callback):
    """Stop when validation no longer improves, and restore the best weights, which may be those of the start."""

    def __init__(self, patience: int, validation: HiddenCounts) -> None:
        self.patience, self.validation = patience, validation

    def on_train_begin(self, net: NeuralNet, **kwargs: Any) -> None:
        batches = net.get_iterator(self.validation, training=False)
        losses = [float(net.validation_step(batch)["loss"]) * len(batch[1][0]) for batch in batches]
        self.start_loss_ = self.best_loss_ = sum(losses) / len(self.validation)
        self.best_epoch_, self.best_weights_ = 0, deepcopy(net.module_.state_dict())

    def on_batch_end(self, net: NeuralNet, training: bool, **kwargs: Any) -> None:
        step = net.history[-1, "batches", -1, "train_loss" if training else "valid_loss"]
        if not step < 1000 * (self.start_loss_ + 1):
            self._diverged(net, step)

    def on_epoch_end(self, net: NeuralNet, **kwargs: Any) -> None:
        epoch, loss = net.history[-1, "epoch"], net.history[-1, "valid_loss"]
        if loss > 3 * (self.start_loss_ + 1):
            self._diverged(net, loss)
        if loss < self.best_loss_ - _LEAST_GAIN:
            self.best_loss_, self.best_epoch_, self.best_weights_ = loss, epoch, deepcopy(net.module_.state_dict())
        elif epoch - self.best_epoch_ >= self.patience:
            raise KeyboardInterrupt

    def on_train_end(self, net: NeuralNet, **kwargs: Any) -> None:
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

    def on_epoch_end(self, net: NeuralNet, **kwargs: Any) -> None:
        self.bar.update()


def _optimizer_class(optimizer: Any) -> type:
    found = getattr(torch.optim, optimizer, None) if isinstance(optimizer, str) else optimizer
    if not (isinstance(found, type) and issubclass(found, torch.optim.Optimizer)):
        raise ValueError(f"optimizer must be an optimiser class or the name of one in torch.optim; got {optimizer!r}.")
    return found


def build_net(module: Preffect, training: Training, **settings: Any) -> NeuralNet:
    """An initialised skorch net around `module`."""
    batch_size = training.batch_size or max(64, len(module.tissues[0].anchors) // 32)
    decay = {"optimizer__weight_decay": training.weight_decay} if training.weight_decay else {}
    return NeuralNet(
        module,
        PreffectLoss,
        criterion__kl_weight=training.kl_weight,
        optimizer=training.optimizer,
        lr=training.lr,
        batch_size=batch_size,
        max_epochs=training.max_epochs,
        iterator_train=Minibatches,
        iterator_valid=Minibatches,
        iterator_valid__batch_size=max(batch_size, 256),
        device=module.tissues[0].loadings.device,
        verbose=0,
        callbacks__print_log=None,
        **decay,
        **settings,
    ).initialize()


def trained_net(module: Preffect, training: Training, history: list[dict[str, Any]]) -> NeuralNet:
    """The net as `train` left it."""
    net = build_net(module, training)
    net.history = History([epoch | {"batches": []} for epoch in history])
    return net


def train(
    module: Preffect, inputs: list[dict[str, Tensor]], targets: list[Tensor], training: Training, generator: Any
) -> tuple[list[dict[str, Any]], int]:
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
            callbacks=[GradientNormClipping(10.0), _Progress(bar), *callbacks, keep_best],
        )
        # NeuralNet.fit would take Ctrl-C for an early stop and return a half-trained model.
        net.notify("on_train_begin", X=dataset, y=None)
        try:
            net.fit_loop(dataset)
        except KeyboardInterrupt as stop:
            if not _raised_by_callback(stop):
                raise
        net.notify("on_train_end", X=dataset, y=None)
    history = [
        {name: value for name, value in epoch.items() if isinstance(value, bool | int | float | str)}
        for epoch in net.history
    ]
    return history, keep_best.best_epoch_


def _raised_by_callback(stop: KeyboardInterrupt) -> bool:
    """skorch's callbacks end training by raising KeyboardInterrupt themselves; a real one arrives anywhere."""
    frame = traceback.extract_tb(stop.__traceback__)[-1]
    return "KeyboardInterrupt" in frame.line if frame.line else frame.name.startswith("on_")
