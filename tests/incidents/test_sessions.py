"""A guesser's session raises the severity, however late it is and even if guessing is allowed."""

import numpy as np
import pytest

import nadscan as api
from nadscan.core.errors import UsageError
from nadscan.core.flow import State
from nadscan.pipeline.live import updates
from tests.helpers import CLIENT, SERVER, make_flows, nadscan, saved, small_partitions
from tests.incidents.test_allowlist import REASON, site_of
from tests.pipeline.live.test_rounds import harmless, log_of
from tests.replay import Replay, alert_fields, cut
from tests.verdicts import GUESSING, incidents_of, outcome_of

HOUR, DAY = 3600, 86_400
OTHER_SERVER = "198.51.100.9"
GUESSED = "60 short logins (SSH 22) in 5 min"
FOR_THE_GUESSING = f"[[allow]]\nsource = '{CLIENT}'\nclass = 'password-guessing'{REASON}"


def logins(times_s, **fields):
    sizes = {"src_packets": 14, "dst_packets": 14, "src_bytes": 1300, "dst_bytes": 1900}
    ports = {"src_port": 40000 + np.arange(len(times_s)), "dst_port": 22}
    return make_flows(times_s, state=State.SF, duration_s=3, **sizes | ports | fields)


def guesses(start_s=0, count=60, **fields):
    return logins(start_s + np.arange(count) * 5, label=GUESSING, **fields)


def sessions(*times_s, **fields):
    return logins(times_s, src_packets=400, dst_packets=900, dst_bytes=10**6, **fields)


def describe(incidents):
    return [(i.severity, i.evidence.split(", so a guess")[0]) for i in incidents]


@pytest.mark.parametrize("chunk_flows", [7, 1000])
@pytest.mark.parametrize(
    ("times_s", "named"),
    [
        ([2 * HOUR], "1 longer session from Mar 04 14:00:00"),
        ([90 * DAY], "1 longer session from Jun 02 12:00:00"),
        ([600, DAY, 2 * DAY], "3 longer sessions from Mar 04 12:10:00 to Mar 06 12:00:00"),
        (range(DAY, DAY + 1000), "1,000 longer sessions from Mar 05 12:00:00 to Mar 05 12:16:39"),
    ],
)
def test_any_later_session_raises_the_severity_and_keeps_the_id(times_s, named, chunk_flows):
    found = incidents_of(guesses(), sessions(*times_s), chunk_flows=chunk_flows)
    assert describe(found) == [("high", f"{GUESSED}; {named}")]
    assert found[0].id == incidents_of(guesses())[0].id


@pytest.mark.parametrize(
    "other",
    [
        sessions(-600, -DAY),
        sessions(DAY, src="192.0.2.9"),
        sessions(DAY, dst=OTHER_SERVER),
        sessions(DAY, dst_port=993),
    ],
    ids=["earlier", "another client", "another server", "another service"],
)
def test_unrelated_sessions_do_not_raise_the_severity(other):
    assert describe(incidents_of(guesses(), other)) == [("low", GUESSED)]


def test_a_few_stray_verdicts_and_many_sessions_are_no_incident():
    assert incidents_of(guesses(count=5), sessions(*range(100, DAY, 600))) == []


def test_the_session_goes_to_the_latest_incident_at_its_server():
    attacks = guesses(0), guesses(2 * DAY), guesses(4 * DAY, dst=OTHER_SERVER)
    high, *others = incidents_of(*attacks, sessions(6 * DAY))
    assert (high.severity, high.id) == ("high", incidents_of(attacks[1])[0].id)
    assert describe(others) == [("low", GUESSED)] * 2


def test_a_session_after_a_few_more_tries_still_joins_the_incident():
    (incident,) = incidents_of(guesses(), guesses(DAY, count=4), sessions(DAY + 30))
    assert (incident.severity, incident.flows) == ("high", 65)


def test_among_several_servers_the_evidence_names_the_one_entered():
    attacks = guesses(), guesses(dst=OTHER_SERVER)
    (incident,) = incidents_of(*attacks, sessions(DAY, dst=OTHER_SERVER))
    assert f"1 longer session with {OTHER_SERVER} from Mar 05" in incident.evidence


