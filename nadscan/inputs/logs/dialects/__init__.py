"""Choose a log's dialect by its column names."""

from collections.abc import Collection, Mapping

from nadscan.core.errors import InputError, OtherLogError
from nadscan.inputs.accounting import suggest_columns
from nadscan.inputs.logs.dialects import (
    argus,
    cicflowmeter,
    generic,
    nctu,
    netflow,
    nfdump,
    nfstream,
    resolvers,
    siem,
    squid,
    suricata,
    sysmon,
    unsw,
    wireshark,
    zeek,
)
from nadscan.inputs.logs.dialects.base import REQUIRED_ROLES, Dialect, normalise_name
from nadscan.inputs.logs.dialects.cloud import aws, azure, gcp
from nadscan.inputs.logs.dialects.firewalls import (
    cef,
    checkpoint,
    cisco,
    conntrack,
    fortigate,
    juniper,
    meraki,
    mikrotik,
    netfilter,
    paloalto,
    pfsense,
    sonicwall,
    sophos,
    stormshield,
    windows,
)

# The first match wins.
DIALECTS: tuple[Dialect, ...] = (
    *(resolvers.DNSMASQ, resolvers.UNBOUND, resolvers.BIND, squid.DIALECT),
    *(cef.CEF, cef.LEEF, netfilter.PROXMOX, netfilter.DIALECT, conntrack.DIALECT, pfsense.DIALECT),
    *(mikrotik.DIALECT, cisco.IOS, stormshield.DIALECT),
    *(cisco.ASA, cisco.FTD, meraki.DIALECT, sonicwall.DIALECT, juniper.DIALECT),
    *(sophos.UTM, sophos.FIREWALL, checkpoint.DIALECT, fortigate.DIALECT, paloalto.DIALECT),
    *(windows.DIALECT, sysmon.DIALECT, azure.DIALECT, azure.FIREWALL),
    *(gcp.VPC_FLOWS, gcp.FIREWALL_RULES, aws.NETWORK_FIREWALL),
    *(zeek.DIALECT, zeek.WITHOUT_CONNECTIONS, suricata.DIALECT),
    *(unsw.DIALECT, argus.DIALECT, cicflowmeter.DIALECT),
    *(nfstream.DIALECT, nfdump.OLD_FORMAT, nfdump.NEW_FORMAT, netflow.DIALECT, aws.DIALECT),
    *(siem.ZEEK_IN_ECS, siem.ECS, siem.SENTINEL, wireshark.PACKET_LIST, wireshark.FIELDS),
    *(nctu.DIALECT, generic.DIALECT, generic.PORTS_IN_ADDRESSES, generic.WRAPPER),
)

_FOR_TABLES = (
    "If this is a table of features, give a --model made by nadscan train --dataset table. "
    "Or do those columns have other names? "
)


def find_dialect(
    header: Collection[str], given: Mapping[str, str], is_zeek_format: bool = False
) -> Dialect | None:
    """Return the dialect that has these columns, or None if they are not those of a flow log.

    Raises OtherLogError for a sensor's other logs. `is_zeek_format` means that the file is
    in Zeek's own format.
    """
    names = set(map(normalise_name, header))
    if len(names) > 2 and any(dialect.is_other_log(names) for dialect in DIALECTS):
        raise OtherLogError
    if is_zeek_format and not zeek.is_useful(names):
        raise OtherLogError
    for dialect in DIALECTS if len(names) > 2 else (generic.WRAPPER,):
        if (dialect := dialect.with_user_columns(given)).fits(header):
            return dialect
    return None


def not_a_flow_log(candidates: Collection[Collection[str]], given: Mapping[str, str]) -> InputError:
    """Return an error that says what the most likely of these candidate headers lacks."""
    fallback = generic.DIALECT.with_user_columns(given)
    header = max(candidates, key=lambda row: (len(fallback.roles(row)), len(row)), default=())
    if not header or fallback.fits(header):
        return InputError("neither a pcap or pcapng capture, nor a flow log with a header row")
    if {"srvcount", "dsthostcount"} <= set(map(normalise_name, header)):
        return InputError("KDD rows cannot be read in this format. Save them as CSV")
    known = next(dialect for dialect in DIALECTS if dialect.has_signature(header))
    roles = max(known.with_user_columns(given).roles(header), fallback.roles(header), key=len)
    missing = {role: what for role, what in REQUIRED_ROLES.items() if role not in roles}
    lacking = " or ".join(missing.values())
    advice = _FOR_TABLES * ({"src_ip", "dst_ip"} <= missing.keys())
    return InputError(f"no column for the {lacking}. {advice}{suggest_columns(missing, header)}")
