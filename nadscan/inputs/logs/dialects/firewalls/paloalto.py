"""Read PAN-OS traffic logs, either from syslog or exported with a header."""

import numpy as np
import pyarrow.compute as pc

from nadscan.core.flow import Flows
from nadscan.core.protocols import UDP
from nadscan.inputs.logs.dialects import corrections
from nadscan.inputs.logs.dialects.base import Dialect
from nadscan.inputs.logs.fields.rows import Rows, named_groups
from nadscan.inputs.logs.records import FROM_ETHERNET, Records, header_bytes
from nadscan.inputs.logs.syntax.patterns import REST_OF_LINE, Cells

# The fields from the fourth to the last that we read. Later releases only append fields.
_FIELDS = (
    "Type,Threat/Content Type,,Generate Time,Source address,Destination address,NAT Source IP,"
    "NAT Destination IP,Rule,Source User,Destination User,Application,Virtual System,Source Zone,"
    "Destination Zone,Inbound Interface,Outbound Interface,Log Action,,Session ID,Repeat Count,"
    "Source Port,Destination Port,NAT Source Port,NAT Destination Port,Flags,IP Protocol,Action,"
    "Bytes,Bytes Sent,Bytes Received,Packets,Start Time,Elapsed Time (sec),Category,,"
    "Sequence Number,Action Flags,Source Country,Destination Country,,Packets Sent,Packets Received"
)
_TYPES = (
    "TRAFFIC|THREAT|SYSTEM|CONFIG|HIP-?MATCH|USERID|IPTAG|GLOBALPROTECT|DECRYPTION|AUTH\\w*|"
    "CORRELATION|GTP|SCTP"
)
_FIRST_CELLS = (_TYPES, r"[\w-]*", r"[\d.,' ]*", r"\d{1,4}[/.-]\d\d?[/.-]\d")
_UNUSED_CELLS = r'[\d ./:+TZ,;"\t|-]*[\w.+-]*"?[,;\t|][ "]*'  # A number, a time and the serial.
_PADDED_FRAME_BYTES = 60
# If a firewall has no high-resolution timestamp, Panorama writes a date in 1969.
_STAMP = r"\b2\d{3}[-/.]\d\d[-/.]\d\d[T ][\d:.]+ ?(?P<zone>[+-]\d\d:?\d\d|Z)"


def _read_zone(rows: Rows) -> None:
    """Read the row's UTC offset from the high-resolution timestamp of PAN-OS 10 and later."""
    stamps = pc.coalesce(rows.text("stamp"), rows.text(REST_OF_LINE))
    rows.rewrite("zone", named_groups(stamps, _STAMP)["zone"])


def _discard_icmp_errors(flows: Flows, rows: Rows) -> None:
    """A closed UDP port's ICMP error counts as a reply. It quotes the probe, or its headers."""
    headers = header_bytes(flows)
    with np.errstate(divide="ignore", invalid="ignore"):
        probe, reply = (flows[f"{s}_bytes"] / flows[f"{s}_packets"] for s in ("src", "dst"))
    quoted = reply - FROM_ETHERNET - headers  # ICMP's header is as long as UDP's.
    is_padded = (probe == _PADDED_FRAME_BYTES) & (quoted < probe - FROM_ETHERNET)
    is_error = (quoted == headers) | (quoted == probe - FROM_ETHERNET)
    is_error |= is_padded & (quoted >= headers)
    is_error &= (flows["protocol"] == UDP) & (flows["dst_packets"] <= flows["src_packets"])
    is_error &= ~rows.matches("application", "(?!insufficient|unknown|incomplete|not-app)")
    flows["dst_packets"][is_error] = flows["dst_bytes"][is_error] = 0


def _finish(records: Records, rows: Rows) -> None:
    corrections.finish(records, rows)
    _discard_icmp_errors(records.flows, rows)
    # One row covers all similar sessions within five seconds, but may count only the first.
    flows, sessions = records.flows, rows.counts("sessions")
    factor = np.fmax(sessions / flows["src_packets"].clip(1), 1)
    flows["src_packets"] *= factor
    flows["src_bytes"] *= factor


DIALECT = Dialect(
    name="Palo Alto traffic log",
    signature=("Threat/Content Type", "Session ID"),
    lines=(Cells(_FIELDS.split(","), _FIRST_CELLS, lead_in=_UNUSED_CELLS),),
    own_names="action type application",
    columns={
        "start": "Start Time",
        "end": "Generate Time|Generated Time",
        "duration": "Elapsed Time (sec)|Elapsed Time",
        "src_ip": "Source address|Source IP",
        "dst_ip": "Destination address|Destination IP",
        "src_port": "Source Port",
        "dst_port": "Destination Port",
        "protocol": "IP Protocol|Protocol",
        "src_packets": "Packets Sent|pkts_sent",
        "dst_packets": "Packets Received|pkts_received",
        "src_bytes": "Bytes Sent",
        "dst_bytes": "Bytes Received",
        "subtype": "Threat/Content Type",
        "session": "Session ID",
        "sessions": "Repeat Count",
        "stamp": "High Res Timestamp|High Resolution Timestamp",
        REST_OF_LINE: REST_OF_LINE,
    },
    prepare=_read_zone,
    finish=_finish,
    sizes_from=FROM_ETHERNET,
    states_direction=True,
    opening={"subtype": "start$"},
    other_records={"type": "(?!traffic$)"},
)
