"""Read CICFlowMeter's CSV, with the column names of its versions 3 and 4."""

from nadscan.core.flow import NO_PORT
from nadscan.core.protocols import NO_PROTOCOL
from nadscan.inputs.logs.dialects.base import Dialect
from nadscan.inputs.logs.fields.rows import Rows
from nadscan.inputs.logs.records import Records


def _finish(records: Records, rows: Rows) -> None:
    flows = records.flows
    # Every protocol but TCP and UDP is written as 0, with ports of 0.
    other = flows["protocol"] == 0
    flows["protocol"][other] = NO_PROTOCOL
    flows["src_port"][other] = flows["dst_port"][other] = NO_PORT
    # The source is whoever sent the first packet, but some versions count that one as backward.
    is_miscounted = (flows["src_packets"] == 0) & (flows["dst_packets"] > 1)
    flows["src_packets"] += is_miscounted
    flows["dst_packets"] -= is_miscounted


DIALECT = Dialect(
    name="CICFlowMeter log",
    signature=("Flow Duration", "Flow IAT Mean"),
    own_names="protocol label",
    columns={
        "start": "Timestamp",
        "duration_us": "Flow Duration",
        "src_ip": "Src IP|Source IP",
        "src_port": "Src Port|Source Port",
        "dst_ip": "Dst IP|Destination IP",
        "dst_port": "Dst Port|Destination Port",
        "src_packets": "Tot Fwd Pkts|Total Fwd Packets|Total Fwd Packet",
        "dst_packets": "Tot Bwd Pkts|Total Backward Packets|Total Bwd packets",
        "src_bytes": (
            "TotLen Fwd Pkts|Total Length of Fwd Packets|Total Length of Fwd Packet|"
            "Fwd Packets Length Total"
        ),
        "dst_bytes": (
            "TotLen Bwd Pkts|Total Length of Bwd Packets|Total Length of Bwd Packet|"
            "Bwd Packets Length Total"
        ),
    },
    unnamed_cell=61,  # Some daily files repeat Fwd Header Length, but only in their rows.
    finish=_finish,
    blind_spot="CICFlowMeter writes no flow of one packet, so unanswered probes go unseen",
)
