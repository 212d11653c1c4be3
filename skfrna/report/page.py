"""The report: one HTML page that needs no other file."""

from collections.abc import Mapping

import pandas as pd
from jinja2 import Environment, PackageLoader, StrictUndefined
from markupsafe import Markup

from skfrna import __version__
from skfrna.report.figures import study_figures
from skfrna.report.study import Study


def render_page(study: Study, tables: Mapping[str, pd.DataFrame]) -> str:
    """The report of `study`. Every name from the user's files is escaped."""
    templates = Environment(
        loader=PackageLoader("skfrna.report", ""), autoescape=True, undefined=StrictUndefined, trim_blocks=True
    )
    templates.filters["table"] = _html_table
    return templates.get_template("page.html").render(
        study=study,
        options=study.options,
        risk=study.risk,
        tables=tables,
        figures=study_figures(study, tables),
        version=__version__,
    )


def _html_table(table: pd.DataFrame) -> Markup:
    flat = table.reset_index(drop=table.index.names == [None])
    flat = flat.astype(object).where(flat.notna(), "").map(_cell)
    return Markup(f'<div class="table">{flat.to_html(index=False, border=0, escape=True)}</div>')


def _cell(value: object) -> object:
    if isinstance(value, float):
        return f"{value:,.0f}" if 1000 <= abs(value) < 1e12 else f"{value:.3g}"
    return value
