"""Whether modules hold in a second cohort: the permutation Z-summary of Langfelder et al. 2011."""

from typing import NamedTuple

import numpy as np
import pandas as pd
from sklearn.utils import check_random_state

from skfrna.coexpression.correlation import Profiles, correlate
from skfrna.coexpression.settings import MIN_SAMPLES, NetworkType, measured_genes, standard_power, varying_genes
from skfrna.coexpression.tiles import Workers, thread_count
from skfrna.coexpression.transformer import WGCNATransformer
from skfrna.cohort.names import first_few, gene_names
from skfrna.cohort.scale import StatedScale
from skfrna.cohort.validation import check_cohort, check_number
from skfrna.exceptions import FewGenesError, InputError
from skfrna.numerics.moments import gene_moments
from skfrna.preprocessing.other_cohort import logs_of_genes
from skfrna.typing import Cohort, Seed

_DENSITY = ["variance_explained", "mean_kme", "mean_correlation", "mean_adjacency"]
_CONNECTIVITY = ["cor_connectivity", "cor_kme", "cor_correlation"]
# Fewer genes have no wiring to compare. The upper limit is R's, and bounds the time of a permutation.
_MIN_GENES, _MAX_GENES = 4, 1000
# Enough tasks to share out one large module.
_PERMUTATIONS_PER_TASK = 25


class _Structure(NamedTuple):
    """A set of genes in one cohort. `correlations` is flat, with zeros for the diagonal."""

    correlations: np.ndarray
    connectivity: np.ndarray
    kme: np.ndarray


def module_preservation(
    model: WGCNATransformer,
    X: Cohort,
    cohort: Cohort,
    *,
    n_permutations: int = 200,
    random_state: Seed = None,
    scale: StatedScale = "auto",
) -> pd.DataFrame:
    """Test whether each module is as dense, and wired alike, in another cohort, against random sets of its genes.

    A ``z_summary`` above 10 is strong evidence of preservation, and one under 2 is none. It grows with a
    module's size; ``median_rank`` (1 is best) does not. Only correlations matter, so `cohort` may come from
    another platform as it is. Modules of over 1,000 genes are represented by 1,000 drawn at random.

    Parameters
    ----------
    model : fitted WGCNATransformer
        Its `network`, `correlation`, `n_jobs` and `verbose` apply.
    X : DataFrame or array of shape (n_samples, n_genes)
        The cohort in which the modules were found.
    cohort : DataFrame or array
        The second cohort, on any scale. A DataFrame is matched by gene, under any of its names, and may lack genes.
    n_permutations : int, default=200
    random_state : int, RandomState or None
    scale : {"auto", "counts", "log_counts", "linear", "log"}, default="auto"
        The scale of `cohort`.

    Returns
    -------
    DataFrame
        By module: ``n_genes`` (in both cohorts), ``z_summary``, ``z_density``, ``z_connectivity``,
        ``median_rank``, and the seven observed statistics. NaN for a module with under four shared genes.

    Examples
    --------
    >>> import numpy as np
    >>> rng = np.random.default_rng(0)
    >>> X = np.repeat(rng.normal(size=(80, 3)), [60, 50, 40], axis=1) * rng.uniform(1, 2, 150)
    >>> X += rng.normal(size=X.shape)
    >>> X[40:, 110:] = rng.normal(size=(40, 40))  # the third module is lost in the second cohort
    >>> wgcna = WGCNATransformer(power=6).fit(X[:40])
    >>> (module_preservation(wgcna, X[:40], X[40:], random_state=0)["z_summary"] > 2).tolist()
    [True, True, False]
    """
    if not isinstance(model, WGCNATransformer):
        raise ValueError(f"model must be a fitted WGCNATransformer; got {type(model).__name__}.")
    check_number("n_permutations", n_permutations, 2, whole=True)
    first = check_cohort(model, X, reset=False, min_samples=MIN_SAMPLES)
    wanted, exact = getattr(model, "feature_names_in_", None), hasattr(model, "matches_exactly_")
    second = logs_of_genes(cohort, wanted, scale, "module_preservation", exact=exact)
    if second.shape[1] != first.shape[1] or len(second) < MIN_SAMPLES:
        raise InputError(
            f"cohort needs {MIN_SAMPLES} samples and, without gene names, the model's {first.shape[1]} genes; "
            f"it has {len(second)} and {second.shape[1]}."
        )
    shared = _usable(first) & _usable(second)
    if shared.sum() < _MIN_GENES:
        raise FewGenesError(
            f"Only {shared.sum()} of the model's genes ({first_few(gene_names(model))}) vary in both cohorts. "
            "Rows must be samples, and skfrna.GeneMapper converts between kinds of gene identifier."
        )
    reference, test = (Profiles.of(values[:, shared], model.correlation) for values in (first, second))
    rng = np.random.default_rng(check_random_state(random_state).randint(2**31))
    names = pd.Index(gene_names(model)[shared])
    members = {name: np.flatnonzero(names.isin(genes)) for name, genes in model.modules_.items()}
    tested = {
        name: genes if len(genes) <= _MAX_GENES else rng.choice(genes, _MAX_GENES, replace=False)
        for name, genes in members.items()
        if len(genes) >= _MIN_GENES
    }

    def compare(genes: np.ndarray, candidates: list[np.ndarray]) -> np.ndarray:
        original = _structure(reference[genes], model.network)
        signs = np.sign(original.correlations)
        return np.array([_statistics(original, signs, _structure(test[other], model.network)) for other in candidates])

    tasks = []
    for genes in tested.values():
        candidates = [genes, *(rng.choice(len(test), len(genes), replace=False) for _ in range(n_permutations))]
        starts = range(0, len(candidates), _PERMUTATIONS_PER_TASK)
        tasks += [(genes, candidates[start : start + _PERMUTATIONS_PER_TASK]) for start in starts]
    results = Workers(thread_count(model.n_jobs), model.verbose).run(compare, tasks, "Permutations")
    statistics = np.reshape([row for rows in results for row in rows], (len(tested), n_permutations + 1, 7))
    table = _summarise(statistics, list(tested)).reindex(pd.Index(members, name="module"))
    table.insert(0, "n_genes", [len(genes) for genes in members.values()])
    return table


