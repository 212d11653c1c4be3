import numpy as np
import pandas as pd
import pytest
from matplotlib.figure import Figure

from skfrna import plot
from skfrna.enrichment import compare_genes_and_sets, markers_and_sets

LABELS = np.arange(18) % 3
SETS = {f"set_{i} $^$": [f"g{j}" for j in range(20 * i, 20 * i + 20)] for i in range(6)}
FIRST = next(iter(SETS))


@pytest.fixture(scope="module")
def logs():
    values = pd.DataFrame(np.random.default_rng(0).normal(size=(18, 400))).add_prefix("g")
    values.loc[LABELS == 1, SETS[FIRST]] -= 2
    return values


def test_the_running_sum_peaks_at_the_tables_score(logs):
    genes, sets, _ = compare_genes_and_sets(logs, LABELS == 1, SETS)
    display = plot.RunningSumDisplay.from_result(genes, SETS[FIRST], test=sets.loc[FIRST], ax=Figure().add_subplot())
    display.figure_.draw_without_rendering()
    assert display.ax_.lines[1].get_ydata().min() == pytest.approx(sets.loc[FIRST, "es"])
    assert "NES = −" in display.ax_.get_title()
    with pytest.raises(ValueError, match="must hold some"):
        plot.RunningSumDisplay.from_result(genes, ["absent"])


def test_several_comparisons(logs):
    genes, sets, _ = compare_genes_and_sets(logs, LABELS, SETS)
    with pytest.raises(ValueError, match="several comparisons"):
        plot.RunningSumDisplay.from_result(genes, SETS[FIRST])
    display = plot.TopSetsDisplay.from_result(sets, n_sets=4, ax=Figure().add_subplot())
    display.figure_.draw_without_rendering()
    assert [bar.get_width() for bar in display.ax_.patches] == sorted(sets["nes"][:4], reverse=True)


def test_the_heat_map_takes_its_sets_from_the_rotation_test(logs):
    tests, scores = (
        markers_and_sets(logs, LABELS, SETS).sets,
        pd.DataFrame({s: logs[SETS[s]].mean(axis=1) for s in SETS}),
    )
    passing = plot.SetScoreDisplay.from_result(tests, scores, LABELS, alpha=0.01, ax=Figure().add_subplot())
    assert passing.means.index.tolist() == [FIRST]
    top = plot.SetScoreDisplay.from_result(tests, scores, LABELS, significant_only=False, ax=Figure().add_subplot())
    assert len(top.means) == len(SETS)


def test_the_heat_map_marks_the_tests_direction_and_not_the_scores(logs):
    tests = markers_and_sets(logs, LABELS, SETS).sets
    scores = pd.DataFrame({name: -logs[genes].mean(axis=1) for name, genes in SETS.items()})
    display = plot.SetScoreDisplay.from_result(tests, scores, LABELS, alpha=0.01, ax=Figure().add_subplot())
    _, up, down = display.ax_.collections
    assert [np.sign(display.means.iloc[0, int(marks.get_offsets()[0, 0])]) for marks in (up, down)] == [-1, 1]
