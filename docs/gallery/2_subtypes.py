"""
Subtypes
========

The :doc:`subtypes </subtypes>` of a cohort, and the evidence for them.
"""

import numpy as np

import skfrna
from skfrna import plot
from skfrna.cluster import replication, reproducibility_curve

simulated = skfrna.datasets.make_ffpe_cohort(120, 600, n_subtypes=4, n_batches=1, random_state=0)
X = skfrna.CountNormalizer().fit_transform(simulated.counts)
X += np.random.default_rng(0).normal(0, 2.0, X.shape)  # noise, to blur the subtypes as real ones are
clusterer = skfrna.ConsensusUMAPClusterer(random_state=0).fit(X)

# %%
# EmbeddingDisplay
# ----------------
# How does one of the runs lay the samples out? ``color_by=`` colours them by a trait instead.

plot.EmbeddingDisplay.from_estimator(clusterer)

# %%
# ConsensusDisplay
# ----------------
# Are the same samples clustered together in resamples of the patients?

plot.ConsensusDisplay.from_estimator(clusterer)

# %%
# ResolutionDisplay
# -----------------
# How many subtypes are there, and which would split or merge first?

plot.ResolutionDisplay.from_estimator(clusterer)

# %%
# ReplicationDisplay
# ------------------
# Are the subtypes found again in other patients? Here each half of the cohort is clustered on its own.

labels = skfrna.ConsensusUMAPClusterer(random_state=0).fit_predict(X[:60])
plot.ReplicationDisplay.from_result(replication(X[:60], labels, X[60:], random_state=0))

# %%
# SweepDisplay
# ------------
# Does the result depend on the neighbour count, the geometry or the clusterer?

search = skfrna.ConsensusUMAPSearch([5, 10, 20], n_embeddings=8, random_state=0).fit(X)
plot.SweepDisplay.from_estimator(search)

# %%
# ReproducibilityDisplay
# ----------------------
# How many embeddings does it take for two seeds to agree?

curve = reproducibility_curve(skfrna.ConsensusUMAPClusterer(refine=False, random_state=0), X, [1, 4, 16])
plot.ReproducibilityDisplay.from_result(curve)
