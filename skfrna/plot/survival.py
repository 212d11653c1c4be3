"""Kaplan-Meier and cumulative incidence curves."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from typing import TYPE_CHECKING, Self

import numpy as np
import pandas as pd
from scipy.special import chdtrc

from skfrna.cohort.annotations import annotate
from skfrna.cohort.follow_up import survival_table
from skfrna.cohort.patients import PATIENT
from skfrna.cohort.steps import pipeline_steps
from skfrna.metrics.estimates import MIN_EVENTS_FOR_INTERVAL
from skfrna.plot.display import Display
from skfrna.plot.groups import RISK_GROUP, are_subtypes, group_codes, read_groups, risk_groups
from skfrna.plot.marks import MOST_LEGEND_ENTRIES, shifted
from skfrna.plot.palette import INK
from skfrna.plot.text import format_pvalue, literal
from skfrna.prognosis import (
    LogRankResult,
    Validation,
    cumulative_incidence,
    gray_test,
    kaplan_meier,
    logrank_test,
    predict_risk,
)
from skfrna.prognosis.pooling import fold_dependence
from skfrna.typing import Cohort, FloatArray, Model, Outcome, PerSample

if TYPE_CHECKING:
    from matplotlib.axes import Axes

    from skfrna.plot.display import Canvas

# The bands of more curves hide one another.
_MOST_BANDS = 3
# In inches: a row of the numbers at risk, and the room above the first for the axis and its label.
_ROW, _AXIS = 0.18, 0.62


@dataclass(eq=False)
class KaplanMeierDisplay(Display):
    """Kaplan-Meier curves with the numbers at risk and the log-rank test.

    If the outcome has competing events, they are cumulative incidence curves, with Gray's test. A tick marks a
    censored patient, and up to three curves have their 95% confidence bands, if they have five events.

    Attributes
    ----------
    curves : DataFrame
        The table of :func:`skfrna.prognosis.kaplan_meier` or :func:`skfrna.prognosis.cumulative_incidence`.
    pvalue : float
        Of the test that `test_name` names; NaN for one curve, or under five events.
    at_risk_ : DataFrame
        The numbers under the axis, by group and time.

    Examples
    --------
    >>> import numpy as np, pandas as pd
    >>> rng = np.random.default_rng(0)
    >>> grade = pd.Series(rng.choice(["G1", "G2", "G3"], 200), name="Grade")
    >>> relapse, follow_up = rng.exponential(grade.map({"G1": 20, "G2": 9, "G3": 4})), rng.uniform(3, 12, 200)
    >>> y = pd.DataFrame({"event": relapse < follow_up, "time": np.minimum(relapse, follow_up)})
    >>> display = KaplanMeierDisplay.from_outcome(y, grade, time_label="Years")
    >>> display.pvalue < 0.001, int(display.at_risk_[0].sum())
    (True, 200)
    """

    curves: pd.DataFrame
    pvalue: float
    title: str | None = None
    time_label: str = "Time"

    @classmethod
    def from_outcome(
        cls, y: Outcome, groups: Model | PerSample | None = None, *, time_label: str = "Time", ax: Canvas = None
    ) -> Self:
        """Draw the survival outcome `y` by one label per sample, or by the subtypes of a fitted clusterer.

        Samples without an outcome or without a group are left out.
        """
        table = survival_table(y, None)
        known = table.notna().all(axis=1).to_numpy()
        curves_of, test_of = _estimators(table)
        if groups is None:
            return cls(curves_of(table[known]), np.nan, time_label=time_label).plot(ax)
        labels = read_groups(groups, table, "groups").astype("category")
        if labels.nunique() > MOST_LEGEND_ENTRIES:
            raise ValueError(f"groups has {labels.nunique()} levels, too many for curves. Cut it first, as by pd.qcut.")
        # Either index may say who the patients are.
        labels = labels if labels.index.nlevels > 1 else labels.set_axis(table.index)
        y, labels = table[known], labels[known]
        curves = curves_of(y, labels)
        testable = labels.nunique() > 1 and curves["events"].sum() >= MIN_EVENTS_FOR_INTERVAL
        pvalue = test_of(y, labels).pvalue if testable else np.nan
        return cls(curves, pvalue, None if are_subtypes(labels) else labels.name, time_label).plot(ax)

    @classmethod
    def from_estimator(
        cls, model: Model, X: Cohort, y: Outcome, *, time_label: str = "Time", ax: Canvas = None
    ) -> Self:
        """Draw new patients by a survival model's risk groups, which are cut where its training set them."""
        if not hasattr(pipeline_steps(model)[-1], "predict_group"):
            raise ValueError("The model has no risk groups. For subtypes, use from_outcome(y, clusterer).")
        groups = risk_groups(predict_risk(model, X)["risk_group"])
        groups = groups.set_axis(X.index) if isinstance(X, pd.DataFrame) else groups
        return cls.from_outcome(y, groups, time_label=time_label, ax=ax)

    @classmethod
    def from_result(
        cls,
        result: Validation,
        *,
        cohort: str | None = None,
        patients: pd.Series | None = None,
        time_label: str = "Time",
        ax: Canvas = None,
    ) -> Self:
        """Draw a validation's risk groups in one `cohort`, or in all its cohorts or folds together.

        The test over folds allows for their shared training samples. Several cohorts together have no test, since
        they differ in more than their risk groups. Nor have repeated samples, unless `patients` says by sample id
        whose they are.
        """
        if "risk_group" not in result.predictions:
            raise ValueError("The result has no risk groups: it is not a survival model's.")
        chosen = result.cohorts if cohort is None else result.cohorts.loc[[cohort]]
        rows = result.predictions.loc[chosen.index]
        if patients is None:
            rows = rows.reset_index(drop=True)
        else:
            rows = annotate(rows.droplevel("cohort"), patients.rename(PATIENT))
        y, groups = rows.filter(["event", "time", "competing"]), risk_groups(rows["risk_group"])
        curves_of, test_of = _estimators(y)
        are_folds = "all folds" in result.concordance.index.unique("cohort")
        counts_patients = patients is not None or chosen["n"].equals(chosen["patients"])
        pvalue = np.nan
        testable = groups.nunique() > 1 and y["event"].sum() >= MIN_EVENTS_FOR_INTERVAL
        if testable and counts_patients and (are_folds or len(chosen) == 1):
            test = test_of(y, groups)
            pvalue = chdtrc(test.df, test.statistic / fold_dependence(len(chosen))) if len(chosen) > 1 else test.pvalue
        return cls(curves_of(y, groups), pvalue, RISK_GROUP, time_label).plot(ax)

    @property
    def test_name(self) -> str:
        """The test that compares these curves."""
        return "Gray's test" if "incidence" in self.curves else "Log-rank"

    @property
    def size(self) -> tuple[float, float]:
        return 5.2, 3.7 + _ROW * len(self.curves.index.unique("group"))

    def _draw(self, *axes: Axes) -> None:
        [ax] = axes
        groups = pd.Series(self.curves.index.unique("group")).rename(self.title)
        codes, colors = group_codes(groups)
        names = np.array(list(colors))[codes]
        end = self.curves.index.get_level_values("time").max() or 1
        times = _round_times(end)
        at_risk = {}
        for group, name in zip(groups, names, strict=True):
            curve = self.curves.loc[group]
            _draw_curve(ax, curve, colors[name] if len(groups) > 1 else INK, band=len(groups) <= _MOST_BANDS)
            at_risk[name] = curve["at_risk"].reindex(times, method="bfill").fillna(0).astype(int)
        self.at_risk_ = pd.DataFrame(at_risk).T
        ax.set(xlim=(-0.04 * end, 1.02 * end), ylim=(0, 1.02), xticks=times, xlabel=literal(self.time_label))
        ax.set_yticks([0, 0.25, 0.5, 0.75, 1], ["0", "25", "50", "75", "100"])
        ax.set_ylabel("Cumulative incidence (%)" if "incidence" in self.curves else "Free of the event (%)")
        if not np.isnan(self.pvalue):
            test = f"{self.test_name} {format_pvalue(self.pvalue, 'p')}"
            ax.text(1, 1.01, test, ha="right", transform=ax.transAxes)
        self._write_numbers_at_risk(ax, colors if len(groups) > 1 else dict.fromkeys(colors, INK))

    def _write_numbers_at_risk(self, ax: Axes, colors: dict[str, str]) -> None:
        """The table under the axis, which is the legend too."""
        title = RISK_GROUP.lower() if self.title == RISK_GROUP else self.title
        by = "" if title is None else f", by {literal(title)}"
        heading = shifted(ax, ax.transAxes, up=-_AXIS)
        ax.text(0, 0, f"Number at risk{by}", va="center", weight="bold", size="small", transform=heading)
        for row, (name, numbers) in enumerate(self.at_risk_.iterrows(), start=1):
            down = -_AXIS - row * _ROW
            key = shifted(ax, ax.transAxes, right=-0.14, up=down)
            ax.plot(0, 0, "s", color=colors[name], markersize=6, transform=key, clip_on=False)
            ax.text(0, 0, literal(name, 24), ha="right", va="center", transform=shifted(ax, key, right=-0.1))
            line = shifted(ax, ax.get_xaxis_transform(), up=down)
            for time, number in numbers.items():
                ax.text(time, 0, str(number), ha="center", va="center", size="small", transform=line)


def _estimators(y: pd.DataFrame) -> tuple[Callable[..., pd.DataFrame], Callable[..., LogRankResult]]:
    """The curves and the test that suit an outcome."""
    return (cumulative_incidence, gray_test) if "competing" in y else (kaplan_meier, logrank_test)


def _draw_curve(ax: Axes, curve: pd.DataFrame, color: str, *, band: bool) -> None:
    measure, start = ("incidence", 0) if "incidence" in curve else ("survival", 1)
    ax.plot(np.r_[0, curve.index], np.r_[start, curve[measure]], drawstyle="steps-post", color=color, linewidth=1.5)
    censored = curve[curve["censored"] > 0]
    ax.plot(censored.index, censored[measure], "|", color=color, markersize=5, markeredgewidth=0.7)
    if band and curve["events"].sum() >= MIN_EVENTS_FOR_INTERVAL:
        ax.fill_between(curve.index, curve["low"], curve["high"], step="post", color=color, alpha=0.13, linewidth=0)


def _round_times(end: float) -> FloatArray:
    from matplotlib.ticker import MaxNLocator

    times = np.asarray(MaxNLocator(8, steps=[1, 2, 5, 10]).tick_values(0, end))
    return times[(times >= 0) & (times <= end)]
