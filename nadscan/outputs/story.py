"""Tell what a host did, in order of time: its addresses, its incidents and their steps."""

from collections.abc import Callable, Iterator, Mapping
from operator import itemgetter

import numpy as np

from nadscan.core import facts
from nadscan.core.addresses import address_text, is_unspecified, packed_addresses
from nadscan.core.flow import SECOND_US, Flows, Mask, swap_sides
from nadscan.core.formatting import printable
from nadscan.core.names import has_name
from nadscan.features.keys import key_hashes
from nadscan.features.predicates import is_look_up
from nadscan.incidents.endpoints import describe_sources
from nadscan.incidents.incident import Incident
from nadscan.incidents.steps import TESTS, Step
from nadscan.pipeline.lookup import Lookup
from nadscan.pipeline.result import ScanResult

_MAX_INCIDENTS, _MAX_SERVERS, _MAX_TENURES = 20, 5, 20
_LEAD_US = 600 * SECOND_US
_PREPOSITIONS = {Step.DOWNLOAD: "from", Step.POST: "to", Step.SHELL: "to", Step.MAIL: "through"}
_PRELUDES: Mapping[str, Callable[[Flows], Mask]] = {
    f"{Step.DOWNLOAD} from": facts.is_program_download,
    "fetched a large file that no page linked to, from": lambda f: (
        facts.is_file_download(f) & ~facts.is_program_download(f)
    ),
    "looked up its public address at": lambda f: (
        facts.has_any(f, facts.ADDRESS_CHECK) & ~is_look_up(f)
    ),
}


def story(result: ScanResult, lookup: Lookup) -> list[tuple[int, str]]:
    events = list(_addresses(result, lookup))
    notable = [one for one in lookup.incidents if not one.is_background] or lookup.incidents
    for incident in notable[:_MAX_INCIDENTS]:
        source = describe_sources(incident.activity, incident.source_role)
        what = f"{printable(incident.class_name)} ({incident.severity}) began"
        events.append((incident.activity.first_us, f"{what}: {source} -> {incident.target_label}"))
        if incident.machine:
            events += _steps(result, incident, lookup)
    return sorted(dict.fromkeys(events), key=itemgetter(0))


def _addresses(result: ScanResult, lookup: Lookup) -> Iterator[tuple[int, str]]:
    for one in lookup.tenures[-_MAX_TENURES:] if lookup.tenures[1:] else ():
        machine = result.machine_at(one.address, one.first_us)
        yield one.first_us, f"{machine.description} began to use {machine.address}"


def _steps(result: ScanResult, incident: Incident, lookup: Lookup) -> Iterator[tuple[int, str]]:
    """What the host had just fetched belongs to the story, flagged or not."""
    flows, activity = result.flows_of(incident), incident.activity
    swap_sides(flows, np.full(len(flows), incident.kind.port_side == "src"))
    taken = [
        (f"{step} {_PREPOSITIONS.get(step, 'at')}", flows.compress(TESTS[step](flows)))
        for step in activity.steps
    ]
    starts_us = lookup.flows["start_us"]
    first, end = starts_us.searchsorted([activity.first_us - _LEAD_US, activity.first_us])
    before = lookup.flows[first:end]
    is_own = np.isin(packed_addresses(before, "src"), activity.tallies["sources"].values)
    taken += [(what, before.compress(is_own & test(before))) for what, test in _PRELUDES.items()]
    for what, own in taken:
        firsts = np.sort(np.unique(key_hashes(own, ("server",)), return_index=True)[1])
        for flow in own[firsts[:_MAX_SERVERS], None]:
            yield int(flow["start_us"][0]), f"{what} {_server(result, flow)}"


def _server(result: ScanResult, flow: Flows) -> str:
    address = address_text(packed_addresses(flow, "dst").tobytes())
    name = result.inputs.names.get(int(flow["name"][0] * has_name(flow)[0]))
    if name and is_unspecified(flow, "dst")[0]:
        return name
    return f"{name} ({address})" if name else address
