"""Compare 64 numbers at once in compiled code, and give the results as the bits of one integer.

Numba has no vector types, so these few lines are LLVM's. It picks each processor's instructions.
"""

from collections.abc import Callable
from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.extending import intrinsic

from nadscan.core.flow import Array
from nadscan.engine.jit import inlined

LANES = 64


def _comparison(compare: Callable[[Any, Any, Any], Any]) -> Any:
    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        vector, index = ir.VectorType(ir.FloatType(), LANES), ir.IntType(32)
        data = context.make_array(signature.args[0])(context, builder, arguments[0]).data
        values = builder.load(builder.bitcast(data, vector.as_pointer()), align=4)
        first = builder.insert_element(vector(None), arguments[1], index(0))
        limits = builder.shuffle_vector(first, first, ir.VectorType(index, LANES)(None))
        return builder.bitcast(compare(builder, values, limits), ir.IntType(LANES))

    signature = types.int64(types.float32[::1], types.float32)
    return intrinsic(lambda context, values, limit: (signature, generate))


_is_above = _comparison(lambda builder, values, limits: builder.fcmp_ordered(">", values, limits))
_is_nan = _comparison(lambda builder, values, limits: builder.fcmp_unordered("uno", values, limits))


@inlined
def bits_above(values: Array, limit: float) -> int:
    assert len(values) == LANES
    return int(_is_above(values, limit))


@inlined
def bits_of_nan(values: Array) -> int:
    assert len(values) == LANES
    return int(_is_nan(values, np.float32(0)))


@intrinsic  # type: ignore[untyped-decorator]
def lowest_bit(context: Any, bits: Any) -> Any:
    """Return the index of the lowest bit that is set."""
    return types.uint64(types.int64), lambda _, builder, __, arguments: builder.cttz(
        arguments[0], ir.IntType(1)(0)
    )
