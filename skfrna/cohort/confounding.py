"""Whether an annotation can serve as a batch, and how much of a trait or an outcome its removal would take along."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy import sparse

from skfrna.cohort.annotations import annotation, check_order
from skfrna.cohort.groups import MOST_CODES, is_categorical
from skfrna.cohort.names import as_names, first_few, level_name
from skfrna.cohort.patients import patient_codes
from skfrna.exceptions import InputError, Option
from skfrna.typing import Cohort, FloatArray, PerSample

# Runs are seldom numbered beyond this while holding only a few samples each, as ages and years do.
_MANY_RUNS, _FEW_PER_RUN = 20, 4
# Slips and bounds such as ">89" make up fewer of a measurement's values. Codes such as TCGA's sites have more.
_STRAY_SHARE = 0.1
# What two equal batches explain of a trait that is split 79:21 in one and 21:79 in the other.
_STRONG_SHARE = 1 / 3
# Strict, since a study checks several traits and a finding stops it. The permutations resolve a fifth of that level.
_ALPHA, _PERMUTATIONS = 0.01, 499
# A rarer level is no subgroup that an analysis could find, and only the commonest levels are looked at.
_MIN_LEVEL_SIZE, _MAX_LEVELS = 5, 20


class Confounding(NamedTuple):
    """How far the batches determine a trait.

    `share` is the part of the trait's variance that lies between batches, less what chance would put there: of
    a categorical trait, for its most affected level. `pvalue` is from permutations. `strong` is a share of a third or
    more at p < 0.01. `table` counts each batch's samples by level, or by quartile of a number. A patient's samples
    of one batch and level count as one.
    """

    share: float
    pvalue: float
    strong: bool
    table: pd.DataFrame


def check_batch_is_categorical(X: Cohort, batch: str) -> None:
    """Raise an `InputError` if the annotation `batch` is a measurement or an id, of which nothing would be removed."""
    values = annotation(X, batch)
    sizes = values.value_counts()
    sizes = sizes[sizes > 0]
    measured = values.dtype != "category" and _is_measurement(sizes)
    mostly_alone = 2 * (sizes == 1).sum() > len(values)
    if len(sizes) > MOST_CODES and (measured or mostly_alone):
        raise InputError(
            f"{batch!r} has {len(sizes)} different values in {len(values)} samples, so it names no batches. If it is "
            "a technical measurement, take its effect out with ",
            Option("remove"),
            ". If these are batches, give them names that are not numbers, and the smallest one name together.",
        )


def check_no_stray_text(values: pd.Series) -> None:
    """Raise an `InputError` if a measurement has text among its numbers, which would make each number a level."""
    levels = pd.Index(values.unique())
    is_text = _as_numbers(levels).isna()
    if values.dtype != "category" and 0 < is_text.mean() <= _STRAY_SHARE and not is_categorical(_as_numbers(values)):
        raise InputError(
            f"{values.name!r} holds numbers, but also {first_few(levels[is_text])}. Correct or empty those.",
            advice="If the numbers are levels, make the annotation categorical.",
        )


def check_batch_spares_traits(X: Cohort, batch: str, traits: str | Sequence[str] | None) -> None:
    """Raise an `InputError` with the cross-table if removing `batch` would erase one of the annotations `traits`."""
    for trait in as_names(traits):
        if trait == batch:
            continue
        found = batch_confounding(X, batch, annotation(X, trait, allow_missing=True))
        if found.strong:
            raise InputError(
                f"The batch {batch!r} largely coincides with {trait!r}, so removing it would erase {found.share:.0%} "
                f"of that trait's differences:\n\n{found.table.to_string(max_rows=20, max_cols=12)}\n\n"
                f"If {trait!r} is biology, keep it with ",
                Option("preserve"),
                ". If it is technical, take it out with ",
                Option("remove"),
                ".",
            )


def batch_confounding(X: Cohort, batch: str, values: PerSample) -> Confounding:
    """How far the annotation `batch` determines `values`: a trait or an outcome, missing where it is unknown.

    Examples
    --------
    >>> from skfrna import annotate
    >>> X = annotate(pd.DataFrame({"ESR1": range(40)}), pd.Series(["a"] * 20 + ["b"] * 20, name="site"))
    >>> found = batch_confounding(X, "site", [0] * 18 + [1] * 22)
    >>> round(found.share, 2), found.strong
    (0.81, True)
    """
    check_order(values, X, "values")
    batches = annotation(X, batch).map(level_name).reset_index(drop=True)
    trait = pd.Series(values).reset_index(drop=True).infer_objects()
    if len(trait) != len(batches):
        raise InputError(f"There are {len(trait)} values for {len(batches)} samples.")
    # A patient's samples say the same thing once.
    repeated = pd.DataFrame({"patient": patient_codes(X), "batch": batches, "trait": trait}).duplicated()
    counted = trait.notna() & ~repeated
    batches, trait = batches[counted], trait[counted]
    if trait.dtype.kind in "fiu" and not is_categorical(trait):
        # Ranks, so that one extreme value in a small batch does not decide.
        terms, levels = trait.rank().to_numpy(float)[:, None], pd.qcut(trait.astype(float), 4, duplicates="drop")
    else:
        levels = trait.astype(object).map(level_name)
        sizes = levels.value_counts().head(_MAX_LEVELS)
        terms = (levels.to_numpy()[:, None] == sizes.index[sizes >= _MIN_LEVEL_SIZE].to_numpy()).astype(float)
    share, pvalue = share_between(pd.factorize(batches)[0], terms)
    return Confounding(share=share, pvalue=pvalue, strong=is_strong(share, pvalue), table=pd.crosstab(batches, levels))


def is_strong(share: float, pvalue: float) -> bool:
    """Whether a result of `share_between` is large and sure enough that removing the batches would erase the trait."""
    return share >= _STRONG_SHARE and pvalue < _ALPHA


def _is_measurement(sizes: pd.Series) -> bool:
    """Whether the values that index `sizes`, each with its number of samples, were measured and not assigned."""
    numbers = _as_numbers(sizes.index)
    if numbers.hasnans:
        return False
    if (numbers % 1 > 0).any():
        return True
    if len(sizes) < _MANY_RUNS or sizes.min() > 1:
        return False
    # A measurement is commonest near its mean, while a batch's size has nothing to do with its number.
    from_mean = np.abs(numbers - np.average(numbers, weights=sizes))
    return bool(sizes.mean() < _FEW_PER_RUN or np.corrcoef(from_mean, sizes)[0, 1] < -0.6)


def _as_numbers(values: pd.Index | pd.Series) -> pd.Series:
    return pd.to_numeric(pd.Series(values, dtype=object), errors="coerce").astype(float)


def share_between(codes: np.ndarray, terms: FloatArray) -> tuple[float, float]:
    """The largest adjusted R² of a column of `terms` on the batches `codes`, and its p-value."""
    n_samples, sizes = len(codes), np.bincount(codes)
    if not 1 < len(sizes) < n_samples or not terms.std(axis=0).any():
        return 0.0, 1.0
    centred = (terms - terms.mean(axis=0))[:, terms.std(axis=0) > 0]
    centred /= np.linalg.norm(centred, axis=0)
    to_batches = sparse.csr_array((1 / np.sqrt(sizes[codes]), (codes, np.arange(n_samples))))

    def explained(rows: FloatArray) -> float:
        return float(np.square(to_batches @ rows).sum(axis=0).max())

    observed, rng = explained(centred), np.random.default_rng(0)
    shuffled = np.array([explained(centred[rng.permutation(n_samples)]) for _ in range(_PERMUTATIONS)])
    by_chance = (len(sizes) - 1) / (n_samples - 1)
    share = np.clip((observed - by_chance) / (1 - by_chance), 0, 1)
    return float(share), float((1 + np.sum(shuffled >= observed - 1e-12)) / (1 + _PERMUTATIONS))
