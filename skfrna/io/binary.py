"""Parquet and h5ad, through their own libraries."""

import io
import re
from collections.abc import Collection

import numpy as np
import pyarrow as pa
from scipy import sparse

from skfrna.cohort.names import first_few
from skfrna.io.matrix import Matrix, find_matrix, headed_as_text
from skfrna.io.sheet import Cells, stack_columns
from skfrna.io.source import parsing
from skfrna.io.vocabulary import tidy_all
from skfrna.runtime import require_memory


def read_parquet(data: bytes, samples: Collection[str], decimal: str | None) -> Matrix:
    """The matrix in a Parquet file."""
    import pyarrow.parquet

    with parsing("a Parquet file"):
        table = pyarrow.parquet.ParquetFile(pa.BufferReader(data)).read()
        names, types = table.column_names, table.schema.types
        # pandas puts its index last: the ids, then any annotations.
        levels = [names.index(n) for n in (table.schema.pandas_metadata or {}).get("index_columns", []) if n in names]
        order = levels[:1] + sorted(set(range(len(names))) - set(levels))
        header = tidy_all([names[i] for i in order])
        header[0] = re.sub(r"__index_level_\d+__", "", header[0])
        number_types = {kind for kind in set(types) if pa.types.is_integer(kind) or pa.types.is_floating(kind)}
        as_text = headed_as_text(header, samples) | set(range(len(levels[:1])))
        text = {
            position: table[i].cast(pa.string()).fill_null("")
            for position, i in enumerate(order)
            if position in as_text or types[i] not in number_types
        }
        for column in text.values():
            column.validate(full=True)
        numbers = stack_columns(table.select([i for position, i in enumerate(order) if position not in text]))
    return find_matrix(header, Cells(text, numbers), samples, ",", decimal)


def read_h5ad(data: bytes, layer: str | None) -> Matrix:
    """The samples × genes matrix of an AnnData file."""
    try:
        import anndata
    except ImportError as error:
        raise ImportError('Reading h5ad files needs anndata: pip install "skfrna[h5ad]".') from error
    with parsing("an h5ad file"):
        content = anndata.read_h5ad(io.BytesIO(data))
    values = content.X if layer is None else content.layers.get(layer)
    if values is None:
        layers = first_few(content.layers) or "none"
        raise ValueError(f"it has no {layer or 'X'!r}. Its layers, for sheet=, are: {layers}.")
    require_memory(8.0 * content.n_obs * content.n_vars, "The dense h5ad matrix", "Sum the cells to samples first.")
    dense = values.astype(float).toarray() if sparse.issparse(values) else np.asarray(values, dtype=float)
    return Matrix("", tidy_all(content.obs_names.tolist()), tidy_all(content.var_names.tolist()), dense)
