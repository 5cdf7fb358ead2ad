"""Say what a domain name's own letters show."""

import re
from functools import lru_cache

from nadscan.core import facts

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


def facts_of(name: str, domain: str) -> int:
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
