"""The manual's examples run, each page from top to bottom. The tutorials and the gallery run in the manual's build."""

import re
import runpy
from importlib import import_module
from pathlib import Path

import matplotlib
import pytest

import skfrna

ROOT = Path(__file__).parents[1]
README, DOCS = ROOT / "README.md", ROOT / "docs"
BLOCK = re.compile(r"^```python\n(.*?)^```", re.DOTALL | re.MULTILINE)
OUTPUT = re.compile(r"^```text\n(.*?)^```", re.DOTALL | re.MULTILINE)
NUMBER = re.compile(r"\d+\.?\d*")
CASE_STUDIES = sorted(DOCS.glob("case_studies/*.md"))
PICTURE = re.compile(r"_static/([\w-]+\.png)")
PAGES = [page for page in sorted(DOCS.glob("*.md")) if BLOCK.search(page.read_text("utf-8"))]


def pictures_in(page):
    return PICTURE.findall(page.read_text("utf-8"))


def assert_pictures_were_drawn(page):
    assert [name for name in pictures_in(page) if not Path(name).exists()] == []


@pytest.fixture
def run_examples(tmp_path, monkeypatch):
    matplotlib.use("agg")
    monkeypatch.chdir(tmp_path)

    def run(page):
        text, names = page.read_text("utf-8"), {"__name__": "__main__"}
        for block in BLOCK.finditer(text):
            # Padded, so that a traceback gives the line of the page.
            exec(compile("\n" * text.count("\n", 0, block.start(1)) + block[1], str(page), "exec"), names)

    return run


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_examples_run_and_draw_the_pages_pictures(page, run_examples):
    run_examples(page)
    assert_pictures_were_drawn(page)


@pytest.mark.usefixtures("data_folder")
@pytest.mark.parametrize("page", CASE_STUDIES, ids=lambda page: page.name)
def test_case_studies_run_and_draw_their_pictures(page, run_examples):
    run_examples(page)
    assert_pictures_were_drawn(page)


def test_every_committed_picture_is_shown():
    shown = {name for page in [README, *DOCS.glob("*.md"), *CASE_STUDIES] for name in pictures_in(page)}
    assert shown == {picture.name for picture in DOCS.glob("_static/*.png")}


def test_readme_prints_what_it_shows(run_examples, capsys):
    run_examples(README)
    printed, shown = capsys.readouterr().out, "".join(OUTPUT.findall(README.read_text("utf-8")))
    assert NUMBER.sub("#", printed) == NUMBER.sub("#", shown)
    # Another processor may round the last digit the other way.
    expected = pytest.approx([float(number) for number in NUMBER.findall(shown)], abs=0.011)
    assert [float(number) for number in NUMBER.findall(printed)] == expected, printed


def test_readme_links_every_page_and_none_that_is_missing():
    linked = {ROOT / target for target in re.findall(r"\]\((?!https:)([^)#]+)", README.read_text("utf-8"))}
    pages = {*DOCS.glob("*.md"), *CASE_STUDIES, *DOCS.glob("tutorials/*.py")} - {DOCS / "index.md", DOCS / "api.md"}
    assert not pages - linked
    assert not [path for path in linked if not path.exists()]


def test_gallery_draws_every_display():
    scripts = "".join(script.read_text("utf-8") for script in DOCS.glob("gallery/*.py"))
    drawn = set(re.findall(r"^plot\.(\w+Display)\.from_", scripts, re.MULTILINE))
    assert drawn == {name for name in dir(skfrna.plot) if name.endswith("Display")}


def test_api_reference_has_every_public_package():
    listed = re.findall(r"automodule:: (\S+)", (DOCS / "api.md").read_text("utf-8"))
    public = set(dir(skfrna)) - set(skfrna.__all__)
    assert {import_module(name) for name in listed} == {getattr(skfrna, name) for name in public}


@pytest.mark.parametrize("n_cached", [None, 0, 1, 2])
def test_geo_tutorial_runs_only_from_a_filled_cache(n_cached, tmp_path, monkeypatch):
    monkeypatch.delenv("SKFRNA_CACHE", raising=False)
    if n_cached is not None:
        monkeypatch.setenv("SKFRNA_CACHE", str(tmp_path))
        for name in ["GSE19161_series_matrix.txt.gz", "GPL9717.soft.gz"][:n_cached]:
            (tmp_path / name).touch()
    pattern = runpy.run_path(str(DOCS / "conf.py"))["sphinx_gallery_conf"]["filename_pattern"]
    for script in [*DOCS.glob("tutorials/*.py"), *DOCS.glob("gallery/*.py")]:
        fetches = "fetch_geo(" in script.read_text("utf-8")
        assert bool(re.search(pattern, str(script))) == (n_cached == 2 or not fetches), script.name
