import numpy as np
import pandas as pd
from hypothesis import given
from hypothesis import strategies as st

from nadscan.engine.grouping import group_ids
from nadscan.features.window import UNKNOWN, YES, slide

small = st.integers(0, 3)


@given(
    st.lists(st.tuples(st.integers(0, 12), small, small, st.integers(-1, 1)), min_size=1),
    st.integers(1, 6),
)
def test_the_kernel_equals_a_plain_python_count(rows, span):
    rows.sort()
    expected = []
    for now, group, _, _ in rows:
        window = [(v, flag) for time, g, v, flag in rows if g == group and now - span < time <= now]
        known = sum(flag != UNKNOWN for _, flag in window)
        flagged = [value for value, flag in window if flag == YES]
        of_flags = [len(flagged) / known, len(set(flagged))] if known else [np.nan, np.nan]
        expected.append([len(window), len({value for value, _ in window}), *of_flags, len(flagged)])

    clock, groups, values, flags = map(np.array, zip(*rows, strict=True))
    found = slide(clock, span, groups, group_ids(groups, values), flags.astype(np.int8))
    np.testing.assert_allclose(found.T, expected, rtol=1e-6)
    values, first = group_ids(groups, values), len(rows) * 2 // 3
    later = slide(clock, span, groups, values, flags.astype(np.int8), first=first)
    np.testing.assert_array_equal(later, found[:, first:])


def test_group_ids_stay_correct_while_the_hash_table_grows():
    values = np.random.default_rng(0).integers(0, 50_000, 200_000)
    assert group_ids(values // 7, values % 7).tolist() == pd.factorize(values)[0].tolist()


@given(st.lists(st.tuples(*[st.sampled_from([0, 1, -1, 2**63 - 1, -(2**63), 2**32])] * 2)))
def test_groups_are_numbered_in_order_of_appearance(pairs):
    distinct = list(dict.fromkeys(pairs))
    first, second = np.array(pairs, np.int64).reshape(-1, 2).T
    assert group_ids(first, second).tolist() == [distinct.index(pair) for pair in pairs]
