"""PreffectImputer beside scVI, and its metrics and graphs beside SciPy, pandas and scikit-learn.

``python benchmarks/imputation.py devices`` sets CUDA against this machine's CPU.
"""

import logging
import sys
from collections.abc import Iterator
from functools import cache, partial
from typing import Any

import numpy as np
import pandas as pd
import torch
from harness import Case, Estimate, duration, extrapolated, report, seconds, seconds_and_peak
from preffect_experiments import Row, print_table
from scipy.spatial.distance import jensenshannon
from scipy.stats import chisquare
from sklearn.neighbors import kneighbors_graph
from sklearn.preprocessing import scale

from skfrna import PreffectImputer, annotate
from skfrna.datasets import make_ffpe_cohort
from skfrna.metrics import jensen_shannon_divergence, kbet, median_relative_error
from skfrna.preffect import annotation_graph, correlation_graph, feature_graph, join_tissues

SIZES = ((40, 300), (150, 2000), (600, 5000))


def simulated(n_samples: int, n_genes: int) -> pd.DataFrame:
    study = make_ffpe_cohort(n_samples, n_genes, dropout=0, random_state=0)
    return annotate(study.counts, study.clinical[["batch"]])


def ours(**params: Any) -> PreffectImputer:
    return PreffectImputer(**{"random_state": 0, "device": "cpu"} | params)


def as_cells(counts: pd.DataFrame) -> Any:
    import anndata

    return anndata.AnnData(counts.fillna(0).to_numpy(np.float32))


def trained_scvi(counts: pd.DataFrame, epochs: int = 400) -> Any:
    """scVI at its defaults, which are 400 epochs at these sizes, with the NB likelihood."""
    import scvi

    for name in ("scvi", "lightning.pytorch"):
        logging.getLogger(name).setLevel(logging.ERROR)
    torch.manual_seed(0)
    cells = as_cells(counts)
    scvi.model.SCVI.setup_anndata(cells)
    model = scvi.model.SCVI(cells, gene_likelihood="nb")
    model.train(max_epochs=epochs, accelerator="cpu", enable_progress_bar=False)
    return model


def kbet_by_loop(points: np.ndarray, batch: np.ndarray, n_neighbors: int) -> float:
    shares = np.bincount(batch) / len(batch)
    mixes = [np.bincount(batch[row.indices], minlength=len(shares)) for row in kneighbors_graph(points, n_neighbors)]
    return float(np.mean([chisquare(mix, n_neighbors * shares).pvalue < 0.05 for mix in mixes]))


def imputing(X: pd.DataFrame) -> Iterator[Case]:
    epochs, new = 400 if X.size < 5e4 else 100 if X.size < 5e5 else 20, X[:1] + 1
    model, peer = ours().fit(X), trained_scvi(X, 2)
    training = Estimate(cache(extrapolated(partial(trained_scvi, X, epochs), 400 / epochs).seconds))
    yield Case("`fit`", partial(ours().fit, X), "scVI*", training)
    yield Case("`fit`, knn graph", partial(ours(graph="knn").fit, X), "scVI*", training)

    def by_scvi(rows: pd.DataFrame, n_draws: int) -> pd.DataFrame:
        return peer.get_normalized_expression(as_cells(rows), n_samples=n_draws)

    for work, rows in (("`transform`", X + 1), ("`transform`, one sample", new)):
        for name, n_draws in (("scVI, one draw", 1), ("scVI, the mean of 25", 25)):
            yield Case(work, partial(model.transform, rows), name, partial(by_scvi, rows, n_draws))


def metrics(X: pd.DataFrame) -> Iterator[Case]:
    Y, batch = X + 1, X.index.codes[1]
    p, q, points = X.to_numpy(), Y.to_numpy(), np.log1p(X.to_numpy()[:, :20])
    yield Case(
        "`median_relative_error`",
        lambda: median_relative_error(X, Y),
        "pandas",
        lambda: ((Y - X).abs() / X).where(X > 0).median(axis=None),
    )
    ours, peer = partial(jensen_shannon_divergence, p, q), partial(jensenshannon, p, q, axis=1)
    yield Case("`jensen_shannon_divergence`", ours, "SciPy", peer)
    yield Case("`kbet`", lambda: kbet(points, batch, 15), "SciPy loop", lambda: kbet_by_loop(points, batch, 15))


