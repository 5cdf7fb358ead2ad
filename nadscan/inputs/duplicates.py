"""Inputs whose content is all in another, as that of conn.log.gz is in conn.log."""

from collections.abc import Sequence
from contextlib import suppress
from functools import cache, cmp_to_key
from itertools import pairwise

from nadscan.core.errors import InputError
from nadscan.inputs.sources import Source, open_source

_HEAD_BYTES, _STEP_BYTES = 4096, 1 << 16


def find_duplicates(sources: Sequence[Source]) -> dict[Source, bool]:
    """The files that, unpacked, are another or the beginning of one, and whether they are all."""
    files = sorted((one for one in sources if one.size_bytes), key=lambda one: one.path)[::-1]
    heads = {source: head for source in files if (head := _head(source))} if files[1:] else {}

    @cache
    def compare(one: Source, other: Source) -> tuple[int, bool]:
        if heads[one] == heads[other]:
            return _compare_whole(one, other)
        return _compare(heads[one], heads[other])

    # In the order of their content, a file comes just before any that begins with it.
    ordered = sorted(heads, key=cmp_to_key(lambda one, other: compare(one, other)[0]))
    answers = {shorter: compare(longer, shorter) for shorter, longer in pairwise(ordered)}
    return {source: order == 0 for source, (order, is_copy) in answers.items() if is_copy}


def _head(source: Source) -> bytes:
    with suppress(InputError), open_source(source) as stream:
        return stream.read(_HEAD_BYTES)
    return b""


def _compare(one: bytes, other: bytes) -> tuple[int, bool]:
    """Their order, and whether one is the beginning of the other."""
    return (one > other) - (one < other), one.startswith(other) or other.startswith(one)


def _compare_whole(one: Source, other: Source) -> tuple[int, bool]:
    with suppress(InputError), open_source(one) as first, open_source(other) as second:
        while (part := first.read(_STEP_BYTES)) == (counterpart := second.read(_STEP_BYTES)):
            if not part:  # Of two with the same content, a damaged one is the copy.
                return bool(second.failure) - bool(first.failure), True
        return _compare(part, counterpart)
    return 0, False
