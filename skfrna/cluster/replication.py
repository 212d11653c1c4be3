"""Whether subtypes are found again, independently, in another cohort, after CoINcIDE (Planey and Gevaert 2016)."""

import numpy as np
import pandas as pd

from skfrna.cluster.consensus_umap import ConsensusUMAPClusterer
from skfrna.cluster.embedding.lanes import WIDTH
from skfrna.cluster.graph.views import gene_scales, unit_rows, variable_genes
from skfrna.cluster.labels import check_labels
from skfrna.cluster.parameters import mostly_missing
from skfrna.cohort.names import first_few
from skfrna.cohort.scale import StatedScale
from skfrna.cohort.validation import check_values, with_text_gene_names
from skfrna.exceptions import FewGenesError
from skfrna.numerics.moments import gene_moments
from skfrna.preprocessing.other_cohort import logs_of_genes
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
    correlated with those of all these clusters. Immune and stromal subtypes can recur in another cancer, and a subtype
    can be missed where the two cohorts' mixes of patients differ much.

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
        By subtype: its ``size``, the Pearson ``correlation`` with its best match, and ``replicated`` if that is above
        0.5. The match has ``match_size`` samples, at a cut into ``n_clusters``. ``n_genes`` were compared.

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
    values, others = values[:, genes], others[:, genes]

    clusterer = ConsensusUMAPClusterer(WIDTH, n_resamples=0, random_state=random_state)
    cuts = clusterer.fit(others, leave_out=mostly_missing(np.isnan(others))).level_labels_
    if not len(cuts):
        raise ValueError("The samples of other are all alike, so it has no clusters to compare.")
    correlations = _centroids(values, codes) @ np.vstack([_centroids(others, cut) for cut in cuts]).T
    matches = [(size, cut.max() + 1) for cut in cuts for size in np.bincount(cut[cut >= 0])]
    match_sizes, ks = np.array(matches)[correlations.argmax(axis=1)].T
    columns = {
        "size": np.bincount(codes[codes >= 0]),
        "correlation": correlations.max(axis=1),
        "replicated": correlations.max(axis=1) > REPLICATED,
        "match_size": match_sizes,
        "n_clusters": ks,
        "n_genes": len(genes),
    }
    return pd.DataFrame(columns, names)


def _centroids(values: FloatArray, labels: IntArray) -> FloatArray:
    """Each cluster's mean less the cohort's, standardised so that products are correlations."""
    means = np.array([gene_moments(values[labels == label]).mean for label in range(labels.max() + 1)])
    differences = means - gene_moments(values[labels >= 0]).mean
    return unit_rows(np.nan_to_num(differences - np.nanmean(differences, axis=1, keepdims=True)))
