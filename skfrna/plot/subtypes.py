"""Figures of a consensus."""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np
import pandas as pd

from skfrna.cluster.agreement import consensus_matrix
from skfrna.cohort.steps import pipeline_steps
from skfrna.cohort.validation import check_number
from skfrna.plot.display import Display, group_colors, literal, scatter_groups

# A heat map has no more pixels than this.
_MOST_SAMPLES_SHOWN = 1500


@dataclass(eq=False)
class ConsensusDisplay(Display):
    """The consensus matrix, by cluster and falling confidence, under a strip of the clusters' colours."""

    consensus: np.ndarray
    labels: np.ndarray

    @classmethod
    def from_estimator(cls, model: Any, *, ax: Any = None) -> Self:
        """Draw a fitted `ConsensusUMAPClusterer`, or a model that ends in one; at most 1,500 evenly spaced samples."""
        clusterer = pipeline_steps(model)[-1]
        order = np.lexsort((-clusterer.confidence_, clusterer.labels_, clusterer.labels_ < 0))
        order = order[:: -(-len(order) // _MOST_SAMPLES_SHOWN)]
        return cls(consensus_matrix(clusterer.run_labels_[:, order]), clusterer.labels_[order]).plot(ax)

    def _draw(self, *axes: Any) -> None:
        [ax] = axes
        image = ax.imshow(self.consensus, cmap="Blues", vmin=0, vmax=1, interpolation="nearest", aspect="auto")
        colors = np.vstack([group_colors(self.labels.max() + 1), (0.7, 0.7, 0.7, 1)])
        strip = ax.inset_axes((0, 1.01, 1, 0.04))
        strip.imshow(colors[self.labels][None], aspect="auto", interpolation="nearest")
        strip.set_axis_off()
        names, starts, sizes = np.unique(self.labels, return_index=True, return_counts=True)
        ax.set_yticks(starts + (sizes - 1) / 2, [str(name) if name >= 0 else "none" for name in names])
        ax.set(xticks=[], xlabel="Samples", ylabel="Cluster")
        ax.figure.colorbar(image, ax=ax, label="Share of runs together")


@dataclass(eq=False)
class EmbeddingDisplay(Display):
    """One run's layout: the plane, the whole sphere in an equal-area disc, or the Poincaré disc."""

    embedding: np.ndarray
    geometry: str
    groups: pd.Series

    @classmethod
    def from_estimator(cls, model: Any, *, run: int = 0, color_by: Any = None, ax: Any = None) -> Self:
        """Draw a run of a fitted `ConsensusUMAPClusterer`, coloured by cluster or by one label per sample."""
        clusterer = pipeline_steps(model)[-1]
        check_number("run", run, 0, len(clusterer.embeddings_) - 1, whole=True)
        labels = pd.Series(clusterer.labels_, dtype="Int64", name="Cluster")
        groups = labels.where(labels >= 0) if color_by is None else pd.Series(color_by)
        if len(groups) != len(labels):
            raise ValueError(f"color_by has {len(groups)} values for {len(labels)} samples.")
        return cls(clusterer.embeddings_[run], clusterer.geometry, groups).plot(ax)

    def _draw(self, *axes: Any) -> None:
        [ax] = axes
        points = self.embedding.astype(float)
        if self.geometry == "euclidean":
            ax.set(xlabel="UMAP 1", ylabel="UMAP 2", xticks=[], yticks=[])
        else:
            spherical = self.geometry == "spherical"
            points = _equal_area(points) if spherical else _poincare(points)
            turn = np.linspace(0, 2 * np.pi, 200)
            ax.plot(np.cos(turn), np.sin(turn), color="0.4", linewidth=0.8)
            if spherical:
                ax.plot(np.cos(turn) / np.sqrt(2), np.sin(turn) / np.sqrt(2), ":", color="0.7", linewidth=0.8)
            ax.set_title("Sphere, equal area (dotted: equator)" if spherical else "Poincaré disc")
            ax.set_axis_off()
        scatter_groups(ax, points, self.groups, str(self.groups.name or ""))
        ax.set_aspect("equal", adjustable="datalim")


@dataclass(eq=False)
class SweepDisplay(Display):
    """A figure of merit against the neighbour count, for each clusterer, in a panel for each geometry."""

    results: pd.DataFrame
    merit: str
    size = (10, 3.4)

    @classmethod
    def from_estimator(cls, search: Any, *, merit: str | None = None, ax: Any = None) -> Self:
        """Draw a column of a fitted `ConsensusUMAPSearch`'s results: by default the ARI, or else the score."""
        results = search.results_
        return cls(results, merit or ("ari" if "ari" in results else "score")).plot(ax)

    @property
    def n_panels(self) -> int:
        return int(self.results["geometry"].nunique())

    def _draw(self, *axes: Any) -> None:
        for ax, (geometry, rows) in zip(axes, self.results.groupby("geometry", sort=False), strict=True):
            for clusterer, line in rows.groupby("clusterer", sort=False):
                ax.plot(line["n_neighbors"], line[self.merit], "o-", markersize=3, label=literal(clusterer))
            ax.set(title=geometry.capitalize(), xlabel="Neighbours")
            if ax is not axes[0]:
                ax.sharey(axes[0])
        axes[0].autoscale()
        axes[0].set_ylabel("ARI" if self.merit == "ari" else self.merit.capitalize())
        axes[-1].legend(loc="upper left", bbox_to_anchor=(1, 1), frameon=False)


@dataclass(eq=False)
class ReproducibilityDisplay(Display):
    """The agreement of independent fits against their number of embeddings: mean and range."""

    curve: pd.DataFrame

    @classmethod
    def from_result(cls, curve: pd.DataFrame, *, ax: Any = None) -> Self:
        """Draw the table of :func:`skfrna.cluster.reproducibility_curve`."""
        return cls(curve).plot(ax)

    def _draw(self, *axes: Any) -> None:
        [ax], curve = axes, self.curve
        ax.fill_between(curve.index, curve["ari_min"], curve["ari_max"], alpha=0.25, linewidth=0)
        ax.plot(curve.index, curve["ari"], "o-")
        ax.set(xscale="log", xlabel="Embeddings", ylabel="ARI between independent fits", ylim=(None, 1.01))
        ax.set_xticks(curve.index, curve.index.astype(str))
        ax.minorticks_off()


def _equal_area(points: np.ndarray) -> np.ndarray:
    """Lambert's azimuthal projection into the unit disc. The rim is the emptiest spot, so no cluster is torn."""
    candidates = np.random.default_rng(0).normal(size=(500, 3))
    candidates /= np.linalg.norm(candidates, axis=1, keepdims=True)
    centre = -candidates[(candidates @ points.T).max(axis=1).argmin()]
    return points @ np.linalg.svd(centre[None])[2][1:].T / np.sqrt(2 + 2 * points @ centre)[:, None]


def _poincare(points: np.ndarray) -> np.ndarray:
    """The hyperboloid's points in the Poincaré disc, moved so that their mean is its centre."""
    t, *space = mean = points.mean(axis=0)
    t, *space = mean / np.sqrt(t**2 - np.dot(space, space))
    along = points[:, 1:] @ space
    moved = points[:, 1:] + np.outer(along / (1 + t) - points[:, 0], space)
    return moved / (1 + t * points[:, 0] - along)[:, None]
