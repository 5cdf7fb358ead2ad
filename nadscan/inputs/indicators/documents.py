"""Take the values out of a STIX 2.1 bundle, a MISP event or other JSON."""

import json
import re
from collections.abc import Iterator
from functools import lru_cache
from typing import Any

from nadscan.inputs.indicators.lines import NOTE, TITLE, is_other_type

_START = re.compile(r'\s*(\{\s*["}]|\[\s*["{\]])')
_COMPARISON = re.compile(
    r"([\w-]+:[^\s=!<>]+)\s*(=|ISSUBSET\b|IN\b)\s*(\([^)]*\)|'(?:[^'\\]|\\.)*')"
)
_NETWORK_PATH = re.compile(
    r"(ipv[46]-addr|domain-name|url):(resolves_to_refs\S*\.)?value|network-traffic:\w+_ref\.value"
)
_LITERAL = re.compile(r"'((?:[^'\\]|\\.)*)'")
_STIX_OBSERVABLES = ("ipv4-addr", "ipv6-addr", "domain-name", "url")
_MISP_TYPES = re.compile(r"ip-(src|dst)(\|port)?|domain(\|ip)?|hostname(\|port)?|url|uri")
_CONTEXT_KEY = re.compile(r"(?i)galaxy|tags?$|related|.*reference")


def is_document(start: str) -> bool:
    return bool(_START.match(start))


def values_in(text: str) -> list[str]:
    """The text may hold several documents, as with one on each line. Raises ValueError."""
    decoder, at, found = json.JSONDecoder(), 0, list[str]()
    while start := re.compile(r"\S").search(text, at):
        document, at = decoder.raw_decode(text, start.start())
        found += _values(document)
    # An empty list or bundle is valid. Other JSON without values may be a server's error message.
    return found if found or re.search(r'\[\s*\]|"bundle"', text) else [NOTE + text[:100].strip()]


def _values(node: Any) -> Iterator[str]:
    if isinstance(node, str):
        yield node
    elif isinstance(node, list):
        for item in node:
            yield from _values(item)
    elif isinstance(node, dict):
        is_stix = "--" in str(node.get("id")) or isinstance(node.get("objects"), list)
        yield from _of_stix(node) if is_stix else _of_object(node)


def _of_stix(node: dict[str, Any]) -> Iterator[str]:
    """Expired indicators are kept, as they may match old traffic."""
    if node.get("type", "bundle") == "bundle":  # TAXII's envelope has no type.
        objects = [one for one in node.get("objects", []) if isinstance(one, dict)]
        # If there are indicators, the observables are only context, and may be a victim's.
        yield from _values([one for one in objects if one.get("type") == "indicator"] or objects)
    elif node.get("type") in _STIX_OBSERVABLES:
        yield str(node.get("value"))
    elif node.get("revoked"):
        yield f"{NOTE}revoked: {node.get('pattern')}"
    elif node.get("type") == "indicator":
        pattern = str(node.get("pattern"))
        found = [
            value
            for path, _, literals in _COMPARISON.findall(pattern)
            if _NETWORK_PATH.fullmatch(path) and node.get("pattern_type", "stix") == "stix"
            for value in _LITERAL.findall(literals)
        ]
        yield from found or [NOTE + pattern]


def _of_object(node: dict[str, Any]) -> Iterator[str]:
    if "to_ids" in node or {"category", "type", "value"} <= node.keys():
        yield from _of_misp(node)
        return
    own = {key: one for key, one in node.items() if not _CONTEXT_KEY.match(key)}
    found = [one for key, one in own.items() if isinstance(one, str) and _holds_values(key)]
    prefix = NOTE * is_other_type(str(node.get("type")))
    yield from (prefix + one for one in found)
    if not found:
        yield from _values([one for one in own.values() if isinstance(one, dict | list)])


@lru_cache(maxsize=1 << 10)
def _holds_values(key: str) -> bool:
    return key != "name" and bool(TITLE.match(key))


def _of_misp(attribute: dict[str, Any]) -> Iterator[str]:
    """MISP clears `to_ids` on what is only context, such as a harmless site that malware visits."""
    kind, value = str(attribute.get("type")), str(attribute.get("value"))
    if not _MISP_TYPES.fullmatch(kind):
        yield f"{NOTE}{kind}: {value}"
    elif attribute.get("deleted") or attribute.get("to_ids") in (False, "0"):
        yield f"{NOTE}not for detection: {value}"
    else:
        yield from value.split("|")[: 1 if kind.endswith("port") else 2]
