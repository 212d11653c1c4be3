"""The `device` parameter. torch is imported only once a device is asked for."""

import logging
from typing import TYPE_CHECKING, TypeAlias

from skfrna.exceptions import InputError, Option

if TYPE_CHECKING:
    import torch

Device: TypeAlias = "str | int | torch.device"


def working_device(device: Device, dtype: str = "float64") -> "torch.device":
    """The torch device that `device` names; a `ValueError` if it is absent or cannot compute in `dtype`."""
    import torch

    if isinstance(device, str) and device == "auto":
        return device_or_cpu("cuda") if torch.cuda.is_available() else torch.device("cpu")
    try:
        found = torch.device(device)
        torch.ones(1, dtype=getattr(torch, dtype), device=found).lgamma().cpu()
    except (RuntimeError, AssertionError, TypeError, ImportError) as error:
        reason = str(error).splitlines()[0]
        raise InputError(
            Option("device", str(device)),
            f" is absent from this machine, or cannot compute in {dtype}: {reason:.200}. Use ",
            Option("device", "cpu"),
            ".",
        ) from error
    return found


def device_or_cpu(device: Device) -> "torch.device":
    """Like `working_device`, but one that fails gives way to the CPU, with a warning in the log."""
    try:
        return working_device(device)
    except InputError as error:
        reason = str(error.__cause__).splitlines()[0]
        logging.getLogger("skfrna").warning("The model will run on the CPU, since %s failed: %.200s", device, reason)
        return working_device("cpu")
