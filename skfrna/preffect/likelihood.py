"""The NB and ZINB distributions, on tensors. Written with gamma functions, so fractional counts are valid."""

from typing import NamedTuple

import torch
from torch import Tensor


class CountDistribution(NamedTuple):
    """NB with variance ``mean + mean**2 / theta``, whose count is replaced by 0 with probability `dropout`."""

    mean: Tensor
    theta: Tensor
    dropout: Tensor | None = None

    def log_prob(self, counts: Tensor) -> Tensor:
        """The log-likelihood of each count, in double precision: at 3e7 single precision is off by whole nats."""
        counts, mean, theta = counts.double(), self.mean.double(), self.theta.double()
        log_prob = (
            torch.lgamma(counts + theta)
            - torch.lgamma(theta)
            - torch.lgamma(counts + 1)
            - theta * torch.log1p(mean / theta)
            - counts * torch.log1p(theta / mean)
        )
        if self.dropout is None:
            return log_prob
        kept = log_prob + torch.log1p(-self.dropout)
        return torch.where(counts == 0, torch.logaddexp(kept, self.dropout.double().log()), kept)

    def informative(self, counts: Tensor) -> Tensor:
        """The probability that each count says something of its rate: 0 if missing, less than 1 for a dropout."""
        observed = (~counts.isnan()).to(self.mean.dtype)
        if self.dropout is None:
            return observed
        true_zero = (1 - self.dropout) * torch.exp(-self.theta * torch.log1p(self.mean / self.theta))
        return torch.where(counts == 0, true_zero / (true_zero + self.dropout), observed)

    def posterior_mean(self, counts: Tensor) -> Tensor:
        """The mean of each Poisson rate given its count; the prior mean where the count is NaN."""
        updated = self.mean * (self.theta + counts.nan_to_num()) / (self.theta + self.mean)
        return torch.lerp(self.mean, updated, self.informative(counts))

    def dispersion_score(self, counts: Tensor) -> Tensor:
        """The NB log-likelihood's derivative by log(1 / theta), for counts without NaN."""
        mean, theta = self.mean, self.theta
        score = theta.digamma() - (counts + theta).digamma_()
        return score.add_((mean / theta).log1p_()).addcdiv_(counts - mean, mean + theta).mul_(theta)
