"""Differential expression: each gene tested between groups of samples, or under any design."""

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
from skfrna.differential.leverage import adjusted_terms, contrast_term, tail_inflation
from skfrna.differential.models import GeneModels, fit_models
from skfrna.differential.moderation import f_test, t_test
from skfrna.differential.observations import Observations
from skfrna.typing import Cohort, FloatArray, IntArray, PerSample


class Contrast(NamedTuple):
    """The `weights` of the tested effects of some `models`."""

    models: GeneModels
    weights: FloatArray

    def variance_parts(self) -> FloatArray:
        """What each error stratum adds to its variance; NaN if the design cannot estimate it."""
        return dry_run(self.models.design).contrast_variance(self.weights[None])[0, :, 0]

    def tail_inflation(self) -> FloatArray | float:
        """What each gene's degrees of freedom are divided by, if the contrast rests on a few samples."""
        models, weights = self.models, np.nan_to_num(self.weights)[:, None]
        term = contrast_term(adjusted_terms(models.design), weights)
        return tail_inflation(term, models.fit.effects @ weights, models.residuals, models.weights)


class Comparison(NamedTuple):
    """The `table` of the genes, the `contrasts` by name, and genes × contrasts of the moderated `t`."""

    table: pd.DataFrame
    contrasts: dict[Hashable, Contrast]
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

    An F test compares all groups, so where one has under a quarter of the median group's depth, the others are also
    fitted without it. Their fold changes come from that fit, and the F test is the better of the two, with its p-value
    doubled.

    Parameters
    ----------
    X : DataFrame or array of shape (n_samples, n_genes)
        Counts or expression, of all genes.
    group : str or array-like, optional
        An annotation, or one value per sample. Text, booleans, categoricals and up to 12 whole numbers that recur are
        groups, of which there may be 50. Other numbers are a trend, unless `reference` is given. For a trend with a
        grade or dose, use `design`. Samples without a value are left out, as are a clusterer's -1.
    reference : optional
        The group that the others are compared with. By default, the one that sorts first.
    covariates : str or list of str, optional
        Annotations to adjust for. Numbers count as a trend.
    design : str, optional
        In place of `group`, a formula of annotations, such as ``"~ treatment * tissue + age"``. Text is categorical,
        and so is ``C(stage)``. Terms may use arithmetic, ``I``, ``log``, ``center``, ``scale``, ``poly`` and the
        spline ``bs``, but no other code. Samples that lack one of its annotations are left out.
    contrast : str or list of str, optional
        What to test: a coefficient, such as ``"tissue[T.tumour]"``; a linear expression of them; or, for an F test, a
        list of these or the name of a term. A design of one term needs none. As in limma, a term that is also in an
        interaction is tested at the other factor's reference level.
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
        ``statistic``, ``pvalue``, ``qvalue`` (Benjamini–Hochberg) and ``mean_expression``. A gene has NaN if it has
        under 15 reads in all, never varies, or is missing in a whole group. With several contrasts, as for three
        groups, ``statistic`` is the F for any difference, each has a column ``log_fold_change[name]``, and
        ``log_fold_change`` is the largest of those. ``columns.name`` says what was compared.
        ``attrs["shift"]`` is what was added to every log fold change, after TMM, to make the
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
    stated = read_hypothesis(X, group, reference, covariates, design, contrast, batch, scale)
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
    out of that mean, and a group that shares none with any other has NaN throughout. A group with under a
    quarter of the median group's depth is left out of it too, since all others would have to be thinned to that.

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
    fits = fit_models(X, observed, hypothesis, whole=True)
    names = [*map(level_name, hypothesis.contrasts)] if len(hypothesis.contrasts) > 1 else [hypothesis.title]
    contrasts = _deepest(names, [(models, models.contrasts) for models in fits])
    tables = {name: _t_table(observed, contrast) for name, contrast in contrasts.items()}
    table = _f_table(observed, fits, tables) if len(tables) > 1 else tables[hypothesis.title]
    return _comparison(table.rename_axis(columns=hypothesis.title), contrasts, tables, hypothesis.title)


