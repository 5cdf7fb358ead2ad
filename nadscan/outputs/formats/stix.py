"""Write indicators as a STIX 2.1 bundle. Its ids are hashes, so a rerun gives the same bytes."""

import hashlib
import json
import uuid
from collections.abc import Sequence
from typing import Any

from nadscan.core.formatting import iso_time
from nadscan.outputs.exported import Exported


def stix_bundle(indicators: Sequence[Exported]) -> str:
    objects = list(map(_indicator, indicators))
    bundle = {"type": "bundle", "id": _id("bundle", objects)}
    return json.dumps(bundle | ({"objects": objects} if objects else {}), indent=2) + "\n"


def _indicator(one: Exported) -> dict[str, Any]:
    """No value holds a quote or a backslash. Nothing here says which own host was involved."""
    kind = "domain-name" if one.is_domain else "ipv6-addr" if ":" in one.value else "ipv4-addr"
    first, last = iso_time(one.first_us), iso_time(one.last_us)
    return {
        "type": "indicator",
        "spec_version": "2.1",
        "id": _id("indicator", [one.value, first]),
        "created": first,
        "modified": last,
        "name": one.value,
        "description": f"Found by nadscan as {', '.join(one.classes)}, from {first} to {last}.",
        "indicator_types": ["malicious-activity"],
        "pattern": f"[{kind}:value = '{one.value}']",
        "pattern_type": "stix",
        "valid_from": first,
    }


def _id(kind: str, content: object) -> str:
    digest = hashlib.sha256(json.dumps(content).encode()).digest()
    return f"{kind}--{uuid.UUID(bytes=digest[:16], version=4)}"
