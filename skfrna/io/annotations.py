"""Read a clinical sheet."""

from collections.abc import Iterable

import pandas as pd

from skfrna.cohort.names import as_names, first_few
from skfrna.cohort.validation import check_choice
from skfrna.io.clinical import ClinicalSheet, read_sheet
from skfrna.io.column_types import CellOptions, typed_columns
from skfrna.io.links import Keys, next_link
from skfrna.io.numbers import DecimalMark, is_number
from skfrna.io.source import reading, refuse_undecoded
from skfrna.io.vocabulary import is_summary, tidy_names
from skfrna.typing import FilePath


def read_annotations(
    path: FilePath,
    *,
    sample_column: str | None = None,
    samples: Iterable[object] | None = None,
    columns: Iterable[str] | None = None,
    optional_columns: Iterable[str] = (),
    text_columns: Iterable[str] = (),
    decimal: DecimalMark | None = None,
    sheet: str | None = None,
) -> pd.DataFrame:
    """Read a clinical sheet: CSV, TSV, their gzip forms, Excel, Parquet, an h5ad's ``obs`` or GEO's traits.

    The column names that you pass match in any case. A sample may have several rows, as in the GDC's table, if they
    agree in the columns that are read. The cells are read by these rules:

    - Empty cells, ``NA``, ``[Not Available]`` and the GDC's ``'--`` are missing values. ``-``, ``None`` and ``unknown``
      are missing among numbers and ids, and levels among labels.
    - Numbers become numbers, and ``45%`` becomes 45. Ids, codes with leading zeros, stages such as ``1, 2, 2b`` and
      dates stay as typed.
    - Labels that differ only in case, spaces or a final full stop are one level, under the commonest spelling.
    - ``>90`` among ages, ``1.1`` beside ``1.10``, and ids or labels of one or two characters that differ only in case,
      as genotypes do, are errors unless in `text_columns`. :func:`read_cohort` without `columns` keeps them as typed,
      on the record.

    A header that is one cell short lacks the first heading, as R writes it. If the rows also end in an empty cell, that
    is an error, unless the first heading is one of ids.

    Parameters
    ----------
    path : path
    sample_column : str, optional
        The column of sample ids. By default one headed such as ``sample_id``, else the only one that holds `samples`.
    samples : iterable, optional
        Ids known from the expression file, as evidence of the column. They select nothing.
    columns : iterable of str, optional
        Read only these columns, and give them these spellings.
    optional_columns : iterable of str
        More `columns`, which the sheet may lack.
    text_columns : iterable of str
        Columns to keep as text even if they hold numbers, or short labels that differ only in case.
    decimal : {".", ","}, optional
        Needed only if every number with a mark is like ``1,234``.
    sheet : str, optional
        The sheet of a workbook with several tables.

    Returns
    -------
    DataFrame
        Indexed by sample id, as text, with NaN where a value is missing. Ready for :func:`skfrna.annotate`.

    Raises
    ------
    ValueError
        If the file is damaged or ambiguous, or a measurement holds text such as ``>90``.

    Examples
    --------
    >>> import pathlib, tempfile
    >>> with tempfile.TemporaryDirectory() as folder:
    ...     path = pathlib.Path(folder, "clinical.csv")
    ...     _ = path.write_text("age,Sample ID,batch\\n61,007,Run A\\n48,008,run a \\n")
    ...     read_annotations(path)
            age  batch
    sample
    007      61  Run A
    008      48  Run A
    """
    check_choice("decimal", decimal, (None, ".", ","))
    known = tidy_names(samples)
    with reading(path):
        table = read_sheet(path, sheet, "sheet", known)
        key = None if sample_column is None else table.find(sample_column)
    if key is None and known and (link := next_link([table], [], Keys(sorted(known), [], None, None))):
        key = link.key
    with reading(path):
        key = table.sample_column() if key is None else key
        if columns is None:
            wanted = {name: name for name in table.columns if name and name != key}
        else:
            wanted = {name: table.find(name) for name in as_names(columns)}
        optional = {name: table.match(name) for name in as_names(optional_columns)}
        wanted |= {name: found for name, found in optional.items() if found}
        table.check(None if columns is None else [key, *wanted.values()])
        text = [table.find(name) for name in as_names(text_columns) if optional.get(name, name)]
        _refuse_rows_without_id(table, key)
        rows = table.rows_by_id(key)
        if not rows:
            raise ValueError("the table has no samples.")
        refuse_undecoded(rows)
        typed = typed_columns(table, key, rows, wanted.values(), CellOptions(text, None, decimal))
    return pd.DataFrame({new: typed[old] for new, old in wanted.items()}, pd.Index(list(rows), name="sample"))


def _refuse_rows_without_id(table: ClinicalSheet, key: str) -> None:
    """Only units, notes and summaries may lack an id."""
    for position in (position for position, name in enumerate(table.columns[key]) if not name):
        cells = list(filter(None, table.row(position)))
        units = position == 0 and not any(map(is_number, cells)) and "-" in cells
        note = len(cells) == 1 and " " in cells[0]
        if cells and not (is_summary(cells[0]) or units or note):
            raise ValueError(f"the row {first_few(cells)} has no sample id in the column {key!r}.")
