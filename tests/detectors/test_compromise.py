"""Check beacons, tunnels and spam, and the harmless traffic that looks like them, all simulated."""

import numpy as np
import pytest

from nadscan.core.flow import State, concat_flows
from nadscan.core.names import NAMELESS, parse_name
from nadscan.core.protocols import ICMP, UDP
from tests.detectors.traffic import (
    DESKTOP,
    IGNORED,
    VICTIM,
    exchange,
    hosts,
    incidents_in,
    logged,
    named,
    spread,
    varied,
    visitors,
)
from tests.helpers import make_flows

HOUR, DAY = 3600, 86_400
USUAL = visitors(HOUR)
C2, PROXY, RESOLVER, RELAY = "203.0.113.200", "192.0.2.8", "192.0.2.53", "192.0.2.25"
CHECK_IN = exchange(420, 180, 6, 0.2) | {"dst_port": 443}
MAIL_SERVERS = hosts("11.0.0.1", 300, 2**17 + 1)
BEACON = f"beacon {DESKTOP}"


def ids(*names):
    return np.array([parse_name(name).id for name in names])


def sleeps(period_s, count, jitter=0.0):
    """Implants mostly take a random share off each sleep."""
    return period_s * (1 - jitter * np.random.default_rng(count).random(count))


def calls(gaps_s, dst=C2, src=DESKTOP, start_s=0, **fields):
    count = len(gaps_s)
    ports = {"src_port": 20000 + (np.arange(count) + round(start_s * 100)) % 40000}
    targets = dst if isinstance(dst, str) else np.resize(dst, count)
    return make_flows(start_s + np.cumsum(gaps_s), src, targets, **CHECK_IN | ports | fields)


def with_tasks(gaps_s):
    """After every third check-in, the implant posts a result."""
    return np.insert(gaps_s, np.arange(3, len(gaps_s), 3), 0.3)


def browsing(names, count=300, **fields):
    page = exchange(900, varied(count, 20_000), 20, 0.5) | fields
    chosen = np.resize(ids(*names), count)
    return spread(count, 0, HOUR, DESKTOP, hosts("13.0.0.1", 30), dst_port=443, name=chosen, **page)


BEACONS = {
    "every minute": [calls(sleeps(60, 60))],
    "every five seconds": [calls(sleeps(5, 100))],
    "every hour, with jitter": [calls(sleeps(HOUR, 48, 0.3))],
    "half the period of jitter": [calls(sleeps(60, 100, 0.5))],
    "heavy jitter": [calls(sleeps(60, 150, 0.85))],
    "changes of pace": [calls(np.r_[sleeps(60, 15), sleeps(3, 80, 0.2), sleeps(300, 10)])],
    "results between check-ins": [calls(with_tasks(sleeps(30, 60, 0.2)))],
    "results between quick check-ins": [calls(with_tasks(sleeps(3, 120, 0.2)))],
    "two implants at one pace": [calls(sleeps(60, 60)), calls(sleeps(60, 60), start_s=11)],
    "four implants at one pace": [calls(sleeps(60, 30), start_s=s) for s in (0, 1, 9, 12)],
    "an operator at work": [calls(np.r_[sleeps(60, 8), sleeps(0.3, 140, 0.3), sleeps(60, 8)])],
    "two ports at two paces": [
        calls(sleeps(23, 100, 0.3)),
        calls(sleeps(31, 75, 0.3), start_s=1, dst_port=80),
    ],
    "office hours for a week": [calls(sleeps(900, 32, 0.2), start_s=DAY * n) for n in range(5)],
    "a dead server": [calls(sleeps(20, 100), **IGNORED, src_bytes=0, dst_bytes=0, dst_port=4444)],
    "by name, at many addresses": [
        calls(sleeps(60, 300, 0.3), hosts("13.1.0.1", 9, 2**16), name=ids("cdn-check.org"))
    ],
    "a domain with two names": [
        calls(sleeps(60, 60), name=ids("a.cdn-check.org")),
        calls([5], name=ids("stage.cdn-check.org")),
    ],
    "under the name of a vendor that the host uses": [
        calls(sleeps(60, 60), name=ids("www.vendor.com")),
        browsing([f"{part}.vendor.com" for part in ("www", "login", "cdn")], is_resolved=True),
    ],
    "each connection left open until the next": [
        calls(sleeps(30, 60, 0.3), name=ids("cdn-check.org"), duration_s=20)
    ],
    "through a proxy": [
        calls(sleeps(60, 60), PROXY, dst_port=3128, name=ids("cdn-check.org")),
        *(calls([3, 80, 9], PROXY, host, dst_port=3128) for host in hosts("192.0.3.1", 20)),
    ],
    "to a web server inside": [calls(sleeps(5, 100), "192.0.3.200", dst_port=8080)],
    "to an odd port inside, by HTTP": [
        calls(sleeps(5, 100), "192.0.3.200", dst_port=9090, name=ids("192.0.3.200:9090"))
    ],
    "to a private name among others": [
        calls(sleeps(5, 100), "192.0.3.200", name=ids("kali.lan")),
        browsing(["wiki.lan", "git.lan", "mail.lan"]),
    ],
    "replies only": [calls(sleeps(60, 60), state=State.SHR, src_packets=0, src_bytes=0)],
    "over UDP": [calls(sleeps(90, 80, 0.1), protocol=UDP, dst_port=41414)],
    "to many peers": [
        calls(sleeps(1800, 60, 0.05), peer, start_s=n, dst_port=3000 + 7 * n)
        for n, peer in enumerate(MAIL_SERVERS[:12])
    ],
}

