"""What each way of calling an estimator costs: containers, precision, searches, one sample, and wide tables."""

from collections.abc import Iterator
from functools import partial

import numpy as np
from harness import duration, seconds
from sklearn.base import clone
from sklearn.model_selection import GridSearchCV, KFold
from sklearn.utils import get_tags

import skfrna
from skfrna.cohort.validation import check_cohort
from skfrna.datasets import make_ffpe_cohort


def containers() -> Iterator[str]:
    cohort = make_ffpe_cohort(250, 4000, dropout=0, random_state=2)
    logs, y = skfrna.CountNormalizer().fit_transform(cohort.counts), cohort.clinical.relapsed
    yield "| `fit`, 250 × 4,000 | DataFrame | array | float32 | per fold of a search | one new sample |"
    yield "|---|---|---|---|---|---|"
    for estimator in [
        skfrna.NBDistributionSelector(),
        skfrna.PreffectImputer(random_state=0),
        skfrna.WGCNATransformer(),
        skfrna.ConsensusUMAPClusterer(random_state=0),
        skfrna.MetaGeneClassifier(),
    ]:
        X = cohort.counts if get_tags(estimator).input_tags.positive_only else logs
        estimator.fit(X, y)
        forms = X, np.ascontiguousarray(X), X.astype("float32")
        times = [seconds(partial(clone(estimator).fit, form, y)) for form in forms]
        times.append(seconds(partial(GridSearchCV(estimator, {}, cv=KFold(3), refit=False).fit, X, y)) / 3)
        times.append(seconds(partial(getattr(estimator, "predict", None) or estimator.transform, X[:1])))
        yield f"| `{type(estimator).__name__}` | {' | '.join(map(duration, times))} |"


def wide_tables() -> Iterator[str]:
    counts = make_ffpe_cohort(300, 60_000, dropout=0, random_state=2).counts
    checking = duration(seconds(lambda: check_cohort(skfrna.GeneFilter(), counts, reset=True)))
    filtering = duration(seconds(lambda: skfrna.GeneFilter().fit(counts)))
    yield f"\nValidating a 300 × 60,000 DataFrame takes {checking} of `GeneFilter.fit`'s {filtering}."


if __name__ == "__main__":
    for table in (containers, wide_tables):
        print(*table(), sep="\n", flush=True)
