"""A Gaussian model of standardised profiles, conditioned on the genes that were observed.

Its prediction for a sample is a ridge regression on the training samples' profiles. Two closed forms keep a count
from predicting itself: one takes the sample out of the training set, the other the gene out of the regression.
"""

from dataclasses import astuple, dataclass, replace
from functools import cached_property
from typing import NamedTuple, Self

import numpy as np

from skfrna.preffect.blocks import column_blocks, equal_parts, map_blocks
from skfrna.preffect.linear.effects import as_column
from skfrna.preffect.recognition import Match
from skfrna.typing import FloatArray, IntArray

# Further components gain under 1% on 500 tumours, and each costs as much as the first.
MAX_RANK = 256
_RANKS = (1, 2, 3, 4, 5, 6, 8, 10, 13, 16, 24, 32, 48, 64, 96, 128, 192, MAX_RANK)
_PENALTIES = (0.02, 0.05, 0.1, 0.2, 0.4, 0.8, 1.6, 4.0, 12.0, 50.0)
# Above this size, a randomised range finder is the faster way to `MAX_RANK` components. It takes the usual settings.
_LARGEST_EXACT_SVD, _OVERSAMPLING, _POWER_STEPS = 1200, 16, 3
# Of the largest sum of squares: a smaller one is the rounding error of single precision.
_ROUNDING = 1e-6
# Leaving something out divides by one minus its leverage, which would magnify rounding error without these caps.
_MOST_SAMPLE_LEVERAGE, _MOST_GENE_LEVERAGE = 0.99, 0.95
# The squared relative residual at which conjugate gradients stop: well below the noise in a fit, and below the
# rounding of the results afterwards.
_TOLERANCE: dict[type, float] = {np.float32: 1e-4, np.float64: 1e-12}
# A profile within this share of its training self is that, to the precision of the decomposition.
_SLACK = 0.003
# Their working arrays stay in the processor's cache.
_HELD_OUT_AT_ONCE = 512


class HiddenEntries(NamedTuple):
    """Entries of a matrix that a fit has not seen."""

    rows: IntArray
    genes: IntArray
    values: FloatArray


@dataclass(frozen=True)
class Members:
    """What a `LowRank` model holds of each training sample, in order to take it out again."""

    scores: FloatArray
    remainders: FloatArray  # the sum of squares of what the axes leave out of the profile
    weights: FloatArray
    leverages: FloatArray  # on the gene means and the effects of annotations

    def projected(self, scores: FloatArray) -> Self:
        """The same samples with these `scores`, on other axes that hold no more of them."""
        lost = np.vecdot(self.scores, self.scores) - np.vecdot(scores, scores)
        return replace(self, scores=scores, remainders=self.remainders + lost.clip(0))

    def followed_by(self, later: "Members") -> "Members":
        """The samples of both."""
        return Members(*(np.concatenate(parts) for parts in zip(astuple(self), astuple(later), strict=True)))


