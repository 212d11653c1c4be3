"""Heat maps of what marks each subtype: its genes, and its gene sets."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Self

import numpy as np
import pandas as pd

from skfrna.cohort.annotations import annotation
from skfrna.cohort.names import as_names, first_few, level_name
from skfrna.cohort.validation import check_number, check_values
from skfrna.plot.display import ALPHA, Display, Style
from skfrna.plot.groups import are_subtypes, group_codes, is_measurement, read_groups, subtype_name
from skfrna.plot.marks import beside, color_bar, color_limits, color_strip, without_frame
from skfrna.plot.palette import DIVERGING, INK, NO_GROUP, SEQUENTIAL
from skfrna.plot.text import literal, term_name
from skfrna.typing import FloatArray, Model, PerSample

if TYPE_CHECKING:
    from matplotlib.artist import Artist
    from matplotlib.axes import Axes

    from skfrna.plot.display import Canvas

# In standard deviations: about 1 value in 80 lies beyond.
_GENE_LIMIT = 2.5
# As many rows as a page holds at a readable size, and a row's height in inches.
_MOST_ROWS, _ROW = 40, 0.135
# A longer line is wider than the heat map, and a longer key lists samples rather than groups.
_KEYS_PER_LINE, _MOST_KEY_ENTRIES = 6, 12


@dataclass(eq=False)
class MarkerHeatmapDisplay(Display):
    """The best marker genes of each group in every sample, under bars of the groups and of annotations.

    Attributes
    ----------
    values : DataFrame
        Genes × samples, standardised by gene, with the samples in order of their group.
    bars : DataFrame
        The groups, then each annotation, for those samples.

    Examples
    --------
    >>> import skfrna
    >>> from skfrna.datasets import make_ffpe_cohort
    >>> from skfrna.differential import marker_genes
    >>> cohort = make_ffpe_cohort(90, 600, n_batches=1, dropout=0, random_state=0)
    >>> X = skfrna.CountNormalizer().fit_transform(skfrna.annotate(cohort.counts, cohort.clinical))
    >>> markers = marker_genes(cohort.counts, cohort.clinical["subtype"])
    >>> display = MarkerHeatmapDisplay.from_result(markers, X, cohort.clinical["subtype"], annotations="grade")
    """

    values: pd.DataFrame
    bars: pd.DataFrame

    @classmethod
    def from_result(
        cls,
        markers: pd.DataFrame,
        X: pd.DataFrame,
        groups: Model | PerSample,
        *,
        annotations: str | Sequence[str] | None = None,
        n_genes: int | None = None,
        alpha: float = ALPHA,
        ax: Canvas = None,
    ) -> Self:
        """Draw the table of :func:`skfrna.differential.marker_genes` on the log expression `X`.

        `groups` is the fitted clusterer, or one label per sample, and `annotations` names annotations of `X`. Each
        group shows its `n_genes` best genes that are higher in it at q < `alpha`: by default up to ten.
        """
        if markers.index.nlevels != 2:
            raise ValueError("markers must be a table of skfrna.differential.marker_genes, by group and gene.")
        labels = read_groups(groups, X, "groups")
        genes = best_markers(markers[markers.index.get_level_values(1).isin(X.columns)], n_genes, alpha)
        if genes.empty:
            raise ValueError(f"No gene of X is higher in a group at q < {alpha:g}.")
        logs = pd.DataFrame(check_values(X[genes], cls.__name__, logs=True, allow_nan=True), columns=genes)
        columns = [
            labels.rename(labels.name or ""),
            *(annotation(X, name, allow_missing=True) for name in as_names(annotations)),
        ]
        # By position, and side by side even if an annotation is called as the groups are.
        bars = pd.concat([column.reset_index(drop=True) for column in columns], axis=1)
        codes, _ = group_codes(labels)
        order = np.flatnonzero(codes >= 0)[np.argsort(codes[codes >= 0], kind="stable")]
        return cls(_standardised(logs.iloc[order]).T, bars.iloc[order]).plot(ax)

    @property
    def size(self) -> tuple[float, float]:
        return 7.5, 0.8 + _ROW * (max(len(self.values), 10) + 3 * self.bars.shape[1])

    def _draw(self, *axes: Axes) -> None:
        [ax] = axes
        n_genes, n_samples = self.values.shape
        style: Style = {"cmap": DIVERGING, "vmin": -_GENE_LIMIT, "vmax": _GENE_LIMIT, "interpolation": "nearest"}
        image = ax.imshow(self.values, extent=(0, n_samples, n_genes, 0), aspect="auto", **style)
        tops = -1.3 - 1.2 * np.arange(self.bars.shape[1])[::-1]
        bars = [values.rename(name or None) for name, values in self.bars.items()]
        painted = [_paint(values) for values in bars]
        for top, (colors, _) in zip(tops, painted, strict=True):
            color_strip(ax, colors, (0, n_samples, top + 1, top))
        changes = np.flatnonzero(np.diff(group_codes(bars[0])[0])) + 1
        ax.vlines(changes, tops[0], n_genes, color="white", linewidth=1.5)
        ax.set(xlim=(0, n_samples), ylim=(n_genes, tops[0]), xticks=[])
        names = [literal(name, 30) for name in (*self.bars.columns, *self.values.index)]
        ax.set_yticks(np.r_[tops, np.arange(n_genes)] + 0.5, names, size="small")
        without_frame(ax)
        color_bar(ax, image, "Expression (SD)", [-2, 0, 2])
        _write_keys(ax, [(values, key) for values, (_, key) in zip(bars, painted, strict=True)])


@dataclass(eq=False)
class SetScoreDisplay(Display):
    """The mean score of the gene sets that best tell the groups apart.

    A triangle marks a group whose test finds the set higher or lower than in the rest. That test is of the genes, and
    not of the scores.

    Attributes
    ----------
    means : DataFrame
        Sets × groups, in standard deviations of the set's score from the cohort's mean.
    passed : DataFrame
        Whether the group's test passed the threshold.
    higher : DataFrame or None
        Whether that test found the set higher; by default, whether its mean is.

    Examples
    --------
    >>> import skfrna
    >>> from skfrna.datasets import make_ffpe_cohort
    >>> from skfrna.enrichment import markers_and_sets
    >>> cohort = make_ffpe_cohort(90, 600, n_batches=1, random_state=0)
    >>> sets = {f"programme {name}": genes.index for name, genes in cohort.modules.groupby(cohort.modules)}
    >>> scores, subtype = skfrna.GeneSetScorer(sets).fit_transform(cohort.counts), cohort.clinical["subtype"]
    >>> tests = markers_and_sets(cohort.counts, subtype, sets).sets
    >>> display = SetScoreDisplay.from_result(tests, scores, subtype, significant_only=False)
    """

    means: pd.DataFrame
    passed: pd.DataFrame
    colors: Sequence[str]
    alpha: float = ALPHA
    higher: pd.DataFrame | None = None

    @classmethod
    def from_result(
        cls,
        tests: pd.DataFrame,
        scores: pd.DataFrame,
        groups: Model | PerSample,
        *,
        n_sets: int = 25,
        alpha: float = ALPHA,
        significant_only: bool = True,
        ax: Canvas = None,
    ) -> Self:
        """Draw the `scores` of a `GeneSetScorer`, for the best sets in the `tests` of each group against the rest.

        `tests` are the ``sets`` of :func:`skfrna.enrichment.markers_and_sets`, and `groups` is the fitted clusterer, or
        one label per sample. With `significant_only`, only sets that differ at q < `alpha` are shown.
        """
        check_number("n_sets", n_sets, 1, whole=True)
        labels = read_groups(groups, scores, "groups")
        codes, colors = group_codes(labels)
        scored = tests[tests.index.get_level_values(1).isin(scores.columns)].dropna(subset="pvalue")
        found = (scored[scored["qvalue"] < alpha] if significant_only else scored).sort_values("pvalue", kind="stable")
        if found.empty:
            raise ValueError(f"No gene set differs between the groups at q < {alpha:g}.")
        # Each group's highest and lowest set, then the second of each, and so on.
        effect = "nes" if "nes" in tests else "statistic"
        is_higher = found[effect] > 0
        turns = found.groupby([found.index.get_level_values(0), is_higher], observed=True).cumcount()
        turns = turns.sort_values(kind="stable")
        sets = turns.index.unique(level=1)[:n_sets]
        means = _standardised(scores[sets][codes >= 0]).groupby(codes[codes >= 0]).mean().set_axis(list(colors)).T
        order = np.lexsort((-means.max(axis=1), means.fillna(-np.inf).to_numpy().argmax(axis=1)))
        qvalues, effects = (
            tests[name].unstack(0).rename(columns=lambda group: _shown_as(group, labels)) for name in ("qvalue", effect)
        )
        if not means.columns.isin(qvalues.columns).any():
            raise ValueError(
                f"The tests are of {first_few(qvalues.columns)}, and the groups {first_few(means.columns)}."
            )
        means = means.iloc[order]
        passed, higher = qvalues.reindex_like(means) < alpha, effects.reindex_like(means) > 0
        return cls(means, passed, list(colors.values()), alpha, higher).plot(ax)

    @property
    def size(self) -> tuple[float, float]:
        return 4.6 + 0.45 * self.means.shape[1], 1.2 + 0.2 * max(len(self.means), 7)

    def _draw(self, *axes: Axes) -> None:
        [ax] = axes
        n_sets, n_groups = self.means.shape
        limit = np.nanmax(np.abs(self.means))
        cells = ax.pcolormesh(self.means, cmap=DIVERGING, vmin=-limit, vmax=limit, edgecolors="white", linewidth=0.5)
        higher = self.means > 0 if self.higher is None else self.higher
        for marker, side in (("^", higher), ("v", ~higher)):
            rows, columns = np.nonzero((self.passed & side).to_numpy())
            ax.scatter(columns + 0.5, rows + 0.5, s=24, marker=marker, color="white", edgecolors=INK, linewidths=0.6)
        ax.bar(np.arange(n_groups) + 0.5, 0.4, width=0.96, bottom=n_sets + 0.15, color=self.colors)
        ax.set(xlim=(0, n_groups), ylim=(n_sets + 0.55, 0))
        names = [literal(name, 24) for name in self.means.columns]
        ax.set_xticks(np.arange(n_groups) + 0.5, names, rotation=45, ha="right", rotation_mode="anchor")
        ax.set_yticks(np.arange(n_sets) + 0.5, [literal(term_name(name)) for name in self.means.index], size="small")
        without_frame(ax)
        color_bar(ax, cells, f"Mean score (SD)\nTriangle: q < {self.alpha:g}")


def best_markers(markers: pd.DataFrame, n_genes: int | None, alpha: float) -> pd.Index:
    """The `n_genes` of each group that are most surely higher in it, group by group and each gene once."""
    if n_genes is None:
        n_genes = int(np.clip(_MOST_ROWS // max(len(markers.index.unique(0)), 1), 2, 10))
    check_number("n_genes", n_genes, 1, whole=True)
    higher = markers[(markers["qvalue"] < alpha) & (markers["log_fold_change"] > 0)]
    higher = higher.sort_values("statistic", ascending=False, kind="stable")
    once = higher[~higher.index.get_level_values(1).duplicated()]
    best = once.groupby(level=0, observed=True).head(n_genes)
    return best.index.get_level_values(1)[best.index.get_level_values(0).argsort(kind="stable")]


def _standardised(table: pd.DataFrame) -> pd.DataFrame:
    return (table - table.mean()) / table.std()


def _shown_as(group: object, labels: pd.Series) -> str:
    """The name in a figure of a group in a table of tests, which knows subtypes by their numbers."""
    is_cluster = are_subtypes(labels) and isinstance(group, int | np.integer)
    return subtype_name(int(str(group))) if is_cluster else level_name(group)


def _paint(values: pd.Series) -> tuple[FloatArray, dict[str, str]]:
    """Each sample's colour in a bar, and the key to it."""
    from matplotlib import colormaps
    from matplotlib.colors import Normalize, to_hex, to_rgba_array

    if is_measurement(values):
        numbers = values.to_numpy(float, na_value=np.nan)
        scale = colormaps[SEQUENTIAL].with_extremes(bad=NO_GROUP)
        low, high = color_limits(numbers)
        key = {f"{low + share * (high - low):.3g}": to_hex(scale(share)) for share in (0.0, 0.5, 1.0)}
        return scale(Normalize(low, high)(numbers)), key
    codes, key = group_codes(values)
    return to_rgba_array([*key.values(), NO_GROUP])[codes], key


