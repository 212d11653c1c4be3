"""What each way of calling an estimator costs: containers, precision, searches, one sample, and cold starts."""

import os
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from functools import partial
from pathlib import Path

import numpy as np
from harness import seconds, seconds_and_peak
from sklearn.base import clone
from sklearn.model_selection import GridSearchCV, KFold
from sklearn.utils import get_tags

import skfrna
from skfrna.cohort.validation import check_cohort
from skfrna.datasets import make_ffpe_cohort


def containers() -> Iterator[str]:
    cohort = make_ffpe_cohort(250, 4000, dropout=0, random_state=2)
    logs = skfrna.CountNormalizer().fit_transform(cohort.counts)
    yield "| `fit`, 250 × 4,000 | DataFrame | array | float32 | per fold of a search | one new sample | peak |"
    yield "|---|---|---|---|---|---|---|"
    for estimator in [
        skfrna.NBDistributionSelector(),
        skfrna.PreffectImputer(random_state=0),
        skfrna.WGCNATransformer(),
        skfrna.ConsensusUMAPClusterer(random_state=0),
    ]:
        X = cohort.counts if get_tags(estimator).input_tags.positive_only else logs
        _, peak = seconds_and_peak(partial(estimator.fit, X))
        forms = X, np.ascontiguousarray(X), X.astype("float32")
        times = [seconds(partial(clone(estimator).fit, form), 2) for form in forms]
        times.append(seconds(partial(GridSearchCV(estimator, {}, cv=KFold(3), refit=False).fit, X)) / 3)
        times.append(seconds(partial(estimator.transform, X[:1]), 5))
        yield f"| {type(estimator).__name__} | {' | '.join(f'{time:.2g} s' for time in times)} | {peak:.2f} GB |"


def wide_tables() -> Iterator[str]:
    counts = make_ffpe_cohort(300, 60_000, dropout=0, random_state=2).counts
    checking = seconds(lambda: check_cohort(skfrna.GeneFilter(), counts, reset=True), 3)
    filtering = seconds(lambda: skfrna.GeneFilter().fit(counts), 3)
    yield f"\nValidating a 300 × 60,000 DataFrame takes {checking:.2g} s of GeneFilter.fit's {filtering:.2g} s.\n"


def cold_starts() -> Iterator[str]:
    cohort, program = make_ffpe_cohort(200, 20_000, dropout=0, random_state=2), Path(sys.executable).with_name("skfrna")
    yield "| Command, in a new process | Time |\n|---|---|"
    with tempfile.TemporaryDirectory() as folder:
        cohort.counts.astype(int).T.to_csv(Path(folder, "counts.csv"), index_label="gene")
        cohort.counts[:1].astype(int).T.to_csv(Path(folder, "patient.csv"), index_label="gene")
        cohort.clinical.to_csv(Path(folder, "clinical.csv"))
        environment = os.environ | {"NUMBA_CACHE_DIR": str(Path(folder, "kernels"))}
        for label, arguments in {
            "`skfrna --help`": "--help",
            "`skfrna demo`, compiling the kernels": "demo",
            "`skfrna demo`, again": "demo",
            "`skfrna run`, 200 × 20,000 counts, three batches": (
                "run counts.csv --annotations clinical.csv --outcome relapsed --batch batch --out out"
            ),
            "`skfrna predict`, one patient": "predict out/risk_model.skfrna patient.csv",
        }.items():
            call = partial(
                subprocess.run,
                [program, *arguments.split()],
                cwd=folder,
                env=environment,
                check=True,
                capture_output=True,
            )
            yield f"| {label} | {seconds(call):.2g} s |"


if __name__ == "__main__":
    for table in (containers, wide_tables, cold_starts):
        print(*table(), sep="\n", flush=True)
