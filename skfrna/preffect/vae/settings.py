"""How the networks are trained, and whether they are."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, Literal, NamedTuple, TypeAlias

from skfrna.preffect.fitted_model import Model
from skfrna.preffect.holdout import Split
from skfrna.preffect.vae.underfitting import underfits
from skfrna.runtime.devices import Device, working_device

if TYPE_CHECKING:
    import torch
    from skorch.callbacks import Callback

ModelName: TypeAlias = Literal["auto", "linear", "vae"]
Optimizer: TypeAlias = "str | type[torch.optim.Optimizer]"
Callbacks: TypeAlias = "Sequence[Callback | tuple[str, Callback]]"

# Early stopping ends nearly every run well before.
_USUAL_EPOCHS = 200


class Training(NamedTuple):
    """The settings of the training run."""

    model: ModelName
    optimizer: Optimizer
    lr: float
    weight_decay: float
    kl_weight: float
    batch_size: int | None
    max_epochs: int | Literal["auto"]
    patience: int
    callbacks: Callbacks
    device: Device
    verbose: bool

    def for_model(self, model: Model, split: Split) -> "Training":
        """These settings, with a number for `max_epochs`. `split` is the first tissue's."""
        if self.max_epochs != "auto" or self.model == "linear":
            return self
        needed = self.model == "vae" or has_context(model) or bool(self.callbacks) or model.weights is not None
        wanted = needed or underfits(model.tissues[0].linear, split)
        return self._replace(max_epochs=_USUAL_EPOCHS if wanted else 0)


def has_context(model: Model) -> bool:
    """Whether the model has a graph or several tissues, which only the networks can use."""
    return len(model.tissues) > 1 or any(model.structure.graph)


def check_training(training: Training) -> None:
    """Raise a `ValueError` for an optimiser or a device that is not there. The defaults need no import to tell."""
    if training.optimizer != "Adam":
        optimizer_class(training.optimizer)
    if training.device not in ("auto", "cpu"):
        working_device(training.device)


def optimizer_class(optimizer: Optimizer) -> type:
    """The class that `optimizer` is or names."""
    import torch

    found = getattr(torch.optim, optimizer, None) if isinstance(optimizer, str) else optimizer
    if not (isinstance(found, type) and issubclass(found, torch.optim.Optimizer)):
        raise ValueError(f"optimizer must be an optimiser class or the name of one in torch.optim; got {optimizer!r}.")
    return found
