"""
From FFPE counts to subtypes and their biology
==============================================

You have RNA-seq counts of archived tumours, sequenced in three runs. Are there subtypes, are they more than an artefact
of the runs, and what sets them apart? The cohort here is simulated, so each answer can be checked against the truth.
"""

# %%
# The cohort
# ----------
#
# Samples are the rows and genes the columns, which is the transpose of R's habit. `annotate` puts the clinical columns
# into the row index, where each step finds them by name. For :doc:`files </files>` of your own,
# ``skfrna.io.read_cohort("counts.tsv", "clinical.xlsx", columns=["batch", "grade"]).X`` gives the same kind of table.
#
# The simulation loses 3% of the counts, which are NaN. We also let one library fail, and lose two patients' follow-up.

import pandas as pd
from matplotlib import pyplot
from sklearn.pipeline import make_pipeline

import skfrna
from skfrna import plot
from skfrna.cluster import annotation_agreement
from skfrna.cohort import annotation_table
from skfrna.differential import marker_genes
from skfrna.preprocessing import sample_qc
from skfrna.prognosis import survival_outcome, time_to_recurrence

simulated = skfrna.datasets.make_ffpe_cohort(150, 1200, n_batches=3, random_state=0)
simulated.counts.loc["S0007"] //= 200
simulated.clinical.loc[["S0020", "S0021"], ["relapsed", "time"]] = None

counts = skfrna.annotate(simulated.counts, simulated.clinical[["batch", "grade", "relapsed", "time"]])
counts.iloc[:4, :5]

# %%
# Did a sample fail?
# ------------------
#
# `sample_qc` finds the libraries that `failed`, with too few reads or with genomic DNA, and the `outlier` samples,
# whose depth or profile is unlike the others'. It removes nothing: read its reasons, and decide.

qc = sample_qc(counts)
plot.SampleQCDisplay.from_result(qc, color_by=simulated.clinical["batch"])
print(qc.loc[qc["outlier"], "reason"].to_dict())

# %%
# We leave that library out.

counts = counts[~qc["outlier"].to_numpy()]
clinical = annotation_table(counts)

# %%
# Remove the noise and the batch effect
# -------------------------------------
#
# `GeneAligner` will match later samples' genes by name. `GeneFilter` drops the genes that are hardly expressed, and of
# a whole transcriptome keeps the 5,000 most variable. `PreffectImputer` :doc:`denoises </denoising>` the counts, fills
# missing values and removes the effect of the run. `CountNormalizer` gives log2 counts per million, as edgeR does.
#
# Before, each run forms groups of its own. Afterwards three groups are left, and each has samples of every run.

preparation = make_pipeline(
    skfrna.GeneAligner(),
    skfrna.GeneFilter(n_top=5000),
    skfrna.PreffectImputer(batch="batch", random_state=0),
    skfrna.CountNormalizer(),
)
expression = preparation.fit_transform(counts)

uncorrected = skfrna.CountNormalizer().fit_transform(counts)
plot.BatchAdjustmentDisplay.from_cohorts(uncorrected, expression, "batch")

# %%
# Find the subtypes
# -----------------
#
# `ConsensusUMAPClusterer` clusters the samples' UMAP neighbour graph. It chooses the number of
# :doc:`subtypes </subtypes>` itself, and reports a single one if it finds no evidence for more. A `stability` of 1
# means that every resample of the patients finds the subtype.

clusterer = skfrna.ConsensusUMAPClusterer(random_state=0).fit(expression)
clusterer.clusters_.round(2)

# %%
# The next figure shows why it chose three. Each row cuts the same graph into another number of clusters. Past
# three, the cuts only break pieces off the subtypes, and the evidence falls. `clusterer.labels_at(4)` gives any of
# these cuts without a new fit.

plot.ResolutionDisplay.from_estimator(clusterer)

# %%
# Are they more than an artefact?
# -------------------------------
#
# A batch is a stable cluster too. So test the subtypes against all that is technical, sequencing depth included. An
# `association` near 0 with a high `qvalue` is what you hope for.

