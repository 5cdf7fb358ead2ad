"""Follow simulated intrusions and their lookalikes from whole packets to the report."""

import random
import re
import string

import pytest

import nadscan as api
from nadscan.core import facts
from nadscan.outputs.options import Format
from tests.conversations import (
    BROWSER,
    DIRECTORY,
    OK,
    OTHER_PC,
    OUTSIDER,
    PC,
    PROGRAM,
    SERVICES,
    TASKS,
    WMI,
    Capture,
    bind,
    call,
    certificate_record,
    create,
    request,
    tree_connect,
    write,
)
from tests.detectors.test_compromise import calls
from tests.detectors.traffic import incidents_in, logged
from tests.helpers import events, nadscan, saved, small_partitions
from tests.named_packets import client_hello
from tests.replay import Replay, alert_fields, cut

DAY, FILES, PANEL = 86_400, "198.51.100.7", "198.51.100.8"
SECRET = "hunter2-secret"
OWN = b"\xc1\x07\x99\x12 own protocol"
BULK = [OWN * 80] * 100
C2, LATERAL = "command-and-control", "lateral-movement"


def download(capture, at_s=0):
    capture.look_up(at_s, "files.org", FILES)
    return capture.talk(at_s + 1, FILES, 80, request("GET /setup.exe", "files.org"), PROGRAM)


def posts(capture, at_s=30):
    post = request(f"POST /in?id={SECRET}", "panel.org", BROWSER, f"Cookie: {SECRET}")
    for delay_s in (1, 8, 50):
        capture.look_up(at_s, "panel.org", PANEL)
        capture.talk(at_s + delay_s, PANEL, 80, post + SECRET.encode(), OK)
    return capture


def encrypted_download(*headers):
    asked = request("GET /a7Gh2", "files.org", BROWSER, "Accept-Language: en", *headers)
    capture = Capture().look_up(0, "files.org", FILES).talk(1, FILES, 80, asked, [OK, *BULK])
    return capture.talk(30, OUTSIDER, 5656, *[OWN] * 6, pause_s=25)


def intranet():
    capture = Capture().look_up(0, "wiki.firm.com", OTHER_PC)
    hello, certificate = client_hello("wiki.firm.com"), certificate_record("CN=a", "CN=a")
    return download(capture).talk(20, OTHER_PC, 443, hello, certificate)


def dead_names(capture, names, **hosts):
    for number, name in enumerate(names):
        capture.look_up(5 + number, name, **hosts)
    return capture


def random_names(count):
    rng = random.Random(0)
    return [
        "".join(rng.choices(string.ascii_lowercase, k=9 + n % 9)) + ".com" for n in range(count)
    ]


def service(capture, at_s=0, operation=12, server=OTHER_PC):
    messages = [tree_connect(r"\\pc\IPC$"), create("svcctl"), write(bind(SERVICES))]
    return capture.talk(at_s, server, 445, [*messages, write(call(operation))], OWN)


def rpc(capture, interface, operation, at_s=0, client=PC, server=OTHER_PC):
    return capture.talk(at_s, server, 49670, [bind(interface), call(operation)], OWN, client=client)


def mail(capture, *more):
    capture.look_up(0, "mail.hosting.com", OUTSIDER)
    words = [b"", b"220 mx\r\n", b"AUTH PLAIN " + SECRET.encode() + b"\r\n", b"235\r\n"]
    capture.talk(5, OUTSIDER, 587, *words, [b"DATA\r\n", b"x" * 1400])
    return capture.talk(9, OUTSIDER, *more) if more else capture


def held(server, port, pause_s=30, name=None):
    capture = Capture().look_up(0, name or "news.org", server if name else FILES)
    return capture.talk(1, server, port, *[OWN] * int(1200 / pause_s), pause_s=pause_s)


def messenger():
    capture = Capture().look_up(0, "news.org", FILES).talk(2, OUTSIDER, 443, *[OWN] * 9, pause_s=90)
    for server in (OUTSIDER, PANEL):
        post = request("POST /api", server, BROWSER, "Accept-Language: en")
        capture.talk(2, server, 443, OWN, OWN).talk(2, server, 80, post, OK)
    return capture


def polls(server):
    capture = Capture().look_up(0, "news.org", FILES)
    for number in range(300):
        capture.talk(30 + 6 * number, server, 32526, request("PUT /status", server), OK)
    return capture


def redirected_download():
    asked, moved = request("GET /install.sh", "files.org"), b"HTTP/1.1 308 Moved\r\n\r\n"
    return posts(Capture().look_up(0, "files.org", FILES).talk(1, FILES, 80, asked, moved))


