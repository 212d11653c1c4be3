"""Whether the subtypes or the outcome follow something technical: the batch, the depth or the purity."""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Literal, TypeAlias

import numpy as np
import pandas as pd
from scipy.stats import pearsonr, rankdata, spearmanr

from skfrna.analysis.confounding import technical_groups
from skfrna.analysis.results import Results
from skfrna.analysis.settings import BIOLOGICAL_ROLES
from skfrna.cohort import annotation, annotation_table
from skfrna.cohort.patients import PATIENT
from skfrna.plot.text import format_number
from skfrna.report.evidence import evidence_of
from skfrna.report.words import percent, quoted
from skfrna.typing import FloatArray

Degree: TypeAlias = Literal["no", "partly", "largely"]

# Stricter than 0.05, since a study has up to half a dozen of these checks.
CHECK_ALPHA = 0.01
# Cohen's medium and large association, which explain a tenth and a quarter of the variance.
_MEDIUM, _LARGE = 0.3, 0.5
# An AUC or C-index of 0.7 is all that most expression signatures reach.
_AS_GOOD_AS_A_MODEL = 0.2
_PURITY = re.compile(r"purity|cellularity|tumou?r.?(content|fraction|cell|nuclei)", re.IGNORECASE)


@dataclass(frozen=True, kw_only=True)
class Check:
    """How far the `subject` follows a `factor`. `factor` and `strength` are phrases."""

    subject: Literal["outcome", "subtypes", "gradient"]
    factor: str
    strength: str
    pvalue: float
    degree: Degree


def technical_checks(study: Results) -> list[Check]:
    """Every check that the study's data allow."""
    return [*_of_outcome(study), *_of_subtypes(study), *_of_gradient(study)]


def technical_factors(study: Results) -> dict[str, str]:
    """The technical annotations, and ``depth``, with a phrase for each."""
    factors = {
        name: f"the tumour content ({quoted(name)})"
        for name in study.settings.columns(*BIOLOGICAL_ROLES)
        if _PURITY.search(name)
    }
    factors |= {name: quoted(name) for name in study.settings.columns("remove", "hold_out")}
    if study.samples.are_counts:
        factors["depth"] = "the sequencing depth"
    if study.samples.batch is not None:
        factors[study.samples.batch] = f"the batch ({quoted(study.samples.batch)})"
    return dict(reversed(factors.items()))


def _of_subtypes(study: Results) -> Iterator[Check]:
    agreement = study.tables["subtype_agreement"]
    if study.clusterer.n_clusters_ < 2:
        return
    for name, factor in technical_factors(study).items():
        if name not in agreement.index:
            continue
        association, pvalue = agreement.loc[name, ["association", "pvalue"]]
        yield Check(
            subject="subtypes",
            factor=factor,
            strength=f"the association is {format_number(association)}",
            pvalue=pvalue,
            degree=_degree(pvalue < CHECK_ALPHA and association >= _MEDIUM, association >= _LARGE),
        )


def _of_gradient(study: Results) -> Iterator[Check]:
    if not study.clusterer.is_gradient_:
        return
    patients = annotation(study.samples.X, PATIENT).to_numpy()
    for factor, values in _measurements(study).items():
        pairs = pd.DataFrame({"place": study.clusterer.gradient_position_, "value": values})
        pairs = pairs.groupby(patients).mean().dropna()
        if pairs["value"].nunique() < 2:
            continue
        correlation, pvalue = spearmanr(pairs["place"], pairs["value"])
        yield Check(
            subject="gradient",
            factor=factor,
            strength=f"the rank correlation is {format_number(abs(correlation))}",
            pvalue=pvalue,
            degree=_degree(pvalue < CHECK_ALPHA and abs(correlation) >= _MEDIUM, abs(correlation) >= _LARGE),
        )


def _of_outcome(study: Results) -> Iterator[Check]:
    if study.outcome is None:
        return
    for name in technical_groups(study.samples, study.settings):
        yield _outcome_by_group(study, name)
    measured = _measurements(study)
    if study.clusterer.is_gradient_:
        measured["the cohort's gradient, which may be purity"] = study.clusterer.gradient_position_
    for factor, values in measured.items():
        yield from _outcome_by_number(study, factor, values)


def _measurements(study: Results) -> dict[str, FloatArray]:
    """The technical factors that are numbers, by their phrases."""
    table = annotation_table(study.samples.X)
    if study.samples.are_counts:
        table["depth"] = study.tables["sample_qc"]["depth"].to_numpy()
    return {
        factor: table[name].to_numpy(float, na_value=np.nan)
        for name, factor in technical_factors(study).items()
        if table[name].dtype.kind in "fiub" and name != study.settings.hold_out
    }


def _outcome_by_group(study: Results, name: str) -> Check:
    share, pvalue, strong = study.tables["outcome_confounding"].loc[name, ["share", "pvalue", "strong"]]
    outcome = "who has the event" if study.settings.time is None else "how the patients fared"
    strength, folds = f"it explains {percent(share)} of the variance in {outcome}", evidence_of(study)[-1]
    alone = folds.ranking(name)
    if "all folds" in alone.index and alone.loc["all folds", "low"] > 0.5:
        value = alone.loc["all folds", "value"]
        strength += f", and alone has {'a' if folds.is_timed else 'an'} {folds.measure} of {format_number(value)}"
        strong = strong or value - 0.5 >= _AS_GOOD_AS_A_MODEL
    factor, degree = technical_factors(study)[name], _degree(pvalue < CHECK_ALPHA, strong)
    return Check(subject="outcome", factor=factor, strength=strength, pvalue=pvalue, degree=degree)


def _outcome_by_number(study: Results, factor: str, values: FloatArray) -> Iterator[Check]:
    """The check of how well `values` rank the outcome, if there are enough events for one."""
    assert study.outcome is not None
    rows = study.outcome.used & np.isfinite(values)
    if len(set(values[rows])) < 2:
        return
    truth = study.outcome.truth(rows)
    estimate = truth.discrimination(values[rows])
    # A score test. The estimate's own variance is too small where it is far from chance on a few events.
    pairs = pd.DataFrame({"rank": rankdata(values[rows]), "residual": truth.residuals()}).groupby(truth.patients).mean()
    if np.isnan(estimate.bounds()[0]) or pairs.nunique().min() < 2:
        return
    pvalue, margin = float(pearsonr(pairs["rank"], pairs["residual"]).pvalue), abs(estimate.value - 0.5)
    yield Check(
        subject="outcome",
        factor=factor,
        strength=f"alone it has {'a C-index' if truth.is_timed else 'an AUC'} of {format_number(0.5 + margin)}",
        pvalue=pvalue,
        degree=_degree(pvalue < CHECK_ALPHA, margin >= _AS_GOOD_AS_A_MODEL),
    )


def _degree(related: bool, strong: bool) -> Degree:
    return "no" if not related else "largely" if strong else "partly"
