"""From a study's observed values to comparable log expression."""

from typing import Any

import pandas as pd
from sklearn.pipeline import Pipeline, make_pipeline

import skfrna
from skfrna.analysis.results import Tables
from skfrna.analysis.screening import StudyCohort, pool_small_batches
from skfrna.analysis.settings import Settings
from skfrna.cohort import annotate, annotation
from skfrna.cohort.names import level_name
from skfrna.typing import Model


def preparation_steps(samples: StudyCohort, batch: str | None, settings: Settings) -> list[Model]:
    """The unfitted steps from observed values to log expression."""
    aligner, effects = skfrna.GeneAligner(samples.scale), _effects(batch, settings)
    if not samples.are_counts:
        # A gene that is missing in most arrays is not worth a place among the most variable.
        variable = skfrna.GeneFilter(min_cpm=None, min_fraction=0.5, n_top=settings.top_genes)
        return [aligner, variable, *_combat(effects)]
    variable, normalizer = skfrna.GeneFilter(n_top=settings.top_genes), skfrna.CountNormalizer()
    if not settings.runs("denoising"):
        return [aligner, variable, normalizer, *_combat(effects)]
    imputer = skfrna.PreffectImputer(
        model=settings.denoiser, device=settings.device, random_state=settings.seed, **effects
    )
    return [aligner, variable, imputer, normalizer]


def prepare_expression(samples: StudyCohort, settings: Settings) -> tuple[Pipeline, pd.DataFrame, Tables]:
    """The fitted preparation, the log expression that it makes of the cohort, and what it saw of the counts."""
    steps = preparation_steps(samples, samples.batch, settings)
    if not (samples.are_counts and settings.runs("denoising")):
        preparation = make_pipeline(*steps)
        return preparation, preparation.fit_transform(samples.X), {}
    aligner, variable, imputer, normalizer = steps
    # It passes every filtered gene on and only describes them, so the folds do without it.
    families = skfrna.NBDistributionSelector(n_jobs=settings.jobs)
    counts = make_pipeline(aligner, variable, families).fit_transform(samples.X)
    logs = make_pipeline(imputer, normalizer).fit_transform(counts)
    tables = {"count_families": families.summary_, "sample_qc": samples.qc.join(imputer.sample_quality(counts))}
    return make_pipeline(aligner, variable, families, imputer, normalizer), logs, tables


def logs_of_all_genes(samples: StudyCohort) -> pd.DataFrame:
    """Normalised log expression that is neither filtered, denoised nor adjusted."""
    values = samples.X if samples.scale == "counts" else skfrna.GeneAligner(samples.scale).fit_transform(samples.X)
    return skfrna.CountNormalizer().fit_transform(values) if samples.are_counts else values


def without_effects(logs: pd.DataFrame, samples: StudyCohort, settings: Settings) -> pd.DataFrame:
    """`logs` less the effect of the batch, and of whatever else is to be removed."""
    if samples.batch is not None:
        logs = annotate(logs, pool_small_batches(annotation(logs, samples.batch), 2))
    batch = samples.batch if samples.batch and annotation(logs, samples.batch).nunique() > 1 else None
    return make_pipeline(*_combat(_effects(batch, settings)), "passthrough").fit_transform(logs)


def _effects(batch: str | None, settings: Settings) -> dict[str, Any]:
    towards = settings.reference_batch if batch else None
    return {
        "batch": batch,
        "remove": settings.columns("remove") or None,
        "preserve": settings.columns("preserve") or None,
        "reference": None if towards is None else level_name(towards),
        "handle_unknown": "average",
    }


def _combat(effects: dict[str, Any]) -> list[Model]:
    return [skfrna.ComBat(**effects)] if effects["batch"] or effects["remove"] else []
