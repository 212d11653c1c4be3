"""Whether the subtypes or the outcome follow something technical: the batch, the depth or the purity."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, Literal, TypeAlias

import numpy as np
import pandas as pd
from scipy.stats import pearsonr, rankdata, spearmanr

from skfrna.analysis.confounding import purity_columns, technical_factors, technical_groups
from skfrna.analysis.results import Results
from skfrna.analysis.traits import NON_TUMOUR
from skfrna.cohort import annotation, sample_ids
from skfrna.cohort.patients import PATIENT
from skfrna.plot.text import format_number
from skfrna.report.performance import performance_of
from skfrna.report.words import percent, quoted, trait_phrase
from skfrna.typing import FloatArray

Degree: TypeAlias = Literal["no", "weakly", "partly", "largely"]

# Stricter than 0.05, since a study has up to half a dozen of these checks.
CHECK_ALPHA = 0.01
# Cohen's medium and large association, which explain a tenth and a quarter of the variance.
MEDIUM, _LARGE = 0.3, 0.5
# An AUC or C-index of 0.7 is all that most expression signatures reach.
_AS_GOOD_AS_A_MODEL = 0.2


@dataclass(frozen=True, kw_only=True)
class Check:
    """How far the `subject`, or one `cluster` of the subtypes, follows a `factor`. That and `strength` are phrases."""

    subject: Literal["outcome", "subtypes", "gradient"]
    factor: str
    strength: str
    pvalue: float
    degree: Degree
    is_purity: bool
    cluster: int | None = None


def technical_checks(study: Results) -> list[Check]:
    """Every check that the study's data allow."""
    return [*_of_outcome(study), *_of_subtypes(study), *_of_each_subtype(study), *_of_gradient(study)]


def factor_phrases(study: Results) -> dict[str, str]:
    """A phrase for each of the technical factors."""
    phrases = {name: f"the tumour content ({quoted(name)})" for name in purity_columns(study.settings)}
    if study.samples.batch is not None:
        phrases[study.samples.batch] = f"the batch ({quoted(study.samples.batch)})"
    return {name: phrases.get(name, trait_phrase(study, name)) for name in technical_factors(study)}


def _check(study: Results, name: str, pvalue: float, effect: float, **fields: Any) -> Check:
    """The check of the factor `name`, whose `effect` runs from 0 to 1."""
    # As it is printed, so that the word agrees with the number beside it.
    effect = round(effect, 2)
    degree: Degree = "largely" if effect >= _LARGE else "partly" if effect >= MEDIUM else "weakly"
    return Check(
        factor=factor_phrases(study).get(name, name),
        pvalue=pvalue,
        degree=degree if pvalue < CHECK_ALPHA else "no",
        is_purity=name in (NON_TUMOUR, *purity_columns(study.settings)),
        **fields,
    )


def _of_subtypes(study: Results) -> Iterator[Check]:
    if study.clusterer is None or study.clusterer.n_clusters_ < 2:
        return
    agreement = study.tables["subtype_agreement"]
    for name in agreement.index.intersection(list(factor_phrases(study))):
        association, pvalue = agreement.loc[name, ["association", "pvalue"]]
        strength = f"the association is {format_number(association)}"
        yield _check(study, name, pvalue, association, subject="subtypes", strength=strength)


def _of_each_subtype(study: Results) -> Iterator[Check]:
    if "subtype_confounding" not in study.tables or study.clusterer is None or study.clusterer.n_clusters_ < 2:
        return
    for (label, name), row in study.tables["subtype_confounding"].iterrows():
        effect, here, elsewhere = format_number(row["effect"]), percent(row["share"]), percent(row["elsewhere"])
        strength = (
            f"these samples have {row['level']} values than the rest, with a rank-biserial correlation of {effect}"
        )
        if not np.isnan(row["share"]):
            strength = f"{here} of these samples are in {quoted(row['level'])}, against {elsewhere} of the others"
        yield _check(study, name, row["pvalue"], row["effect"], subject="subtypes", strength=strength, cluster=label)


def _of_gradient(study: Results) -> Iterator[Check]:
    if study.clusterer is None or not study.clusterer.is_gradient_:
        return
    patients = annotation(study.samples.X, PATIENT).to_numpy()
    for name, values in _measurements(study).items():
        pairs = pd.DataFrame({"place": study.clusterer.gradient_position_, "value": values})
        pairs = pairs.groupby(patients).mean().dropna()
        if pairs["value"].nunique() > 1:
            correlation, pvalue = spearmanr(pairs["place"], pairs["value"])
            strength = f"the rank correlation is {format_number(abs(correlation))}"
            yield _check(study, name, pvalue, abs(correlation), subject="gradient", strength=strength)


def _of_outcome(study: Results) -> Iterator[Check]:
    if study.risk_model is None:
        return
    for name in technical_groups(study.samples, study.settings):
        yield _outcome_by_group(study, name)
    measured = _measurements(study)
    if study.clusterer is not None and study.clusterer.is_gradient_:
        measured["the cohort's gradient, which may be purity"] = study.clusterer.gradient_position_
    for name, values in measured.items():
        yield from _outcome_by_number(study, name, values)


def _measurements(study: Results) -> dict[str, FloatArray]:
    """The technical factors that are numbers."""
    table = technical_factors(study).loc[sample_ids(study.samples.X)]
    return {
        name: values.to_numpy(float, na_value=np.nan)
        for name, values in table.items()
        if values.dtype.kind in "fiub" and name not in (study.settings.hold_out, study.samples.batch)
    }


def _outcome_by_group(study: Results, name: str) -> Check:
    share, pvalue, strong = study.tables["outcome_confounding"].loc[name, ["share", "pvalue", "strong"]]
    outcome = "who has the event" if study.settings.time is None else "how the patients fared"
    strength, folds = f"it explains {percent(share)} of the variance in {outcome}", performance_of(study)[-1]
    alone = folds.ranking(name)
    if "all folds" in alone.index and alone.loc["all folds", "low"] > 0.5:
        value = alone.loc["all folds", "value"]
        strength += f", and alone has {'a' if folds.is_timed else 'an'} {folds.measure} of {format_number(value)}"
        strong = strong or value - 0.5 >= _AS_GOOD_AS_A_MODEL
    return _check(study, name, pvalue, _LARGE if strong else MEDIUM, subject="outcome", strength=strength)


def _outcome_by_number(study: Results, name: str, values: FloatArray) -> Iterator[Check]:
    """The check of how well `values` rank the outcome, if there are enough events for one."""
    assert study.outcome is not None
    rows = study.outcome.used & np.isfinite(values)
    if len(set(values[rows])) < 2:
        return
    observed = study.outcome.observed(rows)
    estimate = observed.discrimination(values[rows])
    # A score test. The estimate's own variance is too small where it is far from chance on a few events.
    pairs = pd.DataFrame({"rank": rankdata(values[rows]), "residual": observed.residuals()})
    pairs = pairs.groupby(observed.patients).mean()
    if np.isnan(estimate.bounds()[0]) or pairs.nunique().min() < 2:
        return
    pvalue, margin = float(pearsonr(pairs["rank"], pairs["residual"]).pvalue), abs(estimate.value - 0.5)
    strength = f"alone it has {'a C-index' if observed.is_timed else 'an AUC'} of {format_number(0.5 + margin)}"
    effect = _LARGE if margin >= _AS_GOOD_AS_A_MODEL else MEDIUM
    yield _check(study, name, pvalue, effect, subject="outcome", strength=strength)
