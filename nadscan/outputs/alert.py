"""Convert incidents to alerts: the plain values that the Python API and the formats use."""

import time
from dataclasses import dataclass
from datetime import datetime
from typing import NamedTuple

from nadscan.core.addresses import address_text, packed_addresses
from nadscan.core.flow import NO_PORT, State, is_dated
from nadscan.core.formatting import printable, to_datetime
from nadscan.core.protocols import ICMP, ICMPV6, NO_PROTOCOL, protocol_name
from nadscan.incidents.activity import Activity
from nadscan.incidents.endpoints import Role, common_network, describe_sources, only_address
from nadscan.incidents.incident import Incident, Reason, RowIncident
from nadscan.incidents.severity import Severity
from nadscan.incidents.tally import Tally
from nadscan.incidents.techniques import Technique
from nadscan.incidents.zones import Direction
from nadscan.inputs.owners import Owner
from nadscan.model.file import LoadedModel
from nadscan.outputs.wireshark import community_id, wireshark_filter
from nadscan.pipeline.result import ScanResult

_MAX_SAMPLE = 20
_MAX_TEXT = 200  # This keeps every line below the 8 kB at which log collectors truncate it.

# These are Elastic's risk bands, so it derives the same severities from the scores.
_RISK_BANDS = {
    Severity.LOW: (1, 21),
    Severity.MEDIUM: (22, 47),
    Severity.HIGH: (48, 73),
    Severity.CRITICAL: (74, 99),
}


class ModelIdentity(NamedTuple):
    name: str
    sha256: str
    dataset: str
    algorithm: str


class Hosts(NamedTuple):
    total: int = 0
    ip: str | None = None  # Set if there is exactly one host, and it cannot be a bystander.
    network: str | None = None  # The smallest network that holds several hosts, up to 16 bits wide.
    sample: tuple[str, ...] = ()  # The busiest hosts come first.
    label: str = ""  # The address, or else the network, or else the number of hosts.
    is_estimate: bool = False  # There were too many hosts to keep, so `sample` is from a subset.
    role: Role | None = None  # Set for the source only. Only an attacker is safe to block.
    name: str | None = None  # This and the next are those of the one own host at fault.
    mac: str | None = None
    owner: Owner | None = None  # With a database of autonomous systems, for the outside end.


_NO_HOSTS = Hosts()


class Flow(NamedTuple):
    start: datetime
    protocol: str
    src_ip: str
    src_port: int | None
    dst_ip: str
    dst_port: int | None
    state: str | None
    score: float
    community_id: str | None

    @property
    def endpoints(self) -> str:
        sides = ((self.src_ip, self.src_port), (self.dst_ip, self.dst_port))
        return " -> ".join(
            ip if port is None else f"[{ip}]:{port}" if ":" in ip else f"{ip}:{port}"
            for ip, port in sides
        )


