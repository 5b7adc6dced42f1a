"""The base class of SQL dialects. It writes the expressions that differ between engines, in portable SQL by default."""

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
from indb.sqlgen.kernel_sums import AddStep, KernelSums, summed_in_subqueries
from indb.sqlgen.kinds import NUMERAL, Kind, Level
from indb.sqlgen.lists import CopiedValues, Lists, Numbers
from indb.sqlgen.weighted_sums import WeightedSums

MIN_FRAMES = 5_000


def bit_string(flags: Flags) -> q.Expr:
    """Return the flags as a string literal of zeros and ones."""
    return q.literal((flags + ord("0")).astype(np.uint8).tobytes().decode())


WITHOUT_WORDS = "Export it for duckdb, postgres or spark, or fit it again with --no-words."


class Dialect:
    """Writes SQL for one engine. It needs no connection, so that `export` can write for any engine."""

    generator: ClassVar[type[Generator] | None] = None
    """The sqlglot generator to use, if not the standard one for this engine."""
    lists: Lists | None = None
    works_in_vectors: ClassVar[bool] = False
    """Whether the engine runs on vectors of rows, where a CASE branch costs about the same for one row as for many."""
    repeats_lookup_index: ClassVar[bool] = True
    """Whether `lookup` repeats its index expression. If it does not, the index may be costly to compute."""
    wide_integer: ClassVar[str | None] = None
    """A type of 128-bit integers that has the bitwise operations, if the engine has one."""

    def __init__(self, name: str) -> None:
        self.name = name
        # sqlglot takes a dozen frames for each step of a scoring query, which can have hundreds.
        sys.setrecursionlimit(max(sys.getrecursionlimit(), MIN_FRAMES))
        self._sqlglot = sqlglot.Dialect.get_or_raise(name)
        self._generator = self.generator or self._sqlglot.generator_class

    def render(self, statement: q.Expr, pretty: bool = False) -> str:
        generator = self._generator(
            dialect=self._sqlglot, pretty=pretty, unsupported_level=sqlglot.ErrorLevel.RAISE
        )
        try:
            return generator.generate(statement, copy=False)
        except sqlglot.UnsupportedError as error:
            raise self.refusal(str(error).splitlines()[0].rstrip(".")) from error

    def script(self, heading: str, query: exp.Select) -> str:
        """Return the whole text of an exported query. `heading` holds the comment lines above it."""
        return f"{heading}{self.render(query, pretty=True)};\n"

    def refusal(self, reason: str) -> DatabaseError:
        cause = f"This cannot be written for {self.name}: {reason}."
        return DatabaseError(cause, "Use another engine, or leave that part out.")

    def word_lists(self) -> Lists:
        """Return the list operations that find a text's words. A dialect that cannot find them refuses."""
        if self.lists is None:
            raise DatabaseError(
                f"This model reads the words of a text, which cannot be written for {self.name}.",
                WITHOUT_WORDS,
            )
        return self.lists

    def output_name(self, name: str) -> str:
        """Return the nearest name that the engine allows for a column of an exported query."""
        return name

    def rendered_once(self, value: q.Expr) -> q.Expr:
        """Render an expression to text now, to save time when a great many short statements use it."""
        return exp.Var(this=self.render(q.operand(value)))

    def finite(self, number: q.Expr) -> q.Expr:
        """Return the number, with NULL in place of NaN and infinity."""
        return q.when(q.le(q.call("ABS", number), sys.float_info.max), number)

    def seconds(self, value: q.Expr, kind: Kind) -> q.Expr:
        """Convert a date or timestamp to seconds since 1970, or a time to seconds since midnight. A value without a time
        zone counts as UTC, whatever the session's zone is."""
        raise NotImplementedError

    def text(self, value: q.Expr) -> q.Expr:
        """Convert the value to text that compares byte by byte."""
        return q.cast(value, "VARCHAR")

    def uncollated(self, text: q.Expr) -> q.Expr:
        """Undo the collation that `text` adds, which a table would otherwise keep as part of a column's type."""
        return text

    def matches(self, text: q.Expr, pattern: str) -> q.Expr:
        """Return the condition that a regular expression matches the whole text."""
        return exp.RegexpLike(this=text, expression=q.literal(f"^(?:{pattern})$"))

    def numeral(self, value: q.Expr) -> q.Expr:
        """Parse a text or a number as a double. Anything else gives NULL, never an error."""
        text = q.cast(value, "VARCHAR")
        return q.when(self.matches(text, NUMERAL), q.try_cast(text, "DOUBLE"))

    def typed(self, value: q.Expr, type_name: str) -> q.Expr:
        """Cast a class label to the type that the target column had."""
        return q.cast(value, "VARCHAR" if type_name.startswith("ENUM") else type_name)

    def level_index(self, value: q.Expr, levels: Sequence[Level]) -> q.Expr:
        """Return the index of the value among the levels, from 0, or NULL if it is not one of them."""
        return q.switch(value, ((q.literal(level), index) for index, level in enumerate(levels)))

    def constant_list(self, values: Numbers, integer: str = "INTEGER") -> q.Expr:
        """Return a list of numbers, written as one string: sqlglot and the engines handle that far faster than literals."""
        return self._parsed_list(values, integer if set(map(type, values)) <= {int, bool} else "DOUBLE")

    def _parsed_list(self, values: Numbers, element: str) -> q.Expr:
        raise NotImplementedError

    def lookup(self, index: q.Expr, values: Numbers) -> q.Expr:
        """Return values[index], counting from 0. The index must be a cheap expression, and always in range."""

        def search(low: int, high: int) -> q.Expr:
            if high - low == 1:
                return q.literal(values[low])
            middle = (low + high) // 2
            return q.when(q.lt(index, middle), search(low, middle), search(middle, high))

        return search(0, len(values))

    def flag(self, index: q.Expr, flags: Flags) -> q.Expr:
        """Return flags[index] as a condition, counting from 0."""
        digit = exp.Substring(this=bit_string(flags), start=q.add(index, 1), length=q.literal(1))
        return q.eq(digit, q.literal("1"))

    def small_lookup(self, index: q.Expr, values: Integers) -> q.Expr:
        """Return values[index] like `lookup`, in a form that suits long lists of small, non-negative integers."""
        bits = range(max(1, int(values.max()).bit_length()))
        return q.total(q.when(self.flag(index, (values >> bit) & 1 == 1), 1 << bit, 0) for bit in bits)

    def bin_code(self, number: q.Expr, edges: Floats) -> q.Expr:
        """Return the number's bin code: 0 if it is missing, else 1 plus the count of edges below it."""

        def search(low: int, high: int) -> q.Expr:
            if low == high:
                return q.literal(low + 1)
            middle = (low + high) // 2
            return q.when(q.le(number, float(edges[middle])), search(low, middle), search(middle + 1, high))

        return q.when(q.is_null(self.finite(number)), 0, search(0, len(edges)))

    def code(self, value: q.Expr, largest: int) -> q.Expr:
        """Cast an integer from 0 to `largest` to the type that a work table stores best."""
        return q.cast(value, "SMALLINT" if largest < 2**15 else "INTEGER")

    def uniform(self, value: q.Expr, seed: int) -> q.Expr:
        """Hash the value and the seed to a number in [0, 1) that looks random."""
        return q.mul(q.cast(self._hash_53_bits(value, seed), "DOUBLE"), 2.0**-53)

    def _hash_53_bits(self, value: q.Expr, seed: int) -> q.Expr:
        raise NotImplementedError

    def bit_count(self, value: q.Expr) -> q.Expr:
        """Count the bits that are set in a BIGINT."""
        return q.call("bit_count", value)

    def series(self, count: q.Expr) -> q.Expr:
        """Return a column that, when selected, repeats its row for each number from 1 to `count`."""
        return q.call("generate_series", 1, count)

    def computed_once(self, query: exp.Select) -> exp.Select:
        """Rewrite the query so that an outer query reuses its columns, and does not compute their expressions again."""
        return query

    def fenced_outputs(self, values: Sequence[q.Expr], add_step: AddStep) -> list[q.Expr]:
        """Return a scorer's outputs in a form that a user's query can filter or aggregate without merging the steps."""
        return list(values)

    def weighted_sums(self, sums: WeightedSums, add_step: AddStep) -> list[q.Expr]:
        return sums.written_out(self.lookup)

    def kernel_sums(self, sums: KernelSums, add_step: AddStep) -> list[q.Expr]:
        """Return the kernel sum of each output. Only this and `copied_list` put a model's copies of rows into SQL."""
        return summed_in_subqueries(sums)

    def copied_list(self, values: CopiedValues, element: str) -> q.Expr:
        """Return a constant list of values copied from training rows. Only dialects that have `lists` support it."""
        raise NotImplementedError
