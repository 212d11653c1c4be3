"""
Genes and pathways
==================

:doc:`Differential expression </differential>` and :doc:`pathway analysis </pathways>` between groups of samples.
"""

import skfrna
from skfrna import plot
from skfrna.enrichment import compare_genes_and_sets, markers_and_sets

simulated = skfrna.datasets.make_ffpe_cohort(90, 600, n_batches=1, dropout=0, random_state=0)
counts = skfrna.annotate(simulated.counts, simulated.clinical)
subtype = simulated.clinical["subtype"]
gene_sets = {f"Program {number}": counts.columns[simulated.modules == number] for number in range(1, 8)}

relapse = compare_genes_and_sets(counts, "relapsed", gene_sets, reference=0)
markers = markers_and_sets(counts, subtype, gene_sets)

# %%
# VolcanoDisplay
# --------------
# Which genes differ between two groups?

plot.VolcanoDisplay.from_result(relapse.genes)

# %%
# TopSetsDisplay
# --------------
# Which pathways differ between two groups?

plot.TopSetsDisplay.from_result(relapse.sets)

# %%
# RunningSumDisplay
# -----------------
# Where do one pathway's genes lie in the ranking, and which are its leading edge?

best = relapse.sets.iloc[0]
plot.RunningSumDisplay.from_result(relapse.genes, gene_sets[best.name], test=best)

# %%
# MarkerHeatmapDisplay
# --------------------
# Which genes mark each group?

logs = skfrna.CountNormalizer().fit_transform(counts)
plot.MarkerHeatmapDisplay.from_result(markers.genes, logs, subtype, annotations=["grade", "age"])

# sphinx_gallery_thumbnail_number = 4

# %%
# SetScoreDisplay
# ---------------
# Which pathways are high or low in each group?

scores = skfrna.GeneSetScorer(gene_sets).fit_transform(counts)
plot.SetScoreDisplay.from_result(markers.sets, scores, subtype, significant_only=False)
