"""Reading the logs of firewalls and clouds, inside syslog or another envelope."""

import csv
import io
import json
import os
from datetime import UTC, datetime
from zoneinfo import ZoneInfo

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from nadscan.inputs.logs.syntax import text
from tests.helpers import CLIENT, NOON, SERVER, columns, nadscan, read, saved
from tests.inputs.logs.device_logs import BSD, ISO, STARTS_ONLY, UFW, WITH_COUNTS, kernel
from tests.replay import Replay

LOGS = STARTS_ONLY | WITH_COUNTS
SYSLOGS = [name for name in LOGS if name not in ("journal", "splunk", "windows", "azure")]
SHOWN = "start src_ip dst_ip dst_port protocol"
FLOWS = [
    f"2025-03-04T12:00:00.000000Z {CLIENT} {SERVER} 443 tcp",
    f"2025-03-04T12:00:05.000000Z {CLIENT} {SERVER} 23 tcp",
]
OTHERS = [
    f"{BSD(1)} gw dhcpd[7]: DHCPACK on 192.0.2.9 to 00:00:5e:00:53:01 via 192.0.2.254",
    f"{BSD(2)} gw audit[8]: type=1400 src=192.0.2.9 dst=192.0.2.8 comm=cat name=/etc/hosts",
    f'{BSD(3)} gw app[9]: {{"level": "info", "peer": "192.0.2.9", "took": 3}}',
]


def written(folder, lines, time_s=NOON + 3600, name="input"):
    path = saved(folder, "\n".join(lines) + "\n", name)
    os.utime(path, (time_s, time_s))
    return path


def assert_read_right(loaded):
    assert (columns(loaded.flows, SHOWN), loaded.problems) == (FLOWS, [])
    assert columns(loaded.flows, "dst_packets")[1] == "0"


@pytest.mark.parametrize("name", LOGS)
def test_each_device_gives_the_same_flows(tmp_path, name):
    loaded = read(written(tmp_path, LOGS[name]))
    assert_read_right(loaded)
    counts = columns(loaded.flows, "src_packets src_bytes dst_packets dst_bytes")[0]
    assert counts == ("5 500 4 9000" if name in WITH_COUNTS else "- - - -")


@pytest.mark.parametrize("name", SYSLOGS)
def test_other_programs_lines_are_counted_and_are_no_damage(tmp_path, monkeypatch, name):
    monkeypatch.setattr(text, "BLOCK_CHARACTERS", 2000)
    loaded = read(written(tmp_path, OTHERS * 40 + LOGS[name] + OTHERS))
    assert_read_right(loaded)
    assert loaded.skipped["other message"] == 123


@pytest.mark.parametrize("separator", ",;\t")
@pytest.mark.parametrize("name", SYSLOGS)
def test_a_log_that_went_through_a_spreadsheet_is_read_alike(tmp_path, name, separator):
    rows, content = [line.split(",") for line in LOGS[name]], io.StringIO()
    width = max(map(len, rows)) + 2
    csv.writer(content, delimiter=separator).writerows(r + [""] * (width - len(r)) for r in rows)
    path = saved(tmp_path, content.getvalue().encode("utf-16"))
    os.utime(path, (NOON + 3600,) * 2)
    assert_read_right(read(path))


@pytest.mark.parametrize("name", [name for name in LOGS if name not in ("splunk", "azure")])
def test_each_log_can_be_followed_line_by_line(name):
    replay = Replay().write_all([f"{line}\n".encode() for line in LOGS[name]])
    assert replay.summary["flows"] == 2


@pytest.mark.parametrize("name", SYSLOGS)
def test_lines_that_were_copied_from_a_terminal_or_a_page_are_read_alike(tmp_path, name):
    lines = [f"\x1b[0;33m{line}\x1b[0m".replace(" ", "\xa0") for line in LOGS[name]]
    assert_read_right(read(written(tmp_path, lines)))


