"""Each subcommand on a real cohort, from the start of its process, beside the same job in R or with scVI.

It needs ``lusc_tcga_raw`` in the folder that SKFRNA_DATA names.
"""

import os
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path

import pandas as pd
from harness import duration, ratio
from processes import SKFRNA, launch

from skfrna.genome import hallmarks, microenvironment_markers

SCVI = "import anndata, pandas as pd, scvi; SCVI = scvi.model.SCVI\n"
SCVI_DENOISE = SCVI + (
    "counts = pd.read_csv('small.tsv', sep='\\t', index_col=0).T\n"
    "clinical = pd.read_csv('clinical.csv', index_col=0).loc[counts.index]\n"
    "cells = anndata.AnnData(counts.astype('float32'), obs=clinical)\n"
    "SCVI.setup_anndata(cells, batch_key='run'); model = SCVI(cells, gene_likelihood='nb'); model.train()\n"
    "model.get_normalized_expression().T.to_csv('scvi.tsv', sep='\\t'); model.save('scvi')"
)
SCVI_PREDICT = SCVI + (
    "counts = pd.read_csv('patient.tsv', sep='\\t', index_col=0).T[pd.read_csv('small.tsv', sep='\\t').gene]\n"
    "cells = anndata.AnnData(counts.astype('float32'), obs=pd.DataFrame({'run': 'run0'}, counts.index))\n"
    "SCVI.load('scvi', cells).get_normalized_expression()"
)
JOBS = [
    (
        "`skfrna run`: survival, five batches, 501 × 19,567",
        "run counts.tsv --annotations clinical.csv --outcome event --time time --batch run --out out",
        "edgeR, ComBat-seq, ConsensusClusterPlus, limma, GSVA, WGCNA and glmnet",
        ["Rscript", str(Path(__file__).with_name("whole_study.R").resolve())],
    ),
    (
        "`skfrna denoise`, 100 × 5,000",
        "denoise small.tsv --annotations clinical.csv --batch run --out denoised.tsv",
        "scVI",
        [sys.executable, "-c", SCVI_DENOISE],
    ),
    (
        "`skfrna predict`, one patient",
        "predict out/risk_model.skfrna patient.tsv",
        "scVI's step alone",
        [sys.executable, "-c", SCVI_PREDICT],
    ),
]


def write_files(folder: Path) -> None:
    [path] = Path(os.environ["SKFRNA_DATA"]).rglob("lusc_tcga_raw.counts.csv.gz")
    counts = pd.read_csv(path, index_col="sample")
    clinical = pd.read_csv(path.with_name("lusc_tcga_raw.meta.csv"), index_col="sample")
    small = counts[:100][counts.mean().nlargest(10_000).index[::2]]
    for name, X in {"counts": counts, "small": small, "patient": counts[:1]}.items():
        X.T.to_csv(folder / f"{name}.tsv", sep="\t", index_label="gene")
    sets = pd.Series(hallmarks() | microenvironment_markers(), name="gene")
    sets.explode().to_csv(folder / "sets.csv", index_label="set")
    clinical[["event", "time"]].assign(run=[f"run{i % 5}" for i in range(len(clinical))]).to_csv(
        folder / "clinical.csv"
    )


def rows(folder: Path) -> Iterator[str]:
    yield "| Job | Time | Peak, MB | Peer | Its time | Ratio |\n|---|---|---|---|---|---|"
    for job, line, peer_name, peer in JOBS:
        # The first start may compile the kernels.
        ours = min(launch([SKFRNA, *line.split()], folder) for _ in range(2))
        theirs = launch(peer, folder).seconds
        cells = job, duration(ours.seconds), f"{ours.megabytes:,.0f}", peer_name, duration(theirs)
        yield f"| {' | '.join(cells)} | {ratio(theirs / ours.seconds)} |"


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as name:
        write_files(Path(name))
        for row in rows(Path(name)):
            print(row, flush=True)
