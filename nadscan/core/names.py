"""Identify domain names by 64-bit ids, whose upper half is that of the registered domain.

A name comes from the network, so it is an attacker's text.
"""

import hashlib
import re
from collections.abc import Iterable
from functools import cache, lru_cache
from typing import Any, NamedTuple

import numpy as np

from nadscan.core import facts
from nadscan.core.columns import cached
from nadscan.core.flow import Array, Flows, Mask

MAX_NAME = 253  # RFC 1035, 2.3.4
MAX_NAMES = 1_000_000  # Their texts. Later ones still group flows, but are not shown.
NO_DOMAIN = "names under no public domain"
NAMELESS = 1  # As an id: the input shows the client's other names, but none for this server.

_ADDRESS = re.compile(r"\[[\da-f:.]*\]?.*|[\d.]+(:\d*)?|[\da-f]*:[\da-f]*:.*")
_PORT = re.compile(r":\d*$")
# A blocklist or reverse look-up begins with an address, and a service's has a label such as _tcp.
_LOOK_UP = re.compile(r"(\d{1,3}\.){4}|([\da-f]\.){8}|(.*\.)?_[a-z]+\.|.*\.arpa$")
# A blocklist's zone may hold a customer's key, as long as an MD5 digest. Longer labels are data.
_SHORT_LABELS = re.compile(r"(?=.{,100}$)(?!.*[^.]{33})([a-z\d-]{1,24}\.){2,5}")
_ODD_CHARACTER = re.compile(r"[^a-z\d._*-]")
PRIVATE_ENDINGS = ("local", "internal", "lan", "home", "corp", "localdomain", "arpa")
# Those of RFC 6761, and of the blockchains in which malware has registered names.
_SPECIAL_ENDINGS = (*PRIVATE_ENDINGS, "example", "test", "invalid", "bit", "bazar")
_MAX_SEARCH_LABELS, _ANY_LABEL = 3, "?"
# Two consonants that words seldom join, or a change between letters and digits.
_ODD_PAIR = re.compile(
    r"(?=[bcdfghjklmnpqrstvwxz]{2}|[a-z]\d|\d[a-z])"
    r"(?!(.)\1|[lmnr][bcdfgkmnpstv]|[bcdfgkpt][lrs]|[cgpstwz]h|s[cklmnptw]|[cfhpx]t|ck|gn|rl|tw|w[ns])"
)
_MIN_RANDOM_LETTERS, _MIN_ODD_PAIRS, _MIN_ODD_SHARE = 8, 3, 0.25
_ADDRESS_CHECK = re.compile(
    r"(my|check|get|external|public|haz|geo|show|echo)-?ip(?![a-z])|myip|ifconfig"
    r"|(^|\.)ip(v?4)?-?(\.|info|ify|echo|api|addr|lookup|who|check)"
)
# Databases have pools too, and companies mines, so those words count only beside a coin's.
_POOL = re.compile(r"\bxmr|xmr\b|monero|stratum\b|\b(btc|eth|etc|kas|ltc|rvn|zec)\b.*(pool|miner)")
_HINT = re.compile("ip|ifconfig|xmr|monero|stratum|miner|pool")
_MAX_REGISTRY_LETTERS = 3  # As in co.uk and com.br. A longer label is somebody's own domain.


class Name(NamedTuple):
    text: str
    domain: str  # Empty for an address.
    id: int
    domain_id: int
    data_size: int  # How many of its characters could be data for the domain's name server.
    facts: int = 0


@cache
def _suffixes() -> Any:
    from publicsuffixlist import PublicSuffixList  # Slow to load, and most logs have no names.

    return PublicSuffixList(accept_unknown=False)


@lru_cache(maxsize=1 << 16)  # A block of a resolver's log has up to half as many.
def parse_name(raw: str) -> Name:
    """Parse a DNS question, a TLS server name or an HTTP host."""
    text = raw[: 4 * MAX_NAME].strip().lower()
    if _ADDRESS.fullmatch(text):
        return Name(text, "", _hash(text), 0, 0)
    text = (_PORT.sub("", text) if ":" in text else text).strip(".")
    domain = _domain_above(text.partition(".")[2])
    if domain.startswith(_ANY_LABEL):
        domain = text.partition(".")[0] + domain.removeprefix(_ANY_LABEL)
    below = text[: text.rfind(domain)] if domain else text
    escapes = 3 * below.count("\\x")  # Zeek writes a byte as four characters.
    is_look_up = _LOOK_UP.match(text) or _begins_with_a_name(below)
    size = 0 if is_look_up else max(len(below) - below.count(".") - escapes, 0)
    shown, domain_id = _identify(domain or NO_DOMAIN)
    text = _escaped(text)
    name_id = domain_id >> 32 << 32 | _hash(text)
    return Name(text, shown, name_id, domain_id, size, _facts_of(text, domain) if domain else 0)


