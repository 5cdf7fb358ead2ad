import numpy as np
import pytest

from nadscan.arrays import drained, reorder, returnable
from nadscan.flow import FLOW
from nadscan.threads import ahead, in_parallel, using_cores
from tests.helpers import make_flows


@pytest.mark.parametrize("count", [0, 1, 10_000])
def test_parts_are_joined_and_ordered_as_numpy_would(count):
    flows = make_flows(
        np.arange(count), src_port=np.arange(count), wrong_fragments=np.arange(count) % 99
    )
    parts = [returnable(part.copy()) for part in np.array_split(flows, 3)]
    whole, order = drained(parts, FLOW), np.random.default_rng(0).permutation(count)
    reorder(whole, order)
    assert (whole.tolist(), parts) == (flows[order].tolist(), [])


@pytest.mark.parametrize("cores", [1, 3])
def test_work_in_threads_keeps_its_order_and_loses_nothing_to_a_failure(cores):
    def items():
        yield from range(5)
        raise OSError("cut")

    with using_cores(cores):
        assert in_parallel(lambda n: in_parallel(str, range(n)), [2, 1]) == [["0", "1"], ["0"]]
        results = ahead(str, items())
        assert [next(results) for _ in range(5)] == list("01234")
        with pytest.raises(OSError, match="cut"):
            next(results)
