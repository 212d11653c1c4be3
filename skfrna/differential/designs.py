"""The terms of a comparison, as the design that its genes are fitted to."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import pandas as pd

from skfrna.cohort.design import categories, design_matrix, learn_coding
from skfrna.cohort.names import first_few
from skfrna.differential.least_squares import Design, Fit, average_rows, fit_genes
from skfrna.exceptions import InputError
from skfrna.typing import Cohort, FloatArray, IntArray

# By annotation: each row's level if it is categorical, or else rows × columns of numbers.
Terms = dict[str, IntArray | FloatArray]


class Plan(NamedTuple):
    """The design of the samples and, if repeats are averaged, the samples' patients and the design of those."""

    samples: Design
    patients: IntArray | None = None
    means: Design | None = None

    def dry_run(self) -> Fit:
        """The fit of a gene without gaps, which tells what the design can estimate."""
        design = self.samples if self.means is None else self.means
        return fit_genes(np.zeros((len(design.terms), 1)), design)


def adjusting_terms(X: Cohort, covariates: Sequence[str], batch: str | None) -> Terms:
    """The terms that a comparison is adjusted for. A batch is categorical, even if it is a number."""
    terms: Terms = {}
    for name, learned in learn_coding(X, [name for name in covariates if name != batch]).items():
        is_number = learned.dtype.kind == "f"
        terms[name] = design_matrix(X, {name: learned}) if is_number else pd.factorize(categories(X, name))[0]
    if batch is not None:
        terms[batch] = pd.factorize(categories(X, batch))[0]
    return terms


def plan_comparison(name: str, tested: FloatArray, terms: Terms, patients: IntArray, *, whole: bool) -> Plan:
    """The plan that estimates the columns `tested` best. It must estimate all of them if `whole`, or else one."""
    plan = _best_plan(tested, terms, patients)
    if _estimates(plan, whole):
        return plan
    if plan.dry_run().freedom[0] <= 0:
        raise InputError(
            f"{len(patients)} samples of {patients.max() + 1} patients are too few for a model with the terms "
            f"{first_few([name, *terms], 10)}: none is left to measure the variance with."
        )
    alone = [term for term in terms if not _estimates(_best_plan(tested, {term: terms[term]}, patients), whole)]
    culprits = first_few(alone or terms or ["patient"], 10)
    raise InputError(
        f"{name!r} is confounded with {culprits}: the effect of one cannot be told from that of the other. "
        "Compare groups that were measured side by side, or leave that term out."
    )


def _best_plan(tested: FloatArray, terms: Terms, patients: IntArray) -> Plan:
    """With repeats, groups are compared within patients or between their means, whichever is more precise."""
    samples = _design(tested, terms)
    if patients.max() + 1 == len(patients):
        return Plan(samples)
    within = Plan(_design(tested, {**terms, "patient": patients}))
    averaged = {name: _average(term, patients) for name, term in terms.items()}
    between = Plan(samples, patients, _design(_average(tested, patients), averaged))
    return min(within, between, key=_imprecision)


def _imprecision(plan: Plan) -> tuple[float, bool, float]:
    """For sorting: the effects that are lost, whether no degree of freedom is left, and the variance of the effects."""
    fit = plan.dry_run()
    variance = np.nansum(fit.contrast_variance(np.eye(plan.samples.n_tested)))
    return -fit.rank()[0], bool(fit.freedom[0] <= 0), float(variance)


def _estimates(plan: Plan, whole: bool) -> bool:
    fit = plan.dry_run()
    return bool(fit.freedom[0] > 0 and fit.rank()[0] >= (plan.samples.n_tested if whole else 1))


def _design(tested: FloatArray, terms: Terms) -> Design:
    """The categorical term with the most levels gives the strata, and the others give columns."""
    levels = {name: term.max() for name, term in terms.items() if term.ndim == 1}
    widest = max(levels, key=levels.__getitem__, default=None)
    strata = np.zeros(len(tested), int) if widest is None else terms[widest].astype(int)
    columns = [_columns(term) for name, term in terms.items() if name != widest]
    return Design(np.hstack([tested, *columns], dtype=float), strata, tested.shape[1])


def _columns(term: IntArray | FloatArray) -> FloatArray:
    return (term if term.ndim == 2 else term[:, None] == np.arange(1, term.max() + 1)).astype(float)


def _average(term: IntArray | FloatArray, patients: IntArray) -> np.ndarray:
    """A term's mean for each patient. One that never changes within a patient stays categorical."""
    first = np.unique(patients, return_index=True)[1]
    if np.array_equal(term[first][patients], term):
        return term[first]
    return average_rows(_columns(term), patients)
