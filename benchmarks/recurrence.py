"""The classifier and the statistics around it, beside statsmodels, scikit-learn, SciPy and R. Sizes are in modules."""

from collections.abc import Iterator

import numpy as np
import pandas as pd
import statsmodels.api as sm
from harness import Case, fastest, in_r, report
from scipy import stats
from sklearn.decomposition import PCA
from sklearn.feature_selection import SelectKBest
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import brier_score_loss, roc_auc_score
from sklearn.model_selection import StratifiedKFold
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler, scale

import skfrna
from skfrna import prognosis
from skfrna.metrics import auc_interval, delong_test

SIZES = ((40, 5), (300, 30), (3000, 60))
RNG = np.random.default_rng(0)


def plain_model():
    return make_pipeline(SelectKBest(k=3), StandardScaler(), LogisticRegression())


def classifier(X: pd.DataFrame, y: np.ndarray) -> Iterator[Case]:
    ours, peer, one = skfrna.MetaGeneClassifier().fit(X, y), plain_model().fit(X, y), X[:1]

    def with_intervals() -> object:
        best = np.argsort(stats.ttest_ind(X[y], X[~y], equal_var=False).pvalue)[:3]
        return sm.Logit(y, sm.add_constant(X.iloc[:, best])).fit(disp=0).conf_int()

    fits = fastest(with_intervals, lambda: peer.fit(X, y))
    yield Case("`MetaGeneClassifier.fit`", lambda: ours.fit(X, y), "statsmodels or scikit-learn", fits)
    yield Case("The same, one sample", lambda: ours.predict_proba(one), "scikit-learn", lambda: peer.predict_proba(one))


def judge(model, X: pd.DataFrame, y: np.ndarray) -> list:
    """The figures of a validation, bar DeLong's intervals and tests."""
    risk, log_odds = model.predict_proba(X)[:, 1], model.decision_function(X)
    scores = [log_odds, *model[0].transform(X).T]
    odds_ratios = [sm.Logit(y, sm.add_constant(scale(score))).fit(disp=0).conf_int() for score in scores]
    calibration = sm.Logit(y, sm.add_constant(log_odds)).fit(disp=0).params, brier_score_loss(y, risk)
    return [[roc_auc_score(y, score) for score in scores], odds_ratios, calibration]


def validation(X: pd.DataFrame, y: np.ndarray) -> Iterator[Case]:
    ours, peer = skfrna.MetaGeneClassifier(alpha=1).fit(X, y), plain_model().fit(X, y)
    folds, name = list(StratifiedKFold(2).split(X, y)), "scikit-learn and statsmodels, without DeLong"
    yield Case("`validate`", lambda: prognosis.validate(ours, {"new": (X, y)}), name, lambda: judge(peer, X, y))
    yield Case(
        "`cross_validate_risk`",
        lambda: prognosis.cross_validate_risk(ours, X, y, cv=folds),
        name,
        lambda: [judge(plain_model().fit(X.iloc[a], y[a]), X.iloc[b], y[b]) for a, b in folds],
    )
    a, b = RNG.normal(y, 1, (2, len(y)))
    setup = 'library(pROC); curve <- function(k) roc(X[, 1], X[, k], direction = "<", quiet = TRUE)'
    interval, test = (
        in_r(setup, call, X=np.c_[y, a, b]) for call in ("ci.auc(curve(2))", "roc.test(curve(2), curve(3))")
    )
    yield Case("`auc_interval`", lambda: auc_interval(y, a), "pROC", interval)
    yield Case("`delong_test`", lambda: delong_test(y, a, b), "pROC", test)


def associations(X: pd.DataFrame, y: np.ndarray) -> Iterator[Case]:
    grade, time = pd.Series(np.arange(len(X)) % 3, name="grade"), pd.Series(RNG.exponential(5, len(X)))
    graded, event = skfrna.annotate(X, grade), pd.Series(y).astype(int)

    def table(test) -> pd.DataFrame:
        columns = {"statistic": test.statistic, "p": test.pvalue, "q": stats.false_discovery_control(test.pvalue)}
        return pd.DataFrame(columns, X.columns)

    yield Case(
        "`module_anova`",
        lambda: prognosis.module_anova(graded, "grade"),
        "SciPy, pandas",
        lambda: table(stats.f_oneway(*(rows for _, rows in X.groupby(grade)))).join(X.groupby(grade).mean().T),
    )
    yield Case(
        "`time_to_recurrence`",
        lambda: prognosis.time_to_recurrence(X, time, event),
        "SciPy, pandas",
        lambda: table(stats.pearsonr(X[y], time[y].to_frame())),
    )
    yield Case(
        "`outcome_at_horizon`",
        lambda: prognosis.outcome_at_horizon(time, event, 5),
        "pandas",
        lambda: ((event == 1) & (time <= 5)).astype(int)[(event == 1) | (time >= 5)],
    )


def robustness(y: np.ndarray, n_genes: int) -> Iterator[Case]:
    X = pd.DataFrame(RNG.normal(RNG.normal(y)[:, None], 1.5, (len(y), n_genes))).add_prefix("g")
    model = make_pipeline(skfrna.WGCNATransformer(modules={"M": list(X)}), skfrna.MetaGeneClassifier()).fit(X, y)
    values = scale(X)

    def gene_aucs() -> list[float]:
        return [roc_auc_score(y, gene) for gene in values.T]

    def removal() -> list[float]:
        order = np.argsort(gene_aucs())[::-1]
        return [roc_auc_score(y, PCA(1).fit_transform(values[:, order[k:]])) for k in range(min(101, n_genes))]

    for function, peer in [(prognosis.gene_removal_curve, removal), (prognosis.gene_performance, gene_aucs)]:
        work = f"`{function.__name__}`, on ten times as many genes"
        yield Case(work, lambda f=function: f(model, X, y), "scikit-learn loop", peer)


def cases(n_samples: int, n_modules: int) -> Iterator[Case]:
    X = pd.DataFrame(RNG.normal(size=(n_samples, n_modules))).add_prefix("M")
    y = (X.iloc[:, :3].sum(axis=1) + RNG.normal(0, 2, n_samples) > 0).to_numpy()
    for group in (classifier, validation, associations):
        yield from group(X, y)
    yield from robustness(y, 10 * n_modules)


if __name__ == "__main__":
    report(cases, SIZES)
