"""DuckDB's shortcuts for common nodes write what sqlglot itself would."""

import pytest
import sqlglot

from indb.engines.duckdb.dialect import DuckDBDialect
from indb.sqlgen import expr as q

NAME, TEXT = q.column('a"b\\\n'), q.literal("o'hare\\\n")
BUILT = [
    q.named(q.switch(NAME, [(TEXT, 1), (q.literal(""), -2.5)]), 'x"y'),
    q.case(
        [(q.le(NAME, 0), q.div(q.sub(NAME, q.sub(1, NAME)), -3.0)), (q.ne(NAME, TEXT), 0)], q.literal(None)
    ),
    q.cast(
        q.call("list_value", q.column("x", "t"), q.call("pi"), q.total([NAME, 1, q.mul(NAME, 2)])), "INT[]"
    ),
    q.try_cast(q.eq(q.gt(NAME, 1), q.ge(q.lt(NAME, 2), False)), "VARCHAR"),
]
PARSED = [
    "a /* why */ + \"b\" - 1 = 'it''s' AND select_ <> - -1",
    "CASE x WHEN 1 THEN my_macro(a := 2) ELSE (x / 2)::DECIMAL(9, 2) END",
]


@pytest.mark.parametrize("pretty", [False, True])
def test_the_text_is_sqlglots_own(pretty):
    for node in [*BUILT, *(sqlglot.parse_one(text, "duckdb") for text in PARSED)]:
        query = q.select([node], q.table("t"))
        assert DuckDBDialect().render(query, pretty) == query.sql("duckdb", pretty=pretty)
