"""The `device` parameter."""

from typing import Any

import torch


def training_device(device: Any) -> torch.device:
    """The torch device that `device` names; a `ValueError` if it is absent or cannot do the work."""
    if isinstance(device, str) and device == "auto":
        return torch.device("cuda" if torch.cuda.is_available() else "cpu")
    try:
        found = torch.device(device)
        if found.type != "cpu":
            torch.linalg.eigh(torch.eye(2, dtype=torch.float64, device=found)).eigenvalues.cpu()
    except (RuntimeError, AssertionError, TypeError, ImportError) as error:
        raise ValueError(
            f"device={device!r} is absent from this machine, or lacks linear algebra in double precision: "
            f'{str(error).splitlines()[0][:200]}. Use device="auto" or "cpu".'
        ) from error
    return found


def inference_device(device: Any) -> torch.device:
    """Like `training_device`, but a model that has left its accelerator behind runs on the CPU."""
    try:
        return training_device(device)
    except ValueError:
        return torch.device("cpu")
