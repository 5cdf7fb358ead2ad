"""Test downloading NSL-KDD, from a server on loopback."""

import hashlib
import socket
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer

import pytest

from nadscan.core.errors import InputError
from nadscan.learning.datasets import nslkdd
from nadscan.learning.datasets.examples import Request
from tests.kdd_rows import kdd_rows, kdd_text

CONTENT = kdd_text(kdd_rows(30)).encode()


@pytest.fixture
def mirrors(tmp_path, monkeypatch):
    """Yield a function that sets up mirrors by behaviour and returns the requested paths."""
    requested = []

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            requested.append(self.path)
            self.send_response(404 if "missing" in self.path else 200)
            self.send_header("Content-Length", len(CONTENT))
            self.end_headers()
            content = CONTENT.replace(b"tcp", b"udp") if "altered" in self.path else CONTENT
            self.wfile.write(content[:100] if "cut" in self.path else content)

        def log_message(self, *arguments):
            pass

    def use(*behaviours):
        ports = [
            (closed if kind == "down" else server.socket).getsockname()[1] for kind in behaviours
        ]
        urls = [f"http://127.0.0.1:{p}/{kind}/" for p, kind in zip(ports, behaviours, strict=True)]
        monkeypatch.setattr(nslkdd, "MIRRORS", urls)
        return requested

    monkeypatch.setenv("NADSCAN_DATA_DIR", str(tmp_path))
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    monkeypatch.setitem(nslkdd.SHA256, "KDDTrain+.txt", hashlib.sha256(CONTENT).hexdigest())
    with HTTPServer(("127.0.0.1", 0), Handler) as server, socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        yield use
        server.shutdown()


def load():
    return nslkdd.load(Request([], for_training=True))


def test_mirrors_are_tried_in_turn_and_the_file_is_kept(mirrors, tmp_path):
    requested = mirrors("down", "missing", "altered", "cut", "good", "spare")
    assert len(load()) == len(load()) == 30
    assert requested == [
        f"/{kind}/KDDTrain%2B.txt" for kind in ("missing", "altered", "cut", "good")
    ]
    assert {path.name: path.read_bytes() for path in (tmp_path / "nslkdd").iterdir()} == {
        "KDDTrain+.txt": CONTENT
    }


@pytest.mark.parametrize(
    ("behaviour", "cause"),
    [("down", "no connection"), ("missing", "HTTP status 404"), ("altered", "SHA-256 is wrong")],
)
def test_a_failure_says_which_files_to_put_where(mirrors, tmp_path, behaviour, cause):
    mirrors(behaviour)
    with pytest.raises(InputError, match=cause) as failure:
        load()
    assert f"Put KDDTrain+.txt and KDDTest+.txt in {tmp_path / 'nslkdd'}" in str(failure.value)
    assert not any(path.is_file() for path in tmp_path.rglob("*"))


def test_an_existing_file_is_used_and_never_replaced(mirrors, tmp_path):
    requested = mirrors("good")
    (tmp_path / "nslkdd").mkdir()
    (tmp_path / "nslkdd/KDDTrain+.txt").write_text(kdd_text(kdd_rows(12)))
    assert (len(load()), requested) == (12, [])


def test_the_checksums_are_those_of_the_real_files(request):
    folder = request.getfixturevalue("nslkdd")
    found = {
        name: hashlib.sha256((folder / name).read_bytes()).hexdigest() for name in nslkdd.SHA256
    }
    assert found == nslkdd.SHA256
