"""Formulas and contrasts as text. formulaic reads them, and is given nothing to run but a few named functions."""

import ast
import re
import warnings
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import pandas as pd
from formulaic import Formula, SimpleFormula
from formulaic.errors import DataMismatchWarning, FormulaicError
from formulaic.parser.types import Factor, Term
from formulaic.utils.constraints import LinearConstraints

from skfrna.cohort.names import first_few
from skfrna.exceptions import InputError, Option
from skfrna.typing import FloatArray

INTERCEPT = "1"

# formulaic evaluates a term as Python, so a term may hold these functions and this syntax, and nothing else.
_FUNCTIONS = (
    *("C", "I", "center", "scale", "log", "log2", "log10", "poly", "bs"),
    *("contr.treatment", "contr.sum", "Treatment", "Sum", "np.log", "np.log2", "np.log10", "np.log1p", "np.sqrt"),
)
_SYNTAX = (ast.Constant, ast.List, ast.keyword, ast.BinOp, ast.UnaryOp, ast.Compare)
# Not ^, which is a power in R and an exclusive or here.
_SIGNS = (ast.Add, ast.Sub, ast.Mult, ast.Div, ast.Pow, ast.BitAnd, ast.unaryop, ast.cmpop, ast.Load)


class ModelMatrix(NamedTuple):
    """Samples × `coefficients`, and the columns of each of the `terms`."""

    values: FloatArray
    coefficients: list[str]
    terms: dict[str, list[int]]


def design_annotations(design: str) -> list[str]:
    """The names of the annotations that a formula uses.

    Examples
    --------
    >>> design_annotations("~ tissue * C(stage) + log(`tumour size`)")
    ['tissue', 'stage', 'tumour size']
    """
    return list(dict.fromkeys(name for term in _terms(design) for factor in term.factors for name in _names(factor)))


def model_matrix(table: pd.DataFrame, design: str, further: Sequence[str]) -> ModelMatrix:
    """The columns of the formula `design` for the annotations in `table`, with a term for each of the `further`."""
    formula = Formula([*_terms(design), *(Term([Factor(name, eval_method="lookup")]) for name in further)])
    try:
        # formulaic would put a level that C(arm, levels=...) lacks into the reference group.
        with np.errstate(all="ignore"), warnings.catch_warnings(action="error", category=DataMismatchWarning):
            matrix = formula.get_model_matrix(table, context={}, output="numpy", na_action="ignore")
        values = np.asarray(matrix, dtype=float)
    except (FormulaicError, DataMismatchWarning, ValueError, TypeError) as error:
        raise InputError(Option("design", design), f" cannot be evaluated. {_first_line(error)}") from error
    spec = matrix.model_spec
    coefficients, is_wrong = list(spec.column_names), ~np.isfinite(values)
    if is_wrong.any():
        raise InputError(
            f"{coefficients[is_wrong.any(axis=0).argmax()]!r} must hold finite numbers; "
            f"it does not for samples {first_few(table.index[is_wrong.any(axis=1)])}."
        )
    names = {term: ":".join(factor.expr for factor in term.factors) for term in spec.term_indices}
    return ModelMatrix(values, coefficients, {names[term]: columns for term, columns in spec.term_indices.items()})


