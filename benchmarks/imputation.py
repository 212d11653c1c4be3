"""PreffectImputer beside scVI: the fit, and the transform of a cohort.

``python benchmarks/imputation.py devices`` sets the networks on CUDA against this machine's CPU.
"""

import logging
import sys
from collections.abc import Iterator
from functools import partial

import anndata
import numpy as np
import pandas as pd
import scvi
import torch
from harness import Case, extrapolated, report, seconds
from preffect_experiments import Row, print_table

from skfrna import PreffectImputer
from skfrna.datasets import make_ffpe_cohort

SIZES = ((500, 5000),)
# scVI's default at these sizes, and the part of it that is timed.
SCVI_EPOCHS, TIMED_EPOCHS = 400, 20


def simulated(n_samples: int, n_genes: int) -> pd.DataFrame:
    return make_ffpe_cohort(n_samples, n_genes, dropout=0, random_state=0).counts


def ours(**params: object) -> PreffectImputer:
    return PreffectImputer(**{"random_state": 0, "device": "cpu"} | params)


def as_cells(counts: pd.DataFrame) -> anndata.AnnData:
    return anndata.AnnData(counts.fillna(0).to_numpy(np.float32))


def trained_scvi(counts: pd.DataFrame, epochs: int = SCVI_EPOCHS) -> scvi.model.SCVI:
    """scVI at its defaults, with the NB likelihood."""
    for name in ("scvi", "lightning.pytorch"):
        logging.getLogger(name).setLevel(logging.ERROR)
    torch.manual_seed(0)
    cells = as_cells(counts)
    scvi.model.SCVI.setup_anndata(cells)
    model = scvi.model.SCVI(cells, gene_likelihood="nb")
    model.train(max_epochs=epochs, accelerator="cpu", enable_progress_bar=False)
    return model


def cases(n_samples: int, n_genes: int) -> Iterator[Case]:
    both = simulated(2 * n_samples, n_genes)
    X, new = both[:n_samples], both[n_samples:]
    model, peer = ours().fit(X), trained_scvi(X, 2)
    training = extrapolated(partial(trained_scvi, X, TIMED_EPOCHS), SCVI_EPOCHS / TIMED_EPOCHS)
    yield Case("`PreffectImputer.fit`", partial(ours().fit, X), "scVI*", training)

    def one_pass() -> pd.DataFrame:
        return peer.get_normalized_expression(as_cells(new))

    yield Case("`PreffectImputer.transform`", partial(model.transform, new), "scVI, one draw", one_pass)


def devices() -> Iterator[Row]:
    for device in ("cpu", "cuda"):
        ours(device=device, graph="knn").fit_transform(simulated(60, 200))
    for n_samples, n_genes, graph in [(150, 300, None), (10_000, 300, None), (10_000, 2000, "knn")]:
        X, row = simulated(n_samples, n_genes), {"samples × genes": f"{n_samples:,} × {n_genes:,}", "graph": graph}
        for device in ("cpu", "cuda"):
            model = ours(graph=graph, device=device, max_epochs=200)
            row[f"fit, {device}"] = f"{seconds(partial(model.fit, X)):.1f} s"
            row[f"transform, {device}"] = f"{seconds(partial(model.transform, X)):.2f} s"
        yield row


if __name__ == "__main__":
    if sys.argv[1:] == ["devices"]:
        print(f"{torch.cuda.get_device_name()}; {torch.get_num_threads()} threads; torch {torch.__version__}")
        print_table(devices())
    else:
        report(cases, SIZES)