def _write_keys(ax: Axes, keys: Sequence[tuple[pd.Series, dict[str, str]]]) -> None:
    """A line under the heat map for each bar: its name, then its colours."""
    from matplotlib.offsetbox import AnchoredOffsetbox, HPacker, TextArea, VPacker

    def word(text: str, **style: str) -> TextArea:
        return TextArea(text, textprops={"size": "small", **style})

    lines: list[Artist] = []
    for values, key in keys:
        entries: list[Artist] = [
            HPacker(children=[word("■", color=color), word(literal(level, 20))], pad=0, sep=2)
            for level, color in list(key.items())[:_MOST_KEY_ENTRIES]
        ]
        entries += [word("…")] if len(key) > _MOST_KEY_ENTRIES else []
        title: list[Artist] = (
            [] if values.name is None or are_subtypes(values) else [word(literal(values.name, 30), weight="bold")]
        )
        for start in range(0, len(entries), _KEYS_PER_LINE):
            line = entries[start : start + _KEYS_PER_LINE]
            lines.append(HPacker(children=line if start else title + line, pad=0, sep=9))
    box = VPacker(children=lines, pad=0, sep=3, align="left")
    place: Style = {"bbox_to_anchor": (0, -0.08), "bbox_transform": beside(ax, (0, 0))}
    keys_box = AnchoredOffsetbox("upper left", child=box, pad=0, borderpad=0, frameon=False, **place)
    ax.add_artist(keys_box).set_clip_on(False)
