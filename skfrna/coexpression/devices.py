"""The tiles of the squared adjacency matrix, nearly all of a large network's time, by NumPy or on a torch device."""

import logging
from collections.abc import Callable
from functools import partial
from typing import TYPE_CHECKING, TypeAlias

from skfrna.coexpression.tiles import upper_tiles
from skfrna.runtime.devices import working_device
from skfrna.typing import FloatArray

if TYPE_CHECKING:
    import torch

TileProduct: TypeAlias = Callable[[slice, slice], FloatArray]


def tile_products(adjacency: FloatArray, device: "torch.device | None") -> TileProduct:
    """A function from the rows and columns of an upper tile to that tile of the square of `adjacency`.

    Only the upper tiles of `adjacency` are read, so the lower ones may be written meanwhile.
    """
    return partial(_product, adjacency) if device is None else _products_on(device, adjacency)


def device_with_room(device: "torch.device | None", n_genes: int, *, may_fall_back: bool) -> "torch.device | None":
    """`device`, if a network of `n_genes` fits in its free memory; otherwise an error, or NumPy if `may_fall_back`."""
    if device is None or device.type != "cuda":
        return device
    import torch

    # The matrix, and a tenth more for the tiles. What torch has cached is free to it.
    needed = 4.4 * n_genes**2
    free = torch.cuda.mem_get_info(device)[0] + torch.cuda.memory_reserved(device) - torch.cuda.memory_allocated(device)
    if needed <= free:
        return device
    shortage = f"A network of {n_genes} genes needs {needed / 1e9:.1f} GB, and {device} has {free / 1e9:.1f} GB free."
    if not may_fall_back:
        raise MemoryError(f"{shortage} Use device=None, or keep fewer genes.")
    logging.getLogger("skfrna").warning("%s It is built on the CPU.", shortage)
    return None


def find_device(name: "str | torch.device | None") -> "torch.device | None":
    """The torch device that `name` stands for. None stands for NumPy, and so does "auto" without a GPU."""
    if name is None:
        return None
    device = working_device(name, "float32")
    return None if name == "auto" and device.type == "cpu" else device


def _product(upper: FloatArray, rows: slice, columns: slice) -> FloatArray:
    before, between, after = slice(rows.start), slice(rows.start, columns.start), slice(columns.start, None)
    shared = upper[rows, after] @ upper[columns, after].T
    if rows.start:
        shared += upper[before, rows].T @ upper[before, columns]
    if rows != columns:
        shared += upper[rows, between] @ upper[between, columns]
    return shared


def _products_on(device: "torch.device", upper: FloatArray) -> TileProduct:
    import torch

    whole = torch.empty(upper.shape, dtype=torch.float32, device=device)
    for rows, columns in upper_tiles(len(upper)):
        tile = torch.from_numpy(upper[rows, columns]).to(device)
        whole[rows, columns], whole[columns, rows] = tile, tile.T
    return lambda rows, columns: (whole[rows] @ whole[columns].T).cpu().numpy()