@dataclass(frozen=True, kw_only=True)
class Alert:
    """An incident. Text is printable, whatever the input held. Unknown values are None or empty."""

    id: str
    class_name: str
    severity: Severity
    start: datetime
    end: datetime | None = None
    # The input's modification time, if it has no dates. `start` and `end` are then in 1970.
    input_time: datetime | None = None
    message: str
    evidence: str
    score: float  # The highest score of any of the flows, from 0 to 1.
    flows: int
    model: ModelIdentity  # The scan's, even if only rules found this incident.
    is_by_model: bool = True  # The model flagged some of its flows.
    source: Hosts = _NO_HOSTS
    destination: Hosts = _NO_HOSTS
    names: tuple[str, ...] = ()  # The destinations' commonest.
    domain: str | None = None  # Their name, if they have only one.
    direction: str | None = None
    protocol_number: int | None = None  # Set if all flows share it.
    port: int | None = None  # The destination port, if all flows share it.
    source_port: int | None = None  # Likewise, as with reflectors.
    ports: int | None = None
    open_ports: tuple[int, ...] = ()
    technique: Technique | None = None
    reasons: tuple[Reason, ...] = ()
    top_flows: tuple[Flow, ...] = ()
    wireshark_filter: str | None = None
    zeek_uids: tuple[str, ...] = ()
    # These describe KDD rows, which have no addresses or times. `start` is then the file's mtime.
    file: str | None = None
    service: str | None = None
    rows: tuple[int, ...] = ()
    # These describe a live scan: how often this id was reported before, whether this report has no
    # news since the last, and whether the incident is now withdrawn.
    revision: int = 0
    is_repeat: bool = False
    is_withdrawn: bool = False
    # With a state file: "new", "ongoing" or "returning", and when this attacker or victim first had
    # such an incident.
    status: str | None = None
    first_seen: datetime | None = None

    def __repr__(self) -> str:
        return f"Alert(id={self.id!r}, severity='{self.severity}', message={self.message!r})"

    @property
    def technique_id(self) -> str | None:
        return self.technique and self.technique.narrowest.id

    @property
    def timestamp(self) -> datetime:
        """The time under which a SIEM should index the alert."""
        return self.input_time or self.start

    @property
    def span(self) -> tuple[datetime, datetime] | None:
        """The start and the end, if the input has dates."""
        return (self.start, self.end) if self.end and not self.input_time else None

    @property
    def offset_s(self) -> float | None:
        """The start in seconds on the input's own clock, if the input has no dates."""
        return self.start.timestamp() if self.input_time else None

    @property
    def risk_score(self) -> int:
        """A score from 1 to 99. Severity sets the band, and the model's score the value in it."""
        low, high = _RISK_BANDS[self.severity]
        return round(low + (high - low) * self.score)

    @property
    def protocol(self) -> str | None:
        return None if self.protocol_number is None else protocol_name(self.protocol_number)

    @property
    def action(self) -> str | None:
        """How this alert changes a live scan's earlier report of the same incident."""
        return "withdrawn" if self.is_withdrawn else "updated" if self.revision else None

    @property
    def only_flow(self) -> Flow | None:
        return self.top_flows[0] if self.flows == 1 and self.top_flows else None

    @property
    def community_id(self) -> str | None:
        return self.only_flow.community_id if self.only_flow else None


def to_alerts(result: ScanResult) -> list[Alert]:
    if not result.model:
        return []
    modified_us = max((r.modified_us for r in result.inputs.reports if r.used), default=0)
    alerts = [to_alert(incident, result.model, modified_us) for incident in result.incidents]
    return alerts + [_row_alert(incident, result.model) for incident in result.row_incidents]


def to_alert(incident: Incident, model: LoadedModel, modified_us: int | None = None) -> Alert:
    """`modified_us` is the input's modification time. It defaults to now, for a live input."""
    modified_us = modified_us or time.time_ns() // 1000
    activity, name = incident.activity, _sanitise(incident.class_name)
    role, targets = incident.source_role, incident.known_targets
    source = _hosts(activity.tallies["sources"], describe_sources(activity, role), role)
    destination = _hosts(targets, incident.target_label)
    if machine := incident.machine:
        source = source._replace(name=machine.name, mac=machine.hardware)
    if activity.direction is Direction.INBOUND:
        source = source._replace(owner=incident.owner)
    else:
        destination = destination._replace(owner=incident.owner)
    protocol, *other_protocols = activity.tallies["protocols"].values.tolist()
    evidence = incident.full_evidence
    open_ports = activity.tallies["open_ports"].values[:_MAX_SAMPLE].tolist()
    ports, prefix = activity.tallies["ports"], "withdrawn: " * incident.is_withdrawn
    return Alert(
        id=incident.id,
        class_name=name,
        severity=incident.severity,
        start=to_datetime(activity.first_us),
        end=to_datetime(activity.last_us),
        input_time=None if is_dated(activity.first_us) else to_datetime(modified_us),
        message=f"{prefix}{name} from {source.label} to {destination.label}: {evidence}",
        evidence=evidence,
        score=round(activity.score, 4),
        flows=incident.flows,
        model=_model_identity(model),
        is_by_model=bool(activity.count("predicted")),
        source=source,
        destination=destination,
        names=incident.names,
        domain=next(iter(incident.names), None) if activity.count("names") == 1 else None,
        direction=activity.direction.value,
        protocol_number=None if other_protocols or protocol == NO_PROTOCOL else protocol,
        port=None if other_protocols else _only_port(activity, "dst"),
        source_port=None if other_protocols else _only_port(activity, "src"),
        ports=len(ports),
        open_ports=tuple(open_ports) if incident.kind.port_side == "dst" else (),
        technique=incident.technique,
        reasons=tuple(_reason(*reason) for reason in incident.reasons),
        top_flows=top_flows(activity),
        wireshark_filter=wireshark_filter(incident),
        zeek_uids=incident.uids,
        revision=incident.revision,
        is_repeat=incident.is_repeat,
        is_withdrawn=incident.is_withdrawn,
        status=incident.status and incident.status.value,
        first_seen=None if incident.first_seen_us is None else to_datetime(incident.first_seen_us),
    )