def graphs(X: pd.DataFrame) -> Iterator[Case]:
    ids, numbers = X.index.get_level_values(0), np.arange(len(X))

    def by_neighbours(points: Any, metric: str) -> pd.DataFrame:
        chosen = kneighbors_graph(points, 10, metric=metric)
        return pd.DataFrame((chosen + chosen.T).toarray() > 0, ids, ids)

    def correlated() -> pd.DataFrame:
        logs = np.log1p(X.div(X.sum(axis=1), axis=0) * 1e5)
        centred = logs - logs.mean()
        return by_neighbours(centred.sub(centred.mean(axis=1), axis=0).to_numpy(), "cosine")

    def same_patient() -> pd.DataFrame:
        members = pd.get_dummies(pairs.patient, dtype=float)
        return members @ members.T - np.eye(len(X)) > 0

    pairs = pd.DataFrame({"patient": numbers // 2, "tissue": np.where(numbers % 2, "tumour", "stroma")}, ids)
    paired, plain = annotate(X.set_axis(ids), pairs), X.set_axis(pd.MultiIndex.from_frame(pairs))
    yield Case("`correlation_graph`", lambda: correlation_graph(X), "pandas, scikit-learn", correlated)
    peer = lambda: by_neighbours(scale(X.to_numpy()), "euclidean")  # noqa: E731
    yield Case("`feature_graph`", lambda: feature_graph(X), "scikit-learn", peer)
    yield Case("`annotation_graph`", lambda: annotation_graph(paired, "patient"), "pandas", same_patient)
    peer = lambda: (wide := plain.unstack()).set_axis([f"{t}:{g}" for g, t in wide.columns], axis=1)  # noqa: E731
    yield Case("`join_tissues`", lambda: join_tissues(paired), "pandas unstack", peer)


def cases(n_samples: int, n_genes: int) -> Iterator[Case]:
    for group in (imputing, metrics, graphs):
        yield from group(simulated(n_samples, n_genes))


def scaling(wide: Any = (1000, 20_000), tall: Any = (10_000, 1000)) -> Iterator[str]:
    for shape, graph in ((tall[0] // 4, tall[1]), None), (tall, None), (tall, "knn"), (wide, None):
        time, peak = seconds_and_peak(partial(ours(batch="batch", graph=graph).fit_transform, simulated(*shape)))
        yield f"- `fit_transform`, {shape[0]:,} × {shape[1]:,}, `graph={graph!r}`: {duration(time)}, {peak:,.0f} MB."
    X, threads, times = simulated(wide[0] // 2, wide[1] // 4), torch.get_num_threads(), []
    for count in (1, 2):
        torch.set_num_threads(count)
        times.append(seconds(partial(ours().fit, X)))
    torch.set_num_threads(threads)
    yield f"- A second core gives {times[0] / times[1]:.1f}× at {len(X)} × {X.shape[1]:,}."


def devices() -> Iterator[Row]:
    for device in ("cpu", "cuda"):
        ours(device=device, graph="knn").fit_transform(simulated(60, 200))
    for shape, graph in [
        ((150, 2000), None),
        ((150, 2000), "knn"),
        ((1000, 20_000), None),
        ((2500, 2000), None),
        ((10_000, 2000), None),
        ((10_000, 2000), "knn"),
    ]:
        X, row = simulated(*shape), {"samples × genes": f"{shape[0]:,} × {shape[1]:,}", "graph": graph or "none"}
        for device in ("cpu", "cuda"):
            model = ours(batch="batch", graph=graph, device=device)
            row[f"fit, {device}"] = f"{seconds(partial(model.fit, X)):.1f} s"
            row[f"transform, {device}"] = f"{seconds(partial(model.transform, X)):.2f} s"
        yield row


if __name__ == "__main__":
    if sys.argv[1:] == ["devices"]:
        print(f"{torch.cuda.get_device_name()}; {torch.get_num_threads()} threads; torch {torch.__version__}")
        print_table(devices())
    else:
        report(cases, SIZES, scaling)
