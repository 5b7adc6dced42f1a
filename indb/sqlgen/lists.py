"""Loops over lists inside an expression, on the engines that run them well."""

from collections.abc import Callable, Sequence
from typing import Literal

from indb.sqlgen import expr as q
from indb.sqlgen.kinds import HELPER_PREFIX

Numbers = Sequence[int] | Sequence[float]
CopiedValues = list[int] | list[float] | list[str] | list[list[int]]

ByteOrder = Literal["little", "big"]

HASH_BYTES = 7
"""`text_hash` reads this many bytes from the start of a text's MD5."""

_ITEM, _STATE, _STEP = (q.column(f"{HELPER_PREFIX}{name}") for name in ("item", "state", "step"))
_POSITION = q.column(f"{HELPER_PREFIX}position")


def halving_steps(edges: int) -> list[int]:
    """Return the step sizes of a binary search among this many edges."""
    return [1 << power for power in reversed(range(edges.bit_length()))]


class Lists:
    """Writes list operations in DuckDB's SQL. Other engines override what they write differently."""

    MAKE, MAP, UNNEST = "list_value", "list_transform", "unnest"
    LENGTH, CONCAT, JOIN = "len", "list_concat", "array_to_string"
    HASH_BYTE_ORDER: ByteOrder = "little"
    ROWS_PER_EXPRESSION = 20.0
    """The number of rows on which a loop loses as much time as it takes to plan one written-out expression."""
    MAX_EXPRESSIONS = 30_000
    """The limit on written-out expressions. Each takes about 20 KB of memory to plan."""
    REBUILDS_CONSTANTS = True
    """Whether the engine rebuilds a long constant list inside a loop every few iterations."""
    INNER_PRODUCT: str | None = "list_inner_product"

    def __init__(self, constant_list: Callable[[Numbers, str], q.Expr]) -> None:
        self._constant_list = constant_list

    def constant(self, values: Numbers) -> q.Expr:
        return self._constant_list(values, "BIGINT")

    def of(self, values: Sequence[q.Expr]) -> q.Expr:
        return q.call(self.MAKE, *values)

    def split(self, text: q.Expr, separator: str) -> q.Expr:
        """Split a text into a list. The separator is one punctuation mark or a space."""
        return q.call("string_to_array", text, q.literal(separator))

    def matches(self, text: q.Expr, pattern: str) -> q.Expr:
        """List every match of a regular expression in a text. The pattern must not capture groups."""
        return q.call("regexp_extract_all", text, q.literal(pattern), 0)

    def element(self, items: q.Expr, index: q.Expr) -> q.Expr:
        """Return the item at an index that counts from 1."""
        return q.call("list_extract", items, index)

    def mapped(self, items: q.Expr, function: Callable[[q.Expr], q.Expr]) -> q.Expr:
        return q.call(self.MAP, items, q.function_of([_ITEM.name], function(_ITEM)))

    def mapped_with_position(self, items: q.Expr, function: Callable[[q.Expr, q.Expr], q.Expr]) -> q.Expr:
        """Apply the function to each item and its position, which counts from 1."""
        return q.call(
            self.MAP, items, q.function_of([_ITEM.name, _POSITION.name], function(_ITEM, _POSITION))
        )

    def element_or_null(self, items: q.Expr, index: q.Expr) -> q.Expr:
        """Return `element`, or NULL if the index is past the end."""
        return self.element(items, index)

    def gathered(self, constants: q.Expr, indexes: q.Expr) -> q.Expr:
        """List the items of a constant list that are at these indexes, which count from 1."""
        return q.call("list_select", constants, indexes)

    def length(self, items: q.Expr) -> q.Expr:
        return q.call(self.LENGTH, items)

    def distinct(self, items: q.Expr) -> q.Expr:
        """List each item once, in any order."""
        return q.call("list_distinct", items)

    def concatenated(self, first: q.Expr, second: q.Expr) -> q.Expr:
        return q.call(self.CONCAT, first, second)

    def joined(self, texts: q.Expr, separator: str) -> q.Expr:
        """Join a list of texts into one, skipping NULLs."""
        return q.call(self.JOIN, texts, q.literal(separator))

    def replace_matches(self, text: q.Expr, pattern: str, replacement: str) -> q.Expr:
        """Replace all that `matches` would list."""
        return q.call("regexp_replace", text, *map(q.literal, (pattern, replacement, "g")))

    def text_hash(self, text: q.Expr) -> q.Expr:
        """Hash a text to a BIGINT that Python can compute too, from HASH_BYTES and HASH_BYTE_ORDER."""
        low_bits = q.bit_and(q.call("md5_number", text), q.cast(256**HASH_BYTES - 1, "UHUGEINT"))
        return q.cast(low_bits, "BIGINT")

    def tabulated(self, count: q.Expr, name: str, function: Callable[[q.Expr], q.Expr]) -> q.Expr:
        """List function(0) to function(count - 1), for a count of at least 1. Nested loops need different names."""
        index = q.column(f"{HELPER_PREFIX}at_{name}")
        return q.call(self.MAP, self._below(count), q.function_of([index.name], function(index)))

    def _below(self, count: q.Expr) -> q.Expr:
        return q.call("range", count)

    def reduced(self, items: q.Expr, start: q.Value, function: Callable[[q.Expr, q.Expr], q.Expr]) -> q.Expr:
        """Fold the list from the left. The function takes the result so far and the next item."""
        return self._reduce(items, start, q.function_of([_STATE.name, _STEP.name], function(_STATE, _STEP)))

    def _reduce(self, items: q.Expr, start: q.Value, function: q.Expr) -> q.Expr:
        return q.call("list_reduce", items, function, start)

    def fixed_points(
        self,
        starts: q.Expr,
        step: Callable[[q.Expr], q.Expr],
        max_steps: int,
        result: Callable[[q.Expr], q.Expr],
    ) -> q.Expr:
        """Apply `step` to each BIGINT in a list until it stops changing, and list the `result` of each final value."""
        turns = self.constant(list(range(max_steps)))
        return self.mapped(
            starts, lambda start: result(self.reduced(turns, start, lambda state, _: step(state)))
        )

    def total(self, items: q.Expr) -> q.Expr:
        return q.call("list_sum", items)

    def inner_list(self, lists: q.Expr, index: q.Expr) -> q.Expr:
        """Pick one list, to loop over, from a list of equally long lists."""
        return self.element(lists, index)

    def smallest(self, items: q.Expr, function: Callable[[q.Expr], q.Expr], count: int) -> q.Expr:
        """Apply the function to every item, and list the `count` smallest results in order."""
        return q.call("list_aggregate", self.mapped(items, function), q.literal("min"), count)