def test_several_devices_may_share_a_file(tmp_path):
    logs = [
        [line.replace("40000", str(40000 + n)) for line in LOGS[name]]
        for n, name in enumerate(SYSLOGS)
    ]
    loaded = read(written(tmp_path, [line for log in logs for line in log]))
    assert (sorted(columns(loaded.flows, SHOWN)), loaded.problems) == (
        sorted(FLOWS * len(logs)),
        [],
    )


def test_a_user_name_cannot_pass_for_a_firewalls_line(tmp_path):
    forged = f"{BSD(1)} gw sshd[9]: Invalid user {kernel('DROP ', 99)} from 203.0.113.9"
    assert_read_right(read(written(tmp_path, [*LOGS["ufw"], forged])))
    entry = json.dumps({"SYSLOG_IDENTIFIER": "sshd", "MESSAGE": forged.partition("]: ")[2]})
    assert_read_right(read(written(tmp_path, [*LOGS["journal"], entry])))


def test_a_packet_that_several_rules_and_files_log_is_still_a_lone_one(tmp_path):
    lines = [*LOGS["ufw"], *(line.replace("ALLOW", "AUDIT") for line in LOGS["ufw"][:1])]
    written(tmp_path, lines, name="ufw.log")
    written(tmp_path, OTHERS + lines, name="syslog")
    assert columns(read(tmp_path).flows, "state src_packets") == ["- -", "S0 1"]


def test_a_firewalls_line_that_is_cut_short_is_reported(tmp_path):
    loaded = read(written(tmp_path, [LOGS["ufw"][0][:125], *LOGS["ufw"]]))
    assert "1 row skipped" in loaded.problems[0]


def test_a_syslog_without_flows_is_passed_over_in_a_folder(tmp_path):
    written(tmp_path, OTHERS, name="syslog")
    written(tmp_path, LOGS["ufw"], name="ufw.log")
    loaded = read(tmp_path)
    assert_read_right(loaded)
    assert "syslog (not a log of flows)" in loaded.passed_over


def test_logged_packets_of_one_connection_are_one_flow(tmp_path):
    back = {"src": SERVER, "dst": CLIENT, "src_port": 443}
    packets = [kernel("", 443), kernel("", 443), kernel("", 40000, "ACK SYN", **back)]
    packets += [kernel("", 40000, "ACK PSH", size=1040, **back)] * 500
    packets += [kernel("", 443, "ACK FIN", size=40), kernel("", 40000, "ACK FIN", size=40, **back)]
    flows = read(written(tmp_path, [f"{ISO(0)} gw kernel: {packet}" for packet in packets])).flows
    assert columns(flows, "src_ip state src_packets dst_packets") == [f"{CLIENT} SF 3 502"]


def test_the_report_says_that_a_log_has_only_blocked_traffic(tmp_path):
    assert read(written(tmp_path, LOGS["ufw"])).blind_spots == []
    assert "only blocked traffic" in read(written(tmp_path, LOGS["ufw"][1:])).blind_spots[0]


def test_the_asas_teardown_takes_its_direction_from_the_built_message(tmp_path):
    lines = [line.replace("/443", "/50000") for line in LOGS["asa"]]
    assert columns(read(written(tmp_path, lines)).flows, "src_ip dst_port")[0] == f"{CLIENT} 50000"


@pytest.mark.parametrize(
    "header",
    [
        "Tue 2025-03-04 15:00:00 +03 gw",
        "2025-03-04 7:00:00 AM EST gw",
        "2025 Mar  4 12:00:00 gw",
        "/var/log/kern.log:Mar  4 12:00:00 gw",
        "<4>block-1 Mar 04 2025 12:00:00:",
        "Mar  4 12:30:00 relay 1 2025-03-04T13:00:00+01:00 block-1",
        "Tue Mar  4 12:00:00 2025 kern.warn",
        f"{NOON}.000000 gw",
    ],
)
def test_each_style_of_header_gives_its_time(tmp_path, header):
    flows = read(written(tmp_path, [f"{header} kernel: {UFW[0]}"])).flows
    assert (columns(flows, SHOWN), columns(flows, "dst_packets")) == (FLOWS[:1], ["-"])


