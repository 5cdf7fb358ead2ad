"""Recognise a host's answers to an attack, so that they do not make it an attacker.

The model judges flows by their volume, and a victim's resets and ICMP errors are as many as the
packets that they answer. So are a pool's retries while its database refuses them.
"""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import partial

import numpy as np

from nadscan.core.flow import (
    SECOND_US,
    Array,
    Flows,
    Mask,
    State,
    concat_flows,
    concat_rows,
    ends_us,
    has_reply,
    packets_sent,
)
from nadscan.core.hashes import combine_hashes, host_hashes
from nadscan.core.icmp import is_icmp_error, is_untyped_icmp
from nadscan.core.protocols import TCP
from nadscan.detectors.base import Context
from nadscan.detectors.classifier.verdicts import ChunkVerdicts
from nadscan.engine.grouping import first_rows, group_ids
from nadscan.features import window
from nadscan.features.keys import CONVERSATION, key_hashes
from nadscan.features.predicates import (
    is_session,
    is_to_login_port,
    is_unsolicited,
    sent_only_resets,
    unanswered,
)
from nadscan.incidents.classes import IncidentClass
from nadscan.inputs.timeline import Chunk

# Packet counts from `first_min` to `last_min`. The key hashes a host, or a host and a peer.
# "errors" are the ICMP errors that the host got, and "causes" its packets that could provoke one.
VOLUME = np.dtype(
    [("key", "i8"), ("first_min", "i8"), ("last_min", "i8"), ("errors", "f8"), ("causes", "f8")]
)

_MINUTE_US = 60 * SECOND_US
_ERRORS_PER_CAUSE = 2  # A packet provokes at most one error, but a sensor may miss some packets.
_AMPLE_CAUSES = 10_000  # A live scan keeps only the end of a long flood, but all of one ICMP flow.


def may_be_answer(flows: Flows) -> Mask:
    return np.asarray(_may_be_error(flows) | sent_only_resets(flows))


def may_be_retry(flows: Flows) -> Mask:
    return np.asarray(is_to_login_port(flows) & (flows["state"] == State.REJ))


def _sessions(chunk: Chunk) -> Array:
    flows = chunk.flows.view()
    return np.unique(key_hashes(flows.compress(is_session(flows)), CONVERSATION))


def without_answers(
    chunks: Sequence[ChunkVerdicts], classes: Sequence[IncidentClass], context: Context
) -> Sequence[ChunkVerdicts]:
    """Drop the flagged flows that only answer an attack. Flagged ICMP errors cost another pass."""
    suspects = {i: part for i, part in enumerate(chunks) if len(part.possible_answers)}
    if not suspects:
        return chunks
    verdicts = [part.possible_answers for part in suspects.values()]
    parts = ((part.chunk.flows.view(), part.possible_answers) for part in suspects.values())
    flows = concat_flows([whole.take(own["row"]) for whole, own in parts])
    receivers = np.unique(host_hashes(flows.compress(_may_be_error(flows)), "dst"))
    tasks, run = [part.chunk for part in chunks], context.workers.map
    summed = run(partial(_chunk_volumes, receivers), tasks if len(receivers) else [])
    volumes = concat_rows(list(summed), VOLUME)
    by_victim = np.array([kind.by_victim for kind in classes])[np.concatenate(verdicts)["label"]]
    found = _is_answer(flows, ~by_victim, volumes)
    if (is_refused := may_be_retry(flows)).any():
        known = np.concatenate(list(run(_sessions, tasks)))
        found |= is_refused & np.isin(key_hashes(flows, CONVERSATION), known)
    masks = np.split(found, np.cumsum(list(map(len, verdicts))))
    remaining = list(chunks)
    for (index, suspect), is_answer in zip(suspects.items(), masks, strict=False):
        flagged = suspect.flagged.read()
        is_kept = ~np.isin(flagged["row"], suspect.possible_answers["row"][is_answer])
        remaining[index] = replace(suspect, flagged=context.store.put(flagged[is_kept]))
    return remaining


