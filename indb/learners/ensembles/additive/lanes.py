"""Arithmetic on a tuple with one number for each bag, as vector instructions. So all bags cost little more than one."""

from typing import Any

import numba
from llvmlite import ir  # type: ignore[import-untyped]
from numba.core.extending import intrinsic

from indb.learners.ensembles.pools.vectors import as_vector, cell_address

BAGS = 8
_LANES = numba.types.UniTuple(numba.float64, BAGS)  # type: ignore[no-untyped-call]


def _as_tuple(context: Any, builder: Any, vector: Any) -> Any:
    numbers = [builder.extract_element(vector, ir.IntType(32)(lane)) for lane in range(BAGS)]
    return context.make_tuple(builder, _LANES, numbers)


def _operation(instruction: str) -> Any:
    """Return a function of two operands, each of which is a tuple, or one number for all bags."""

    def typed(_typing: Any, left: Any, right: Any) -> Any:
        def generate(context: Any, builder: Any, _signature: Any, arguments: Any) -> Any:
            operands = (as_vector(builder, each, BAGS) for each in arguments)
            return _as_tuple(context, builder, getattr(builder, instruction)(*operands))

        return _LANES(left, right), generate

    return intrinsic(typed)


def _read(_typing: Any, array: Any, cell: Any) -> Any:
    """Return cell number `cell` of a contiguous array, which has a number for each bag in each cell."""

    def generate(context: Any, builder: Any, _signature: Any, arguments: Any) -> Any:
        address = cell_address(context, builder, array, arguments[0], arguments[1], BAGS)
        return _as_tuple(context, builder, builder.load(address, align=8))

    return _LANES(array, cell), generate


def _write(_typing: Any, array: Any, cell: Any, values: Any) -> Any:
    def generate(context: Any, builder: Any, _signature: Any, arguments: Any) -> None:
        address = cell_address(context, builder, array, arguments[0], arguments[1], BAGS)
        builder.store(as_vector(builder, arguments[2], BAGS), address, align=8)

    return numba.void(array, cell, values), generate


plus, minus, times, over = map(_operation, ("fadd", "fsub", "fmul", "fdiv"))
read: Any = intrinsic(_read)
write: Any = intrinsic(_write)
