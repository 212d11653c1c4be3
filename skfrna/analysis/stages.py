"""A study's analysis, stage by stage."""

import logging
from collections.abc import Mapping
from contextlib import nullcontext
from dataclasses import replace

from tqdm.auto import tqdm

from skfrna.analysis import genes, models, notes, risk, tables
from skfrna.analysis.discovery import DiscoveryCohort, Given, discovery_samples
from skfrna.analysis.outcome import StudyOutcome, check_enough_events, read_outcome
from skfrna.analysis.results import Results
from skfrna.analysis.settings import Settings
from skfrna.analysis.validation_cohorts import ValidationCohort, shared_genes, validation_cohorts
from skfrna.cohort import drop_annotations
from skfrna.exceptions import InputError, Option
from skfrna.runtime.blas import one_blas_thread

_LOG = logging.getLogger("skfrna")


# The cores go to the folds and the kernels. The tables are then the same on any number of them.
@one_blas_thread()
def analyse(X: Given, further: Mapping[str, Given], settings: Settings) -> Results:
    """Check the input, then find the subtypes, the modules and their genes, and fit and judge the risk model."""
    samples, outcome, cohorts = _read_input(X, further, settings)
    # Before the long fits, since a fold without events or a comparison that cannot be estimated is refused.
    splits = [] if outcome is None else risk.plan_folds(samples, outcome, settings)
    scores, coverage = genes.score_gene_sets(samples, settings) or (None, None)
    found = genes.compare_groups(samples, scores, settings)
    if scores is not None:
        found |= {"gene_set_scores": drop_annotations(scores), "gene_set_coverage": coverage}
    for sentence in notes.decisions(samples, outcome, cohorts):
        _LOG.info(sentence)
    for sentence in notes.cautions(samples, cohorts):
        _LOG.warning(sentence)

    cross_validation = nullcontext() if outcome is None else risk.folds_meanwhile(samples, outcome, splits, settings)
    with cross_validation as wait_for_folds, _Stages(3 if outcome is None else 4, settings.quiet) as stages:
        stages.begin("Preparing")
        expression = models.prepare_expression(samples, settings)
        traits = tables.traits_of(samples, outcome, settings)
        found |= tables.sample_tables(samples, expression, cohorts)

        stages.begin("Subtypes")
        clusterer = models.find_subtypes(expression.logs, found["sample_qc"], settings)
        found |= tables.subtype_tables(samples, clusterer, traits, found["sample_qc"], outcome)
        found |= genes.describe_subtypes(samples, scores, clusterer.labels_, settings)

        stages.begin("Modules")
        # The subtypes and a survival model stand without modules; a classifier does not.
        needed = outcome is not None and outcome.kind != "survival"
        network = models.find_modules(expression.logs, settings, needed=needed)
        if network is not None:
            found |= tables.module_tables(network, expression.logs, traits, outcome, settings)

        risk_model = folds = elsewhere = None
        if outcome is not None and wait_for_folds is not None:
            stages.begin("Risk")
            risk_model = risk.fit_risk_model(expression, network, outcome, settings)
            found |= tables.risk_tables(risk_model, samples, outcome, settings)
            elsewhere = risk.validate_elsewhere(risk_model, cohorts, settings) if cohorts else None
            folds = wait_for_folds()
    for source, evidence in {"cv": folds, "validation": elsewhere}.items():
        if evidence is not None:
            found |= {f"{source}_{name}": table for name, table in evidence.tables().items()}
    return Results(
        settings=settings,
        samples=samples,
        outcome=outcome,
        cohorts=cohorts,
        preparation=expression.preparation,
        expression=expression.logs,
        clusterer=clusterer,
        network=network,
        subtype_model=expression.followed_by(clusterer),
        risk_model=risk_model,
        cross_validation=folds,
        validation=elsewhere,
        tables=found,
    )


def _read_input(
    X: Given, further: Mapping[str, Given], settings: Settings
) -> tuple[DiscoveryCohort, StudyOutcome | None, dict[str, ValidationCohort]]:
    settings.check()
    if further and settings.outcome is None:
        raise InputError("A validation cohort needs ", Option("outcome"), ".")
    samples = discovery_samples(X, settings)
    if settings.outcome is None:
        return samples, None, {}
    outcome = read_outcome(samples.X, settings)
    check_enough_events(outcome, settings)
    cohorts = validation_cohorts(further, samples, outcome, settings)
    if settings.common_genes:
        samples = replace(samples, X=shared_genes(samples.X, cohorts))
    return samples, outcome, cohorts


class _Stages:
    """A progress bar that names the stage under way."""

    def __init__(self, n_stages: int, quiet: bool) -> None:
        self._bar = tqdm(total=n_stages, disable=quiet, bar_format="{desc:<12}{bar:30} {elapsed}")

    def __enter__(self) -> "_Stages":
        return self

    def __exit__(self, failure: type[BaseException] | None, *_: object) -> None:
        if failure is None:
            self.begin("Fitted")
        self._bar.close()

    def begin(self, name: str) -> None:
        if getattr(self._bar, "desc", ""):
            self._bar.update()
        self._bar.set_description_str(name)
