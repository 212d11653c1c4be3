"""AnnData objects and their h5ad files, for scanpy."""

import io
import math
from types import ModuleType
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd
from scipy import sparse

from skfrna.cohort import annotate, annotation_table, sample_ids
from skfrna.cohort.names import first_few, refuse_duplicates
from skfrna.decisions import record
from skfrna.exceptions import InputError, Option
from skfrna.io.source import SMALLER_FILE, parsing
from skfrna.io.vocabulary import tidy_all
from skfrna.runtime import require_memory
from skfrna.typing import FloatArray

if TYPE_CHECKING:
    from anndata import AnnData


def from_anndata(adata: "AnnData", layer: str | None = None) -> pd.DataFrame:
    """Turn an AnnData into a cohort: its values, with ``obs`` as the annotations.

    Parameters
    ----------
    adata : AnnData
        With a sample in each row.
    layer : str, optional
        The layer to take in place of ``X``, or ``"raw"`` for ``raw.X``, where the counts often are.

    Returns
    -------
    DataFrame of shape (n_samples, n_genes)
        A dense copy of the values, as :func:`skfrna.annotate` gives it.

    Examples
    --------
    >>> import anndata
    >>> counts = pd.DataFrame({"ESR1": [5.0, 9.0]}, index=["a", "b"])
    >>> from_anndata(anndata.AnnData(counts, obs=pd.DataFrame({"batch": ["old", "new"]}, ["a", "b"])))
                  ESR1
    sample batch
    a      old     5.0
    b      new     9.0
    """
    if not isinstance(adata, import_anndata().AnnData):
        raise InputError(f"from_anndata takes an AnnData, not {type(adata).__name__}.")
    obs, name = adata.obs, adata.obs_names.name or "sample"
    # The ids must not take the place of a column of obs.
    if name in obs and not np.array_equal(obs[name].astype(str), obs.index):
        name = "obs_names"
    values, genes = values_and_genes(adata, layer, "layer")
    X = pd.DataFrame(values, obs.index.rename(name), genes.index, copy=False)
    return annotate(X, obs) if len(obs.columns.difference([name])) else X


def to_anndata(X: pd.DataFrame) -> "AnnData":
    """Turn a cohort, or any result with a row per sample, into an AnnData with its annotations as ``obs``.

    Parameters
    ----------
    X : DataFrame of shape (n_samples, n_genes)

    Returns
    -------
    AnnData
        With a copy of the values. Annotations of text become categories, and a ``/`` in a name becomes ``_``.

    Examples
    --------
    >>> counts = pd.DataFrame({"ESR1": [5.0, 9.0]}, index=["a", "b"])
    >>> to_anndata(annotate(counts, pd.Series(["old", "new"], ["a", "b"], name="batch"))).obs
           batch
    sample
    a        old
    b        new
    """
    if not isinstance(X, pd.DataFrame):
        raise InputError(f"to_anndata needs the names of a DataFrame, not {type(X).__name__}.")
    obs = annotation_table(X).set_axis(sample_ids(X).astype(str)).rename(columns=str)
    slashed = {name: name.replace("/", "_") for name in [*obs, str(obs.index.name)] if "/" in name}
    record("renamed", "annotations", slashed, "h5ad cannot hold a / in a name, which becomes _")
    obs = obs.rename(columns=slashed).rename_axis(slashed.get(obs.index.name, obs.index.name))
    refuse_duplicates(obs.columns, "annotations, once each / is _")
    for name, column in obs.items():
        if pd.api.types.is_string_dtype(column.dtype) or column.dtype.kind in "mM":
            # h5ad holds neither mixed objects nor dates.
            obs[name] = pd.Categorical(column.astype(object).map(str, na_action="ignore"))
    return import_anndata().AnnData(X.to_numpy(copy=True), obs=obs, var=pd.DataFrame(index=X.columns.astype(str)))


def layer_names(adata: "AnnData") -> list[str]:
    """What can be read in place of ``X``."""
    return list(dict.fromkeys([*filter(None, adata.layers), *([] if adata.raw is None else ["raw"])]))


def values_and_genes(adata: "AnnData", layer: str | None, layer_option: str) -> tuple[FloatArray, pd.DataFrame]:
    """A copy of ``X`` or of a `layer`, as floats, and its ``var``. `layer_option` is the caller's name for `layer`."""
    if layer == "raw" and layer not in adata.layers and adata.raw is not None:
        values, genes = adata.raw.X, adata.raw.var
    else:
        values, genes = adata.X if layer is None else adata.layers.get(layer), adata.var
    if values is None:
        layers = first_few(layer_names(adata)) or "none"
        raise InputError(
            f"the AnnData has no {layer or 'X'!r}. Its layers, for ", Option(layer_option), f", are: {layers}."
        )
    size = np.dtype(float).itemsize * adata.n_obs * len(genes)
    require_memory(size, "The dense matrix of the AnnData", "Sum the cells to samples first.")
    if hasattr(values, "to_memory"):
        values = values.to_memory()
    return values.astype(float).toarray() if sparse.issparse(values) else np.array(values, dtype=float), genes


def read_h5ad(data: bytes) -> "AnnData":
    """The content of an h5ad file, unless it would unpack past the free memory."""
    anndata = import_anndata()
    import h5py

    sizes: list[int] = []

    def measure(name: str, member: object) -> None:
        if isinstance(member, h5py.Dataset):
            sizes.append(math.prod(member.shape or ()) * member.dtype.itemsize)

    with parsing("an h5ad file"), h5py.File(io.BytesIO(data)) as file:
        file.visititems(measure)
        groups = list(file)
    if "obs" not in groups:
        raise ValueError(f"this is an HDF5 file of another program, with the groups {first_few(groups)}, not h5ad.")
    require_memory(sum(sizes), "Unpacking this h5ad file", SMALLER_FILE)
    with parsing("an h5ad file"):
        return anndata.read_h5ad(io.BytesIO(data))


def text_columns(table: pd.DataFrame) -> dict[str, list[str]]:
    """The ``obs`` or ``var`` of an AnnData as a sheet of text, with its index first under an empty heading."""
    cells = table.astype(object).where(table.notna(), "").astype(str)
    return {"": tidy_all(table.index.astype(str).tolist())} | {
        str(name): tidy_all(cells[name].tolist()) for name in cells
    }


def import_anndata() -> ModuleType:
    """The optional package, or an `ImportError` that says how to install it."""
    try:
        import anndata
    except ImportError as error:
        raise ImportError('AnnData and h5ad files need anndata: pip install "skfrna[h5ad]".') from error
    return anndata
