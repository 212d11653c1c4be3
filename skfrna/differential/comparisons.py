"""Differential expression: tests of every gene against groups of samples, or under any design."""

from collections.abc import Hashable, Sequence
from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy.stats import false_discovery_control

from skfrna.cohort.names import level_name
from skfrna.cohort.scale import StatedScale
from skfrna.decisions import record
from skfrna.differential.designs import dry_run
from skfrna.differential.hypotheses import Hypothesis, read_groups, read_hypothesis
from skfrna.differential.models import GeneModels, model_genes, plan
from skfrna.differential.moderation import Tests, f_test, t_tests
from skfrna.differential.observations import Observations
from skfrna.typing import Cohort, FloatArray, PerSample


class Comparison(NamedTuple):
    """The `table` of the genes and what it came from. `t` is expressed genes × `contrasts` of the models' effects."""

    table: pd.DataFrame
    models: GeneModels
    contrasts: FloatArray
    t: pd.DataFrame


def differential_expression(
    X: Cohort,
    group: str | PerSample | None = None,
    reference: Hashable | None = None,
    covariates: str | Sequence[str] | None = None,
    *,
    design: str | None = None,
    contrast: str | Sequence[str] | None = None,
    batch: str | None = None,
    scale: StatedScale = "auto",
) -> pd.DataFrame:
    """Differential expression between groups, along a number or under any design, by moderated linear models.

    Counts are weighted by their precision, as in limma-voom (Law et al. 2014). Pass the observed values: denoising and
    batch correction move differences into genes that have none. Missing values are left out, gene by gene. Where the
    compared groups differ in sequencing depth, the deeper ones are first thinned to the depth of the shallowest.

    Samples that share the annotation ``patient`` are correlated, and are fitted by generalised least squares. If every
    patient is on both sides of the comparison, the test is paired.

    Parameters
    ----------
    X : DataFrame or array of shape (n_samples, n_genes)
        Counts or expression, of all genes.
    group : str or array-like, optional
        An annotation, or one value per sample. Text, booleans and categoricals are groups, up to 50. Numbers are a
        trend, unless `reference` is given or they are integers that count 0, 1, 2, … as a clusterer's labels do.
        Samples without a value are left out, as are a clusterer's -1. Shorthand for ``design="~ group"``.
    reference : optional
        The group that the others are compared with. By default, the one that sorts first.
    covariates : str or list of str, optional
        Annotations to adjust for. Numbers count as a trend.
    design : str, optional
        In place of `group`, a formula of annotations, such as ``"~ treatment * tissue + age"``. Text is categorical,
        and so is ``C(stage)``. Terms may use arithmetic, ``I``, ``log``, ``center``, ``scale``, ``poly`` and the
        splines ``bs`` and ``cr``, but no other code. Samples that lack one of its annotations are left out.
    contrast : str or list of str, optional
        What to test: a coefficient, such as ``"tissue[T.tumour]"``; a linear expression of them, in which a name with
        a colon or a space has backticks around it; or, for an F test, a list of these or the name of a term.
        A design of one term needs none.
    batch : str, optional
        The annotation that names each sample's batch, to adjust for, whether or not `design` has it. By default
        ``batch``, if `X` has it.
    scale : {"auto", "counts", "log_counts", "linear", "log"}, default="auto"
        What the values are. Counts, logged or not, are normalised and weighted. "linear" values, such as TPM, are
        tested as their log2, after those at the background are raised to a floor, and "log" values as they are.

    Returns
    -------
    DataFrame
        For every gene of `X`, in its order: ``log_fold_change`` (log2, or per unit of a number), the moderated t as
        ``statistic``, ``pvalue``, ``qvalue`` (Benjamini–Hochberg) and ``mean_expression``. A gene that is not
        expressed has NaN. With several contrasts, as for three groups, ``statistic`` is the F for any difference, each
        has a column ``log_fold_change[name]``, and ``log_fold_change`` is the largest of those. ``columns.name`` says
        what was compared. ``attrs["shift"]`` is what was added to every log fold change, after TMM, to make the
        commonest one zero: a number or, for several contrasts, a dict of them.

    Examples
    --------
    >>> rng = np.random.default_rng(0)
    >>> counts = pd.DataFrame(rng.poisson(100, (12, 200))).add_prefix("gene")
    >>> counts.loc[6:, "gene7"] *= 4
    >>> table = differential_expression(counts, ["normal"] * 6 + ["tumour"] * 6)
    >>> table.loc[table["qvalue"] < 0.01, ["log_fold_change"]].round()
    tumour vs normal  log_fold_change
    gene
    gene7                         2.0
    """
    stated = read_hypothesis(
        X, group, reference=reference, covariates=covariates, design=design, contrast=contrast, batch=batch, scale=scale
    )
    return compare(X, *stated).table