def _row_alert(incident: RowIncident, model: LoadedModel) -> Alert:
    name, service = _sanitise(incident.class_name), incident.service and _sanitise(incident.service)
    return Alert(
        id=incident.id,
        class_name=name,
        severity=incident.severity,
        start=to_datetime(incident.time_us),
        message=f"{name}{f' on the service {service}' * bool(service)}: {incident.evidence}",
        evidence=incident.evidence,
        score=round(incident.score, 4),
        flows=incident.flows,
        model=_model_identity(model),
        file=_sanitise(incident.file),
        service=service,
        rows=tuple(incident.rows.tolist()),
    )


def top_flows(activity: Activity) -> tuple[Flow, ...]:
    """Return the top flows that the model itself flagged, with the highest score first."""
    scores = activity.top_members["score"]
    flows = activity.top_flows.compress(scores > 0)
    sources, targets = (packed_addresses(flows, side).tolist() for side in ("src", "dst"))
    names = ("start_us", "protocol", "src_port", "dst_port", "state")
    rows = zip(sources, targets, *(flows[n].tolist() for n in names), scores.tolist(), strict=False)
    return tuple(
        Flow(
            to_datetime(start_us),
            protocol_name(protocol),
            address_text(source),
            None if protocol in (ICMP, ICMPV6) or src_port == NO_PORT else src_port,
            address_text(target),
            None if protocol in (ICMP, ICMPV6) or dst_port == NO_PORT else dst_port,
            State(state).name if state else None,
            round(score, 2),
            community_id(protocol, (source, src_port), (target, dst_port)),
        )
        for source, target, start_us, protocol, src_port, dst_port, state, score in rows
    )


def _reason(feature: str, value: float, weight: float, text: str) -> Reason:
    return Reason(_sanitise(feature), round(value, 4), round(weight, 2), _sanitise(text))


def _only_port(activity: Activity, side: str) -> int | None:
    return int(ports[0]) if len(ports := activity.ports(side)) == 1 else None


def _hosts(tally: Tally, label: str, role: Role | None = None) -> Hosts:
    if not tally:
        return Hosts(label=label)
    sample = tuple(map(address_text, tally.commonest(_MAX_SAMPLE).tolist()))
    ip = only_address(tally) if role in (None, Role.ATTACKER) else None
    return Hosts(len(tally), ip, common_network(tally), sample, label, tally.is_estimate, role)


def _model_identity(loaded: LoadedModel) -> ModelIdentity:
    dataset, algorithm = _sanitise(loaded.model.dataset), _sanitise(loaded.model.algorithm)
    return ModelIdentity(_sanitise(loaded.name), loaded.sha256, dataset, algorithm)


def _sanitise(text: str) -> str:
    """Make a name from an input, model or argument printable. Keep only the end of a long one."""
    shown = printable(text[-_MAX_TEXT:]).encode()
    is_cut = len(text) > _MAX_TEXT or len(shown) > _MAX_TEXT
    return "..." * is_cut + shown[-_MAX_TEXT:].decode(errors="ignore")