NO_BEACONS = {
    "random contacts": [calls(np.random.default_rng(0).exponential(30, 400), name=NAMELESS)],
    "NTP": [calls(sleeps(64, 500), protocol=UDP, dst_port=123)],
    "an update check": [calls(sleeps(900, 96), name=ids("update.vendor.com"))],
    "a vendor's many names": [
        calls(sleeps(45, 100), name=ids("push.vendor.com")),
        browsing([f"{part}.vendor.com" for part in ("www", "login", "cdn")]),
    ],
    "a vendor whose address was known before the input began": [
        calls(sleeps(45, 100), name=ids("push.vendor.com"), is_resolved=np.arange(100) > 70),
        browsing([f"{part}.vendor.com" for part in ("www", "login", "cdn")], is_resolved=True),
    ],
    "a vendor that the browser looks up over HTTPS": [
        calls(sleeps(45, 100), name=ids("push.vendor.com")),
        calls([9], "13.9.0.1", name=ids("os.vendor.com"), is_resolved=True),
        browsing([f"{part}.vendor.com" for part in ("www", "login", "cdn")]),
    ],
    "a vendor that is also reached through a proxy": [
        calls(sleeps(45, 100), PROXY, dst_port=8080, name=ids("push.vendor.com")),
        browsing([f"{part}.vendor.com" for part in ("www", "login", "cdn")], is_resolved=True),
    ],
    "a check at many addresses": [calls(sleeps(45, 300), hosts("13.1.0.1", 9), name=ids("ok.org"))],
    "a server that all hosts use": [calls(sleeps(60, 60), src=h) for h in hosts("192.0.3.1", 8)],
    "long polls": [calls(sleeps(30, 100), name=ids("chat.org"), duration_s=29.5)],
    "keep-alives of one connection": [calls(sleeps(400, 100), src_port=50123)],
    "a video's segments": [calls(sleeps(10, 200, 0.2), dst_bytes=3e6, dst_packets=2000)],
    "a monitor": [calls(sleeps(30, 100), one, dst_port=80) for one in hosts("192.0.2.100", 5)],
    "a database poll": [calls(sleeps(30, 100), VICTIM, dst_port=6379)],
    "an outsider's polls": [calls(sleeps(30, 100), VICTIM, C2)],
}


@pytest.mark.parametrize("case", BEACONS)
def test_each_beacon_is_one_incident(model, case):
    incidents = incidents_in(logged([USUAL, *BEACONS[case]]), model)
    assert named(incidents) == [BEACON]
    assert incidents[0].flows >= len(BEACONS[case][0])


@pytest.mark.parametrize("case", NO_BEACONS)
def test_routine_contact_is_no_beacon(model, case):
    assert named(incidents_in(logged([USUAL, *NO_BEACONS[case]]), model)) == []


def test_contacts_at_random_times_are_seldom_a_rhythm(model):
    rng = np.random.default_rng(0)
    sizes = zip(
        hosts("192.0.3.1", 250),
        rng.integers(20, 400, 250),
        2 ** rng.uniform(0, 10, 250),
        strict=True,
    )
    flows = [
        calls(rng.exponential(mean_s, n), f"13.0.0.{src.split('.')[3]}", src)
        for src, n, mean_s in sizes
    ]
    assert len(incidents_in(logged(flows), model)) <= 2


