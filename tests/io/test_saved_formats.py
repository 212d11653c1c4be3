"""Every estimator survives saving, and the files of every earlier format still give their outputs."""

import re
import runpy
import zipfile
from pathlib import Path

import numpy as np
import pytest

import skfrna
from skfrna.io.saving import FORMAT_VERSION

SAVED = Path(__file__).with_name("saved")
RECIPE = runpy.run_path(SAVED / "make_models.py")


def check_outputs(folder, version, tolerance):
    stored = np.load(folder / f"format-{version}.npz")
    outputs = RECIPE["outputs"](skfrna.load(folder / f"format-{version}.skfrna"), RECIPE["cohort"](stored))
    expected = {name: stored[name] for name in stored if "." in name}
    assert "risk.predict_proba" in expected
    for name, right in expected.items():
        if right.dtype.kind == "f":
            np.testing.assert_allclose(outputs[name], right, rtol=tolerance, atol=tolerance, err_msg=name)
        else:
            np.testing.assert_array_equal(outputs[name], right, err_msg=name)


@pytest.mark.parametrize("version", range(1, FORMAT_VERSION + 1))
def test_the_committed_models(version):
    # The networks compute in float32, whose sums differ between processors.
    check_outputs(SAVED, version, 1e-4)


def test_every_estimator_saved_now(tmp_path):
    RECIPE["write"](tmp_path)
    check_outputs(tmp_path, FORMAT_VERSION, 1e-12)
    with zipfile.ZipFile(tmp_path / f"format-{FORMAT_VERSION}.skfrna") as archive:
        schema = archive.read("schema.json").decode()
    assert [name for name in skfrna.__all__ if name[0].isupper() and f'"{name}\\"' not in schema] == []
    assert re.findall(r"skfrna\.\w+", schema) == []