def mail_after_checks(count):
    capture = Capture().look_up(0, "mail.hosting.com", OUTSIDER)
    for number in range(count):
        capture.talk(1 + 900 * number, FILES, 443, client_hello("checkip.example.org"), OWN)
    return capture.talk(20, OUTSIDER, 465, client_hello("mail.hosting.com"), OWN, BULK[:2])


def rounds(*times_s):
    capture = Capture()
    for at_s in times_s:
        rpc(capture, WMI, 24, at_s)
    return capture


def synchronised_directory():
    asked = [call(3) + bytes(400), OWN] * 30
    return Capture().talk(0, OTHER_PC, 49670, bind(DIRECTORY), OWN, *asked, pause_s=60)


def whole_infection():
    capture = dead_names(posts(download(Capture())), random_names(20))
    login = b'{"id":1,"method":"mining.subscribe","params":[]}\n'
    return service(mail(capture).talk(200, "198.51.100.9", 3333, login, b'{"id":1}\n'), 300)


def found_in(folder, capture):
    incidents = api.scan(saved(folder, bytes(capture))).incidents
    return [
        (one.class_name, one.source.ip, one.technique.narrowest.id)
        for one in incidents
        if one.severity > "low"
    ]


SHELL = b"Microsoft Windows [Version 10.0]\r\n"
COPY = [tree_connect(r"\\pc\ADMIN$"), create("a.exe", is_new=True)]
ATTACKS = {
    "download, then posts": (lambda: posts(download(Capture())), C2, PC, "T1071.001"),
    "encrypted download": (encrypted_download, C2, PC, "T1095"),
    "reverse shell": (lambda: Capture().talk(0, OUTSIDER, 443, SHELL, b"dir\n"), C2, PC, "T1095"),
    "shell inside": (
        lambda: Capture().talk(0, OTHER_PC, 4444, b"$ ", b"ls\n", b"a\nb@c:~$ "),
        C2,
        PC,
        "T1095",
    ),
    "bind shell": (
        lambda: Capture().talk(0, PC, 4444, b"", SHELL, client=OUTSIDER),
        C2,
        PC,
        "T1095",
    ),
    "held": (lambda: held(OUTSIDER, 5656), C2, PC, "T1095"),
    "dynamic name": (lambda: held(OUTSIDER, 444, name="pc.duckdns.org"), C2, PC, "T1095"),
    "mail": (lambda: mail(Capture()), "exfiltration", PC, "T1048"),
    "mail after a look at its address": (lambda: mail_after_checks(1), "exfiltration", PC, "T1048"),
    "an intruder's rounds": (lambda: rounds(0, 200, 900, 1200), LATERAL, PC, "T1021.003"),
    "domains": (
        lambda: dead_names(Capture(), random_names(20)),
        "generated-domains",
        PC,
        "T1568.002",
    ),
    "service": (lambda: service(Capture()), LATERAL, PC, "T1021"),
    "task": (lambda: rpc(Capture(), TASKS, 1), LATERAL, PC, "T1021"),
    "WMI": (lambda: rpc(Capture(), WMI, 24), LATERAL, PC, "T1021.003"),
    "DCSync": (lambda: rpc(Capture(), DIRECTORY, 3), LATERAL, PC, "T1003.006"),
    "copy": (lambda: Capture().talk(0, OTHER_PC, 445, COPY, OWN), LATERAL, PC, "T1021.002"),
    "WinRM": (
        lambda: Capture().talk(0, OTHER_PC, 5985, [b"x" * 1400] * 4, OK),
        LATERAL,
        PC,
        "T1021.006",
    ),
}
TYPOS = ("gogle", "facebok", "oldshop", "myschoolblog", "wikipeda", "dailynewspaper", "bestrecipes")
LOOKALIKES = {
    "download alone": lambda: download(Capture()),
    "large file from a page": lambda: encrypted_download("Referer: http://files.org/"),
    "posts alone": lambda: posts(Capture()),
    "posts hours after a download": lambda: posts(download(Capture()), 3 * 3600),
    "device's cloud": lambda: held(OUTSIDER, 9999, name="hub.vendor.com"),
    "game": lambda: held(OUTSIDER, 27015, pause_s=0.1),
    "messenger with several servers": messenger,
    "agent": lambda: held(OUTSIDER, 1514),
    "cloud's guest agent": lambda: polls("168.63.129.16"),
    "posts after a redirect": redirected_download,
    "dynamic DNS and mail": lambda: mail_after_checks(6),
    "database pool": lambda: held(OUTSIDER, 6432, name="db-pool.firm.com"),
    "monitor's rounds": lambda: rounds(0, 300, 601, 900),
    "synchronised directory": synchronised_directory,
    "controller": lambda: rpc(Capture().talk(0, PC, 88, OWN, OWN, client=OTHER_PC), DIRECTORY, 3),
    "forwarded events": lambda: Capture().talk(
        0, OTHER_PC, 5985, [request("POST /wsman/subscriptions/1", OTHER_PC), *BULK[:4]], OK
    ),
    "cluster": lambda: held(OTHER_PC, 9300),
    "mail client": lambda: mail(Capture(), 993, client_hello("mail.hosting.com"), OWN),
    "dead links": lambda: dead_names(
        Capture(), [f"{a}{b}.com" for a in TYPOS for b in ("", "online")]
    ),
    "blocklist": lambda: dead_names(Capture(), [f"{n}.bl.lists.org" for n in random_names(20)]),
    "query of services": lambda: service(Capture(), operation=6),
    "query by WMI": lambda: rpc(Capture(), WMI, 20),
    "client of the directory": lambda: rpc(Capture(), DIRECTORY, 12),
    "controllers": lambda: rpc(rpc(Capture(), DIRECTORY, 3), DIRECTORY, 3, 9, OTHER_PC, PC),
}