def test_a_wrappers_time_gives_a_header_its_year_and_zone(tmp_path):
    record = {"_time": ISO(1), "_raw": f"Mar  4 13:00:00 gw kernel: {UFW[0]}"}
    lines = [json.dumps({"preview": early, "result": record}) for early in (True, False)]
    loaded = read(written(tmp_path, lines, NOON + 50_000_000))
    assert (columns(loaded.flows, SHOWN), loaded.reports[0].used) == (FLOWS[:1], 1)


@pytest.mark.parametrize("messages", [slice(0), slice(None)], ids=["alone", "with built"])
def test_a_hit_that_an_asas_access_list_permits_counts_once(tmp_path, messages):
    hit = f"access-list a permitted tcp in/{CLIENT}(40000) -> out/{SERVER}(443) hit-cnt 1"
    lines = [f"{ISO(0)} asa %ASA-6-106100: {hit}", *LOGS["asa"][::2][messages]]
    assert columns(read(written(tmp_path, lines)).flows, SHOWN) == FLOWS[:1]


@pytest.mark.parametrize("between", ["", "\n  "])
def test_sysmons_xml_is_read_in_any_layout(tmp_path, monkeypatch, between):
    monkeypatch.setattr(text, "BLOCK_CHARACTERS", 997)
    fields = {"UtcTime": "2025-03-04 12:00:00.000", "Protocol": "tcp", "SourceIp": CLIENT}
    fields |= {"SourcePort": 40000, "DestinationIp": SERVER, "DestinationPort": 443}
    data = between.join(f"<Data Name='{name}'>{value}</Data>" for name, value in fields.items())
    other = f"<Event xmlns='a'><Data Name='QueryResults'>{SERVER}</Data></Event>"
    content = "<Events>" + f"<Event xmlns='a'>{data}</Event>{other}" * 300 + "</Events>"
    loaded = read(saved(tmp_path, content), zone=ZoneInfo("Asia/Tokyo"))
    assert (columns(loaded.flows, SHOWN), loaded.problems) == (FLOWS[:1] * 300, [])


@pytest.mark.parametrize(
    ("times", "written_on", "years"),
    [
        (["Dec 31 23:59:59", "Jan  1 00:00:01"], "2026-01-02", [2025, 2026]),
        (["Mar  4 12:00:00"], "2025-03-03", [2024]),
        (["Feb 29 12:00:00"], "2026-06-01", [2024]),
    ],
)
def test_a_missing_year_is_the_last_that_is_not_after_the_file(tmp_path, times, written_on, years):
    lines = [f"{time} gw kernel: {line}" for time, line in zip(times, UFW, strict=False)]
    path = written(tmp_path, lines, datetime.fromisoformat(f"{written_on}T00:00Z").timestamp())
    assert [int(start[:4]) for start in columns(read(path).flows, "start")] == years
    assert f"taken to be in {' and '.join(map(str, years))}" in nadscan("scan", path).stdout


def test_a_file_from_the_future_does_not_date_its_rows_there(tmp_path):
    flows = read(written(tmp_path, LOGS["ufw"], 4_000_000_000)).flows
    assert flows["start_us"].max() / 1e6 < datetime.now(UTC).timestamp() + 15 * 3600


@pytest.mark.parametrize("header", ["2025-03-04T21:00:02+09:00", "2025-03-04T12:00:02Z"])
def test_a_header_places_local_times_whatever_the_collectors_zone(tmp_path, header):
    row = f"date=2025-03-04 time=21:00:00 logid=13 type=traffic srcip={CLIENT} dstip={SERVER}"
    loaded = read(written(tmp_path, [f"{header} fw {row} dstport=443 proto=6 duration=0"]))
    assert columns(loaded.flows, SHOWN) == FLOWS[:1]