def read_contrast(contrast: str, matrix: ModelMatrix) -> dict[str, FloatArray]:
    """The weights of the coefficients, by name: one row for a coefficient or expression, or those of a whole term."""
    names, text = matrix.coefficients, str(contrast).strip()
    terms = {_factors(term): columns for term, columns in matrix.terms.items()}
    coefficients = {_factors(name): [column] for column, name in enumerate(names)}
    columns = [names.index(text)] if text in names else (terms | coefficients).get(_factors(text))
    if columns == []:
        raise InputError(f"{text!r} cannot be tested: it is the same for all samples.")
    if columns:
        return {names[column]: np.eye(1, len(names), column)[0] for column in columns}
    # formulaic would read the colon or space in a name as part of the expression. The longest name goes first.
    stand_ins = {name: f"_{column}_" for column, name in enumerate(names)}
    any_name = "|".join(map(re.escape, sorted(names, key=len, reverse=True)))
    expression = re.sub(rf"(?<![\w.])`?({any_name})`?(?![\w.])", lambda name: stand_ins[name[1]], text)
    try:
        constraints = LinearConstraints.from_spec(expression, list(stand_ins.values()))
    except (FormulaicError, KeyError, RuntimeError, ArithmeticError) as error:
        raise InputError(
            Option("contrast", text),
            f" is no coefficient of the design, nor a linear expression of them: {first_few(names, 30)}.",
        ) from error
    rows = np.asarray(constraints.constraint_matrix, dtype=float)
    if (
        not rows.size
        or not rows.any(axis=1).all()
        or not np.isfinite(rows).all()
        or constraints.constraint_values.any()
    ):
        raise InputError(Option("contrast", text), " must weigh some coefficients, and is tested against zero.")
    return {text if len(rows) == 1 else _written(row, names): row for row in rows}


def _factors(name: str) -> tuple[str, ...]:
    """What the name of a term or a coefficient says, whatever its order, spaces and backticks."""
    return tuple(sorted(re.sub(r"[\s`]", "", name).split(":")))


def _written(weights: FloatArray, names: list[str]) -> str:
    parts = [f"{weight:+g} {name}" for weight, name in zip(weights, names, strict=True) if weight]
    return re.sub(r"(^| )([+-])1 ", r"\1\2 ", " ".join(parts)).lstrip("+ ")


def _terms(design: str) -> list[Term]:
    try:
        formula = Formula(design) if isinstance(design, str) and "|" not in re.sub("`.*?`", "", design) else None
    except (FormulaicError, SyntaxError) as error:
        advice = "Put backticks around a name with a space or a sign, as in `tumour size`."
        raise InputError(Option("design", design), f" is no formula. {_first_line(error)} {advice}") from error
    if not isinstance(formula, SimpleFormula):
        raise InputError(
            Option("design"),
            ' must be a formula such as "~ tissue + age", with nothing before the ~ and no |. '
            "Repeated samples need no term: the annotation 'patient' tells whose they are.",
        )
    return list(formula)


def _names(factor: Factor) -> list[str]:
    """The annotations in one factor of a term. Anything that is not plain arithmetic on them is refused."""
    if factor.eval_method.value != "python":
        return [factor.expr] if factor.eval_method.value == "lookup" else []
    refusal = InputError(
        f"The term {factor.expr!r} of ",
        Option("design"),
        f" may hold only annotations, numbers, comparisons, + - * / ** and the functions {', '.join(_FUNCTIONS)}.",
    )
    # Backticks are no Python. One inside a string, or a backslash, could hide code from the check below.
    quoted = {f"_quoted_{i}_": name for i, name in enumerate(re.findall("`(.*?)`", factor.expr))}
    if re.search(r"[\\'\"#]", "".join(quoted.values())):
        raise refusal
    code = factor.expr
    for stand_in, name in quoted.items():
        code = code.replace(f"`{name}`", stand_in, 1)

    def names_in(node: ast.AST) -> list[str]:
        if isinstance(node, ast.Name | ast.Attribute) and ast.unparse(node) in ("contr.sum", "Sum"):
            return []
        if isinstance(node, ast.Name):
            return [quoted.get(node.id, node.id)]
        if isinstance(node, ast.Call) and ast.unparse(node.func) in _FUNCTIONS:
            return [name for argument in (*node.args, *node.keywords) for name in names_in(argument)]
        if isinstance(node, _SYNTAX + _SIGNS):
            return [name for child in ast.iter_child_nodes(node) for name in names_in(child)]
        raise refusal

    try:
        return names_in(ast.parse(code.strip(), mode="eval").body)
    except SyntaxError as error:
        raise refusal from error


def _first_line(error: Exception) -> str:
    return str(error).partition("\n")[0]
