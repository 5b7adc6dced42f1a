"""The Spark dialect: how its SQL differs from the portable defaults."""

import re
from collections.abc import Sequence
from typing import ClassVar

import msgspec
import numpy as np
from sqlglot import exp
from sqlglot.generators.spark import SparkGenerator

from indb.core.arrays import Flags, Floats, Integers
from indb.sqlgen import expr as q
from indb.sqlgen.dialect import Dialect
from indb.sqlgen.kernel_sums import AddStep, KernelSums
from indb.sqlgen.kinds import STEP_COLUMN, Kind, Level
from indb.sqlgen.lists import CopiedValues, Numbers, SparkLists, halving_steps
from indb.sqlgen.spelling import Spellings, renamed_types, with_spellings
from indb.sqlgen.weighted_sums import WeightedSums

LEVELS_COMPARED_IN_TURN = 8
IGNORES_ESCAPES = "spark.sql.parser.escapedStringLiterals"

_TYPES = {
    exp.DType.UTINYINT: "SMALLINT",
    exp.DType.USMALLINT: "INT",
    exp.DType.UINT: "BIGINT",
    exp.DType.TIMESTAMPTZ: "TIMESTAMP_LTZ",  # what a plain TIMESTAMP means depends on spark.sql.timestampType
    **dict.fromkeys([exp.DType.UBIGINT, exp.DType.INT128, exp.DType.UINT128], "DECIMAL(38, 0)"),
    **dict.fromkeys([exp.DType.TIMESTAMP_S, exp.DType.TIMESTAMP_MS, exp.DType.TIMESTAMP_NS], "TIMESTAMP_NTZ"),
    **dict.fromkeys([exp.DType.TIME, exp.DType.TIME_NS, exp.DType.TIMETZ, exp.DType.ENUM], "STRING"),
}


_ESCAPED = re.compile(r"(['\\\x00-\x1f]|\$(?=\{))")
"""Matches characters that would need a backslash, whose meaning depends on spark.sql.parser.escapedStringLiterals. It
also matches the $ of ${name}, which Spark replaces with a setting or an environment variable, even in a string."""


def _literal(self: SparkGenerator, node: exp.Literal) -> str:
    """Write a literal so that no Spark setting changes what it means."""
    # Without the D, the type depends on spark.sql.legacy.exponentLiteralAsDecimal.enabled.
    if not node.is_string:
        return f"{node.this}D" if "e" in node.this else str(node.this)
    if len(pieces := _ESCAPED.split(node.this)) == 1:
        return f"'{node.this}'"
    spelled = (f"CHR({ord(piece)})" if i % 2 else f"'{piece}'" for i, piece in enumerate(pieces) if piece)
    return f"CONCAT({', '.join(spelled)})"


def escaped_string(text: str) -> str:
    """Write a string with escapes, for a clause that takes no expression, such as COMMENT. `IGNORES_ESCAPES` must be off."""
    return "'" + _ESCAPED.sub(lambda found: f"\\u{ord(found[0]):04x}", text) + "'"


def _identifier(self: SparkGenerator, node: exp.Identifier) -> str:
    if "${" in node.name:
        self.unsupported(f"Spark would read part of the name {node.name} as a variable")
    return self.identifier_sql(node)


def search_step(number: q.Expr, edges: q.Expr, below: q.Expr, step: q.Value) -> q.Expr:
    """Take one step of a binary search for the count of edges below the number. Past the last edge, it stays put."""
    edge = q.call("get", edges, q.sub(q.add(below, step), 1))
    return q.add(below, q.when(q.gt(number, edge), step, 0))


def _outside_loops(value: q.Expr) -> q.Expr:
    """Keep Spark from recomputing helper columns in every iteration of a loop. It inlines a column that is mentioned only
    once, so an always-true condition mentions each of them a second time."""
    inner = (column.name for loop in value.find_all(exp.Lambda) for column in loop.find_all(exp.Column))
    columns = [q.column(name) for name in dict.fromkeys(inner) if STEP_COLUMN.fullmatch(name)]
    return q.when(q.lt(q.mod(q.call("hash", *columns), 2), 2), value) if columns else value


def _clock_microseconds(clock: q.Expr) -> q.Expr:
    """Return a clock time in microseconds since 1970. Subtraction would depend on spark.sql.legacy.interval.enabled."""
    days = q.cast(q.call("unix_date", q.cast(clock, "DATE")), "BIGINT")
    minutes = q.add(q.mul(q.add(q.mul(days, 24), q.call("hour", clock)), 60), q.call("minute", clock))
    seconds = q.call("date_part", q.literal("SECOND"), clock)
    return q.add(q.mul(minutes, 60_000_000), q.cast(q.mul(seconds, 1_000_000), "BIGINT"))


def _matrix(rows: list[list[float]]) -> q.Expr:
    text = q.literal(msgspec.json.encode(rows).decode())
    return q.call("from_json", text, q.literal("array<array<double>>"))


_SPELLINGS: Spellings = {
    exp.Cast: lambda self, node: f"CAST({self.sql(node.this)} AS {self.sql(node.to)})",
    exp.DataType: renamed_types(_TYPES, SparkGenerator),
    exp.Identifier: _identifier,
    exp.Literal: _literal,
    exp.TryCast: lambda self, node: f"TRY_CAST({self.sql(node.this)} AS {self.sql(node.to)})",
}


