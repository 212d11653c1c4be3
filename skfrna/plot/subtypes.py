"""Figures of a consensus."""

from __future__ import annotations

import math
from dataclasses import dataclass
from typing import TYPE_CHECKING, Self

import numpy as np
import pandas as pd
from scipy.cluster.hierarchy import leaves_list, linkage
from scipy.spatial.distance import squareform

from skfrna.cluster.agreement import vote_matrix
from skfrna.cluster.replication import REPLICATED
from skfrna.cohort.steps import pipeline_steps
from skfrna.cohort.validation import check_number
from skfrna.plot.display import Display, Style
from skfrna.plot.groups import group_codes, read_groups, subtype_groups, subtype_name
from skfrna.plot.marks import color_bar, color_strip, scatter_samples, without_frame
from skfrna.plot.palette import GUIDE, INK, TRAIT_COLORS, nth_color, subtype_color
from skfrna.plot.text import literal
from skfrna.typing import FloatArray, IntArray, Model, PerSample

if TYPE_CHECKING:
    from matplotlib.axes import Axes

    from skfrna.plot.display import Canvas

# A heat map has no more pixels than this.
_MOST_SAMPLES_SHOWN = 750
# As a share of the matrix. A small subtype goes unnamed where its name would cover another.
_NAME_HEIGHT = 0.05


@dataclass(eq=False)
class ConsensusDisplay(Display):
    """The consensus matrix: how often two samples are clustered together, with strips of the subtypes' colours.

    Examples
    --------
    >>> import skfrna
    >>> from skfrna.datasets import make_ffpe_cohort
    >>> X = skfrna.CountNormalizer().fit_transform(make_ffpe_cohort(90, 600, n_batches=1, random_state=0).counts)
    >>> clusterer = skfrna.ConsensusUMAPClusterer(32, random_state=0).fit(X)
    >>> display = ConsensusDisplay.from_estimator(clusterer)
    """

    consensus: FloatArray
    labels: IntArray

    @classmethod
    def from_estimator(cls, model: Model, *, ax: Canvas = None) -> Self:
        """Draw a fitted `ConsensusUMAPClusterer`, or a model that ends in one; at most 750 evenly spaced samples."""
        clusterer = pipeline_steps(model)[-1]
        shown = np.argsort(clusterer.labels_, kind="stable")
        shown = shown[clusterer.in_fit_[shown]]
        shown = shown[:: math.ceil(len(shown) / _MOST_SAMPLES_SHOWN)]
        consensus, labels = vote_matrix(clusterer.consensus_votes_[:, shown]), clusterer.labels_[shown]
        # Within a cluster, samples that stay together stand together.
        tree = linkage(squareform(1 - np.nan_to_num(consensus), checks=False), "average")
        order = np.lexsort((np.argsort(leaves_list(tree)), labels, labels < 0))
        return cls(consensus[np.ix_(order, order)], labels[order]).plot(ax)

    @property
    def size(self) -> tuple[float, float]:
        return 5, 3.6

    def _draw(self, *axes: Axes) -> None:
        [ax], n_samples = axes, len(self.labels)
        square = (0, n_samples, n_samples, 0)
        image = ax.imshow(self.consensus, cmap="Greys", vmin=0, vmax=1, interpolation="nearest", extent=square)
        colors, far, near = [subtype_color(label) for label in self.labels], -0.05 * n_samples, -0.01 * n_samples
        color_strip(ax, colors, (0, n_samples, near, far))
        color_strip(ax, colors, (far, near, n_samples, 0), upright=True)
        labels, starts, sizes = np.unique(self.labels, return_index=True, return_counts=True)
        names: dict[float, str] = {}
        for label, centre in zip(labels, starts + sizes / 2, strict=True):
            if all(abs(centre - other) > _NAME_HEIGHT * n_samples for other in names):
                names[centre] = literal(subtype_name(label))
        ax.set_yticks(list(names), list(names.values()))
        ax.set(xlim=(far, n_samples), ylim=(n_samples, far), xticks=[], xlabel="Samples", aspect="equal")
        without_frame(ax)
        color_bar(ax, image, "Share of times\ntogether", [0, 0.5, 1])


