"""The dialects, and the choice among them by a log's column names."""

from collections.abc import Collection, Mapping

from nadscan.core.errors import InputError, OtherLogError
from nadscan.inputs.accounting import offer
from nadscan.inputs.logs.dialects import (
    argus,
    cicflowmeter,
    fortigate,
    generic,
    nctu,
    netflow,
    nfdump,
    nfstream,
    paloalto,
    suricata,
    vpc,
    wireshark,
    zeek,
)
from nadscan.inputs.logs.dialects.base import REQUIRED_ROLES, Dialect, normalise_name

# The first that fits is taken.
DIALECTS: tuple[Dialect, ...] = (
    *(zeek.DIALECT, suricata.DIALECT, argus.DIALECT, cicflowmeter.DIALECT, nfstream.DIALECT),
    *(nfdump.OLD_FORM, nfdump.NEW_FORM, netflow.DIALECT, vpc.DIALECT),
    *(paloalto.DIALECT, fortigate.DIALECT, wireshark.PACKET_LIST, wireshark.FIELDS),
    *(nctu.DIALECT, generic.DIALECT),
)


def find_dialect(
    header: Collection[str], given: Mapping[str, str], is_zeeks: bool = False
) -> Dialect | None:
    """The dialect that has these columns, or None if they are not a flow log's.

    Raises OtherLogError for a log that a sensor writes beside its flows. `is_zeeks` says that
    the log's form is Zeek's own.
    """
    names = set(map(normalise_name, header))
    if len(names) > 2:
        if any(dialect.is_other_log(names) for dialect in DIALECTS):
            raise OtherLogError
        for dialect in (dialect.with_given(given) for dialect in DIALECTS):
            if dialect.fits(header):
                return dialect
    if is_zeeks and not zeek.describes_connections(names):
        raise OtherLogError
    return None


def not_a_flow_log(candidates: Collection[Collection[str]], given: Mapping[str, str]) -> InputError:
    """Explain what the likeliest of these would-be headers lacks."""
    usual = generic.DIALECT.with_given(given)
    header = max(candidates, key=lambda names: (len(usual.roles(names)), len(names)), default=())
    if not header or usual.fits(header):
        return InputError("neither a pcap or pcapng capture, nor a flow log with a header row")
    if {"srvcount", "dsthostcount"} <= set(map(normalise_name, header)):
        return InputError("KDD rows are read from a table of text. Save them as CSV")
    dialect = next(one for one in DIALECTS if one.is_marked_in(header)).with_given(given)
    roles = max(dialect.roles(header), usual.roles(header), key=len)
    missing = {role: what for role, what in REQUIRED_ROLES.items() if role not in roles}
    return InputError(
        f"no column for the {' or '.join(missing.values())}. {offer(missing, header)}"
    )
