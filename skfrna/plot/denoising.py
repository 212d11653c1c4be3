"""Figures of denoising and batch adjustment."""

from __future__ import annotations

from dataclasses import dataclass
from typing import TYPE_CHECKING, Self

import numpy as np
import pandas as pd
from sklearn.decomposition import PCA

from skfrna.cohort.annotations import annotation
from skfrna.cohort.validation import check_values
from skfrna.numerics.moments import gene_moments
from skfrna.plot.display import Display
from skfrna.plot.marks import scatter_samples
from skfrna.plot.palette import GUIDE, INK, UP
from skfrna.typing import Cohort, Model

if TYPE_CHECKING:
    from matplotlib.axes import Axes

    from skfrna.plot.display import Canvas


@dataclass(eq=False)
class TrainingCurveDisplay(Display):
    """The loss by epoch, on the training counts and on those held out.

    Examples
    --------
    >>> import skfrna
    >>> from skfrna.datasets import make_ffpe_cohort
    >>> counts = make_ffpe_cohort(90, 200, random_state=0).counts
    >>> display = TrainingCurveDisplay.from_estimator(skfrna.PreffectImputer(max_epochs=10, random_state=0).fit(counts))
    """

    history: pd.DataFrame
    best_epoch: int

    @classmethod
    def from_estimator(cls, imputer: Model, *, ax: Canvas = None) -> Self:
        """Draw a fitted `PreffectImputer`."""
        if not len(imputer.history_):
            raise ValueError("This imputer trained no network, so it has no curve. Fit it with model='vae'.")
        return cls(imputer.history_, imputer.best_epoch_).plot(ax)

    def _draw(self, *axes: Axes) -> None:
        [ax] = axes
        ax.plot(self.history["train_loss"], color=INK, label="training")
        ax.plot(self.history["valid_loss"], color=UP, label="held out")
        kept = f"epoch {self.best_epoch}" if self.best_epoch else "the linear model"
        ax.axvline(self.best_epoch, color=GUIDE, linestyle=":", label=f"kept: {kept}")
        ax.set(xlabel="Epoch", ylabel="Loss")
        ax.locator_params(axis="x", integer=True)
        ax.legend(frameon=False)


@dataclass(eq=False)
class BatchAdjustmentDisplay(Display):
    """The first two principal components before and after an adjustment, coloured by an annotation.

    Examples
    --------
    >>> import skfrna
    >>> from skfrna.datasets import make_ffpe_cohort
    >>> cohort = make_ffpe_cohort(90, 600, dropout=0, random_state=0)
    >>> X = skfrna.CountNormalizer().fit_transform(skfrna.annotate(cohort.counts, cohort.clinical["batch"]))
    >>> from skfrna.preprocessing import ComBat
    >>> display = BatchAdjustmentDisplay.from_cohorts(X, ComBat("batch").fit_transform(X), "batch")
    """

    before: pd.DataFrame
    after: pd.DataFrame
    groups: pd.Series

    @classmethod
    def from_cohorts(cls, before: pd.DataFrame, after: pd.DataFrame, color_by: str, *, ax: Canvas = None) -> Self:
        """Draw the log expression of the same annotated samples, `before` and `after`."""
        if len(before) != len(after):
            raise ValueError(f"before has {len(before)} samples and after has {len(after)}.")
        return cls(_components(before), _components(after), annotation(before, color_by, allow_missing=True)).plot(ax)

    @property
    def panel_widths(self) -> tuple[float, ...]:
        return 1, 1

    @property
    def size(self) -> tuple[float, float]:
        return 8.8, 3.6

    def _draw(self, *axes: Axes) -> None:
        for ax, title, scores in zip(axes, ("Before", "After"), (self.before, self.after), strict=True):
            scatter_samples(ax, scores.to_numpy(), self.groups, legend=ax is axes[-1])
            ax.set(title=title, xlabel=scores.columns[0], ylabel=scores.columns[1], xticks=[], yticks=[])


def _components(X: Cohort) -> pd.DataFrame:
    values = check_values(X, "BatchAdjustmentDisplay", logs=True, allow_nan=True, min_samples=3)
    pca = PCA(2, random_state=0)
    scores = pca.fit_transform(np.nan_to_num(values - gene_moments(values).mean))
    return pd.DataFrame(
        scores, columns=[f"PC{i + 1} ({share:.0%})" for i, share in enumerate(pca.explained_variance_ratio_)]
    )
