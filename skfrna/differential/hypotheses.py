"""From the caller's groups or formula to a model matrix, and the contrasts of it that are tested."""

from collections.abc import Hashable, Sequence
from typing import NamedTuple

import numpy as np
import pandas as pd

from skfrna.cohort.annotations import annotation, annotation_table, sample_ids
from skfrna.cohort.confounding import check_no_stray_text
from skfrna.cohort.groups import is_categorical, is_unassigned
from skfrna.cohort.names import as_names, first_few, level_name
from skfrna.cohort.outcomes import per_sample
from skfrna.cohort.patients import PATIENT
from skfrna.cohort.scale import StatedScale
from skfrna.decisions import record
from skfrna.differential.formulas import INTERCEPT, ModelMatrix, design_annotations, model_matrix, read_contrast
from skfrna.differential.observations import Observations, observe
from skfrna.exceptions import InputError, Option
from skfrna.typing import Cohort, FloatArray, PerSample

_BATCH = "batch"
# Time grows with the cube of the groups, and more than these are usually ids.
_MAX_GROUPS = 50


class Hypothesis(NamedTuple):
    """That each of the `contrasts`, by name, of the `matrix` is zero. Errors call it `subject`, and tables `title`."""

    matrix: ModelMatrix
    contrasts: dict[Hashable, FloatArray]
    subject: str
    title: str


def read_hypothesis(
    X: Cohort,
    group: str | PerSample | None,
    reference: Hashable | None,
    covariates: str | Sequence[str] | None,
    design: str | None,
    contrast: str | Sequence[str] | None,
    batch: str | None,
    scale: StatedScale,
) -> tuple[Observations, Hypothesis]:
    """The samples and the hypothesis that the parameters of `differential_expression` state."""
    if group is not None and design is None:
        observed, hypothesis, _ = read_groups(X, group, reference, covariates, batch, scale, clusters=False)
        return observed, hypothesis if contrast is None else _stated(hypothesis.matrix, contrast)
    if group is not None or design is None:
        raise InputError("Say what to compare: either with ", Option("group"), " or with ", Option("design"), ".")
    if reference is not None:
        raise InputError(
            Option("reference"),
            " has no meaning beside ",
            Option("design"),
            ". Name the reference in the formula, as in C(tissue, Treatment('normal')).",
        )
    names = design_annotations(design)
    table = pd.DataFrame({name: annotation(X, name, allow_missing=True).array for name in names}, sample_ids(X))
    observed = observe(X, table, scale)
    matrix = _matrix(observed, table[observed.kept], design, covariates, batch)
    if contrast is None:
        terms = [term for term in matrix.terms if term != INTERCEPT]
        own = [term for term in terms if term not in (*as_names(covariates), batch or _BATCH)] or terms
        if len(own) != 1:
            raise InputError(
                "Say with ", Option("contrast"), f" which coefficients to test: {first_few(matrix.coefficients, 30)}."
            )
        contrast = own
    return observed, _stated(matrix, contrast)


def read_groups(
    X: Cohort,
    group: str | PerSample,
    reference: Hashable | None,
    covariates: str | Sequence[str] | None,
    batch: str | None,
    scale: StatedScale,
    *,
    clusters: bool,
) -> tuple[Observations, Hypothesis, pd.Series]:
    """The formula ``~ group + covariates``, the test of its first term, and each sample's group."""
    groups = _groups(X, group, clusters)
    are_groups = clusters or reference is not None or is_categorical(groups)
    groups = groups.rename("group" if groups.name is None else groups.name)
    name = str(groups.name)
    if name in (*as_names(covariates), batch):
        # Values that were passed in may share no more than a name with that annotation.
        name = f"compared {name}"
    observed = observe(X, groups.to_frame(name), scale)
    groups = groups[observed.kept].infer_objects().set_axis(sample_ids(observed.samples))
    if are_groups or groups.dtype.kind not in "fiu":
        are_numbers = groups.dtype.kind in "fiu" and not clusters and reference is None
        groups = _with_reference(groups, reference)
        first, *others = groups.cat.categories
        if are_numbers and len(others) > 1:
            record("assumed", "groups", [name], "its few whole numbers recur, so they are no trend", "design")
        table = groups.cat.rename_categories(level_name).to_frame(name)
        title = f"{', '.join(map(level_name, others))} vs {level_name(first)}"
    elif groups.nunique() > 1:
        table, others, title = groups.to_frame(name), [name], f"per unit of {name}"
    else:
        raise InputError(f"{name!r} must hold numbers that differ; it has {first_few(groups.unique())}.")
    matrix = _matrix(observed, table, None, covariates, batch)
    rows = [np.eye(1, len(matrix.coefficients), column)[0] for column in matrix.terms[name]]
    return observed, Hypothesis(matrix, dict(zip(others, rows, strict=True)), name, title), groups


