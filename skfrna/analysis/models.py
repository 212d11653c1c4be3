"""The estimators that a study fits."""

from dataclasses import dataclass
from typing import Any

import pandas as pd
from sklearn.pipeline import Pipeline, make_pipeline

import skfrna
from skfrna.analysis.discovery import DiscoveryCohort
from skfrna.analysis.settings import Settings
from skfrna.cluster.parameters import mostly_missing
from skfrna.exceptions import NoModuleError
from skfrna.typing import Model


@dataclass(frozen=True)
class Expression:
    """The fitted `preparation`, and the `logs` that it makes of the discovery cohort."""

    preparation: Pipeline
    logs: pd.DataFrame

    def followed_by(self, *steps: Model) -> Pipeline:
        """The Pipeline from observed values through the fitted `steps`."""
        return make_pipeline(*self.preparation.named_steps.values(), *steps)


def preparation_steps(samples: DiscoveryCohort, batch: str | None, settings: Settings) -> list[Model]:
    """The unfitted steps from observed values to comparable log expression."""
    aligner = skfrna.GeneAligner(samples.scale)
    effects: dict[str, Any] = {
        "batch": batch,
        "remove": settings.columns("remove") or None,
        "preserve": settings.columns("preserve") or None,
        "handle_unknown": "average",
    }
    if samples.are_counts:
        imputer = skfrna.PreffectImputer(random_state=settings.seed, **effects)
        return [aligner, skfrna.GeneFilter(n_top=settings.top_genes), imputer, skfrna.CountNormalizer()]
    # A gene that is missing in most arrays is not worth a place among the most variable.
    variable = skfrna.GeneFilter(min_cpm=None, min_fraction=0.5, n_top=settings.top_genes)
    return [aligner, variable, skfrna.ComBat(**effects)] if batch or effects["remove"] else [aligner, variable]


def prepare_expression(samples: DiscoveryCohort, settings: Settings) -> Expression:
    """Filter, denoise or adjust, and normalise the discovery cohort."""
    steps = preparation_steps(samples, samples.batch, settings)
    if samples.are_counts:
        # It passes every filtered gene on and only describes them, so the folds do without it.
        steps.insert(2, skfrna.NBDistributionSelector(n_jobs=settings.jobs))
    preparation = make_pipeline(*steps)
    return Expression(preparation, preparation.fit_transform(samples.X))


def find_subtypes(logs: pd.DataFrame, qc: pd.DataFrame, settings: Settings) -> Model:
    """The fitted `ConsensusUMAPClusterer`. Samples far shallower than the rest, or mostly gaps, are only placed."""
    clusterer = skfrna.ConsensusUMAPClusterer(
        n_clusters=settings.clusters, n_jobs=settings.jobs, random_state=settings.seed
    )
    shallow = qc["reason"].str.contains("low depth").to_numpy()
    return clusterer.fit(logs, leave_out=shallow | mostly_missing(logs.isna().to_numpy()))


def unfitted_network(settings: Settings) -> Model:
    """The study's `WGCNATransformer`."""
    return skfrna.WGCNATransformer(min_module_size=settings.min_module_size, n_jobs=settings.jobs)


def find_modules(logs: pd.DataFrame, settings: Settings, *, needed: bool) -> Model | None:
    """The fitted `WGCNATransformer`; None if it has no module and none is `needed`."""
    try:
        return unfitted_network(settings).fit(logs)
    except NoModuleError:
        if needed:
            raise
        return None