def _usable(values: np.ndarray) -> np.ndarray:
    moments = gene_moments(values)
    return measured_genes(moments, len(values)) & varying_genes(moments)


def _structure(genes: Profiles, network: NetworkType) -> _Structure:
    # The package imports this file, and a model that only transforms needs neither of these.
    from skfrna.coexpression.adjacency import raise_to_power, to_similarity
    from skfrna.coexpression.eigengenes import leading_eigenvector

    correlations = correlate(genes, genes)
    component = leading_eigenvector(correlations)
    kme = component * np.sqrt(component @ correlations @ component)
    adjacency = to_similarity(correlations.copy(), network)
    np.fill_diagonal(adjacency, 0)
    np.fill_diagonal(correlations, 0)
    # Fixed powers, as in R, so that the usual thresholds for Z apply.
    connectivity, _ = raise_to_power(adjacency, slice(None), slice(0, len(genes)), standard_power(network))
    return _Structure(correlations.ravel(), connectivity, kme)


def _statistics(original: _Structure, signs: np.ndarray, other: _Structure) -> list[float]:
    """`_DENSITY`, then `_CONNECTIVITY`. A principal component's sign is arbitrary, hence the absolute values."""
    size = len(other.kme)
    n_pairs = size * (size - 1)
    return [
        float(np.mean(other.kme**2)),
        abs(np.mean(np.sign(original.kme) * other.kme)),
        signs @ other.correlations / n_pairs,
        other.connectivity.sum() / n_pairs,
        _agreement(original.connectivity, other.connectivity, size),
        abs(_agreement(original.kme.astype(float), other.kme.astype(float), size)),
        _agreement(original.correlations, other.correlations, n_pairs),
    ]


def _agreement(a: np.ndarray, b: np.ndarray, n: int) -> float:
    """Pearson's correlation over `n` entries; any others are zero in both."""
    sum_a, sum_b = float(a.sum()), float(b.sum())
    spread = (float(a @ a) - sum_a**2 / n) * (float(b @ b) - sum_b**2 / n)
    return (float(a @ b) - sum_a * sum_b / n) / spread**0.5 if spread > 0 else 0.0


def _summarise(statistics: np.ndarray, modules: list[str]) -> pd.DataFrame:
    """From modules × (observed, then each permutation) × statistics."""
    observed, null = pd.DataFrame(statistics[:, 0], modules, _DENSITY + _CONNECTIVITY), statistics[:, 1:]
    spread = null.std(axis=1, ddof=1)
    # A module of all the genes has no random set to differ from, only rounding error.
    z = (observed - null.mean(axis=1)) / np.where(spread > 1e-5 * np.abs(null.mean(axis=1)), spread, np.nan)
    density, connectivity = (z[group].median(axis=1, skipna=False) for group in (_DENSITY, _CONNECTIVITY))
    ranks = observed.rank(ascending=False)
    summary = {
        "z_summary": (density + connectivity) / 2,
        "z_density": density,
        "z_connectivity": connectivity,
        "median_rank": (ranks[_DENSITY].median(axis=1) + ranks[_CONNECTIVITY].median(axis=1)) / 2,
    }
    return pd.DataFrame(summary).join(observed)