@pytest.mark.parametrize("name", ATTACKS)
def test_an_intrusion_names_its_host_and_technique(tmp_path, name):
    make, *expected = ATTACKS[name]
    assert found_in(tmp_path, make()) == [tuple(expected)]


@pytest.mark.slow
@pytest.mark.parametrize("name", LOOKALIKES)
def test_a_lookalike_asks_for_no_action(tmp_path, name):
    assert found_in(tmp_path, LOOKALIKES[name]()) == []


def test_an_allowlist_entry_has_the_port_that_stays_the_same(tmp_path):
    for name, ports in (("bind shell", ["4444"]), ("DCSync", [])):
        path = saved(tmp_path, bytes(ATTACKS[name][0]()))
        (incident,) = api.scan(path).incidents
        entry = nadscan("scan", path, "--allow-entry", incident.id).stdout
        assert re.findall(r"port = (.*)", entry) == ports
        assert not api.scan(path, allowlist=saved(tmp_path, entry, "allow")).incidents


def test_an_own_server_may_have_a_public_name(tmp_path):
    found = api.scan(saved(tmp_path, bytes(intranet()))).incidents
    assert [one for one in found if one.direction == "internal" or one.severity > "low"] == []


def test_a_lead_of_one_class_does_not_hide_a_stronger_finding_of_another(model):
    draw = {"dst_port": 1337, "duration_s": 50, "src_bytes": 3e7, "dst_bytes": 900, "name": 1}
    flows = calls([400] * 5, **draw)
    flows["facts"] = facts.OPENING | facts.UNRESOLVED
    (incident,) = incidents_in(logged([flows]), model)
    assert (incident.class_name, incident.severity) == ("exfiltration", "medium")


def test_a_channel_is_not_explained_by_the_signs_of_its_hosts_beacon(tmp_path):
    capture = posts(download(Capture()))
    for number in range(40):
        capture.talk(10 + 20 * number, OUTSIDER, 80, request("POST /a.php", OUTSIDER), OK)
    found = {one.class_name: one for one in api.scan(saved(tmp_path, bytes(capture))).incidents}
    signs = {name: {reason.feature for reason in one.reasons} for name, one in found.items()}
    assert "nameless" in signs["beacon"] - signs[C2]


def test_a_resolver_is_not_blamed_for_its_clients_names(tmp_path):
    capture = dead_names(Capture(), random_names(20))
    dead_names(capture, random_names(20), client="192.168.1.1", resolver=OUTSIDER)
    assert [source for _, source, _ in found_in(tmp_path, capture)] == [PC]


def test_days_of_routine_are_no_alert_but_a_newcomer_is_one(tmp_path):
    capture = Capture()
    for day in range(8):
        service(capture, day * DAY)
        capture.talk(day * DAY, PC, 445, tree_connect(r"\\pc\Users"), OWN, client=OTHER_PC)
        if day > 5:
            rpc(capture, TASKS, 1, day * DAY + 60, OTHER_PC, PC)
    assert {found[:2] for found in found_in(tmp_path, capture)} == {(LATERAL, OTHER_PC)}