class SparkLists(Lists):
    MAKE, MAP, UNNEST = "array", "transform", "explode"
    LENGTH, CONCAT, JOIN = "size", "concat", "array_join"
    HASH_BYTE_ORDER = "big"
    REBUILDS_CONSTANTS = False
    INNER_PRODUCT = None

    def split(self, text: q.Expr, separator: str) -> q.Expr:
        """Split a text into a list. Spark takes a regular expression, so a separator such as | goes in brackets."""
        return q.call("split", text, q.literal(f"[{separator}]"))

    def element(self, items: q.Expr, index: q.Expr) -> q.Expr:
        return q.call("element_at", items, q.cast(index, "INTEGER"))

    def mapped_with_position(self, items: q.Expr, function: Callable[[q.Expr, q.Expr], q.Expr]) -> q.Expr:
        return super().mapped_with_position(items, lambda item, index: function(item, q.add(index, 1)))

    def element_or_null(self, items: q.Expr, index: q.Expr) -> q.Expr:
        return q.call("get", items, q.sub(index, 1))

    def gathered(self, constants: q.Expr, indexes: q.Expr) -> q.Expr:
        return self.mapped(indexes, lambda index: self.element(constants, index))

    def distinct(self, items: q.Expr) -> q.Expr:
        return q.call("array_distinct", items)

    def replace_matches(self, text: q.Expr, pattern: str, replacement: str) -> q.Expr:
        return q.call("regexp_replace", text, q.literal(pattern), q.literal(replacement))

    def text_hash(self, text: q.Expr) -> q.Expr:
        return q.cast(
            q.call("conv", q.call("substr", q.call("md5", text), 1, 2 * HASH_BYTES), 16, 10), "BIGINT"
        )

    def _below(self, count: q.Expr) -> q.Expr:
        return q.call("sequence", 0, q.sub(count, 1))

    def _reduce(self, items: q.Expr, start: q.Value, function: q.Expr) -> q.Expr:
        return q.call("aggregate", items, start, function)

    def total(self, items: q.Expr) -> q.Expr:
        return self.reduced(items, q.cast(0, "DOUBLE"), q.add)

    def smallest(self, items: q.Expr, function: Callable[[q.Expr], q.Expr], count: int) -> q.Expr:
        return q.call("slice", q.call("sort_array", self.mapped(items, function)), 1, count)
