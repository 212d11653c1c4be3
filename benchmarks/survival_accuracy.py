"""The accuracy table of docs/survival.md, and the coverage in docs/recurrence.md.

Needs SKFRNA_DATA and scikit-survival.
"""

import os
import tomllib
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import pandas as pd
from sksurv.linear_model import CoxPHSurvivalAnalysis
from sksurv.util import Surv

import skfrna
from skfrna.prognosis import concordance_interval, cross_validate_risk, make_folds, survival_outcome

DATA = Path(os.environ["SKFRNA_DATA"])
# Fewer teach a model too little for a comparison.
MIN_EVENTS = 20
# Cohorts that share fewer genes are not pooled.
MIN_POOLED_GENES = 1000

Followed = tuple[pd.DataFrame, pd.DataFrame]


def load(name: str) -> Followed:
    [path] = DATA.rglob(f"{name}.*.csv.gz")
    sheet = pd.read_csv(path.with_name(f"{name}.meta.csv"), index_col="sample").rename(columns={"recurrence": "event"})
    y = survival_outcome(sheet["event"], sheet["time"]).dropna().query("time > 0").add_prefix(name, axis=0)
    X = pd.read_csv(path, index_col="sample").astype(float).add_prefix(name, axis=0).loc[y.index]
    return skfrna.annotate(X, pd.Series(name, X.index, name="study")), y


def standardised(X: pd.DataFrame) -> pd.DataFrame:
    by_study = X.groupby("study")
    return ((X - by_study.transform("mean")) / by_study.transform("std")).fillna(0)


def zador(X: pd.DataFrame, y: pd.DataFrame, new: pd.DataFrame) -> np.ndarray:
    """Modules, a t-test and a logistic regression, at the time by which 70% of the events occur."""
    event, time = y["event"].to_numpy(bool), y["time"].to_numpy()
    horizon = np.quantile(time[event], 0.7)
    known, network = event | (time > horizon), skfrna.WGCNATransformer().fit(standardised(X))
    classifier = skfrna.MetaGeneClassifier().fit(network.transform(standardised(X))[known], time[known] <= horizon)
    return classifier.decision_function(network.transform(standardised(new)))


def ridge_cox(X: pd.DataFrame, y: pd.DataFrame, new: pd.DataFrame) -> np.ndarray:
    """On 100 principal components, with a penalty equal to the number of genes."""
    Z = standardised(X).to_numpy()
    axes = np.linalg.svd(Z, full_matrices=False)[2][: min(len(Z) - 1, 100)].T
    cox = CoxPHSurvivalAnalysis(alpha=Z.shape[1]).fit(Z @ axes, Surv.from_arrays(y["event"].astype(bool), y["time"]))
    return standardised(new).to_numpy() @ axes @ cox.coef_


def scores(X: pd.DataFrame, y: pd.DataFrame, new: pd.DataFrame) -> Iterator[tuple[str, np.ndarray]]:
    yield "The method of Zador et al.", zador(X, y, new)
    yield "Ridge Cox on all genes", ridge_cox(X, y, new)
    model = skfrna.make_survival_pipeline("study" if X.index.unique("study").size > 1 else None)
    # Modules change no prediction.
    adapted = skfrna.adapt(
        model.set_params(metagenesurvival__network=None, metagenesurvival__genes=True).fit(X, y), new
    )
    yield "Default", adapted.predict(new)
    if adapted[-1].prior_coef_ is not None:
        yield "The general score alone", adapted[-1].prior_score(adapted[:-1].transform(new))
    yield "prior=None", skfrna.adapt(model.set_params(metagenesurvival__prior=None).fit(X, y), new).predict(new)


def external_c_indices() -> Iterator[dict[str, object]]:
    for group, names in tomllib.loads((DATA / "cohorts.toml").read_text())["survival"].items():
        cohorts = {name: load(name) for name in names}
        for name, (new, truth) in cohorts.items():
            others = [cohorts[other] for other in names if other != name]
            for training in [[cohort] for cohort in others] + [others] * (len(others) > 1):
                X, y = (pd.concat(parts, join="inner") for parts in zip(*training, strict=True))
                genes = X.columns.intersection(new.columns)
                if y["event"].sum() >= MIN_EVENTS and (len(training) == 1 or len(genes) >= MIN_POOLED_GENES):
                    found = scores(X[genes], y, new[genes])
                    row = {method: concordance_interval(truth, score).c for method, score in found}
                    yield {"trained on": "one" if len(training) == 1 else "all others", "group": group, **row}


def interval_covers(X: pd.DataFrame, y: pd.DataFrame, seed: int, *, shuffled: bool) -> bool:
    """Whether the cross-validated interval of 150 patients covers their folds' mean C-index in all the others."""
    rng, model = np.random.default_rng(seed), skfrna.MetaGeneSurvival(genes=True)
    drawn, rest = np.split(rng.permutation(len(X)), [150])
    few, fate = X.iloc[drawn], y.iloc[rng.permutation(drawn) if shuffled else drawn].set_axis(X.index[drawn])
    folds = make_folds(few, fate)
    row = cross_validate_risk(model, few, fate, cv=folds, times=5).concordance.loc["all folds", "model", "all"]
    if shuffled:
        return row["low"] <= 0.5 <= row["high"]
    fits = (model.fit(few.iloc[fold.train], fate.iloc[fold.train]) for fold in folds)
    return row["low"] <= np.mean([fit.score(X.iloc[rest], y.iloc[rest]) for fit in fits]) <= row["high"]


def print_accuracy() -> None:
    table = pd.DataFrame(external_c_indices()).groupby(["trained on", "group"]).mean()
    for training, rows in table.groupby("trained on"):
        print(f"Trained on {training}:", rows.loc[training].T.assign(mean=rows.mean()).round(3).to_string(), sep="\n")


def print_coverage(n_draws: int = 200) -> None:
    X = pd.read_csv(DATA / "survival/metabric.expr.csv.gz", index_col="sample")
    sheet = pd.read_csv(DATA / "survival/metabric.meta.csv", index_col="sample")
    y = survival_outcome(sheet["status"] == "Died of Disease", sheet["time"])
    for name, shuffled in {"shuffled outcomes": True, "true outcomes": False}.items():
        covered = [interval_covers(X, y, seed, shuffled=shuffled) for seed in range(n_draws)]
        print(f"Coverage with {name}: {np.mean(covered):.3f}")


if __name__ == "__main__":
    print_accuracy()
    print_coverage()
