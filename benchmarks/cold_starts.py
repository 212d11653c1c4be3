"""The first result in a new process, beside the peer's: each estimator on a panel, and each subcommand."""

import os
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

import numpy as np
from harness import duration, ratio

from skfrna.datasets import make_ffpe_cohort

PROGRAM = str(Path(sys.executable).with_name("skfrna"))
PANEL = "import numpy as np; counts = np.loadtxt('panel.txt'); X, y = np.log2(counts + 1), np.arange(40) % 2\n"
R_PANEL = "counts <- as.matrix(read.table('panel.txt')); X <- log2(counts + 1)\n"
SCVI = "import anndata, pandas as pd, scvi; SCVI = scvi.model.SCVI\n"
SCVI_FIT = (
    "cells = anndata.AnnData(counts.astype('float32')); SCVI.setup_anndata(cells)\n"
    "model = SCVI(cells, gene_likelihood='nb'); model.train(); model.get_normalized_expression()\n"
)
UMAP_LOOP = "import hdbscan, umap\nfor _ in range(100): hdbscan.HDBSCAN().fit(umap.UMAP().fit_transform(X))"
R_WGCNA = "library(WGCNA); pickSoftThreshold(X); blockwiseModules(X)"
STATSMODELS = (
    "import scipy.stats as st, statsmodels.api as sm\n"
    "best = st.ttest_ind(X[y == 0], X[y == 1]).pvalue.argsort()[:3]; sm.Logit(y, sm.add_constant(X[:, best])).fit()"
)
# scVI's part of the command's work, on as many genes: the first of its fits, and one sample.
SCVI_STUDY = f"{SCVI}counts = pd.read_csv('counts.csv', index_col=0).T.iloc[:, :5000]\n{SCVI_FIT}"
SCVI_PREDICT = (
    f"{SCVI}cells = anndata.AnnData(pd.read_csv('patient.csv', index_col=0).T.iloc[:, :5000].astype('float32'))\n"
    "SCVI.load('scvi', cells).get_normalized_expression()"
)
# A small process of its own, since a child's peak memory starts from its parent's.
LAUNCHER = (
    "import resource, subprocess, sys, time; start = time.perf_counter()\n"
    "subprocess.run(sys.argv[1:], capture_output=True, check=True)\n"
    "print(time.perf_counter() - start, resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss)"
)


class Start(NamedTuple):
    work: str
    ours: list[str]
    peer_name: str
    peer: list[str]


def python(code: str) -> list[str]:
    return [sys.executable, "-c", code]


def fitting(name: str, arguments: str, peer_name: str, peer: list[str]) -> Start:
    return Start(
        f"`{name}`, 40 × 300", python(f"{PANEL}import skfrna; skfrna.{name}().fit({arguments})"), peer_name, peer
    )


def starts() -> Iterator[Start]:
    yield fitting("ConsensusUMAPClusterer", "X", "umap-learn and hdbscan loop", python(PANEL + UMAP_LOOP))
    yield fitting("WGCNATransformer", "X", "R WGCNA", ["Rscript", "-e", R_PANEL + R_WGCNA])
    yield fitting("MetaGeneClassifier", "X, y", "statsmodels", python(PANEL + STATSMODELS))
    edger = "library(edgeR); estimateDisp(DGEList(t(counts)))"
    yield fitting("NBDistributionSelector", "counts", "edgeR, NB only", ["Rscript", "-e", R_PANEL + edger])
    yield fitting("PreffectImputer", "counts", "scVI", python(PANEL + SCVI + SCVI_FIT))
    demo = "import skfrna; counts = skfrna.datasets.make_ffpe_cohort(dropout=0).counts\n"
    yield Start("`skfrna demo`", [PROGRAM, "demo"], "one fit of scVI", python(demo + SCVI + SCVI_FIT))
    run = "run counts.csv --annotations clinical.csv --outcome relapsed --batch batch --out out"
    study = python(SCVI_STUDY + "model.save('scvi')")
    yield Start("`skfrna run`, 200 × 20,000", [PROGRAM, *run.split()], "one fit of scVI", study)
    predict = [PROGRAM, "predict", "out/risk_model.skfrna", "patient.csv"]
    yield Start("`skfrna predict`, one patient", predict, "scVI's step alone", python(SCVI_PREDICT))


def launch(command: list[str], folder: str, kernels: str) -> tuple[float, float]:
    """The wall time, and the peak memory in MB."""
    environment = os.environ | {"NUMBA_CACHE_DIR": kernels}
    report = subprocess.check_output([*python(LAUNCHER), *command], cwd=folder, env=environment, text=True)
    seconds, kibibytes = map(float, report.split())
    return seconds, kibibytes * 1024 / 1e6


def table(folder: str) -> Iterator[str]:
    cohort = make_ffpe_cohort(200, 20_000, dropout=0, random_state=2)
    cohort.counts.astype(int).T.to_csv(Path(folder, "counts.csv"), index_label="gene")
    cohort.counts[:1].astype(int).T.to_csv(Path(folder, "patient.csv"), index_label="gene")
    cohort.clinical.to_csv(Path(folder, "clinical.csv"))
    np.savetxt(Path(folder, "panel.txt"), make_ffpe_cohort(40, 300, n_modules=1, dropout=0, random_state=2).counts)
    yield "| Work | Peer | Compiling the kernels | With them cached | Peak, MB |\n|---|---|---|---|---|"
    for work, ours, peer_name, peer in starts():
        with tempfile.TemporaryDirectory() as kernels:
            (first, _), (again, peak) = (launch(ours, folder, kernels) for _ in range(2))
            # umap-learn caches some of its kernels too.
            theirs = [launch(peer, folder, kernels)[0] for _ in range(1 + ("umap" in peer_name))][-1]
        yield f"| {work} | {peer_name} | {duration(first)} | {duration(again)}, {ratio(theirs / again)} | {peak:,.0f} |"
    yield f"\n`skfrna --help` takes {duration(launch([PROGRAM, '--help'], folder, folder)[0])}"
    yield f"and importing scikit-learn {duration(launch(python('import sklearn.base'), folder, folder)[0])}."


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as name:
        for line in table(name):
            print(line, flush=True)
