import os
from pathlib import Path

import pandas as pd
import pytest


@pytest.fixture(scope="session")
def data_folder():
    """The folder of real cohorts that SKFRNA_DATA names."""
    if not os.environ.get("SKFRNA_DATA"):
        pytest.skip("SKFRNA_DATA is not set")
    return Path(os.environ["SKFRNA_DATA"])


@pytest.fixture(scope="session")
def real_cohort(data_folder):
    """Load a real cohort by name, as (samples x genes, annotations)."""

    def load(name):
        [path] = data_folder.rglob(f"{name}.*.csv.gz")
        matrix = pd.read_csv(path, index_col="sample").astype(float)
        return matrix, pd.read_csv(path.with_name(f"{name}.meta.csv"), index_col="sample")

    return load


@pytest.fixture(scope="session")
def r_output():
    """Load one of the tables that r_outputs/make.R wrote."""
    return lambda name: pd.read_csv(Path(__file__).with_name("r_outputs") / f"{name}.csv")
