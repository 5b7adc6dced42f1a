"""Rewriting nested scoring steps as a chain of named WITH queries, which a person can read from the top."""

from sqlglot import exp

from indb.sqlgen import expr as q
from indb.sqlgen.kinds import HELPER_PREFIX

STEP_NAME = "step"
"""The key under which a query's `meta` holds the name of its step."""


def chained(query: exp.Select) -> exp.Select:
    steps: list[exp.CTE] = []

    def flattened(step: exp.Select) -> exp.Select:
        source = step.args["from_"].this if step.args.get("from_") else None
        if not isinstance(source, exp.Subquery) or not isinstance(source.this, exp.Select):
            return step
        inner = flattened(source.this)
        name = f"{HELPER_PREFIX}step{len(steps) + 1}_{source.this.meta.get(STEP_NAME, 'rows')}"
        steps.append(exp.CTE(this=inner, alias=exp.TableAlias(this=q.name(name))))
        return q.revised(step, from_=exp.From(this=q.aliased(q.table(name), source.alias)))

    last = flattened(query)
    return q.revised(last, with_=exp.With(expressions=steps)) if steps else last
