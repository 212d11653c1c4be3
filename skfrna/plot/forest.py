"""The forest plot."""

from __future__ import annotations

from dataclasses import dataclass
from typing import TYPE_CHECKING, Self

import numpy as np
import pandas as pd

from skfrna.plot.display import Display
from skfrna.plot.marks import shifted
from skfrna.plot.palette import GUIDE, INK
from skfrna.plot.text import format_estimate, format_pvalue, literal
from skfrna.prognosis import Validation

if TYPE_CHECKING:
    from matplotlib.axes import Axes

    from skfrna.plot.display import Canvas

_RATIOS = {"hazard_ratio": "Hazard ratio", "odds_ratio": "Odds ratio"}
# A level without events has an infinite confidence interval, which would squeeze the others to nothing.
_WIDEST_RATIO = 50.0
_POOLED = ("all cohorts", "all folds")


@dataclass(eq=False)
class ForestDisplay(Display):
    """Hazard or odds ratios with 95% confidence intervals and p-values. An arrow marks one that runs off the axis.

    Examples
    --------
    >>> import numpy as np, pandas as pd
    >>> from skfrna.prognosis import hazard_ratios
    >>> rng = np.random.default_rng(0)
    >>> table = pd.DataFrame({"score": rng.normal(size=200), "grade": rng.choice(["G1", "G2", "G3"], 200)})
    >>> relapse = rng.exponential(8 * np.exp(-0.5 * table["score"] - (table["grade"] == "G3")))
    >>> y = pd.DataFrame({"event": relapse < 10, "time": relapse.clip(max=10)})
    >>> display = ForestDisplay.from_result(hazard_ratios(y, table))
    """

    table: pd.DataFrame
    label: str | None = None

    @classmethod
    def from_result(cls, result: pd.DataFrame | Validation, *, label: str | None = None, ax: Canvas = None) -> Self:
        """Draw a table with ``hazard_ratio`` or ``odds_ratio``, ``low``, ``high`` and ``pvalue``, a row to a line.

        Of a `Validation` it draws the model's adjusted ratio in each cohort, with a diamond for their mean.
        A ``qvalue`` is written in place of the p-value. `label` replaces the name of the axis.
        """
        if isinstance(result, Validation):
            ratios = result.hazard_ratios if len(result.hazard_ratios) else result.odds_ratios
            result = ratios.xs("model", level="predictor")
            label = label or f"{_RATIOS[result.columns[0]]} per SD of the model's score"
        if result.empty or not (result.columns.isin(_RATIOS).any() and {"low", "high", "pvalue"} <= set(result)):
            raise ValueError("A forest plot needs rows with hazard_ratio or odds_ratio, low, high and pvalue.")
        return cls(result, label).plot(ax)

    @property
    def size(self) -> tuple[float, float]:
        return 7, 1 + 0.27 * len(self.table)

    def _draw(self, *axes: Axes) -> None:
        [ax], table = axes, self.table
        measure = next(name for name in _RATIOS if name in table)
        names = [", ".join(map(str, key)) if isinstance(key, tuple) else str(key) for key in table.index]
        values = table[[measure, "low", "high"]].to_numpy(float)
        shown = values.clip(1 / _WIDEST_RATIO, _WIDEST_RATIO)
        rows, pooled = np.arange(len(table)), np.isin([name.lower() for name in names], _POOLED)
        ax.axvline(1, color=GUIDE, linewidth=0.8)
        ax.hlines(rows, shown[:, 1], shown[:, 2], color=INK, linewidth=1.2)
        ax.plot(shown[~pooled, 0], rows[~pooled], "s", color=INK, markersize=5)
        ax.plot(shown[pooled, 0], rows[pooled], "D", color=INK, markersize=7)
        for column, arrow, cut in ((1, "<", values < shown), (2, ">", values > shown)):
            ax.plot(shown[cut[:, column], column], rows[cut[:, column]], arrow, color=INK, markersize=4)
        _ratio_axis(ax, np.nanmin(shown, initial=1), np.nanmax(shown, initial=1))
        ax.set(ylim=(len(rows) - 0.4, -0.6), xlabel=literal(self.label or _RATIOS[measure], 80))
        ax.set_yticks(rows, [literal(name) for name in names])
        ax.tick_params(axis="y", length=0)
        ax.spines["left"].set_visible(False)

        test = "qvalue" if "qvalue" in table else "pvalue"
        # By their distance from the axes, in inches.
        columns = {
            0.15: [f"{_RATIOS[measure]} (95% CI)", *(format_estimate(*row) for row in values)],
            1.95: [test[0], *map(format_pvalue, table[test])],
        }
        for inches, (heading, *cells) in columns.items():
            ax.text(
                1, 1, heading, va="bottom", weight="bold", size="small", transform=shifted(ax, ax.transAxes, inches)
            )
            for row, cell in enumerate(cells):
                ax.text(1, row, cell, va="center", transform=shifted(ax, ax.get_yaxis_transform(), inches))


def _ratio_axis(ax: Axes, low: float, high: float) -> None:
    """A log scale that holds 1, `low` and `high`, with a few round ticks."""
    low, high = min(low / 1.15, 0.78), max(high * 1.15, 1.28)
    if high / low < 5:
        ticks = [0.25, 0.33, 0.5, 0.8, 1, 1.25, 2, 3, 4] if high / low < 2.5 else [0.25, 0.5, 0.75, 1, 1.5, 2, 3]
    else:
        ticks = [0.02, 0.05, 0.1, 0.2, 0.5, 1, 2, 5, 10, 20, 50] if high / low < 100 else [0.02, 0.1, 1, 10, 50]
    ticks = [tick for tick in ticks if low <= tick <= high]
    ax.set_xscale("log")
    ax.minorticks_off()
    ax.set_xticks(ticks, [f"{tick:g}" for tick in ticks])
    ax.set_xlim(low, high)
