from collections import Counter

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from nadscan.core.addresses import PACKED
from nadscan.incidents import tally
from nadscan.incidents.tally import Tally


def tally_of(values):
    return next(Tally.of_runs(values, np.zeros(len(values), np.int32), 1))


def merged(parts):
    whole, *rest = map(tally_of, parts)
    for other in rest:
        whole.merge(other)
    return whole


@given(st.lists(st.lists(st.tuples(*[st.sampled_from([0, 1, 2**63, 2**64 - 1])] * 2)), min_size=1))
def test_few_addresses_are_counted_exactly_and_in_order(parts):
    packed = [np.array(part, ">u8").reshape(-1, 2).view(PACKED).ravel() for part in parts]
    counts, whole = Counter(address for part in packed for address in part.tolist()), merged(packed)
    assert (whole.values.tolist(), whole.is_estimate) == (sorted(counts), False)
    assert [counts[address] for address in whole.commonest(3).tolist()] == [
        n for _, n in counts.most_common(3)
    ]


@pytest.mark.parametrize("step", [1, 256, 65537])
def test_the_estimate_for_many_addresses_does_not_depend_on_merge_order(monkeypatch, step):
    monkeypatch.setattr(tally, "MAX_ADDRESSES", 4096)
    pairs = np.zeros((200_000, 2), ">u8")
    pairs[:, 1] = np.arange(len(pairs)) * step
    addresses = pairs.view(PACKED).ravel()
    whole, pieced = tally_of(addresses), merged(np.array_split(addresses, 30)[::-1] * 2)
    assert (len(whole), whole.size[:6]) == (pytest.approx(200_000, rel=0.05), "about ")
    assert len(Tally.across([tally_of(addresses[:9]), whole])) == len(whole)
    assert (pieced.values.tolist(), len(whole.values) <= 4096) == (whole.values.tolist(), True)