def _begins_with_a_name(subdomain: str) -> bool:
    """A blocklist's zone or a search domain follows a whole name, such as `example.com`."""
    name = _SHORT_LABELS.match(subdomain)
    return bool(name and any(map(_is_top_level, name[0].split(".")[1:])))


def is_known_ending(label: str) -> bool:
    """Whether a name can end so: in a top-level domain, or in one for special use."""
    return label in _SPECIAL_ENDINGS or bool(label and _suffixes().publicsuffix(f"a.{label}"))


@lru_cache(maxsize=1 << 12)
def _is_top_level(label: str) -> bool:
    return 2 <= len(label) <= 3 and _suffixes().is_public(label)


@lru_cache(maxsize=1 << 16)
def _domain_above(parent: str) -> str:
    """Return the registered domain of any name directly under `parent`, or an empty string."""
    labels = [_ANY_LABEL, *parent.split(".")]
    # A host may append a search suffix of its own, such as .local.
    starts = (".".join(labels[: len(labels) - count]) for count in range(_MAX_SEARCH_LABELS + 1))
    return next(filter(None, map(_suffixes().privatesuffix, filter(None, starts))), "")


@lru_cache(maxsize=1 << 16)
def _identify(domain: str) -> tuple[str, int]:
    shown = domain if domain == NO_DOMAIN else _escaped(domain)
    return shown, (_hash(shown) - (1 << 31) or 1) << 32 | _hash(shown)


def _escaped(text: str) -> str:
    """Only characters that no terminal, page, shell or spreadsheet acts on are left as they are."""
    return _ODD_CHARACTER.sub(lambda odd: f"%{ord(odd[0]):02x}", text)[:MAX_NAME]


def _hash(text: str) -> int:
    return int.from_bytes(hashlib.blake2s(text.encode(errors="replace"), digest_size=4).digest())


@cached
def domains_of(flows: Flows) -> Array:
    """Return the id of each flow's registered domain. It is 0 for no name, or a mere address."""
    return np.asarray(flows["name"] >> 32)


def domain_ids(flows: Flows) -> Array:
    """Return the id that each flow's registered domain has as a name of its own."""
    upper = domains_of(flows)
    return np.asarray((upper << 32 | (upper + (1 << 31))) * (upper != 0))


@cached
def has_name(flows: Flows) -> Mask:
    return np.asarray(domains_of(flows) != 0)


def has_public_name(flows: Flows) -> Mask:
    return np.asarray(has_name(flows) & (domains_of(flows) != _hash(NO_DOMAIN) - (1 << 31)))


def names_an_address(flows: Flows) -> Mask:
    """Mark the flows whose HTTP host or TLS server name is an address."""
    return np.asarray(~has_name(flows) & (flows["name"] > NAMELESS))


def is_under(name: str, domains: Iterable[str]) -> bool:
    return f".{name}".endswith(tuple(f".{domain}" for domain in domains))


def _facts_of(name: str, domain: str) -> int:
    """`domain` is the name's registered domain."""
    found = _of_domain(domain)
    if _HINT.search(name):  # This is much quicker, and rules out most names.
        found |= facts.ADDRESS_CHECK * bool(_ADDRESS_CHECK.search(name))
        found |= facts.POOL_NAME * bool(_POOL.search(name))
    return found


@lru_cache(maxsize=1 << 16)
def _of_domain(domain: str) -> int:
    label, *suffix = domain.split(".")
    if len(suffix) > 1 and any(len(part) > _MAX_REGISTRY_LETTERS for part in suffix[:-1]):
        return facts.SHARED_DOMAIN  # Clouds give out random names there.
    if len(label) < _MIN_RANDOM_LETTERS or label.startswith("xn--"):
        return 0
    odd_pairs = len(_ODD_PAIR.findall(label))
    return facts.RANDOM_NAME * (odd_pairs >= max(_MIN_ODD_PAIRS, _MIN_ODD_SHARE * len(label)))
