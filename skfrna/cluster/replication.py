"""Whether subtypes are found again, independently, in another cohort, after CoINcIDE (Planey and Gevaert 2016)."""

import numpy as np
import pandas as pd
from scipy.special import ndtr

from skfrna.cluster.agreement import indicators
from skfrna.cluster.consensus.resolution import LEVELS, cut_at
from skfrna.cluster.consensus.structure import SMALLEST_GROUP
from skfrna.cluster.consensus_umap import ConsensusUMAPClusterer
from skfrna.cluster.embedding.lanes import WIDTH
from skfrna.cluster.graph.views import gene_scales, unit_rows, variable_genes
from skfrna.cluster.labels import check_labels
from skfrna.cluster.plan import plan_fit
from skfrna.cluster.samples import mostly_missing
from skfrna.cohort.annotations import annotate
from skfrna.cohort.names import first_few
from skfrna.cohort.patients import PATIENT, patient_codes
from skfrna.cohort.scale import StatedScale
from skfrna.cohort.validation import check_values, with_text_gene_names
from skfrna.exceptions import FewGenesError, InputError
from skfrna.metrics.groups import patient_means
from skfrna.numerics.moments import gene_moments
from skfrna.preprocessing.other_cohort import logs_of_genes
from skfrna.runtime.blas import one_blas_thread
from skfrna.typing import Cohort, FloatArray, IntArray, PerSample, Seed

# A subtype and its match then share a quarter of their variance. Matches in another cancer seldom reach it.
REPLICATED = 0.5
# Among fewer genes, the best of some fifty unrelated centroids could correlate that well by chance.
_LEAST_GENES = 100


def replication(
    X: Cohort, labels: PerSample, other: Cohort, random_state: Seed = None, *, scale: StatedScale = "auto"
) -> pd.DataFrame:
    """Cluster another cohort on its own, and see whether each subtype of `X` is among its clusters.

    ``predict`` is no such evidence, since it gives a subtype to samples of any kind. Here `other` is cut into 2 to 10
    clusters, on the 2,000 shared genes that vary most in `X`. A subtype's centroid, less its cohort's mean, is
    correlated with those of all the clusters of five patients or more, and a patient's samples count once in the test.
    Immune and stromal subtypes can recur in another cancer, and a subtype can be missed where the two cohorts' mixes of
    patients differ much.

    Parameters
    ----------
    X : DataFrame or array of shape (n_samples, n_genes)
        The log expression in which the subtypes were found.
    labels : array of shape (n_samples,)
        Two subtypes or more. Samples that are not clustered (-1) are left out.
    other : DataFrame or array
        Other patients, from any platform and on any scale, not adapted. A DataFrame is matched by gene, under any of
        its names, and must share 100 genes with `X`.
    random_state : int, RandomState or None
    scale : {"auto", "counts", "log_counts", "linear", "log"}, default="auto"
        The scale of `other`.

    Returns
    -------
    DataFrame
        By subtype: its ``size``, the Pearson ``correlation`` with its best match, and the ``pvalue`` of a random group
        of its size resembling any cluster as much. It is ``replicated`` if they are above 0.5 and under 0.05. The match
        has ``match_size`` samples, at a cut into ``n_clusters``. ``n_genes`` were compared.

    Examples
    --------
    >>> from sklearn.datasets import make_blobs
    >>> X, subtypes = make_blobs([60, 60, 60], n_features=100, random_state=0)
    >>> replication(X[:90], subtypes[:90], X[90:], random_state=0)["replicated"].tolist()
    [True, True, True]
    """
    X = with_text_gene_names(X)
    values, (codes, names) = check_values(X, "replication", logs=True, allow_nan=True), check_labels(X, labels)
    if len(names) < 2:
        raise ValueError(f"Replication needs two subtypes or more; labels has {len(names)}.")
    gene_names = X.columns.to_numpy() if isinstance(X, pd.DataFrame) else None
    others = logs_of_genes(other, gene_names, scale, "replication")
    if others.shape[1] != values.shape[1]:
        raise ValueError(f"Without gene names, other needs the {values.shape[1]} genes of X; it has {others.shape[1]}.")
    scales = gene_scales(values[codes >= 0])
    shared = (scales.deviations > 0) & (gene_scales(others).deviations > 0)
    if shared.sum() < _LEAST_GENES:
        examples = "" if gene_names is None else f" ({first_few(gene_names)})"
        raise FewGenesError(
            f"Only {shared.sum()} of the clustered genes{examples} vary in both cohorts, and {_LEAST_GENES} are needed."
        )
    genes = variable_genes(scales._replace(deviations=scales.deviations * shared))[0].genes
    known = codes >= 0
    means, subtypes = patient_means(values[:, genes][known], codes[known], patient_codes(X)[known])
    centred, members = means - gene_moments(means).mean, indicators(subtypes)

    clusters, theirs = _clusters_of(others[:, genes], patient_codes(other, scale), random_state)
    correlations = _centroids(centred, members) @ theirs.T
    best = correlations.argmax(axis=1)
    pvalues = len(theirs) * _chance_of_leaning(np.nan_to_num(centred) @ theirs[best].T, members)
    table = pd.DataFrame({"size": np.bincount(codes[known]), "correlation": correlations.max(axis=1)}, names)
    table["pvalue"] = np.minimum(pvalues, 1)
    table["replicated"] = (table["correlation"] > REPLICATED) & (table["pvalue"] < 0.05)
    return table.join(clusters.iloc[best].set_axis(names)).assign(n_genes=len(genes))


