"""Read NFStream's flows in its default accounting mode. Flags need its statistical analysis."""

from nadscan.inputs.logs.dialects import corrections
from nadscan.inputs.logs.dialects.base import Dialect
from nadscan.inputs.logs.fields.rows import Rows
from nadscan.inputs.logs.fields.tcp_flags import FLAG_NAMES, flags_from_columns
from nadscan.inputs.logs.records import FROM_ETHERNET, Records

_PREFIX = {"src": "src2dst", "dst": "dst2src"}


def _finish(records: Records, rows: Rows) -> None:
    corrections.correct_icmp_ports(records.flows)
    for side in _PREFIX:
        records.metadata[f"{side}_flags"] = flags_from_columns(rows, side)


DIALECT = Dialect(
    name="NFStream log",
    signature=("src2dst_packets",),
    columns={
        "start": "bidirectional_first_seen_ms|src2dst_first_seen_ms",
        "duration_ms": "bidirectional_duration_ms",
        **{f"{s}_{u}": f"{way}_{u}" for s, way in _PREFIX.items() for u in ("packets", "bytes")},
        **{f"{s}_{f}": f"{way}_{f}_packets" for s, way in _PREFIX.items() for f in FLAG_NAMES},
    },
    own_names="src_ip dst_ip src_port dst_port protocol label",
    finish=_finish,
    blind_spot="NFStream writes no ICMP types, so smurf attacks go unseen",
    sizes_from=FROM_ETHERNET,
)
