"""Gene set enrichment analysis: the running sum of one set, and the top sets."""

from __future__ import annotations

from collections.abc import Collection
from dataclasses import dataclass
from typing import TYPE_CHECKING, Self

import numpy as np
import pandas as pd

from skfrna.cohort.names import first_few
from skfrna.cohort.validation import check_number
from skfrna.enrichment.membership import membership
from skfrna.enrichment.running_sum import enrichment_score, running_sum
from skfrna.plot.display import ALPHA, Display
from skfrna.plot.palette import DOWN, GUIDE, INK, NO_GROUP, UP
from skfrna.plot.text import format_number, format_pvalue, literal, term_name
from skfrna.typing import FloatArray, IntArray

if TYPE_CHECKING:
    from matplotlib.axes import Axes

    from skfrna.plot.display import Canvas


@dataclass(eq=False)
class RunningSumDisplay(Display):
    """GSEA's enrichment plot: the running sum down the ranked genes, over a mark for each member of the set.

    The marks of the leading edge are coloured.

    Attributes
    ----------
    ranks : ndarray
        Each member's rank among the `n_genes`, from 0.
    sums : ndarray of shape (n_members, 2)
        The running sum just before and just after each member.

    Examples
    --------
    >>> t = pd.Series(np.linspace(4, -4, 200)).add_prefix("g")
    >>> display = RunningSumDisplay.from_result(t, ["g0", "g3", "g10", "g30", "g150"])
    """

    ranks: IntArray
    sums: FloatArray
    n_genes: int
    comparison: str = ""
    test: pd.Series | None = None

    @classmethod
    def from_result(
        cls,
        genes: pd.DataFrame | pd.Series,
        members: Collection[str],
        *,
        test: pd.Series | None = None,
        ax: Canvas = None,
    ) -> Self:
        """Draw a set's `members` among the `genes`: a table of :func:`skfrna.differential_expression`, or their t.

        `test` is the set's row of :func:`skfrna.gene_set_test`, which gives the title its name, NES and q-value.
        """
        if isinstance(genes, pd.DataFrame):
            if genes.index.nlevels > 1 or genes.columns.str.startswith("log_fold_change[").any():
                raise ValueError(
                    "The table has several comparisons. Pass that of one contrast, or one group's markers."
                )
            genes = genes["statistic"].rename(genes.columns.name)
        t = genes[np.isfinite(genes)].sort_values(ascending=False, kind="stable")
        ranks = np.sort(membership([members], t.index).found.indices)
        if not 0 < len(ranks) < len(t):
            raise ValueError(f"The set must hold some, but not all, of the tested genes: {first_few(t.index)}.")
        sums = running_sum(ranks, np.abs(t.to_numpy()[ranks]), len(t))
        return cls(
            ranks=ranks, sums=sums, n_genes=len(t), comparison="" if t.name is None else str(t.name), test=test
        ).plot(ax)

    @property
    def size(self) -> tuple[float, float]:
        return 5.6, 3.4

    def _draw(self, *axes: Axes) -> None:
        [ax] = axes
        score, edge = enrichment_score(self.sums)
        color, heights = UP if score > 0 else DOWN, np.r_[0, self.sums.ravel(), 0]
        ax.axhline(0, color=GUIDE, linewidth=0.8)
        ax.plot(np.r_[0, np.c_[self.ranks, self.ranks + 1].ravel(), self.n_genes], heights, color=color)
        ax.plot([self.ranks[edge][-1] + 0.5] * 2, [0, score], color=INK, linestyle=":", linewidth=1)
        colors = np.full(len(self.ranks), GUIDE)
        colors[edge] = color
        top = heights.min() - 0.06 * np.ptp(heights)
        ax.vlines(self.ranks + 0.5, top - 0.12 * np.ptp(heights), top, colors=colors.tolist(), linewidth=0.6)
        comparison = f", {literal(self.comparison)}" if self.comparison else ""
        ax.set(xlim=(0, self.n_genes), xlabel=f"Rank by moderated t{comparison}", ylabel="Running enrichment score")
        title = f"ES = {format_number(score)}"
        if self.test is not None:
            name = self.test.name[-1] if isinstance(self.test.name, tuple) else self.test.name
            figures = f"NES = {format_number(self.test['nes'])}, {format_pvalue(self.test['qvalue'], 'q')}"
            title = f"{literal(term_name(name), 60)}\n{title}, {figures}"
        ax.set_title(title, size="medium")


@dataclass(eq=False)
class TopSetsDisplay(Display):
    """The normalised enrichment score (NES) of the most significant gene sets. Those that pass are coloured.

    Examples
    --------
    >>> table = pd.DataFrame({"nes": [2.1, -1.2], "pvalue": [1e-4, 0.3], "qvalue": [2e-4, 0.3]}, ["E2F", "Hypoxia"])
    >>> display = TopSetsDisplay.from_result(table)
    """

    table: pd.DataFrame
    alpha: float = ALPHA

    @classmethod
    def from_result(cls, table: pd.DataFrame, *, n_sets: int = 20, alpha: float = ALPHA, ax: Canvas = None) -> Self:
        """Draw the `n_sets` smallest p-values of a table of :func:`skfrna.gene_set_test`, colouring q < `alpha`."""
        check_number("n_sets", n_sets, 1, whole=True)
        if table.index.nlevels > 1 or table.empty:
            raise ValueError(
                "The table must hold the gene sets of one comparison. Take one group's, as in sets.loc[0]."
            )
        return cls(table.nsmallest(n_sets, "pvalue").sort_values("nes", ascending=False), alpha).plot(ax)

    @property
    def size(self) -> tuple[float, float]:
        return 7.5, 1 + 0.22 * max(len(self.table), 5)

    def _draw(self, *axes: Axes) -> None:
        [ax], table = axes, self.table
        rows, nes = np.arange(len(table)), table["nes"].to_numpy()
        colors = np.where(table["qvalue"] < self.alpha, np.where(nes > 0, UP, DOWN), NO_GROUP)
        ax.barh(rows, nes, color=colors.tolist())
        ax.axvline(0, color=INK, linewidth=0.8)
        names = [literal(term_name(name)) for name in table.index]
        if "comparison" in table and table["comparison"].nunique() > 1:
            names = [f"{name} ({literal(side, 20)})" for name, side in zip(names, table["comparison"], strict=True)]
        ax.set_yticks(rows, names)
        ax.tick_params(axis="y", labelsize="small", length=0)
        for row, (is_higher, qvalue) in enumerate(zip(nes > 0, table["qvalue"], strict=True)):
            text = f" {format_pvalue(qvalue, 'q')} "
            ax.text(0, row, text, ha="right" if is_higher else "left", va="center", size="x-small")
        reach = 1.05 * (np.abs(nes).max() or 1)
        comparison = f", {literal(table.columns.name)}" if table.columns.name else ""
        ax.set(
            xlim=(-reach, reach), ylim=(len(rows) - 0.5, -0.5), xlabel=f"NES{comparison} (coloured: q < {self.alpha:g})"
        )
