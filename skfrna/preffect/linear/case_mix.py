"""The part of a new batch's difference from the training cohort that is its mix of cases, and so must stay."""

from dataclasses import replace

import numpy as np

from skfrna.cohort.case_mix import learn_platform
from skfrna.cohort.depth import gene_means
from skfrna.cohort.profile import GeneProfile
from skfrna.preffect.input_counts import TissueCounts
from skfrna.preffect.linear.effects import PSEUDO_COUNT, combined
from skfrna.preffect.linear.model import LinearModel
from skfrna.typing import FloatArray

# Subtypes, proliferation, stroma and immune cells lie within the first ten, and a component needs four samples.
_COMPONENTS, _SAMPLES_PER_COMPONENT = 10, 4


def case_mix_shift(model: LinearModel, samples: TissueCounts) -> FloatArray | None:
    """Each gene's log fold change that is owed to the case mix of `samples`; None if that cannot be told.

    The `samples` are `Levels.sized`, and their design has them in the average batch.
    """
    levels, low_rank = model.levels, model.low_rank
    typical = np.exp(combined(samples.design, levels.baseline)).mean(axis=0) * levels.typical_depth
    mean = np.log(typical + PSEUDO_COUNT)
    # The weights of the training profiles are near 1, so these are log ratios per standard deviation.
    loadings = np.sqrt(low_rank.squares / low_rank.n_samples)[:, None] * low_rank.axes * levels.scale
    std = np.sqrt(np.square(loadings).sum(axis=0) + levels.scale**2)
    leading = loadings[: min(_COMPONENTS, low_rank.n_samples // _SAMPLES_PER_COMPONENT)]
    logs = (mean + levels.ratios(samples) - combined(samples.design, levels.centre)).astype(float)
    platform = learn_platform(GeneProfile(mean, std, leading), logs)
    if not platform.case_mix_known:
        return None
    return np.nan_to_num(gene_means(logs) - platform.mean).astype(np.float32)


def keeping_case_mix(model: LinearModel, term: int, shift: FloatArray) -> LinearModel:
    """`model` with the `shift` taken out of the effect of the batch `term`."""
    baseline, effects = model.levels.baseline.copy(), model.genes.effects.copy()
    baseline[term] -= shift
    effects[term] -= shift
    return replace(model, levels=replace(model.levels, baseline=baseline), genes=model.genes._replace(effects=effects))
