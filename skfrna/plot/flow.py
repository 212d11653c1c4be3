"""How the samples regroup as the number of clusters grows."""

from __future__ import annotations

from dataclasses import dataclass
from typing import TYPE_CHECKING, Self

import numpy as np
import pandas as pd

from skfrna.cohort.steps import pipeline_steps
from skfrna.plot.display import Display, Style
from skfrna.plot.groups import subtype_name
from skfrna.plot.marks import MOST_LEGEND_ENTRIES
from skfrna.plot.palette import GUIDE, INK, subtype_color
from skfrna.plot.text import literal
from skfrna.typing import FloatArray, IntArray, Model

if TYPE_CHECKING:
    from matplotlib.axes import Axes

    from skfrna.plot.display import Canvas

_EVIDENCE = {"separation": "Separation", "eigengap": "Eigengap", "stability": "Least\nstability"}
# The gap between two clusters as a share of the cohort, and half a bar's height in rows.
_GAP, _HALF = 0.02, 0.13


@dataclass(eq=False)
class ResolutionDisplay(Display):
    """How the samples flow from one number of clusters to the next, beside the evidence for each.

    A row's bars are its clusters. A sample keeps the colour of its reported subtype in every row. A separation of
    zero or less, which is no better than one cluster, has no bar.

    Attributes
    ----------
    levels : DataFrame
        The clustered samples × k: ``labels_at(k)``.
    evidence : DataFrame
        The clusterer's ``resolutions_``.

    Examples
    --------
    >>> import skfrna
    >>> from skfrna.datasets import make_ffpe_cohort
    >>> X = skfrna.CountNormalizer().fit_transform(make_ffpe_cohort(90, 600, n_batches=1, random_state=0).counts)
    >>> display = ResolutionDisplay.from_estimator(skfrna.ConsensusUMAPClusterer(32, random_state=0).fit(X))
    """

    levels: pd.DataFrame
    labels: IntArray
    evidence: pd.DataFrame

    @classmethod
    def from_estimator(cls, model: Model, *, ax: Canvas = None) -> Self:
        """Draw a fitted `ConsensusUMAPClusterer`, or a model that ends in one."""
        clusterer = pipeline_steps(model)[-1]
        evidence = clusterer.resolutions_
        if evidence.empty:
            raise ValueError("The cohort cannot be cut into two clusters, so there is no flow to draw.")
        levels = pd.DataFrame({k: clusterer.labels_at(k) for k in evidence.index})
        clustered = (levels >= 0).all(axis=1).to_numpy() & (clusterer.labels_ >= 0)
        return cls(levels[clustered], clusterer.labels_[clustered], evidence).plot(ax)

    @property
    def panel_widths(self) -> tuple[float, ...]:
        return 5.5, 1, 1, 1

    @property
    def size(self) -> tuple[float, float]:
        return 9, 1.2 + 0.36 * len(self.evidence)

    def _draw(self, *axes: Axes) -> None:
        flow, *panels = axes
        rows, chosen = np.arange(len(self.evidence)), self.evidence["chosen"].to_numpy()
        self._draw_flow(flow)
        names = [f"{k} (chosen)" if taken else str(k) for k, taken in zip(self.evidence.index, chosen, strict=True)]
        flow.set_yticks(rows, names)
        flow.set(xticks=[], ylabel="Number of clusters", xlabel="Samples")
        flow.spines[:].set_visible(False)
        flow.tick_params(length=0)
        # Their sum chooses k, so these two share a scale.
        highest = max(round(self.evidence[["separation", "eigengap"]].max(axis=None), 2), 0.01)
        for ax, (column, label) in zip(panels, _EVIDENCE.items(), strict=True):
            ax.barh(rows, self.evidence[column], 0.5, color=np.where(chosen, INK, GUIDE))
            best = 1 if column == "stability" else highest
            ax.set(yticks=[], xlabel=label, xlim=(0, best + 0.005))
            ax.set_xticks([0, best], ["0", f"{best:g}"])
        for ax in axes:
            ax.set_ylim(len(rows) - 0.5, -0.5)

    def _draw_flow(self, ax: Axes) -> None:
        from matplotlib.collections import PolyCollection
        from matplotlib.patches import Patch

        levels = _ordered(self.levels.to_numpy(), self.labels)
        bars, ribbons, bar_subtypes, ribbon_subtypes = [], [], [], []
        for row, level in enumerate(levels.T):
            for members in _bundles(level, self.labels):
                left = _places(level, self.labels)[members].min()
                bars.append(_band(left, left, members.sum() / len(level), row - _HALF, row + _HALF))
                bar_subtypes.append(self.labels[members][0])
        for row, (upper, lower) in enumerate(zip(levels.T, levels.T[1:], strict=False)):
            leaving, arriving = _places(upper, self.labels, lower), _places(lower, self.labels, upper)
            for members in _bundles(upper, self.labels, lower):
                ends = leaving[members].min(), arriving[members].min()
                ribbons.append(_band(*ends, members.sum() / len(upper), row + _HALF, row + 1 - _HALF))
                ribbon_subtypes.append(self.labels[members][0])
        for shapes, labels, alpha in ((ribbons, ribbon_subtypes, 0.35), (bars, bar_subtypes, 1)):
            colors = [subtype_color(label) for label in labels]
            ax.add_collection(PolyCollection(shapes, facecolors=colors, alpha=alpha, linewidths=0))
        ax.autoscale_view()
        ax.margins(x=0.01)
        subtypes = np.unique(self.labels)
        if 1 < len(subtypes) <= MOST_LEGEND_ENTRIES:
            handles = [Patch(color=subtype_color(label), label=literal(subtype_name(label))) for label in subtypes]
            style: Style = {"fontsize": "small", "handlelength": 0.8, "columnspacing": 1, "frameon": False}
            ax.legend(handles=handles, loc="lower center", bbox_to_anchor=(0.5, 0.98), ncols=5, **style)


def _ordered(levels: IntArray, labels: IntArray) -> IntArray:
    """Renumber each level's clusters from left to right, each under where its samples came from, so that few cross."""
    above, ordered = labels.astype(float), []
    for level in levels.T:
        centres = pd.Series(above).groupby(level).mean()
        ordered.append(centres.rank(method="first").astype(int)[level].to_numpy() - 1)
        above = _places(ordered[-1], labels)
    return np.column_stack(ordered)


def _places(level: IntArray, *ties: IntArray) -> FloatArray:
    """Each sample's left edge in a row that is centred on 0: by cluster, then by each of `ties`."""
    ranks = np.argsort(np.lexsort((level, *ties)[::-1]))
    return ranks / len(level) + _GAP * level - (1 + _GAP * level.max()) / 2


def _bundles(*keys: IntArray) -> list[np.ndarray]:
    """A mask for each group of samples that agree in all `keys`."""
    codes = np.unique(np.column_stack(keys), axis=0, return_inverse=True)[1].ravel()
    return [codes == code for code in range(codes.max() + 1)]


def _band(start: float, end: float, width: float, top: float, bottom: float) -> FloatArray:
    """The outline of a band whose left edge goes smoothly from `start` to `end`."""
    along = np.linspace(0, 1, 2 if start == end else 10)
    left, heights = start + (end - start) * along**2 * (3 - 2 * along), top + (bottom - top) * along
    return np.c_[np.r_[left, left[::-1] + width], np.r_[heights, heights[::-1]]]
