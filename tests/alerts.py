"""Build alerts that together use every field, and the worst text that an input could hold."""

import functools
import tempfile
from dataclasses import replace
from pathlib import Path

import nadscan
from nadscan.outputs.alert import to_alert
from nadscan.pipeline.settings import load_model
from tests.helpers import EXAMPLE_PCAP, make_flows, saved
from tests.kdd_rows import OUTLIER, kdd_rows, kdd_text
from tests.verdicts import ANOMALY, FLOOD, incidents_of

HOSTILE = '=1+1;@SUM(1)|x src=6.6.6.6 \\ <img src=x onerror="document.title=1">[bold]\x1b[31m\u202e'


def hostile_rows(folder):
    rows = kdd_rows(2000, label="normal", **OUTLIER, service=HOSTILE.replace('"', ""))
    return saved(folder, kdd_text(rows), HOSTILE + "\n\udcff" + "\x01" * 100)


@functools.cache
def alerts_of_every_kind():
    model = replace(load_model("traffic"), name="\U0001f4a5\x01" * 1000 + HOSTILE)
    wide = [f"2001:db8:aaaa:bbbb:cccc:dddd:eeee:{n + 4096:x}" for n in range(300)]
    single, flood = (
        incidents_of(flows)[0]
        for flows in (
            make_flows([0], label=ANOMALY),
            make_flows(range(300), src=wide, dst=wide[0], label=FLOOD),
        )
    )
    renamed = replace(flood, key=flood.key._replace(kind=replace(flood.kind, name=HOSTILE * 50)))
    incidents = [
        single,
        renamed,
        replace(flood, revision=2),
        replace(flood, revision=3, is_withdrawn=True),
    ]
    with tempfile.TemporaryDirectory() as folder:
        from_rows = nadscan.scan(hostile_rows(Path(folder))).incidents
    return [
        *nadscan.scan(EXAMPLE_PCAP).incidents,
        *(to_alert(i, model) for i in incidents),
        *from_rows,
    ]


def flattened(fields, prefix=""):
    flat = {}
    for name, value in fields.items():
        is_nested = isinstance(value, dict)
        flat |= flattened(value, f"{prefix}{name}.") if is_nested else {prefix + name: value}
    return flat
