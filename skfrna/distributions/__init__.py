"""Count distributions: six families fitted to every gene."""

from skfrna.distributions.selector import NBDistributionSelector

__all__ = ["NBDistributionSelector"]
