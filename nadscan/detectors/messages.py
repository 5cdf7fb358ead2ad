"""Measure what HTTP, TLS and DNS show of a server, for beacons and command channels alike."""

from collections.abc import Iterator

import numpy as np

from nadscan.core import facts
from nadscan.core.facts import has_all, has_any
from nadscan.core.flow import Flows, Mask, Zone
from nadscan.core.hashes import combine_hashes, host_hashes
from nadscan.core.names import domains_of, has_name, has_public_name
from nadscan.core.ports import DNS_PORT, is_odd_port, may_be_proxy_port
from nadscan.core.protocols import TCP
from nadscan.detectors.signs import Sign
from nadscan.features.groups import Groups, Sample

# What falls short by less may still add up with the host's other servers.
MIN_REVIEWED_POINTS = -4.5


def is_own_server(flows: Flows) -> Mask:
    """A public name at an inside address is reached through a proxy, or is the site's own."""
    is_proxied = has_public_name(flows) & may_be_proxy_port(flows["dst_port"])
    return np.asarray((flows["dst_zone"] == Zone.INSIDE) & ~is_proxied)


def is_nameless(flows: Flows) -> Mask:
    """With a name of 0, the input shows no names at all."""
    return np.asarray((flows["name"] != 0) & ~has_name(flows) & (flows["dst_zone"] != Zone.INSIDE))


def is_known_nameless(flows: Flows) -> Mask:
    """Only HTTP and TLS name their server. Of others, the client's DNS must be in view."""
    return is_nameless(flows) & has_any(flows, facts.HTTP | facts.TLS | facts.UNRESOLVED)


def with_sites_of(sample: Sample, which: Mask) -> Sample:
    """Keep these flows, and all other connections to their domains or servers."""
    if not which.any():
        return sample.where(which)
    flows = sample.flows
    is_look_up = (flows["dst_port"] == DNS_PORT) & ~which
    return sample.where(sample.by("site").any(which) & (flows["protocol"] == TCP) & ~is_look_up)


def signs_of_messages(pair: Groups) -> Iterator[Sign]:
    flows = pair.sample.flows
    # A browser that follows links explains the other requests to that server too.
    is_browsed = pair.any(has_all(flows, facts.REFERRER, without=facts.POST | facts.NO_LANGUAGE))
    unled = pair.where(~is_browsed & ~pair.any(has_any(flows, facts.OCSP)))
    posts = unled.where(has_any(flows, facts.POST))
    yield Sign("posts", posts.size(), "it posts data with no Referer header")
    # Few servers inside have a signed certificate, and few for mail or remote desktops.
    outside = pair.where(~is_own_server(flows) & ~has_any(flows, facts.OTHER_PROTOCOL))
    is_shell = facts.is_shell(flows) | pair.sample["is_turned"]
    is_false = has_all(flows, facts.BROWSER_AGENT | facts.NO_LANGUAGE)
    for name, among, is_shown, text in (
        ("false_browser", unled, is_false, "it poses as a browser, but lacks Accept-Language"),
        ("outdated_agent", unled, facts.OUTDATED_AGENT, "its user agent is long out of date"),
        ("no_agent", unled, facts.NO_AGENT, "it gives no user agent"),
        ("script_agent", unled, facts.SCRIPT_AGENT, "its user agent is a script's"),
        ("script_path", posts, facts.SCRIPT_PATH, "it posts to a script, such as a PHP page"),
        ("old_http", posts, facts.HTTP_1_0, "it posts by HTTP/1.0, as hand-written code does"),
        ("not_found", posts, facts.NOT_FOUND, "the server answers its posts with 404"),
        ("no_server_name", outside, facts.NO_SERVER_NAME, "its TLS names no server"),
        ("self_signed", outside, facts.SELF_SIGNED, "the server's certificate is self-signed"),
        ("default_subject", outside, facts.DEFAULT_SUBJECT, "the certificate has example values"),
        ("unknown_protocol", pair, facts.is_unknown_protocol(flows), "the protocol is unknown"),
        ("shell", pair, is_shell, "the host gives the other end a shell"),
        ("random_name", pair, facts.RANDOM_NAME, "the server's domain looks random"),
    ):
        mask = has_any(flows, is_shown) if isinstance(is_shown, int) else is_shown
        yield Sign(name, among.any(mask), text)
    agents = facts.NO_AGENT | facts.BROWSER_AGENT | facts.SCRIPT_AGENT
    is_product = has_all(flows, facts.HTTP | facts.OPENING, without=agents)
    yield Sign("product", pair.mean(is_product * 1.0), "the user agent names an application")
    is_dynamic = has_any(flows, facts.SHARED_DOMAIN) & is_odd_port(flows["dst_port"])
    yield Sign(
        "dynamic_name", pair.any(is_dynamic), "the name is from a dynamic DNS or hosting service"
    )


def signs_of_vendors(pair: Groups) -> Iterator[Sign]:
    """A vendor's service has other clients, names and addresses, and a signed certificate."""
    sample, flows = pair.sample, pair.sample.flows
    others = sample.by("site").distinct("src") - 1
    yield Sign("other_hosts", others, "other hosts use the server or its domain")
    is_usual = has_all(flows, facts.TLS, without=facts.SELF_SIGNED) & has_name(flows)
    names = sample.by("site").where(is_usual | has_any(flows, facts.REFERRER))
    other_names = names.distinct("server") - pair.any(names.among)
    yield Sign("known_domain", other_names, "hosts use other names under its domain")
    size = np.maximum(pair.distinct("dst"), sample.by("site").distinct("server"))
    yield Sign("vendor", size, "the server has {:.0f} addresses or names, as a vendor's does")
    is_signed = pair.any(has_any(flows, facts.CA_SIGNED))
    yield Sign("ca_signed", is_signed, "an authority signed the server's certificate")
    yield Sign("inside", pair.any(is_own_server(flows)), "the other host is one of your own")
    is_unplaced = flows["src_zone"] == Zone.UNKNOWN
    yield Sign("unplaced", pair.any(is_unplaced), "it is not known whether the host is yours")


def is_relayed_question(flows: Flows, counted: Mask | bool = True) -> Mask:
    """Mark the look-ups of a resolver that was itself asked for that domain, in a counted flow."""
    domains = domains_of(flows)
    sources, targets = (combine_hashes(host_hashes(flows, s), domains) for s in ("src", "dst"))
    return np.isin(sources, targets[(sources != targets) & counted])
