"""Simulate kinds of intrusion that few recordings show, and harmless lookalikes of them.

Each kind is drawn across its plausible range. Run alone, this prints the severities that each gets.
"""

import argparse
from collections import Counter
from ipaddress import IPv4Address

import numpy as np

from nadscan.core import facts as f
from nadscan.core.flow import IPV4_PREFIX, SECOND_US, State, blank_flows, concat_flows
from nadscan.core.names import NAMELESS, parse_name
from nadscan.core.protocols import TCP
from nadscan.incidents.findings import NO_SITE
from nadscan.inputs.timeline import Timeline, sort_flows
from nadscan.pipeline.batch import find_incidents
from nadscan.pipeline.settings import load_model

HOST = "192.168.1.20"
START_S, DAY_S = 1_700_000_000, 86_400
WEB, TLS, RAW = f.OPENING | f.HTTP | f.NO_LANGUAGE, f.OPENING | f.TLS, f.OPENING
OLD_BROWSER, LOGIN = f.BROWSER_AGENT | f.OUTDATED_AGENT, f.OPENING | f.OTHER_PROTOCOL | f.LOGIN
UNNAMED_TLS = TLS | f.NO_SERVER_NAME | f.SELF_SIGNED


class Draw:
    def __init__(self, seed):
        self.rng = np.random.default_rng(seed)

    def between(self, least, most):
        return float(np.exp(self.rng.uniform(np.log(least), np.log(most))))

    def one_of(self, *choices):
        return choices[self.rng.integers(len(choices))]

    def odd_port(self):
        return int(self.between(1100, 30_000))

    def visit(self, name, port, facts, at_s=0, count=1, within_s=120, seconds=1, sizes=(500, 500)):
        """Return connections to one server. An empty name stands for none."""
        flows, rng = blank_flows(count), self.rng
        starts_s = START_S + at_s + np.append(0, rng.uniform(0, within_s, count - 1))
        flows["start_us"], flows["duration_s"] = starts_s * SECOND_US, seconds
        flows["src_low"] = IPV4_PREFIX | int(IPv4Address(HOST))
        flows["dst_low"] = IPV4_PREFIX | int(IPv4Address("198.18.0.0")) + rng.integers(1 << 17)
        flows["src_port"], flows["dst_port"] = rng.integers(49152, 65535, count), port
        flows["protocol"], flows["state"] = TCP, State.SF
        flows["src_bytes"], flows["dst_bytes"] = np.round(sizes)
        packets = 5 + sum(sizes) // 1400 + seconds // self.between(5, 60)
        flows["src_packets"] = flows["dst_packets"] = packets
        flows["name"], flows["is_resolved"] = parse_name(name).id if name else NAMELESS, bool(name)
        flows["facts"] = facts | (parse_name(name).facts if name else f.UNRESOLVED)
        return flows

    def held(self, name, port, facts, packets_a_second=0):
        flows = self.visit(name, port, facts, 30, seconds=self.between(600, 20_000))
        flows["src_packets"] += np.round(packets_a_second * flows["duration_s"])
        return flows

    def steady(self, name, facts):
        flows = self.visit(name, 80, facts, count=int(self.between(20, 1000)))
        flows["start_us"] = (START_S + np.arange(len(flows)) * self.between(5, 200)) * SECOND_US
        if "." not in name:
            flows["dst_low"] = flows["src_low"] + 1
        return flows

    def download(self, name, facts):
        return self.visit(name, 80, WEB | f.PROGRAM | facts, -20, sizes=(200, 400_000))

    def address_check(self):
        return self.visit("checkip.example.net", 80, WEB | f.NO_AGENT, -5)

    def upload(self, name, port, facts, at_s=0):
        sent = self.between(5e7, 5e9)
        return self.visit(name, port, facts, at_s, seconds=sent / 2e6, sizes=(sent, 8000))

    def vendor(self):
        return [self.visit(f"{label}.vendor.com", 443, TLS) for label in ("www", "api")]


def _mail(d, facts, port=587):
    return d.visit("mail.hosting.com", port, facts | f.SENT, sizes=(d.between(1500, 9e4), 700))


def _ftp(d):
    return d.visit("ftp.hosting.com", 21, LOGIN | f.SENT, sizes=(150, 600))


def _posts(d, name, facts):
    return d.visit(name, d.one_of(80, 8080), WEB | f.POST | facts, count=d.one_of(1, 2, 5, 10))


def _with_fallback(d):
    held, posts = (
        d.held("", 443, RAW),
        d.visit("", 80, f.OPENING | f.HTTP | f.POST | f.BROWSER_AGENT),
    )
    posts["dst_low"] = held["dst_low"]
    return [held, posts]


