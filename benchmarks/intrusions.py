"""Count the real intrusions that nadscan finds, and its false alarms, beside those of nDPI.

An intrusion counts from medium up. nDPI marks a capture if a flow has a risk score of 150, or is
mining. It needs `ndpiReader`, and reads no logs.
"""

import argparse
import gzip
import re
import subprocess
import tempfile
from collections import Counter, defaultdict
from itertools import cycle

from infections import harmless_days, host_of, listed, mixed, set_aside
from recordings import matches, outline

from nadscan.core.flow import copy_flows
from nadscan.inputs.timeline import Timeline
from nadscan.pipeline.batch import find_incidents
from nadscan.pipeline.settings import load_model

MIN_RISK_SCORE = 150


def ndpi_marks(path):
    for capture in sorted(path.glob("*.pcap.gz")) if path.is_dir() else [path]:
        with tempfile.NamedTemporaryFile() as plain:
            plain.write(gzip.decompress(capture.read_bytes()))
            plain.flush()
            run = subprocess.run(["ndpiReader", "-i", plain.name, "-v", "2"], capture_output=True)
        scores = map(int, re.findall(rb"Risk Score: (\d+)", run.stdout))
        if max(scores, default=0) >= MIN_RISK_SCORE or re.search(rb"proto: \S*Mining", run.stdout):
            return True
    return False


def without_facts(flows):
    flows = copy_flows(flows)
    flows["facts"] = flows["name"] = flows["is_resolved"] = flows["requests"] = 0
    flows["steady_requests"] = flows["questions"] = 0
    return flows


def judge(one, model, day):
    """Yield the name of each figure that the recording counts in, with its part and its whole."""

    def found(flows):
        incidents = find_incidents(Timeline.of(flows), model, one.site).incidents
        return [(outline(incident), incident.severity > "low") for incident in incidents]

    flows, is_capture = one.loaded.flows, one.loaded.packets is not None
    alone, bare = found(flows), found(without_facts(flows))
    for choices in one.expected:
        views = {"alone": alone, "mixed": found(mixed(flows, host_of(choices), day))}
        for name, incidents in (views | {"flows only": bare}).items():
            yield f"found, {name}", any(matches(choices, *o) and m for o, m in incidents)
        yield "found or a lead, alone", any(matches(choices, *o) for o, _ in alone)
        yield "found or a lead, flows only", any(matches(choices, *o) for o, _ in bare)
    what = "intrusion" if one.expected else "harmless"
    if is_capture:
        yield f"{what} captures, nadscan", any(is_medium for _, is_medium in alone)
        yield f"{what} captures, nDPI", ndpi_marks(one.path)
    if not one.expected:
        yield "harmless captures with a lead", bool(alone)


def main(only):
    model, days = load_model("traffic").model, cycle(harmless_days())
    parts, wholes = defaultdict(Counter), defaultdict(Counter)
    for name in ("intrusions/train", "intrusions/harmless"):
        aside = set_aside(name)
        for one in listed(name):
            share = "set aside" if one.row["group"] in aside else "others"
            if only in (None, share):
                for figure, counts in judge(one, model, next(days)):
                    parts[figure].update({share: int(counts), "all": int(counts)})
                    wholes[figure].update([share, "all"])
    for figure in sorted(wholes):
        own = (f"{parts[figure][s]} of {n} ({s})" for s, n in sorted(wholes[figure].items()))
        print(f"{figure}: {', '.join(own)}")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", choices=("set aside", "others"), help="of the groups")
    main(parser.parse_args().only)
