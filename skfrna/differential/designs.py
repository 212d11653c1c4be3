"""A hypothesis as the design that genes are fitted to, or else the terms that stand in its way."""

import numpy as np
from scipy.linalg import null_space

from skfrna.cohort.names import first_few
from skfrna.cohort.patients import PATIENT
from skfrna.differential.formulas import INTERCEPT
from skfrna.differential.hypotheses import Hypothesis
from skfrna.differential.least_squares import Design, Fit, fit_genes
from skfrna.differential.moderation import effect_precision
from skfrna.exceptions import InputError, Option
from skfrna.typing import FloatArray, IntArray

# Of columns that span one unit, less than this is rounding error.
_TOLERANCE = 1e-6


class Reparametrised:
    """A model in which the hypothesis is that its first columns, `tested`, have no effect.

    Attributes
    ----------
    contrasts : ndarray
        The hypothesis's contrasts, as weights of the tested effects.
    adjusting : dict
        The columns of each term that no contrast weighs.
    """

    def __init__(self, hypothesis: Hypothesis) -> None:
        values, _, terms = hypothesis.matrix
        rows = np.array(list(hypothesis.contrasts.values()))
        is_weighed = np.count_nonzero(rows, axis=0) > 0
        ranks = [np.linalg.matrix_rank(rows[: n + 1]) for n in range(len(rows))]
        to_coefficients = np.linalg.pinv(rows[np.diff(ranks, prepend=0) > 0][:, is_weighed])
        self.subject = hypothesis.subject
        self.adjusting = {term: values[:, at] for term, at in terms.items() if at and not is_weighed[at].any()}
        # What the weighed terms hold beside the hypothesis, such as a third group.
        others = [column for term, at in terms.items() if term not in self.adjusting for column in at]
        self.rest = values[:, others] @ null_space(rows[:, others])
        if self.adjusting.pop(INTERCEPT, None) is None:
            self._require_intercept()
        tested = values[:, is_weighed] @ to_coefficients
        tested = self._narrowed(tested)
        spans = np.where(np.ptp(tested, axis=0) > 0, np.ptp(tested, axis=0), 1)
        self.tested = (tested - tested.mean(axis=0)) / spans
        self.contrasts = rows[:, is_weighed] @ to_coefficients / spans

    def design(self, patients: IntArray, without: frozenset[str] = frozenset()) -> Design:
        """The design for samples of these `patients`. Its correlation, if it needs one, is still to be estimated."""
        adjusting = [columns for term, columns in self.adjusting.items() if term not in without]
        n_tested = self.tested.shape[1]
        if PATIENT in without or PATIENT in self.adjusting or patients.max() + 1 == len(patients):
            return self._fixed(self.tested, adjusting)
        terms = np.hstack([self.tested, _scaled([self.rest, *adjusting])])
        first = np.unique(patients, return_index=True)[1]
        differs = (np.abs(self.tested - self.tested[first][patients]) > _TOLERANCE).any(axis=1)
        paired = Design(terms, patients, n_tested)
        # Where every patient is their own control, their means tell next to nothing: the limit of a correlation of 1.
        if np.bincount(patients, differs).all() and can_test(paired, whole=True):
            return paired
        return Design(np.c_[terms, np.ones(len(terms))], patients, n_tested, 0.0)

    def refusal(self, patients: IntArray, *, whole: bool) -> InputError:
        """Why the design cannot be tested, naming terms none of which is dispensable to the failure."""
        least = self.tested.shape[1] if whole else 1
        is_confounded = dry_run(self.design(patients)).rank()[0] < least
        terms = list(dict.fromkeys([*self.adjusting, PATIENT]))
        innocent: frozenset[str] = frozenset()
        for term in terms:
            design = self.design(patients, innocent | {term})
            if dry_run(design).rank()[0] < least if is_confounded else not can_test(design, whole=whole):
                innocent |= {term}
        culprits = [term for term in terms if term not in innocent]
        if not is_confounded:
            return InputError(
                f"{len(patients)} samples of {patients.max() + 1} patients are too few for a model with the terms "
                f"{first_few(dict.fromkeys([self.subject, *culprits]), 10)}: none is left to measure the variance with."
            )
        if not culprits:
            return InputError(
                f"{self.subject!r} cannot be estimated: it never varies, or a group in it has no samples."
            )
        return InputError(
            f"{self.subject!r} is confounded with {first_few(culprits, 10)}: the effect of one cannot be told from "
            "that of the other. Compare groups that were measured side by side, or leave that term out."
        )

    def _fixed(self, tested: FloatArray, adjusting: list[FloatArray]) -> Design:
        """The widest term that is a mere grouping of the samples gives the blocks."""
        adjusting = sorted(adjusting, key=lambda columns: -columns.shape[1])
        blocks = np.zeros(len(tested), int)
        for position, columns in enumerate(adjusting):
            blocks = _grouping(columns)
            if blocks.any():
                del adjusting[position]
                break
        return Design(np.hstack([tested, _scaled([self.rest, *adjusting])]), blocks, tested.shape[1])

    def _narrowed(self, tested: FloatArray) -> FloatArray:
        """Depths are corrected along the tested columns, so ``a:age`` should span the ages, and not start at birth."""
        others = self._fixed(np.zeros((len(tested), 1)), list(self.adjusting.values()))
        residuals = np.empty_like(tested)
        fit_genes(tested, others, residuals=residuals)
        share = np.ptp(residuals, axis=0) / np.maximum(np.ptp(tested, axis=0), np.finfo(float).tiny)
        return np.where((share > _TOLERANCE**0.5) & (share < 1 - _TOLERANCE), residuals, tested)

    def _require_intercept(self) -> None:
        others = np.hstack([self.rest, *self.adjusting.values()])
        if np.abs(1 - others @ np.linalg.lstsq(others, np.ones(len(others)))[0]).max() > _TOLERANCE:
            raise InputError(
                Option("contrast", self.subject),
                " is a level of expression, and no difference. Subtract one group from another, or keep the design's "
                "intercept and test another coefficient.",
            )


