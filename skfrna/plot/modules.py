"""Figures of a co-expression network and its modules."""

from dataclasses import dataclass
from textwrap import shorten
from typing import Any, Self

import numpy as np
import pandas as pd
from scipy.cluster.hierarchy import leaves_list

from skfrna.coexpression.colors import color_hex
from skfrna.cohort.steps import input_of, module_step
from skfrna.plot.display import Display, group_colors, literal


@dataclass(eq=False)
class ScaleFreeDisplay(Display):
    """The scale-free fit and the mean connectivity at each power, with the threshold and the power used."""

    table: pd.DataFrame
    power: float
    threshold: float
    size = (9, 3.6)

    @classmethod
    def from_estimator(cls, model: Any, *, ax: Any = None) -> Self:
        """Draw a fitted `WGCNATransformer`, or a model that holds one."""
        network = _built_network(model)
        return cls(network.scale_free_, network.power_, network.scale_free_fit).plot(ax)

    @property
    def n_panels(self) -> int:
        return 2

    def _draw(self, *axes: Any) -> None:
        fit, connectivity = axes
        fit.plot(self.table["fit"], "o-", markersize=4)
        fit.axhline(self.threshold, color="0.5", linestyle=":", label=f"threshold {self.threshold:g}")
        fit.set_ylabel("Scale-free fit (signed R²)")
        connectivity.semilogy(self.table["mean_k"], "o-", markersize=4)
        connectivity.set_ylabel("Mean connectivity")
        for ax in axes:
            ax.axvline(self.power, color="C3", linestyle="--", label=f"power {self.power:g}")
            ax.set(xlabel="Power", xticks=self.table.index[1::2])
        fit.legend(frameon=False)


@dataclass(eq=False)
class DendrogramDisplay(Display):
    """The gene tree over strips of module colours, before and after merging."""

    linkage: np.ndarray
    labels: dict[str, np.ndarray]
    size = (9, 4.2)

    @classmethod
    def from_estimator(cls, model: Any, *, ax: Any = None) -> Self:
        """Draw a fitted `WGCNATransformer`, or a model that holds one."""
        network = _built_network(model)
        return cls(network.linkage_, {"Branches": network.unmerged_labels_, "Modules": network.labels_}).plot(ax)

    def _draw(self, *axes: Any) -> None:
        from matplotlib.collections import LineCollection
        from matplotlib.colors import to_rgba_array

        [ax], order = axes, leaves_list(self.linkage)
        children, heights = self.linkage[:, :2].astype(int), self.linkage[:, 2]
        # scipy's own drawing recurses, and gene trees are thousands of levels deep.
        x = np.argsort(order).tolist()
        for left, right in children.tolist():
            x.append((x[left] + x[right]) / 2)
        hang = 0.03 * (np.ptp(heights) or 1)
        feet = np.where(children < len(order), heights[:, None] - hang, heights[np.maximum(children - len(order), 0)])
        corners = np.stack(
            [np.array(x)[children].repeat(2, axis=1), np.c_[feet[:, 0], heights, heights, feet[:, 1]]], -1
        )
        ax.add_collection(LineCollection(list(corners), colors="0.15", linewidths=0.4))
        ax.set(
            xlim=(-0.5, len(order) - 0.5), ylim=(feet.min() - hang, heights.max() + hang), xticks=[], ylabel="1 − TOM"
        )
        palette = to_rgba_array([color_hex(label) for label in range(np.max(list(self.labels.values())) + 1)])
        strips = ax.inset_axes((0, -0.16, 1, 0.14))
        strips.imshow(
            [palette[labels[order]] for labels in self.labels.values()], aspect="auto", interpolation="nearest"
        )
        strips.set_yticks(range(len(self.labels)), list(self.labels))
        strips.set(xticks=[], xlabel="Genes")


@dataclass(eq=False)
class ModuleTraitDisplay(Display):
    """Correlations of modules with traits; a star marks q < 0.05."""

    table: pd.DataFrame
    size = (7, 5.5)

    @classmethod
    def from_estimator(cls, model: Any, X: Any, traits: Any, *, ax: Any = None) -> Self:
        """Correlate the meta-genes that a fitted model gives for `X` with `traits`, a table by sample."""
        network = module_step(model)
        return cls(network.trait_correlations(input_of(network, model, X), traits)).plot(ax)

    def _draw(self, *axes: Any) -> None:
        [ax] = axes
        correlation, qvalue = (self.table[name].unstack(sort=False) for name in ("correlation", "qvalue"))
        image = ax.imshow(correlation, cmap="RdBu_r", vmin=-1, vmax=1, aspect="auto")
        roomy = correlation.shape[0] <= 30 and correlation.shape[1] <= 12
        for (row, column), r in np.ndenumerate(correlation):
            if text := (f"{r:.2f}" if roomy and np.isfinite(r) else "") + "*" * bool(qvalue.iat[row, column] < 0.05):
                ax.text(column, row, text, ha="center", va="center", fontsize=7, color="w" if abs(r) > 0.6 else "k")
        ax.set_xticks(range(correlation.shape[1]), map(literal, correlation.columns), rotation=45, ha="right")
        ax.set_yticks(range(correlation.shape[0]), map(literal, correlation.index), fontsize=9 if roomy else 6)
        ax.figure.colorbar(image, ax=ax, label="Correlation (* q < 0.05)")


@dataclass(eq=False)
class EnrichmentDisplay(Display):
    """The most enriched terms, as bars of −log10 q coloured by module."""

    table: pd.DataFrame
    size = (9, 4.8)

    @classmethod
    def from_result(cls, table: pd.DataFrame, *, module: str | None = None, n_terms: int = 15, ax: Any = None) -> Self:
        """Draw the best terms of one module in a table of :func:`skfrna.enrichment.enrich`, or three of each."""
        rows = table.groupby("module").head(3) if module is None else table[table["module"] == module]
        if rows.empty:
            raise ValueError(f"The table has no rows{'' if module is None else f' for module {module!r}'}.")
        return cls(rows.nsmallest(n_terms, "qvalue").sort_index()).plot(ax)

    def _draw(self, *axes: Any) -> None:
        [ax], (codes, modules) = axes, pd.factorize(self.table["module"])
        names = [f"{m}: {shorten(str(t).replace('_', ' '), 55)}" for m, t in self.table[["module", "term"]].to_numpy()]
        ax.barh(
            range(len(codes)), -np.log10(self.table["qvalue"].clip(1e-300)), color=group_colors(len(modules))[codes]
        )
        ax.set_yticks(range(len(codes)), map(literal, names), fontsize=8)
        ax.axvline(-np.log10(0.05), color="0.3", linestyle=":")
        ax.set(xlabel="−log10 q (dotted: 0.05)", ylim=(len(codes) - 0.5, -0.5))


def _built_network(model: Any) -> Any:
    network = module_step(model)
    if network.linkage_ is None:
        raise ValueError("This WGCNATransformer built no network: its modules were given, or it had too few genes.")
    return network
