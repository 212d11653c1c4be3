"""Find the table in a text file: its separator, its header and its rows."""

import csv
import re
from collections import Counter
from collections.abc import Iterator
from itertools import islice

from skfrna.io.numbers import is_number
from skfrna.io.sheet import MEMORY_PER_TEXT, Row, Sheet
from skfrna.io.source import SMALLER_FILE
from skfrna.io.vocabulary import CLASS_HEADINGS, NAME_HEADINGS, heading, tidy_all
from skfrna.runtime import require_memory

_SEPARATORS = "\t;,|"
_LINE = re.compile(rb"[^\r\n]+(\r\n?|\n)?|\r\n?|\n")
_COMMENTS = re.compile(rb"(?:\s*+(?P<last>#[^\r\n]*+))*+")
# The rows of the table outnumber any titles among this many lines. Fewer do once they pass this many bytes.
_HEAD_LINES, _MIN_HEAD_LINES, _HEAD_BYTES = 40, 8, 50_000
# Exports put a few lines above their table, and never pages of empty ones.
_MAX_TITLE_ROWS, _MAX_TOP_LINES = 12, 10_000
# A heading of names is among the first or last few cells, and this many cells tell words from numbers.
_FIRST_CELLS, _LAST_CELLS, JUDGED_CELLS = 8, 2, 50
# The others are also the level opposite "control".
_SURE_HEADINGS = NAME_HEADINGS - {"case", "patient", "subject"}


def find_table(data: bytes) -> Sheet:
    """Locate the table below any comments, titles and empty rows."""
    comments = _COMMENTS.match(data)
    assert comments is not None
    lines = _first_lines(data, comments.end())
    separator, rows, width = _split(lines)
    # The last comment may be the header, as in "#gene".
    if comments["last"] and comments["last"].count(separator.encode()) == width - 1:
        cells = next(csv.reader([comments["last"][1:].decode()], delimiter=separator))
        rows.insert(0, Row(cells, *comments.span("last")))
    position = _header_position(rows, width)
    top = rows[position]
    first_rows = [row for row in rows[position + 1 :] if len(row.cells) == width and _filled(row.cells)]
    _refuse_split_numbers(rows[: position + 1], [row.cells for row in first_rows], separator)
    header = tidy_all(top.cells)
    if len(header) == width - 1:
        header.insert(_unheaded_column(header, first_rows), "")
    if any(header[width:]):
        raise ValueError(f"the header has {len(header)} cells and the rows below it have {width}.")
    return Sheet(data, separator, top._replace(cells=header[:width]), first_rows)


def _unheaded_column(header: list[str], rows: list[Row]) -> int:
    """Which column a short `header` lacks: the first, as R writes it, or an empty one after a final separator."""
    if any(row.cells[-1].strip() for row in rows):
        return 0
    if rows and heading(header[0]) not in {"", *NAME_HEADINGS, *CLASS_HEADINGS}:
        raise ValueError(
            f"the header is one cell short, and the rows end in an empty one, so {header[0]!r} may head the first "
            "column or the second. Add the missing cell at the start or the end of the header."
        )
    return len(header)


def _refuse_split_numbers(top: list[Row], below: list[list[str]], separator: str) -> None:
    """Raise a `ValueError` if rows are longer than their header because commas both separate and mark decimals."""
    if separator != "," or not below or is_number(below[0][0]) or not is_number(below[0][1]) or not below[0][-1]:
        return
    headed = [row.cells for row in top[-2:] if len(row.cells) > 1 and has_name_heading(row.cells[:1])]
    if headed and len(headed[-1]) < len(below[0]):
        raise ValueError(
            f"the header has {len(headed[-1])} cells and the rows below it have {len(below[0])}. If they hold decimal "
            "commas, separate the columns by semicolons or tabs."
        )


