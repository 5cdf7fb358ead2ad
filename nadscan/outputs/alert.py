"""An incident in plain values: what the Python API gives, and what the formats are written from."""

import time
from dataclasses import dataclass, field
from datetime import datetime
from typing import NamedTuple

from nadscan.core.addresses import address_text, packed_addresses
from nadscan.core.flow import NO_PORT, State, is_dated, is_icmp
from nadscan.core.formatting import printable, to_datetime
from nadscan.core.protocols import NO_PROTOCOL, protocol_name
from nadscan.features.descriptions import describe_feature
from nadscan.incidents.activity import Activity
from nadscan.incidents.endpoints import Role, common_network, describe_hosts, only_address
from nadscan.incidents.incident import Incident, RowIncident
from nadscan.incidents.severity import Severity
from nadscan.incidents.tally import Tally
from nadscan.incidents.techniques import Technique
from nadscan.model.file import LoadedModel
from nadscan.outputs.wireshark import community_ids, wireshark_filter
from nadscan.pipeline.result import ScanResult

_SAMPLE_SIZE = 20
_MAX_TEXT = 200  # With this, no line reaches the 8 kB at which collectors cut it.

# Elastic's bands of risk, from which it would derive the same severities.
_RISKS = {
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
    ip: str | None = None  # If there is exactly one, and it is not possibly a bystander.
    network: str | None = None  # The smallest that holds several, up to 16 bits wide.
    sample: tuple[str, ...] = ()  # The busiest first.
    label: str = ""  # The address, or else the network, or else their number.
    is_estimate: bool = False  # There were too many to keep, so `sample` is of some only.
    role: Role | None = None  # Of the source. Only an attacker is safe to block.


class Reason(NamedTuple):
    feature: str
    value: float
    weight: float
    text: str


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
    """Its texts are printable, whatever the input held. What is unknown is None or empty."""

    id: str
    class_name: str
    severity: Severity
    start: datetime
    end: datetime | None = None
    # For an input without dates, whose `start` and `end` are in 1970: when it was last changed.
    input_time: datetime | None = field(default=None, repr=False)
    message: str
    evidence: str = field(repr=False)
    score: float  # The model's highest for any of the flows, from 0 to 1.
    flows: int
    model: ModelIdentity = field(repr=False)
    source: Hosts = field(default=Hosts(), repr=False)
    destination: Hosts = field(default=Hosts(), repr=False)
    direction: str | None = None
    protocol_number: int | None = field(default=None, repr=False)  # If all flows have the same.
    port: int | None = None  # The destination's, if all flows have the same.
    source_port: int | None = field(default=None, repr=False)  # Likewise, as of reflectors.
    ports: int | None = field(default=None, repr=False)
    open_ports: tuple[int, ...] = field(default=(), repr=False)
    technique: Technique | None = field(default=None, repr=False)
    reasons: tuple[Reason, ...] = field(default=(), repr=False)
    top_flows: tuple[Flow, ...] = field(default=(), repr=False)
    wireshark_filter: str | None = field(default=None, repr=False)
    zeek_uids: tuple[str, ...] = field(default=(), repr=False)
    # Of KDD rows, which have no addresses or times. Their `start` is when the file last changed.
    file: str | None = field(default=None, repr=False)
    service: str | None = field(default=None, repr=False)
    rows: tuple[int, ...] = field(default=(), repr=False)
    # Of a live scan: how often this id was reported before, whether this report is no more severe
    # than the last, and whether the incident is now taken back.
    revision: int = field(default=0, repr=False)
    is_repeat: bool = field(default=False, repr=False)
    is_withdrawn: bool = field(default=False, repr=False)

    @property
    def timestamp(self) -> datetime:
        """When a SIEM should file it."""
        return self.input_time or self.start

    @property
    def span(self) -> tuple[datetime, datetime] | None:
        """Its start and its end, if the input gives their dates."""
        return (self.start, self.end) if self.end and not self.input_time else None

    @property
    def offset_s(self) -> float | None:
        """Its start by the input's own clock, if that gives no date."""
        return self.start.timestamp() if self.input_time else None

    @property
    def risk_score(self) -> int:
        """From 1 to 99. The severity gives the band, and the model's score the place in it."""
        least, most = _RISKS[self.severity]
        return round(least + (most - least) * self.score)

    @property
    def protocol(self) -> str | None:
        return None if self.protocol_number is None else protocol_name(self.protocol_number)

    @property
    def action(self) -> str | None:
        """What a live scan does to its earlier report."""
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
    changed_us = max((one.modified_us for one in result.inputs.reports if one.used), default=0)
    found = [to_alert(one, result.model, changed_us) for one in result.incidents]
    return found + [_of_rows(one, result.model) for one in result.row_incidents]


def to_alert(incident: Incident, model: LoadedModel, changed_us: int | None = None) -> Alert:
    """`changed_us` is when the input last changed, which for a live one is now."""
    changed_us = changed_us or time.time_ns() // 1000
    activity, name = incident.activity, _text(incident.class_name)
    source = _hosts(activity.tallies["sources"], incident.source_role)
    destination = _hosts(activity.tallies["targets"])
    protocol, *other_protocols = activity.tallies["protocols"].values.tolist()
    ports, taken_back = activity.tallies["ports"], "withdrawn: " * incident.is_withdrawn
    return Alert(
        id=incident.id,
        class_name=name,
        severity=incident.severity,
        start=to_datetime(activity.first_us),
        end=to_datetime(activity.last_us),
        input_time=None if is_dated(activity.first_us) else to_datetime(changed_us),
        message=f"{taken_back}{name} from {source.label} to {destination.label}: "
        + incident.evidence,
        evidence=incident.evidence,
        score=round(activity.score, 4),
        flows=incident.flows,
        model=_identity(model),
        source=source,
        destination=destination,
        direction=activity.direction.value,
        protocol_number=None if other_protocols or protocol == NO_PROTOCOL else protocol,
        port=None if other_protocols else _only_port(activity, "dst"),
        source_port=None if other_protocols else _only_port(activity, "src"),
        ports=len(ports),
        open_ports=tuple(activity.tallies["open_ports"].values[:_SAMPLE_SIZE].tolist()),
        technique=incident.technique,
        reasons=tuple(
            Reason(
                _text(feature),
                round(value, 4),
                round(weight, 2),
                _text(describe_feature(feature, value)),
            )
            for feature, value, weight in incident.reasons
        ),
        top_flows=top_flows(activity),
        wireshark_filter=wireshark_filter(incident),
        zeek_uids=incident.uids,
        revision=incident.revision,
        is_repeat=incident.is_repeat,
        is_withdrawn=incident.is_withdrawn,
    )


def _of_rows(incident: RowIncident, model: LoadedModel) -> Alert:
    name, service = _text(incident.class_name), incident.service and _text(incident.service)
    return Alert(
        id=incident.id,
        class_name=name,
        severity=incident.severity,
        start=to_datetime(incident.time_us),
        message=f"{name} on the service {service or 'unknown'}: {incident.evidence}",
        evidence=incident.evidence,
        score=round(incident.score, 4),
        flows=incident.flows,
        model=_identity(model),
        file=_text(incident.file),
        service=service,
        rows=tuple(incident.rows.tolist()),
    )


def top_flows(activity: Activity) -> tuple[Flow, ...]:
    """Of those that the model itself flagged, the highest scores first."""
    scores = activity.top_members["score"]
    flows = activity.top_flows[scores > 0]
    sources, targets = (packed_addresses(flows, side).tolist() for side in ("src", "dst"))
    return tuple(
        Flow(
            to_datetime(flow["start_us"]),
            protocol_name(int(flow["protocol"])),
            address_text(source),
            None if icmp or flow["src_port"] == NO_PORT else int(flow["src_port"]),
            address_text(target),
            None if icmp or flow["dst_port"] == NO_PORT else int(flow["dst_port"]),
            State(flow["state"]).name if flow["state"] else None,
            round(float(score), 2),
            community_id,
        )
        for flow, source, target, icmp, score, community_id in zip(
            flows, sources, targets, is_icmp(flows), scores, community_ids(flows), strict=False
        )
    )


def _only_port(activity: Activity, side: str) -> int | None:
    return int(ports[0]) if len(ports := activity.ports(side)) == 1 else None


def _hosts(tally: Tally, role: Role | None = None) -> Hosts:
    sample = tuple(map(address_text, tally.commonest(_SAMPLE_SIZE).tolist()))
    ip = only_address(tally) if role in (None, Role.ATTACKER) else None
    network, label = common_network(tally), describe_hosts(tally, role)
    return Hosts(len(tally), ip, network, sample, label, tally.is_estimate, role)


def _identity(named: LoadedModel) -> ModelIdentity:
    model = named.model
    return ModelIdentity(
        _text(named.name), named.sha256, *map(_text, (model.dataset, model.algorithm))
    )


def _text(text: str) -> str:
    """A name from an input, a model file or the command line. A long one keeps its end."""
    shown = printable(text[-_MAX_TEXT:]).encode()
    is_cut = len(text) > _MAX_TEXT or len(shown) > _MAX_TEXT
    return "..." * is_cut + shown[-_MAX_TEXT:].decode(errors="ignore")