@dataclass(frozen=True)
class LowRank:
    """Orthonormal `axes` (components × genes), and the sum of `squares` along each of `n_samples` weighted profiles.

    `penalty` is the ridge penalty per row and column of the training matrix. The `members` may be fewer than
    `n_samples`, or none: the others are known only through the axes.
    """

    axes: FloatArray
    squares: FloatArray
    penalty: float
    n_samples: int
    members: Members | None

    @classmethod
    def fit(
        cls,
        profiles: FloatArray,
        weights: FloatArray,
        leverages: FloatArray,
        rank: int,
        rng: np.random.Generator,
        earlier: "LowRank | None" = None,
    ) -> Self:
        """At most `rank` components of the weighted `profiles`, together with those that `earlier` stands for."""
        stacked = profiles * weights[:, None]
        if earlier is not None:
            stacked = np.vstack([np.sqrt(earlier.squares)[:, None] * earlier.axes, stacked])
        axes, squares, scores = decompose(stacked, rank, rng)
        whole = Members(profiles, np.zeros_like(weights), weights, leverages)
        members = whole.projected(scores[-len(profiles) :] / weights[:, None])
        if earlier is not None and earlier.members is not None:
            turned = scores[: len(earlier.axes)] / np.sqrt(earlier.squares)[:, None]
            members = earlier.members.projected(earlier.members.scores @ turned).followed_by(members)
        n_samples = len(profiles) + (0 if earlier is None else earlier.n_samples)
        return cls(axes=axes, squares=squares, penalty=1.0, n_samples=n_samples, members=members)

    def shrunk(self, rank: int, penalty: float) -> Self:
        """The leading components, under `penalty`."""
        members = None if self.members is None else self.members.projected(self.members.scores[:, :rank])
        return replace(self, axes=self.axes[:rank], squares=self.squares[:rank], penalty=penalty, members=members)

    def keeping(self, kept: IntArray, design: FloatArray) -> Self:
        """The model with only the members `kept`, whose `design` is given."""
        if self.members is None or len(kept) == len(self.members.scores):
            return self
        scores, weights = self.members.scores[kept], self.members.weights[kept, None]
        # Centred profiles sum to zero, so those that stay would give away those that go.
        scores = scores - design @ np.linalg.lstsq(design * weights, scores * weights, rcond=10 * _ROUNDING)[0]
        before, after = self.members.scores * self.members.weights[:, None], scores * weights
        squares, rotation = np.linalg.eigh(np.diag(self.squares) - before.T @ before + after.T @ after)
        turned = (scores @ rotation).astype(np.float32)
        return replace(
            self,
            axes=rotation.T.astype(np.float32) @ self.axes,
            squares=squares.clip(_ROUNDING).astype(np.float32),
            n_samples=self.n_samples - len(before) + len(kept),
            members=Members(turned, self.members.remainders[kept], weights[:, 0], self.members.leverages[kept]),
        )

    def in_double_precision(self) -> Self:
        """The same model. The order of a product's sums depends on its size, which single precision would show."""
        return replace(self, axes=self.axes.astype(float), squares=self.squares.astype(float))

    @property
    def size(self) -> int:
        """The training matrix's rows plus its columns."""
        return self.n_samples + self.axes.shape[1]

    @property
    def precision(self) -> FloatArray:
        """Of the prior on a sample's score along each axis."""
        return self.penalty * self.size / self.squares

    @cached_property
    def gene_leverage(self) -> FloatArray:
        """The weight of each gene in its own prediction, in a complete row."""
        return np.einsum("k,kg,kg->g", 1 / (1 + self.precision), self.axes, self.axes)

    def predict(self, profiles: FloatArray, match: Match) -> FloatArray:
        """Predict every entry of `profiles` (NaN = missing) from the row's other genes and the other samples."""
        missing = np.isnan(profiles)
        has_missing = missing.any(axis=1)
        if not has_missing.any():
            return self._predict(profiles, None, match)
        # Complete rows have a closed form, and take it whatever rows are beside them.
        predicted = np.empty_like(profiles)
        incomplete, complete = np.flatnonzero(has_missing), np.flatnonzero(~has_missing)
        values, observed = profiles[incomplete], ~missing[incomplete]
        values[~observed] = 0
        predicted[incomplete] = self._predict(values, observed.astype(np.float32), match.take(incomplete))
        if len(complete):
            predicted[complete] = self._predict(profiles[complete], None, match.take(complete))
        return predicted

    def _predict(self, values: FloatArray, observed: FloatArray | None, match: Match) -> FloatArray:
        scores = self._condition(values, observed)
        predicted = self._profiles(scores)
        if self.members is not None and match.certainty.any():
            predicted -= self._own_echo(self.members, values, observed, scores, predicted, match)
        rest = 1 - np.minimum(self.gene_leverage, _MOST_GENE_LEVERAGE)
        odds = (self.gene_leverage / rest).astype(np.float32)
        if observed is not None:
            # A gene's leverage is exact for a complete row; for another, missing values are taken to be spread evenly.
            leverage = (1 / (observed.mean(axis=1, keepdims=True) + self.precision)) @ self.axes**2
            odds = (leverage / rest).astype(np.float32) * observed
        own_part = values - predicted
        own_part *= odds
        predicted -= own_part
        return predicted

    def _profiles(self, scores: FloatArray) -> FloatArray:
        return (scores @ self.axes).astype(np.float32, copy=False)

    def _condition(self, values: FloatArray, observed: FloatArray | None) -> FloatArray:
        """Each row's posterior mean scores given its `observed` genes, by preconditioned conjugate gradients."""
        axes, precision = self.axes, self.precision
        if observed is None:
            return values.astype(axes.dtype, copy=False) @ axes.T / (1 + precision)
        diagonal = observed.mean(axis=1, keepdims=True) + precision
        residual = (values * observed).astype(axes.dtype, copy=False) @ axes.T
        direction, scores = residual / diagonal, np.zeros_like(residual)
        size = np.vecdot(residual, direction)
        target = size * _TOLERANCE[axes.dtype.type]
        # Exact arithmetic would need one step for each component at most.
        for _ in range(4 * len(axes) + 8):
            # Each row stops by its own residual, so that no result depends on the rows beside it.
            active = size > target
            if not active.any():
                break
            seen = direction @ axes
            seen *= observed
            image = seen @ axes.T + precision * direction
            step = np.divide(size, np.vecdot(direction, image), out=np.zeros_like(size), where=active)[:, None]
            scores += step * direction
            residual -= step * image
            previous, size = size, np.vecdot(residual, residual / diagonal)
            momentum = np.divide(size, previous, out=np.zeros_like(size), where=active)[:, None]
            direction = residual / diagonal + momentum * direction
        return scores

    def _own_echo(
        self,
        members: Members,
        values: FloatArray,
        observed: FloatArray | None,
        scores: FloatArray,
        predicted: FloatArray,
        match: Match,
    ) -> FloatArray:
        """The part of `predicted` that is owed to each row's own training profile, by the Sherman-Morrison formula."""
        own = members.scores[match.position]
        # The axes hold only a part of that profile. The row supplies the rest, unless it is too far off to be that.
        if observed is None:
            distance = np.vecdot(values, values) + np.vecdot(own, own - 2 * scores * (1 + self.precision))
            stored, held = values, None
        else:
            held = self._profiles(own)
            stored = np.where(observed > 0, values, held)
            distance = np.square(stored - held).sum(axis=1)
        room = members.remainders[match.position] * (1 + _SLACK) + _SLACK**2 * np.vecdot(own, own)
        changed = np.flatnonzero((distance > room) & (match.certainty > 0))
        stored_scores, unexplained = scores.copy(), stored - predicted
        if len(changed):
            nearest = self._profiles(own[changed]) if held is None else held[changed]
            nearest += as_column(room[changed] / distance[changed]) * (stored[changed] - nearest)
            stored_scores[changed] = self._condition(nearest, None if observed is None else observed[changed])
            unexplained[changed] = nearest - self._profiles(stored_scores[changed])
        influence = members.weights[match.position, None] ** 2 * own / self.squares
        share = np.vecdot(influence, scores) + members.leverages[match.position]
        leverage = np.vecdot(influence, stored_scores) + members.leverages[match.position]
        unexplained *= as_column(match.certainty * share / (1 - np.minimum(leverage, _MOST_SAMPLE_LEVERAGE)))
        return unexplained


