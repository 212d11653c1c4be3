"""The report: one HTML page that needs no other file."""

import base64
from dataclasses import dataclass
from pathlib import Path

from jinja2 import Environment, PackageLoader, StrictUndefined

from skfrna import __version__
from skfrna.analysis.results import Results
from skfrna.plot.display import ALPHA
from skfrna.plot.groups import named_subtypes
from skfrna.report.confounders import technical_checks
from skfrna.report.figures import study_figures
from skfrna.report.methods import methods_paragraph
from skfrna.report.rendering import render, report_style
from skfrna.report.summary import summarise
from skfrna.report.tables import study_tables


@dataclass(frozen=True, kw_only=True)
class _Shown:
    """A figure as the page holds it; its width is in inches."""

    place: str
    file: str
    caption: str
    base64: str
    width: float


def write_report(study: Results, folder: Path) -> None:
    """Write ``report.html`` into `folder`, and each of its figures as an SVG file under ``figures``."""
    with named_subtypes(study.tables.get("subtype_summary", {}).get("name", ())):
        (folder / "report.html").write_text(_page(study, _write_figures(study, folder)), encoding="utf-8", newline="\n")


def _page(study: Results, figures: list[_Shown]) -> str:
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


def _write_figures(study: Results, folder: Path) -> list[_Shown]:
    (folder / "figures").mkdir(exist_ok=True)
    shown = []
    with report_style():
        for name, caption, draw in study_figures(study):
            picture, file = render(draw), f"figures/{name}.svg"
            (folder / file).write_bytes(picture.svg)
            encoded = base64.b64encode(picture.svg).decode()
            shown.append(
                _Shown(place=name.partition("-")[0], file=file, caption=caption, base64=encoded, width=picture.width)
            )
    return shown