def compare_with_rest(
    X: Cohort, groups: str | PerSample, covariates: str | Sequence[str] | None, batch: str | None, scale: StatedScale
) -> Comparison:
    """Test each group against the rest on every gene."""
    observed, hypothesis, labels = read_groups(X, groups, None, covariates, batch, scale, clusters=True)
    title, sizes = f"each {hypothesis.subject} vs the rest", np.bincount(labels.cat.codes)
    fits = fit_models(X, observed, hypothesis._replace(title=title), whole=False)
    contrasts = _deepest(labels.cat.categories.tolist(), [(models, _against_rest(models, sizes)) for models in fits])
    tables = {group: _t_table(observed, contrast) for group, contrast in contrasts.items()}
    ranked = {group: table.sort_values("statistic", ascending=False, kind="stable") for group, table in tables.items()}
    return _comparison(pd.concat(ranked, names=["group"]), contrasts, tables, title)


def _against_rest(models: GeneModels, sizes: IntArray) -> FloatArray:
    """Groups × effects: each group less the mean of those that the models can compare it with; NaN if none."""
    effects, complete = np.vstack([np.zeros(models.design.n_tested), models.contrasts]), dry_run(models.design)
    is_comparable = ~np.isnan([complete.contrast_variance(own - effects)[0, 0] for own in effects])
    weights = sizes * (is_comparable & ~np.eye(len(sizes), dtype=bool))
    totals = weights.sum(axis=1, keepdims=True)
    return effects - weights @ effects / np.where(totals > 0, totals, np.nan)


def _deepest(names: Sequence[Hashable], fits: list[tuple[GeneModels, FloatArray]]) -> dict[Hashable, Contrast]:
    """Each contrast in the first of the models that can estimate it, given its weights in each."""
    contrasts = {}
    for position, name in enumerate(names):
        candidates = [Contrast(models, weights[position]) for models, weights in fits]
        contrasts[name] = min(candidates, key=lambda contrast: np.isnan(contrast.variance_parts()).any())
    return contrasts


def _t_table(observed: Observations, contrast: Contrast) -> pd.DataFrame:
    models = contrast.models
    effect, statistic, pvalue = t_test(models.moderated, contrast.weights, contrast.tail_inflation())
    columns = {"log_fold_change": effect, "statistic": statistic, "pvalue": pvalue, "mean_expression": models.mean}
    return _with_qvalues(pd.DataFrame(columns, observed.genes[models.genes]).reindex(observed.genes))


def _f_table(observed: Observations, fits: list[GeneModels], tables: dict[Hashable, pd.DataFrame]) -> pd.DataFrame:
    """The test of all contrasts together. Of two fits the better counts, with Bonferroni's factor."""
    tests = []
    for models in fits:
        inflation = tail_inflation(adjusted_terms(models.design), models.fit.effects, models.residuals, models.weights)
        statistic, pvalue = f_test(models.moderated, inflation)
        columns = {"statistic": statistic, "pvalue": np.minimum(pvalue * len(fits), 1), "mean_expression": models.mean}
        tests.append(pd.DataFrame(columns, models.genes))
    best = pd.concat(tests).sort_values("pvalue", kind="stable").groupby(level=0).first()
    table = best.reindex(range(len(observed.genes))).set_axis(observed.genes)
    each = pd.DataFrame({f"log_fold_change[{name}]": own["log_fold_change"] for name, own in tables.items()})
    largest = each.abs().fillna(-1).to_numpy().argmax(axis=1)
    table.insert(0, "log_fold_change", each.to_numpy()[np.arange(len(each)), largest])
    return pd.concat([_with_qvalues(table), each], axis=1)


def _with_qvalues(table: pd.DataFrame) -> pd.DataFrame:
    tested = table["pvalue"].notna().to_numpy()
    qvalue = np.full(len(table), np.nan)
    qvalue[tested] = false_discovery_control(table["pvalue"][tested])
    table.insert(len(table.columns) - 1, "qvalue", qvalue)
    return table


def _comparison(
    table: pd.DataFrame, contrasts: dict[Hashable, Contrast], tables: dict[Hashable, pd.DataFrame], title: str
) -> Comparison:
    """The result, which states the shift of each contrast."""
    shifts = {
        level_name(name): round(float(np.nan_to_num(weights @ models.shift)), 4)
        for name, (models, weights) in contrasts.items()
    }
    if any(round(shift, 2) for shift in shifts.values()):
        amounts = ", ".join(f"{shift:+.2f}" for shift in shifts.values())
        why = f"the commonest log2 fold change is taken as zero, which adds {amounts} to those that TMM gives"
        record("assumed", "normalisation of", [title], why)
    table.attrs["shift"] = shifts if len(shifts) > 1 else shifts.popitem()[1]
    return Comparison(table, contrasts, pd.DataFrame({name: own["statistic"] for name, own in tables.items()}))
