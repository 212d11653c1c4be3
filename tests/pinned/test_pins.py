"""The deterministic steps give the outputs that were pinned."""

import runpy
from pathlib import Path

import numpy as np
import pytest

RECIPE = runpy.run_path(Path(__file__).with_name("make_pins.py"))


@pytest.mark.parametrize("cohort", RECIPE["COHORTS"])
@pytest.mark.parametrize("part", RECIPE["PARTS"])
def test_outputs_have_not_moved(part, cohort):
    pins, tolerance = np.load(Path(__file__).with_name(f"{part}.npz")), RECIPE["PARTS"][part][1]
    for name, result in RECIPE["outputs"](part, cohort).items():
        np.testing.assert_allclose(result, pins[name], rtol=tolerance, atol=tolerance, err_msg=name)