@dataclass(eq=False)
class EmbeddingDisplay(Display):
    """One run's layout: the plane, the whole sphere in an equal-area disc, or the Poincaré disc.

    Examples
    --------
    >>> import skfrna
    >>> from skfrna.datasets import make_ffpe_cohort
    >>> X = skfrna.CountNormalizer().fit_transform(make_ffpe_cohort(90, 600, n_batches=1, random_state=0).counts)
    >>> clusterer = skfrna.ConsensusUMAPClusterer(32, random_state=0).fit(X)
    >>> display = EmbeddingDisplay.from_estimator(clusterer)
    """

    embedding: FloatArray
    geometry: str
    groups: pd.Series

    @classmethod
    def from_estimator(
        cls, model: Model, *, run: int = 0, color_by: PerSample | None = None, ax: Canvas = None
    ) -> Self:
        """Draw a run of a fitted clusterer, coloured by subtype or by one label or number per sample."""
        clusterer = pipeline_steps(model)[-1]
        check_number("run", run, 0, len(clusterer.embeddings_) - 1, whole=True)
        groups = read_groups(clusterer if color_by is None else color_by, clusterer.labels_, "color_by")
        placed = clusterer.in_fit_
        return cls(clusterer.embeddings_[run][placed], clusterer.geometry, groups[placed]).plot(ax)

    @property
    def size(self) -> tuple[float, float]:
        return 4.8, 3.6

    def _draw(self, *axes: Axes) -> None:
        [ax] = axes
        points = self.embedding.astype(float)
        if self.geometry == "euclidean":
            ax.set(xlabel="UMAP 1", ylabel="UMAP 2", xticks=[], yticks=[])
        else:
            spherical = self.geometry == "spherical"
            points = _equal_area(points) if spherical else _poincare(points)
            turn = np.linspace(0, 2 * np.pi, 200)
            ax.plot(np.cos(turn), np.sin(turn), color=GUIDE, linewidth=0.8)
            if spherical:
                ax.plot(np.cos(turn) / np.sqrt(2), np.sin(turn) / np.sqrt(2), ":", color=GUIDE, linewidth=0.8)
            ax.set_title("Sphere, equal area (dotted: equator)" if spherical else "Poincaré disc")
            ax.set_axis_off()
        scatter_samples(ax, points, self.groups)
        ax.set_aspect("equal", adjustable="datalim")


@dataclass(eq=False)
class SweepDisplay(Display):
    """A figure of merit against the neighbour count, for each clusterer, in a panel for each geometry.

    Examples
    --------
    >>> import skfrna
    >>> from skfrna.datasets import make_ffpe_cohort
    >>> X = skfrna.CountNormalizer().fit_transform(make_ffpe_cohort(90, 600, n_batches=1, random_state=0).counts)
    >>> search = skfrna.ConsensusUMAPSearch([5, 15], n_embeddings=8, random_state=0).fit(X)
    >>> display = SweepDisplay.from_estimator(search)
    """

    results: pd.DataFrame
    merit: str

    @classmethod
    def from_estimator(cls, search: Model, *, merit: str | None = None, ax: Canvas = None) -> Self:
        """Draw a column of a fitted `ConsensusUMAPSearch`'s results: by default the ARI, or else the score."""
        results = search.results_
        return cls(results, merit or ("ari" if "ari" in results else "score")).plot(ax)

    @property
    def panel_widths(self) -> tuple[float, ...]:
        return (1,) * self.results["geometry"].nunique()

    @property
    def size(self) -> tuple[float, float]:
        return 2 + 2.7 * self.n_panels, 3.4

    def _draw(self, *axes: Axes) -> None:
        for ax, (geometry, rows) in zip(axes, self.results.groupby("geometry", sort=False), strict=True):
            for place, (clusterer, line) in enumerate(rows.groupby("clusterer", sort=False)):
                style: Style = {"color": nth_color(TRAIT_COLORS, place), "markersize": 3}
                ax.plot(line["n_neighbors"], line[self.merit], "o-", label=literal(clusterer), **style)
            ax.set(title=geometry.capitalize(), xlabel="Neighbours")
            if ax is not axes[0]:
                ax.sharey(axes[0])
        axes[0].autoscale()
        # Scores that are equal but for rounding would be spread over the whole axis.
        low, high = axes[0].get_ylim()
        axes[0].set_ylim(low - 0.01, high + 0.01)
        axes[0].set_ylabel("ARI" if self.merit == "ari" else self.merit.capitalize())
        axes[-1].legend(loc="upper left", bbox_to_anchor=(1, 1), frameon=False)


