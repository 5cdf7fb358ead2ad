"""Find command channels without regular timing: a held connection, a shell, or a few posts."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from nadscan.core import facts
from nadscan.core.facts import has_all, has_any
from nadscan.core.flow import Flows, Mask, Zone, if_unknown, is_among
from nadscan.core.ports import FTP_PORT, HTTPS_PORT, WEB_PORTS, is_login_port, is_odd_port
from nadscan.core.protocols import TCP
from nadscan.detectors import messages
from nadscan.detectors.classes import INTRUSION
from nadscan.detectors.exfiltration import EXFILTRATION
from nadscan.detectors.messages import signs_of_messages, signs_of_vendors
from nadscan.detectors.signs import Sign
from nadscan.detectors.summaries import Assessment
from nadscan.features.groups import Groups, Sample, ratio
from nadscan.features.predicates import completed_handshake
from nadscan.incidents import evidence, techniques
from nadscan.incidents.steps import TESTS, Step

COMMAND = replace(
    INTRUSION,
    name="command-and-control",
    max_gap_s=7 * 86_400,  # A bot fetches new parts every few days.
    technique=techniques.of_channel,
)
BIND_SHELL = replace(
    COMMAND, variant="bind-shell", port_side="src", evidence=evidence.of_bind_shell
)
KINDS = (COMMAND, EXFILTRATION, BIND_SHELL)

_NOTABLE = facts.POST | facts.NO_AGENT | facts.SCRIPT_AGENT | facts.OUTDATED_AGENT | facts.SHELL
_NOTABLE |= facts.PROGRAM | facts.PROGRAM_PATH | facts.NO_SERVER_NAME | facts.SELF_SIGNED
_NOTABLE |= facts.ADDRESS_CHECK | facts.NO_LANGUAGE | facts.COMMAND | facts.BANNER
_ON_ANY_PORT = facts.MINING | facts.POST | facts.SELF_SIGNED
_MIN_HELD_S, _MIN_STOLEN_BYTES, _FIRST_PEER_PORT = 60, 10_000, 20_000


def is_telling(flows: Flows) -> Mask:
    """These count on any port. FTP explains its data connections."""
    is_ftp = is_among(flows["dst_port"], [FTP_PORT])
    return facts.is_shell(flows) | has_any(flows, _ON_ANY_PORT) | is_ftp


def is_bind_shell(flows: Flows) -> Mask:
    """Its sides are swapped, as the server is the host at fault. Telnet's consoles are meant so."""
    is_own = (flows["dst_zone"] != Zone.OUTSIDE) & ~is_login_port(flows["dst_port"])
    return np.asarray(facts.is_bind_shell(flows) & is_own)


def by_server(sample: Sample) -> Iterator[Assessment]:
    sample = sample.where(sample.flows["protocol"] == TCP)
    sample = messages.with_sites_of(sample, _is_notable(sample.flows))
    if not sample:
        return
    flows, pair = sample.flows, sample.by("src", "server")
    sent, received = (pair.sum(if_unknown(flows[f"{side}_bytes"])) for side in ("src", "dst"))
    # A stealer sends its haul and leaves.
    is_theft = sent > np.maximum(5 * received, _MIN_STOLEN_BYTES * pair.size())
    is_theft &= pair.size() < 5
    is_theft &= (pair.max(flows["duration_s"]) < _MIN_HELD_S) & ~pair.any(TESTS[Step.SHELL](flows))
    haul = Sign("haul", sent / 1000 * is_theft, "it sends {:,.0f} kB, gets little, and leaves")
    signs = [haul, *signs_of_messages(pair), *_signs_of_channels(pair), *signs_of_vendors(pair)]
    found = pair.where(pair.any(_is_notable(flows)))
    is_context = has_any(flows, facts.ADDRESS_CHECK)
    is_context |= facts.is_file_download(flows) & ~pair.any(has_any(flows, facts.REFERRER))
    least = np.where(is_context, -np.inf, messages.MIN_REVIEWED_POINTS)
    choice = np.where(pair.any(sample["is_turned"]), KINDS.index(BIND_SHELL), is_theft)
    yield Assessment("channel", found, signs, KINDS, choice, min_points=least)


def _is_notable(flows: Flows) -> Mask:
    """With flows alone, only a connection to the outside can stand out."""
    is_held = is_odd_port(flows["dst_port"]) & (flows["duration_s"] >= _MIN_HELD_S)
    is_held &= ~messages.is_own_server(flows)
    is_notable = has_any(flows, _NOTABLE) | facts.is_file_download(flows)
    return np.asarray(is_notable | facts.is_unknown_protocol(flows) | is_held)


def _signs_of_channels(pair: Groups) -> Iterator[Sign]:
    flows = pair.sample.flows
    is_open = completed_handshake(flows) | has_any(flows, facts.OPENING)
    nameless = pair.any(is_open & messages.is_known_nameless(flows))
    yield Sign("nameless", nameless, "the server was reached by address, not by name")
    is_odd = pair.any(is_odd_port(flows["dst_port"]) & is_open)
    yield Sign("odd_port", is_odd, "the port is unusual")
    is_peer = (flows["dst_port"] >= _FIRST_PEER_PORT) & ~has_any(flows, facts.OPENING)
    yield Sign("peer_port", pair.any(is_peer), "the port is high, as in peer-to-peer traffic")
    is_raw = facts.is_unknown_protocol(flows)
    is_disguised = is_raw & is_among(flows["dst_port"], WEB_PORTS)
    is_disguised |= has_any(flows, facts.HTTP) & (flows["dst_port"] == HTTPS_PORT)
    yield Sign("web_port", pair.any(is_disguised), "it uses a web port for another protocol")
    # Browsers, push services and the like keep TLS open at the web's ports all day.
    held = pair.where(is_open & (is_raw | is_odd | has_any(flows, facts.SELF_SIGNED)))
    seconds = if_unknown(flows["duration_s"])
    minutes = held.sum(seconds * (seconds >= _MIN_HELD_S / 2)) / 60
    yield Sign("held", minutes, "a connection stays open for {:,.0f} minutes")
    is_unlisted = is_odd & (nameless | pair.any(has_any(flows, facts.SHARED_DOMAIN)))
    is_own_make = pair.any(is_raw | has_any(flows, facts.SELF_SIGNED | facts.POST))
    text = "it stays connected to an unusual port at a bare address or a dynamic DNS name"
    yield Sign("held_unlisted", minutes * is_unlisted * is_own_make, text)
    rate = ratio(held.sum(if_unknown(flows["src_packets"])), 60 * minutes)
    rate *= ~pair.any(TESTS[Step.SHELL](flows))
    yield Sign("stream", rate, "it sends {:,.0f} packets a second, as a game or a download does")
    is_standard = has_all(flows, facts.OTHER_PROTOCOL, facts.HTTP) | (flows["dst_port"] == FTP_PORT)
    yield Sign("standard", pair.any(is_standard), "the protocol is a standard one")
    downloads = pair.where(facts.is_program_download(flows))
    is_unlinked = downloads.any(~has_any(flows, facts.REFERRER))
    yield Sign("program", is_unlinked, "it fetches a program that no web page linked to")
    is_hidden = downloads.any(has_all(flows, facts.PROGRAM, without=facts.PROGRAM_PATH))
    is_stager = pair.any(is_raw & has_any(flows, facts.PROGRAM) & (flows["src_bytes"] > 0))
    yield Sign("stager", is_stager, "the server sends a program and keeps the connection")
    yield Sign("hidden_program", is_hidden, "the file's name hides that it is a program")
