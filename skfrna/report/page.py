"""The report: one HTML page that needs no other file."""

import base64
import io
import warnings
from pathlib import Path

import matplotlib
from jinja2 import Environment, PackageLoader, StrictUndefined
from matplotlib.backends.backend_svg import FigureCanvasSVG
from matplotlib.figure import Figure

from skfrna import __version__
from skfrna.analysis.results import Results
from skfrna.plot.display import ALPHA
from skfrna.plot.groups import named_subtypes
from skfrna.report.confounders import technical_checks
from skfrna.report.figures import Drawing, study_figures
from skfrna.report.methods import methods_paragraph
from skfrna.report.summary import summarise
from skfrna.report.tables import study_tables

_STYLE = {
    "font.size": 9,
    # What journals ask for, then what matplotlib brings along.
    "font.sans-serif": ["Arial", "Helvetica", "DejaVu Sans"],
    "axes.linewidth": 0.6,
    "svg.fonttype": "none",
    # Else the ids in the file are random.
    "svg.hashsalt": "skfrna",
}
# Of heat maps and dense points. A figure is printed at two thirds of its size, which makes this 300.
_DPI = 200
_POINTS_PER_INCH = 72
# In inches. What reaches beyond them, such as long names, widens the file.
_LEFT, _RIGHT, _BOTTOM, _TOP, _PAD = 0.7, 1.0, 0.65, 0.1, 0.08


def write_report(study: Results, folder: Path) -> None:
    """Write ``report.html`` into `folder`, and each of its figures as an SVG file under ``figures``."""
    with named_subtypes(study.tables.get("subtype_summary", {}).get("name", ())):
        (folder / "report.html").write_text(_page(study, _write_figures(study, folder)), encoding="utf-8", newline="\n")


def _page(study: Results, figures: list[dict[str, str | float]]) -> str:
    checks = technical_checks(study)
    # Every name from the user's files is escaped.
    templates = Environment(
        loader=PackageLoader("skfrna.report", ""),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    return templates.get_template("page.html").render(
        study=study,
        findings=summarise(study, checks),
        figures=figures,
        tables=study_tables(study, checks),
        methods=methods_paragraph(study),
        alpha=ALPHA,
        version=__version__,
    )


def _write_figures(study: Results, folder: Path) -> list[dict[str, str | float]]:
    """Write the SVG files, and return what the page shows of each. No user's setting of matplotlib is involved."""
    (folder / "figures").mkdir(exist_ok=True)
    shown: list[dict[str, str | float]] = []
    with matplotlib.rc_context(), warnings.catch_warnings():
        matplotlib.rcdefaults()
        matplotlib.rcParams.update(_STYLE)
        # The text stays text, so the reader's own fonts show what matplotlib's lack.
        warnings.filterwarnings("ignore", "Glyph .* missing from")
        for name, caption, draw in study_figures(study):
            (svg, inches), file = _render(draw), f"figures/{name}.svg"
            (folder / file).write_bytes(svg)
            place, encoded = name.partition("-")[0], base64.b64encode(svg).decode()
            shown.append({"place": place, "file": file, "caption": caption, "base64": encoded, "width": inches})
    return shown


def _render(draw: Drawing) -> tuple[bytes, float]:
    """The SVG file and its width in inches. Fixed margins and a crop take half the time of a layout engine."""
    figure, file = Figure(dpi=_POINTS_PER_INCH), io.BytesIO()
    FigureCanvasSVG(figure)
    width, height = draw(ax=figure).size
    figure.set_size_inches(width, height)
    figure.subplots_adjust(_LEFT / width, _BOTTOM / height, 1 - _RIGHT / width, 1 - _TOP / height, wspace=0.25)
    box = figure.get_tightbbox().padded(_PAD)
    figure.savefig(file, format="svg", dpi=_DPI, bbox_inches=box, metadata={"Date": None, "Creator": None})
    return file.getvalue(), box.width
