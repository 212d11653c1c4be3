"""Figures of a risk model's held-out performance."""

from __future__ import annotations

from dataclasses import dataclass
from typing import TYPE_CHECKING, Self

import pandas as pd
from sklearn.metrics import roc_curve

from skfrna.plot.display import Display
from skfrna.plot.palette import GUIDE, INK, TRAIT_COLORS, UP, nth_color
from skfrna.plot.text import format_estimate, format_time, literal
from skfrna.prognosis import GeneRemoval, Validation

if TYPE_CHECKING:
    from matplotlib.axes import Axes

    from skfrna.plot.display import Canvas


@dataclass(eq=False)
class CohortRocDisplay(Display):
    """A ROC curve for each cohort or fold that has both outcomes, with its AUC and 95% confidence interval.

    Examples
    --------
    >>> import numpy as np, pandas as pd
    >>> from skfrna import MetaGeneClassifier
    >>> from skfrna.prognosis import cross_validate_risk
    >>> rng = np.random.default_rng(0)
    >>> X = pd.DataFrame({"M1": rng.normal(size=300)})
    >>> relapsed = X["M1"] + rng.logistic(size=300) > 0.5
    >>> display = CohortRocDisplay.from_result(cross_validate_risk(MetaGeneClassifier(), X, relapsed, cv=3))
    """

    predictions: pd.DataFrame
    auc: pd.DataFrame

    @classmethod
    def from_result(cls, result: Validation, *, ax: Canvas = None) -> Self:
        """Draw a classifier's :func:`~skfrna.prognosis.validate` or :func:`~skfrna.prognosis.cross_validate_risk`."""
        if "risk" not in result.predictions:
            raise ValueError("A survival model has no single ROC curve. Use KaplanMeierDisplay or ForestDisplay.")
        return cls(result.predictions, result.auc.xs(("model", "all"), level=["predictor", "stratum"])).plot(ax)

    @property
    def size(self) -> tuple[float, float]:
        return 4.8, 4.6

    def _draw(self, *axes: Axes) -> None:
        [ax] = axes
        ax.plot([0, 1], [0, 1], ":", color=GUIDE)
        curves, labels = [], []
        for place, (cohort, rows) in enumerate(self.predictions.groupby("cohort", sort=False)):
            known = rows.dropna(subset="event")
            if known["event"].nunique() < 2:
                continue
            false, true, _ = roc_curve(known["event"].astype(int), known["risk"], sample_weight=known.get("weight"))
            curves += ax.plot(false, true, color=nth_color(TRAIT_COLORS, place))
            labels.append(f"{literal(cohort, 24)}: {format_estimate(*self.auc.loc[cohort, ['auc', 'low', 'high']])}")
        ax.set(xlabel="1 − specificity", ylabel="Sensitivity", aspect="equal")
        if curves:
            ax.legend(curves, labels, title="AUC (95% CI)", loc="lower right", frameon=False, fontsize="small")


@dataclass(eq=False)
class RiskCalibrationDisplay(Display):
    """The observed against the predicted risk, in groups of rising risk, with 95% confidence intervals.

    Risks that can be taken at face value lie on the diagonal.

    Examples
    --------
    >>> import numpy as np, pandas as pd
    >>> from skfrna import MetaGeneClassifier
    >>> from skfrna.prognosis import cross_validate_risk
    >>> rng = np.random.default_rng(0)
    >>> X = pd.DataFrame({"M1": rng.normal(size=300)})
    >>> relapsed = X["M1"] + rng.logistic(size=300) > 0.5
    >>> display = RiskCalibrationDisplay.from_result(cross_validate_risk(MetaGeneClassifier(), X, relapsed, cv=3))
    """

    bins: pd.DataFrame
    time: float | None = None
    ranking_only: tuple[str, ...] = ()
    time_unit: str | None = None

    @classmethod
    def from_result(
        cls, result: Validation, *, time: float | None = None, time_unit: str | None = None, ax: Canvas = None
    ) -> Self:
        """Draw each cohort of a validation, or all folds together; a survival model at `time`, by default its last."""
        bins = result.calibration_bins
        if bins.empty:
            raise ValueError("The result has no absolute risks to compare with the outcomes.")
        if "time" in bins.index.names:
            times = bins.index.unique("time")
            time = times.max() if time is None else time
            if time not in times:
                raise ValueError(f"The result has risks at the times {times.tolist()}, and not at {time}.")
            bins = bins.xs(time, level="time")
        cohorts = bins.index.get_level_values("cohort")
        bins = bins[cohorts == "all folds"] if "all folds" in cohorts else bins[cohorts != "all cohorts"]
        return cls(bins, time, tuple(result.cohorts.index[result.cohorts["ranking_only"] == 1]), time_unit).plot(ax)

    @property
    def size(self) -> tuple[float, float]:
        return 4.8, 4.6

    def _draw(self, *axes: Axes) -> None:
        [ax] = axes
        ax.plot([0, 100], [0, 100], ":", color=GUIDE)
        cohorts = self.bins.index.unique("cohort")
        lines, labels = [], []
        for place, cohort in enumerate(cohorts):
            percent = 100 * self.bins.loc[cohort]
            color = nth_color(TRAIT_COLORS, place) if len(cohorts) > 1 else INK
            ax.vlines(percent["mean_risk"], percent["low"], percent["high"], color=color, linewidth=0.8)
            lines += ax.plot(percent["mean_risk"], percent["event_rate"], "o-", color=color, markersize=4, linewidth=1)
            labels.append(literal(cohort, 30) + (" (ranking only)" if cohort in self.ranking_only else ""))
        when = "" if self.time is None else f" by {literal(format_time(self.time, self.time_unit))}"
        ax.set(xlim=(0, 100), ylim=(0, 100), aspect="equal")
        ax.set(xlabel=f"Predicted risk{when} (%)", ylabel=f"Observed risk{when} (%)")
        ax.legend(lines, labels, loc="lower left", bbox_to_anchor=(0, 1), frameon=False, fontsize="small")


@dataclass(eq=False)
class GeneRemovalDisplay(Display):
    """A module's AUC as its most predictive genes are removed.

    Examples
    --------
    >>> import skfrna
    >>> from sklearn.pipeline import make_pipeline
    >>> from skfrna.datasets import make_ffpe_cohort
    >>> from skfrna.prognosis import gene_removal_curve
    >>> cohort = make_ffpe_cohort(120, 600, n_batches=1, random_state=0)
    >>> X, y = skfrna.CountNormalizer().fit_transform(cohort.counts), cohort.clinical["relapsed"]
    >>> model = make_pipeline(skfrna.WGCNATransformer(), skfrna.MetaGeneClassifier()).fit(X, y)
    >>> display = GeneRemovalDisplay.from_result(gene_removal_curve(model, X, y))
    """

    result: GeneRemoval

    @classmethod
    def from_result(cls, result: GeneRemoval, *, ax: Canvas = None) -> Self:
        """Draw the result of :func:`skfrna.prognosis.gene_removal_curve`."""
        return cls(result).plot(ax)

    def _draw(self, *axes: Axes) -> None:
        [ax] = axes
        curve, sparse_module, threshold = self.result
        ax.plot(curve["auc"], color=INK)
        ax.axhline(threshold, color=GUIDE, linestyle=":", label=f"threshold {threshold:.2f}")
        if sparse_module:
            ax.axvline(len(sparse_module), color=UP, linestyle="--", label=f"sparse module: {len(sparse_module)} genes")
        ax.set(xlabel="Genes removed", ylabel="AUC of the rest")
        ax.legend(frameon=False)