def _first_lines(data: bytes, start: int) -> list[re.Match[bytes]]:
    lines, n_filled, size = [], 0, 0
    for line in islice(_LINE.finditer(data, start), _MAX_TOP_LINES):
        lines.append(line)
        length = len(line[0].strip(b' \t\r\n,;"'))
        if length:
            n_filled, size = n_filled + 1, size + length
        if n_filled >= (_MIN_HEAD_LINES if size > _HEAD_BYTES else _HEAD_LINES):
            break
    if not n_filled:
        raise ValueError("the file is empty, or holds only comments.")
    # A cell takes two bytes or more.
    require_memory(MEMORY_PER_TEXT * (lines[-1].end() - start) / 2, "Reading lines this long", SMALLER_FILE)
    return lines


def _rows(lines: list[re.Match[bytes]], texts: list[str], separator: str) -> Iterator[Row]:
    reader, start = csv.reader(texts, delimiter=separator), lines[0].start()
    for cells in reader:
        end = lines[reader.line_num - 1].end()
        yield Row(cells, start, end)
        start = end


def _split(lines: list[re.Match[bytes]]) -> tuple[str, list[Row], int]:
    """The separator that gives the most rows of one width, those rows, and the width."""
    texts = [line[0].decode() for line in lines]
    present = [mark for mark in _SEPARATORS if sum(mark in text for text in texts) > 1]
    if not present:
        present = [mark for mark in _SEPARATORS if any(mark in text for text in texts)] or [" "]
    best, most, failure = None, 0, None
    for separator in present:
        try:
            rows = list(_rows(lines, texts, separator))
        except csv.Error as error:
            # Under the wrong separator, a wide row is one cell of more than the csv module allows.
            failure = error
            continue
        widths = Counter(len(row.cells) for row in reversed(rows) if len(row.cells) > 1 and any(row.cells))
        for width, count in widths.most_common(1):
            if count > most:
                best, most = (separator, rows, width), count
    if best is None:
        cause = f" ({failure})" if failure else ""
        raise ValueError(f"found no columns separated by commas, tabs or semicolons in {texts[0][:60]!r}{cause}.")
    return best


def _filled(cells: list[str]) -> bool:
    return any(cell.strip() for cell in cells)


def has_name_heading(cells: list[str]) -> bool:
    return any(heading(cell) in _SURE_HEADINGS for cell in cells[:_FIRST_CELLS] + cells[-_LAST_CELLS:])


def _header_position(rows: list[Row], width: int) -> int:
    """The first row that spans the table, unless a row soon after it is plainly the header."""
    fills = [len(row.cells) - row.cells.count("") if _filled(row.cells) else 0 for row in rows]
    full = max(fill for row, fill in zip(rows, fills, strict=True) if len(row.cells) == width)
    spanning = [
        position
        for position, (row, fill) in enumerate(zip(rows, fills, strict=True))
        if len(row.cells) >= width - 1 and (fill > full / 2 or (fill == full - 1 > 0 and not row.cells[0].strip()))
    ]
    if not spanning:
        raise ValueError("found no header row.")
    first = spanning[0]
    if fills[first] >= full and has_name_heading(rows[first].cells):
        return first
    for position in spanning[1:_MAX_TITLE_ROWS]:
        cells = rows[position].cells
        if len(cells) != width or fills[position] < full - 1:
            continue
        if fills[first] >= full - 1 and len(set(cells)) < len(set(rows[first].cells)) == width:
            # Names are distinct. Units and groups repeat, whether they stand above the names or below.
            break
        wordy = not any(is_number(cell.strip()) for cell in cells[:JUDGED_CELLS])
        set_apart = not fills[position - 1] and max(fills[:position]) < fills[position] and wordy
        # "Sample" in a later row is a level, not a heading, if it comes again.
        later = [row.cells for row in rows[position + 1 :] if len(row.cells) == width]
        headed = has_name_heading(cells) and not any(map(has_name_heading, later))
        if headed or (set_apart and rows[first].cells[0].strip() and not has_name_heading(rows[first].cells)):
            return position
        if not wordy:
            break
    return first