def decompose(profiles: FloatArray, rank: int, rng: np.random.Generator) -> tuple[FloatArray, FloatArray, FloatArray]:
    """The axes, sums of squares and scores of at most `rank` leading components, without those that are rounding."""
    reduced = profiles
    if min(profiles.shape) > _LARGEST_EXACT_SVD:
        span = rng.standard_normal((len(profiles), rank + _OVERSAMPLING), profiles.dtype)
        for _ in range(_POWER_STEPS):
            span = np.linalg.qr(profiles @ (profiles.T @ span)).Q
        reduced = span.T @ profiles
    wide = len(reduced) <= reduced.shape[1]
    squares, vectors = np.linalg.eigh(reduced @ reduced.T if wide else reduced.T @ reduced)
    n_real = int((squares > _ROUNDING * max(squares[-1], 1)).sum())
    rank = min(rank, max(n_real, 1))
    squares, vectors = squares[::-1][:rank].clip(_ROUNDING), np.ascontiguousarray(vectors[:, ::-1][:, :rank])
    axes = vectors.T
    if wide:
        mixing = (vectors / np.sqrt(squares)).T
        axes = np.hstack(map_blocks(lambda genes: mixing @ reduced[:, genes], column_blocks(*reduced.shape)))
    # Each axis points towards its largest gene, whatever sign the solver gave it.
    signs = np.where(axes.max(axis=1) >= -axes.min(axis=1), 1, -1).astype(axes.dtype)
    axes = np.multiply(axes, signs[:, None], order="C")
    scores = vectors * (signs * np.sqrt(squares)) if wide and reduced is profiles else profiles @ axes.T
    return axes, squares, scores


def choose_shrinkage(
    model: LowRank, filled: FloatArray, held_out: HiddenEntries, rank: int | None, penalty: float | None
) -> LowRank:
    """`model` at the rank and penalty, where not given, with the least absolute error on the entries `held_out`.

    `filled` holds the profiles of the model's last members, with predictions in place of those entries.
    """
    assert model.members is not None
    newest = slice(-len(filled), None)
    scores, weights = model.members.scores[newest], model.members.weights[newest]
    ranks = sorted({min(each, len(model.axes)) for each in ([rank] if rank else _RANKS)})
    # Among equals, the first and so the simplest wins.
    grid = [(each, level) for each in ranks for level in reversed([penalty] if penalty else _PENALTIES)]
    cuts, penalties = np.array(grid, np.float32).T
    squares, loadings = model.squares[:, None], np.ascontiguousarray(model.axes.T)
    kept = squares / (squares + penalties * model.size) * (np.arange(len(squares))[:, None] < cuts)
    sample_leverage = (weights[:, None] * scores) ** 2 @ (kept / squares) + model.members.leverages[newest, None]
    sample_rest = 1 - np.minimum(sample_leverage, _MOST_SAMPLE_LEVERAGE)
    gene_rest = 1 - np.minimum(loadings**2 @ kept, _MOST_GENE_LEVERAGE)

    def errors(part: slice) -> FloatArray:
        rows, genes = held_out.rows[part], held_out.genes[part]
        stand_in = filled[rows, genes, None]
        residual = stand_in - (scores[rows] * loadings[genes]) @ kept
        residual /= sample_rest[rows] * gene_rest[genes]
        residual += held_out.values[part, None] - stand_in
        return weights[rows] @ np.abs(residual, out=residual)

    total = np.sum(map_blocks(errors, equal_parts(len(held_out.rows), _HELD_OUT_AT_ONCE)), axis=0, dtype=float)
    return model.shrunk(*grid[int(total.argmin())])