def compared_cells(hypothesis: Hypothesis) -> IntArray:
    """Each sample's group: its levels of the factors that are tested, and of those that they interact with."""
    values, _, terms = hypothesis.matrix
    is_weighed = np.any(list(hypothesis.contrasts.values()), axis=0)
    factors = {term: set(term.split(":")) for term in terms}
    tested = {factor for term, at in terms.items() if is_weighed[at].any() for factor in factors[term]}
    related = {factor for term in terms if factors[term] & tested for factor in factors[term]}
    groupings = [_grouping(values[:, at]) for term, at in terms.items() if at and factors[term] & related]
    return np.unique(groupings, axis=1, return_inverse=True)[1].ravel()


def dry_run(design: Design) -> Fit:
    """The fit of a gene without missing values, which tells what the design can estimate."""
    return fit_genes(np.zeros((len(design.terms), 1)), design)


def can_test(design: Design, *, whole: bool) -> bool:
    """Whether the design estimates all of the tested effects, or one if not `whole`, and the variance."""
    fit = dry_run(design)
    precision, _ = effect_precision(fit._replace(variance=fit.variance + 1))
    return bool(fit.rank()[0] >= (design.n_tested if whole else 1) and np.isfinite(precision).all())


def _grouping(columns: FloatArray) -> IntArray:
    """Each sample's level, if a term's `columns` give each level a mean of its own; zeros for a trend."""
    levels, codes = np.unique(columns, axis=0, return_inverse=True)
    is_saturated = len(levels) == np.linalg.matrix_rank(levels - levels[0]) + 1
    return codes.ravel() * is_saturated


def _scaled(parts: list[FloatArray]) -> FloatArray:
    """The columns that vary, centred and spanning one unit, so that one ridge suits them all."""
    columns = np.hstack(parts)
    columns = columns[:, np.ptp(columns, axis=0) > _TOLERANCE**2 * np.abs(columns).max(axis=0)]
    return (columns - columns.mean(axis=0)) / np.ptp(columns, axis=0)
