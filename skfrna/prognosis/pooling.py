"""One estimate from those of several folds, or of several cohorts."""

from collections.abc import Sequence

import numpy as np

from skfrna.metrics.estimates import MIN_EVENTS_FOR_INTERVAL, UNDEFINED, Estimate


def fold_dependence(n_folds: int) -> float:
    """How many times larger the variance of a cross-validated mean is than independent folds would give it.

    Each fold's model is trained on the other folds' test samples, so the folds err together: for a linear model
    without signal, that up to doubles the variance. A chance turn in the choice of a module or of its sign moves all
    folds at once, and adds a part that grows with the root of their number. The two constants give 95% coverage in
    simulations without signal, for models that choose a sign, choose among 10 or 50 modules, or weight them all.
    They also hold on fresh nulls and real signal, as the manual's page on relapse risk shows.
    """
    return 1.3 + 0.3 * float(np.sqrt(n_folds))


def mean_of_folds(estimates: Sequence[Estimate]) -> Estimate:
    """The mean of the folds' shares, of those that have one. Their scores are never pooled: their scales differ."""
    defined = [each for each in estimates if not np.isnan(each.value)]
    if not defined:
        return UNDEFINED
    values, variances, support, _ = np.array(defined).T
    # A fold with a single event has no variance of its own, and then the spread between the folds stands in.
    between = values.var(ddof=1) if len(values) > 1 else np.nan
    variance = np.where(np.isnan(variances), between, variances).mean() / len(values)
    # The variance rests on the rarer outcome and as many of the other, less each fold's two means.
    freedom = max(2 * (support.sum() - len(values)), len(values) - 1, 1)
    return Estimate(values.mean(), variance * fold_dependence(len(estimates)), int(support.sum()), freedom)


def pooled_over_cohorts(estimates: Sequence[Estimate]) -> Estimate:
    """The random-effects mean of the cohorts with enough events, with Paule and Mandel's variance between them.

    That variance is itself uncertain, so the confidence interval is Student's, with the sandwich variance HC3.
    Where they agree so well by chance that the normal interval is wider, it is that one. Two cohorts cannot show
    how much cohorts differ, so theirs is the normal interval, and speaks for those two alone.
    """
    from statsmodels.stats.meta_analysis import combine_effects

    usable = [each for each in estimates if each.support >= MIN_EVENTS_FOR_INTERVAL and np.isfinite(each.variance)]
    if len(usable) < 2:
        return usable[0] if usable else UNDEFINED
    values, variances, support, _ = np.array(usable).T
    freedom = len(values) - 1
    if not variances.any():
        return Estimate(values.mean(), values.var(ddof=1) / len(values), int(support.sum()), freedom)
    # A perfect order has a variance of zero, which would take all the weight.
    variances = np.where(variances > 0, variances, variances.max())
    with np.errstate(divide="ignore", invalid="ignore"):
        pooled = combine_effects(values, variances, method_re="iterated")
    normal = Estimate(float(pooled.mean_effect_re), float(pooled.var_eff_w_re), int(support.sum()))
    if len(values) == 2:
        return normal
    weights = pooled.weights_rel_re
    influence = weights * (values - normal.value) / (1 - weights)
    student = normal._replace(variance=float(influence @ influence), freedom=freedom)
    return max(normal, student, key=lambda each: np.ptp(each.bounds()))
