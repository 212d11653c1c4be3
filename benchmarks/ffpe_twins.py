"""How near a repaired FFPE profile comes to its frozen twin. Needs SKFRNA_DATA and, for ``twins``, R's sva.

python benchmarks/ffpe_twins.py [twins ffpe_alone biology subtypes]
"""

import subprocess
import sys
import tempfile
from collections.abc import Callable, Iterator
from functools import cache
from pathlib import Path

import numpy as np
import pandas as pd
from preffect_experiments import Row, print_table, real_panel

from skfrna import ConsensusUMAPClusterer, CountNormalizer, PreffectImputer, annotate
from skfrna.preprocessing import failed_libraries

# The last is two sequencing runs of the same tumours, one with handling artefacts.
COHORTS = ("sarcoma_ffpe_ff", "ccrcc_ffpe_rnalater", "luad_ffpe_frozen", "sarcoma_mirna_two_runs")
N_FOLDS = 8

# From the training counts, whether each is frozen, and new FFPE counts, to their log differences from frozen samples.
Method = Callable[[pd.DataFrame, pd.Series, pd.DataFrame], pd.DataFrame]


@cache
def paired(name: str) -> tuple[pd.DataFrame, pd.DataFrame]:
    """The genes that frozen samples count well, and each sample's `frozen`, `patient` and `specimen`."""
    counts, meta = real_panel(name, 3000)
    frozen = meta.run == "benchmark" if "run" in meta else meta.preservation != "FFPE"
    meta = meta.assign(frozen=frozen, specimen=meta.patient.astype(str) + meta.get("tissue", ""))
    if "library" in meta:
        meta = meta[~frozen | (meta.library == "polyA")]
    counts = counts.loc[meta.index]
    return counts.loc[:, counts[meta.frozen].mean() >= 20], meta


def twin_ids(meta: pd.DataFrame) -> pd.DataFrame:
    """A row for each specimen that has both: its ``patient``, and its ``ffpe`` and ``frozen`` samples."""
    samples = meta.assign(sample=meta.index, kind=np.where(meta.frozen, "frozen", "ffpe"))
    return samples.pivot(index=["patient", "specimen"], columns="kind", values="sample").dropna().reset_index()


def logs(counts: pd.DataFrame) -> pd.DataFrame:
    values = np.log2(1e6 * counts.div(counts.sum(axis=1), axis=0) + 2)
    return values.sub(values.mean(axis=1), axis=0)


def limma(counts: pd.DataFrame, frozen: pd.Series, new: pd.DataFrame) -> pd.DataFrame:
    """removeBatchEffect's shift of each gene's mean."""
    return logs(new) - logs(counts[~frozen]).mean()


def frozen_mean(counts: pd.DataFrame, frozen: pd.Series, new: pd.DataFrame) -> pd.DataFrame:
    """The same profile for everyone, which ignores the library: shrinkage alone. It has no correlation."""
    return pd.DataFrame(0.0, new.index, new.columns)


def combat_seq(counts: pd.DataFrame, batch: pd.Series) -> np.ndarray:
    with tempfile.TemporaryDirectory() as folder:
        np.savetxt(Path(folder, "in"), np.column_stack([batch.factorize()[0], counts]))
        job = 'x <- as.matrix(read.table("in")); write(sva::ComBat_seq(t(x[, -1]), x[, 1]), "out", 1)'
        subprocess.run(["Rscript", "-e", job], cwd=folder, check=True, capture_output=True)
        return np.loadtxt(Path(folder, "out")).reshape(counts.shape)


def with_combat_seq(counts: pd.DataFrame, frozen: pd.Series, new: pd.DataFrame) -> pd.DataFrame:
    """It cannot adjust new samples, so they take part in its fit."""
    both = pd.concat([counts, new])
    frozen = frozen.reindex(both.index, fill_value=False)
    adjusted = logs(pd.DataFrame(combat_seq(both, frozen), both.index, both.columns))
    return adjusted.loc[new.index] - adjusted[frozen].mean()


def frozen_batch(counts: pd.DataFrame, frozen: pd.Series, new: pd.DataFrame) -> pd.DataFrame:
    preservation = frozen.map({True: "frozen", False: "FFPE"}).rename("preservation")
    model = PreffectImputer(batch="preservation", reference="frozen", random_state=0)
    model.fit(annotate(counts, preservation))
    repaired = model.transform(annotate(new, pd.Series("FFPE", new.index, name="preservation")))
    return logs(repaired.set_axis(new.index)) - logs(counts[frozen]).mean()


def frozen_cohort(counts: pd.DataFrame, frozen: pd.Series, new: pd.DataFrame) -> pd.DataFrame:
    model = PreffectImputer(reference="reference_cohort", reference_cohort=counts[frozen], random_state=0)
    return logs(model.fit(counts[~frozen]).transform(new)) - logs(counts[frozen]).mean()


def no_frozen(counts: pd.DataFrame, frozen: pd.Series, new: pd.DataFrame) -> pd.DataFrame:
    model = PreffectImputer(random_state=0).fit(counts[~frozen])
    return logs(model.transform(new)) - logs(model.transform(counts[~frozen])).mean()


