"""The DuckDB dialect: the forms of each expression that DuckDB runs fastest."""

from collections.abc import Sequence

import msgspec
import numpy as np
from sqlglot import exp

from indb.core.arrays import Flags, Floats, Integers
from indb.engines.duckdb.generator import GENERATOR
from indb.engines.duckdb.kernel_sums import summed_in_lists
from indb.sqlgen import expr as q
from indb.sqlgen.dialect import Dialect, bit_string
from indb.sqlgen.kernel_sums import AddStep, KernelSums
from indb.sqlgen.kinds import Kind, Level
from indb.sqlgen.lists import CopiedValues, Lists, Numbers, halving_steps
from indb.sqlgen.weighted_sums import WeightedSums

ONE_HOT_UP_TO = 16
"""A column with up to this many levels is one-hot encoded, because a lookup costs as much as this many products."""
COMPARED_UP_TO_EDGES = 10
"""A number is compared with each of this many edges in turn, which is quicker to plan and to run than a loop."""
TESTED_FROM_LEVELS = 500
"""From this many levels, IN tests a value before the ENUM cast. Many values then match none, and a failed cast takes 10 µs."""


class DuckDBDialect(Dialect):
    generator = GENERATOR
    lists: Lists
    works_in_vectors = True
    repeats_lookup_index = False
    wide_integer = "HUGEINT"

    def __init__(self) -> None:
        super().__init__("duckdb")
        self.lists = Lists(self.constant_list)

    def finite(self, number: q.Expr) -> q.Expr:
        return q.when(q.call("isfinite", number), number)

    def seconds(self, value: q.Expr, kind: Kind) -> q.Expr:
        return q.call("epoch", value)

    def text(self, value: q.Expr) -> q.Expr:
        return exp.Collate(this=q.cast(value, "VARCHAR"), expression=q.name("binary"))

    def uncollated(self, text: q.Expr) -> q.Expr:
        return q.call("decode", q.call("encode", text))

    def typed(self, value: q.Expr, type_name: str) -> q.Expr:
        return q.cast(value, type_name)

    def level_index(self, value: q.Expr, levels: Sequence[Level]) -> q.Expr:
        if not levels or not all(isinstance(level, str) and "\0" not in level for level in levels):
            return super().level_index(value, levels)
        members = exp.DataType(this=exp.DType.ENUM, expressions=[q.literal(level) for level in levels])
        index = q.cast(q.call("enum_code", exp.TryCast(this=value, to=members)), "INTEGER")
        return q.when(q.one_of(value, levels), index) if len(levels) >= TESTED_FROM_LEVELS else index

    def _parsed_list(self, values: Numbers, element: str) -> q.Expr:
        return q.cast(q.literal(msgspec.json.encode(values).decode()), f"{element}[]")

    def lookup(self, index: q.Expr, values: Numbers) -> q.Expr:
        return self.lists.element(self.constant_list(values), q.add(index, 1))

    def flag(self, index: q.Expr, flags: Flags) -> q.Expr:
        return q.eq(self._bit(index, flags), 1)

    def small_lookup(self, index: q.Expr, values: Integers) -> q.Expr:
        # Reading a bit costs a tenth of reading a list element.
        bits = range(max(1, int(values.max()).bit_length()))
        planes = [self._bit(index, (values >> bit) & 1 == 1) for bit in bits]
        return q.total(q.mul(plane, 1 << bit) if bit else plane for bit, plane in enumerate(planes))

    def bin_code(self, number: q.Expr, edges: Floats) -> q.Expr:
        """Find the bin by binary search. Reading past the last edge gives NULL, and so takes no step."""
        if len(edges) <= COMPARED_UP_TO_EDGES:
            below = [(q.le(number, edge), code) for code, edge in enumerate(edges.tolist(), 1)]
            return q.when(q.call("isfinite", number), q.case(below, len(edges) + 1), 0)

        def halve(below: q.Expr, step: q.Expr) -> q.Expr:
            edge = self.lists.element(self.constant_list(edges.tolist()), q.add(below, step))
            return q.when(q.gt(number, edge), q.add(below, step), below)

        found = self.lists.reduced(self.constant_list(halving_steps(max(len(edges), 1))), 0, halve)
        return q.when(q.call("isfinite", number), q.add(found, 1), 0)

    def code(self, value: q.Expr, largest: int) -> q.Expr:
        return q.cast(value, "UTINYINT" if largest < 2**8 else "USMALLINT" if largest < 2**16 else "INTEGER")

    def _hash_53_bits(self, value: q.Expr, seed: int) -> q.Expr:
        # hash(a, b) mixes too little for two seeds to give independent draws; hashing twice does.
        mixed = q.call("hash", q.call("xor", q.call("hash", value), q.call("hash", seed)))
        bits = exp.BitwiseRightShift(this=mixed, expression=q.literal(11))
        return q.cast(bits, "BIGINT")

    def series(self, count: q.Expr) -> q.Expr:
        return q.call("unnest", super().series(count))

    def fenced_outputs(self, values: Sequence[q.Expr], add_step: AddStep) -> list[q.Expr]:
        """DuckDB pushes a filter or an aggregate down by copying each step into every mention of it, which grows
        exponentially. It stops at a volatile column, so each output gets a call of random() that changes nothing and
        runs only for NULLs. OFFSET 0 would stop it too, but also the filters on input columns."""
        never = q.lt(q.call("random"), 0)
        return [q.coalesce(each, q.when(never, each)) for each in add_step(values)]

    def weighted_sums(self, sums: WeightedSums, add_step: AddStep) -> list[q.Expr]:
        """Use inner products of lists, which plan seven times and run twice as fast as written-out sums."""
        numbers, weights, looked_up = [q.literal(1.0), *sums.numbers], [sums.biases[None], sums.weights], []
        for code, table in zip(sums.codes, sums.tables, strict=True):
            if len(table) > ONE_HOT_UP_TO:
                looked_up.append((code, table))
            else:
                numbers += [q.cast(q.eq(code, value), "DOUBLE") for value in range(len(table))]
                weights.append(table)
        [row] = add_step([q.call("list_value", *numbers)])

        def output(index: int, own_weights: list[float]) -> q.Expr:
            entries = (self.lookup(code, table[:, index].tolist()) for code, table in looked_up)
            return q.total([q.call("list_inner_product", row, self.constant_list(own_weights)), *entries])

        return [output(*each) for each in enumerate(np.vstack(weights).T.tolist())]

    def kernel_sums(self, sums: KernelSums, add_step: AddStep) -> list[q.Expr]:
        return summed_in_lists(sums, add_step)

    def copied_list(self, values: CopiedValues, element: str) -> q.Expr:
        """Hide the list in a subquery. A list folded to a constant is slow to plan, and rebuilt for each vector of rows."""
        text, listed = q.column("text"), q.call("list_value", q.literal(msgspec.json.encode(values).decode()))
        # A cast would not undo JSON's escapes.
        texts = q.call("from_json", text, q.literal('["VARCHAR"]'))
        parsed = texts if element == "VARCHAR" else q.cast(text, f"{element}[]")
        return exp.Subquery(this=q.select([parsed], q.select([q.named(q.call("unnest", listed), text.name)])))

    def _bit(self, index: q.Expr, flags: Flags) -> q.Expr:
        return q.call("get_bit", q.cast(bit_string(flags), "BIT"), q.cast(index, "INTEGER"))
