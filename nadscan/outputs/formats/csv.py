"""Write alerts as CSV rows for a spreadsheet, or as a pandas frame."""

import csv
import io
import re
from collections.abc import Callable, Sequence
from datetime import datetime
from typing import TYPE_CHECKING

from nadscan.core.formatting import iso_datetime
from nadscan.incidents.endpoints import Role
from nadscan.outputs.alert import Alert, Hosts

if TYPE_CHECKING:
    import pandas as pd

_TEXT, _INTEGER, _TIME = "string", "Int64", "datetime64[us, UTC]"
_COLUMNS: dict[str, tuple[str, Callable[[Alert], object]]] = {
    "start": (_TIME, lambda alert: alert.start),
    "end": (_TIME, lambda alert: alert.end),
    "severity": (_TEXT, lambda alert: alert.severity.value),
    "class": (_TEXT, lambda alert: alert.class_name),
    "source": (_TEXT, lambda alert: _attacker(alert.source)),
    "sources": (_INTEGER, lambda alert: alert.source.total or None),
    "destination": (_TEXT, lambda alert: alert.destination.ip or alert.destination.network),
    "destinations": (_INTEGER, lambda alert: alert.destination.total or None),
    "protocol": (_TEXT, lambda alert: alert.protocol),
    "port": (_INTEGER, lambda alert: alert.port),
    "ports": (_INTEGER, lambda alert: alert.ports),
    "direction": (_TEXT, lambda alert: alert.direction),
    "flows": (_INTEGER, lambda alert: alert.flows),
    "evidence": (_TEXT, lambda alert: alert.evidence),
    "why": (_TEXT, lambda alert: "; ".join(reason.text for reason in alert.reasons) or None),
    "risk_score": (_INTEGER, lambda alert: alert.risk_score),
    "score": ("float64", lambda alert: alert.score),
    "technique": (_TEXT, lambda alert: alert.technique and alert.technique.narrowest.id),
    "community_id": (_TEXT, lambda alert: alert.community_id),
    "wireshark_filter": (_TEXT, lambda alert: alert.wireshark_filter),
    "zeek_uids": (_TEXT, lambda alert: " ".join(alert.zeek_uids) or None),
    "file": (_TEXT, lambda alert: alert.file),
    "service": (_TEXT, lambda alert: alert.service),
    "rows": (_TEXT, lambda alert: " ".join(map(str, alert.rows)) or None),
    "model": (_TEXT, lambda alert: alert.model.name),
    "id": (_TEXT, lambda alert: alert.id),
    "revision": (_INTEGER, lambda alert: alert.revision),
    "withdrawn": ("bool", lambda alert: alert.is_withdrawn),
    "domain": (_TEXT, lambda alert: alert.domain),
    "status": (_TEXT, lambda alert: alert.status),
    "first_seen": (_TIME, lambda alert: alert.first_seen),
}
CSV_HEADER = ",".join(_COLUMNS) + "\n"

# This also matches after a separator: a spreadsheet that expects semicolons splits despite quotes.
_BEFORE_FORMULA = re.compile(r'(?:^|(?<=[;,]))(?=[\s"]*[=+@-])')


def csv_line(alert: Alert) -> str:
    line = io.StringIO()
    cells = (_cell(get(alert)) for _, get in _COLUMNS.values())
    csv.writer(line, lineterminator="\n").writerow(cells)
    return line.getvalue()


def _attacker(source: Hosts) -> str | None:
    return source.ip or source.network if source.role is Role.ATTACKER else None


def _cell(value: object) -> object:
    if isinstance(value, str):
        return _BEFORE_FORMULA.sub("'", value)
    if isinstance(value, datetime):
        return iso_datetime(value)
    return str(value).lower() if isinstance(value, bool) else value


def alerts_to_frame(alerts: Sequence[Alert]) -> "pd.DataFrame":
    import pandas as pd

    return pd.DataFrame(
        {name: pd.Series(map(get, alerts), dtype=dtype) for name, (dtype, get) in _COLUMNS.items()}
    )
