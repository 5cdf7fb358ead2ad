"""Write an alert as a line in ArcSight's Common Event Format, version 0."""

from collections.abc import Iterator
from datetime import datetime, timedelta

from nadscan import __version__
from nadscan.core.formatting import to_datetime
from nadscan.incidents.severity import Severity
from nadscan.outputs.alert import Alert
from nadscan.outputs.formats.fields import values_for

# The format calls 0 to 3 low, 4 to 6 medium, 7 and 8 high, and the rest very high.
_SEVERITIES = {Severity.LOW: 3, Severity.MEDIUM: 5, Severity.HIGH: 8, Severity.CRITICAL: 10}
_IPV6_KEYS = {"src": "c6a2 Source IPv6 Address", "dst": "c6a3 Destination IPv6 Address"}
# An alert's texts hold no line breaks, which would need escapes too.
_HEADER_ESCAPES = str.maketrans({"\\": r"\\", "|": r"\|"})
_VALUE_ESCAPES = str.maketrans({"\\": r"\\", "=": r"\="})


def cef_line(alert: Alert) -> str:
    name = alert.class_name
    header = ("nadscan", "nadscan", __version__, name, name, str(_SEVERITIES[alert.severity]))
    pairs = sorted(_extension(alert), key=lambda pair: pair[0] == "msg")  # The longest goes last.
    texts = (f"{key}={str(value).translate(_VALUE_ESCAPES).strip()}" for key, value in pairs)
    escaped = (part.translate(_HEADER_ESCAPES) for part in header)
    return f"CEF:0|{'|'.join(escaped)}|{' '.join(texts)}\n"


def _extension(alert: Alert) -> Iterator[tuple[str, object]]:
    for name, value in values_for("cef", alert).items():
        is_ipv6 = name in _IPV6_KEYS and ":" in (value or "")
        key, _, label = (_IPV6_KEYS[name] if is_ipv6 else name).partition(" ")
        if isinstance(value, datetime):
            value = (value - to_datetime(0)) // timedelta(milliseconds=1)
        if label and value:
            yield from ((f"{key}Label", label), (key, value))
        elif not label and value is not None:
            yield key, value
