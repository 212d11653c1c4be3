"""How time and memory grow: each job at a panel's size, a usual cohort's and ten times that, on simulated counts."""

import tempfile
from collections.abc import Callable, Iterator
from pathlib import Path

import numpy as np
from harness import duration, seconds_and_peak
from processes import SKFRNA, launch

import skfrna
from skfrna.datasets import make_ffpe_cohort
from skfrna.genome import hallmarks, microenvironment_markers
from skfrna.io import write_expression

SIZES = [(60, 800), (200, 20_000), (2000, 20_000)]
STUDY = {"outcome": "relapsed", "time": "time", "batch": "batch", "compare": "grade"}
COMMANDS = {
    "`skfrna run`": "run counts.tsv --annotations clinical.csv --out out "
    + " ".join(f"--{name} {column}" for name, column in STUDY.items()),
    "`skfrna predict --adapt`": "predict out/risk_model.skfrna counts.tsv --adapt counts.tsv --out risks.csv",
    "`skfrna denoise`": "denoise counts.tsv --annotations clinical.csv --batch batch --out denoised.tsv",
}


def cells(n_samples: int, n_genes: int, folder: Path) -> Iterator[tuple[str, tuple[float, float]]]:
    cohort = make_ffpe_cohort(n_samples, n_genes, dropout=0, random_state=5)
    # Under human names, so that a study tests the hallmarks and scores the microenvironment.
    known = np.concatenate([*hallmarks().values(), *microenvironment_markers().values()])
    names = [*np.random.default_rng(0).permutation(np.unique(known)), *cohort.counts.columns][:n_genes]
    X = skfrna.annotate(cohort.counts.set_axis(names, axis=1), cohort.clinical)
    write_expression(X, folder / "counts.tsv")
    cohort.clinical.to_csv(folder / "clinical.csv")
    for job, line in COMMANDS.items():
        yield job, launch([SKFRNA, *line.split()], folder)

    counts = skfrna.GeneFilter(n_top=5000).fit_transform(X)
    logs, all_logs = (skfrna.CountNormalizer().fit_transform(each) for each in (counts, X))
    repair = skfrna.PreffectImputer(batch="batch", reference="run1", random_state=0)
    y = skfrna.prognosis.survival_outcome(cohort.clinical.relapsed, cohort.clinical.time)
    calls: dict[str, Callable[[], object]] = {
        "`make_survival_pipeline().fit`": lambda: skfrna.make_survival_pipeline().fit(logs, y),
        "`differential_expression`": lambda: skfrna.differential_expression(X, "subtype"),
        "`gene_set_test`, hallmarks": lambda: skfrna.gene_set_test(X, "relapsed"),
        "`GeneSetScorer`, hallmarks": lambda: skfrna.GeneSetScorer().fit_transform(X),
        "`MicroenvironmentScorer`": lambda: skfrna.MicroenvironmentScorer().fit_transform(all_logs),
        "`PreffectImputer.fit`, repairing": lambda: repair.fit(counts),
        "`replication`": lambda: skfrna.cluster.replication(logs, cohort.clinical.subtype, X, random_state=0),
        "`near_copies`": lambda: skfrna.cohort.near_copies(X),
    }
    for job, call in calls.items():
        yield job, seconds_and_peak(call)


if __name__ == "__main__":
    print("| Job | Samples × genes | Time | Peak, MB |\n|---|---|---|---|")
    for n_samples, n_genes in SIZES:
        with tempfile.TemporaryDirectory() as name:
            for job, (seconds, peak) in cells(n_samples, n_genes, Path(name)):
                print(f"| {job} | {n_samples:,} × {n_genes:,} | {duration(seconds)} | {peak:,.0f} |", flush=True)