def _stated(matrix: ModelMatrix, contrast: str | Sequence[str]) -> Hypothesis:
    contrasts: dict[Hashable, FloatArray] = {}
    for text in as_names(contrast) or [""]:
        contrasts |= read_contrast(text, matrix).items()
    title = ", ".join(map(str, contrasts))
    if len(contrasts) >= _MAX_GROUPS:
        raise InputError(Option("contrast"), f" tests {len(contrasts)} coefficients; the most is {_MAX_GROUPS - 1}.")
    return Hypothesis(matrix, contrasts, title, title)


def _matrix(
    observed: Observations,
    table: pd.DataFrame,
    design: str | None,
    covariates: str | Sequence[str] | None,
    batch: str | None,
) -> ModelMatrix:
    """The `design` of the annotations in `table`, or else their sum, with the `covariates` and the `batch` added."""
    annotated = annotation_table(observed.samples)
    if batch is None and _BATCH in annotated and (design is not None or _BATCH not in table):
        batch = _BATCH
        if design is not None and batch not in table:
            record("assumed", "terms", [batch], "that annotation is adjusted for in every design", "batch")
    # Patients enter by their correlation, unless a formula gives them a term.
    adjusted = [name for name in as_names(covariates) if name != PATIENT or name not in annotated]
    further = [name for name in dict.fromkeys([*adjusted, batch]) if name is not None and name not in table]
    table = table.assign(**{name: annotation(observed.samples, name).array for name in further})
    typed = pd.DataFrame({name: _typed(table[name], name in (batch, PATIENT)).array for name in table}, table.index)
    return model_matrix(typed, design or INTERCEPT, list(table) if design is None else further)


def _typed(values: pd.Series, is_label: bool) -> pd.Series:
    """Numbers as floats, and anything else as a Categorical of the levels that occur."""
    values = values.infer_objects()
    if values.dtype == "category":
        return values.cat.remove_unused_categories()
    if values.dtype.kind in "fiub" and not is_label:
        # Whole numbers stay so, for C(stage)[T.2].
        is_whole = values.dtype.kind != "f" or (values.abs().lt(2**53) & values.eq(values.round())).all()
        return values.astype(int if is_whole else float)
    if not is_label:
        check_no_stray_text(values)
    return values.map(level_name).astype("category")


def _groups(X: Cohort, group: str | PerSample, clusters: bool) -> pd.Series:
    """Each sample's group or number, NaN if it has none."""
    given = pd.Series(group) if isinstance(group, list | pd.Categorical | pd.Index) else group
    if isinstance(given, str):
        groups = annotation(X, given, allow_missing=True)
    elif isinstance(given, pd.Series):
        # Row numbers are checked in the values' place, so that a categorical keeps its type and order.
        per_sample(pd.Series(range(len(given)), given.index), X, "group")
        groups = given
    else:
        groups = pd.Series(per_sample(given, X, "group"))
    unassigned = is_unassigned(groups, clusters=clusters)
    return groups.astype("category").mask(unassigned) if unassigned.any() else groups


def _with_reference(groups: pd.Series, reference: Hashable | None) -> pd.Series:
    """`groups` as a Categorical whose first level is the `reference`."""
    codes, found = groups.factorize(sort=True)
    # One missing value in a column turns its integers into floats.
    levels = [int(level) if isinstance(level, float) and level.is_integer() else level for level in found.tolist()]
    names = [level_name(level) for level in levels]
    if not 2 <= len(levels) <= _MAX_GROUPS:
        raise InputError(f"{groups.name!r} must hold 2 to {_MAX_GROUPS} groups; it has {first_few(names)}.")
    if reference is not None and level_name(reference) not in names:
        raise InputError(
            Option("reference", level_name(reference)),
            f" is none of the groups of {groups.name!r}: {first_few(names, 10)}.",
        )
    first = 0 if reference is None else names.index(level_name(reference))
    ordered = [levels[first], *levels[:first], *levels[first + 1 :]]
    return pd.Series(pd.Categorical.from_codes(codes, levels).reorder_categories(ordered), groups.index)
