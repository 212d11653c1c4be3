"""Annotations as model terms: batch codes, design matrices and the check for confounding."""

from collections.abc import Hashable, Sequence
from typing import Literal, get_args

import numpy as np
import pandas as pd

from skfrna.cohort.annotations import annotation, sample_ids
from skfrna.cohort.confounding import check_batch_is_categorical, check_no_stray_text
from skfrna.cohort.names import as_names, first_few, level_name
from skfrna.exceptions import InputError, Option
from skfrna.typing import Cohort, Outcome

# Per annotation, its levels as text if categorical, or its (mean, standard deviation) if numeric.
Coding = dict[str, np.ndarray]

HandleUnknown = Literal["error", "average"]
HANDLE_UNKNOWN = get_args(HandleUnknown)
# A batch's mean takes about one part in n of its n samples' biology with it.
MIN_NEW_BATCH = 5


def categories(X: Cohort, name: str) -> np.ndarray:
    """Each sample's level of the annotation `name`, as text."""
    codes, levels = annotation(X, name).factorize()
    return np.array([level_name(value) for value in levels], dtype=str)[codes]


def batch_codes(X: Cohort, name: str, known: np.ndarray, handle_unknown: str) -> np.ndarray:
    """Each sample's position among the `known` batches; -1 for a new batch under ``"average"``."""
    labels = categories(X, name)
    codes = pd.Index(known).get_indexer(labels)
    if handle_unknown == "error" and (codes < 0).any():
        raise ValueError(
            f"The annotation {name!r} has batches unseen in fit: {first_few(np.unique(labels[codes < 0]))}; "
            f"the known ones are {first_few(known, 10)}. Learn them with skfrna.adapt(model, cohort), "
            'or set handle_unknown="average" to take them as the average batch.'
        )
    return codes


def check_new_batches(labels: np.ndarray, known: np.ndarray) -> None:
    """Raise a `ValueError` if one of the `labels` that are not `known` has too few samples for `adapt` to learn."""
    new, sizes = np.unique(labels[~np.isin(labels, known)], return_counts=True)
    small = new[sizes < MIN_NEW_BATCH]
    if len(small):
        raise ValueError(
            f"The new batches {first_few(small)} have under {MIN_NEW_BATCH} samples each, so their biology would be "
            "removed as a batch effect. Give small batches of one run a single name, or adapt without them."
        )


def reference_code(reference: Hashable, known: np.ndarray) -> int:
    """The position of the batch `reference` among the `known` ones."""
    if level_name(reference) not in known:
        raise InputError(Option("reference", level_name(reference)), f" is none of the batches {first_few(known, 10)}.")
    return list(known).index(level_name(reference))


def learn_coding(X: Cohort, names: str | Sequence[str] | None) -> Coding:
    """Learn how to turn the annotations `names` into numbers. Text, booleans and categoricals are levels."""
    coding = {}
    for name in as_names(names):
        values = annotation(X, name)
        if values.dtype.kind in "fiu":
            numbers = _numbers(X, name)
            coding[name] = np.array([numbers.mean(), (numbers.std(ddof=1) if np.ptp(numbers) else 1.0)])
        else:
            check_no_stray_text(values)
            ordered = values.sort_values() if values.dtype == "category" else sorted(categories(X, name))
            coding[name] = np.array([*dict.fromkeys(map(level_name, ordered))])
    return coding


def design_matrix(X: Cohort, coding: Coding, *, allow_unseen: bool = False) -> np.ndarray:
    """Samples × terms: numeric annotations standardised, categorical ones as indicators bar the first level.

    With `allow_unseen`, a level that `coding` lacks gives NaN instead of an error.
    """
    blocks = [np.empty((len(sample_ids(X)), 0))]
    for name, learned in coding.items():
        if learned.dtype.kind == "f":
            blocks.append((_numbers(X, name)[:, None] - learned[0]) / learned[1])
            continue
        labels = categories(X, name)
        unseen = np.setdiff1d(labels, learned)
        if len(unseen) and not allow_unseen:
            raise ValueError(
                f"The annotation {name!r} has levels that the model was not trained on: {first_few(unseen)}; "
                f"the known ones are {first_few(learned, 10)}."
            )
        blocks.append(np.where(np.isin(labels, unseen)[:, None], np.nan, labels[:, None] == learned[1:]))
    return np.hstack(blocks, dtype=float)


def term_names(coding: Coding) -> list[str]:
    """The columns of `design_matrix`: ``age``, ``grade[III]``."""
    return [
        term
        for name, learned in coding.items()
        for term in ([name] if learned.dtype.kind == "f" else [f"{name}[{level}]" for level in learned[1:]])
    ]


def check_not_confounded(X: Cohort, batch: str, preserved: Coding) -> None:
    """Raise a `ValueError` if `batch` names no batches, or they determine an annotation whose effect should stay."""
    check_batch_is_categorical(X, batch)
    labels = categories(X, batch)
    levels = np.unique(labels)
    indicators = (labels[:, None] == levels).astype(float)
    terms = np.ones((len(labels), 1))
    for name, learned in preserved.items():
        terms = np.hstack([terms, design_matrix(X, {name: learned})])
        # Apart from the intercept, the two sets of columns must share no direction.
        if np.linalg.matrix_rank(np.hstack([indicators, terms])) < len(levels) + np.linalg.matrix_rank(terms) - 1:
            unexplained = indicators - terms @ np.linalg.lstsq(terms, indicators)[0]
            matched = levels[np.abs(unexplained).max(axis=0) < 1e-8]
            raise InputError(
                f"The annotation {name!r} is confounded with {batch!r} (batches "
                f"{first_few(matched if len(matched) else levels)}): removing one would remove the other. "
                "Leave it out of ",
                Option("preserve"),
                ", or add samples that cross the two.",
            )


def check_not_the_outcome(
    X: Cohort, preserved: str | Sequence[str] | None, y: Outcome | None, role: str = "preserve"
) -> None:
    """Raise a `ValueError` if a preserved annotation is `y` under another name: it would shape the test samples."""
    if y is None or not as_names(preserved):
        return
    # Of a survival outcome, the event and the time would each leak.
    table = pd.DataFrame(y) if isinstance(y, pd.DataFrame | pd.Series | np.ndarray) else pd.DataFrame(np.asarray(y))
    for name in as_names(preserved):
        if any(_is_same(categories(X, name), column) for _, column in table.items()):
            raise ValueError(
                f"The annotation {name!r} in {role} is the outcome y, which would leak into every prediction. "
                f"Leave it out of {role} or, if nothing is to be predicted, pass no y."
            )


def _is_same(values: np.ndarray, outcome: pd.Series) -> bool:
    labels = np.array([level_name(label) for label in outcome])
    codes, classes = pd.factorize(labels)
    # Any two measurements without ties correspond one to one.
    few = 1 < len(classes) <= len(labels) / 4
    return np.array_equal(values, labels) or (few and np.array_equal(pd.factorize(values)[0], codes))


def _numbers(X: Cohort, name: str) -> np.ndarray:
    numbers = pd.to_numeric(annotation(X, name).astype(object), errors="coerce").astype(float)
    wrong = ~np.isfinite(numbers)
    if wrong.any():
        raise ValueError(f"The annotation {name!r} is no finite number for samples {first_few(numbers.index[wrong])}.")
    return numbers.to_numpy()
