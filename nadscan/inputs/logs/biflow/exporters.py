"""Infer, from many rows, how each NetFlow exporter fills in its ambiguous fields."""

from dataclasses import dataclass

import numpy as np

from nadscan.core.flow import NO_PORT, Mask, has_reply, is_icmp
from nadscan.core.icmp import set_icmp_ports
from nadscan.core.protocols import ICMP
from nadscan.inputs.logs.records import NO_FLAGS, Records


@dataclass(frozen=True)
class ExporterConventions:
    """For each convention, the ids of the exporters (`vantage`) with a row that shows it."""

    # By RFC 3954, "out" counts the same packets as they leave. Some exporters mean the replies.
    count_egress: frozenset[int] = frozenset()
    count_replies: frozenset[int] = frozenset()
    # Other exporters always write ICMP ports of zero, which is also the type of an echo reply.
    give_icmp_types: frozenset[int] = frozenset()

    @classmethod
    def of(cls, records: Records) -> "ExporterConventions":
        if not (are_exported := _are_exported(records)).any():
            return cls()
        records = records.filter(are_exported)
        flows, may_be_egress = records.flows, records.metadata["may_be_egress"]

        def vantages(which: Mask) -> frozenset[int]:
            return frozenset(np.unique(records.metadata["vantage"][which]).tolist())

        is_evidence = has_reply(flows) & ~is_icmp(flows)  # A ping's reply has the same size.
        return cls(
            vantages(is_evidence & may_be_egress & (flows["dst_bytes"] == flows["src_bytes"])),
            vantages(is_evidence & ~may_be_egress),
            vantages(is_icmp(flows) & (flows["src_port"] != NO_PORT)),
        )

    def __or__(self, other: "ExporterConventions") -> "ExporterConventions":
        return ExporterConventions(*(ids | vars(other)[name] for name, ids in vars(self).items()))

    def apply(self, records: Records) -> None:
        """Correct the records in place."""
        flows, metadata, are_exported = records.flows, records.metadata, _are_exported(records)
        if not are_exported.any():
            return

        def are_from(vantages: frozenset[int]) -> Mask:
            return np.asarray(are_exported & np.isin(metadata["vantage"], list(vantages)))

        is_egress = metadata["may_be_egress"] & are_from(self.count_egress - self.count_replies)
        flows["dst_packets"][is_egress] = flows["dst_bytes"][is_egress] = np.nan
        # A record that counts both ways has the flags of both sides merged.
        metadata["src_flags"][are_exported & has_reply(flows)] = NO_FLAGS
        is_zero = (flows["protocol"] == ICMP) & (flows["src_port"] == NO_PORT)
        zeros = np.zeros(len(flows), np.int32)
        set_icmp_ports(flows, is_zero & are_from(self.give_icmp_types), zeros, zeros)


def _are_exported(records: Records) -> Mask:
    """Select NetFlow-style records. Those of clouds and firewalls are unambiguous."""
    metadata = records.metadata
    return np.asarray(metadata["is_one_way"] & ~metadata["is_interval"] & ~metadata["is_packet"])