@pytest.mark.parametrize("time_s", [600, DAY])
@pytest.mark.parametrize(
    ("conditions", "is_hidden"),
    [
        (f"source = '{CLIENT}'\nclass = 'password-guessing'", False),
        (f"destination = '{SERVER}'\nport = 22", False),
        (f"source = '{CLIENT}'\nexpires = 2025-03-04T12:09:00", False),
        (f"source = '{CLIENT}'", True),
        ("class = 'password-guessing'\nsessions = true", True),
    ],
)
def test_only_an_entry_that_expects_the_session_hides_it(tmp_path, conditions, is_hidden, time_s):
    site = site_of(tmp_path, f"[[allow]]\n{conditions}{REASON}")
    assert incidents_of(guesses(), site=site) == []
    outcome, whole = (outcome_of(guesses(), sessions(time_s), **s) for s in ({"site": site}, {}))
    found = outcome.suppressed if is_hidden else outcome.incidents
    assert describe(found) == describe(outcome.incidents + outcome.suppressed)
    assert describe(found) == describe(whole.incidents)
    assert (found[0].severity, outcome.hits[0]) == ("high", 60 + is_hidden)


def test_a_session_before_allowed_guesses_does_not_hide_one_after_them(tmp_path):
    attack = guesses(count=5), sessions(DAY, DAY + 1000), guesses(DAY + 600)
    (incident,) = incidents_of(*attack, site=site_of(tmp_path, FOR_THE_GUESSING))
    assert (incident.severity, "to Mar 05 12:16:40" in incident.evidence) == ("high", True)


def test_sessions_takes_only_true_or_false(tmp_path):
    with pytest.raises(UsageError, match="sessions: write true or false"):
        site_of(tmp_path, f"[[allow]]\nport = 22\nsessions = 'no'{REASON}")


def test_a_generated_entry_hides_a_session_only_if_its_incident_had_one(tmp_path):
    before = saved(tmp_path, log_of(guesses()), "before")
    after = saved(tmp_path, log_of(guesses(), sessions(DAY)), "after")
    (incident,) = api.scan(before).incidents
    for log, left, warns in ((before, ["high"], False), (after, [], True)):
        entry = nadscan("scan", log, "--allow-entry", incident.id)
        found = api.scan(after, allowlist=saved(tmp_path, entry.stdout)).incidents
        assert [alert.severity for alert in found] == left
        assert ("also hides break-ins" in entry.stderr) == warns


@pytest.mark.slow
@pytest.mark.parametrize("rules", ["none", "allowlist", "min_severity"])
@pytest.mark.parametrize("times_s", [[1.5 * HOUR], [9 * HOUR], [5 * HOUR, 15 * HOUR]])
def test_a_live_scan_ends_with_what_a_scan_of_the_file_finds(tmp_path, times_s, rules):
    settings = {
        "none": {},
        "allowlist": {"allowlist": saved(tmp_path, FOR_THE_GUESSING, "allow")},
        "min_severity": {"min_severity": "high"},
    }[rules]
    content = log_of(guesses(), sessions(*times_s), harmless(np.arange(0, 20 * HOUR, 30)))
    with small_partitions(100):
        report = api.scan(saved(tmp_path, content), **settings)
    replay, counted = Replay(**settings), []
    for part in [*cut(content, 60), None]:
        replay.write(part)
        counted.append(replay.summary["incidents"])
    (incident,), severities = report.incidents, [alert.severity for alert in replay.alerts]
    assert (replay.final_alerts, max(counted)) == (alert_fields([incident]), 1)
    assert (severities, incident.severity) == (sorted(severities), "high")
    assert [(alert.id, alert.revision) for alert in replay.alerts] == [
        (incident.id, revision) for revision in range(len(severities))
    ]
    assert replay.alerts[-1].reasons == incident.reasons
    assert alert_fields(api.Report(replay.rounds.result()).incidents) == alert_fields([incident])
    for key in ("severities", "flagged_flows", "below_min_severity", "suppressed", "allowlist"):
        assert replay.summary[key] == report.summary[key], key


def test_a_live_scan_reports_the_session_at_once():
    replay = Replay()
    replay.write(log_of(guesses(), harmless(np.arange(0, DAY, 60))))
    replay.write(log_of(harmless(DAY + np.arange(30))))
    (alert,) = replay.write(log_of(sessions(DAY + 40)))
    assert (alert.severity, alert.revision, alert.is_repeat) == ("high", 1, False)
    replay.write(None)


def test_a_live_scan_forgets_the_oldest_guessers_first(monkeypatch):
    monkeypatch.setattr(updates, "MAX_PAST_INCIDENTS", 2)
    clients = [f"203.0.113.{number}" for number in range(1, 4)]
    attacks = [guesses(4 * HOUR * number, src=client) for number, client in enumerate(clients)]
    entered = sessions(*2 * DAY + np.arange(3), src=clients)
    replay = Replay().write_all(cut(log_of(*attacks, entered, harmless(range(0, 2 * DAY, 90))), 30))
    assert [severity for *_, severity, _ in replay.final_alerts] == ["low", "high", "high"]
