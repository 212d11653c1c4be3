"""What all Displays share."""

from abc import ABC, abstractmethod
from typing import Any, ClassVar, Self

import numpy as np
import pandas as pd

_MOST_LEGEND_ENTRIES = 12


class Display(ABC):
    """Computed values that can be drawn.

    Attributes
    ----------
    ax_ : Axes, or array of Axes for a Display with several panels
    figure_ : Figure
    artists_ : list
        The lines, images, collections and patches that were drawn.
    """

    size: ClassVar[tuple[float, float]] = (5.6, 4.2)

    def plot(self, ax: Any = None) -> Self:
        """Draw on `ax`, or on a new figure. A Display with several panels takes one Axes for each."""
        if ax is None:
            from matplotlib import pyplot

            ax = pyplot.subplots(1, self.n_panels, figsize=self.size, layout="constrained")[1]
        panels = np.ravel(ax)
        if len(panels) != self.n_panels:
            raise ValueError(f"{type(self).__name__} draws on {self.n_panels} Axes; got {len(panels)}.")
        self._draw(*panels)
        self.ax_, self.figure_ = ax, panels[0].figure
        self.artists_ = [artist for p in panels for artist in (*p.lines, *p.images, *p.collections, *p.patches)]
        return self

    @property
    def n_panels(self) -> int:
        """The number of Axes that `plot` draws on."""
        return 1

    @abstractmethod
    def _draw(self, *axes: Any) -> None: ...


def literal(text: Any) -> str:
    """`text` such that matplotlib shows it as it is, and reads no formula in it."""
    return str(text).replace("$", r"\$")


def group_colors(n_groups: int) -> np.ndarray:
    """Distinct colours, as RGBA rows."""
    from matplotlib import colormaps

    return (
        colormaps["tab10"](np.arange(n_groups)) if n_groups <= 10 else colormaps["turbo"](np.linspace(0, 1, n_groups))
    )


def scatter_groups(ax: Any, points: np.ndarray, groups: Any, title: str | None = None) -> None:
    """Scatter samples × 2 or 3 coordinates with a colour for each group, and grey for none."""
    codes, levels = pd.factorize(pd.Series(groups), sort=True)
    style = {"s": np.clip(6000 / len(points), 2, 24), "linewidths": 0}
    handles = [
        ax.scatter(*points[codes == k].T, color=color, **style) for k, color in enumerate(group_colors(len(levels)))
    ]
    if (codes < 0).any():
        ax.scatter(*points[codes < 0].T, color="0.7", **style)
    if title is not None and len(levels) <= _MOST_LEGEND_ENTRIES:
        labels = [literal(level) for level in levels]
        ax.legend(handles, labels, title=literal(title), loc="upper left", bbox_to_anchor=(1, 1), frameon=False)
