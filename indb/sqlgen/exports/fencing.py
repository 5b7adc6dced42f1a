"""Keeping a query's WITH steps apart on an engine whose planner would merge them.

To merge steps, a planner copies a column's expression into each mention of that column. Over a dozen steps, a query of a
few thousand nodes can grow to a billion. A fence (an OFFSET or TOP clause that changes no result) prevents that, but may
also cost the query its parallel plan, so a query that stays small has none.
"""

from sqlglot import exp

from indb.sqlgen import expr as q
from indb.sqlgen.exports.syntax import NO_LIMIT, Syntax

MAX_MERGED_NODES = 50_000
"""A larger query gets fences. SQL Server allows 65,535 names and constants in a merged expression."""


def merged_nodes(query: exp.Select) -> int:
    """Count the nodes that the query's output columns would have if the planner merged every step into them."""
    sizes: dict[str, int] = {}

    def size(node: q.Expr) -> int:
        if isinstance(node, exp.Column):
            return sizes.get(node.name, 1)
        nodes = 1 + sum(map(size, node.iter_expressions()))
        if isinstance(node, exp.Case) and node.this:  # each branch compares with a copy of the subject
            nodes += size(node.this) * (len(node.args["ifs"]) - 1)
        return nodes

    for step in query.ctes:
        sizes |= {column.alias: size(column) for column in step.this.expressions if column.alias}
    return sum(map(size, query.expressions))


def with_fences(query: exp.Select, syntax: Syntax) -> exp.Select:
    if not syntax.fence or not query.ctes or merged_nodes(query) <= MAX_MERGED_NODES:
        return query
    no_limit, no_offset = exp.Limit(expression=q.literal(NO_LIMIT)), exp.Offset(expression=q.literal(0))
    clause: dict[str, q.Expr] = {"limit": no_limit} if syntax.fence == "TOP" else {"offset": no_offset}
    steps = [exp.CTE(this=q.revised(step.this, **clause), alias=step.args["alias"]) for step in query.ctes]
    return q.revised(query, with_=exp.With(expressions=steps))
