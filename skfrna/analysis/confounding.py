"""How far anything technical determines the outcome, or who is in each subtype."""

import re

import numpy as np
import pandas as pd
from scipy.stats import fisher_exact, mannwhitneyu

from skfrna.analysis.outcome import StudyOutcome
from skfrna.analysis.results import Results, Tables
from skfrna.analysis.screening import StudyCohort
from skfrna.analysis.settings import BIOLOGICAL_ROLES, Settings
from skfrna.analysis.traits import NON_TUMOUR, depth_name
from skfrna.cohort import annotation
from skfrna.cohort.confounding import batch_confounding, is_strong, share_between
from skfrna.cohort.groups import is_categorical
from skfrna.cohort.names import level_name
from skfrna.cohort.patients import PATIENT, patient_codes
from skfrna.metrics.groups import patient_means
from skfrna.typing import FloatArray

_PURITY = re.compile(r"purity|cellularity|tumou?r.?(content|fraction|cell|nuclei)", re.IGNORECASE)


def technical_factors(study: Results) -> pd.DataFrame:
    """By sample, failed libraries too: the batch, the depth, what is removed or held out, and the tumour content."""
    samples, settings = study.samples, study.settings
    names = [samples.batch, *settings.columns("remove", "hold_out"), *purity_columns(settings)]
    factors = samples.annotations[
        [name for name in dict.fromkeys(names) if name not in (None, PATIENT, settings.patient)]
    ]
    if samples.are_counts:
        factors = factors.assign(**{depth_name(settings): samples.qc["depth"]})
    if NON_TUMOUR in study.tables.get("microenvironment", ()):
        factors = factors.assign(**{NON_TUMOUR: study.tables["microenvironment"][NON_TUMOUR]})
    return factors


def purity_columns(settings: Settings) -> list[str]:
    """The annotations whose names say that they are the tumour content."""
    return [name for name in settings.columns(*BIOLOGICAL_ROLES) if _PURITY.search(name)]


def subtype_confounding(study: Results, labels: pd.Series) -> Tables:
    """Each subtype, and the samples without one (-1), against the other samples in each technical factor.

    For groups, ``level`` is the one most over-represented, with its ``share`` here and ``elsewhere``, and the
    ``effect`` is how much of the way to 100% that goes. For a number, ``level`` is "higher" or "lower", and the
    ``effect`` is the rank-biserial correlation. The p-values allow for the number of levels and of subtypes.
    """
    rows, patients = {}, study.samples.annotations[PATIENT]
    groups = np.unique(labels)
    for name, values in technical_factors(study).items():
        has_levels = name == study.samples.batch or (name != depth_name(study.settings) and is_categorical(values))
        for label in groups:
            # Failed libraries would set every subtype apart from the rest.
            compared = (labels >= 0) | (label < 0)
            table = pd.DataFrame({"patient": patients, "inside": labels == label, "value": values})[compared].dropna()
            if table["inside"].nunique() > 1 and table["value"].nunique() > 1:
                rows[label, name] = _commonest_level(table) if has_levels else _rank_test(table)
    if not rows:
        return {}
    tests = pd.DataFrame(rows.values(), pd.MultiIndex.from_tuples(rows, names=["cluster", "factor"]))
    return {"subtype_confounding": tests.assign(pvalue=np.minimum(tests["pvalue"] * len(groups), 1)).sort_index()}


def _commonest_level(table: pd.DataFrame) -> dict[str, float | str]:
    once = table.drop_duplicates()
    # The first column is the subtype, and the second the rest.
    counts = pd.crosstab(once["value"].map(level_name), ~once["inside"])
    totals = counts.sum().to_numpy()
    pvalues = counts.apply(lambda row: fisher_exact([row, totals - row], "greater").pvalue, axis=1)
    level = pvalues.idxmin()
    share, elsewhere = counts.loc[level] / totals
    effect = (share - elsewhere) / (1 - elsewhere) if share > elsewhere else 0.0
    return {
        "level": level,
        "share": share,
        "elsewhere": elsewhere,
        "effect": effect,
        "pvalue": pvalues[level] * len(counts),
    }


def _rank_test(table: pd.DataFrame) -> dict[str, float | str]:
    means = table["value"].astype(float).groupby([table["inside"], table["patient"]]).mean()
    inside, outside = means.xs(True), means.xs(False)
    test = mannwhitneyu(inside, outside)
    correlation = 2 * test.statistic / (len(inside) * len(outside)) - 1
    level = "higher" if correlation > 0 else "lower"
    return {"level": level, "share": np.nan, "elsewhere": np.nan, "effect": abs(correlation), "pvalue": test.pvalue}


def outcome_confounding(samples: StudyCohort, outcome: StudyOutcome, settings: Settings) -> Tables:
    """By technical annotation: the ``share`` of the outcome's variance between its groups, and that share's test."""
    X, observed = samples.annotated(outcome.used), outcome.observed(outcome.used)
    names, rows = technical_groups(samples, settings), []
    for name in names:
        if observed.is_timed:
            # Who has had the event depends on the length of follow-up, which an older batch has more of.
            rows.append(_between_groups(X, name, observed.residuals()))
        else:
            rows.append(batch_confounding(X, name, observed.event.astype(float))[:2])
    table = pd.DataFrame(rows, pd.Index(names, name="batch"), ["share", "pvalue"], dtype=float)
    table["strong"] = np.array([is_strong(*row) for row in rows], bool)
    return {"outcome_confounding": table} if names else {}


def technical_groups(samples: StudyCohort, settings: Settings) -> list[str]:
    """The batch, what is held out, and what is removed unless it is a number."""
    removed = [name for name in settings.columns("remove") if annotation(samples.X, name).dtype.kind not in "fiub"]
    names = dict.fromkeys([samples.batch, settings.hold_out, *removed])
    return [name for name in names if name is not None and name not in (PATIENT, settings.patient)]


def _between_groups(X: pd.DataFrame, name: str, residuals: FloatArray) -> tuple[float, float]:
    """The adjusted R² of the patients' `residuals` on the groups, and its p-value by permutation."""
    means, groups = patient_means(residuals[:, None], pd.factorize(annotation(X, name))[0], patient_codes(X))
    return share_between(groups, means)
