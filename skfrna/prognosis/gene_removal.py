"""Does a module's signal rest on a few genes, or on all of them?"""

from typing import NamedTuple

import numpy as np
import pandas as pd

from skfrna.cohort.names import first_few, gene_names
from skfrna.cohort.outcomes import Labels
from skfrna.cohort.steps import input_of, module_step, pipeline_steps
from skfrna.cohort.validation import check_number
from skfrna.numerics.moments import gene_moments
from skfrna.prognosis.classifier import event_class
from skfrna.prognosis.observed import ObservedOutcome
from skfrna.prognosis.validation import with_known_outcome
from skfrna.typing import BoolArray, Cohort, FloatArray, Model, Outcome

# A module's first component stands far above its second, so power iteration needs a fraction of these steps.
_MAX_ITERATIONS = 100
# Far below what could swap two samples' ranks.
_SETTLED = 1e-8


class GeneRemoval(NamedTuple):
    """A gene-removal curve.

    Attributes
    ----------
    curve : DataFrame
        By the number of genes removed: the last ``gene`` to go and the ``auc`` of the rest.
    sparse_module : list of str
        The genes that had gone when the AUC first fell under the threshold; empty if it never did.
    threshold : float
        That AUC.
    """

    curve: pd.DataFrame
    sparse_module: list[str]
    threshold: float


class _Module(NamedTuple):
    genes: pd.Index
    kme: FloatArray
    # Signed so that higher meant riskier in training.
    expression: FloatArray
    meta_gene: FloatArray


def gene_performance(
    model: Model, X: Cohort, y: Outcome, module: str | None = None, *, event: Labels | None = None
) -> pd.DataFrame:
    """Set each gene's membership of a module against its own AUC in the cohort `X`.

    Directions come from training, so an AUC under 0.5 means that a gene has not held.

    Parameters
    ----------
    model : fitted Pipeline or search
        With a `WGCNATransformer` and a two-class `MetaGeneClassifier`; adapted, if `X` needs that.
    X, y
        A cohort and its outcomes; a survival outcome if the classifier has a horizon.
    module : str, optional
        By default the classifier's best.
    event : label, optional
        Which label is the event, where they leave a doubt.

    Returns
    -------
    DataFrame
        Per measured gene: ``kme`` in training, ``auc``, and DeLong's ``pvalue`` against the module's AUC.

    Examples
    --------
    >>> from sklearn.pipeline import make_pipeline
    >>> from skfrna import MetaGeneClassifier, WGCNATransformer
    >>> X, y = pd.DataFrame({"TOP2A": [1, 2, 3, 4], "MKI67": [1, 3, 2, 4]}), [0, 0, 1, 1]
    >>> model = make_pipeline(WGCNATransformer(modules={"cycle": list(X)}), MetaGeneClassifier()).fit(X, y)
    >>> gene_performance(model, X, y).auc.to_dict()
    {'TOP2A': 1.0, 'MKI67': 0.75}
    """
    observed, found = _module(model, X, y, module, event)
    pvalues = []
    for gene in found.expression.T:
        rows = ~np.isnan(gene + found.meta_gene)
        pvalues.append(_among(observed, rows).gain(gene[rows], found.meta_gene[rows]).test()[1])
    return pd.DataFrame({"kme": found.kme, "auc": _aucs(observed, found.expression), "pvalue": pvalues}, found.genes)