def test_with_a_state_an_administrator_is_news_only_once(tmp_path):
    counts = []
    for day in range(4):
        path = saved(tmp_path, bytes(service(Capture(), day * DAY, server=f"192.168.1.{50 + day}")))
        scan = nadscan(
            "scan", path, "--state", tmp_path / "state", "--only-new", "--format", "json"
        )
        counts.append(len(events(scan.stdout)))
    assert counts == [1, 0, 0, 0]


def test_a_download_and_posts_add_up_across_scans_that_share_a_state(tmp_path):
    for capture in (download(Capture()), posts(Capture())):
        options = ("--state", tmp_path / "state", "--format", "json", "--min-severity", "medium")
        found = events(nadscan("scan", saved(tmp_path, bytes(capture)), *options).stdout)
    assert [event["rule"]["id"] for event in found] == [C2]


def test_the_host_is_the_machine_that_had_the_address_then(tmp_path):
    capture = (
        Capture().lease(0, b"\2\0\0\0\0\1", b"before").lease(90, b"\2\0\0\0\0\2", b"PC\x1b<7>")
    )
    service(capture.lease(900, b"\2\0\0\0\0\3", b"after"), 100)
    (incident,) = api.scan(saved(tmp_path, bytes(capture))).incidents
    assert incident.evidence.endswith("; the host is pc%1b%3c7%3e (02:00:00:00:00:02)")


@pytest.fixture(scope="module")
def infection(tmp_path_factory):
    return saved(tmp_path_factory.mktemp("infection"), bytes(whole_infection()))


def test_one_infection_is_an_incident_of_each_class_told_in_order(infection):
    report = api.scan(infection)
    assert sorted(one.class_name for one in report.incidents) == [
        *(C2, "exfiltration", "generated-domains", LATERAL, "mining")
    ]
    story = (
        f"{PC} first fetched a program, then looked up generated domains, then sent mail, then "
        "posted data, then logged in to a mining pool, then set up or started a service."
    )
    assert story in " ".join(report.render().split())


@pytest.mark.parametrize("form", [form for form in Format if not form.is_list])
def test_every_format_has_every_class_and_no_payload(infection, form):
    text = nadscan("scan", infection, "--format", form).stdout
    assert all(
        name in text for name in (C2, "exfiltration", "generated-domains", LATERAL, "mining")
    )
    assert SECRET not in text


def test_partitions_and_live_rounds_give_the_same_incidents(infection):
    report = api.scan(infection)
    with small_partitions(5):
        assert api.scan(infection).render("json") == report.render("json")
    replay = Replay().write_all(cut(infection.read_bytes(), 12))
    assert replay.final_alerts == alert_fields(report.incidents)


@pytest.mark.parametrize("name", ["held", "bind shell", "DCSync"])
def test_a_live_scan_ends_with_the_same_incident(tmp_path, name):
    content = bytes(ATTACKS[name][0]())
    alerts = Replay(lateness_s=60).write_all(cut(content, 12)).final_alerts
    (expected,) = alert_fields(api.scan(saved(tmp_path, content)).incidents)
    assert [alert[:2] + alert[3:] for alert in alerts] == [expected[:2] + expected[3:]]


def test_each_incidents_allowlist_entry_hides_it_alone(infection, tmp_path):
    ids = {one.id for one in api.scan(infection).incidents}
    for hidden in ids:
        entry = saved(tmp_path, nadscan("scan", infection, "--allow-entry", hidden).stdout, "allow")
        assert {one.id for one in api.scan(infection, allowlist=entry).incidents} == ids - {hidden}


def test_flows_alone_say_what_was_not_checked(infection, tmp_path):
    flows = saved(tmp_path, nadscan("flows", infection).stdout)
    assert "flows alone hide most malware" in " ".join(api.scan(flows).render().split())
    clean = saved(tmp_path, bytes(LOOKALIKES["query by WMI"]()))
    assert "flows alone" not in " ".join(api.scan(clean).render().split())


def test_thousands_of_calls_to_a_nameless_server_ask_for_action(model):
    flows = calls([5] * 2783)
    flows["name"] = 1
    assert [one.severity for one in incidents_in(logged([flows]), model)] == ["medium"]


@pytest.mark.parametrize(("draw", "count"), [("uniform", 1), ("expovariate", 0)])
def test_a_sleep_with_full_jitter_differs_from_chance(model, draw, count):
    for seed in range(5):
        rng = random.Random(seed)
        gaps = [
            rng.uniform(0, 120) if draw == "uniform" else rng.expovariate(1 / 60) for _ in range(90)
        ]
        flows = calls(gaps)
        flows["name"] = 1
        assert len(incidents_in(logged([flows]), model)) == count
