"""The rows of a validation that a report speaks of."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from skfrna.analysis.results import Results
from skfrna.prognosis import Validation
from skfrna.report.words import quoted

_POOLED = {"all cohorts": "All cohorts", "all folds": "Cross-validation"}


@dataclass(frozen=True)
class Performance:
    """A model's performance in the `external` cohorts, or else in the folds, whichever kind of model it is."""

    result: Validation
    external: bool

    @property
    def is_timed(self) -> bool:
        """Whether the model is a survival model."""
        return not self.result.concordance.empty

    @property
    def measure(self) -> str:
        """What the ranking of patients is measured by."""
        return "C-index" if self.is_timed else "AUC"

    @property
    def ratio(self) -> str:
        """What the effect of the score is measured by."""
        return "hazard ratio" if self.is_timed else "odds ratio"

    @property
    def judged(self) -> list[str]:
        """The cohorts with enough events for a confidence interval, which are the ones that are pooled."""
        lows = self._rows("model")["low"]
        return [cohort for cohort in self.result.cohorts.index if not np.isnan(lows[cohort])]

    @property
    def overall(self) -> str:
        """The row that sums the others up; a cohort's own, if there is nothing to pool it with."""
        if not self.external:
            return "all folds"
        return "all cohorts" if len(self.judged) > 1 else str([*self.judged, *self.result.cohorts.index][0])

    @property
    def beats_chance(self) -> bool:
        """Whether the model was shown to rank patients better than chance."""
        return bool(self.ranking().loc[self.overall, "low"] > 0.5)

    @property
    def main_rows(self) -> list[str]:
        """Each external cohort and any mean of them, or the mean of the folds."""
        return list(dict.fromkeys([*self.result.cohorts.index, self.overall])) if self.external else [self.overall]

    def where(self, cohort: str) -> str:
        """A row's place in a sentence."""
        if not self.external:
            return "in cross-validation"
        return "over the independent cohorts" if cohort == "all cohorts" else f"in {quoted(cohort)}"

    def ranking(self, predictor: str = "model") -> pd.DataFrame:
        """By cohort: ``n``, ``events``, the AUC or C-index as ``value``, its interval, and the model's gain over it."""
        table = self._rows(predictor)
        if "all cohorts" not in table.index:
            return table
        # The mean is of the cohorts with enough events, and so are its counts.
        pooled = table.drop("all cohorts").dropna(subset="low")
        table.loc["all cohorts", ["n", "events"]] = pooled[["n", "events"]].sum()
        return table if len(pooled) > 1 else table.drop("all cohorts")

    def ratios(self) -> pd.DataFrame:
        """By cohort: the score's adjusted ratio as ``value``, with no interval or test where the ranking has none."""
        table = (self.result.hazard_ratios if self.is_timed else self.result.odds_ratios).xs("model", level="predictor")
        table = table.rename(columns={"odds_ratio": "value", "hazard_ratio": "value"})
        table.loc[self.ranking()["low"].reindex(table.index).isna(), ["low", "high", "pvalue"]] = np.nan
        return table

    def calibration(self, *, in_groups: bool = False) -> pd.DataFrame:
        """The main rows' calibration, overall or `in_groups` of rising risk. A classifier's ``time`` is NaN."""
        table = self.result.calibration_bins if in_groups else self.result.calibration
        if table.empty:
            return table
        table = table.reset_index().set_index("cohort")
        shown = self.result.cohorts.index if self.external else [self.overall]
        table = table.loc[[cohort for cohort in shown if cohort in table.index]]
        return table if self.is_timed else table.assign(time=np.nan)

    def _rows(self, predictor: str) -> pd.DataFrame:
        table = self.result.concordance if self.is_timed else self.result.auc
        rows = table[table.index.isin([predictor], level="predictor") & table.index.isin(["all"], level="stratum")]
        return rows.droplevel(["predictor", "stratum"]).rename(columns={"auc": "value", "c_index": "value"})


def performance_of(study: Results) -> list[Performance]:
    """What the study has on its risk model, the strongest kind first."""
    kinds = ((study.validation, True), (study.cross_validation, False))
    return [Performance(result, external) for result, external in kinds if result is not None]


def row_name(cohort: str) -> str:
    """What a table calls a cohort or a mean of several."""
    return _POOLED.get(cohort, cohort)


def clinical_rival(study: Results) -> str | None:
    """The predictor that stands for all that the clinic already knows; None if the study was told nothing."""
    names = study.settings.columns("grade", "covariates")
    return "clinical" if len(names) > 1 else next(iter(names), None)
