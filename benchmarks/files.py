"""The readers, the writer, saved models, GeneMapper and sample_qc, beside pandas and skops."""

import tempfile
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow
import skops.io
from harness import Comparison, seconds, seconds_and_peak
from sklearn.pipeline import make_pipeline

from skfrna import CountNormalizer, GeneAligner, GeneFilter, GeneMapper, io
from skfrna.preprocessing import sample_qc

SIZES = ((40, 300), (150, 20_000), (500, 60_000))
# Beyond this many cells, only the usual layout is timed.
_ALL_LAYOUTS = 10**7

Pair = tuple[str, Callable[[], object], str, Callable[[], object]]


def simulate(n_samples: int, n_genes: int) -> pd.DataFrame:
    rng = np.random.default_rng(0)
    counts = rng.poisson(rng.lognormal(2, 2.5, n_genes) * rng.lognormal(0, 0.5, (n_samples, 1)))
    samples = pd.Index([f"S{i:04d}" for i in range(n_samples)], name="sample")
    return pd.DataFrame(counts, samples, pd.Index([f"ENSG{i:011d}.1" for i in range(n_genes)], name="gene"))


def _tables(counts: pd.DataFrame, folder: Path) -> Iterator[Pair]:
    layouts = {"counts, genes in rows": counts.T}
    if counts.size < _ALL_LAYOUTS:
        logs = np.log2(counts + 1).round(4)
        layouts |= {"counts, genes in columns": counts, "logs, genes in rows": logs.T}
    path = folder / "table.csv"
    for name, table in layouts.items():
        table.to_csv(path)
        peer = partial(pd.read_csv, path, index_col=0)
        yield f"read_expression, {name}", partial(io.read_expression, path), "pandas.read_csv", peer
    summary = counts.T.iloc[:, :5] / 7
    yield "write_table, 5 columns", partial(io.write_table, summary, path), "to_csv", partial(summary.to_csv, path)
    counts.iloc[:, :20].assign(batch="run A").to_csv(path)
    yield "read_annotations", partial(io.read_annotations, path), "pandas.read_csv", partial(pd.read_csv, path)


def _genes(counts: pd.DataFrame, folder: Path) -> Iterator[Pair]:
    genes, gtf, gmt = counts.columns, folder / "genes.gtf", folder / "sets.gmt"
    line = 'chr1\t.\t{}\t1\t900\t.\t+\t.\tgene_id "{}"; gene_type "protein_coding"; gene_name "G{}";\n'
    gtf.write_text("".join(line.format(kind, g, i) for i, g in enumerate(genes) for kind in ["gene", *["exon"] * 9]))

    def gtf_by_pandas() -> pd.DataFrame:
        rows = pd.read_csv(gtf, sep="\t", header=None, comment="#")
        return rows.loc[rows[2] == "gene", 8].str.extract('gene_id "(.*?)".*gene_name "(.*?)"')

    yield "read_gtf", partial(io.read_gtf, gtf), "pandas.read_csv and str.extract", gtf_by_pandas
    gmt.write_text("".join("\t".join([f"set{i}", "", *genes[i : i + 50]]) + "\n" for i in range(0, len(genes), 10)))
    peer = partial(pd.read_csv, gmt, sep="\t", header=None, index_col=0)
    yield "read_gmt", partial(io.read_gmt, gmt), "pandas.read_csv", peer


def _preprocessing(counts: pd.DataFrame) -> Iterator[Pair]:
    table = pd.Series([f"G{i - (i % 50 == 1)}" for i in range(counts.shape[1])], counts.columns.str[:15])

    def map_by_pandas(X: pd.DataFrame) -> pd.DataFrame:
        return X.T.groupby(X.columns.str.replace(r"\..*", "", regex=True).map(table), sort=False).sum().T

    def qc_by_pandas() -> tuple[pd.Series, ...]:
        depth = counts.sum(axis=1)
        top = counts.apply(lambda sample: sample.nlargest(50).sum(), axis=1) / depth
        logs = np.log2(counts[counts.mean().nlargest(1000).index].div(depth, axis=0) * depth.median() + 1)
        return depth, (counts > 0).sum(axis=1), top, (logs - logs.median()).std(axis=1)

    mapper, one = GeneMapper(table).fit(counts), counts[:1]
    peer = partial(map_by_pandas, counts)
    yield "GeneMapper.fit_transform", partial(GeneMapper(table).fit_transform, counts), "pandas groupby", peer
    yield "GeneMapper, one sample", partial(mapper.transform, one), "pandas groupby", partial(map_by_pandas, one)
    yield "sample_qc", partial(sample_qc, counts), "pandas", qc_by_pandas


def _models(counts: pd.DataFrame, folder: Path) -> Iterator[Pair]:
    model = make_pipeline(GeneAligner(), GeneFilter(), CountNormalizer()).fit(counts[:40])
    ours, theirs = folder / "model.skfrna", folder / "model.skops"
    yield "save", partial(io.save, model, ours), "skops.io.dump", partial(skops.io.dump, model, theirs)
    trusted = [type(step) for step in model]
    yield "load", partial(io.load, ours), "skops.io.load", partial(skops.io.load, theirs, trusted)


def comparisons() -> Iterator[Comparison]:
    with tempfile.TemporaryDirectory() as name:
        for shape in SIZES:
            counts, folder = simulate(*shape), Path(name)
            groups = [_tables(counts, folder), _genes(counts, folder), _preprocessing(counts)]
            # skops alone makes a tree node of each gene name, so the largest model is left out.
            groups += [_models(counts, folder)] if counts.size < _ALL_LAYOUTS else []
            repeats = 5 if counts.size < 10**5 else 1
            for work, ours, peer_name, peer in (pair for group in groups for pair in group):
                ours()
                yield Comparison(
                    work, "{} × {}".format(*shape), seconds(ours, repeats), peer_name, seconds(peer, repeats)
                )


def scaling() -> Iterator[str]:
    with tempfile.TemporaryDirectory() as folder:
        path, times, cores = Path(folder, "counts.tsv"), [], pyarrow.cpu_count()
        simulate(*SIZES[-1]).T.to_csv(path, sep="\t")
        for threads in (1, 2):
            pyarrow.set_cpu_count(threads)
            time, peak = seconds_and_peak(partial(io.read_expression, path))
            times.append(time)
            yield f"read_expression, {SIZES[-1][1]} × {SIZES[-1][0]}, {threads} thread(s): {time:.2f} s, {peak:.2f} GB"
        pyarrow.set_cpu_count(cores)
        peer = seconds(partial(pd.read_csv, path, sep="\t", index_col=0))
        yield f"pandas.read_csv: {peer:.2f} s; a second core gives {times[0] / times[1]:.2f}×"


if __name__ == "__main__":
    for line in (*comparisons(), *scaling()):
        print(line)