def gene_removal_curve(
    model: Model,
    X: Cohort,
    y: Outcome,
    module: str | None = None,
    *,
    max_removed: int = 100,
    floor: float = 0.9,
    event: Labels | None = None,
) -> GeneRemoval:
    """Remove a module's most predictive genes one at a time, recomputing its meta-gene in the cohort `X`.

    The genes are picked by their AUC in `X`, so judge the sparse module on another cohort, through
    ``WGCNATransformer(modules={"sparse": result.sparse_module})``.

    Parameters
    ----------
    model, X, y, module, event
        As in :func:`gene_performance`.
    max_removed : int, default=100
        The length of the curve. One gene always stays.
    floor : float, default=0.9
        The share of the whole module's AUC that ends the sparse module.

    Examples
    --------
    >>> from sklearn.pipeline import make_pipeline
    >>> from skfrna import MetaGeneClassifier, WGCNATransformer
    >>> X, y = pd.DataFrame({"TOP2A": [1, 2, 4, 5], "MKI67": [1, 3, 2, 4]}), [0, 0, 1, 1]
    >>> model = make_pipeline(WGCNATransformer(modules={"cycle": list(X)}), MetaGeneClassifier()).fit(X, y)
    >>> gene_removal_curve(model, X, y).sparse_module
    ['TOP2A']
    """
    check_number("max_removed", max_removed, 1, whole=True)
    check_number("floor", floor, 0, 1)
    observed, found = _module(model, X, y, module, event)
    order = np.argsort(-_aucs(observed, found.expression), kind="stable")
    _, mean, variance = gene_moments(found.expression)
    standardised = np.nan_to_num((found.expression - mean) / np.sqrt(variance))[:, order]
    aucs = _aucs(observed, _trailing_components(standardised, min(max_removed + 1, len(order))))
    removed = found.genes[order[: len(aucs) - 1]].tolist()
    curve = pd.DataFrame({"gene": ["", *removed], "auc": aucs}).rename_axis("removed")
    return GeneRemoval(curve, removed[: np.argmax(aucs < floor * aucs[0])], floor * aucs[0])


def _aucs(observed: ObservedOutcome, scores: FloatArray) -> FloatArray:
    """The AUC of each column, over the samples that have a value."""
    known = ~np.isnan(scores.T)
    return np.array(
        [_among(observed, rows).discrimination(score[rows]).value for score, rows in zip(scores.T, known, strict=True)]
    )


def _among(observed: ObservedOutcome, rows: BoolArray) -> ObservedOutcome:
    # The whole outcome has its weights for censoring already.
    return observed if rows.all() else observed.take(rows)


def _module(
    model: Model, X: Cohort, y: Outcome, module: str | None, event: Labels | None
) -> tuple[ObservedOutcome, _Module]:
    network, classifier = module_step(model), pipeline_steps(model)[-1]
    if not hasattr(classifier, "statistics_") or len(classifier.classes_) != 2:
        raise ValueError("The model must end in a fitted MetaGeneClassifier of two classes.")
    names = list(network.get_feature_names_out())
    module = names[classifier.columns_[0]] if module is None else module
    if module not in names:
        raise ValueError(f"There is no module {module!r}; the model has {first_few(names, 10)}.")
    X, observed = with_known_outcome(X, y, classifier, event)
    higher_in_class = int(not classifier.statistics_[names.index(module)] < 0)
    direction = 1 if higher_in_class == event_class(classifier, event) else -1
    expression, genes = input_of(network, model, X), pd.Index(network.modules_[module], name="gene")
    meta_gene = np.asarray(network.transform(expression))[:, names.index(module)]
    columns = pd.Index(gene_names(network)).get_indexer(genes)
    values, kme = np.asarray(expression, dtype=float)[:, columns], network.kme_[module].to_numpy()[columns]
    varies = gene_moments(values).variance > 0
    if not varies.any():
        raise ValueError(f"None of the genes of module {module!r} is measured in X: {first_few(genes)}.")
    signed = values * np.where(kme < 0, -direction, direction)
    return observed, _Module(genes[varies], kme[varies], signed[:, varies], direction * meta_gene)


def _trailing_components(Z: FloatArray, n_steps: int) -> FloatArray:
    """Column k is the first principal component of ``Z[:, k:]``, following the mean of those genes."""
    remaining = np.tri(Z.shape[1], n_steps)
    scores = means = Z @ remaining
    # Power iteration on every step at once.
    for _ in range(_MAX_ITERATIONS):
        previous, scores = scores, Z @ (remaining * (Z.T @ scores))
        scores /= np.maximum(np.linalg.norm(scores, axis=0), np.finfo(float).tiny)
        unsettled = np.abs(scores - previous).max(axis=0) > _SETTLED
        if not unsettled.any():
            break
    for step in np.flatnonzero(unsettled):
        scores[:, step] = np.linalg.svd(Z[:, step:], full_matrices=False)[0][:, 0]
    return scores * np.where((scores * means).sum(axis=0) < 0, -1, 1)
