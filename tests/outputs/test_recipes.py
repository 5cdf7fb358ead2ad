"""Test the recipes in docs/outputs.md, as far as they can run here."""

import json
import re
import socket
import subprocess
import sys
import threading
from contextlib import ExitStack, contextmanager
from dataclasses import replace
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from xml.etree import ElementTree

import pytest

from nadscan.incidents.severity import Severity
from nadscan.outputs.formats.ecs import ecs_line
from nadscan.outputs.formats.eve import eve_line
from tests.alerts import alerts_of_every_kind, flattened
from tests.helpers import EXAMPLE_CSV, doc_block, events, saved, wait_until


@contextmanager
def bulk_server(port=0):
    """Run a mock Elasticsearch that keeps the lines that are sent to it."""
    lines = []

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            self.send_response(200)
            self.end_headers()
            self.wfile.write(b'{"version":{"number":"8.0.0"},"errors":false,"items":[]}')

        def do_POST(self):
            lines.extend(events(self.rfile.read(int(self.headers["Content-Length"]))))
            self.do_GET()

        protocol_version = "HTTP/1.0"

    with ThreadingHTTPServer(("127.0.0.1", port), Handler) as server:
        threading.Thread(target=server.serve_forever).start()
        try:
            yield server.server_port, lines
        finally:
            server.shutdown()


@contextmanager
def rsyslog(folder, port):
    """Run the recipe beside a host's own logging, which uses a socket and a small main queue."""
    recipe = doc_block("outputs.md", "rsyslog").replace("9200", str(port))
    config = f"""
        global(workDirectory="{folder}" processInternalMessages="on")
        main_queue(queue.size="200" queue.dequeueBatchSize="8")
        module(load="imuxsock" SysSock.Use="off")
        input(type="imuxsock" socket="{folder}/socket")
        action(type="omfile" file="{folder}/syslog")
        {recipe.replace("/var/log/nadscan", str(folder))}"""
    command = ["rsyslogd", "-n", "-i", folder / "pid", "-f", saved(folder, config)]
    with subprocess.Popen(command, env={"PATH": "/usr/sbin:/usr/bin"}) as shipper:
        try:
            yield
        finally:
            shipper.terminate()


def test_rsyslog_delivers_every_event_whole_under_its_id(needs_programs, tmp_path):
    needs_programs("rsyslogd")
    sent = events(
        saved(tmp_path, "".join(map(ecs_line, alerts_of_every_kind())), "a.json").read_bytes()
    )
    with bulk_server() as (port, arrived), rsyslog(tmp_path, port):
        wait_until(lambda: len(arrived) >= 2 * len(sent), 30)
    assert arrived[1::2] == sent
    assert [action["index"]["_id"] for action in arrived[::2]] == [e["event"]["id"] for e in sent]


@pytest.mark.slow
@pytest.mark.parametrize(("is_restarted", "max_lost"), [(False, 0), (True, 2)])
def test_a_server_outage_queues_the_events_and_does_not_block_host_logging(
    needs_programs, tmp_path, is_restarted, max_lost
):
    needs_programs("rsyslogd")
    lines = [json.dumps({"event": {"id": str(number)}}) + "\n" for number in range(3000)]
    saved(tmp_path, "".join(lines), "a.json")
    syslog = saved(tmp_path, "", "syslog")
    with ExitStack() as shipper, socket.socket() as refusing:
        refusing.bind(("127.0.0.1", 0))
        port = refusing.getsockname()[1]
        shipper.enter_context(rsyslog(tmp_path, port))
        wait_until(lambda: "suspended" in syslog.read_text(), 30)
        with socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as logger:
            logger.sendto(b"<13>host: still logging", str(tmp_path / "socket"))
        wait_until(lambda: "still logging" in syslog.read_text(), 30)
        if is_restarted:
            wait_until(lambda: count_queued(tmp_path) > len(lines) - 1000, 30)
            shipper.close()
            shipper.enter_context(rsyslog(tmp_path, port))
        refusing.close()
        with bulk_server(port) as (_, arrived):
            needed = len(lines) - max_lost
            wait_until(lambda: len({event["event"]["id"] for event in arrived[1::2]}) >= needed, 60)


def count_queued(folder):
    return sum(path.read_bytes().count(b"<Obj:") for path in folder.glob("nadscan.0*"))


def test_the_nightly_job_writes_its_file_and_prints_nothing(tmp_path):
    job = doc_block("guide.md", "crontab")
    saved(tmp_path, doc_block("guide.md", "toml").replace("/var/lib/nadscan/", ""), "nadscan.toml")
    day = subprocess.check_output(["date", "-d", "yesterday", "+%F"], text=True).strip()
    (tmp_path / day).mkdir()
    saved(tmp_path / day, EXAMPLE_CSV.read_bytes())
    script = job.split(maxsplit=6)[6].replace("\\%", "%")
    script = script.replace("/opt/nadscan/bin", str(Path(sys.executable).parent))
    script = re.sub("/opt/zeek/logs|/etc", str(tmp_path), script)
    first, second = (
        subprocess.check_output(["sh", "-c", script], stderr=subprocess.STDOUT) for _ in range(2)
    )
    assert (first.count(b"bound, new") + first.count(b"internal, new"), second) == (3, b"")


def test_the_wazuh_rules_name_real_fields_and_give_each_severity_a_level():
    rules, levels = ElementTree.fromstring(doc_block("outputs.md", "xml", 1)), []
    changes = [{"severity": severity} for severity in Severity]
    for change in [*changes, changes[-1] | {"is_repeat": True}]:
        fields = flattened(json.loads(eve_line(replace(alerts_of_every_kind()[0], **change))))
        matched = [
            r
            for r in rules
            if re.search(r.findtext("field"), str(fields.get(r.find("field").get("name"))))
        ]
        assert set(re.findall(r"\$\((.*?)\)", matched[-1].findtext("description"))) <= fields.keys()
        levels.append(matched[-1].get("level"))
    assert levels == ["3", "7", "12", "15", "3"]
