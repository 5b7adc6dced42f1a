"""Loops over lists inside an expression, on the engines that run them well."""

from collections.abc import Callable, Sequence

from indb.sqlgen import expr as q
from indb.sqlgen.kinds import HELPER_PREFIX

Numbers = Sequence[int] | Sequence[float]
CopiedValues = list[int] | list[float] | list[str] | list[list[int]]

_ITEM, _STATE, _STEP = (q.column(f"{HELPER_PREFIX}{name}") for name in ("item", "state", "step"))


def halving_steps(edges: int) -> list[int]:
    """Return the step sizes of a binary search among this many edges."""
    return [1 << power for power in reversed(range(edges.bit_length()))]


class Lists:
    """Writes list operations in DuckDB's SQL. Other engines override what they write differently."""

    MAKE, MAP, UNNEST = "list_value", "list_transform", "unnest"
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
    REBUILDS_CONSTANTS = False
    INNER_PRODUCT = None

    def split(self, text: q.Expr, separator: str) -> q.Expr:
        """Split a text into a list. Spark takes a regular expression, so a separator such as | goes in brackets."""
        return q.call("split", text, q.literal(f"[{separator}]"))

    def element(self, items: q.Expr, index: q.Expr) -> q.Expr:
        return q.call("element_at", items, q.cast(index, "INTEGER"))

    def _below(self, count: q.Expr) -> q.Expr:
        return q.call("sequence", 0, q.sub(count, 1))

    def _reduce(self, items: q.Expr, start: q.Value, function: q.Expr) -> q.Expr:
        return q.call("aggregate", items, start, function)

    def total(self, items: q.Expr) -> q.Expr:
        return self.reduced(items, q.cast(0, "DOUBLE"), q.add)

    def smallest(self, items: q.Expr, function: Callable[[q.Expr], q.Expr], count: int) -> q.Expr:
        return q.call("slice", q.call("sort_array", self.mapped(items, function)), 1, count)
