"""The sums over a kernel model's support vectors, written for DuckDB as list functions over one constant."""

import msgspec
import numpy as np
from sqlglot import exp

from indb.sqlgen import expr as q
from indb.sqlgen.kernel_sums import AddStep, KernelSums

VECTORS_PER_GROUP = 128
"""DuckDB holds a lambda's results for 2,048 rows at once, so the vectors are summed this many at a time."""
WORD_BITS = 62


def _each(values: q.Expr, parameter: exp.Column, body: q.Expr) -> q.Expr:
    return q.call("list_transform", values, q.function_of([parameter.name], body))


def _field(value: q.Expr, name: str) -> q.Expr:
    return q.call("struct_extract", value, q.literal(name))


def _pack_categories(
    sums: KernelSums,
) -> tuple[list[tuple[q.Expr, list[int]]], list[tuple[q.Expr, list[int]]]]:
    """Encode the categorical columns for comparison, each as a pair of the row's value and every vector's value.

    The first list packs columns into words with a bit for each level, so that one bit_count compares many columns. The
    second has the columns with too many levels for that.
    """
    words: list[tuple[list[q.Expr], np.ndarray]] = []
    wide, used = [], WORD_BITS
    for code, codes in zip(sums.row_codes, sums.codes.T, strict=True):
        size = int(codes.max()) + 1
        if size > WORD_BITS:
            wide.append((code, codes.tolist()))
            continue
        if used + size > WORD_BITS:
            words.append(([], np.zeros(len(codes), dtype=np.int64)))
            used = 0
        bit = exp.BitwiseLeftShift(this=q.cast(1 << used, "BIGINT"), expression=code)
        words[-1][0].append(q.when(q.lt(code, size), bit, 0))
        words[-1][1][:] += 1 << (used + codes)
        used += size
    return [(q.total(bits), values.tolist()) for bits, values in words], wide


def summed_in_lists(sums: KernelSums, add_step: AddStep) -> list[q.Expr]:
    words, wide = _pack_categories(sums)
    categories, outputs = [*words, *wide], range(sums.coefficients.shape[1])
    row, *own = add_step([q.call("list_value", *sums.row_numbers), *(value for value, _ in categories)])
    names = [f"c{index}" for index in range(len(categories))]
    vector_parts = zip(sums.numbers.tolist(), *(values for _, values in categories), strict=True)
    vectors = [dict(zip(["n", *names], parts, strict=True)) for parts in vector_parts]
    spans = [slice(start, start + VECTORS_PER_GROUP) for start in range(0, len(vectors), VECTORS_PER_GROUP)]
    groups = [{"v": vectors[span], "w": sums.coefficients[span].T.tolist()} for span in spans]
    fields = ", ".join(["n DOUBLE[]", *(f"{name} BIGINT" for name in names)])
    groups_type = f"STRUCT(v STRUCT({fields})[], w DOUBLE[][])[]"
    constant = q.cast(q.literal(msgspec.json.encode(groups).decode()), groups_type)

    parameters = ("group", "vector", "kernels", "weights", "part")
    group, vector, kernels, weights, part = (q.column(f"__indb_{name}") for name in parameters)
    matches = [
        q.call("bit_count", q.bit_and(value, _field(vector, name)))
        if index < len(words)
        else q.eq(value, _field(vector, name))
        for index, (value, name) in enumerate(zip(own, names, strict=True))
    ]
    argument = q.call("list_inner_product", row, _field(vector, "n"))
    if matches:
        count = q.total(q.cast(each, "INTEGER") for each in matches)
        argument = q.add(argument, q.mul(sums.match_weight, count))
    values = _each(_field(group, "v"), vector, sums.link(argument))
    by_output = _each(_field(group, "w"), weights, q.call("list_inner_product", kernels, weights))
    # A lambda over a one-element list binds the kernel values to a name, so that they are computed only once.
    in_group = q.call("list_extract", _each(q.call("list_value", values), kernels, by_output), 1)
    [parts] = add_step([_each(constant, group, in_group)])
    return [q.call("list_sum", _each(parts, part, q.call("list_extract", part, i + 1))) for i in outputs]