def _is_answer(flows: Flows, blames_source: Mask, volumes: Array) -> Mask:
    """Return which flagged flows are answers, given the volumes of the hosts that got ICMP errors.

    Errors and resets neither probe nor log in. They can be a flood, if nothing provoked them.
    """
    # A half-open probe sends a SYN and a reset. It looks the same if the SYN-ACK was sent twice.
    may_be_probe = (flows["state"] == State.RSTO) & (flows["src_packets"] == 2)
    found = blames_source & (is_icmp_error(flows) | sent_only_resets(flows) & ~may_be_probe)
    errors = _may_be_error(flows)
    found[errors] |= _is_provoked(flows.compress(errors), volumes)
    return np.asarray(found)


def _may_be_error(flows: Flows) -> Mask:
    return np.asarray((is_icmp_error(flows) | is_untyped_icmp(flows)) & ~has_reply(flows))


def _chunk_volumes(receivers: Array, chunk: Chunk) -> Array:
    """Sum the volumes of the hosts with these hashes. Those of several chunks can be joined."""
    flows, parts = chunk.flows.view(), list[Array]()
    for side, other in (("src", "dst"), ("dst", "src")):
        selected = flows.compress(np.isin(host_hashes(flows, side), receivers))
        parts += _volumes(selected, side, other)
    volumes = concat_rows(parts, VOLUME)
    spans = group_ids(volumes["first_min"], volumes["last_min"])
    groups = group_ids(volumes["key"], spans)
    summed = volumes.take(first_rows(groups))
    for column in ("errors", "causes"):
        summed[column] = np.bincount(groups, volumes[column])
    return summed


def _volumes(flows: Flows, side: str, other: str) -> Iterator[Array]:
    is_error = _may_be_error(flows)
    is_unanswered = unanswered(flows) != window.NO if side == "src" else is_unsolicited(flows)
    is_unanswered = is_unanswered & ~is_error
    sent = np.nan_to_num(flows[f"{side}_packets"], nan=side == "src")
    got = packets_sent(flows) * (is_error & (side == "dst"))
    hosts = host_hashes(flows, side)
    # A UDP service may answer at first and then fail. TCP would say so by a reset.
    to_peer = is_unanswered | ~is_error & (flows["protocol"] != TCP)
    pairs = combine_hashes(hosts, host_hashes(flows, other))
    for keys, is_cause in ((hosts, is_unanswered), (pairs, to_peer)):
        volumes = np.empty(len(flows), VOLUME)
        volumes["key"], volumes["errors"], volumes["causes"] = keys, got, sent * is_cause
        volumes["first_min"] = flows["start_us"] // _MINUTE_US
        volumes["last_min"] = ends_us(flows) // _MINUTE_US
        yield volumes


def _is_provoked(errors: Flows, volumes: Array) -> Mask:
    """Return whether each ICMP flow's receiver was sending enough at the time to provoke it."""
    receivers = host_hashes(errors, "dst")
    got, sent = _totals(errors, combine_hashes(receivers, host_hashes(errors, "src")), volumes)
    by_target = sent >= np.minimum(got / _ERRORS_PER_CAUSE, _AMPLE_CAUSES)
    # A router or a firewall answers for the hosts behind it.
    got, sent = _totals(errors, receivers, volumes)
    return np.asarray(by_target | is_icmp_error(errors) & (sent >= got / _ERRORS_PER_CAUSE))


def _totals(flows: Flows, keys: Array, volumes: Array) -> Array:
    """Sum the errors and causes of each key, from a minute before its flow to a minute after."""
    ranks = np.unique(np.append(keys, volumes["key"]), return_inverse=True)[1]

    def up_to(column: str, minutes: Array) -> Array:
        # Complex numbers sort by their real part first, so this searches within a key.
        times = ranks[len(keys) :] + 1j * volumes[column]
        order = times.argsort()
        sums = [np.append(0, volumes[name][order].cumsum()) for name in ("errors", "causes")]
        counts = times[order].searchsorted(ranks[: len(keys)] + 1j * minutes, "right")
        return np.array(sums)[:, counts]

    begun = up_to("first_min", ends_us(flows) // _MINUTE_US + 1)
    return np.asarray(begun - up_to("last_min", flows["start_us"] // _MINUTE_US - 2))
