"""Whether clusters come back: with other seeds, and with other patients."""

from collections.abc import Sequence
from itertools import combinations
from typing import NamedTuple

import numpy as np
import pandas as pd
from sklearn.base import clone
from sklearn.metrics import adjusted_rand_score

from skfrna.cluster.consensus.clusterers import seeded_clone
from skfrna.cluster.consensus.resolution import consensus_labels
from skfrna.cluster.consensus_umap import ConsensusUMAPClusterer
from skfrna.cluster.labels import check_labels
from skfrna.cluster.plan import as_list, draw_seed, plan_fit
from skfrna.cluster.resamples import FRACTION, best_jaccard, draw_subsets
from skfrna.cohort.patients import patient_codes
from skfrna.cohort.validation import check_number
from skfrna.runtime import run_tasks
from skfrna.runtime.blas import one_blas_thread
from skfrna.typing import Cohort, IntArray, Model, PerSample, Seed


@one_blas_thread()
def reproducibility_curve(
    estimator: ConsensusUMAPClusterer,
    X: Cohort,
    n_embeddings: Sequence[int] = (1, 2, 4, 8, 16, 32, 64, 100),
    *,
    n_repeats: int = 4,
) -> pd.DataFrame:
    """The agreement between independent fits, against their number of embeddings.

    Each repeat makes the largest number of embeddings once, and takes the consensus of its first few.

    Parameters
    ----------
    estimator : ConsensusUMAPClusterer
        Supplies every other parameter; it is not changed. The repeats take the seeds from its
        ``random_state`` upward.
    X : array or DataFrame of shape (n_samples, n_genes)
    n_embeddings : sequence of int
    n_repeats : int, default=4
        Every pair of repeats is compared.

    Returns
    -------
    DataFrame
        Indexed by ``n_embeddings``: the mean ``ari`` over the pairs, ``ari_min``, ``ari_max`` and the mean
        ``n_clusters``.

    Examples
    --------
    >>> from sklearn.datasets import make_blobs
    >>> X, _ = make_blobs(90, n_features=20, random_state=0)
    >>> reproducibility_curve(ConsensusUMAPClusterer(random_state=0), X, [8, 16], n_repeats=2)["ari"].tolist()
    [1.0, 1.0]
    """
    if not isinstance(estimator, ConsensusUMAPClusterer):
        raise ValueError(
            f"estimator must be a ConsensusUMAPClusterer, not {type(estimator).__name__}. "
            "For a Pipeline, pass its last step and the output of the others."
        )
    sizes = as_list("n_embeddings", n_embeddings)
    for size in sizes:
        check_number("n_embeddings", size, 1, whole=True)
    check_number("n_repeats", n_repeats, 2, whole=True)
    plan, sizes = plan_fit(clone(estimator), X), sorted(set(sizes))
    structure = plan.test_structure().score
    repeats = []
    for repeat in range(n_repeats):
        progress = f"Repeat {repeat + 1} of {n_repeats}" if estimator.verbose else None
        runs = plan.run(sizes[-1], plan.seed + repeat, estimator.n_jobs, progress)
        tasks = [(runs.labels[:size, 0], plan.rule, plan.spectrum, structure) for size in sizes]
        repeats.append(run_tasks(consensus_labels, tasks, n_jobs=estimator.n_jobs))
    rows = []
    for labelings in zip(*repeats, strict=True):
        ari = [adjusted_rand_score(*pair) for pair in combinations(labelings, 2)]
        rows.append((np.mean(ari), min(ari), max(ari), np.mean([labels.max() + 1 for labels in labelings])))
    return pd.DataFrame(rows, pd.Index(sizes, name="n_embeddings"), ["ari", "ari_min", "ari_max", "n_clusters"])


class ResamplingStability(NamedTuple):
    """What `resampling_stability` found."""

    clusters: pd.DataFrame
    """Each cluster's ``size``, mean ``jaccard``, and share of resamples ``recovered`` and ``dissolved``."""
    resamples: pd.DataFrame
    """Each resample's ``ari`` with the whole cohort's labels, and its ``n_clusters``."""


def resampling_stability(
    estimator: Model,
    X: Cohort,
    labels: PerSample | None = None,
    *,
    n_resamples: int = 20,
    fraction: float = FRACTION,
    n_jobs: int | None = None,
    random_state: Seed = None,
    verbose: bool = False,
) -> ResamplingStability:
    """Cluster random subsets of the patients afresh, and see whether each cluster is found again.

    A cluster is matched to the one in the subset with which it has the highest Jaccard index: above 0.75 it is
    recovered, and at 0.5 or below dissolved (Hennig 2008). A `ConsensusUMAPClusterer` does this for itself, as its
    ``stability``; this function takes any clusterer, or a Pipeline whose preprocessing should be refitted too.

    Parameters
    ----------
    estimator : estimator or Pipeline with ``fit_predict``
        Cloned for each subset.
    X : array or DataFrame of shape (n_samples, n_genes)
    labels : array of shape (n_samples,), optional
        The clusters of the whole cohort; found with `estimator` if not given.
    n_resamples : int, default=20
    fraction : float, default=0.8
        The share of patients in each subset, drawn without replacement, each with all of their samples.
    n_jobs : int, optional
    random_state : int, RandomState or None
        Draws the subsets, and seeds every step of `estimator` that has no seed.
    verbose : bool, default=False

    Returns
    -------
    ResamplingStability
        The tables ``clusters`` and ``resamples``.

    Examples
    --------
    >>> from sklearn.datasets import make_blobs
    >>> X, _ = make_blobs(90, n_features=20, random_state=0)
    >>> found = resampling_stability(ConsensusUMAPClusterer(n_embeddings=8), X, n_resamples=2, random_state=0)
    >>> found.clusters["jaccard"].tolist()
    [1.0, 1.0, 1.0]
    """
    check_number("n_resamples", n_resamples, 1, whole=True)
    check_number("fraction", fraction, 0.1, 1)
    X = np.asarray(X) if isinstance(X, list) else X
    rng, patients = np.random.default_rng(draw_seed(random_state)), patient_codes(X)
    seed, *seeds = rng.integers(2**31, size=n_resamples + 1).tolist()
    whole = _fit_predict(estimator, X, np.arange(len(patients)), seed) if labels is None else labels
    codes, names = check_labels(X, whole)
    subsets = draw_subsets(patients, n_resamples, rng, fraction)
    tasks = [(estimator, X, rows, seed) for rows, seed in zip(subsets, seeds, strict=True)]
    found = run_tasks(_fit_predict, tasks, n_jobs=n_jobs, progress="Resampling" if verbose else None)

    pairs = [(codes[rows], again) for rows, again in zip(subsets, found, strict=True)]
    jaccard = pd.DataFrame([best_jaccard(*pair, len(names)) for pair in pairs], columns=names)
    clusters = {
        "size": np.bincount(codes[codes >= 0]),
        "jaccard": jaccard.mean(),
        "recovered": (jaccard > 0.75).sum() / jaccard.count(),
        "dissolved": (jaccard <= 0.5).sum() / jaccard.count(),
    }
    resamples = {"ari": [adjusted_rand_score(*pair) for pair in pairs], "n_clusters": [x.max() + 1 for x in found]}
    return ResamplingStability(pd.DataFrame(clusters), pd.DataFrame(resamples).rename_axis("resample"))


def _fit_predict(estimator: Model, X: Cohort, rows: IntArray, seed: int) -> IntArray:
    subset = X.iloc[rows] if isinstance(X, pd.DataFrame) else X[rows]
    return check_labels(subset, seeded_clone(estimator, seed).fit_predict(subset)).codes
