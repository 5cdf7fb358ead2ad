"""Tables with NetFlow v9's counts (RFC 3954, 8), in which "in" is what the source sent."""

from dataclasses import replace

from nadscan.inputs.logs.dialects import generic

_OWN_NAMES = {
    "src_packets": ("IN_PKTS",),
    "dst_packets": ("OUT_PKTS",),
    "src_bytes": ("IN_BYTES",),
    "dst_bytes": ("OUT_BYTES",),
}

DIALECT = replace(
    generic.DIALECT,
    name="NetFlow log",
    marks=("IN_PKTS",),
    columns={
        role: (*_OWN_NAMES.get(role, ()), *names) for role, names in generic.DIALECT.columns.items()
    },
)
