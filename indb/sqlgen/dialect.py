"""Expressions whose best or only spelling depends on the engine. The defaults are portable SQL."""

import sys
from collections.abc import Sequence
from typing import ClassVar

import numpy as np
import sqlglot
from sqlglot import exp
from sqlglot.generator import Generator

from indb.core.arrays import Flags, Floats, Integers
from indb.core.errors import DatabaseError
from indb.sqlgen import expr as q
from indb.sqlgen.expr import Expr
from indb.sqlgen.kernel_sums import AddStep, KernelSums, summed_in_subqueries
from indb.sqlgen.kinds import NUMERAL, Kind, Level
from indb.sqlgen.lists import CopiedValues, Lists, Numbers
from indb.sqlgen.weighted_sums import WeightedSums

MIN_FRAMES = 5_000


def bit_string(flags: Flags) -> Expr:
    """The flags as a text of zeros and ones."""
    return q.literal((flags + ord("0")).astype(np.uint8).tobytes().decode())


class Dialect:
    """Needs no connection, so that `export` can write for any engine."""

    generator: ClassVar[type[Generator] | None] = None
    """In place of sqlglot's own."""
    lists: Lists | None = None
    works_in_vectors: ClassVar[bool] = False
    """If so, a branch of a CASE costs about the same for one row of a vector as for many."""
    repeats_lookup_index: ClassVar[bool] = True
    """If not, `lookup` works its index out once, so the index may be a costly expression."""

    def __init__(self, name: str) -> None:
        self.name = name
        # sqlglot takes a dozen frames for each step of a scoring query, which can have hundreds.
        sys.setrecursionlimit(max(sys.getrecursionlimit(), MIN_FRAMES))
        self._sqlglot = sqlglot.Dialect.get_or_raise(name)
        self._generator = self.generator or self._sqlglot.generator_class

    def render(self, statement: Expr, pretty: bool = False) -> str:
        generator = self._generator(
            dialect=self._sqlglot, pretty=pretty, unsupported_level=sqlglot.ErrorLevel.RAISE
        )
        try:
            return generator.generate(statement, copy=False)
        except sqlglot.UnsupportedError as error:
            raise self.refusal(str(error).splitlines()[0].rstrip(".")) from error

    def script(self, heading: str, query: exp.Select) -> str:
        """The whole text of an export. The heading is lines of comments."""
        return f"{heading}{self.render(query, pretty=True)};\n"

    def refusal(self, reason: str) -> DatabaseError:
        cause = f"This cannot be written for {self.name}: {reason}."
        return DatabaseError(cause, "Use another engine, or leave that part out.")

    def output_name(self, name: str) -> str:
        """The nearest name that the engine allows for a column of an exported query."""
        return name

    def rendered_once(self, value: Expr) -> Expr:
        """The value as this dialect's text, for use in a great many short statements."""
        return exp.Var(this=self.render(q.operand(value)))

    def finite(self, number: Expr) -> Expr:
        """NULL in place of NaN and infinity."""
        return q.when(q.le(q.call("ABS", number), sys.float_info.max), number)

    def seconds(self, value: Expr, kind: Kind) -> Expr:
        """A date or timestamp as seconds since 1970, or a time as seconds since midnight. A value without
        a time zone counts as UTC, whatever the session's."""
        raise NotImplementedError

    def text(self, value: Expr) -> Expr:
        """The value as text that compares byte by byte."""
        return q.cast(value, "VARCHAR")

    def matches(self, text: Expr, pattern: str) -> Expr:
        """Whether a regular expression matches the whole text."""
        return exp.RegexpLike(this=text, expression=q.literal(f"^(?:{pattern})$"))

    def numeral(self, value: Expr) -> Expr:
        """The double that a text or a number spells, else NULL. Never an error."""
        text = q.cast(value, "VARCHAR")
        return q.when(self.matches(text, NUMERAL), q.try_cast(text, "DOUBLE"))

    def typed(self, value: Expr, type_name: str) -> Expr:
        """A class label in the type that the target had."""
        return q.cast(value, "VARCHAR" if type_name.startswith("ENUM") else type_name)

    def level_index(self, value: Expr, levels: Sequence[Level]) -> Expr:
        """The value's place among the levels, from 0; NULL if it is not one of them."""
        return q.switch(value, ((q.literal(level), index) for index, level in enumerate(levels)))

    def constant_list(self, values: Numbers, integer: str = "INTEGER") -> Expr:
        """Written as one string, which sqlglot and the engines handle far faster than a list of literals."""
        return self._parsed_list(values, integer if set(map(type, values)) <= {int, bool} else "DOUBLE")

    def _parsed_list(self, values: Numbers, element: str) -> Expr:
        raise NotImplementedError

    def lookup(self, index: Expr, values: Numbers) -> Expr:
        """values[index], from 0. The index is a cheap expression, and always in range."""

        def search(low: int, high: int) -> Expr:
            if high - low == 1:
                return q.literal(values[low])
            middle = (low + high) // 2
            return q.when(q.lt(index, middle), search(low, middle), search(middle, high))

        return search(0, len(values))

    def flag(self, index: Expr, flags: Flags) -> Expr:
        """flags[index], from 0, as a condition."""
        digit = exp.Substring(this=bit_string(flags), start=q.add(index, 1), length=q.literal(1))
        return q.eq(digit, q.literal("1"))

    def small_lookup(self, index: Expr, values: Integers) -> Expr:
        """Like `lookup`, for long lists of small numbers that are not negative."""
        bits = range(max(1, int(values.max()).bit_length()))
        return q.total(q.when(self.flag(index, (values >> bit) & 1 == 1), 1 << bit, 0) for bit in bits)

    def bin_code(self, number: Expr, edges: Floats) -> Expr:
        """0 for a missing number, else 1 plus the count of edges below it."""

        def search(low: int, high: int) -> Expr:
            if low == high:
                return q.literal(low + 1)
            middle = (low + high) // 2
            return q.when(q.le(number, float(edges[middle])), search(low, middle), search(middle + 1, high))

        return q.when(q.is_null(self.finite(number)), 0, search(0, len(edges)))

    def code(self, value: Expr, largest: int) -> Expr:
        """A whole number from 0 to `largest`, in the type that a work table stores best."""
        return q.cast(value, "SMALLINT" if largest < 2**15 else "INTEGER")

    def uniform(self, value: Expr, seed: int) -> Expr:
        """A number in [0, 1) that looks random, but depends only on the value and the seed."""
        return q.mul(q.cast(self._hash_53_bits(value, seed), "DOUBLE"), 2.0**-53)

    def _hash_53_bits(self, value: Expr, seed: int) -> Expr:
        raise NotImplementedError

    def bit_count(self, value: Expr) -> Expr:
        """How many bits of a BIGINT are set."""
        return q.call("bit_count", value)

    def series(self, count: Expr) -> Expr:
        """As a selected column, it repeats its row for each number from 1 to `count`."""
        return q.call("generate_series", 1, count)

    def computed_once(self, query: exp.Select) -> exp.Select:
        """The query, such that an outer query reuses its columns and does not repeat their expressions."""
        return query

    def weighted_sums(self, sums: WeightedSums, add_step: AddStep) -> list[Expr]:
        return sums.written_out(self.lookup)

    def kernel_sums(self, sums: KernelSums, add_step: AddStep) -> list[Expr]:
        """A value for each output. This and `copied_list` are the only ways that a model's copies of rows enter SQL."""
        return summed_in_subqueries(sums)

    def copied_list(self, values: CopiedValues, element: str) -> Expr:
        """A constant list of values from a model's copies of rows, for a dialect that has `lists`."""
        raise NotImplementedError
