"""Write files whole or not at all, and tables that are safe to open in a spreadsheet."""

import os
import re
import shutil
import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache
from numbers import Number
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.csv

from skfrna.cohort import sample_ids
from skfrna.cohort.names import refuse_duplicates
from skfrna.exceptions import InputError
from skfrna.io.h5ad import import_anndata, to_anndata
from skfrna.typing import FilePath

_FORMULA_MARKS = "-=+@\uff0d\uff1d\uff0b\uff20"
# A cell also starts after these marks if the spreadsheet is set to another separator.
_FORMULA_START = re.compile(rf"""(^|[;\t\r\n])(?=[\s"]*[{_FORMULA_MARKS}])""")
_PLAIN_NUMBER = re.compile(r"-[0-9]+(\.[0-9]+)?([eE][-+]?[0-9]+)?")
_SEPARATORS = {".csv": ",", ".tsv": "\t", ".txt": "\t"}


def _target(path: FilePath) -> Path:
    target = Path(path).expanduser().resolve()
    if not target.parent.is_dir():
        raise FileNotFoundError(f"Cannot write {path}: the folder {target.parent} does not exist.")
    if target.is_dir():
        raise IsADirectoryError(f"Cannot write {path}: it is a folder. Name a file.")
    return target


@contextmanager
def _replacing(path: FilePath) -> Iterator[Path]:
    """A draft to write, which then replaces `path` in one step, so that a failure leaves the earlier file whole."""
    target = _target(path)
    draft = target.with_name(f".{uuid.uuid4().hex}.part")
    try:
        with draft.open("xb") as stream:
            if target.exists():
                shutil.copymode(target, draft)
            yield draft
            os.fsync(stream.fileno())
        draft.replace(target)
    finally:
        draft.unlink(missing_ok=True)


def write_atomically(content: bytes, path: FilePath) -> None:
    """Replace `path` by `content` in one step."""
    with _replacing(path) as draft:
        draft.write_bytes(content)


def check_expression_path(path: FilePath) -> str:
    """The suffix by which `write_expression` writes `path`. A long job can ask first, to fail early."""
    name = Path(path).name.lower()
    suffix = Path(name.removesuffix(".gz")).suffix
    if suffix not in _SEPARATORS and not name.endswith(".h5ad"):
        raise InputError(
            f"Cannot write {path}: its name must end in .csv, .tsv or .txt (each also with .gz), or .h5ad."
        )
    if suffix == ".h5ad":
        import_anndata()
    _target(path)
    return suffix


def write_expression(X: pd.DataFrame, path: FilePath) -> None:
    """Write a cohort as a plain genes × samples table, which R reads as it is, or as h5ad.

    A table has one header row, of ``gene`` and the sample ids, and no annotations. Its names stay text in a
    spreadsheet, as in :func:`write_table`. An h5ad file has the annotations in ``obs``. The file is replaced in
    one step.

    Parameters
    ----------
    X : DataFrame of shape (n_samples, n_genes)
    path : path
        Ending in ``.csv``, ``.tsv`` or ``.txt``, each also with ``.gz``, or in ``.h5ad``.

    Examples
    --------
    >>> import tempfile
    >>> with tempfile.TemporaryDirectory() as folder:
    ...     write_expression(pd.DataFrame({"ESR1": [5, 9.5]}, index=["a", "b"]), Path(folder, "counts.csv"))
    ...     print(Path(folder, "counts.csv").read_text(), end="")
    "gene","a","b"
    "ESR1",5,9.5
    """
    suffix = check_expression_path(path)
    if not isinstance(X, pd.DataFrame):
        raise InputError(f"write_expression needs the names of a DataFrame, not {type(X).__name__}.")
    refuse_duplicates(sample_ids(X), "sample ids")
    refuse_duplicates(X.columns, "genes")
    with _replacing(path) as draft:
        if suffix == ".h5ad":
            to_anndata(X).write_h5ad(draft)
            return
        compression = "gzip" if str(path).lower().endswith(".gz") else None
        # Arrow, because pandas takes half a minute over a cohort's 30 million numbers.
        with pa.output_stream(draft, compression) as stream:
            pyarrow.csv.write_csv(_genes_by_samples(X), stream, pyarrow.csv.WriteOptions(delimiter=_SEPARATORS[suffix]))


def _genes_by_samples(X: pd.DataFrame) -> pa.Table:
    values = X.to_numpy()
    values = values if values.dtype in (np.float32, np.int32, np.int64) else X.to_numpy(float, na_value=np.nan)
    genes, samples = ([_inert(str(name)) for name in names] for names in (X.columns, sample_ids(X)))
    columns = [pa.array(row, from_pandas=True) for row in values]
    return pa.table([pa.array(genes, pa.string()), *columns], ["gene", *samples])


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
    counts_rows = table.index.name is None and table.index.equals(pd.RangeIndex(len(table)))
    for position, dtype in enumerate(table.dtypes):
        if dtype.kind not in "biuf":
            table.isetitem(position, pd.Series(_inert_values(table.iloc[:, position]), table.index, object))
    table.index, table.columns = _inert_labels(table.index), _inert_labels(table.columns)
    return table.to_csv(index=not counts_rows, lineterminator="\r\n")


def _inert(value: object) -> object:
    if isinstance(value, Number) or (pd.api.types.is_scalar(value) and pd.isna(value)):
        return value
    text = str(value)
    return text if _PLAIN_NUMBER.fullmatch(text) else _FORMULA_START.sub(r"\1'", text)


def _inert_values(values: pd.Series | pd.Index) -> list[object]:
    # A long table repeats its texts.
    inert_text = cache(_inert)
    return [inert_text(value) if type(value) is str else _inert(value) for value in values.astype(object)]


def _inert_labels(labels: pd.Index) -> pd.Index:
    names = [_inert(name) for name in labels.names]
    if not isinstance(labels, pd.MultiIndex):
        return pd.Index(_inert_values(labels), object, name=names[0], tupleize_cols=False)
    # By level, since a long table repeats its genes and groups.
    levels = [_inert_values(level) for level in labels.levels]
    return pd.MultiIndex(levels, labels.codes, names=names, verify_integrity=False)
