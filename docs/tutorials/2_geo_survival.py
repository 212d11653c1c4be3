"""
From a GEO series to a survival model and one new patient
=========================================================

A public series has expression arrays and survival times. Can the arrays tell who will live longer, and what does the
model say of the next patient? The series is `GSE19161 <https://www.ncbi.nlm.nih.gov/geo/query/acc.cgi?acc=GSE19161>`_:
61 advanced ovarian cancers on a custom array of 658 probes (PubMed 21479231). That is very little to learn from, so
this is also a lesson in telling when a model has learned nothing.

.. note::

   Building the manual downloads nothing. This page has outputs only if the folder that ``SKFRNA_CACHE`` names held
   ``GSE19161_series_matrix.txt.gz`` and ``GPL9717.soft.gz`` at the time.
"""

# %%
# Get the series
# --------------
#
# `fetch_geo` :doc:`downloads </sources>` the matrix and its platform's table once, and averages each gene's probes
# under its symbol. Samples are the rows, and the submitters' traits are annotations in the row index. This series has
# two, and no stage, grade or batch.

import skfrna
from skfrna import plot
from skfrna.cohort import annotation_table, decide_scale
from skfrna.preprocessing import sample_qc
from skfrna.prognosis import cross_validate_risk, predict_risk, read_events, survival_outcome

X = skfrna.datasets.fetch_geo("GSE19161", columns=["survival in months", "event indicator"])
X.iloc[:4, :5].round(2)

# %%
# The model needs log expression, which these values are. Look at the samples' quality too. We keep the array that is
# flagged, because the series tells us nothing more about it; with a cohort of your own, ask the laboratory.

print("Scale:", decide_scale(X))
qc = sample_qc(X)
qc.loc[qc["outlier"], ["distance", "reason"]].round(2)

# %%
# Say what the outcome is
# -----------------------
#
# Name the label that is the event, and check how each label was read. The number of events, more than that of patients,
# limits what a survival model can learn.

traits = annotation_table(X)
events = read_events(traits["event indicator"], event="event")
print(events.roles)

# %%
# `survival_outcome` is R's ``Surv(time, event)``, with the event first.

y = survival_outcome(events.happened, traits["survival in months"])
plot.KaplanMeierDisplay.from_outcome(y, time_label="Months")

# %%
# Fit a model
# -----------
#
# We set the last patient aside, to stand for one who comes later. `make_survival_pipeline` matches genes by name, fits
# a ridge Cox :doc:`model </survival>` to them, and explains its score by their co-expression modules.

X, y, patient = X[:-1], y[:-1], X[-1:]
model = skfrna.make_survival_pipeline().fit(X, y)
model[-1].module_risk_.round(2)

# %%
# The C-index is the share of pairs of patients that the model puts in the right order, and chance gives 0.5. On its own
# training patients the model looks good. **That is no evidence**: with ten genes for each patient, a model can fit
# any outcome.

print(f"C-index on the training patients: {model.score(X, y):.2f}")

# %%
# Judge it on patients that it has not seen
# -----------------------------------------
#
# `cross_validate_risk` fits the Pipeline again in each of five folds, and scores the patients that the fold held out.
# Read the rows `all folds`. The `prior` is the model's fixed score of proliferation, growth and hypoxia, on its own.

result = cross_validate_risk(model, X, y, times=[24, 36])
result.concordance[["n", "events", "c_index", "low", "high"]].round(2)

# %%
# The 95% confidence interval holds 0.5, so nothing shows that this model predicts survival. It is also wide enough to
# hold a useful model, so nothing shows that these genes are worthless: the series is too small to tell. The held-out
# risk groups say the same.

plot.KaplanMeierDisplay.from_result(result, time_label="Months")

# sphinx_gallery_thumbnail_number = 2

# %%
# One new patient
# ---------------
#
# The model is one file, which `for_sharing` clears of the training patients. A colleague can load it and score a single
# array, here for the risk of death within two and three years::
#
#     skfrna.save(skfrna.for_sharing(model), "ovarian.skfrna")
#     model = skfrna.load("ovarian.skfrna")

predict_risk(model, patient, times=[24, 36]).round(2)

# %%
# Set that beside the range of the risks that it gives to all the others:

predict_risk(model, X, times=[24, 36])[["risk[24]", "risk[36]"]].agg(["min", "max"]).round(2)

# %%
# The risks differ, although the model has learned nothing that holds in new patients. It starts from the prior, which
# so few events can neither confirm nor overrule. Do not act on these risks, or on the label `low` or `high`.
#
# What would settle the question
# ------------------------------
#
# - **More events.** The submitters used these patients only to confirm predictors that they had trained on four other
#   cohorts. ``make_survival_pipeline(cohort="study")`` learns from several series at once.
# - **Another cohort.** :doc:`Adapt </adapting>` the model to its platform, and judge it with `validate`.
# - **A clinical rival.** Where stage or grade is known, ``grade=`` tests whether the genes add anything to it.
#
# This array's probes were probably chosen for their link to survival in earlier cohorts, so it does not stand for a
# whole transcriptome either.
