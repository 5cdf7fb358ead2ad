import io

import numpy as np
import pandas as pd

from nadscan.features import behaviour
from tests.helpers import EXAMPLE_CSV, EXAMPLE_PCAP, nadscan, read, saved


def read_flow_csv(source):
    frame = pd.read_csv(source)
    return frame.assign(start=pd.to_datetime(frame["start"], utc=True))


def test_the_example_capture_gives_the_flows_of_the_example_csv():
    exported = io.StringIO(nadscan("flows", EXAMPLE_PCAP).stdout)
    pd.testing.assert_frame_equal(read_flow_csv(exported), read_flow_csv(EXAMPLE_CSV))


def test_parquet_holds_the_same_flows(tmp_path):
    nadscan("flows", EXAMPLE_PCAP, "--output", tmp_path / "flows.parquet")
    found = pd.read_parquet(tmp_path / "flows.parquet")
    pd.testing.assert_frame_equal(found, read_flow_csv(EXAMPLE_CSV), check_dtype=False)


def test_exported_features_are_the_ones_that_the_model_reads():
    frame = read_flow_csv(
        io.StringIO(nadscan("flows", EXAMPLE_CSV, "--schema", "behaviour").stdout)
    )
    assert list(frame) == [
        *("start", "src_ip", "src_port", "dst_ip", "dst_port", "protocol"),
        *behaviour.NAMES,
    ]
    expected = behaviour.compute(read(EXAMPLE_CSV).flows).matrix(behaviour.NAMES).T
    np.testing.assert_array_equal(frame[list(behaviour.NAMES)].to_numpy(np.float32), expected)


def test_flows_without_times_can_be_exported(tmp_path):
    result = nadscan("flows", saved(tmp_path, "src,dst,port\n192.0.2.1,192.0.2.2,80"))
    assert (result.exit_code, result.stdout.splitlines()[1]) == (
        0,
        ",,192.0.2.1,,192.0.2.2,80,,,,,,",
    )
