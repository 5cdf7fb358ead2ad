"""Fields that exporters of one-way records fill in different ways, as only many rows can show."""

from dataclasses import dataclass

import numpy as np

from nadscan.flow import ICMP, NO_PORT, counts_a_reply, is_icmp
from nadscan.icmp import set_icmp_ports
from nadscan.inputs.logs.records import NO_FLAGS, Records


@dataclass(frozen=True)
class Conventions:
    """What any of the rows has shown."""

    # By RFC 3954, "out" counts the same packets as they leave. Some exporters mean the replies.
    repeats_counts: bool = False
    counts_replies: bool = False
    # Otherwise ICMP's ports are always zero, which is also the type of an echo reply.
    gives_icmp_types: bool = False

    @classmethod
    def of(cls, records: Records) -> "Conventions":
        records = records.only(records.notes["is_one_way"])
        flows, is_same = records.flows, records.notes["out_equals_in"]
        is_telling = counts_a_reply(flows) & ~is_icmp(flows)  # A ping's reply is its own size.
        return cls(
            repeats_counts=bool(np.any(is_telling & is_same)),
            counts_replies=bool(np.any(is_telling & ~is_same)),
            gives_icmp_types=bool(np.any(is_icmp(flows) & (flows["src_port"] != NO_PORT))),
        )

    def __or__(self, other: "Conventions") -> "Conventions":
        return Conventions(*(shown | vars(other)[name] for name, shown in vars(self).items()))

    def apply(self, records: Records) -> None:
        """In place."""
        flows, notes = records.flows, records.notes
        if not notes["is_one_way"].any():
            return
        if self.repeats_counts and not self.counts_replies:
            is_egress = notes["out_equals_in"]
            flows["dst_packets"][is_egress] = flows["dst_bytes"][is_egress] = np.nan
        # A record that counts both ways has the flags of both sides merged.
        notes["src_flags"][notes["is_one_way"] & counts_a_reply(flows)] = NO_FLAGS
        if self.gives_icmp_types:
            is_reply = notes["is_one_way"] & (flows["protocol"] == ICMP)
            zeros = np.zeros(len(flows), np.int32)
            set_icmp_ports(flows, is_reply & (flows["src_port"] == NO_PORT), zeros, zeros)
