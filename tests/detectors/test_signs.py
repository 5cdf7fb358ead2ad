"""Check the table of points, and how scores rank leads and add up on a host."""

import re

import numpy as np
import pytest

import nadscan
from nadscan.core.names import parse_name
from nadscan.detectors.signs import Sign, Weighed, score_of, scorers
from tests.detectors.test_compromise import calls, sleeps
from tests.detectors.traffic import (
    DESKTOP,
    HOME,
    IGNORED,
    exchange,
    hosts,
    incidents_in,
    log_text,
    logged,
    scattered,
    spread,
    varied,
)
from tests.helpers import ROOT, saved

DAY = 86_400
CURVES = {(s, name): c for s, table in scorers().items() for name, c in table.items()}
SWEEP = spread(200, 0, 20, DESKTOP, hosts("192.0.2.1", 200), dst_port=445, **IGNORED)


def test_the_table_and_the_code_have_the_same_signs():
    code = "".join(path.read_text() for path in (ROOT / "nadscan/detectors").rglob("*.py"))
    named = re.findall(r'Sign\(\s*"(\w+)"| \(\s*"(\w+)",\s+(?:unled|posts|pair|outside),', code)
    assert set(map("".join, named)) == {name for _, name in CURVES} - {
        "prior",
        "include",
    }


def test_each_sign_is_held_to_one_direction():
    for curve in (np.array(curve) for curve in CURVES.values() if isinstance(curve, list)):
        steps, changes = np.diff(curve, axis=0).T
        assert np.all(steps > 0)
        assert np.all(changes >= 0) or np.all(changes <= 0)


def test_points_are_graded_and_an_unknown_value_counts_neither_way():
    counts = np.array([0, 4, 10, 20, 40, 10**6, np.nan])
    weighed = Weighed.of("scan", [Sign("failed_targets", counts, "tried {:.0f}")])
    assert weighed.points.round(1).tolist() == [-7, -7, -3.8, -1.2, 1.5, 1.5, -7]
    assert score_of(np.array([-1, 0, 1, 30])).tolist() == [0.33, 0.5, 0.67, 0.99]
    assert [reason.text for reason in weighed.reasons(4)] == ["tried 40"]


def test_the_reasons_end_with_what_speaks_against(model):
    flows = [calls(sleeps(60, 200)), calls([9], src="192.0.3.5")]
    (incident,) = incidents_in(logged(flows), model)
    assert incident.reasons[0].text == "it made at least 200 regular contacts"
    assert incident.reasons[-1].text == "but other hosts use the server"


def test_leads_are_ranked_by_score_and_the_report_lists_the_best(tmp_path):
    counts = dict(zip(hosts("192.0.3.1", 8), range(30, 110, 10), strict=True))
    flows = [calls(sleeps(60, n), f"203.0.113.{n}", src) for src, n in counts.items()]
    report = nadscan.scan(saved(tmp_path, log_text(logged(flows))), home_net=HOME)
    scores = [alert.score for alert in report.incidents]
    assert (scores == sorted(scores, reverse=True), len(set(scores))) == (True, 8)
    listed = re.findall(r"(?m)^low +beacon +(\S+)", report.render())
    assert listed == ["192.0.3.8", "192.0.3.7", "192.0.3.6", "192.0.3.0/29"]


@pytest.mark.parametrize(("start_s", "severity"), [(0, "medium"), (3 * DAY, "low")])
def test_another_incident_raises_a_lead_only_at_about_the_same_time(model, start_s, severity):
    incidents = incidents_in(logged([SWEEP, calls(sleeps(60, 80), start_s=start_s)]), model)
    assert [one.severity for one in incidents if one.class_name == "beacon"] == [severity]


def test_a_gateways_brief_polls_are_no_leads_but_a_lasting_beacon_is(model):
    page = exchange(900, varied(9000, 20_000), 20, 0.5)
    browsing = spread(9000, 0, 9000, DESKTOP, scattered(3000), dst_port=443, **page)
    polls = [calls(sleeps(20, 60), f"203.0.113.{n}", start_s=1000 + 500 * n) for n in range(1, 9)]
    (incident,) = incidents_in(logged([browsing, *polls, calls(sleeps(60, 150))]), model)
    assert (incident.is_lead, incident.flows) == (True, 150)


def test_a_host_with_new_leases_has_one_beacon(model):
    days = enumerate(hosts("192.0.3.40", 4))
    flows = [calls(sleeps(1800, 12, 0.2), src=src, start_s=DAY * n) for n, src in days]
    (incident,) = incidents_in(logged(flows), model)
    assert (incident.flows, incident.activity.count("sources")) == (48, 4)


def test_a_contact_with_a_wrong_date_is_no_beacon_of_its_own(model):
    (incident,) = incidents_in(logged([calls([*sleeps(60, 60), 400 * DAY])]), model)
    assert incident.flows == 60


def test_retries_during_an_outage_are_no_beacon(model):
    failed = IGNORED | {"src_bytes": 0, "dst_bytes": 0}
    flows = [calls([1]), calls(sleeps(20, 60, 0.2), start_s=9, **failed), calls([1300])]
    assert incidents_in(logged(flows), model) == []


def test_a_pools_refused_retries_are_no_flood(model):
    work = exchange(10**6, 10**7, 9000, 290) | {"dst_port": 3306}
    retries = spread(3000, 300, 12, DESKTOP, dst_port=3306)
    assert [one.class_name for one in incidents_in(logged([retries]), model)] == ["flood"]
    assert incidents_in(logged([spread(20, 0, 5, DESKTOP, **work), retries]), model) == []


@pytest.mark.parametrize(
    ("name", "is_data"),
    [
        ("example.com.q87cpd8ex5gvxkt44dtui9lyc8.dbl.provider.org", False),
        ("auth.eu-west-1.example.de.nodes.company.net", False),
        ("q87cpd8ex5gvxkt44dtui9lyc8q87cpd8ex5gv.com.t.tunnel.org", True),
        ("q87cpd8ex5gv.up.tunnel.org", True),
        ("0041.in.q87cpd8ex5gvxkt44dtui9lyc8q87cpd8ex5gv.tunnel.org", True),
        ("example.com.5d41402abc4b2a76b9719d911017c592.dbl.provider.org", False),
    ],
)
def test_a_name_before_a_search_domain_or_a_blocklist_is_no_data(name, is_data):
    assert (parse_name(name).data_size > 0) == is_data