@one_blas_thread()
def _clusters_of(values: FloatArray, patients: IntArray, random_state: Seed) -> tuple[pd.DataFrame, FloatArray]:
    """A cohort's clusters at every k, but for those of a few outliers: their sizes and k, and their centroids."""
    cohort = annotate(pd.DataFrame(values), pd.Series(patients, name=PATIENT))
    plan = plan_fit(ConsensusUMAPClusterer(random_state=random_state), cohort, mostly_missing(np.isnan(values)))
    values, runs = values[plan.samples.in_fit], plan.run(WIDTH, plan.seed, None, None)
    cuts = cut_at(range(2, min(LEVELS, len(values)) + 1), runs.labels[:, 0], plan.rule, plan.spectrum)
    members = np.hstack([indicators(cut) for cut in cuts])
    counts = [cut.max() + 1 for cut in cuts]
    clusters = pd.DataFrame({"match_size": members.sum(axis=0).astype(int), "n_clusters": np.repeat(counts, counts)})
    n_patients = pd.DataFrame(members).groupby(plan.views.patients).max().sum().to_numpy()
    kept = (n_patients >= SMALLEST_GROUP) & ~members.all(axis=0)
    if not kept.any():
        raise InputError(f"The other cohort's {len(values)} samples form no cluster of {SMALLEST_GROUP} patients.")
    return clusters[kept], _centroids(values - gene_moments(values).mean, members[:, kept])


def _centroids(centred: FloatArray, members: FloatArray) -> FloatArray:
    """Each cluster's mean of the centred genes, standardised so that products are correlations."""
    means = members.T @ np.nan_to_num(centred) / np.maximum(members.T @ ~np.isnan(centred), 1)
    return unit_rows(means - means.mean(axis=1, keepdims=True))


def _chance_of_leaning(projections: FloatArray, members: FloatArray) -> FloatArray:
    """For each column, the chance that as many random patients as it has `members` have as high a mean.

    Even a random group's centroid lies along the cohort's main axes, and so correlates with some real subtype's.
    """
    sizes, n_samples = members.sum(axis=0), len(members)
    spreads = projections.std(axis=0, ddof=1) * np.sqrt(sizes * (n_samples - sizes) / n_samples)
    return ndtr(-np.sum(members * projections, axis=0) / spreads)