annotation_agreement(counts, clusterer.labels_, annotations=["batch"]).round(2)

# %%

figure, (left, right) = pyplot.subplots(1, 2, figsize=(9, 3.6), layout="constrained")
plot.EmbeddingDisplay.from_estimator(clusterer, ax=left)
plot.EmbeddingDisplay.from_estimator(clusterer, color_by=clinical["batch"], ax=right)

# %%
# Only a simulation allows the last check: the subtypes that were found, against those that were planted.

found = pd.Series(clusterer.labels_, clinical.index, name="found")
pd.crosstab(simulated.clinical["subtype"], found)

# %%
# Which genes mark them?
# ----------------------
#
# `marker_genes` :doc:`tests </differential>` each subtype against the rest, as limma-voom would. Give it the observed
# counts, with the batch as a term of the model: denoised values are for clustering and prediction, and would give false
# discoveries here. The subtypes came from these same genes, so the p-values rank the markers and prove nothing about
# the subtypes.

markers = marker_genes(counts, clusterer.labels_, batch="batch")
plot.MarkerHeatmapDisplay.from_result(markers, expression, clusterer, annotations=["batch", "grade"])
markers.groupby("group").head(2)[["log_fold_change", "statistic", "mean_expression"]].round(1)

# sphinx_gallery_thumbnail_number = 5

# %%
# Which pathways?
# ---------------
#
# `markers_and_sets` :doc:`tests gene sets </pathways>` in each subtype against the rest, and `GeneSetScorer` gives each
# sample an :doc:`ssGSEA score </enrichment>` for the heat map. With real data, leave `gene_sets` out to get MSigDB's
# hallmarks. Here they are the seven planted programs, of which the last three belong to the subtypes.

gene_sets = {f"Program {number}": counts.columns[simulated.modules == number] for number in range(1, 8)}
scores = skfrna.GeneSetScorer(gene_sets).fit_transform(counts)
pathways = skfrna.enrichment.markers_and_sets(counts, clusterer.labels_, gene_sets, batch="batch").sets
plot.SetScoreDisplay.from_result(pathways, scores, clusterer)

# %%
# Do they differ in survival?
# ---------------------------
#
# No: the curves overlap, and the log-rank test agrees. That is the right answer, since in this simulation relapse
# follows program 1, which varies within every subtype. The curves take the patients whose outcome is known.

y = survival_outcome(clinical["relapsed"], clinical["time"])
plot.KaplanMeierDisplay.from_outcome(y, clusterer, time_label="Years")

# %%
# Such a program shows as a :doc:`module </modules>` of co-expressed genes. `WGCNATransformer` finds the modules and
# sums each up as a meta-gene, WGCNA's eigengene. One of them stands far out in a Cox test, and it is made of program 1.
# The others were planted with no effect: among several tests, expect a small ratio to pass by chance.

network = skfrna.WGCNATransformer().fit(expression)
tests = time_to_recurrence(network.transform(expression), y["time"], y["event"])
plot.ForestDisplay.from_result(tests)

strongest = tests["pvalue"].idxmin()
terms = skfrna.enrichment.enrich(network, gene_sets)
terms.loc[terms["module"] == strongest, ["module", "term", "overlap", "direction"]].head(1)

# %%
# Subtype the next patient
# ------------------------
#
# The fitted steps form one model, from raw counts to a subtype. It takes one sample at a time, and answers -1 for one
# that is unlike the cohort. `skfrna.save` :doc:`writes it to a file </saving>`, and samples of a new run need
# :doc:`adapt </adapting>` first. Here the cohort's first sample stands in for a new one.

model = make_pipeline(*preparation.named_steps.values(), clusterer)
print(model.predict(counts[:1]))

# %%
# All of it in one call
# ---------------------
#
# A :doc:`study </study>` takes these steps for you, adds a cross-validated risk model, and writes the tables and a
# report::
#
#     study = skfrna.Study(outcome="relapsed", time="time", batch="batch", gene_sets=gene_sets)
#     study.fit(counts).write("results")
