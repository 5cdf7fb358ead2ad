import numpy as np
import pytest

from nadscan.errors import InputError
from nadscan.flow import blank_flows
from nadscan.learning.datasets.traffic import read_recordings, training_rows
from nadscan.learning.simulate.chance import Chance
from nadscan.learning.simulate.episode import HARMLESS, NOT_LEARNT
from nadscan.learning.simulate.hosts import Hosts
from nadscan.learning.simulate.scene import ATTACKS, LOOKALIKES
from nadscan.scan import find_incidents
from nadscan.table import join_tables
from tests.helpers import EXAMPLE_PCAP, NOON, cells, read, saved


def labelled_log(labels):
    rows = [f"{NOON + n},192.0.2.1,192.0.2.2,{n + 1},{label}" for n, label in enumerate(labels)]
    return "\n".join(["time,src,dst,dport,label", *rows])


def test_only_benign_rows_are_learnt_but_all_count_in_the_windows(tmp_path):
    log = saved(tmp_path, labelled_log(["Malicious", "Background", "", "Benign"]))
    rows = training_rows(read_recordings([str(log)], None), 0, 0, "behaviour")
    assert rows.targets.tolist() == [HARMLESS]
    assert rows.features.columns["ports_60s_distinct"].tolist() == [4]


def test_training_sees_the_features_that_a_scan_computes(model):
    scored = []
    find_incidents(read(EXAMPLE_PCAP).flows, model, on_scored=scored.append, slice_flows=500)
    rows = training_rows(read_recordings([str(EXAMPLE_PCAP)], None), 0, 0, "behaviour")
    assert cells(rows.features) == cells(join_tables(scored))


def test_an_unlabelled_file_is_all_harmless(tmp_path):
    (recording,) = read_recordings([str(saved(tmp_path, labelled_log(["", ""])))], None)
    assert recording.scene.targets.tolist() == [HARMLESS, HARMLESS]


@pytest.mark.parametrize(
    ("log", "cause"),
    [(labelled_log(["Malicious"]), "no harmless flows"), (labelled_log([""]) + "\n1,2", "skipped")],
)
def test_unfit_data_stops_the_training(tmp_path, log, cause):
    with pytest.raises(InputError, match=cause):
        read_recordings([str(saved(tmp_path, log))], None)


@pytest.mark.parametrize("make", [*ATTACKS, *LOOKALIKES], ids=lambda make: make.__name__)
def test_simulated_flows_are_possible_ones(make):
    for seed in range(25):
        chance = Chance(seed)
        episode = make(chance, Hosts.among(blank_flows(0), chance))
        flows = episode.flows
        for side in ("src", "dst"):
            assert np.all((flows[f"{side}_port"] >= 0) & (flows[f"{side}_port"] <= 65535))
            assert np.all(flows[f"{side}_bytes"] <= 1500 * flows[f"{side}_packets"])
        assert np.all(flows["duration_s"] >= 0)
        assert len(episode.targets) == len(flows)
        if make in LOOKALIKES:
            assert set(episode.targets) == {HARMLESS}
        else:
            assert len(set(episode.targets) - {HARMLESS, NOT_LEARNT}) <= 1