def marker_genes(
    X: Cohort,
    groups: str | PerSample,
    covariates: str | Sequence[str] | None = None,
    *,
    batch: str | None = None,
    scale: StatedScale = "auto",
) -> pd.DataFrame:
    """Test each group against the rest, from one model of all groups.

    The rest is the mean of the other groups, weighted by their sizes. A group that shares no batch with it is left
    out of that mean, and a group that shares none with any other has NaN throughout.

    Parameters
    ----------
    X, covariates, batch, scale
        As in :func:`differential_expression`.
    groups : str or array-like
        An annotation, or one label per sample, such as a clusterer's ``labels_``. Samples with -1 or no label are
        left out.

    Returns
    -------
    DataFrame
        Indexed by ``group`` and ``gene``, with the columns of :func:`differential_expression`. Each group's genes
        run from the highest ``statistic`` to the lowest, and its q-values are over its own genes.

    Examples
    --------
    >>> rng = np.random.default_rng(0)
    >>> labels = np.arange(30) % 3
    >>> X = pd.DataFrame(rng.normal(size=(30, 3)) + 5 * np.eye(3)[labels], columns=["KRT5", "ESR1", "ERBB2"])
    >>> marker_genes(X, labels, scale="log").groupby("group").head(1).index.tolist()
    [(0, 'KRT5'), (1, 'ESR1'), (2, 'ERBB2')]
    """
    return compare_with_rest(X, groups, covariates, batch, scale).table


def compare(X: Cohort, observed: Observations, hypothesis: Hypothesis) -> Comparison:
    """Test a hypothesis on every gene."""
    design, contrasts = plan(X, observed, hypothesis, whole=True)
    models = model_genes(observed, design, hypothesis.title)
    tests, names = t_tests(models.moderated, contrasts), [level_name(name) for name in hypothesis.contrasts]
    shifts = _stated_shifts(models, contrasts, names, hypothesis.title)
    if len(names) == 1:
        table, names = _table(observed, models, tests), [hypothesis.title]
    else:
        largest = np.nan_to_num(np.abs(tests.effect)).argmax(axis=1, keepdims=True)
        f, pvalue = f_test(models.moderated)
        together = Tests(np.take_along_axis(tests.effect, largest, axis=1), f[:, None], pvalue[:, None])
        each = {f"log_fold_change[{name}]": effect for name, effect in zip(names, tests.effect.T, strict=True)}
        table = _table(observed, models, together, each)
    table = table.rename_axis(columns=hypothesis.title)
    table.attrs["shift"] = shifts if len(shifts) > 1 else shifts.popitem()[1]
    return Comparison(table, models, contrasts, pd.DataFrame(tests.statistic, observed.genes[models.genes], names))


def compare_with_rest(
    X: Cohort, groups: str | PerSample, covariates: str | Sequence[str] | None, batch: str | None, scale: StatedScale
) -> Comparison:
    """Test each group against the rest on every gene."""
    observed, hypothesis, labels = read_groups(X, groups, None, covariates, batch, scale, clusters=True)
    design, against_first = plan(X, observed, hypothesis, whole=False)
    title = f"each {hypothesis.subject} vs the rest"
    models = model_genes(observed, design, title)

    effects, complete = np.vstack([np.zeros(design.n_tested), against_first]), dry_run(design)
    levels, contrasts = labels.cat.categories.tolist(), np.empty_like(effects)
    for position, own in enumerate(effects):
        rest = ~np.isnan(complete.contrast_variance(own - effects)[0, 0])
        rest[position] = False
        sizes = rest * np.bincount(labels.cat.codes)
        contrasts[position] = sizes @ (own - effects) / (sizes.sum() or np.nan)
    tests = t_tests(models.moderated, contrasts)
    tables = [_table(observed, models, Tests(*(field[:, [i]] for field in tests))) for i in range(len(levels))]
    ranked = [table.sort_values("statistic", ascending=False, kind="stable") for table in tables]
    table = pd.concat(ranked, keys=levels, names=["group"])
    table.attrs["shift"] = _stated_shifts(models, contrasts, [level_name(level) for level in levels], title)
    return Comparison(table, models, contrasts, pd.DataFrame(tests.statistic, observed.genes[models.genes], levels))


def _stated_shifts(models: GeneModels, contrasts: FloatArray, names: list[str], title: str) -> dict[str, float]:
    shifts = np.nan_to_num(contrasts @ models.shift).round(4).tolist()
    if models.shift.any():
        amounts = ", ".join(f"{shift:+.2f}" for shift in shifts)
        why = f"the commonest log2 fold change is taken as zero, which adds {amounts} to those that TMM gives"
        record("assumed", "normalisation of", [title], why)
    return dict(zip(names, shifts, strict=True))


def _table(
    observed: Observations, models: GeneModels, tests: Tests, further: dict[str, FloatArray] | None = None
) -> pd.DataFrame:
    """The result of one contrast, with a row for every gene."""
    effect, statistic, pvalue = (column[:, 0] for column in tests)
    tested = ~np.isnan(pvalue)
    qvalue = np.full(len(pvalue), np.nan)
    qvalue[tested] = false_discovery_control(pvalue[tested])
    columns = {"log_fold_change": effect, "statistic": statistic, "pvalue": pvalue, "qvalue": qvalue}
    table = pd.DataFrame({**columns, "mean_expression": models.mean, **(further or {})}, models.genes)
    return table.reindex(range(len(observed.genes))).set_axis(observed.genes)
