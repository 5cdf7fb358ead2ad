"""Recorded traffic must not be lost to a slip such as `--output *.pcap`."""

import re
from contextlib import suppress
from pathlib import Path

from nadscan.errors import InputError, UsageError
from nadscan.inputs.capture.frames import container_for
from nadscan.inputs.foreign import HEAD_BYTES
from nadscan.inputs.input import Input
from nadscan.inputs.options import ReadOptions
from nadscan.inputs.sources import Source, open_source
from nadscan.outputs.files import is_stream

# How our own files begin. Many of them would pass for flow logs.
_REPORT = re.compile(
    rb"Model |start,end,severity,|(<!|\{|CEF:).*nadscan", re.DOTALL | re.IGNORECASE
)
_EXPORT = re.compile(rb"start,(duration,)?src_ip,src_port,|time,src,dst,spt,dpt,duration,|PAR1")


class _HasFlows(Exception):
    """The rest need not be read."""


def refuse_to_replace_traffic(path: Path | None, *, with_flows: bool = False) -> None:
    """`with_flows` says that an export is to be written, which may replace an earlier one."""
    if not path or str(path) == "-" or not path.is_file() or is_stream(path):
        return
    source = Source(str(path))
    with suppress(InputError):
        with open_source(source) as stream:
            head = stream.peek(HEAD_BYTES)
        is_ours = _REPORT.match(head) or (with_flows and _EXPORT.match(head))
        if container_for(head) or (not is_ours and _is_flow_log(source)):
            raise UsageError(
                f"{path} holds traffic, which the results would replace. Name another file"
            )


def _is_flow_log(source: Source) -> bool:
    def stop(batch: object) -> None:
        raise _HasFlows

    log = Input(source, ReadOptions(), on_batch=stop)
    try:
        list(log.read())
    except _HasFlows:
        return True
    return log.rows is not None
