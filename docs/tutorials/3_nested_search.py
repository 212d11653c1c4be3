"""
A nested search over the whole Pipeline, by batch
=================================================

You want to tune a model of relapse, and to know how well the tuned model will do on next year's sequencing run. That
takes two loops. The inner one chooses the parameters, and the outer one judges that choice on a run which had no part
in it. Every step from the raw counts on is fitted inside both, so :doc:`nothing leaks </leakage>`.
"""

# %%
# The cohort
# ----------
#
# The simulated tumours come from four runs. One module of genes drives relapse, and grade is a noisy reading of it. The
# run and the grade ride in the row index, so they follow each sample into every fold.

from pathlib import Path
from tempfile import TemporaryDirectory

import pandas as pd
from sklearn.metrics import roc_auc_score
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import Pipeline

import skfrna
from skfrna import plot
from skfrna.prognosis import cross_validate_risk

simulated = skfrna.datasets.make_ffpe_cohort(200, 1100, n_batches=4, random_state=0)
X = skfrna.annotate(simulated.counts, simulated.clinical[["batch", "grade"]])
y = simulated.clinical["relapsed"]
pd.crosstab(simulated.clinical["batch"], y)

# %%
# The Pipeline and its search
# ---------------------------
#
# `AnnotationKFold("batch")` holds out one run at a time. The imputer has then never seen that run, and
# ``handle_unknown="average"`` lets it take the run for an average one.
#
# The candidates differ only in their last two steps. With `memory=`, scikit-learn stores each fitted step in a folder,
# and loads it whenever the same step meets the same samples again.

cache = TemporaryDirectory()
pipeline = Pipeline(
    [
        ("align", skfrna.GeneAligner()),
        ("filter", skfrna.GeneFilter()),
        ("denoise", skfrna.PreffectImputer(batch="batch", handle_unknown="average", random_state=0)),
        ("normalize", skfrna.CountNormalizer()),
        ("modules", skfrna.WGCNATransformer()),
        ("classify", skfrna.MetaGeneClassifier()),
    ],
    memory=cache.name,
)
grid = {"modules__min_module_size": [20, 50], "classify__max_modules": [1, 3]}
search = GridSearchCV(pipeline, grid, scoring="roc_auc", cv=skfrna.AnnotationKFold("batch"))

# %%
# The inner loop: choose
# ----------------------
#
# Fitting the search tries each candidate on each held-out run, and then refits the best on all samples. That is the
# model to keep.

search.fit(X, y)
candidates = pd.DataFrame(search.cv_results_["params"])
candidates.assign(auc=search.cv_results_["mean_test_score"]).round(3)

# %%
# Four candidates in four folds, and the refit, make 17 fits of five transformers each. The cache shows how many of
# those 85 were computed: the four steps that all candidates share were fitted once for each set of samples.

print(len(list(Path(cache.name).rglob("output.pkl"))), "steps were fitted")

# %%
# The outer loop: judge
# ---------------------
#
# Do not report `search.best_score_`: it is the best of several tries, and grows with the grid. Give the whole search to
# `cross_validate_risk`, which repeats it without each run in turn and scores that run. The cache helps again: the
# twelve inner folds train on only six different pairs of runs, so the imputer is fitted six times for them, not 48.

result = cross_validate_risk(search, X, y, batch="batch", grade="grade")
result.cohorts.drop(columns=["patients", "ranking_only"])

# %%
# That table has the parameters that each outer fold chose. The next has the figure to report, with its 95% confidence
# interval, and its rivals:
#
# - `model` is the AUC of the whole procedure on a new run.
# - `grade` is that of the clinical score alone. `model_gain` is the model's lead over it.
# - `batch` is that of knowing the run alone. Well over 0.5, it would mean that the outcome is confounded with the run.

overall = result.auc.xs(("all folds", "all"), level=["cohort", "stratum"])
overall[["auc", "low", "high", "model_gain", "gain_low", "gain_high"]].round(2)

# %%
# In a simulation we know about how well any model can do, from the AUC of the module's true activity:

print(f"{roc_auc_score(y, simulated.activity[1]):.2f}")

# %%
# The ROC curves show whether one run lets the model down. Calibration asks another question: of the patients given a
# risk of 30%, do 30% relapse? The points should lie on the diagonal.

plot.CohortRocDisplay.from_result(result)

# %%

plot.RiskCalibrationDisplay.from_result(result)

# %%
# Afterwards
# ----------
#
# The fitted model does not need the cache. Delete the folder, since it holds the samples' values, and start with an
# empty one after an upgrade, since it does not notice that a step's code has changed.

model = search.best_estimator_.set_params(memory=None)
cache.cleanup()
print(model.predict_proba(X[:1]).round(2))

# %%
# For a large grid, ``n_jobs=`` fits the folds :doc:`in parallel </parallel>`. With follow-up times, end the Pipeline in
# a :doc:`survival model </survival>` instead.
