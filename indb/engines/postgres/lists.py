"""List operations for PostgreSQL, where a loop over an array is written as a subquery."""

import sys
from collections.abc import Callable, Sequence

from sqlglot import exp

from indb.sqlgen import expr as q
from indb.sqlgen.kinds import HELPER_PREFIX
from indb.sqlgen.lists import HASH_BYTES, Lists

_ITEM, _INDEX, _BEFORE = (q.column(f"{HELPER_PREFIX}{name}") for name in ("item", "index", "before"))
_WALK = q.table(f"{HELPER_PREFIX}walk")


def _select_items(items: q.Expr, *columns: q.Value, ordered: bool = False) -> exp.Select:
    alias = exp.TableAlias(this=q.name("items"), columns=[_ITEM.this, _INDEX.this][: 1 + ordered])
    rows = exp.Unnest(expressions=[items], alias=alias, offset=ordered)
    return q.revised(q.select(columns), from_=exp.From(this=rows))


class PostgresLists(Lists):
    LENGTH, CONCAT = "cardinality", "array_cat"
    HASH_BYTE_ORDER = "big"
    ROWS_PER_EXPRESSION = 0.3
    MAX_EXPRESSIONS = sys.maxsize
    REBUILDS_CONSTANTS = False
    INNER_PRODUCT = None

    def of(self, values: Sequence[q.Expr]) -> q.Expr:
        return exp.Array(expressions=list(values))

    def matches(self, text: q.Expr, pattern: str) -> q.Expr:
        """List every match. `regexp_matches` gives each as an array of one text, which is unwrapped."""
        match = q.call("regexp_matches", text, q.literal(pattern), q.literal("g"))
        return q.call("ARRAY", exp.select(q.call("array_to_string", match, q.literal(""))))

    def element(self, items: q.Expr, index: q.Expr) -> q.Expr:
        return exp.Bracket(this=exp.Paren(this=items), expressions=[index])

    def mapped(self, items: q.Expr, function: Callable[[q.Expr], q.Expr]) -> q.Expr:
        return q.call("ARRAY", _select_items(items, function(_ITEM)))

    def mapped_with_position(self, items: q.Expr, function: Callable[[q.Expr, q.Expr], q.Expr]) -> q.Expr:
        return q.call("ARRAY", _select_items(items, function(_ITEM, _INDEX), ordered=True))

    def gathered(self, constants: q.Expr, indexes: q.Expr) -> q.Expr:
        return self.mapped(indexes, lambda index: self.element(constants, index))

    def distinct(self, items: q.Expr) -> q.Expr:
        return q.call("ARRAY", q.revised(_select_items(items, _ITEM), distinct=exp.Distinct()))

    def text_hash(self, text: q.Expr) -> q.Expr:
        digits = q.concat(q.literal("x"), q.call("substr", q.call("md5", text), 1, 2 * HASH_BYTES))
        bits = exp.DataType(this=exp.DType.USERDEFINED, kind=f"bit({8 * HASH_BYTES})")
        return q.cast(exp.Cast(this=digits, to=bits), "BIGINT")

    def tabulated(self, count: q.Expr, name: str, function: Callable[[q.Expr], q.Expr]) -> q.Expr:
        index = q.column(f"{HELPER_PREFIX}at_{name}")
        indexes = q.select([q.named(q.call("generate_series", 0, q.sub(count, 1)), index.name)])
        return q.call("ARRAY", q.select([function(index)], indexes, alias=f"{name}s"))

    def fixed_points(
        self,
        starts: q.Expr,
        step: Callable[[q.Expr], q.Expr],
        max_steps: int,
        result: Callable[[q.Expr], q.Expr],
    ) -> q.Expr:
        """Step all the items together in one recursive query, because each of its iterations has a fixed cost."""
        first = _select_items(starts, _INDEX, _ITEM, q.named(q.sub(_ITEM, 1), _BEFORE.name), ordered=True)
        further = q.select([_INDEX, step(_ITEM), _ITEM], _WALK, where=q.ne(_ITEM, _BEFORE))
        steps = exp.Union(this=first, expression=further, distinct=False)
        walk = exp.CTE(this=steps, alias=exp.TableAlias(this=_WALK.this))
        ends = q.select([result(_ITEM)], _WALK, where=q.eq(_ITEM, _BEFORE), order_by=[_INDEX])
        return q.call("ARRAY", q.revised(ends, with_=exp.With(expressions=[walk], recursive=True)))

    def total(self, items: q.Expr) -> q.Expr:
        return exp.Subquery(this=_select_items(items, q.sum_of(_ITEM)))

    def inner_list(self, lists: q.Expr, index: q.Expr) -> q.Expr:
        return self.element(lists, exp.Slice(this=index, expression=index))

    def smallest(self, items: q.Expr, function: Callable[[q.Expr], q.Expr], count: int) -> q.Expr:
        results = _select_items(items, q.named(function(_ITEM), _INDEX.name))
        return q.call("ARRAY", q.select([_INDEX], results, order_by=[_INDEX], limit=count))
