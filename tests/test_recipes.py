"""The recipes of docs/outputs.md, as far as they can be run here."""

import json
import re
import subprocess
import sys
import threading
from dataclasses import replace
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from xml.etree import ElementTree

import pytest

from nadscan.incidents.severity import Severity
from nadscan.outputs.ecs import ecs_line
from nadscan.outputs.eve import eve_line
from tests.alerts import alerts_of_every_kind, flattened
from tests.helpers import EXAMPLE_CSV, doc_block, events, saved, wait_until


@pytest.fixture
def bulk_server():
    """Stands in for Elasticsearch, and keeps the lines that are sent to it."""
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

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever).start()
        yield server.server_port, lines
        server.shutdown()


def test_rsyslog_delivers_every_event_whole_under_its_id(needs_programs, tmp_path, bulk_server):
    needs_programs("rsyslogd")
    port, arrived = bulk_server
    sent = events(
        saved(tmp_path, "".join(map(ecs_line, alerts_of_every_kind())), "a.json").read_bytes()
    )
    recipe = doc_block("outputs.md", "rsyslog").replace("/var/log/nadscan", str(tmp_path))
    config = f'global(workDirectory="{tmp_path}")\n' + recipe.replace("9200", str(port))
    command = ["rsyslogd", "-n", "-i", tmp_path / "pid", "-f", saved(tmp_path, config)]
    with subprocess.Popen(command, env={"PATH": "/usr/sbin:/usr/bin"}) as shipper:
        try:
            wait_until(lambda: len(arrived) >= 2 * len(sent), 30)
        finally:
            shipper.terminate()
    assert arrived[1::2] == sent
    assert [order["index"]["_id"] for order in arrived[::2]] == [e["event"]["id"] for e in sent]


def test_the_nightly_job_writes_its_file_and_prints_nothing(tmp_path):
    variable, job = doc_block("outputs.md", "crontab").splitlines()
    day = subprocess.check_output(["date", "-d", "yesterday", "+%F"], text=True).strip()
    (tmp_path / day).mkdir()
    saved(tmp_path / day, EXAMPLE_CSV.read_bytes())
    script = job.split(maxsplit=6)[6].replace("\\%", "%")
    script = script.replace("/opt/nadscan/bin", str(Path(sys.executable).parent))
    script = re.sub("/opt/zeek/logs|/var/log/nadscan", str(tmp_path), script)
    result = subprocess.run(
        ["sh", "-c", f"export {variable}; {script}"], capture_output=True, check=True
    )
    found = events((tmp_path / f"{day}.json").read_text())
    assert (result.stdout + result.stderr, found[0]["network"]["direction"]) == (b"", "inbound")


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
