"""A large tree is scored by a loop over lists, which must reach the leaves that its CASE expressions do."""

import pytest

import indb
from indb.engines.postgres.lists import PostgresLists
from indb.learners.trees import predictor
from indb.sqlgen.lists import Lists

ROWS = """SELECT i AS id, u(i, 1) AS a, if(i % 7 = 0, NULL, round(u(i, 2), 1)) AS b, if(i % 3 = 0, NULL, 1.5) AS flag,
    if(i % 11 = 0, NULL, 'k' || i % {levels}) AS k, DATE '2020-01-01' + (i % 50)::INTEGER AS day,
    sin(6 * a) + u(i, 2) + (i % 3 = 0)::INTEGER + (i % 5 = 1)::INTEGER + i % 50 / 50 AS s, {target} AS y
    FROM range({rows}) r(i)"""


@pytest.mark.parametrize("target", ["s", "floor(s)::INTEGER"], ids=["number", "classes"])
@pytest.mark.parametrize("engine", ["lab", "postgres"])
def test_the_loop_reaches_the_same_leaves(request, engine, monkeypatch, target):
    lab = request.getfixturevalue(engine)
    lab.table("t", ROWS.format(levels=5, target=target, rows=400))
    odd = "* REPLACE (CASE id % 13 WHEN 0 THEN 'nan'::DOUBLE WHEN 1 THEN 'inf' WHEN 2 THEN NULL ELSE a END AS a)"
    lab.table("later", f"SELECT {odd} FROM ({ROWS.format(levels=7, target=target, rows=900)})")
    assert len(lab.fit("cart", features="a,b,flag,k,day", prune="none").predictor.needs()) == 5
    for lists in (Lists, PostgresLists):
        monkeypatch.setattr(lists, "MAX_EXPRESSIONS", 0)
    found = []
    for splits in (10**6, 0):
        monkeypatch.setattr(predictor, "WALKED_FROM_SPLITS", splits)
        lab.db.predict("m", "later", into="scored", replace=True, reasons=1, allow_unusable=True)
        found.append(lab.rows("SELECT node, prediction, reason_1 FROM scored ORDER BY id"))
    assert found[0] == found[1] and len(set(found[0])) > 20


@pytest.mark.sweep
def test_a_large_tree_is_walked_but_exported_as_case_expressions(lab):
    lab.table("t", ROWS.format(levels=5, target="s", rows=1_000))
    lab.fit("cart", features="a,k,day", prune="none", min_leaf=1, min_split=2)
    statements = []
    indb.connect(lab.connection, show_sql=statements.append).predict("m", "t")
    assert max(each.count("WHEN") for each in statements) < 100
    assert lab.db.export("m").count("WHEN") > 500
