"""Read the binary files of nfcapd, sfcapd and nfpcapd through nfdump, which owns their format."""

import re
import shutil
import tempfile
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from functools import cache
from subprocess import DEVNULL, PIPE, Popen, run

from nadscan.core.errors import InputError
from nadscan.inputs.sources import Stream

MAGIC = (b"\x0c\xa5", b"\xa5\x0c")

# nfdump's CSV differs between releases, but these format fields do not. The keys are CSV titles.
_FIELDS = {
    "firstSeen": "%tsr",
    "duration": "%td",
    "proto": "%pr",
    "srcAddr": "%sa",
    "srcPort": "%sp",
    "dstAddr": "%da",
    "dstPort": "%dp",
    "flags": "%flg",
    "inPackets": "%pkt",
    "inBytes": "%byt",
    "outPackets": "%opkt",
    "outBytes": "%obyt",
    "routerIP": "%ra",
    "direction": "%dir",
    "received": "%trr",
}
# Cisco's ASA exports events (NSEL) in place of flows. Before 1.7, most builds lack these fields.
_EVENT_FIELDS = {"event": "%evt", "eventTime": "%msec", "connectionId": "%nfc"}


@cache
def _fields(program: str) -> dict[str, str]:
    version = run([program, "-V"], capture_output=True, check=False).stdout
    return _FIELDS if re.search(rb"Version: 1\.[56]\.", version) else _FIELDS | _EVENT_FIELDS


@contextmanager
def as_csv(stream: Stream) -> Iterator[Stream]:
    if not (program := shutil.which("nfdump")):
        raise InputError("an nfcapd file, which is read through nfdump. Install that program")
    with ExitStack() as stack:
        # nfdump seeks, and takes some characters in a file's name for a range of files.
        copy = stack.enter_context(tempfile.NamedTemporaryFile(prefix="nadscan-"))
        shutil.copyfileobj(stream, copy)
        copy.flush()
        errors = stack.enter_context(tempfile.TemporaryFile())
        fields = _fields(program)
        layout = f"fmt:{','.join(fields.values())}"
        command = [program, "-r", copy.name, "-q", "-N", "-6", "-o", layout]
        process = Popen(command, stdin=DEVNULL, stdout=PIPE, stderr=errors)
        stack.enter_context(process)
        stack.callback(process.kill)
        output = Stream(process.stdout)
        output.unread(f"{','.join(fields)}\n".encode())
        yield output
        status = process.wait()
        errors.seek(0)  # It reports a damaged file, but may still exit with 0.
        if (message := errors.readline(300).decode(errors="replace").strip()) or status:
            cause = message.replace(copy.name, "the file") or f"it ended with status {status}"
            raise InputError(f"nfdump could not read all of it: {cause}")