@pytest.mark.parametrize("step", [1, -1], ids=["oldest first", "newest first"])
@pytest.mark.parametrize("first", [0, 7], ids=["whole", "from the second pass"])
def test_the_order_of_rows_tells_the_two_passes_of_an_hour_apart(tmp_path, step, first):
    zone, times_s = ZoneInfo("Europe/Berlin"), range(1_761_435_900, 1_761_445_000, 900)[first:]
    rows = [f"{datetime.fromtimestamp(t, zone):%F %T},{CLIENT},{SERVER},80" for t in times_s]
    flows = read(written(tmp_path, ["time,src,dst,dport", *rows[::step]]), zone=zone).flows
    assert list(flows["start_us"] // 10**6) == list(times_s)


RECORD = {"start": NOON, "src_ip": CLIENT, "dst_ip": SERVER, "dst_port": 80, "note": '}{"]['}
VPC = f"2 123456789012 eni-0a {CLIENT} {SERVER} 40000 80 6 1 60 {NOON} {NOON} REJECT OK"
BATCH = {"messageType": "DATA", "filters": [], "logEvents": [{"timestamp": 1, "message": VPC}]}


@pytest.mark.parametrize("block_characters", [500, 1 << 20])
@pytest.mark.parametrize(
    "content",
    [
        pytest.param(json.dumps([RECORD] * 30), id="array"),
        pytest.param(json.dumps([RECORD] * 30, indent=2), id="indented array"),
        pytest.param(json.dumps(RECORD, indent=2) * 30, id="indented records"),
        pytest.param(json.dumps({"count": 30, "results": [RECORD] * 30}), id="wrapped"),
        pytest.param(
            "".join(json.dumps(BATCH).replace("40000", f"400{n}") for n in range(30)), id="batches"
        ),
        pytest.param(f"{BSD(0)} ids app[1]: {json.dumps(RECORD)}\n" * 30, id="behind syslog"),
    ],
)
def test_json_records_are_found_in_any_layout(tmp_path, monkeypatch, content, block_characters):
    monkeypatch.setattr(text, "BLOCK_CHARACTERS", block_characters)
    loaded = read(saved(tmp_path, content))
    assert (columns(loaded.flows, "dst_port"), loaded.problems) == (["80"] * 30, [])


@pytest.mark.parametrize(
    ("damage", "cause"),
    [
        (lambda array: array[:-20], "cut off (record 30"),
        (lambda array: array[: array.rindex(", {")], "cut off (record 30"),
        (lambda array: array.replace("80", "8x", 1), "damaged record (record 1"),
    ],
)
def test_damage_in_a_json_array_loses_one_record(tmp_path, damage, cause):
    loaded = read(
        saved(tmp_path, damage(json.dumps([RECORD | {"note": ""}] * 30).replace(str(NOON), "1e9")))
    )
    assert (len(loaded.flows), cause in loaded.problems[0]) == (29, True)


@pytest.mark.slow
@settings(max_examples=150)
@given(
    st.sampled_from(list(LOGS)),
    st.lists(
        st.tuples(
            st.floats(0, 1), st.text('",;=|\n\t{}[]:-.9 \\\xe9', max_size=4), st.integers(0, 9)
        ),
        max_size=5,
    ),
)
def test_no_damage_crashes_a_reader(tmp_path_factory, name, edits):
    content = "\n".join(LOGS[name])
    for place, inserted, removed in edits:
        at = int(place * len(content))
        content = content[:at] + inserted + content[at + removed :]
    loaded = read(saved(tmp_path_factory.mktemp("damaged"), content))
    assert len(loaded.flows) or loaded.problems or loaded.skipped
