"""Gene counts from transcripts' abundances: ``lengthScaledTPM`` (Soneson, Love and Robinson, F1000Research 2015)."""

from collections.abc import Sequence

import numpy as np

from skfrna.cohort.gene_lengths import at_library_sizes
from skfrna.io.matrix import Matrix
from skfrna.preprocessing.gene_mapper import merge_genes
from skfrna.typing import FloatArray


def length_scaled_tpm(reads: FloatArray, samples: Sequence[Matrix], genes: np.ndarray) -> tuple[FloatArray, FloatArray]:
    """Samples × genes counts that do not follow a change of isoform, and each gene's length.

    A gene's TPM is multiplied by its mean length over the `samples`, and scaled to the total of their `reads` in
    genes. `genes` has each transcript's gene, or -1.
    """
    tpm, lengths = (np.array([sample.measures[name] for sample in samples]) for name in ("tpm", "length"))
    abundance = merge_genes(tpm, genes, "sum")
    expressed = abundance > 0
    with np.errstate(invalid="ignore", divide="ignore"):
        by_sample = merge_genes(tpm * lengths, genes, "sum") / abundance
        geometric_mean = np.exp(np.log(by_sample).sum(axis=0, where=expressed) / expressed.sum(axis=0))
    # A gene has no length of its own where it is not expressed. It takes the other samples', or its transcripts'.
    of_transcripts = merge_genes(lengths.mean(axis=0, keepdims=True), genes, "mean")[0]
    elsewhere = np.where(expressed.any(axis=0), geometric_mean, of_transcripts)
    mean_lengths = np.where(expressed, by_sample, elsewhere).mean(axis=0)
    return at_library_sizes(abundance * mean_lengths, reads), mean_lengths
