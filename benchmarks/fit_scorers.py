"""Fit the points of command channels and uploads to real infections, and write fitted.toml.

Each sign keeps the direction and the shape that scorers.toml gives it, and gets a factor. Only
hosts are labelled, so a host has the points of its worst server. An infected host should reach
medium, alone and mixed into a harmless day. A harmless host should not, and should seldom be a
lead. Simulated kinds fill in where recordings are few, and a penalty holds each factor near 1.
"""

import argparse
import tomllib
import zlib
from collections import Counter
from itertools import compress, cycle
from pathlib import Path
from unittest import mock

import numpy as np
import pandas as pd
from infections import harmless_days, host_of, listed, mixed, set_aside
from recordings import matches, outline, recordings
from scipy.optimize import minimize
from scipy.special import expit
from simulated_intrusions import episodes

from nadscan.core.addresses import address_text, packed_addresses
from nadscan.detectors import decision, signs
from nadscan.features.keys import key_hashes
from nadscan.incidents.findings import NO_SITE
from nadscan.incidents.incident import STRONG_SCORE
from nadscan.inputs.timeline import Timeline
from nadscan.model.bundled import bundled_folder
from nadscan.pipeline.batch import find_incidents
from nadscan.pipeline.settings import load_model

SCORERS, REVIEW = ("channel", "upload"), "infection"
MEDIUM = np.log2((STRONG_SCORE - 0.005) / (1.005 - STRONG_SCORE))  # Scores are rounded.
# Against one family that is missed: a harmless host at medium, and one that is a lead.
FALSE_COST, LEAD_COST, PENALTY = 4, 0.5, 4
FACTORS = (2 / 3, 3 / 2)  # The least and the most.
MARGIN, FOLDS, SIMULATED = 0.7, 5, 8
TABLES = tomllib.loads((bundled_folder() / "scorers.toml").read_text("utf-8"))
FITTED = bundled_folder() / "fitted.toml"


def servers_in(flows, site, model):
    """Return a row for each host and server, with the points that each sign gave it."""
    seen, weigh = {name: [] for name in (*SCORERS, REVIEW)}, decision.weigh

    def spy(one):
        firsts, weighed = weigh(one)
        if one.scorer in seen:
            own, table = one.entities.sample.flows.take(firsts), TABLES[one.scorer]
            names = [
                f"{one.scorer if s.name in table else table['include']}.{s.name}"
                for s in weighed.signs
            ]
            rows = pd.DataFrame(weighed.weights, key_hashes(own, ("src", "server")), names)
            if one.scorer != REVIEW:
                rows[f"{one.scorer}.prior"] = table["prior"]
                rows["host"] = list(map(address_text, packed_addresses(own, "src").tolist()))
            seen[one.scorer].append(rows)
        return firsts, weighed

    with mock.patch.object(decision, "weigh", spy):
        find_incidents(Timeline.of(flows), model, site)
    review = pd.concat(seen.pop(REVIEW) or [pd.DataFrame()]).groupby(level=0).first()
    return pd.concat([pd.DataFrame({"host": []}), *seen["channel"], *seen["upload"]]).join(review)


def examples(cases, left_out):
    """Yield the rows of each host in each recording. Other classes are not fitted."""
    model, days = load_model("traffic").model, cycle(harmless_days())
    others = listed("intrusions/harmless", "compromise/train", "networks/train", "wild/train")
    others += recordings(*(folder / "truth.tsv" for folder in cases))
    for one in listed("intrusions/train"):
        hosts = [host_of(choices) for choices in one.expected if choices.startswith("*")]
        for host in hosts if one.row["group"] not in left_out else ():
            for flows in (one.loaded.flows, mixed(one.loaded.flows, host, next(days))):
                rows = servers_in(flows, one.site, model).query("host == @host")
                yield rows.assign(group=one.row["group"], is_infected=True)
    for kind, is_attack, flows in episodes(SIMULATED, seed=1):
        yield servers_in(flows, NO_SITE, model).assign(
            group=kind, is_infected=is_attack, is_real=False
        )
    for one in others:
        if one.is_judged_whole and (group := one.row.get("group") or one.name) not in left_out:
            for host, rows in servers_in(one.loaded.flows, one.site, model).groupby("host"):
                if not any(
                    one.allows(name, [host], []) for name in ("beacon", "spam", "port-scan")
                ) and host not in " ".join(one.expected):
                    yield rows.assign(group=group, is_infected=False)


