"""How often the runs put samples together, from their runs × samples labels and never a dense n × n matrix."""

import numpy as np
from scipy import sparse

_MOST_SAMPLES_FOR_PAC = 1500
_AMBIGUOUS = (0.1, 0.9)
# Runs that call a sample noise abstain, but a handful of votes is no confidence.
_QUORUM = 0.25


def membership(run_labels: np.ndarray) -> sparse.csr_array:
    """Samples × the clusters of every run. Noise is in none, so two noise points share nothing."""
    offsets = np.r_[0, np.cumsum(run_labels.max(axis=1) + 1)]
    samples, runs = np.nonzero(run_labels.T >= 0)
    columns = offsets[runs] + run_labels[runs, samples]
    return sparse.csr_array((np.ones(len(runs)), (samples, columns)), shape=(run_labels.shape[1], offsets[-1]))


def indicators(labels: np.ndarray) -> np.ndarray:
    """Samples × clusters, 1 for a sample's own."""
    return (labels[:, None] == np.arange(labels.max() + 1)).astype(float)


def consensus_matrix(run_labels: np.ndarray) -> np.ndarray:
    """The share of runs in which each pair of samples shares a cluster; 1 on the diagonal."""
    members = membership(run_labels).astype(np.float32).toarray()
    together = members @ members.T
    together /= len(run_labels)
    np.fill_diagonal(together, 1)
    return together


def ambiguous_share(run_labels: np.ndarray) -> float:
    """PAC: the share of pairs that are together in 10% to 90% of runs; in a large cohort, of a sample of pairs."""
    sample = np.random.default_rng(0).permutation(run_labels.shape[1])[:_MOST_SAMPLES_FOR_PAC]
    together = consensus_matrix(run_labels[:, sample])
    ambiguous = np.count_nonzero((together > _AMBIGUOUS[0]) & (together < _AMBIGUOUS[1]))
    return float(ambiguous / (len(sample) * (len(sample) - 1)))


def confidence(run_labels: np.ndarray, labels: np.ndarray) -> np.ndarray:
    """The share of a sample's companions in a run that have its label, averaged over runs; 0 if not clustered."""
    members, own = membership(run_labels), indicators(labels)
    overlap = members.T @ own
    votes = members @ (overlap / np.maximum(overlap.sum(axis=1, keepdims=True), 1))
    return (votes * own).sum(axis=1) / np.maximum(members.sum(axis=1), _QUORUM * len(run_labels))


def cluster_consensus(run_labels: np.ndarray, labels: np.ndarray) -> np.ndarray:
    """For each cluster, the mean of the consensus matrix over its pairs of samples; NaN for a single sample."""
    own = indicators(labels)
    overlap, sizes = membership(run_labels).T @ own, own.sum(axis=0)
    pairs = np.where(sizes > 1, sizes * (sizes - 1), np.nan)
    return (overlap * (overlap - 1)).sum(axis=0) / (pairs * len(run_labels))