@dataclass(eq=False)
class ReproducibilityDisplay(Display):
    """The agreement of independent fits against their number of embeddings: mean and range.

    Examples
    --------
    >>> import skfrna
    >>> from skfrna.datasets import make_ffpe_cohort
    >>> X = skfrna.CountNormalizer().fit_transform(make_ffpe_cohort(90, 600, n_batches=1, random_state=0).counts)
    >>> from skfrna.cluster import reproducibility_curve
    >>> curve = reproducibility_curve(skfrna.ConsensusUMAPClusterer(random_state=0), X, [1, 4, 16])
    >>> display = ReproducibilityDisplay.from_result(curve)
    """

    curve: pd.DataFrame

    @classmethod
    def from_result(cls, curve: pd.DataFrame, *, ax: Canvas = None) -> Self:
        """Draw the table of :func:`skfrna.cluster.reproducibility_curve`."""
        return cls(curve).plot(ax)

    def _draw(self, *axes: Axes) -> None:
        [ax], curve = axes, self.curve
        ax.fill_between(curve.index, curve["ari_min"], curve["ari_max"], color=INK, alpha=0.15, linewidth=0)
        ax.plot(curve.index, curve["ari"], "o-", color=INK)
        ax.set(xscale="log", xlabel="Embeddings", ylabel="ARI between independent fits", ylim=(None, 1.01))
        ax.set_xticks(curve.index, curve.index.astype(str))
        ax.minorticks_off()


@dataclass(eq=False)
class ReplicationDisplay(Display):
    """Each subtype's correlation with its best match in another cohort. A filled bar is replicated.

    Examples
    --------
    >>> from sklearn.datasets import make_blobs
    >>> from skfrna.cluster import replication
    >>> X, subtypes = make_blobs([60, 60, 60], n_features=100, random_state=0)
    >>> display = ReplicationDisplay.from_result(replication(X[:90], subtypes[:90], X[90:], random_state=0))
    """

    table: pd.DataFrame

    @classmethod
    def from_result(cls, table: pd.DataFrame, *, ax: Canvas = None) -> Self:
        """Draw the table of :func:`skfrna.cluster.replication`."""
        return cls(table).plot(ax)

    @property
    def size(self) -> tuple[float, float]:
        return 5, 1.2 + 0.32 * len(self.table)

    def _draw(self, *axes: Axes) -> None:
        [ax], table, rows = axes, self.table, np.arange(len(self.table))
        subtypes = pd.Series(table.index, name="Trait")
        if table.index.dtype.kind == "i" and table.index.min() >= 0:
            subtypes = subtype_groups(table.index.to_numpy())
        codes, colors = group_codes(subtypes)
        names, edges = np.array([*map(literal, colors)])[codes], np.array([*colors.values()])[codes]
        fills = np.where(table["replicated"], edges, "white")
        bars = ax.barh(rows, table["correlation"].clip(lower=0), 0.65, color=fills, edgecolor=edges)
        ax.bar_label(bars, [f"{correlation:.2f}" for correlation in table["correlation"]], padding=3)
        ax.axvline(REPLICATED, color=GUIDE, linestyle=":", zorder=0)
        ax.set_yticks(rows, names)
        ax.set_xticks([0, REPLICATED, 1], ["0", f"{REPLICATED}\nreplicated above", "1"])
        ax.set(xlim=(0, 1.1), ylim=(len(rows) - 0.5, -0.5), xlabel="Correlation with the best match")


def _equal_area(points: FloatArray) -> FloatArray:
    """Lambert's azimuthal projection into the unit disc. The rim is the emptiest spot, so no cluster is torn."""
    candidates = np.random.default_rng(0).normal(size=(500, 3))
    candidates /= np.linalg.norm(candidates, axis=1, keepdims=True)
    centre = -candidates[(candidates @ points.T).max(axis=1).argmin()]
    plane = np.linalg.svd(centre[None])[2][1:]
    return points @ plane.T / np.sqrt(2 + 2 * points @ centre)[:, None]


def _poincare(points: FloatArray) -> FloatArray:
    """The hyperboloid's points in the Poincaré disc, moved so that their mean is its centre."""
    t, *space = points.mean(axis=0)
    t, *space = np.r_[t, space] / np.sqrt(t**2 - np.dot(space, space))
    along = points[:, 1:] @ space
    moved = points[:, 1:] + np.outer(along / (1 + t) - points[:, 0], space)
    return moved / (1 + t * points[:, 0] - along)[:, None]
