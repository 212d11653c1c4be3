"""Write the outputs that a change of structure must not move: `python tests/pinned/make_pins.py PART`.

Run it again only for a change that is meant to alter a result, and name that change in the changelog.
"""

import sys
from pathlib import Path

import numpy as np

import skfrna
from skfrna.datasets import make_ffpe_cohort

# Samples, genes and the share of counts that are missing.
COHORTS = {"whole": (60, 300, 0), "gapped": (90, 400, 0.05), "panel": (120, 200, 0)}


def simulated(name):
    """A cohort's annotated counts, and its clinical table."""
    n_samples, n_genes, dropout = COHORTS[name]
    study = make_ffpe_cohort(n_samples, n_genes, n_modules=2, n_batches=2, dropout=dropout, random_state=n_samples)
    return skfrna.annotate(study.counts, study.clinical[["batch"]]), study.clinical


def steps(counts, clinical):
    kept = skfrna.GeneFilter(n_top=150).fit_transform(counts)
    logs = skfrna.CountNormalizer().fit_transform(kept)
    adjusted = skfrna.ComBat("batch").fit_transform(logs)
    network = skfrna.WGCNATransformer(min_module_size=10).fit(adjusted)
    meta_genes = network.transform(adjusted)
    classifier = skfrna.MetaGeneClassifier().fit(meta_genes, clinical.relapsed)
    return {
        "counts": counts.sum(),
        "kept": counts.columns.get_indexer(kept.columns),
        "logs": logs[:3],
        "quantiles": skfrna.QuantileNormalizer().fit_transform(logs)[:3],
        "adjusted": adjusted[:3],
        "families": skfrna.NBDistributionSelector().fit(kept).summary_["share"],
        "modules": network.labels_,
        "meta_genes": meta_genes,
        "risks": classifier.predict_proba(meta_genes),
    }


def clusterer(counts, clinical):
    logs = skfrna.ComBat("batch").fit_transform(skfrna.CountNormalizer().fit_transform(counts))
    model = skfrna.ConsensusUMAPClusterer(random_state=0).fit(logs[5:])
    return {"labels": model.labels_, "two_clusters": model.labels_at(2), "predicted": model.predict(logs[:5])}


def denoiser(counts, clinical):
    # Without the networks, whose training differs between processors.
    model = skfrna.PreffectImputer(batch="batch", max_epochs=0, random_state=0).fit(counts[3:])
    return {"new": np.log1p(model.transform(counts[:3])), "seen": np.log1p(model.transform(counts[3:6]))}


# Each part's recipe, and its tolerance. The denoiser computes in float32.
PARTS = {"steps": (steps, 1e-5), "clusterer": (clusterer, 0), "denoiser": (denoiser, 1e-3)}


def outputs(part, cohort):
    """What the estimators of `part` make of a simulated cohort, under "cohort.step"."""
    results = PARTS[part][0](*simulated(cohort))
    return {f"{cohort}.{step}": np.asarray(result, dtype=float) for step, result in results.items()}


if __name__ == "__main__":
    for part in sys.argv[1:]:
        pins = {key: result for cohort in COHORTS for key, result in outputs(part, cohort).items()}
        np.savez_compressed(Path(__file__).with_name(f"{part}.npz"), **pins)
