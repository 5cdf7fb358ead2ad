"""Count how often a model reports each kind of simulated episode, on seeds unused in training.

The simulator is the one that the model learnt from, so this shows weak spots, not field accuracy.
"""

import argparse
from collections import Counter

from nadscan.core.flow import blank_flows
from nadscan.inputs.direction import orient
from nadscan.inputs.timeline import Timeline, sort_flows
from nadscan.learning.simulate import sensors
from nadscan.learning.simulate.distributions import Distributions, Hosts
from nadscan.learning.simulate.scene import ATTACKS, LOOKALIKES
from nadscan.model.bundled import DEFAULT_MODEL, find_model
from nadscan.model.file import read_model
from nadscan.pipeline.batch import find_incidents

EPISODES = 100
UNUSED_SEED = 2**31 + 1  # `nadscan train` and `nadscan evaluate` use only smaller ones.


def outcomes(make, model, degraded):
    """Count the episodes that gave each set of incident classes."""
    counts = Counter()
    for number in range(EPISODES):
        rng = Distributions(UNUSED_SEED, number)
        flows = make(rng, Hosts.among(blank_flows(0), rng)).flows
        if degraded:
            sensors.degrade(flows, rng)
        orient(flows)
        incidents = find_incidents(Timeline.of(sort_flows(flows)), model).incidents
        classes = {incident.class_name for incident in incidents}
        counts["+".join(sorted(classes)) or "quiet"] += 1
    return counts


def main(name):
    model = read_model(find_model(name))
    for degraded, title in ((False, "Every column"), (True, "Columns missing or coarse")):
        print(title)
        for group, makers in (("attacks", ATTACKS), ("lookalikes", LOOKALIKES)):
            total = Counter()
            for make in makers:
                total += (counts := outcomes(make, model, degraded))
                listed = ", ".join(f"{count} {outcome}" for outcome, count in counts.most_common())
                print(f"  {make.__name__:<18} {listed}", flush=True)
            print(f"  {total.total() - total['quiet']} of {total.total()} {group} gave an incident")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("name", nargs="?", default=DEFAULT_MODEL, metavar="model")
    main(**vars(parser.parse_args()))
