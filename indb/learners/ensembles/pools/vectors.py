"""An addition of several numbers in one instruction, which numba's compiler does not find by itself."""

from typing import Any

import numba
from llvmlite import ir  # type: ignore[import-untyped]
from numba.core.extending import intrinsic


def as_vector(builder: Any, values: Any, size: int) -> Any:
    """Return the machine's vector for a tuple of floats, or for one float that is repeated."""
    vector = ir.Constant(ir.VectorType(ir.DoubleType(), size), None)
    for lane in range(size):
        value = values if values.type == ir.DoubleType() else builder.extract_value(values, lane)
        vector = builder.insert_element(vector, value, ir.IntType(32)(lane))
    return vector


def cell_address(context: Any, builder: Any, array_type: Any, array: Any, cell: Any, size: int) -> Any:
    """Return the address of cell number `cell` of a contiguous array, which has `size` floats in each cell."""
    data = context.make_array(array_type)(context, builder, array).data
    return builder.gep(builder.bitcast(data, ir.VectorType(ir.DoubleType(), size).as_pointer()), [cell])


def _add_to_cell(_typing: Any, sums: Any, cell: Any, values: Any) -> Any:
    """Add a tuple of n floats to cell number `cell` of a contiguous array, which has n floats in each cell."""

    def generate(context: Any, builder: Any, _signature: Any, arguments: Any) -> None:
        address = cell_address(context, builder, sums, arguments[0], arguments[1], len(values))
        added = as_vector(builder, arguments[2], len(values))
        builder.store(builder.fadd(builder.load(address, align=8), added), address, align=8)

    return numba.void(sums, cell, values), generate


add_to_cell: Any = intrinsic(_add_to_cell)
