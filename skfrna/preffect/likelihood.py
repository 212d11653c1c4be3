"""The NB and ZINB distributions of the counts, which may be fractional."""

from typing import NamedTuple

import numpy as np

from skfrna.typing import FloatArray


class CountDistribution(NamedTuple):
    """NB with variance ``mean + mean**2 / theta``, whose count is replaced by 0 with probability `dropout`."""

    mean: FloatArray
    theta: FloatArray
    dropout: FloatArray | None = None

    def informative(self, counts: FloatArray) -> FloatArray:
        """The probability that each count says something of its rate: 0 if missing, less than 1 for a dropout."""
        observed = (~np.isnan(counts)).astype(self.mean.dtype)
        if self.dropout is None:
            return observed
        true_zero = (1 - self.dropout) * np.exp(-self.theta * np.log1p(self.mean / self.theta))
        return np.where(counts == 0, true_zero / (true_zero + self.dropout), observed)

    def rates(self, counts: FloatArray, log_scale: FloatArray | float = 0) -> FloatArray:
        """An estimate of each Poisson rate given its count; the prior mean where the count is NaN.

        It is the value at which ``log1p(log_scale * rate)`` has its posterior mean, and so the posterior mean itself at
        a `log_scale` of 0. The logarithm of a mean is too high where reads are few, which would mark shallow libraries.
        """
        updated = _typical_gamma(self.theta + counts, self.mean / (self.theta + self.mean), log_scale)
        np.copyto(updated, self.mean, where=np.isnan(counts))
        if self.dropout is None:
            return updated
        informative = self.informative(counts)
        return informative * updated + (1 - informative) * self.mean

    def dispersion_score(self, counts: FloatArray) -> FloatArray:
        """The NB log-likelihood's derivative by log(1 / theta), for counts without NaN."""
        # theta * (digamma(theta) - digamma(theta + count) + log(1 + mean / theta) + (count - mean) / (mean + theta))
        theta, after_count, after_mean = self.theta, self.theta + counts, self.theta + self.mean
        score, offset = _digamma_parts(theta)
        argument_after, offset_after = _digamma_parts(after_count)
        score /= argument_after
        score *= after_mean
        score /= theta
        np.log(score, out=score)
        after_count /= after_mean
        after_count -= 1
        score += after_count
        score += offset_after
        score -= offset
        score *= theta
        return score


def _typical_gamma(shape: FloatArray, scale: FloatArray, log_scale: FloatArray | float) -> FloatArray:
    """A Gamma variable's value at the mean of ``log1p(log_scale * value)``, to second order and never below 0."""
    mean = shape * scale
    excess = mean * log_scale
    excess += 1
    np.divide(scale, excess, out=excess)
    excess *= log_scale / 2
    excess += 1
    mean /= excess
    return mean


def _digamma_parts(x: FloatArray) -> tuple[FloatArray, FloatArray]:
    """`a` and `b` such that digamma(x) is log(a) - b, within 2e-4 near 0 and 1e-5 from 1.

    SciPy's digamma would take several times as long as all the rest of a fit. This steps up by the recurrence to
    x + 2, where exp(digamma(w + 1/2)) = w + 1 / (24 w) - 37 / (5760 w³) + … is summed as a continued fraction.
    """
    w = x + 1.5
    argument = np.divide(37 / 240, w)
    argument += w
    np.divide(1 / 24, argument, out=argument)
    argument += w
    w -= 0.5
    offset = np.divide(1, w, out=w)
    offset += 1 / x
    return argument, offset
