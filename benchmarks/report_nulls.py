"""How often a report's summary claims something in studies whose annotations are random.

It needs ``lusc_tcga_raw`` in the folder that SKFRNA_DATA names.
"""

import logging
import os
import re
import sys
from pathlib import Path

import numpy as np
import pandas as pd

import skfrna
from skfrna.report.confounders import technical_checks
from skfrna.report.summary import summarise

CLAIMS = {
    "The model beat chance": "risk model ranked patients better",
    "It added information to grade": "added information",
    "The outcome is confounded with the batch or the purity": "confounded with the (batch|tumour content)",
    "A subtype follows one of those": "follows? the (batch|tumour content)",
    "Any gene differs between the groups": r"^[1-9][\d,]* of \d+ genes differ",
    "The subtypes differ in survival": "They differ in the time",
}


def summary(counts: pd.DataFrame, clinical: pd.DataFrame, seed: int) -> list[str]:
    rng = np.random.default_rng(seed)
    X = counts.sample(80, random_state=rng)
    sheet = clinical.sample(80, random_state=rng).set_axis(X.index)
    sheet = sheet.assign(
        purity=rng.random(80), **{name: rng.integers(3, size=80) for name in ("run", "grade", "group")}
    )
    roles = {"batch": "run", "grade": "grade", "traits": "purity", "compare": "group"}
    study = skfrna.Study(outcome="event", time="time", quiet=True, jobs=1, **roles).fit(skfrna.annotate(X, sheet))
    results = study._results()
    findings = [finding for found in summarise(results, technical_checks(results)).values() for finding in found]
    return [f"{each.claim} {each.detail}" for finding in findings for each in (finding, *finding.qualifiers)]


if __name__ == "__main__":
    logging.disable()
    [path] = Path(os.environ["SKFRNA_DATA"]).rglob("lusc_tcga_raw.counts.csv.gz")
    counts = skfrna.GeneFilter(n_top=300).fit_transform(pd.read_csv(path, index_col="sample"))
    clinical = pd.read_csv(path.with_name("lusc_tcga_raw.meta.csv"), index_col="sample")[["event", "time"]].dropna()
    summaries = [summary(counts, clinical, seed) for seed in range(int(sys.argv[1]) if sys.argv[1:] else 200)]
    print("| The summary said | Studies |\n|---|---|")
    for claim, pattern in CLAIMS.items():
        print(f"| {claim} | {np.mean([any(re.search(pattern, line) for line in lines) for lines in summaries]):.1%} |")
    print(
        f"\n{np.mean([any('subtypes were found' in line for line in lines) for lines in summaries]):.0%} had subtypes."
    )
