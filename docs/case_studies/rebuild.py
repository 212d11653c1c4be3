"""Run a page's Python blocks, and write what each prints into the text block that follows it.

    SKFRNA_DATA=/path/to/cohorts python docs/case_studies/rebuild.py docs/case_studies/ffpe_sarcomas.md

The pictures that they save go to docs/_static, and their other files are discarded.
"""

import re
import shutil
import sys
from contextlib import chdir, redirect_stdout
from io import StringIO
from pathlib import Path
from tempfile import TemporaryDirectory

import matplotlib

BLOCK_AND_OUTPUT = re.compile(r"^(```python\n(.*?)^```\n)(\n```text\n.*?^```\n)?", re.DOTALL | re.MULTILINE)
STATIC = Path(__file__).resolve().parents[1] / "_static"


def rebuild(page: Path) -> None:
    names: dict[str, object] = {}

    def run(block: re.Match[str]) -> str:
        with redirect_stdout(StringIO()) as printed:
            exec(block[2], names)
        lines = "".join(line.rstrip() + "\n" for line in printed.getvalue().splitlines())
        return f"{block[1]}\n```text\n{lines}```\n" if lines else block[1]

    with TemporaryDirectory() as folder, chdir(folder):
        page.write_text(BLOCK_AND_OUTPUT.sub(run, page.read_text("utf-8")), "utf-8")
        for picture in Path(folder).glob("*.png"):
            shutil.copy(picture, STATIC)


if __name__ == "__main__":
    matplotlib.use("agg")
    for name in sys.argv[1:]:
        rebuild(Path(name).resolve())
