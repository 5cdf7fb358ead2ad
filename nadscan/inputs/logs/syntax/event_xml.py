"""Put each Windows event on a line of its own, however its XML was laid out."""

import re
from collections.abc import Iterator

_START = re.compile(r"\s*(<\?xml[^>]*>\s*)?(<Events[^>]*>\s*)?<Event xmlns")
_END = "</Event>"


def is_event_xml(start: str) -> bool:
    return bool(_START.match(start))


def one_event_a_line(pieces: Iterator[str]) -> Iterator[str]:
    held = ""  # It may be the beginning of a closing tag.
    for piece in pieces:
        text = (held + piece.replace("\n", " ")).replace(_END, "\n")
        cut = text.rfind("<", max(len(text) - len(_END), 0))
        text, held = (text, "") if cut < 0 else (text[:cut], text[cut:])
        yield text
    yield held
