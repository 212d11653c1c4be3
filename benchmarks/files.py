"""The readers, the writer and saved models, beside pandas and skops."""

import tempfile
from collections.abc import Iterator
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow
import skops.io
from harness import Case, duration, report, seconds
from sklearn.pipeline import make_pipeline

from skfrna import CountNormalizer, GeneAligner, GeneFilter, io

SIZES = ((40, 300), (150, 20_000), (500, 60_000))
# Beyond this many cells, the slowest peers are left out.
_ALL_LAYOUTS = 10**7


def simulate(n_samples: int, n_genes: int) -> pd.DataFrame:
    rng = np.random.default_rng(0)
    counts = rng.poisson(rng.lognormal(2, 2.5, n_genes) * rng.lognormal(0, 0.5, (n_samples, 1)))
    samples = pd.Index([f"S{i:04d}" for i in range(n_samples)], name="sample")
    return pd.DataFrame(counts, samples, pd.Index([f"ENSG{i:011d}.1" for i in range(n_genes)], name="gene"))


def tables(counts: pd.DataFrame, folder: Path) -> Iterator[Case]:
    layouts = {"counts, genes in rows": counts.T}
    if counts.size < _ALL_LAYOUTS:
        layouts |= {"counts, genes in columns": counts, "logs, genes in rows": np.log2(counts + 1).round(4).T}
    path = folder / "table.csv"
    for name, table in layouts.items():
        table.to_csv(path)
        peer = partial(pd.read_csv, path, index_col=0)
        yield Case(f"`read_expression`, {name}", partial(io.read_expression, path), "read_csv", peer)
    summary = counts.T.iloc[:, :5] / 7
    ours, peer = partial(io.write_table, summary, path), partial(summary.to_csv, path)
    yield Case("`write_table`, five columns", ours, "to_csv", peer)
    counts.iloc[:, :20].assign(batch="run A").to_csv(path)
    ours, peer = partial(io.read_annotations, path), partial(pd.read_csv, path, index_col=0)
    yield Case("`read_annotations`, 21 columns", ours, "read_csv", peer)


def gene_files(genes: pd.Index, folder: Path) -> Iterator[Case]:
    gtf, gmt, symbols = folder / "genes.gtf", folder / "sets.gmt", folder / "symbols.csv"
    line = 'chr1\t.\t{}\t1\t900\t.\t+\t.\tgene_id "{}"; gene_type "protein_coding"; gene_name "G{}";\n'
    gtf.write_text("".join(line.format(kind, g, i) for i, g in enumerate(genes) for kind in ["gene", *["exon"] * 9]))

    def gtf_by_pandas() -> pd.DataFrame:
        rows = pd.read_csv(gtf, sep="\t", header=None, comment="#")
        return rows.loc[rows[2] == "gene", 8].str.extract('gene_id "(.*?)".*gene_name "(.*?)"')

    yield Case("`read_gtf`", partial(io.read_gtf, gtf), "read_csv, str.extract", gtf_by_pandas)
    gmt.write_text("".join("\t".join([f"set{i}", "", *genes[i : i + 50]]) + "\n" for i in range(0, len(genes), 10)))
    peer = partial(pd.read_csv, gmt, sep="\t", header=None, index_col=0)
    yield Case("`read_gmt`", partial(io.read_gmt, gmt), "read_csv", peer)
    pd.Series([f"G{i}" for i in range(len(genes))], genes, name="symbol").to_csv(symbols)
    yield Case("`read_gene_map`", partial(io.read_gene_map, symbols), "read_csv", partial(pd.read_csv, symbols))


def models(counts: pd.DataFrame, folder: Path) -> Iterator[Case]:
    model = make_pipeline(GeneAligner(), GeneFilter(), CountNormalizer()).fit(counts[:40])
    ours, theirs = folder / "model.skfrna", folder / "model.skops"
    save, dump = partial(io.save, model, ours), partial(skops.io.dump, model, theirs)
    save(), dump()
    yield Case("`save`", save, "skops", dump)
    yield Case("`load`", partial(io.load, ours), "skops", partial(skops.io.load, theirs, list(map(type, model))))


def cases(n_samples: int, n_genes: int) -> Iterator[Case]:
    counts = simulate(n_samples, n_genes)
    with tempfile.TemporaryDirectory() as name:
        yield from tables(counts, Path(name))
        yield from gene_files(counts.columns, Path(name))
        yield from models(counts, Path(name))


def limits() -> Iterator[str]:
    """The second core, and Arrow's own parser, which the reader cannot outrun."""
    with tempfile.TemporaryDirectory() as folder:
        path, times, cores = Path(folder, "counts.tsv"), [], pyarrow.cpu_count()
        simulate(*SIZES[-1]).T.to_csv(path, sep="\t")
        for threads in (1, 2):
            pyarrow.set_cpu_count(threads)
            times.append(seconds(partial(io.read_expression, path)))
        pyarrow.set_cpu_count(cores)
        arrow = seconds(partial(pd.read_csv, path, sep="\t", index_col=0, engine="pyarrow"))
        yield (
            f"On the largest file a second core gives `read_expression` {times[0] / times[1]:.1f}×; `read_csv` with "
            f"Arrow's parser takes {duration(arrow)} against its {duration(times[1])}."
        )


if __name__ == "__main__":
    report(cases, SIZES, limits)
