"""Find inputs whose whole content is in another input, such as conn.log.gz beside conn.log."""

from collections.abc import Sequence
from contextlib import suppress
from functools import cache, cmp_to_key
from itertools import pairwise

from nadscan.core.errors import InputError
from nadscan.inputs.sources import Source, open_source

_HEAD_BYTES, _STEP_BYTES = 4096, 1 << 16


def find_duplicates(sources: Sequence[Source]) -> dict[Source, bool]:
    """Find the files that, decompressed, are a copy (True) or a prefix (False) of another file."""
    files = sorted((file for file in sources if file.size_bytes), key=lambda file: file.name)[::-1]
    heads = {source: head for source in files if (head := _head(source))} if files[1:] else {}

    @cache
    def compare(one: Source, other: Source) -> tuple[int, bool]:
        if heads[one] == heads[other]:
            return _compare_whole(one, other)
        return _compare(heads[one], heads[other])

    # Sorted by content, a file comes just before any file that it is a prefix of.
    ordered = sorted(heads, key=cmp_to_key(lambda one, other: compare(one, other)[0]))
    results = {shorter: compare(longer, shorter) for shorter, longer in pairwise(ordered)}
    return {source: order == 0 for source, (order, is_copy) in results.items() if is_copy}


def _head(source: Source) -> bytes:
    with suppress(InputError), open_source(source) as stream:
        return stream.read(_HEAD_BYTES)
    return b""


def _compare(one: bytes, other: bytes) -> tuple[int, bool]:
    """Return their order (-1, 0 or 1), and whether either is a prefix of the other."""
    return (one > other) - (one < other), one.startswith(other) or other.startswith(one)


def _compare_whole(one: Source, other: Source) -> tuple[int, bool]:
    with suppress(InputError), open_source(one) as first, open_source(other) as second:
        while (part := first.read(_STEP_BYTES)) == (counterpart := second.read(_STEP_BYTES)):
            if not part:  # If two have the same content, the damaged one counts as the copy.
                return bool(second.failure) - bool(first.failure), True
        return _compare(part, counterpart)
    return 0, False
