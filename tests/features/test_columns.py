import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from nadscan.core.columns import as_records, by_column, rows_from, with_columns, with_sides_swapped
from nadscan.core.flow import copy_flows, swap_sides
from nadscan.features.predicates import unanswered
from tests.helpers import EXAMPLE_CSV, field_bytes, read


@pytest.fixture(scope="module")
def flows():
    return copy_flows(read(EXAMPLE_CSV).flows)[::20].copy()


@given(st.lists(st.sampled_from(["take", "from", "swap", "set"])), st.integers(0, 99))
def test_columns_read_as_the_records_would_after_any_steps(flows, steps, seed):
    rng, records, columns = np.random.default_rng(seed), copy_flows(flows), by_column(flows)
    for step in steps:
        unanswered(columns)  # A result that is cached must not outlive a change.
        which = rng.random(len(records)) < 0.7
        if step == "take":
            records, columns = records.compress(which), columns.compress(which)
        elif step == "from":
            records, columns = records[2:], rows_from(columns, 2)
        elif step == "swap":
            swap_sides(records, which)
            columns = with_sides_swapped(columns, which)
        else:
            records["dst_packets"] = which
            columns = with_columns(columns, {"dst_packets": which * 1.0})
    assert field_bytes(as_records(columns)) == field_bytes(records)
    assert unanswered(columns).tolist() == unanswered(records).tolist()


def test_a_shared_column_cannot_be_changed(flows):
    with pytest.raises(ValueError, match="read-only"):
        by_column(flows)["src_port"][0] = 1
