"""
Survival and risk
=================

:doc:`Survival </survival>` by group, and the held-out evidence for a :doc:`risk model </recurrence>`.
"""

from sklearn.pipeline import make_pipeline

import skfrna
from skfrna import plot
from skfrna.prognosis import cross_validate_risk, gene_removal_curve, hazard_ratios, survival_outcome

simulated = skfrna.datasets.make_ffpe_cohort(240, 600, n_batches=1, random_state=0)
X = skfrna.CountNormalizer().fit_transform(simulated.counts)
clinical = simulated.clinical
y = survival_outcome(clinical["relapsed"], clinical["time"])
grade = clinical["grade"].map("G{}".format)

# %%
# KaplanMeierDisplay
# ------------------
# Do groups differ in survival?

plot.KaplanMeierDisplay.from_outcome(y, grade, time_label="Years")

# %%
# With competing events, here made of a third of the censorings, it draws cumulative incidences.

other_deaths = ~y["event"] & (clinical["age"].rank(method="first") % 3 == 0)
plot.KaplanMeierDisplay.from_outcome(y.assign(competing=other_deaths), grade, time_label="Years")

# %%
# ForestDisplay
# -------------
# How large is each effect, given the others?

plot.ForestDisplay.from_result(hazard_ratios(y, clinical[["age", "subtype"]].assign(grade=grade)))

# %%
# CohortRocDisplay
# ----------------
# Does a classifier rank new patients well, in every fold or cohort?

model = make_pipeline(skfrna.WGCNATransformer(), skfrna.MetaGeneClassifier())
result = cross_validate_risk(model, X, clinical["relapsed"], cv=3)
plot.CohortRocDisplay.from_result(result)

# %%
# RiskCalibrationDisplay
# ----------------------
# Can its risks be taken at face value?

plot.RiskCalibrationDisplay.from_result(result)

# %%
# GeneRemovalDisplay
# ------------------
# Does a module's prediction rest on a few of its genes?

model.fit(X, clinical["relapsed"])
plot.GeneRemovalDisplay.from_result(gene_removal_curve(model, X, clinical["relapsed"]))
