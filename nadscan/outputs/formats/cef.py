"""Write an alert as a line in ArcSight's Common Event Format, version 0."""

from datetime import datetime, timedelta

from nadscan import __version__
from nadscan.core.formatting import to_datetime
from nadscan.incidents.severity import Severity
from nadscan.outputs.alert import Alert

# The format calls 0 to 3 low, 4 to 6 medium, 7 and 8 high, and the rest very high.
_SEVERITIES = {Severity.LOW: 3, Severity.MEDIUM: 5, Severity.HIGH: 8, Severity.CRITICAL: 10}
_DIRECTIONS = {"inbound": 0, "outbound": 1}
# An alert's texts hold no line breaks, which would need escapes too.
_HEADER_ESCAPES = str.maketrans({"\\": r"\\", "|": r"\|"})
_VALUE_ESCAPES = str.maketrans({"\\": r"\\", "=": r"\="})


def cef_line(alert: Alert) -> str:
    name = alert.class_name
    header = ("nadscan", "nadscan", __version__, name, name, str(_SEVERITIES[alert.severity]))
    pairs = (
        f"{key}={str(value).translate(_VALUE_ESCAPES).strip()}"
        for key, value in _extension(alert).items()
        if value is not None
    )
    escaped = (part.translate(_HEADER_ESCAPES) for part in header)
    return f"CEF:0|{'|'.join(escaped)}|{' '.join(pairs)}\n"


def _extension(alert: Alert) -> dict[str, object]:
    return {
        "rt": _milliseconds(alert.timestamp),
        "start": alert.span and _milliseconds(alert.span[0]),
        "end": alert.span and _milliseconds(alert.span[1]),
        "externalId": alert.id,
        **_address(alert.source.ip, "src", "c6a2", "Source IPv6 Address"),
        "shost": alert.source.name,
        "smac": alert.source.mac,
        "spt": alert.source_port,
        **_address(alert.destination.ip, "dst", "c6a3", "Destination IPv6 Address"),
        "dhost": alert.domain,
        "dpt": alert.port,
        "proto": alert.protocol and alert.protocol.upper(),
        "deviceDirection": _DIRECTIONS.get(alert.direction or ""),
        "app": alert.service and alert.service[:31],
        "filePath": alert.file,
        "cnt": alert.flows,
        "act": alert.action,
        **_labelled("cn1", "Risk Score", alert.risk_score),
        **_labelled("cn2", "Revision", alert.revision),
        **_labelled("cs1", "Sources", alert.source.label),
        **_labelled("cs2", "Destinations", alert.destination.label),
        **_labelled("cs3", "ATT&CK Technique", alert.technique and alert.technique.narrowest.id),
        **_labelled("cs4", "Community ID", alert.community_id),
        **_labelled("cs5", "Model", alert.model.name),
        **_labelled("cs6", "Model SHA-256", alert.model.sha256),
        **_labelled("flexString1", "Status", alert.status),
        **_labelled(
            "deviceCustomDate1", "First Seen", alert.first_seen and _milliseconds(alert.first_seen)
        ),
        "msg": alert.message,
    }


def _address(ip: str | None, key: str, ipv6_key: str, label: str) -> dict[str, object]:
    return _labelled(ipv6_key, label, ip) if ip and ":" in ip else {key: ip}


def _labelled(key: str, label: str, value: object) -> dict[str, object]:
    return {f"{key}Label": label, key: value} if value else {}


def _milliseconds(when: datetime) -> int:
    return (when - to_datetime(0)) // timedelta(milliseconds=1)
