import numpy as np
import pytest
from numba import njit
from numpy.testing import assert_allclose
from scipy import special as reference

from skfrna.distributions import special


@pytest.mark.parametrize(
    ("ours", "theirs", "x"),
    [
        (special.log, np.log, np.geomspace(1e-300, 1e300, 2001)),
        (special.log1p, np.log1p, np.geomspace(1e-30, 1e30, 2001)),
        (special.exp, np.exp, np.linspace(-690, 10, 2001)),
        (special.normal_cdf, reference.ndtr, np.linspace(-30, 10, 2001)),
        (special.mills_ratio, lambda x: reference.erfcx(x / 2**0.5) * (np.pi / 2) ** 0.5, np.geomspace(1e-9, 1e9, 999)),
    ],
)
def test_elementary_functions(ours, theirs, x):
    compiled = njit(lambda value: ours(value))
    assert_allclose([compiled(value) for value in x], theirs(x), rtol=1e-12)


def test_log_rising_matches_the_finite_sums_up_to_the_poisson_limit():
    compiled = njit(lambda y, theta: special.log_rising(y, theta))
    for theta in np.geomspace(1e-6, 1e22, 29):
        for y in (1, 2, 17, 5000):
            steps = np.arange(y)
            value, digamma, trigamma = compiled(float(y), theta)
            assert value == pytest.approx(np.log1p(steps / theta).sum(), abs=1e-9)
            assert theta * digamma == pytest.approx((theta / (theta + steps)).sum(), rel=1e-8)
            assert theta**2 * trigamma == pytest.approx(-((theta / (theta + steps)) ** 2).sum(), rel=1e-7)
