import gc
import time
import weakref

import numpy as np
import pytest

from nadscan.engine.workers import map_ahead, map_in_turn, parallel_map, using_cores


@pytest.mark.parametrize("cores", [1, 3])
def test_work_in_threads_keeps_its_order_and_loses_nothing_to_a_failure(cores):
    def items():
        yield from range(5)
        raise OSError("cut")

    with using_cores(cores):
        assert parallel_map(lambda n: parallel_map(str, range(n)), [2, 1]) == [["0", "1"], ["0"]]
        results = map_ahead(str, items())
        assert [next(results) for _ in range(5)] == list("01234")
        with pytest.raises(OSError, match="cut"):
            next(results)


@pytest.mark.parametrize("cores", [1, 3])
def test_work_in_turn_never_overlaps(cores):
    events = []

    def work(number):
        events.append(number)
        time.sleep(0.01 * (number % 2))
        events.append(number)
        return -number

    with using_cores(cores):
        assert list(map_in_turn(work, range(4))) == [0, -1, -2, -3]
    assert events == [0, 0, 1, 1, 2, 2, 3, 3]


def test_an_item_is_freed_without_the_garbage_collector():
    reference = weakref.ref(item := np.zeros(1))
    gc.disable()
    try:
        with using_cores(2):
            assert list(map_ahead(len, [item])) == [1]
        del item
        assert reference() is None
    finally:
        gc.enable()