def test_a_beacons_evidence_gives_its_figures(model):
    flows = [calls(np.tile([54, 60, 66], 30)), calls([9], src="192.0.3.5")]
    (incident,) = incidents_in(logged(flows), model)
    assert incident.evidence == (
        "90 flows by TCP on port 443 in 89 min, every 60 s ± 10%; "
        "usually 420 bytes sent and 180 bytes received; 1 other host contacted the server"
    )


def test_a_false_name_is_shown_and_given_as_a_reason(model):
    flows = BEACONS["under the name of a vendor that the host uses"]
    (incident,) = incidents_in(logged(flows), model)
    assert incident.flows == 60
    assert any("the name seems false" in reason.text for reason in incident.reasons)


@pytest.mark.parametrize(
    ("fields", "severity"),
    [
        ({}, "low"),
        ({"name": NAMELESS}, "low"),
        ({"dst_port": 4444, **IGNORED}, "low"),
        ({"name": NAMELESS, "dst_port": 4444}, "medium"),
        ({"name": NAMELESS, **IGNORED}, "medium"),
        ({"dst_port": 4444, "src_bytes": 200_000}, "medium"),
    ],
)
def test_a_beacon_is_a_lead_until_two_signs_speak_against_it(model, fields, severity):
    (incident,) = incidents_in(logged([calls(sleeps(60, 100), **fields)]), model)
    assert (incident.class_name, incident.severity) == ("beacon", severity)


def test_a_host_with_two_kinds_of_incident_comes_first_and_its_lead_is_raised(model):
    sweep = spread(200, 0, 20, DESKTOP, hosts("192.0.2.1", 200), dst_port=445, **IGNORED)
    flood = spread(30_000, 100, 10, hosts("198.51.100.1", 200), **IGNORED)
    incidents = incidents_in(logged([USUAL, sweep, flood, calls(sleeps(60, 60))]), model)
    assert named(incidents) == [f"host-sweep {DESKTOP}", BEACON, f"flood {VICTIM}"]
    assert incidents[1].severity == "medium"


