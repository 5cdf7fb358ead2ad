"""Write each real recording as a resolver or a proxy would have logged it, and scan only that.

The logs are simulated. Their clients, names, times and failures are the recording's.
"""

import argparse
import tempfile
import warnings
from collections import Counter
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

from recordings import PATTERN, recordings

import nadscan
from nadscan.core import facts
from nadscan.core.addresses import address_text, packed_addresses
from nadscan.core.flow import concat_flows, has_reply, is_among
from nadscan.core.formatting import to_datetime
from nadscan.core.names import has_name
from nadscan.core.protocols import TCP
from nadscan.features.predicates import is_look_up
from nadscan.learning.datasets.download import data_folder

TRAIN = ("intrusions/train-truth", "intrusions/harmless-truth", "compromise/train-truth")
TRAIN += ("wild/train-truth", "networks/train-truth")
CHECK = ("compromise/truth", "traffic/truth", "wild/truth")
INFECTIONS = ("beacon", "command-and-control", "dns-tunnel", "generated-domains", "exfiltration")
INFECTIONS += ("mining", "spam")


def rows(loaded, flows):
    flows = flows.take(flows["start_us"].argsort(stable=True))
    ends = (map(address_text, packed_addresses(flows, side).tolist()) for side in ("src", "dst"))
    names = (loaded.names.get(one) for one in flows["name"].tolist())
    times = map(to_datetime, flows["start_us"])
    return zip(times, *ends, names, flows, has_reply(flows), strict=True)


def look_ups(loaded):
    flows = loaded.flows.compress(is_look_up(loaded.flows))
    further = loaded.look_ups.of(flows)[1]
    flows = concat_flows([flows, further.compress(~facts.has_any(further, facts.DNS_ANSWER))])
    for time, client, _, name, flow, is_answered in rows(loaded, flows):
        reply = "NXDOMAIN" if flow["facts"] & facts.NO_SUCH_NAME else "NOERROR" * int(is_answered)
        yield time, client, name, "TXT" if flow["data_messages"] else "A", reply or "SERVFAIL"


def with_replies(loaded):
    for time, client, name, kind, reply in look_ups(loaded):
        head = f"[{int(time.timestamp()) % 10**9 + 10**9}] unbound[1:0]"
        yield f"{head} info: {client} {name}. {kind} IN {reply} 0.01 0 60"


def without_replies(loaded):
    for time, client, name, kind, _ in look_ups(loaded):
        head = f"{time:%d-%b-%Y %H:%M:%S}.000 client {client}#1024 ({name})"
        yield f"{head}: query: {name} IN {kind} + (192.0.2.53)"


def proxied(loaded):
    flows = loaded.flows
    flows = flows.compress((flows["protocol"] == TCP) & is_among(flows["dst_port"], (80, 443)))
    for time, client, server, name, flow, is_answered in rows(loaded, flows):
        if has_name(flow) or flow["name"]:
            seconds, size = (max(0, flow[column]) for column in ("duration_s", "dst_bytes"))
            head = f"{(time.timestamp() + seconds) % 10**9 + 10**9:.3f} {1000 * seconds:6.0f}"
            result = "TCP_TUNNEL/200" if is_answered else "NONE_NONE/503"
            target = f"{name or server}:{flow['dst_port']}"
            yield f"{head} {client} {result} {size:.0f} CONNECT {target} - HIER_DIRECT/{server} -"


LOGS = {"Resolver": with_replies, "Resolver, no replies": without_replies, "Proxy": proxied}


def shows(found, choices):
    """A resolver's log has no server's address, so only the class and the host are compared."""
    wanted = {PATTERN.fullmatch(one).groups()[:2] for one in choices.split("|")}
    return any((one.class_name, one.source.ip) in wanted for one in found)


def judge(recording):
    warnings.simplefilter("ignore")
    choices = filter(None, "|".join(recording.expected).split("|"))
    parts = (PATTERN.fullmatch(one).groups() for one in choices)
    infected = {host for kind, host, _ in parts if kind in INFECTIONS}
    counts, lines = {title: Counter() for title in LOGS}, []
    for title, write in LOGS.items():
        if not (text := "\n".join(write(recording.loaded))):
            continue
        with tempfile.TemporaryDirectory() as folder:
            (log := Path(folder, "log")).write_text(text + "\n")
            found = nadscan.scan(log, home_net=recording.site.home).incidents
        counts[title].update(logs=1)
        for choices in recording.expected:
            kind = choices.partition("@")[0]
            counts[title].update({kind: 1, f"{kind} found": shows(found, choices)})
        for one in found if recording.is_judged_whole else ():
            if not (
                one.source.ip in infected or recording.allows(one.class_name, one.source.sample, ())
            ):
                counts[title]["leads" if one.severity is nadscan.Severity.LOW else "false"] += 1
                lines.append(f"{title}: {recording.name}: {one.severity} {one.message}")
    return counts, lines


def main(check):
    truths = (data_folder() / f"{name}.tsv" for name in (CHECK if check else TRAIN))
    totals = {title: Counter() for title in LOGS}
    with ProcessPoolExecutor() as pool:
        for counts, lines in pool.map(judge, recordings(*truths)):
            totals = {title: totals[title] + counts[title] for title in LOGS}
            print(*lines, sep="\n", end="\n" * bool(lines), flush=True)
    print("\n| Log | Recordings | Tunnels | Generated domains | Beacons | False | False leads |")
    print("|---" * 7 + "|")
    for title, counts in totals.items():
        kinds = ("dns-tunnel", "generated-domains", "beacon")
        found = (f"{counts[f'{kind} found']} of {counts[kind]}" for kind in kinds)
        print("", title, counts["logs"], *found, counts["false"], counts["leads"], "", sep=" | ")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--check", action="store_true", help="Take the sets kept for measuring.")
    main(**vars(parser.parse_args()))
