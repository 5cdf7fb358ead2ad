"""Find an own host that runs something on another, or copies the domain's directory."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from nadscan.core import facts
from nadscan.core.facts import has_any
from nadscan.core.flow import SECOND_US, Array, Flows, Mask, Zone, is_among
from nadscan.core.hashes import combine_hashes, host_hashes
from nadscan.core.ports import FIRST_CLIENT_PORT, KERBEROS_PORT, WINDOWS_PORTS, is_odd_port
from nadscan.core.protocols import TCP
from nadscan.detectors.classes import INTRUSION
from nadscan.detectors.signs import Sign
from nadscan.detectors.summaries import Assessment
from nadscan.features.groups import Sample
from nadscan.incidents import techniques
from nadscan.incidents.steps import TESTS, Step

LATERAL_MOVEMENT = replace(
    INTRUSION, name="lateral-movement", technique=techniques.of_lateral_movement
)

_INTERFACES = facts.ADMIN_SHARE | facts.SERVICES | facts.TASKS | facts.WMI | facts.DCOM
_INTERFACES |= facts.REGISTRY
_MIN_WINRM_BYTES = 3000  # A login alone takes less.
_MIN_STAGE_BYTES, _MIN_HELD_S = 50_000, 60  # A call back fetches an implant, or stays open.
_CALL_BACK_US, _MIN_PAUSE_US, _DAY_US = (seconds * SECOND_US for seconds in (60, 100, 86_400))
_MAX_DAYS_OFF, _MIN_REVIEWED_POINTS, _MIN_ROUNDS, _MAX_SPREAD = 4, -3, 4, 1.2


def is_telling(flows: Flows) -> Mask:
    is_internal = (flows["src_zone"] == Zone.INSIDE) & (flows["dst_zone"] == Zone.INSIDE)
    is_windows = is_among(flows["dst_port"], WINDOWS_PORTS) & (flows["dst_bytes"] > 0)
    found = is_windows | _is_to_controller(flows) | _is_administration(flows)
    found |= _may_call_back(flows)
    return np.asarray(found & is_internal & (flows["protocol"] == TCP))


def _is_administration(flows: Flows) -> Mask:
    return has_any(flows, _INTERFACES) | TESTS[Step.REPLICATION](flows) | _is_winrm(flows)


def _is_to_controller(flows: Flows) -> Mask:
    is_kerberos = (flows["dst_port"] == KERBEROS_PORT) & (flows["dst_bytes"] > 0)
    return np.asarray(is_kerberos | has_any(flows, facts.DIRECTORY))


def _is_winrm(flows: Flows) -> Mask:
    is_used = (flows["src_bytes"] > _MIN_WINRM_BYTES) & ~(flows["dst_bytes"] == 0)
    return np.asarray(TESTS[Step.WINRM](flows) & is_used)


def _may_call_back(flows: Flows) -> Mask:
    """Windows gives its own RPC services ports as high as a client's."""
    is_odd = is_odd_port(flows["dst_port"]) & (flows["dst_port"] < FIRST_CLIENT_PORT)
    is_odd &= ~has_any(flows, facts.OTHER_PROTOCOL | facts.HTTP)
    is_used = (flows["dst_bytes"] > _MIN_STAGE_BYTES) | (flows["duration_s"] > _MIN_HELD_S)
    return np.asarray(is_odd & is_used | facts.is_shell(flows))


