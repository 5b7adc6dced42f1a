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
from indb.sqlgen.expr import Expr

SETTINGS = {
    "spark.sql.codegen.useIdInClassName": "false",  # the same code in another place of the plan
    "spark.sql.constraintPropagation.enabled": "false",  # it would add a filter to some levels
}
ALL_PARTITIONS = 1_000_000
"""Coalescing to so many merges none, but ends a piece of generated code."""

_ZERO = q.call("shiftright", q.call("spark_partition_id"), 31)
"""Bits are quicker than arithmetic here, because Spark checks every sum and product for overflow."""


def with_hidden_numbers(value: Expr) -> Expr:
    """Spark writes a number into the code, but passes it a list. The labels of a CASE stay as they are.

    It also takes the result for random, and so does not copy it into every later mention of its column.
    """

    def hidden(node: Expr) -> Expr:
        is_label = isinstance(node.parent, exp.If) and node.arg_key == "this"
        return q.call("get", q.call("array", node.copy()), _ZERO) if node.is_int and not is_label else node

    return value.transform(hidden)


def looked_up(dialect: SparkDialect, plan: KeyedValues, key: Expr) -> list[Expr]:
    """The plan's columns at a row's key. Where the plan lacks that key, the first of them is another key."""
    keys = next(iter(plan.values()))
    mask = (1 << int(np.ptp(keys)).bit_length()) - 1
    rows = np.zeros(mask + 1, np.int64)
    rows[keys & mask] = np.arange(len(keys))
    index = with_hidden_numbers(q.bit_and(key, mask))
    return [q.named(dialect.lookup(index, column[rows].tolist()), name) for name, column in plan.items()]


def counting_query(dialect: SparkDialect, grouping: GroupByEach) -> exp.Query:
    """Choosing the rows differs a little between levels, so it is compiled apart from counting them."""
    where = grouping.where and with_hidden_numbers(grouping.where)
    # At every level the key then has one type, and cannot be NULL.
    key = q.coalesce(q.cast(with_hidden_numbers(grouping.key), "BIGINT"), 0)
    apart = exp.Hint(expressions=[q.call("COALESCE", ALL_PARTITIONS)])
    return replace(grouping, key=key, where=where).by_exploding(dialect.lists, apart)
