"""How often the runs put samples together, from their runs × samples labels and never a dense n × n matrix."""

import numpy as np
from scipy import sparse

from skfrna.typing import FloatArray, IntArray

# In a larger cohort, the pairs among so many give PAC to about a hundredth.
_MOST_SAMPLES_FOR_PAC = 600
# Runs that call a sample noise abstain, but a handful of votes is no confidence.
_QUORUM = 0.25


def membership(run_labels: IntArray) -> sparse.csr_array:
    """Samples × the clusters of every run. Noise is in none, so two noise points share nothing."""
    offsets = _offsets(run_labels)
    samples, runs = np.nonzero(run_labels.T >= 0)
    columns = offsets[runs] + run_labels[runs, samples]
    return sparse.csr_array((np.ones(len(runs)), (samples, columns)), shape=(run_labels.shape[1], offsets[-1]))


def indicators(labels: IntArray) -> FloatArray:
    """Samples × clusters, 1 for a sample's own."""
    return (labels[:, None] == np.arange(labels.max() + 1)).astype(float)


def consensus_matrix(run_labels: IntArray) -> FloatArray:
    """The share of all runs in which each pair of samples shares a cluster; 1 on the diagonal."""
    together = _times_together(run_labels) / np.float32(len(run_labels))
    np.fill_diagonal(together, 1)
    return together


def votes(run_labels: IntArray, labels: IntArray) -> IntArray:
    """Runs × samples: each of a run's own clusters, renamed as the cluster of `labels` that most of its samples have.

    A run often divides a subtype. That is no disagreement with `labels`, and after this step it does not count as one.
    """
    if labels.max() < 0:
        return np.full_like(run_labels, -1)
    overlap = membership(run_labels).T @ indicators(labels)
    # The last entry serves the noise.
    majority = np.r_[np.where(overlap.any(axis=1), overlap.argmax(axis=1), -1), -1]
    return majority[np.where((run_labels >= 0) & (labels >= 0), _offsets(run_labels)[:-1, None] + run_labels, -1)]


def vote_matrix(run_votes: IntArray) -> FloatArray:
    """Of the runs that place both of two samples, the share that put them together; NaN if none does."""
    both = _times_together(np.minimum(run_votes, 0))
    return _times_together(run_votes) / np.where(both > 0, both, np.nan)


def ambiguous_share(run_votes: IntArray) -> float:
    """PAC (Şenbabaoğlu et al. 2014): the share of pairs that are together in 10% to 90% of runs."""
    sample = np.random.default_rng(0).permutation(run_votes.shape[1])[:_MOST_SAMPLES_FOR_PAC]
    together = vote_matrix(run_votes[:, sample])
    np.fill_diagonal(together, np.nan)
    ambiguous = np.count_nonzero((together > 0.1) & (together < 0.9))
    return float(ambiguous / max(int(np.count_nonzero(~np.isnan(together))), 1))


def stability(run_votes: IntArray, labels: IntArray) -> FloatArray:
    """For each cluster, its Jaccard index with the samples that a run votes into it, pooled over the runs."""
    n_clusters, cast = labels.max() + 1, run_votes >= 0
    pairs = (labels * n_clusters + run_votes)[cast]
    table = np.bincount(pairs, minlength=n_clusters**2).reshape(n_clusters, n_clusters)
    return table.diagonal() / np.maximum(table.sum(axis=0) + table.sum(axis=1) - table.diagonal(), 1)


def confidence(run_labels: IntArray, labels: IntArray) -> FloatArray:
    """The share of a sample's companions in a run that have its label, averaged over runs; 0 if not clustered."""
    members, own = membership(run_labels), indicators(labels)
    overlap = members.T @ own
    shares = members @ (overlap / np.maximum(overlap.sum(axis=1, keepdims=True), 1))
    return (shares * own).sum(axis=1) / np.maximum(members.sum(axis=1), _QUORUM * len(run_labels))


def _offsets(run_labels: IntArray) -> IntArray:
    """Where each run's clusters start among those of all runs."""
    return np.r_[0, np.cumsum(run_labels.max(axis=1) + 1)]


def _times_together(run_labels: IntArray) -> FloatArray:
    members = membership(run_labels).astype(np.float32).toarray()
    return members @ members.T
