"""New samples: their cluster and whether they resemble the training cohort, from a model that holds no sample.

A sample is projected on a few principal axes, and a logistic regression on its scores gives the probabilities. How
sure those may be, and how far from the axes a sample may lie, are both learned on patients held out from the axes.
"""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from scipy.optimize import minimize_scalar
from scipy.special import log_softmax, softmax
from scipy.stats import median_abs_deviation
from sklearn.linear_model import LogisticRegression

from skfrna.cluster.graph.cohort_views import CohortViews
from skfrna.cluster.graph.views import MIN_GENES_FOR_PROFILE, GeneChoice, gene_scales, principal_components, unit_rows
from skfrna.numerics.blocks import gene_blocks, take_genes
from skfrna.typing import BoolArray, FloatArray, IntArray

# More axes place new samples no better. With several samples to each, the axes cannot give a sample away.
_MOST_AXES, _SAMPLES_PER_AXIS = 20, 3
# The axes may span only this share of the genes, or nothing would be left to measure a distance in.
_MOST_SPANNED = 0.2
# A weak penalty, on scores whose largest variance is 1, so that training samples nearly all get their own label.
_INVERSE_PENALTY = 30.0
# Enough held-out samples to set one temperature and one cut-off.
_N_FOLDS, _MOST_CALIBRATING = 5, 400
# Calibration scales the logits by no more than this, up or down.
_MOST_TEMPERING = 20.0
# Robust deviations of the log distance. In real cohorts up to one in a hundred of their own kind lie beyond.
_UNLIKE = 3.0
# On 20 genes four samples in five get the cluster that all their genes give; on 10, two in three.
_MIN_GENES_TO_PLACE = 20


