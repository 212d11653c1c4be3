"""Figures of a risk model's held-out performance."""

from dataclasses import dataclass
from typing import Any, Self

import pandas as pd
from sklearn.metrics import roc_curve

from skfrna.plot.display import Display, literal
from skfrna.prognosis import GeneRemoval, Validation


@dataclass(eq=False)
class CohortRocDisplay(Display):
    """A ROC curve for each cohort or fold that has both outcomes, with its AUC and 95% interval."""

    predictions: pd.DataFrame
    auc: pd.DataFrame
    size = (5.2, 5)

    @classmethod
    def from_result(cls, result: Validation, *, ax: Any = None) -> Self:
        """Draw the result of :func:`skfrna.prognosis.validate` or :func:`skfrna.prognosis.cross_validate_risk`."""
        return cls(result.predictions, result.auc.xs(("model", "all"), level=["predictor", "stratum"])).plot(ax)

    def _draw(self, *axes: Any) -> None:
        [ax] = axes
        ax.plot([0, 1], [0, 1], ":", color="0.5")
        for cohort, rows in self.predictions.groupby("cohort", sort=False):
            if rows["event"].nunique() == 2:
                auc, low, high = self.auc.loc[cohort, ["auc", "low", "high"]]
                label = f"{literal(cohort)}: {auc:.2f} ({low:.2f}–{high:.2f})"
                ax.plot(*roc_curve(rows["event"], rows["risk"])[:2], label=label)
        ax.set(xlabel="1 − specificity", ylabel="Sensitivity", aspect="equal")
        if len(ax.lines) > 1:
            ax.legend(title="AUC", loc="lower right", frameon=False, fontsize=9)


@dataclass(eq=False)
class GeneRemovalDisplay(Display):
    """A module's AUC as its most predictive genes are removed."""

    result: GeneRemoval

    @classmethod
    def from_result(cls, result: GeneRemoval, *, ax: Any = None) -> Self:
        """Draw the result of :func:`skfrna.prognosis.gene_removal_curve`."""
        return cls(result).plot(ax)

    def _draw(self, *axes: Any) -> None:
        [ax], (curve, sparse_module, threshold) = axes, self.result
        ax.plot(curve["auc"])
        ax.axhline(threshold, color="0.5", linestyle=":", label=f"threshold {threshold:.2f}")
        if sparse_module:
            ax.axvline(
                len(sparse_module), color="C3", linestyle="--", label=f"sparse module: {len(sparse_module)} genes"
            )
        ax.set(xlabel="Genes removed", ylabel="AUC of the rest")
        ax.legend(frameon=False)
