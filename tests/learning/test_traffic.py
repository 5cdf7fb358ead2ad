import numpy as np
import pytest

from nadscan.core.errors import InputError
from nadscan.core.flow import blank_flows
from nadscan.core.table import concat_tables
from nadscan.detectors.base import FlowBatch
from nadscan.learning.datasets.examples import Request
from nadscan.learning.datasets.networks import read_networks, with_labelled_attacks
from nadscan.learning.datasets.traffic import load, mixed_rows
from nadscan.learning.simulate.distributions import Distributions, Hosts
from nadscan.learning.simulate.episode import BACKDROP, HARMLESS, NOT_LEARNT
from nadscan.learning.simulate.scene import ATTACKS, LOOKALIKES
from nadscan.pipeline.batch import find_incidents
from tests.helpers import EXAMPLE_CSV, EXAMPLE_PCAP, NOON, cells, read, saved


def labelled_log(labels, start_s=NOON):
    rows = [f"{start_s + n},192.0.2.1,192.0.2.2,{n + 1},{label}" for n, label in enumerate(labels)]
    return "\n".join(["time,src,dst,dport,label", *rows])


def networks_of(*paths, **options):
    return read_networks(Request(list(map(str, paths)), True, **options))


def real_rows(*paths):
    (rows,) = mixed_rows(networks_of(*paths), 0, Request([], True))
    return rows


def test_only_benign_rows_are_learnt_but_all_count_in_the_windows(tmp_path):
    rows = real_rows(saved(tmp_path, labelled_log(["Malicious", "Background", "", "Benign"])))
    assert rows.targets.tolist() == [HARMLESS]
    assert rows.features.columns["ports_60s_distinct"].tolist() == [4]


def test_training_sees_the_features_that_a_scan_computes_across_rotated_files(
    model, tmp_path, monkeypatch
):
    scored, make_batch = [], FlowBatch.of

    def recording(model, flows, features, *others):
        scored.append(features)
        return make_batch(model, flows, features, *others)

    monkeypatch.setattr(FlowBatch, "of", recording)
    find_incidents(read(EXAMPLE_CSV).timeline, model)
    header, *rows = EXAMPLE_CSV.read_text().splitlines()
    monkeypatch.undo()
    for first in range(0, len(rows), 700):
        saved(tmp_path, "\n".join([header, *rows[first : first + 700]]), f"{first}.csv")
    assert cells(real_rows(tmp_path).features) == cells(concat_tables(scored))


def test_an_unlabelled_file_is_all_harmless_even_beside_a_labelled_one(tmp_path):
    saved(tmp_path, labelled_log(["", ""]), "plain")
    saved(tmp_path, labelled_log(["", "DoS"], NOON + 9), "labelled")
    (network,) = networks_of(tmp_path)
    assert network.targets.tolist() == [HARMLESS, HARMLESS, NOT_LEARNT, NOT_LEARNT]


def test_labels_become_classes_however_each_file_spells_them(tmp_path):
    saved(tmp_path, labelled_log(["Web Attack", "PortScan", "BENIGN", "anomaly"]), "a")
    saved(tmp_path, labelled_log(["Bot", "web_attack", "Background", "1"], NOON + 9), "b")
    classes, (network,) = with_labelled_attacks(networks_of(tmp_path), min_flows=1)
    assert [(*classes, None)[target] for target in network.targets] == [
        *("web-attack", "port-scan", "normal", "labelled-anomaly"),
        *("bot", "web-attack", None, None),
    ]


@pytest.mark.parametrize(
    ("log", "cause"),
    [
        (labelled_log(["Malicious"] * 200), "needs 100 harmless flows, and there are 0"),
        (labelled_log(["0", "1"]), "not numbers"),
        (labelled_log([""]) + "\n1,2", "skipped"),
    ],
)
def test_unusable_data_stops_the_training(tmp_path, log, cause):
    with pytest.raises(InputError, match=cause):
        load(Request([str(saved(tmp_path, log))], True, keep_flagged=True))


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("[[network]]\nname = 'Office'\nfiles = ['*.csv']", "capture.pcap: no network"),
        ("[[network]]\nname = 'Office'\nfiles = 'none'", "no input belongs to the network Office"),
        ("[[network]]\nname = 'Office'", "needs a name and a list of files"),
        ("[[network", "not TOML"),
        ("[[network]]\nname = 'Office'\nfiles = '*'\nexclude = 'web'", "web is not an address"),
    ],
)
def test_every_file_needs_a_network_and_every_network_a_file(tmp_path, text, cause):
    with pytest.raises(InputError, match=cause):
        networks_of(EXAMPLE_CSV, EXAMPLE_PCAP, networks=str(saved(tmp_path, text)))


@pytest.mark.parametrize(
    ("keys", "harmless"),
    [
        ("", [True, False, False]),
        ("assume_harmless = true", [True, True, False]),
        ("assume_harmless = true\nexclude = ['192.0.2.2']", [False, False, False]),
    ],
)
def test_a_network_may_vouch_for_background_rows_except_at_some_hosts(tmp_path, keys, harmless):
    log = saved(tmp_path, labelled_log(["Benign", "Background", "DDoS"]), "log")
    plan = saved(tmp_path, f"[[network]]\nname = 'Office'\nfiles = 'log'\n{keys}")
    (network,) = networks_of(log, networks=str(plan))
    assert (network.targets == HARMLESS).tolist() == harmless


@pytest.mark.parametrize("make", [*ATTACKS, *LOOKALIKES], ids=lambda make: make.__name__)
def test_simulated_flows_have_valid_ports_sizes_and_targets(make):
    for seed in range(25):
        rng = Distributions(seed)
        episode = make(rng, Hosts.among(blank_flows(0), rng))
        flows = episode.flows
        for side in ("src", "dst"):
            assert np.all((flows[f"{side}_port"] >= 0) & (flows[f"{side}_port"] <= 65535))
            assert not np.any(flows[f"{side}_bytes"] > 1500 * flows[f"{side}_packets"])
        assert np.all(flows["duration_s"] >= 0)
        assert len(episode.targets) == len(flows)
        if make in LOOKALIKES:
            assert set(episode.targets) == {HARMLESS}
        else:
            attacks = set(episode.targets) - {HARMLESS, NOT_LEARNT, BACKDROP}
            assert len(attacks) <= 1 + (BACKDROP in episode.targets)
