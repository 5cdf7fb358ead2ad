"""Scan simulated monitors of every plausible shape, and count those that give an incident.

Each has 1 to 30 checks of 3 to 200 hosts, of which 10 to 100% are up, for five rounds or more. Half
are seen as a log with fewer columns would show them.
"""

import argparse
from collections import Counter
from dataclasses import replace

import numpy as np

from nadscan.core.flow import IPV4_PREFIX, concat_flows
from nadscan.inputs.direction import orient
from nadscan.inputs.timeline import Timeline, sort_flows
from nadscan.learning.simulate import exchanges as ways
from nadscan.learning.simulate import sensors
from nadscan.learning.simulate.distributions import Distributions
from nadscan.pipeline.batch import find_incidents
from nadscan.pipeline.settings import load_model

NETWORK = IPV4_PREFIX | 10 << 24 | 20 << 16
MAX_FLOWS = 20_000


def fixed(rng, packets, sent, received, duration_s):
    """A check says the same each time, and gets much the same answer."""
    count, took_s = rng.size(*packets), rng.scale(*duration_s)
    src_size, dst_size = (max(rng.scale(*sizes) / count, 1) for sizes in (sent, received))
    return replace(
        ways.SESSION,
        src_packets=(count, count),
        dst_packets=(count, count),
        src_size=(src_size, src_size),
        dst_size=(dst_size, dst_size),
        duration_s=(took_s, 1.3 * took_s),
    )


def check(rng):
    """Return a service, and how a check of it goes at a host that is up and at one that is not."""
    down = rng.any_of(ways.SYN_RETRIED, ways.SYN_IGNORED, ways.SYN_REFUSED)
    port = rng.any_of(rng.service_port(), rng.size(30_000, 32_767))
    return rng.any_of(
        (
            ways.ECHO,
            replace(ways.PING_ANSWERED, src_size=(56, 56), dst_size=(56, 56)),
            replace(ways.PING_IGNORED, src_size=(56, 56)),
        ),
        (161, ways.UDP_ANSWERED, ways.UDP_RETRIED),
        (port, rng.any_of(ways.EMPTY_SESSION, ways.HALF_OPEN), down),
        (
            rng.any_of(10050, 5666, 9100),
            fixed(rng, (5, 12), (20, 900), (20, 9000), (0.002, 1)),
            down,
        ),
        (rng.any_of(80, 443, 8080), fixed(rng, (5, 14), (80, 900), (200, 9000), (0.002, 1)), down),
        (rng.any_of(21, 22, 25, 143), fixed(rng, (4, 7), (6, 40), (20, 300), (0.002, 0.3)), down),
        (22, fixed(rng, (14, 24), (1800, 4200), (2400, 5000), (0.1, 2)), down),
        (445, fixed(rng, (8, 14), (1000, 3000), (1400, 4000), (0.01, 0.5)), down),
        (rng.any_of(3306, 5432), fixed(rng, (6, 12), (150, 600), (450, 3000), (0.002, 0.3)), down),
    )


def monitor(seed):
    rng = Distributions(seed)
    checks, rounds = rng.size(1, 30), rng.size(5, 40)
    count = rng.size(3, min(200, MAX_FLOWS // (checks * rounds)))
    hosts = (
        NETWORK + 257 + rng.numpy.permutation(int(count * rng.any_of(1, rng.scale(1, 8))))[:count]
    )
    is_up = rng.numpy.permutation(count) < np.ceil(count * rng.share(0.1, 1))
    period_s = rng.any_of(10, 15, 30, 60, 60, 120, 300, 300, 600, 900)
    round_s, jitter = (
        period_s * rng.any_of(1, rng.scale(0.01, 1)),
        rng.any_of(0, rng.scale(0.001, 0.05)),
    )
    kinds, batches = [check(rng) for _ in range(rng.size(1, checks))], []
    for number in range(checks):
        service, up, down = kinds[number % len(kinds)]
        rounds_s = period_s * (
            np.arange(rounds) + jitter * rng.numpy.uniform(-1, 1, (count, rounds))
        )
        times_s = 10**9 + rounds_s + rng.numpy.uniform(0, round_s, (count, 1))
        for way, which in ((up, is_up), (down, ~is_up)):
            if which.any():
                targets, own_s = np.repeat(hosts[which], rounds), times_s[which].ravel()
                batches.append(ways.build(rng, own_s, NETWORK + 5, targets, service, {way: 1}))
    flows = concat_flows(batches)
    if rng.happens(0.5):
        sensors.degrade(flows, rng)
    orient(flows)
    return sort_flows(flows)


def classes_found(seed, model):
    incidents = find_incidents(Timeline.of(monitor(seed)), model).incidents
    return sorted({one.class_name for one in incidents})


def main(first, count, model):
    model = load_model(model).model
    found = {seed: classes_found(seed, model) for seed in range(first, first + count)}
    found = {seed: classes for seed, classes in found.items() if classes}
    print(f"{len(found)} of {count:,} monitors give an incident: seeds {list(found)}")
    print(dict(Counter(name for classes in found.values() for name in classes)))


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--first", type=int, default=40_000, help="the first seed")
    parser.add_argument("--count", type=int, default=2000)
    parser.add_argument("--model", default="traffic")
    main(**vars(parser.parse_args()))