def deeper_half(counts: pd.DataFrame, frozen: pd.Series, new: pd.DataFrame) -> pd.DataFrame:
    """The deeper half of the FFPE libraries stands in for frozen samples."""
    ffpe = counts[~frozen]
    median = ffpe.sum(axis=1).median()
    known, new = (
        annotate(each, (each.sum(axis=1) > median).map({True: "deep", False: "shallow"}).rename("half"))
        for each in (ffpe, new)
    )
    model = PreffectImputer(batch="half", reference="deep", random_state=0).fit(known)
    return logs(model.transform(new).droplevel("half")) - logs(model.transform(known)).mean()


def against_twins(name: str, method: Method) -> tuple[float, float]:
    """The mean squared error and the mean correlation, with both samples of a patient held out."""
    counts, meta = paired(name)
    pairs, errors, correlations = twin_ids(meta), [], []
    for fold in range(N_FOLDS):
        patients = pairs.patient.unique()[fold::N_FOLDS]
        known, test = ~meta.patient.isin(patients), pairs[pairs.patient.isin(patients)]
        repaired = method(counts[known], meta.frozen[known], counts.loc[test.ffpe])
        twins = logs(counts.loc[test.frozen]).set_axis(repaired.index) - logs(counts[known & meta.frozen]).mean()
        errors += list(((repaired - twins) ** 2).mean(axis=1))
        with np.errstate(invalid="ignore"):  # the frozen mean does not vary
            correlations += list(repaired.corrwith(twins, axis=1))
    return np.mean(errors), np.mean(correlations)


def compare(methods: dict[str, Method]) -> Iterator[Row]:
    for name in COHORTS:
        results = {label: against_twins(name, method) for label, method in methods.items()}
        yield {"cohort": f"`{name}`"} | {label: f"{error:.3f} ({r:.3f})" for label, (error, r) in results.items()}


def twins() -> Iterator[Row]:
    baselines = {"frozen mean": frozen_mean, "limma": limma, "ComBat-seq": with_combat_seq}
    return compare(baselines | {"frozen batch": frozen_batch, "frozen cohort": frozen_cohort})


def ffpe_alone() -> Iterator[Row]:
    return compare({"raw counts": limma, "default": no_frozen, "towards the deeper half": deeper_half})


def biology() -> Iterator[Row]:
    """The share that is kept of a program planted in a third of the kidney's FFPE samples, and in no frozen one."""
    counts, meta = paired("ccrcc_ffpe_rnalater")
    ffpe = meta[~meta.frozen]
    carriers = ffpe.patient.isin(ffpe.patient.unique()[::3])
    for fold_change, step in (4, 25), (2, 25), (1.5, 10):
        planted, genes = counts.copy(), counts.columns[::step]
        planted.loc[ffpe.index[carriers], genes] *= fold_change
        kept = share_kept(planted, meta.frozen, carriers, genes)
        yield {"program": f"{fold_change}-fold in {100 // step}% of the genes"} | kept
    for lacking in ("normal", "tumour"):
        known = ~(meta.frozen & (meta.tissue == lacking))
        kept = share_kept(counts[known], meta.frozen[known], ffpe.tissue == "tumour", counts.columns)
        yield {"program": f"tumour against normal, without frozen {lacking}"} | kept


def share_kept(counts: pd.DataFrame, frozen: pd.Series, carriers: pd.Series, genes: pd.Index) -> Row:
    results = (each(counts, frozen, counts[~frozen]) for each in (limma, frozen_batch, no_frozen))
    before, *after = (each.loc[carriers, genes].mean() - each.loc[~carriers, genes].mean() for each in results)
    return dict(zip(("frozen batch", "FFPE alone"), np.dot(after, before) / (before @ before), strict=True))


def subtypes() -> Iterator[Row]:
    """The share of the variance of log depth that the sarcomas' subtypes explain, as the mean of five seeds."""
    counts, meta = real_panel("sarcoma_ffpe_ff", 5000)
    both = annotate(counts, meta[["preservation"]])
    sound, ffpe = ~failed_libraries(counts).failed.to_numpy(), (meta.preservation == "FFPE").to_numpy()
    repair = PreffectImputer(batch="preservation", reference="frozen", random_state=0)
    for samples, X, imputer in [
        ("all", both, repair),
        ("without failed libraries", both[sound], repair),
        ("FFPE alone, without them", both[sound & ffpe], PreffectImputer(random_state=0)),
    ]:
        raw, denoised = depth_explained(X), depth_explained(imputer.fit_transform(X))
        yield {"samples": samples, "raw counts": raw, "PreffectImputer": denoised}


def depth_explained(counts: pd.DataFrame) -> float:
    expression, shares = CountNormalizer().fit_transform(counts), []
    for seed in range(5):
        labels = ConsensusUMAPClusterer(random_state=seed).fit_predict(expression)
        depth = np.log(counts.sum(axis=1))[labels >= 0]
        shares.append(depth.groupby(labels[labels >= 0]).transform("mean").var() / depth.var())
    return float(np.mean(shares))


if __name__ == "__main__":
    tables = {each.__name__: each for each in (twins, ffpe_alone, biology, subtypes)}
    for chosen in sys.argv[1:] or tables:
        print(f"\n## {chosen}\n")
        print_table(tables[chosen]())
