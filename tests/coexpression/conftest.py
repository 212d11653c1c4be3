from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from skfrna.coexpression import tiles


@pytest.fixture(scope="session")
def r_table():
    """Read a table that data/make_fixtures.R wrote, or the rows of one case."""

    def read(name, case=None):
        table = pd.read_csv(Path(__file__).parent / "data" / f"{name}.csv.gz")
        return table if case is None else table[table.pop("case") == case].reset_index(drop=True)

    return read


@pytest.fixture(scope="session")
def programs():
    """The genes of each program that data/make_fixtures.R simulates."""
    program = np.repeat([1, 2, 3, 4, 5], [45, 35, 32, 26, 22])
    return {f"P{p}": [f"g{gene + 1:03d}" for gene in np.flatnonzero(program == p)] for p in range(1, 6)}


@pytest.fixture
def small_tiles(monkeypatch):
    """Cut even a small network into many tiles."""
    monkeypatch.setattr(tiles, "_TILE", 48)


@pytest.fixture(scope="session")
def simulate():
    """Log expression with modules of the given sizes, and each gene's true module."""

    def make(n_samples=60, sizes=(70, 50, 40), noise=0.6, seed=0):
        rng = np.random.default_rng(seed)
        truth = np.repeat(np.arange(1, len(sizes) + 1), sizes)
        signal = rng.normal(size=(n_samples, len(sizes)))[:, truth - 1] * rng.uniform(0.8, 1.5, len(truth))
        values = rng.uniform(5, 9, len(truth)) + signal + rng.normal(0, noise, signal.shape)
        return pd.DataFrame(values).add_prefix("g").add_prefix("s", axis=0), truth

    return make
