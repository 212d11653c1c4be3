"""Write files whole or not at all, and tables that are safe to open in a spreadsheet."""

import os
import re
import shutil
import uuid
from numbers import Number
from pathlib import Path
from typing import Any

import pandas as pd

from skfrna.io.source import FilePath

# A cell also starts after these marks if the spreadsheet is set to another separator.
_FORMULA_START = re.compile(r"""(^|[;\t\r\n])(?=[\s"]*[-=+@\uff0d\uff1d\uff0b\uff20])""")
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
    table = pd.DataFrame(frame).copy(deep=False)
    for position, dtype in enumerate(table.dtypes):
        if dtype.kind not in "biuf":
            table.isetitem(position, _inert_values(table.iloc[:, position]))
    counts_rows = table.index.name is None and table.index.equals(pd.RangeIndex(len(table)))
    table.index, table.columns = _inert_labels(table.index), _inert_labels(table.columns)
    # With this line end, the csv module quotes both kinds of line break.
    return table.to_csv(index=not counts_rows, lineterminator="\r\n")


def _inert(value: Any) -> Any:
    if isinstance(value, Number) or (pd.api.types.is_scalar(value) and pd.isna(value)):
        return value
    text = str(value)
    return text if _PLAIN_NUMBER.fullmatch(text) else _FORMULA_START.sub(r"\1'", text)


def _inert_values(values: pd.Series | pd.Index) -> Any:
    plain = values.tolist()
    # Names seldom hold any of these marks, and one search of them all tells.
    if pd.api.types.infer_dtype(plain, skipna=False) != "string" or _FORMULA_START.search("\n".join(plain)):
        plain = [_inert(value) for value in plain]
    return pd.array(plain, dtype=object)


def _inert_labels(labels: pd.Index) -> pd.Index:
    levels = [pd.Index(_inert_values(labels.get_level_values(i)), dtype=object) for i in range(labels.nlevels)]
    names = [_inert(name) for name in labels.names]
    return pd.MultiIndex.from_arrays(levels, names=names) if len(levels) > 1 else levels[0].rename(names[0])