def by_pair(sample: Sample) -> Iterator[Assessment]:
    """The sample has both directions of each pair of hosts."""
    flows = sample.flows
    is_own = _is_administration(flows) | is_among(flows["dst_port"], WINDOWS_PORTS)
    is_to_controller = _is_to_controller(flows)
    if not (is_own | is_to_controller).any():
        return
    pair = sample.by("src", "dst").where(is_own)
    src, dst = host_hashes(flows, "src"), host_hashes(flows, "dst")
    there, back = combine_hashes(src, dst), combine_hashes(dst, src)
    did = {step: pair.any(TESTS[step](flows)) for step in Step}
    call_backs = _call_backs(flows, is_own, there, back)
    is_managed = pair.any(has_any(flows, _INTERFACES & ~facts.ADMIN_SHARE))
    signs = [
        Sign("admin_share", did[Step.ADMIN_SHARE], "it opens ADMIN$ or a whole drive"),
        Sign("program_copy", did[Step.PROGRAM_COPY], "it writes a program there"),
        Sign("management", is_managed, "it opens an interface for remote management"),
        Sign("service", did[Step.SERVICE], "it creates, changes or starts a service"),
        Sign("task", did[Step.TASK], "it schedules a task"),
        Sign("method", did[Step.WMI], "it runs a method by WMI or DCOM"),
        Sign("winrm", pair.any(_is_winrm(flows)), "it has a WinRM session"),
        Sign(
            "replication", did[Step.REPLICATION], "it copies Active Directory, with its passwords"
        ),
        Sign("call_back", pair.any(call_backs), "the other host then calls back on a rare port"),
    ]
    found = pair.where(_is_administration(flows) | call_backs)
    yield Assessment("lateral", found, signs, [LATERAL_MOVEMENT], min_points=_MIN_REVIEWED_POINTS)
    # The review needs to know since when the host has been seen, and which are controllers.
    signs = [Sign("ordinary", np.ones(len(sample)), "it only uses a share or a service")]
    uses = sample.by("src", "dst").split(is_to_controller).where(is_own | is_to_controller)
    firsts = uses.where(uses.firsts())
    yield Assessment("windows_client", firsts, signs, [LATERAL_MOVEMENT], min_points=-np.inf)


def _call_backs(flows: Flows, is_own: Mask, there: Array, back: Array) -> Mask:
    """Mark the flows that are soon followed by the first such connection the other way."""
    rows = np.flatnonzero(_may_call_back(flows) & ~is_own)
    keys, firsts = np.unique(back[rows], return_index=True)
    if not len(keys):
        return np.zeros(len(flows), np.bool_)
    places = keys.searchsorted(there).clip(max=len(keys) - 1)
    delays_us = flows["start_us"][rows[firsts]][places] - flows["start_us"]
    return np.asarray((keys[places] == there) & (delays_us > 0) & (delays_us < _CALL_BACK_US))


def by_source(sample: Sample) -> Iterator[Assessment]:
    """An administrator, a monitor or a deployment server does this again and again."""
    times_us, is_act = sample.flows["start_us"], sample["points"] >= _MIN_REVIEWED_POINTS
    # Copying the directory is no part of an administrator's other routine.
    is_copy = TESTS[Step.REPLICATION](sample.flows)
    acts, pair = (sample.by(*key).split(is_copy).where(is_act) for key in (["src"], ["src", "dst"]))
    days = (acts.max(times_us) - acts.min(times_us)) / _DAY_US
    days *= acts.min(times_us) - sample.by("src").min(times_us) < _MAX_DAYS_OFF * _DAY_US
    gaps_us = pair.gaps(times_us)
    returns = pair.where(gaps_us > _MIN_PAUSE_US)
    # A service that keeps a copy of the directory may ask for changes within one connection.
    rounds = 1 + returns.size() + pair.sum(sample.flows["steady_requests"] * is_copy)
    is_steady = returns.max(gaps_us) < _MAX_SPREAD * returns.min(gaps_us)
    src, dst = (host_hashes(sample.flows, side) for side in ("src", "dst"))
    is_controller = np.isin(src, dst[_is_to_controller(sample.flows)])
    clients = sample.by("dst", "service").where(is_act).distinct("src")
    signs = [
        Sign("days", days, "it has done so from the start, for {:,.0f} days"),
        Sign("rounds", rounds, "it comes back {:,.0f} times, as a monitor does"),
        Sign("period", is_steady & (rounds >= _MIN_ROUNDS), "it comes back at a fixed interval"),
        Sign("controller", is_controller & is_copy, "it is a domain controller itself"),
        Sign("clients", clients, "{:,.0f} hosts do the same there, as at a log collector"),
    ]
    yield Assessment("lateral_review", pair, signs, [LATERAL_MOVEMENT])
