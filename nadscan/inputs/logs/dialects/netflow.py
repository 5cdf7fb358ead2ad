"""Read NetFlow and IPFIX records, in which "in" is what the source sent (RFC 3954, 8)."""

from dataclasses import replace

import numpy as np

from nadscan.core.addresses import is_group_address
from nadscan.core.errors import InputError
from nadscan.core.flow import IPV4_PREFIX, has_reply, is_icmp
from nadscan.core.icmp import set_icmp_ports
from nadscan.inputs.accounting import NOT_IP
from nadscan.inputs.logs.dialects import corrections, generic
from nadscan.inputs.logs.dialects.base import Row, normalise_name
from nadscan.inputs.logs.fields.rows import Rows
from nadscan.inputs.logs.fields.times import read_times
from nadscan.inputs.logs.records import FROM_ETHERNET, FROM_IP, NO_FLAGS, Records

_SWITCHED = {"start": "FIRST_SWITCHED", "end": "LAST_SWITCHED"}
_MIN_DATE_S, _MAX_DATE_S = 1.2e9, 2.2e9  # The years 2008 to 2039.
_MAX_RECORD_S = 7200  # Exporters split a flow well before it lasts this long.


def _finish(records: Records, rows: Rows) -> None:
    flows, flags = records.flows, records.metadata["src_flags"]
    if normalise_name(rows.names.get("dst_bytes", "")) == normalise_name("OUT_BYTES"):
        # A router forwards what came in, minus the packets that it drops.
        lost_packets = np.nan_to_num(flows["src_packets"] - flows["dst_packets"])
        lost_bytes = np.nan_to_num(flows["src_bytes"] - flows["dst_bytes"])
        is_same = (lost_packets == 0) & (lost_bytes == 0)
        records.metadata["may_be_egress"] = is_same | (lost_packets > 0) & (lost_bytes > 0)
    corrections.correct_counts(flows, rows)
    corrections.correct_icmp_ports(flows)
    # GoFlow's column of the same name holds only the type, and has the code beside it.
    packed = np.nan_to_num(rows.counts("icmp_type_and_code")).clip(max=0xFFFF).astype(np.int32)
    if "icmp_code" in rows.columns:
        codes = np.nan_to_num(rows.counts("icmp_code")).clip(max=0xFF).astype(np.int32)
        packed = np.where(packed > 0xFF, packed, packed << 8 | codes)
    set_icmp_ports(flows, is_icmp(flows) & (packed > 0xFF), packed >> 8, packed & 0xFF)
    records.metadata["sizes_from"][rows.matches("export_type", "sflow")] = FROM_ETHERNET
    # A total counts from the flow's start, so a later record with the same start replaces it.
    if "total" in normalise_name(rows.names.get("src_packets", rows.names.get("src_bytes", ""))):
        records.metadata["is_interim"] = True
        records.metadata["session"] = read_times(rows, "start").day_first // 1000 % 2**32
    is_blank = (flows["protocol"] == 0) & ~is_group_address(flows, "dst")
    has_no_hosts = (flows["src_low"] == IPV4_PREFIX) & (flows["dst_low"] == IPV4_PREFIX)
    rows.skip(NOT_IP, is_blank & has_no_hosts)
    rows.lose("no protocol, perhaps because the records were aggregated", is_blank)
    is_one_way = ~has_reply(flows)  # Few exporters fill in the counts for the reverse direction.
    flows["dst_packets"][is_one_way] = flows["dst_bytes"][is_one_way] = np.nan
    flags[flags == 0] = NO_FLAGS


def _refuse_uptimes(rows: Rows) -> None:
    """Reject FIRST_SWITCHED if it is uptime in ms (RFC 3954). nProbe writes Unix times there."""
    if normalise_name(rows.names.get("start", "")) == normalise_name(_SWITCHED["start"]):
        starts_s = rows.counts("start")
        is_date = (starts_s >= _MIN_DATE_S) & (starts_s <= _MAX_DATE_S) | np.isnan(starts_s)
        if not is_date.all() or np.any(rows.counts("end") - starts_s > _MAX_RECORD_S):
            raise InputError("its times are the exporter's uptime. Export them as dates")
    elif normalise_name(rows.names.get("end", "")) == normalise_name(_SWITCHED["end"]):
        del rows.columns["end"]


def _in_any_unit(name: str) -> str:
    return "|".join(f"{name}{unit}seconds" for unit in ("Nano", "Micro", "Milli", ""))


# The names come from RFC 3954, IANA's list of IPFIX elements, GoFlow and SiLK's rwcut.
_COLUMNS = generic.extended(
    start=_in_any_unit("flowStart") + "|time_flow_start_ns|TimeFlowStart",
    end=_in_any_unit("flowEnd") + "|time_flow_end_ns|TimeFlowEnd|eTime",
    duration_ms="flowDurationMilliseconds",
    src_ip="IPV4_SRC_ADDR|IPV6_SRC_ADDR|sourceIPv4Address|sourceIPv6Address",
    dst_ip="IPV4_DST_ADDR|IPV6_DST_ADDR|destinationIPv4Address|destinationIPv6Address",
    src_port="L4_SRC_PORT|sourceTransportPort",
    dst_port="L4_DST_PORT|destinationTransportPort",
    protocol="protocolIdentifier",
    src_packets="IN_PKTS|packetDeltaCount|packetTotalCount",
    dst_packets="OUT_PKTS|reversePacketDeltaCount|reversePacketTotalCount",
    src_bytes="IN_BYTES|octetDeltaCount|octetTotalCount",
    dst_bytes="OUT_BYTES|reverseOctetDeltaCount|reverseOctetTotalCount",
    icmp_type_and_code="ICMP_TYPE|icmpTypeCodeIPv4|icmpTypeCodeIPv6",
    src_flags="TCP_FLAGS|tcpControlBits|flags",
    vantage="EXPORTER_IPV4_ADDRESS|exporterIPv4Address|SamplerAddress|sensor",
    direction="flowDirection|DIRECTION",  # A router may meter a packet coming and going.
    icmp_code="icmp_code",
    export_type="type",
)
_SIGNATURE = (
    "IN_PKTS|IPV4_SRC_ADDR|IPV6_SRC_ADDR|sourceIPv4Address|sourceIPv6Address|"
    "TimeFlowStart|time_flow_start_ns"
)

DIALECT = replace(
    generic.DIALECT,
    name="NetFlow log",
    signature=(f"{_SIGNATURE}|eTime", f"{_SIGNATURE}|sensor"),
    columns=_COLUMNS | {role: f"{_COLUMNS[role]}|{name}" for role, name in _SWITCHED.items()},
    prepare=_refuse_uptimes,
    with_fallbacks="src_ip dst_ip",
    finish=_finish,
    sizes_from=FROM_IP,
    row=Row.ONE_WAY,
    may_be_sampled=True,
)