class _Generator(SparkGenerator):
    # Spark takes a WITH inside a subquery. sqlglot would move them all to the top, where their names clash.
    EXPRESSIONS_WITHOUT_NESTED_CTES: ClassVar[set[type[exp.Expr]]] = set()


class SparkDialect(Dialect):
    generator = with_spellings(_Generator, _SPELLINGS)
    repeats_lookup_index = False
    lists: SparkLists

    def __init__(self) -> None:
        super().__init__("spark")
        self.lists = SparkLists(self.constant_list)

    def seconds(self, value: q.Expr, kind: Kind) -> q.Expr:
        """Convert a date or time to seconds, with the same result in every session's time zone."""
        if kind == "time":
            value = q.concat(q.literal("1970-01-01 "), q.cast(value, "VARCHAR"))
        is_instant = q.eq(q.call("typeof", value), q.literal("timestamp"))
        instant = q.call("unix_micros", q.cast(value, "TIMESTAMPTZ"))
        return q.div(q.when(is_instant, instant, _clock_microseconds(q.cast(value, "TIMESTAMP"))), 1e6)

    def text(self, value: q.Expr) -> q.Expr:
        # A cast keeps the column's collation.
        return exp.Paren(this=exp.Collate(this=super().text(value), expression=exp.Var(this="UTF8_BINARY")))

    def matches(self, text: q.Expr, pattern: str) -> q.Expr:
        # In Java, $ also matches before a last line break.
        return exp.RegexpLike(this=text, expression=q.literal(rf"^(?:{pattern})\z"))

    def level_index(self, value: q.Expr, levels: Sequence[Level]) -> q.Expr:
        if len(levels) <= LEVELS_COMPARED_IN_TURN or not isinstance(levels[0], str):
            return q.cast(super().level_index(value, levels), "INTEGER")
        # A long CASE makes more generated code than Java will compile.
        found = q.call("array_position", q.call("array", *map(q.literal, levels)), value)
        return q.call("get", self.constant_list(list(range(len(levels)))), q.sub(q.cast(found, "INTEGER"), 1))

    def _parsed_list(self, values: Numbers, element: str) -> q.Expr:
        listed = q.literal(msgspec.json.encode(values).decode()[1:-1])
        return q.cast(q.call("split", listed, q.literal(",")) if values else q.call("array"), f"{element}[]")

    def lookup(self, index: q.Expr, values: Numbers) -> q.Expr:
        return q.call("get", self.constant_list(values), q.cast(index, "INTEGER"))

    def flag(self, index: q.Expr, flags: Flags) -> q.Expr:
        return q.eq(self.small_lookup(index, flags.astype(np.int64)), 1)

    def small_lookup(self, index: q.Expr, values: Integers) -> q.Expr:
        return self.lookup(index, values.tolist())

    def bin_code(self, number: q.Expr, edges: Floats) -> q.Expr:
        if len(edges) <= LEVELS_COMPARED_IN_TURN:
            return super().bin_code(number, edges)
        listed, steps = self.constant_list(edges.tolist()), self.constant_list(halving_steps(len(edges)))
        found = self.lists.reduced(steps, 0, lambda below, step: search_step(number, listed, below, step))
        return q.when(q.is_null(self.finite(number)), 0, q.add(found, 1))

    def _hash_53_bits(self, value: q.Expr, seed: int) -> q.Expr:
        return q.bit_and(q.call("xxhash64", seed, value), 2**53 - 1)

    def series(self, count: q.Expr) -> q.Expr:
        return q.call("explode", q.call("sequence", q.cast(1, "BIGINT"), count))

    def computed_once(self, query: exp.Select) -> exp.Select:
        first, *added = query.expressions
        computed = [q.named(_outside_loops(each.this), each.alias) for each in added]
        return q.revised(query, expressions=[first, *computed])

    def weighted_sums(self, sums: WeightedSums, add_step: AddStep) -> list[q.Expr]:
        """Loop over the outputs. Written out, the sums would make more code than Java will compile."""
        inputs = add_step([*sums.numbers, *sums.codes])
        numbers, codes = inputs[: len(sums.numbers)], inputs[len(sums.numbers) :]
        starts = np.cumsum([1 + len(numbers), *map(len, sums.tables)]).tolist()

        def output(weights: q.Expr) -> q.Expr:
            products = [q.mul(number, q.call("get", weights, i)) for i, number in enumerate(numbers, 1)]
            entries = [q.call("get", weights, index) for index in map(q.add, codes, starts)]
            return q.total([q.call("get", weights, 0), *products, *entries])

        matrix = _matrix(np.vstack([sums.biases[None], sums.weights, *sums.tables]).T.tolist())
        [outputs] = add_step([self.lists.mapped(matrix, output)])
        return [q.call("get", outputs, index) for index in range(len(sums.biases))]

    def kernel_sums(self, sums: KernelSums, add_step: AddStep) -> list[q.Expr]:
        def add(total: q.Expr, vector: q.Expr) -> q.Expr:
            return q.add(total, sums.term([q.call("get", vector, index) for index in range(sums.width)]))

        return [self.lists.reduced(_matrix(rows), q.cast(0, "DOUBLE"), add) for rows in sums.by_output()]

    def copied_list(self, values: CopiedValues, element: str) -> q.Expr:
        shape = q.literal(self.render(q.data_type(f"{element}[]")))
        return q.call("from_json", q.literal(msgspec.json.encode(values).decode()), shape)