class Hosts:
    def __init__(self, tables, columns):
        self.firsts = np.cumsum([0, *map(len, tables[:-1])])
        self.points = pd.concat(tables).reindex(columns=columns).fillna(0).to_numpy(float)
        self.is_infected = np.array([table["is_infected"].iloc[0] for table in tables])
        self.is_real = np.array(["is_real" not in table for table in tables])
        groups = [table["group"].iloc[0] for table in tables]
        sizes = Counter(groups)
        self.weights = np.array([sizes[group] ** -0.5 for group in groups])

    def worst(self, factors):
        return np.maximum.reduceat(self.points @ factors, self.firsts)

    def loss(self, logs):
        """A miss costs at most so much, as some recordings hold too little to find."""
        worst = self.worst(np.exp(logs))
        false = FALSE_COST * np.logaddexp(0, 2 * (worst - MEDIUM + MARGIN))
        costs = np.where(
            self.is_infected, expit(MEDIUM + MARGIN - worst), false + LEAD_COST * expit(2 * worst)
        )
        return self.weights @ costs + PENALTY * logs @ logs

    def fit(self):
        start = np.zeros(self.points.shape[1])
        return np.exp(minimize(self.loss, start, bounds=[np.log(FACTORS)] * len(start)).x)


def figures(worst, hosts):
    """Simulated kinds are left out."""
    found = worst[hosts.is_infected & hosts.is_real] >= MEDIUM
    harmless = worst[~hosts.is_infected & hosts.is_real]
    false, leads = np.sum(harmless >= MEDIUM), np.sum((harmless >= 0) & (harmless < MEDIUM))
    return f"{found.sum()} of {len(found)} found; {false} false and {leads} leads"


def main(cases, without_set_aside):
    save([], [])
    aside = set_aside("intrusions/train") | set_aside("intrusions/harmless")
    tables = [rows for rows in examples(cases, aside if without_set_aside else ()) if len(rows)]
    columns = sorted({name for table in tables for name in table if "." in name})
    hosts, groups = Hosts(tables, columns), [table["group"].iloc[0] for table in tables]
    print("By hand:", figures(hosts.worst(np.ones(len(columns))), hosts))
    unseen, found = np.empty(len(tables)), []
    for fold in range(FOLDS):
        is_test = np.array([fold_of(group) == fold for group in groups])
        factors = Hosts(list(compress(tables, ~is_test)), columns).fit()
        unseen[is_test] = hosts.worst(factors)[is_test]
        save(columns, factors)
        found += scans(
            one for one in listed("intrusions/train") if fold_of(one.row["group"]) == fold
        )
    print("Fitted, on groups left out:", figures(unseen, hosts))
    print("  False:", *compress(groups, (unseen >= MEDIUM) & ~hosts.is_infected))
    print(f"  Whole scans of the truth file: {sum(found)} of {len(found)} found")
    save(columns, factors := hosts.fit())
    print("Fitted:", figures(hosts.worst(factors), hosts))


def fold_of(group):
    return zlib.crc32(group.encode()) % FOLDS


def scans(chosen):
    """Yield whether each intrusion is found, at medium or more."""
    for one in chosen:
        incidents = find_incidents(
            one.loaded.timeline, load_model("traffic").model, one.site
        ).incidents
        outlines = [outline(incident) for incident in incidents if incident.severity > "low"]
        yield from (any(matches(choices, *own) for own in outlines) for choices in one.expected)


def save(columns, factors):
    factors = np.round(factors, 2)
    lines = [
        f"{name} = {factor}" for name, factor in zip(columns, factors, strict=True) if factor != 1
    ]
    header = "# Factors for the points in scorers.toml. benchmarks/fit_scorers.py writes this file."
    FITTED.write_text("\n".join([header, *lines, ""]))
    signs.scorers.cache_clear()


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("cases", type=Path, nargs="*", help="folders that make-cases wrote")
    parser.add_argument(
        "--without-set-aside", action="store_true", help="leave a quarter of the groups out"
    )
    main(**vars(parser.parse_args()))
