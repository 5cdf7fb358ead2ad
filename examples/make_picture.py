"""Draw what `nadscan scan examples/capture.pcap` prints, for the README.

Usage, from the repository's root: python examples/make_picture.py [OUT.svg]
"""

import io
import re
import sys
from pathlib import Path

from rich.console import Console
from rich.text import Text

import nadscan
from nadscan.outputs.options import Format, TableOptions
from nadscan.outputs.render import render

WIDTH, CAPTURE = 100, "examples/capture.pcap"


def main(path="docs/example.svg"):
    printed = render(nadscan.scan(CAPTURE).result, Format.TABLE, TableOptions(WIDTH, colour=True))
    console = Console(file=io.StringIO(), record=True, width=WIDTH)
    console.print(Text.from_ansi(printed.rstrip()))
    picture = console.export_svg(title=f"nadscan scan {CAPTURE}", unique_id="report")
    # Without its web fonts, the picture loads nothing.
    picture = re.sub(r"@font-face \{.*?\}", "", picture, flags=re.DOTALL)
    Path(path).write_text(picture, encoding="utf-8")


if __name__ == "__main__":
    main(*sys.argv[1:])
