"""``skfrna demo``: the main job on a simulated FFPE cohort, set against the truth."""

from argparse import Namespace
from collections.abc import Iterator
from pathlib import Path

import numpy as np
from sklearn.metrics import adjusted_rand_score, roc_auc_score
from sklearn.utils import Bunch

from skfrna.cli.run import publish
from skfrna.cohort import annotate
from skfrna.datasets import make_ffpe_cohort
from skfrna.metrics import median_relative_error
from skfrna.report.folder import check_folder
from skfrna.study import Study


def main(arguments: Namespace) -> None:
    """Print what the study recovers, and write its results if asked to."""
    if arguments.out:
        check_folder(Path(arguments.out))
    cohort = make_ffpe_cohort(random_state=0)
    study = Study(outcome="relapsed", batch="batch", scale="counts", grade="grade", quiet=arguments.quiet)
    study.fit(annotate(cohort.counts, cohort.clinical))
    print(*_findings(study, cohort), sep="\n")
    if arguments.out:
        publish(study, arguments, [])


def _findings(study: Study, cohort: Bunch) -> Iterator[str]:
    assert study.risk_model_ is not None and study.network_ is not None
    assert study.clusterer_ is not None and study.preparation_ is not None and study.expression_ is not None
    counts, clinical, genes = cohort.counts, cohort.clinical, study.expression_.columns
    yield (
        f"Simulated {len(counts)} FFPE samples x {counts.shape[1]} genes in {clinical.batch.nunique()} batches, "
        f"with {counts.isna().mean(axis=None):.0%} of the counts lost.\n"
    )
    share = study.tables_["count_families"]["share"]
    yield f"Count model  {share.idxmax()} fits {share.max():.0%} of the genes best"

    truth, lost = cohort.rates[genes].to_numpy(), counts[genes].isna().to_numpy()
    raw, denoised = counts[genes].to_numpy(), study.preparation_[:-1].transform(study.samples_.X).to_numpy()
    error = [
        median_relative_error(truth[cells], values[cells])
        for values, cells in [(raw, ~lost), (denoised, ~lost), (denoised, lost)]
    ]
    yield "Denoising    median error against the true rates {:.0%} raw, {:.0%} denoised, {:.0%} where lost".format(
        *error
    )

    labels = study.clusterer_.labels_
    yield (
        f"Subtypes     {study.clusterer_.n_clusters_} found, {clinical.subtype.nunique()} true; ARI "
        f"{adjusted_rand_score(clinical.subtype, labels):.2f} with the truth, "
        f"{abs(adjusted_rand_score(clinical.batch, labels)):.2f} with the batch"
    )
    meta_genes, activity = study.network_.transform(study.expression_), cohort.activity
    match = np.abs(np.corrcoef(activity.T, meta_genes.T)[: activity.shape[1], activity.shape[1] :])
    yield (
        f"Modules      {meta_genes.shape[1]} found, {activity.shape[1]} true; each true one has a meta-gene with "
        f"|r| >= {match.max(axis=1).min():.2f}"
    )
    auc = study.tables_["cv_auc"]["auc"]["all folds"]
    yield (
        f"Relapse      AUC {auc['model', 'all']:.2f} on held-out batches; the true driver has "
        f"{roc_auc_score(clinical.relapsed, activity[1]):.2f}, grade alone {auc['grade', 'all']:.2f}"
    )
    best, driver = study.risk_model_[-1].selected_[0], meta_genes.columns[match[0].argmax()]
    yield f"             the model's best module is {best}; the true driver is {driver}"
