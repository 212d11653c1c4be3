"""Write the current format's saved models, with their inputs and outputs, by running this file.

Run it once for each new format version, and commit both files. Those of a released format are never made again,
since they stand for what users have on disk.
"""

from pathlib import Path

import numpy as np
import pandas as pd
from sklearn.base import clone
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline

import skfrna
from skfrna.datasets import make_ffpe_cohort
from skfrna.io.models.saving import FORMAT_VERSION


def fit_models(X, clinical):
    """Every public estimator, fitted on the counts `X`."""
    normalizer = skfrna.CountNormalizer
    risk = make_pipeline(
        skfrna.GeneAligner(),
        skfrna.GeneFilter(),
        skfrna.NBDistributionSelector(),
        skfrna.PreffectImputer(batch="batch", handle_unknown="average", rank=4, n_latent=2, n_hidden=4, max_epochs=2),
        normalizer(),
        skfrna.WGCNATransformer(min_module_size=4),
        skfrna.MetaGeneClassifier(),
    ).set_params(preffectimputer__random_state=0)
    scores = make_pipeline(normalizer(), skfrna.WGCNATransformer(min_module_size=4), skfrna.MetaGeneClassifier())
    grid = {"metageneclassifier__alpha": [0.05, 0.5]}
    table = pd.DataFrame({"id": X.columns[:3], "symbol": ["A", "A", "B"]})
    sweep = skfrna.ConsensusUMAPSearch((10,), ("euclidean",), ("hdbscan",), n_embeddings=8, random_state=0)
    unsupervised = {
        "mapper": skfrna.GeneMapper(table),
        "batches": make_pipeline(normalizer(), skfrna.QuantileNormalizer(), skfrna.ComBat("batch")),
        "consensus": make_pipeline(normalizer(), skfrna.ConsensusUMAPClusterer(8, random_state=0)),
        "sweep": make_pipeline(normalizer(), sweep),
    }
    unsupervised["sets"] = make_pipeline(normalizer(), skfrna.GeneSetScorer({"a": list(X.columns[:9])}))
    unsupervised["cells"] = make_pipeline(normalizer(), skfrna.MicroenvironmentScorer({"a": list(X.columns[:9])}))
    unsupervised["repair"] = skfrna.PreffectImputer(batch="batch", reference="run1", model="linear", random_state=0)
    follow_up = clinical[["relapsed", "time"]].rename(columns={"relapsed": "event"})
    survival = skfrna.make_survival_pipeline(cohort="batch").set_params(metagenesurvival__network__min_module_size=4)
    with_prior = skfrna.MetaGeneSurvival(genes=True, prior=pd.Series(1.0, X.columns[:40]))
    died_otherwise = (follow_up["event"] == 0) & (np.arange(len(X)) % 2 == 0)
    horizon = clone(scores).set_params(metageneclassifier__horizon=3)
    search = GridSearchCV(scores, grid, scoring="roc_auc", cv=skfrna.AnnotationKFold("batch"), error_score="raise")
    models = {
        **{name: model.fit(X) for name, model in unsupervised.items()},
        "risk": risk.fit(X, clinical.relapsed),
        "survival": make_pipeline(normalizer(), survival).fit(X, follow_up),
        "competing": make_pipeline(normalizer(), with_prior).fit(X, follow_up.assign(competing=died_otherwise)),
        "horizon": horizon.fit(X, follow_up),
        "search": search.fit(X, clinical.relapsed),
        "centroids": make_pipeline(normalizer(), skfrna.CentroidSubtyper()).fit(X, clinical.subtype),
    }
    shared = {f"shared {name}": skfrna.for_sharing(models[name]) for name in ("risk", "consensus")}
    return models | shared


def outputs(models, X):
    """What each model makes of `X`, under "model.method"."""
    return {
        f"{name}.{method}": np.array(np.asarray(getattr(model, method)(X)).tolist())
        for name, model in models.items()
        for method in ("transform", "predict", "predict_proba")
        if hasattr(model, method)
    }


def cohort(arrays):
    """The annotated counts that `write` stored."""
    counts = pd.DataFrame(arrays["counts"], columns=arrays["genes"].tolist()).rename(index="new{}".format)
    return skfrna.annotate(counts, pd.Series(arrays["batches"].tolist(), counts.index, name="batch"))


def write(folder):
    """Write format-N.skfrna and format-N.npz."""
    study = make_ffpe_cohort(66, 100, n_batches=2, dropout=0, random_state=0)
    X, clinical = skfrna.annotate(study.counts, study.clinical.batch), study.clinical
    models = fit_models(X[:60], clinical[:60])
    inputs = {
        "counts": X[60:].to_numpy(),
        "genes": np.array(X.columns, str),
        "batches": np.array(clinical.batch[60:], str),
    }
    skfrna.save(models, folder / f"format-{FORMAT_VERSION}.skfrna")
    np.savez_compressed(folder / f"format-{FORMAT_VERSION}.npz", **inputs, **outputs(models, cohort(inputs)))


if __name__ == "__main__":
    write(Path(__file__).parent)