@dataclass(kw_only=True)
class ComponentProjection:
    """From expression to scores: ``((values[:, genes] - means) * weights) @ axes``, with orthonormal axes."""

    genes: IntArray
    means: FloatArray
    weights: FloatArray
    axes: FloatArray
    # For each axis, the noise's variance over its own: how far to shrink a score that rests on few genes.
    ridge: FloatArray
    # Whether the first axis is a sample's brightness, which says nothing of its cluster.
    has_brightness: bool
    # Whether only the direction of the scores counts.
    by_angle: bool = False

    @property
    def genes_needed(self) -> int:
        """How many of the genes a sample must have to be placed."""
        return min(_MIN_GENES_TO_PLACE, len(self.genes) // 2) if len(self.genes) >= MIN_GENES_FOR_PROFILE else 0

    def can_place(self, values: FloatArray) -> BoolArray:
        """Which samples have that many."""
        return (~np.isnan(values))[:, self.genes].sum(axis=1) >= self.genes_needed

    def view(self, values: FloatArray) -> FloatArray:
        """The genes, centred and weighted, with their missing values."""
        return (take_genes(values, self.genes) - self.means) * self.weights

    def project(self, view: FloatArray) -> FloatArray:
        """Coordinates on the axes; for a row with missing values, by ridge regression over its other genes."""
        axes, missing = self.axes.astype(float), np.isnan(view)
        scores = np.where(missing, 0, view) @ axes
        pattern = None
        for row in np.flatnonzero(missing.any(axis=1)):
            # Absent genes are mostly the same for a whole cohort.
            if pattern is None or (missing[row] != pattern).any():
                pattern = missing[row]
                seen = axes[~pattern]
                restore = np.linalg.pinv(seen.T @ seen + np.diag(self.ridge * pattern.mean()), hermitian=True)
            scores[row] = restore @ scores[row]
        return scores

    def features(self, scores: FloatArray) -> FloatArray:
        """What the logistic regression reads."""
        return unit_rows(scores.copy()) if self.by_angle else scores[:, int(self.has_brightness) :]


@dataclass
class Novelty:
    """A sample's distance from the first axes, and its usual logarithm and spread among held-out training samples."""

    n_axes: int
    residual_variances: FloatArray
    usual: float = 0.0
    spread: float = np.inf

    def log_distances(self, view: FloatArray, scores: FloatArray, axes: FloatArray) -> FloatArray:
        """Half the log of each sample's squared residual, over that of a training sample in the same genes."""
        residuals = view - scores[:, : self.n_axes] @ axes[:, : self.n_axes].T
        expected = ~np.isnan(view) @ self.residual_variances
        return np.log((np.nansum(residuals**2, axis=1) + 1e-9) / (expected + 1e-9)) / 2

    def marks(self, view: FloatArray, scores: FloatArray, axes: FloatArray) -> BoolArray:
        """Which samples are unlike the training cohort. Fewer genes measure the distance less well."""
        n_present = np.maximum((~np.isnan(view)).sum(axis=1), 1)
        spread = np.sqrt(self.spread**2 + 1 / n_present - 1 / view.shape[1])
        return self.log_distances(view, scores, axes) > self.usual + _UNLIKE * spread


@dataclass
class ClusterClassifier:
    """Features × clusters weights, and an intercept for each cluster."""

    weights: FloatArray
    intercepts: FloatArray

    def logits(self, features: FloatArray) -> FloatArray:
        """Samples × clusters."""
        return features @ self.weights + self.intercepts

    def probabilities(self, features: FloatArray) -> FloatArray:
        """Samples × clusters, each row summing to 1."""
        return softmax(self.logits(features), axis=1)


class Placement(NamedTuple):
    """For each sample, the features that decide its cluster, and whether it is unlike the training cohort."""

    features: FloatArray
    unlike: BoolArray


class TrainingSplit(NamedTuple):
    """The features of some samples on axes that were learned without those that are `held_out`."""

    rows: IntArray
    held_out: BoolArray
    features: FloatArray


class LearnedAxes(NamedTuple):
    """All that prediction needs and that does not depend on the clusters."""

    projection: ComponentProjection
    novelty: Novelty
    features: FloatArray
    folds: list[TrainingSplit]


def learn_axes(views: CohortViews) -> LearnedAxes:
    """The projection of the cohort's wide view, and what it makes of held-out patients."""
    n_axes = int(np.clip(len(views.values) // _SAMPLES_PER_AXIS, 2, _MOST_AXES))
    rng = np.random.default_rng(0)
    rows = np.sort(rng.permutation(len(views.values))[:_MOST_CALIBRATING])
    values, genes = views.values[rows], views.wide_genes
    projection, novelty = _projection(genes, genes.centred(values), views.wide.axes[:, :n_axes])
    patients = np.unique(views.patients[rows], return_inverse=True)[1]
    if patients.max() < _N_FOLDS - 1:
        patients = np.arange(len(rows))
    fold_of = rng.permutation(patients.max() + 1)[patients] % _N_FOLDS
    chosen = take_genes(values, genes.genes)
    folds, distances = [], np.empty(len(rows))
    for fold in range(_N_FOLDS):
        held_out = fold_of == fold
        features, distances[held_out] = _hold_out(chosen, genes.weights, held_out, n_axes, novelty)
        folds.append(TrainingSplit(rows, held_out, features))
    novelty.usual = float(np.median(distances))
    # Few samples can underrate the spread, but not below that of a sum of independent genes.
    novelty.spread = float(max(median_abs_deviation(distances, scale="normal"), (2 * len(genes.genes)) ** -0.5))
    return LearnedAxes(projection, novelty, views.wide.scores[:, :n_axes].astype(float), folds)


def learn_classifier(features: FloatArray, labels: IntArray, folds: list[TrainingSplit]) -> ClusterClassifier:
    """A logistic regression, with its logits scaled so that they are calibrated on the held-out samples of `folds`."""
    n_clusters = labels.max() + 1
    classifier = _logistic(features, labels, n_clusters)
    logits, truth = [], []
    for rows, held_out, fold_features in folds if n_clusters > 1 else []:
        fold_labels = labels[rows]
        # A cluster that the fold has not seen says nothing of the temperature.
        tested = held_out & (fold_labels >= 0) & np.isin(fold_labels, fold_labels[~held_out])
        if tested.any():
            trained = _logistic(fold_features[~held_out], fold_labels[~held_out], n_clusters)
            logits.append(trained.logits(fold_features[tested]))
            truth.append(fold_labels[tested])
    scale = _inverse_temperature(np.vstack(logits), np.concatenate(truth)) if logits else 1.0
    return ClusterClassifier(scale * classifier.weights, scale * classifier.intercepts)


def place(values: FloatArray, projection: ComponentProjection, novelty: Novelty | None) -> Placement:
    """Project samples, each on its own."""
    features, unlike = [], []
    for rows in gene_blocks(values.T, 1024):
        view = projection.view(values[rows])
        scores = projection.project(view)
        features.append(projection.features(scores))
        unlike.append(novelty.marks(view, scores, projection.axes) if novelty else np.zeros(len(view), bool))
    return Placement(np.vstack(features), np.concatenate(unlike))


def _projection(genes: GeneChoice, centred: FloatArray, axes: FloatArray) -> tuple[ComponentProjection, Novelty]:
    """The projection on `axes`, and the distance from them before it is calibrated."""
    n_genes, scores = len(axes), centred @ axes
    n_spanning = min(axes.shape[1], _MOST_AXES // 2, int(_MOST_SPANNED * n_genes))
    residuals = centred - scores[:, :n_spanning] @ axes[:, :n_spanning].T
    variances = np.einsum("ij,ij->j", residuals, residuals, dtype=float) / len(centred)
    ridge = variances.mean() / ((scores**2).mean(axis=0) + 1e-9)
    if genes.has_brightness:
        axes = np.column_stack([np.full(n_genes, n_genes**-0.5, axes.dtype), axes])
        ridge, n_spanning = np.r_[0, ridge], n_spanning + 1
    projection = ComponentProjection(**genes._asdict(), axes=axes, ridge=ridge, has_brightness=genes.has_brightness)
    return projection, Novelty(n_spanning, variances)


def _hold_out(
    values: FloatArray, weights: FloatArray, held_out: BoolArray, n_axes: int, novelty: Novelty
) -> tuple[FloatArray, FloatArray]:
    """Every sample's features, and the log distances of those `held_out`, on axes learned from the others."""
    genes = GeneChoice(np.arange(values.shape[1]), gene_scales(values[~held_out]).means, weights)
    centred = genes.centred(values)
    axes = principal_components(centred[~held_out], n_axes, n_iter=2).axes
    features = (centred @ axes).astype(float)
    view = np.where(np.isnan(values[held_out]), np.nan, centred[held_out])
    # The brightness is out already.
    in_fold = Novelty(novelty.n_axes - genes.has_brightness, novelty.residual_variances)
    return features, in_fold.log_distances(view, features[held_out], axes)


def _logistic(features: FloatArray, labels: IntArray, n_clusters: int) -> ClusterClassifier:
    features, labels = features[labels >= 0], labels[labels >= 0]
    present = np.unique(labels)
    # An absent cluster gets no probability to speak of.
    weights, intercepts = np.zeros((features.shape[1], n_clusters)), np.full(n_clusters, -100.0)
    intercepts[present] = 0
    if len(present) > 1:
        unit = features.std(axis=0).max() or 1.0
        model = LogisticRegression(C=_INVERSE_PENALTY, tol=1e-3, max_iter=1000).fit(features / unit, labels)
        # For two classes scikit-learn gives only the second's logit.
        fitted = present[-len(model.intercept_) :]
        weights[:, fitted], intercepts[fitted] = model.coef_.T / unit, model.intercept_
    return ClusterClassifier(weights, intercepts)


def _inverse_temperature(logits: FloatArray, labels: IntArray) -> float:
    n_samples, n_clusters = logits.shape
    # As in Platt's scaling, n samples that are all right show an error of about 1 / n, and not of 0.
    doubt = 1 / (n_samples + 2)
    targets = np.where(labels[:, None] == np.arange(n_clusters), 1 - doubt, doubt / (n_clusters - 1))

    def loss(log_scale: float) -> float:
        return -float((targets * log_softmax(np.exp(log_scale) * logits, axis=1)).sum())

    limit = np.log(_MOST_TEMPERING)
    return float(np.exp(minimize_scalar(loss, bounds=(-limit, limit), method="bounded", options={"xatol": 1e-2}).x))
