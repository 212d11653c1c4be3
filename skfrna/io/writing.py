"""Write files whole or not at all, and tables that are safe to open in a spreadsheet."""

import os
import re
import shutil
import uuid
from numbers import Number
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa

from skfrna.io.source import FilePath

_FORMULA_MARKS = "-=+@\uff0d\uff1d\uff0b\uff20"
# A cell also starts after these marks if the spreadsheet is set to another separator.
_FORMULA_START = re.compile(rf"""(^|[;\t\r\n])(?=[\s"]*[{_FORMULA_MARKS}])""")
_QUOTED = frozenset(',"\r\n')
_PLAIN_NUMBER = re.compile(r"-[0-9]+(\.[0-9]+)?([eE][-+]?[0-9]+)?")


def write_atomically(content: bytes, path: FilePath) -> None:
    """Replace `path` by `content` in one step, so that a failure leaves the earlier file whole."""
    target = Path(path).expanduser().resolve()
    if not target.parent.is_dir():
        raise FileNotFoundError(f"Cannot write {path}: the folder {target.parent} does not exist.")
    if target.is_dir():
        raise IsADirectoryError(f"Cannot write {path}: it is a folder. Name a file.")
    draft = target.with_name(f".{uuid.uuid4().hex}.part")
    try:
        with draft.open("xb") as stream:
            if target.exists():
                shutil.copymode(target, draft)
            stream.write(content)
            stream.flush()
            os.fsync(stream.fileno())
        draft.replace(target)
    finally:
        draft.unlink(missing_ok=True)


def write_table(frame: pd.DataFrame | pd.Series, path: FilePath) -> None:
    """Write a table as UTF-8 CSV in which no text can become a spreadsheet formula.

    Text that starts with ``=``, ``+``, ``-`` or ``@``, in a cell, the index or the header, gets a leading
    apostrophe. Numbers stay numbers. The index is written unless it only counts the rows. The file is replaced
    in one step.

    Parameters
    ----------
    frame : DataFrame or Series
    path : path

    Examples
    --------
    >>> import tempfile
    >>> with tempfile.TemporaryDirectory() as folder:
    ...     write_table(pd.DataFrame({"name": ["=1+1"], "score": [-2.5]}), Path(folder, "table.csv"))
    ...     print(Path(folder, "table.csv").read_text(), end="")
    name,score
    '=1+1,-2.5
    """
    write_atomically(inert_csv(frame).encode(), path)


def inert_csv(frame: pd.DataFrame | pd.Series) -> str:
    """The text that `write_table` writes."""
    table = pd.DataFrame(frame)
    counts_rows = table.index.name is None and table.index.equals(pd.RangeIndex(len(table)))
    levels = [] if counts_rows else [table.index.get_level_values(i) for i in range(table.index.nlevels)]
    cells = np.empty((len(table), len(levels) + table.shape[1]), object)
    for position, level in enumerate(levels):
        cells[:, position] = _cells(level, level.dtype)
    kinds, dtypes = pd.factorize(table.dtypes.to_numpy())
    for kind, dtype in enumerate(dtypes):
        block = table if len(dtypes) == 1 else table.iloc[:, kinds == kind]
        cells[:, len(levels) + np.flatnonzero(kinds == kind)] = _cells(block, dtype)
    heading = pd.DataFrame(cells[:0, len(levels) :], _inert_labels(table.index[:0]), _inert_labels(table.columns))
    # pandas would inspect each digit for a reason to quote it. A lone empty cell is quoted, or its row is lost.
    rows = "".join([(",".join(row) or '""') + "\r\n" for row in zip(*cells.T.tolist(), strict=True)])
    return heading.to_csv(index=not counts_rows, lineterminator="\r\n") + rows


def _cells(values: pd.DataFrame | pd.Index, dtype: Any) -> np.ndarray:
    """The CSV text of `values`, which all have that `dtype`."""
    if dtype.kind == "f":
        floats = values.to_numpy(getattr(dtype, "numpy_dtype", dtype.type), na_value=np.nan).ravel()
        # Arrow has text for single and double precision only.
        floats = floats if floats.itemsize in (4, 8) else floats.astype(str).astype(float)
        return _float_texts(floats).reshape(values.shape)
    objects = values.astype(object).to_numpy().ravel()
    inert = objects if dtype.kind in "biu" else _inert_values(objects)
    texts = list(map(str, np.where(pd.isna(objects), "", inert).tolist()))
    joined = "".join(texts)
    if any(mark in joined for mark in _QUOTED):
        texts = [text if _QUOTED.isdisjoint(text) else '"' + text.replace('"', '""') + '"' for text in texts]
    return np.array(texts, object).reshape(values.shape)


def _float_texts(values: np.ndarray) -> np.ndarray:
    """The shortest text that gives each value back. Arrow finds it seven times faster than numpy."""
    texts = pa.array(values, from_pandas=True).cast(pa.string()).fill_null("").to_numpy(zero_copy_only=False)
    # Whole numbers keep their ".0", so that a column is read back as floats.
    whole = (values == np.floor(values)) & (np.abs(values) < 1e10)
    texts[whole] += ".0"
    return texts


def _inert(value: Any) -> Any:
    if isinstance(value, Number) or (pd.api.types.is_scalar(value) and pd.isna(value)):
        return value
    text = str(value)
    return text if _PLAIN_NUMBER.fullmatch(text) else _FORMULA_START.sub(r"\1'", text)


def _inert_values(values: np.ndarray) -> np.ndarray:
    # Names seldom hold any of these marks, and one search of them all tells.
    if pd.api.types.infer_dtype(values, skipna=False) == "string":
        joined = "\n".join(values)
        if not (any(mark in joined for mark in _FORMULA_MARKS) and _FORMULA_START.search(joined)):
            return values
    return np.fromiter(map(_inert, values), object, len(values))


def _inert_labels(labels: pd.Index) -> pd.Index:
    levels = [_inert_values(labels.get_level_values(i).to_numpy(object)) for i in range(labels.nlevels)]
    names = [_inert(name) for name in labels.names]
    if len(levels) > 1:
        return pd.MultiIndex.from_arrays([pd.Index(level, object) for level in levels], names=names)
    return pd.Index(levels[0], object, name=names[0])
