"""An addition of several numbers in one instruction, which numba's compiler does not find by itself."""

from typing import Any

import numba
from llvmlite import ir  # type: ignore[import-untyped]
from numba.core.extending import intrinsic


def _add_to_cell(_typing: Any, sums: Any, cell: Any, values: Any) -> Any:
    """Add a tuple of n floats to cell number `cell` of a contiguous array, which has n floats in each cell."""

    def generate(context: Any, builder: Any, _signature: Any, arguments: Any) -> None:
        vector = ir.VectorType(ir.DoubleType(), len(values))
        cells = builder.bitcast(
            context.make_array(sums)(context, builder, arguments[0]).data, vector.as_pointer()
        )
        address, added = builder.gep(cells, [arguments[1]]), ir.Constant(vector, None)
        for lane in range(len(values)):
            added = builder.insert_element(
                added, builder.extract_value(arguments[2], lane), ir.IntType(32)(lane)
            )
        builder.store(builder.fadd(builder.load(address, align=8), added), address, align=8)

    return numba.void(sums, cell, values), generate


add_to_cell: Any = intrinsic(_add_to_cell)
