"""Read the files given to --indicators: text, tables or JSON, also compressed or in archives."""

import re
from collections.abc import Iterable, Iterator, Sequence
from contextlib import ExitStack
from functools import partial
from itertools import chain
from pathlib import PurePath

import numpy as np
import pyarrow as pa

from nadscan.core.errors import InputError, UsageError
from nadscan.engine.workers import LOCAL, map_ahead
from nadscan.inputs.accounting import InputReport
from nadscan.inputs.archives import unpack_archives
from nadscan.inputs.indicators import documents
from nadscan.inputs.indicators.lines import Part, find_header, has_defanged_entry, parse_part
from nadscan.inputs.indicators.matching import IndicatorList, Unused
from nadscan.inputs.indicators.values import Values
from nadscan.inputs.logs.syntax.text import Block, decode
from nadscan.inputs.sources import Source, Stream, find_sources, open_source

_HEAD_CHARACTERS, _BLOCK_CHARACTERS, _BLOCK_VALUES = 20_000, 1 << 20, 50_000


def read_lists(paths: Sequence[str]) -> list[IndicatorList]:
    """Refuse a list with no usable line, as the scan would wrongly look free of matches."""
    found = []
    for path in paths:
        with ExitStack() as cleanup:
            own = list(map(_read_source, unpack_archives(find_sources([path]), LOCAL, cleanup)))
        if not any(one.size for one in own) and any(one.unused.total for one in own):
            causes = "; ".join(str(one.unused) for one in own if one.unused.total)
            raise UsageError(f"--indicators {path}: it has no address or domain. {causes}")
        found += own
    return found


def _read_source(source: Source | InputReport) -> IndicatorList:
    try:
        if isinstance(source, InputReport):
            raise InputError("; ".join(source.problems))
        with open_source(source) as stream:
            found = _read(PurePath(source.name).name, stream)
            if stream.failure:
                raise InputError(stream.failure)
            return found
    except InputError as error:
        raise UsageError(f"--indicators {source.name}: {error}") from None


def _read(name: str, stream: Stream) -> IndicatorList:
    pieces = decode(stream)
    start = next(pieces, "")
    if "\0" in start or re.match(r"(?i)%PDF|\s*<(!doctype|html|\?xml)", start):
        raise InputError("it is not plain text. Copy its addresses and domains into a text file")
    if documents.is_document(start):
        unit, columns, parts = "value", None, list(_document_parts(chain([start], pieces)))
    else:
        columns, header_line = find_header(*Block(1, start[:_HEAD_CHARACTERS]).lines())
        unit, parts = "line", list(_line_parts(chain([start], pieces), header_line))
    skips_prose = not columns and any(map(has_defanged_entry, parts))
    values, unused = list[Values](), Unused(unit)
    for found, (texts, numbers) in map_ahead(partial(parse_part, columns, skips_prose), parts):
        values += found
        unused = unused.plus(texts, numbers)
    return IndicatorList.of(name, values, unused)


def _line_parts(pieces: Iterable[str], header_line: int) -> Iterator[Part]:
    line, rest = 1, ""
    for piece in chain(pieces, ["\n"]):
        for at in range(0, len(piece), _BLOCK_CHARACTERS):
            text, ending, rest = (rest + piece[at : at + _BLOCK_CHARACTERS]).rpartition("\n")
            if len(rest) > 16 * _BLOCK_CHARACTERS:
                raise InputError(f"line {line:,} does not end within 16 MB")
            texts, numbers = Block(line, text).lines()
            first = int(numbers.searchsorted(header_line, "right"))
            yield texts[first:], numbers[first:]
            line += text.count("\n") + len(ending)


def _document_parts(pieces: Iterable[str]) -> Iterator[Part]:
    try:
        values = documents.values_in("".join(pieces))
    except (ValueError, TypeError, RecursionError) as error:
        raise InputError(f"it begins as JSON, but cannot be read: {error}") from None
    for first in range(0, len(values), _BLOCK_VALUES):
        own = [one.encode(errors="replace") for one in values[first : first + _BLOCK_VALUES]]
        yield pa.array(own, pa.string()), np.arange(len(own)) + first + 1