ATTACKS = {
    "reverse shell": lambda d: [
        d.visit(d.one_of("", "a.org"), d.one_of(443, 53, d.odd_port()), RAW | f.SHELL)
    ],
    "mail stealer": lambda d: [d.address_check(), _mail(d, d.one_of(LOGIN, TLS))],
    "FTP stealer": lambda d: [
        d.one_of(d.address_check(), d.download("files.org", f.NO_AGENT | f.PROGRAM_PATH)),
        _ftp(d),
    ],
    "bulk upload": lambda d: [d.upload("", d.odd_port(), d.one_of(RAW, UNNAMED_TLS))],
    "held connection": lambda d: [
        d.held(d.one_of("", "pc.duckdns.org"), d.odd_port(), d.one_of(RAW, TLS | f.SELF_SIGNED))
    ],
    "download, then posts": lambda d: [
        d.download(d.one_of("", "files.org"), f.PROGRAM_PATH | d.one_of(f.NO_AGENT, OLD_BROWSER)),
        _posts(d, d.one_of("", "panel.org"), d.one_of(f.NO_AGENT, f.BROWSER_AGENT)),
    ],
}
LOOKALIKES = {
    "game": lambda d: [d.held("", d.odd_port(), RAW, d.between(5, 60))],
    "messenger": lambda d: [d.held("", d.one_of(80, 443), RAW) for _ in range(d.one_of(1, 2))],
    "messenger that also tries HTTP": _with_fallback,
    "device's cloud": lambda d: [d.held("hub.vendor.com", d.odd_port(), RAW)],
    "VPN": lambda d: [d.held("", d.one_of(443, 10443), UNNAMED_TLS, d.between(2, 100))],
    "VPN client's search": lambda d: [
        d.address_check(),
        d.visit("", d.one_of(443, d.odd_port()), d.one_of(RAW, TLS | f.NO_SERVER_NAME)),
    ],
    "app's look at its location": lambda d: [
        d.address_check(),
        _posts(d, d.one_of("", "app.com"), 0),
    ],
    "app's posts": lambda d: [
        _posts(d, d.one_of("", "log.app.com"), d.one_of(0, f.SCRIPT_PATH)) for _ in range(3)
    ],
    "telemetry": lambda d: [
        d.steady(
            d.one_of("in.metrics.com", "inside"),
            WEB | f.POST | d.one_of(0, f.NO_AGENT, f.SCRIPT_AGENT),
        )
    ],
    "antivirus": lambda d: [_posts(d, "c.vendor.com", f.NO_AGENT | f.SCRIPT_PATH), *d.vendor()],
    "installer": lambda d: [
        d.download("dl.cdn.com", f.PROGRAM_PATH | d.one_of(0, OLD_BROWSER)),
        _posts(d, "stats.vendor.com", d.one_of(0, OLD_BROWSER)),
        *d.vendor(),
    ],
    "printer's mail": lambda d: [d.one_of(_mail(d, LOGIN, 25), _mail(d, TLS))],
    "mail client": lambda d: [
        *(d.address_check(), _mail(d, TLS)),
        d.visit("imap.hosting.com", 993, TLS),
    ],
    "mail server": lambda d: [
        d.visit(
            d.one_of("", f"mx.firm{n}.com"),
            25,
            UNNAMED_TLS | f.OTHER_PROTOCOL,
            n,
            sizes=(9000, 900),
        )
        for n in range(d.one_of(4, 20))
    ],
    "web site's upload": lambda d: [_ftp(d)],
    "cloud drive": lambda d: [d.upload("up.vendor.com", 443, TLS), *d.vendor()],
    "backup": lambda d: [
        d.upload("vault.org", port, TLS, DAY_S * day)
        for port in [d.one_of(22, 443, d.odd_port())]
        for day in range(d.one_of(1, 2, 7))
    ],
}


def episodes(count, seed):
    """Yield the kind, whether it is an attack, and the flows."""
    draw = Draw(seed)
    for kind, make in (ATTACKS | LOOKALIKES).items():
        for _ in range(count):
            yield kind, kind in ATTACKS, sort_flows(concat_flows(make(draw)))


def main(count, seed):
    model, counts = load_model("traffic").model, {}
    for kind, is_attack, flows in episodes(count, seed):
        incidents = find_incidents(Timeline.of(flows), model, NO_SITE).incidents
        worst = max((one.severity for one in incidents), default="nothing")
        counts.setdefault(f"{kind} ({'attack' if is_attack else 'harmless'})", Counter())[
            worst
        ] += 1
    for kind, own in counts.items():
        print(f"{kind}: {', '.join(f'{n} {worst}' for worst, n in own.most_common())}")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--count", type=int, default=50, help="of each kind")
    parser.add_argument("--seed", type=int, default=2)
    main(**vars(parser.parse_args()))