def look_ups(template, count, span_s, size=0, src=DESKTOP, dst=RESOLVER, is_data=False):
    rng = np.random.default_rng(count)
    labels = (rng.bytes(size // 2).hex() if size else n % 256 for n in range(count))
    names = [parse_name(template.format(label)) for label in labels]
    sizes = np.array([name.data_size for name in names])
    asked = {
        "question_bytes": sizes,
        "questions": sizes > 0,
        "data_messages": is_data * (sizes > 0),
    }
    fields = exchange(sizes + 30, sizes + 90, 1, 0.02) | {"protocol": UDP, "dst_port": 53}
    return spread(count, 0, span_s, src, dst, name=[name.id for name in names], **fields, **asked)


def pings(count, span_s, size, reply_size=None, **fields):
    replies = count * (size if reply_size is None else reply_size)
    echo = {"protocol": ICMP, "src_port": 8, "dst_port": 0, "state": State.OTH}
    echo |= {"dst_packets": count * bool(replies)} | fields
    return make_flows([0], DESKTOP, C2, **exchange(count * size, replies, count, span_s) | echo)


def mail(count, src=DESKTOP, servers=MAIL_SERVERS, **fields):
    delivery = exchange(varied(count, 9000) + 900, 600, 20, 2) | {"dst_port": 25}
    return spread(count, 0, HOUR, src, servers, **delivery | fields)


TUNNEL = "{}.t.tunnel.org"
UNNAMED = {"protocol": UDP, "dst_port": 53}
ATTACKS = {
    "dns-tunnel": {
        "fast": [look_ups(TUNNEL, 20_000, 60, 60)],
        "a name every ten minutes": [look_ups(TUNNEL, 144, DAY, 40)],
        "short names, data in answers": [look_ups(TUNNEL, 200, HOUR, 8, is_data=True)],
        "behind labels that look like a name": [look_ups("7.id.{}.tunnel.org", 200, 60, 60)],
        "direct": [look_ups(TUNNEL, 200, 60, 60, dst=C2)],
        "through a visible resolver": [
            look_ups(TUNNEL, 200, 60, 60),
            look_ups(TUNNEL, 200, 60, 60, RESOLVER, C2),
        ],
        "without names": [
            spread(300, 0, 600, DESKTOP, RESOLVER, **exchange(210, 300, 1, 0), **UNNAMED)
        ],
    },
    "icmp-tunnel": {
        "a shell": [pings(200, 300, 90.5, 410.2)],
        "a download": [pings(20_000, 30, 80.5, 1300.7)],
        "a file in equal parts": [pings(80, 10, 512)],
        "a part every ten seconds": [pings(80, 790, 512)],
        "a quick upload in usual pings": [pings(30_000, 3, 56, 0, data_messages=25_000)],
        "usual pings with changing bodies": [pings(60, 59, 56, data_messages=59)],
    },
    "spam": {
        "turned away by most": [mail(200, src_bytes=40), mail(40, servers=MAIL_SERVERS[200:])],
        "blocked by half": [
            mail(60, **IGNORED, src_bytes=0, dst_bytes=0),
            mail(60, servers=MAIL_SERVERS[200:]),
        ],
        "with stolen accounts": [mail(60, dst_port=587)],
        "from a host whose port 25 is probed": [
            mail(200, src_bytes=40),
            mail(8, MAIL_SERVERS, DESKTOP, src_bytes=20),
        ],
        "from a host that gets one message": [
            mail(200, src_bytes=40),
            mail(1, MAIL_SERVERS, DESKTOP),
        ],
    },
}

LOOKALIKES = {
    "blocklist look-ups": [look_ups("{}.2.0.192.zen.blocklist.org", 250, 60, is_data=True)],
    "reverse look-ups": [look_ups("{}.2.0.192.in-addr.arpa", 250, 60)],
    "mail keys": [look_ups("{}._domainkey.provider.com", 250, HOUR, 20, is_data=True)],
    "a CDN": [look_ups("{}.cdn.com", 300, HOUR, 36), browsing(["img.cdn.com"])],
    "short host names": [look_ups("{}.university.edu", 500, HOUR, 10)],
    "a busy resolver": [spread(3000, 0, 600, RESOLVER, C2, **exchange(60, 400, 1, 0), **UNNAMED)],
    "ping": [pings(3600, 3599, 56)],
    "a large ping": [pings(300, 299.4, 1000)],
    "a large ping with cut replies": [pings(300, 299.4, 1000, 68)],
    "a test of the MTU": [pings(100, 2, 1472)],
    "a relay with incoming mail": [
        mail(300, RELAY, src_bytes=40),
        mail(30, MAIL_SERVERS, RELAY),
    ],
    "a relay that only sends": [mail(600, RELAY), mail(200, RELAY, MAIL_SERVERS[:9], src_bytes=40)],
    "a mail program": [mail(100, servers=MAIL_SERVERS[:3], dst_port=465)],
}


@pytest.mark.parametrize(("kind", "case"), [(k, case) for k in ATTACKS for case in ATTACKS[k]])
def test_each_tunnel_or_spammer_is_one_incident(model, kind, case):
    incidents = incidents_in(logged([USUAL, *ATTACKS[kind][case]]), model)
    assert named(incidents) == [f"{kind} {DESKTOP}"]
    assert incidents[0].flows >= len(ATTACKS[kind][case][0])
    assert (incidents[0].severity, bool(incidents[0].reasons)) == ("high", True)


@pytest.mark.parametrize("case", LOOKALIKES)
def test_lookalikes_of_tunnels_and_spam_are_left_alone(model, case):
    assert named(incidents_in(logged([USUAL, *LOOKALIKES[case]]), model)) == []


def test_a_flood_of_large_pings_is_no_tunnel(model):
    flood = pings(60_000, 60, 1000.3, 0, data_messages=59_999)
    assert named(incidents_in(concat_flows([flood]), model)) == [f"flood {C2}"]


def test_a_sweep_for_mail_servers_is_no_spam(model):
    sweep = spread(3000, 0, 60, DESKTOP, hosts("11.0.0.1", 3000, 2**14), dst_port=25, **IGNORED)
    assert named(incidents_in(logged([sweep]), model)) == [f"host-sweep {DESKTOP}"]


def test_pings_to_a_broadcast_address_are_no_tunnel(model):
    smurf = pings(40, 20, 1000)
    smurf["dst_low"], smurf["dst_packets"], smurf["dst_bytes"] = smurf["src_low"] | 0xFF, 0, 0
    assert named(incidents_in(logged([smurf]), model)) == []
