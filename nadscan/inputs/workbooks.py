"""Convert the sheets of an Excel workbook (xlsx) to CSV, in a process with limited memory.

The library fills in empty cells and copies a shared string into each cell that uses it, so a tiny
file can ask for any amount of memory. It aborts its process if it does not get that.
"""

import csv
import io
import json
import resource
import subprocess
import sys
from datetime import date, timedelta
from pathlib import Path

from nadscan.core.errors import InputError

# Both limits grow with the size of the workbook's XML, in which a cell takes at least 20 bytes.
MIN_CELLS, _BYTES_PER_CELL = 5_000_000, 4
MIN_MEMORY_BYTES, _MEMORY_PER_BYTE = 400 << 20, 10
_DAMAGED, _TOO_LARGE = 3, 4  # Exit statuses.


def sheets_as_csv(path: Path, unpacked_bytes: int) -> dict[str, bytes]:
    """Return the sheets that are not empty, by name."""
    max_cells = max(MIN_CELLS, unpacked_bytes // _BYTES_PER_CELL)
    max_bytes = MIN_MEMORY_BYTES + _MEMORY_PER_BYTE * unpacked_bytes
    command = [sys.executable, "-m", __name__, str(max_cells), str(max_bytes)]
    home = Path(__file__).parents[2]  # Python finds this copy of nadscan there.
    with path.open("rb") as workbook:
        run = subprocess.run(command, stdin=workbook, capture_output=True, cwd=home, check=False)
    if run.returncode == _DAMAGED:
        raise InputError("the workbook is damaged")
    if run.returncode:
        raise InputError(
            "its sheets hold far more cells or text than is plausible for a file of its size. "
            "Save the sheet with the flows as CSV"
        )
    return {name: text.encode(errors="replace") for name, text in json.loads(run.stdout).items()}


def _convert(max_cells: int, max_bytes: int) -> None:
    """Read a workbook from standard input, and print its sheets as a JSON object."""
    from python_calamine import CalamineError, CalamineWorkbook

    for kind, limit in ((resource.RLIMIT_CORE, 0), (resource.RLIMIT_DATA, max_bytes)):
        soft, hard = resource.getrlimit(kind)
        if soft == resource.RLIM_INFINITY or soft > limit:
            resource.setrlimit(kind, (limit, hard))
    found = {}
    try:
        book = CalamineWorkbook.from_filelike(sys.stdin.buffer)
        for name in book.sheet_names:
            sheet = book.get_sheet_by_name(name, load_merged_cells=False)
            if sheet.end:
                max_cells -= (sheet.end[0] + 1) * (sheet.end[1] + 1)
                if max_cells < 0:
                    sys.exit(_TOO_LARGE)
                text = io.StringIO()
                csv.writer(text).writerows(map(_text, row) for row in sheet.iter_rows())
                found[name] = text.getvalue()
    except CalamineError as error:
        sys.exit(_TOO_LARGE if "limit" in str(error) else _DAMAGED)
    json.dump(found, sys.stdout)


def _text(cell: object) -> str:
    if isinstance(cell, timedelta):
        return str(cell.total_seconds())
    if type(cell) is date:  # The library gives a time at midnight as a date.
        return f"{cell} 00:00:00"
    return str(int(cell) if isinstance(cell, float) and cell.is_integer() else cell)


if __name__ == "__main__":
    _convert(*map(int, sys.argv[1:]))
