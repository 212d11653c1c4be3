"""The six families, and how a fit of any of them is stored.

Five are cases of the zero-inflated NB: the Poisson has θ = ∞, and the exponential, binned to whole numbers, θ = 1.
A fit is therefore four numbers, `PARAMETERS`. ``sd`` is NaN unless the fit is Gaussian.
"""

import numpy as np

FAMILY_PARAMETERS = {
    "nb": ("mean", "theta"),
    "zinb": ("mean", "theta", "dropout"),
    "poisson": ("mean",),
    "zip": ("mean", "dropout"),
    "gaussian": ("mean", "sd"),
    "exponential": ("mean",),
}
FAMILIES = tuple(FAMILY_PARAMETERS)
NB, ZINB, POISSON, ZIP, GAUSSIAN, EXPONENTIAL = range(6)
N_PARAMETERS = np.array([len(names) for names in FAMILY_PARAMETERS.values()])

PARAMETERS = ("mean", "theta", "dropout", "sd")
MEAN, THETA, DROPOUT, SD = range(4)

# Stands for θ = ∞ in arithmetic.
POISSON_THETA = 1e22


def draw_counts(parameters: np.ndarray, exposure: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Samples × genes, drawn from one fit per gene at each sample's relative depth."""
    mean, theta, dropout, sd = parameters.T
    shape, gaussian = (len(exposure), len(mean)), ~np.isnan(sd)
    theta = np.fmin(theta, POISSON_THETA)
    counts = rng.poisson(exposure[:, None] * np.where(gaussian, 0, mean) * rng.gamma(theta, 1 / theta, shape))
    inflated = dropout > 0
    counts[:, inflated] *= rng.random((len(exposure), inflated.sum())) >= dropout[inflated]
    unrounded = exposure[:, None] * rng.normal(mean[gaussian], sd[gaussian], (len(exposure), gaussian.sum()))
    counts[:, gaussian] = np.maximum(unrounded.round(), 0)
    return counts
