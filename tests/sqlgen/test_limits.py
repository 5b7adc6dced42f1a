"""Large exports stay within what each engine can plan and compile, or are refused."""

import re

import pytest
import sqlglot
from sqlglot import exp

from indb import DatabaseError
from indb.engines.dialects import dialect_named
from indb.model.steps import ScoringSteps
from indb.sqlgen import expr as q
from indb.sqlgen.exports.chain import chained
from tests.sqlgen.destinations import assert_scores_alike, dialect_of, scored_in

pytestmark = pytest.mark.sweep


def fit_wide_logistic(lab):
    numbers = ", ".join(f"u(i, {k}) AS x{k}" for k in range(12))
    target = "u(i, 1) + u(i, 2) + i % 40 / 40 + u(i, 20) > 2"
    lab.table("t", f"SELECT i AS id, {numbers}, 'c' || i % 40 AS city, {target} AS y FROM range(600) r(i)")
    lab.fit("logistic", exclude="id")
    lab.table("new", "FROM t WHERE id < 40")


@pytest.mark.postgres
def test_redshifts_steps_are_not_merged_into_a_billion_nodes(lab):
    fit_wide_logistic(lab)
    # This comes first, because without the fences the planner would take all the memory that it may.
    steps = sqlglot.parse_one(lab.db.export("m", dialect="redshift", reasons=3), "redshift").ctes
    assert all(step.this.args.get("offset") for step in steps)
    assert_scores_alike(lab, "redshift", "new", reasons=3)


def test_tsql_fences_its_steps_only_if_merging_would_multiply_them(lab):
    fit_wide_logistic(lab)
    query = assert_scores_alike(lab, "tsql", "new", reasons=3)
    fences = re.findall(r"SELECT\s+TOP \(9223372036854775807\)", query)
    assert len(fences) == len(sqlglot.parse_one(query, "tsql").ctes)
    lab.db.fit("t", name="small", target="y", features="x1,x2", max_depth=3)
    assert "TOP" not in lab.db.export("small", dialect="tsql")


@pytest.mark.parametrize("destination", ["trino", "clickhouse"])
def test_a_boosted_model_of_the_usual_size_runs(lab, destination):
    numbers = ", ".join(f"u(i, {k}) AS x{k}" for k in range(6))
    lab.table(
        "t", f"SELECT i AS id, {numbers}, sin(9 * x0 * x1) + x2 * x3 + x4 * x5 AS y FROM range(1500) r(i)"
    )
    model = lab.db.fit("t", name="m", target="y", algorithm="boost", exclude="id", trees=200, max_depth=5)
    assert model.predictor.trees.n_splits > 3_000
    lab.table("new", "FROM t WHERE id < 40")
    assert_scores_alike(lab, destination, "new")


@pytest.mark.trino
@pytest.mark.parametrize("shape", ["sum", "list of cases", "tree of cases"])
def test_an_expression_beyond_trinos_compiler_is_split(lab, shape):
    x, count = q.column("x"), 3_000

    def search(low, high):
        middle = (low + high) // 2
        return low if high - low == 1 else q.when(q.lt(x, middle), search(low, middle), search(middle, high))

    value = {
        "sum": q.total(q.when(q.gt(x, index), 1, 0) for index in range(count)),
        "list of cases": q.switch(x, ((index, index) for index in range(count))),
        "tree of cases": search(0, count),
    }[shape]
    lab.table("t", "SELECT i AS x FROM range(0, 3000, 111) r(i)")
    query = dialect_named("trino", []).render(q.select([x, q.named(value, "y")], q.table("t")))
    assert [row["y"] - row["x"] for row in scored_in("trino", lab, "t", query)] == [0] * 28


def query_of_bytes(count):
    return q.select([q.named(q.literal("é" * (count // 2)), "x")])


def test_the_limit_on_length_counts_the_heading_too():
    dialect, heading = dialect_named("trino", []), f"-- {'x' * 200}\n"
    assert len(dialect.script("", query_of_bytes(999_900)).encode()) <= 1_000_000
    with pytest.raises(DatabaseError, match="the limit is 1,000,000"):
        dialect.script(heading, query_of_bytes(999_900))


def test_snowflake_takes_a_query_beyond_its_advice_of_one_megabyte():
    script = dialect_named("snowflake", []).script("", query_of_bytes(1_500_000))
    assert len(sqlglot.parse_one(script, "snowflake").find(exp.Literal).name) == 750_000


@pytest.mark.parametrize(("destination", "limit"), [("mysql", 60), ("mariadb", 60), ("clickhouse", 90)])
def test_as_many_steps_run_as_are_allowed(lab, destination, limit):
    def counting_to(count):
        steps, value = ScoringSteps(q.table("t"), dialect_named(dialect_of(destination), [])), q.column("x")
        for _ in range(count):
            [value] = steps.add([q.add(value, 1)])
        return steps.dialect.script("", chained(q.select([q.named(value, "y")], steps.query)))

    lab.table("t", "SELECT 0 AS x")
    # The first step only reads the table.
    assert scored_in(destination, lab, "t", counting_to(limit - 1)) == [{"y": limit - 1}]
    with pytest.raises(DatabaseError, match=f"has {limit + 1} steps, and the limit is {limit}"):
        counting_to(limit)
