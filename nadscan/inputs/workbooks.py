"""Convert the sheets of an Excel workbook (xlsx) to CSV."""

import csv
import io
import re
import zipfile
from datetime import date, timedelta
from pathlib import Path

from nadscan.core.errors import InputError

MAX_CELLS = 50_000_000

_CELL_NAME = re.compile(rb"""\sr\s*=\s*["']([A-Za-z]*)(\d+)["']""")


def sheets_as_csv(file: zipfile.ZipFile, path: Path) -> dict[str, bytes]:
    """Return the sheets that are not empty, by name. `file` is the workbook at `path`, opened."""
    from python_calamine import CalamineError, CalamineWorkbook

    if any(_area(file.read(name)) > MAX_CELLS for name in file.namelist() if name.endswith(".xml")):
        raise InputError(f"a sheet spans more than {MAX_CELLS:,} cells. Save it as CSV")
    try:
        with path.open("rb") as content:
            book = CalamineWorkbook.from_filelike(content)
        sheets = {
            name: book.get_sheet_by_name(name, load_merged_cells=False) for name in book.sheet_names
        }
    except CalamineError:
        raise InputError("a workbook that is damaged") from None
    found = {}
    for name, sheet in sheets.items():
        if sheet.height:
            text = io.StringIO()
            csv.writer(text).writerows(map(_text, row) for row in sheet.iter_rows())
            found[name] = text.getvalue().encode(errors="replace")
    return found


def _area(xml: bytes) -> int:
    """The library fills in the empty cells, so a single one far out could use up all memory."""
    columns, rows = set(), 0
    for name in _CELL_NAME.finditer(xml):
        columns.add(name[1])
        rows = max(rows, int(name[2][:10]))
    last = max(columns, key=lambda letters: (len(letters), letters.upper()), default=b"")
    return rows * sum((letter & 31) * 26**place for place, letter in enumerate(last[:9][::-1]))


def _text(cell: object) -> str:
    if isinstance(cell, timedelta):
        return str(cell.total_seconds())
    if type(cell) is date:  # A time at midnight is given as a mere date.
        return f"{cell} 00:00:00"
    return str(int(cell) if isinstance(cell, float) and cell.is_integer() else cell)
