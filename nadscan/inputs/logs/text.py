"""A log's text, in blocks of whole lines."""

import io
import json
import re
from collections.abc import Iterator

from nadscan.errors import InputError
from nadscan.inputs.sources import Stream

BLOCK_CHARACTERS = 4 << 20
LONGEST_LINE_CHARACTERS = 1 << 20

# Enough of an IP address to tell a row of traffic from a remark.
ADDRESS = re.compile(r"\d\.\d{1,3}\.\d{1,3}\.\d|::|(?::[\da-fA-F]{1,4}){7}")


def text_blocks(stream: Stream) -> Iterator[str]:
    """Every block but the last ends with a line feed, whatever the file's line endings are."""
    encoding = json.detect_encoding(stream.head)
    text = io.TextIOWrapper(stream, encoding, errors="replace")  # type: ignore[type-var]
    while block := text.read(BLOCK_CHARACTERS):
        rest_of_line = text.readline(LONGEST_LINE_CHARACTERS)
        yield block + rest_of_line
        if len(rest_of_line) == LONGEST_LINE_CHARACTERS:
            raise InputError(f"a line is longer than {LONGEST_LINE_CHARACTERS:,} characters")
