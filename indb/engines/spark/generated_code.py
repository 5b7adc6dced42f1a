"""Writing the statements of a tree's levels so that Spark generates the same Java code for each.

Spark keeps the code that it has compiled, and Java makes it several times faster once it has run for a while.
"""

from dataclasses import replace

import numpy as np
from sqlglot import exp

from indb.engines.grouping import GroupByEach
from indb.engines.spark.dialect import SparkDialect
from indb.engines.work import KeyedValues
from indb.sqlgen import expr as q

SETTINGS = {
    "spark.sql.codegen.useIdInClassName": "false",  # reuse code that appears elsewhere in the plan
    "spark.sql.constraintPropagation.enabled": "false",  # it would change some levels' plans
}
ALL_PARTITIONS = 1_000_000
"""Coalescing to this many partitions merges none, but makes Spark start a new piece of generated code."""

_ZERO = q.call("shiftright", q.call("spark_partition_id"), 31)
"""A zero that Spark cannot fold to a constant. It uses a shift, because Spark checks arithmetic for overflow."""


def with_hidden_numbers(value: q.Expr) -> q.Expr:
    """Wrap each integer in a list, which Spark passes to the generated code instead of writing it in. CASE labels stay.

    Spark also treats the result as non-deterministic, and so does not copy it into every later mention of its column.
    """

    def hidden(node: q.Expr) -> q.Expr:
        is_label = isinstance(node.parent, exp.If) and node.arg_key == "this"
        return q.call("get", q.call("array", node.copy()), _ZERO) if node.is_int and not is_label else node

    return value.transform(hidden)


def look_up_columns(dialect: SparkDialect, plan: KeyedValues, key: q.Expr) -> list[q.Expr]:
    """Look up the columns of `plan` at a row's key. If `plan` lacks that key, the first column holds a different key."""
    keys = next(iter(plan.values()))
    mask = (1 << int(np.ptp(keys)).bit_length()) - 1
    rows = np.zeros(mask + 1, np.int64)
    rows[keys & mask] = np.arange(len(keys))
    index = with_hidden_numbers(q.bit_and(key, mask))
    return [q.named(dialect.lookup(index, column[rows].tolist()), name) for name, column in plan.items()]


def counting_query(dialect: SparkDialect, grouping: GroupByEach) -> exp.Query:
    """Write the query that counts a level. Its filter differs between levels, so that is compiled apart from the counting."""
    where = grouping.where and with_hidden_numbers(grouping.where)
    # At every level the key then has one type, and cannot be NULL.
    key = q.coalesce(q.cast(with_hidden_numbers(grouping.key), "BIGINT"), 0)
    apart = exp.Hint(expressions=[q.call("COALESCE", ALL_PARTITIONS)])
    return replace(grouping, key=key, where=where).by_exploding(dialect.lists, apart)
