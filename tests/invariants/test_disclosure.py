"""On PostgreSQL, nothing that one row alone determines reaches a role that may not read that row.

Telltale values are planted in single rows of a private table. After each command, everything that a teammate can
read is searched for them: the catalog's tables, the text of functions, views and policies, and all column names.
"""

import re

import numpy as np
import pytest

import indb
from indb import DatabaseError, DataError, UsageError
from indb.learners.algorithms import ALGORITHMS, algorithms_of

from .conftest import ALWAYS, QUICK

# `usual` has the same columns, and no value that tells of one row.
ROWS = """
SELECT i AS id, {pay} AS pay, {age} AS age, {region} AS region, {days} AS days, DATE '2021-01-01' + {day} AS day,
    {amount} AS amount, {label} AS y
FROM range(300) r(i)"""
USUAL = {
    "pay": "round(40000 + 10000 * u(i, 1))",
    "age": "round(20 + 40 * u(i, 2))",
    "region": "'r' || i % 4",
    "days": "(i * 7 % 90)::VARCHAR",
    "day": "(i % 60)::INTEGER",
    "amount": "round(100 * u(i, 1) + 30 * (i % 4) + 20 * u(i, 3))",
    "label": "if(u(i, 1) + 0.1 * (i % 4) + 0.2 * u(i, 3) > 0.7, 'yes', 'no')",
}
EXTREMES = {"pay": "8316492.25", "age": "-7093.625", "amount": "6172839.0", "days": "'telltale note'"}
LEVEL, CLASS = {"region": "'telltale level'"}, {"label": "'telltale class'"}
TELLTALES = re.compile(r"telltale|\b(8316492|7093\.625|6172839)")

# Every pay and amount is that of one row, and has too many digits to be met by chance.
UNIQUE = USUAL | {
    "pay": "if(i = 5, 99999999.123, exp(10 + 2 * u(i, 1)))",
    "age": "20 + 40 * u(i, 2)",
    "amount": "100 + 100 * u(i, 1) + 30 * (i % 4) + 20 * u(i, 3)",
}

_TEXTS = """
SELECT 'function ' || proname, concat(prosrc, proargnames) FROM pg_proc WHERE pronamespace = 'indb'::regnamespace
UNION ALL SELECT 'view ' || viewname, definition FROM pg_views WHERE schemaname IN ('indb', 'public')
UNION ALL SELECT 'policy on ' || tablename, qual FROM pg_policies
UNION ALL SELECT 'statistics of ' || tablename, s::text FROM pg_stats s WHERE schemaname = 'indb'
UNION ALL SELECT 'column of ' || relname, attname FROM pg_attribute JOIN pg_class c ON c.oid = attrelid
    WHERE relnamespace = 'indb'::regnamespace"""
_TABLES = "SELECT oid::regclass::text FROM pg_class WHERE relnamespace = 'indb'::regnamespace AND relkind IN ('r', 'v')"


def planted(*groups):
    """Each telltale is in a row of its own."""
    values = {name: value for group in groups for name, value in group.items()}
    cells = {
        name: f"if(i = {5 + row}, {value}, {USUAL[name]})" for row, (name, value) in enumerate(values.items())
    }
    return ROWS.format(**(USUAL | cells))


class Team:
    """Ann may read `t`, and Bob only `usual`. Bob came first, so he owns the catalog's tables."""

    def __init__(self, lab):
        self.lab, self.role = lab, lab.role("team")
        self.names = {name: lab.role(name, f"IN ROLE {self.role}") for name in ("ann", "bob")}
        lab.table("usual", planted())
        lab.server.execute(f"""
            CREATE SCHEMA indb AUTHORIZATION {self.role}; GRANT SELECT ON usual TO {self.role};
            GRANT CREATE ON SCHEMA public TO {self.role}""")
        self.ann, self.bob = (indb.connect(lab.url(role)) for role in self.names.values())
        self.bob.fit("usual", name="first", target="y", features="pay", algorithm="bayes", holdout=0)

    def private(self, query, name="t"):
        self.lab.table(name, query)
        self.lab.server.execute(f"ALTER TABLE {name} OWNER TO {self.names['ann']}")

    def seen(self, db):
        """Each text that a role can read, with where it is."""
        yield from db.sql(_TEXTS).rows
        for (table,) in db.sql(_TABLES).rows:
            try:
                yield table, db.sql(f"SELECT string_agg(r::text, ' ') FROM {table} r").rows[0][0]
            except DatabaseError as error:
                yield table, str(error)

    def stored_values(self, values):
        """Where Bob can read one of these numbers, whatever its last bits."""
        return sorted(
            {
                (where, float(number))
                for where, text in self.seen(self.bob)
                for number in set(re.findall(r"\d+\.\d+", text or ""))
                if np.isclose(values, float(number), rtol=1e-11, atol=0).any()
            }
        )

    def leaks(self, db=None):
        return sorted({where for where, text in self.seen(db or self.bob) if TELLTALES.search(text or "")})

    def assert_private(self):
        self.lab.server.execute("ANALYZE indb.definitions, indb.nodes, indb.metrics")
        assert self.leaks() == []
        described = "SELECT table_name FROM information_schema.columns WHERE table_schema = 'indb' AND column_name = 'row_count'"
        for (table,) in self.bob.sql(
            f"{described} AND table_name !~ '^(runs|confusion|support_vectors)'"
        ).rows:
            query = f"SELECT * FROM indb.{table} WHERE row_count = 1 AND model <> 'first'"
            assert self.bob.sql(query).rows == [], table

    def scores(self, db, source):
        return db.sql(f"SELECT * FROM ({source}) s ORDER BY id").rows

    def assert_stored_sql_scores_as_predict_does(self, db, model):
        """The function and the view may keep their constants elsewhere, but must mean the same."""
        columns = len(db.predict(model, "usual", into="scored", keep="id", replace=True).columns)
        db.predict(
            model, "usual", into="viewed", keep="id", view=True, replace=True, where="day > '2020-01-01'"
        )
        expected = self.scores(db, "TABLE scored")
        for source in ("TABLE viewed", f"SELECT id, p.* FROM usual r, indb.predict_{model}(r) p"):
            for row, wanted in zip(self.scores(db, source), expected, strict=True):
                assert len(row) == columns and row == pytest.approx(wanted)


@pytest.fixture
def team(postgres):
    made = Team(postgres)
    with made.ann, made.bob:
        yield made


def _learners():
    supervised = [
        (name, task) for name, algorithm in algorithms_of("fit").items() for task in algorithm.tasks
    ]
    others = [(name, each.command) for name, each in ALGORITHMS.items() if each.command != "fit"]
    for name, task in supervised + others:
        is_quick = f"{name}-{task}" in ALWAYS and name in ("cart", "svm")
        yield pytest.param(name, task, id=f"{name}-{task}", marks=[] if is_quick else pytest.mark.sweep)


def learn(db, algorithm, task, name, features):
    if task == "associate":
        support = 0.001 if "region" in features else 0.1
        return db.associate("t", name=name, features="region,y", support=support)
    if task == "sequences":
        support = 0.001 if "region" in features else 0.1
        columns = {"entity": "day", "order_by": "pay", "item": "region"}
        return db.sequences("t", name=name, support=support, max_size=2, significance=1, **columns)
    if ALGORITHMS[algorithm].command != "fit":
        chosen = {"oneclass": "svm"}.get(algorithm, algorithm)
        return getattr(db, task)("t", name=name, algorithm=chosen, features=features)
    quick = {
        key: value for key, value in QUICK.items() if key in ALGORITHMS[algorithm].options.__struct_fields__
    }
    target = "y" if task == "classification" else "amount"
    return db.fit("t", name=name, algorithm=algorithm, target=target, features=features, holdout=0, **quick)


@pytest.mark.parametrize(("algorithm", "task"), list(_learners()))
def test_no_model_shows_a_single_row(team, algorithm, task):
    team.private(ROWS.format(**UNIQUE))
    learn(team.ann, algorithm, task, "ordinary", ["pay", "age"])
    assert team.stored_values(np.array(team.ann.sql("SELECT pay, age, amount FROM t").rows)) == []
    team.lab.server.execute("DROP TABLE t")
    team.private(planted(EXTREMES, LEVEL))
    learn(team.ann, algorithm, task, "numbers", ["pay", "age", "days"])
    model = learn(team.ann, algorithm, task, "levels", ["pay", "region"])
    if model.predictor.task.scores_rows:
        team.assert_stored_sql_scores_as_predict_does(team.ann, "levels")
    team.assert_private()
    assert team.leaks(team.ann), "the search finds the telltales where they may be read"
    assert team.ann.model("levels").predictor == model.predictor
    assert {each.name for each in team.bob.models()} == {"first", "ordinary", "numbers", "levels"}


def test_fences_thresholds_and_ranges_are_no_ordinary_rows_values(team):
    team.private(ROWS.format(**UNIQUE))
    options = {"target": "y", "features": "pay,age", "holdout": 0}
    team.ann.fit("t", name="fenced", algorithm="logistic", **options)
    team.ann.fit("t", name="thresholds", algorithm="c45", min_leaf=10, **options)
    team.ann.fit("t", name="ranges", algorithm="svm", kernel="linear", scale="minmax", **options)
    assert team.stored_values(np.array(team.ann.sql("SELECT pay, age FROM t").rows)) == []
    assert team.bob.model("fenced").predictor.encoding.numbers[0].high_fence


@pytest.mark.parametrize("others", ["0", "NULL"])
def test_no_mean_gives_away_a_lone_value(team, others):
    team.private(planted({"age": "4242.5"}).replace(USUAL["age"], others))
    options = {"target": "y", "features": "pay,age", "holdout": 0}
    made = team.ann.fit("t", name="m", algorithm="logistic", **options)
    assert "a value of age in which one row differs from all others" in str(made)
    team.ann.fit("t", name="unread", algorithm="cart", min_leaf=20, **options)
    assert team.stored_values(np.array([4242.5, 4242.5 / 300])) == []
    assert team.bob.model("unread")


def test_a_teammate_is_told_what_is_withheld(team):
    team.private(planted(LEVEL))
    options, condition = {"target": "y", "algorithm": "logistic"}, "region <> 'telltale level'"
    team.ann.fit("t", name="m", features="pay,region", where=condition, **options)
    team.ann.fit(query=f"SELECT pay, y FROM t WHERE {condition}", name="queried", **options)
    assert team.leaks() == [] and team.ann.model("m").options["where"] == condition
    listed = [{each.name: each.where for each in db.models()}["m"] for db in (team.ann, team.bob)]
    assert listed == [condition, "(withheld)"]
    with pytest.raises(UsageError, match="may not read the query"):
        team.bob.export("queried")
    with pytest.raises(DataError, match="may not read the held-out rows"):
        team.bob.show("m", cutoffs=True)
    with pytest.raises(DataError, match="may not read the held-out rows"):
        team.bob.decide("m", threshold="recall=0.8")
    team.bob.decide("m", threshold=0.2)
    assert "may not read the held-out rows of m@1" in str(team.ann.show("m"))


@pytest.mark.sweep
def test_no_command_shows_a_single_row(team, tmp_path):
    ann, options = team.ann, {"target": "y", "features": "pay,region"}
    team.private(planted(EXTREMES, LEVEL, CLASS))
    team.private(planted({"amount": EXTREMES["amount"], "day": "400"}, LEVEL), "later")
    ann.fit("t", name="m", algorithm="logistic", **options)
    ann.fit("t", name="weighted", algorithm="bayes", weight="pay", target="y", features="age")
    ann.fit("later", name="size", algorithm="linear", target="amount", features="pay,age")
    ann.fit("later", name="each", algorithm="linear", target="amount", features="pay", by="region")
    ann.cluster("t", name="one_row_cluster", features="pay,age", clusters=3, scale="standard")
    ann.promote("m", reasons=1, force=True)
    ann.decide("m", costs=["yes:no=5"])
    ann.evaluate("m", "usual")
    ann.evaluate("size", "later", where="id = 5")
    ann.monitor("size", "later", period="day")
    ann.monitor("first", "t", period="region")
    ann.validate("t", algorithm="bayes", folds=2, **options)
    ann.compare("t", algorithms="bayes,cart", folds=2, **options)
    (tmp_path / "m.json").write_text(str(ann.export("m", format="json")))
    ann.import_model(tmp_path / "m.json", name="imported")
    team.assert_private()
    measured = "SELECT count(*) FROM indb.metrics JOIN indb.runs USING (run) WHERE row_count = 1"
    assert team.bob.sql(measured).rows == [(0,)] != ann.sql(measured).rows


@pytest.mark.parametrize(
    "algorithm",
    ["cart", *(pytest.param(name, marks=pytest.mark.sweep) for name in ("logistic", "boost", "scorecard"))],
)
def test_a_teammate_uses_a_model_that_rests_on_no_single_row(team, algorithm, tmp_path):
    team.private(planted(EXTREMES))
    # The stray text in `days` is its only missing value, which only trees give no term of its own.
    features = "pay,region,days" if algorithm in ("cart", "boost") else "pay,region"
    model = team.ann.fit("t", name="m", target="y", features=features, algorithm=algorithm)
    team.ann.predict("m", "usual", into="anns", keep="id")
    team.assert_stored_sql_scores_as_predict_does(team.bob, "m")
    assert team.scores(team.bob, "TABLE scored") == team.scores(team.ann, "TABLE anns")
    assert [each.value for each in team.bob.models() if each.name == "m"] == [model.metrics["auc"]]
    assert team.bob.model("m").metrics == model.metrics
    assert team.bob.evaluate("m", "usual").evaluation.rows == 300
    assert team.bob.monitor("m", "usual") and str(team.bob.show("m"))
    team.bob.report("m", out=tmp_path / "m.html")
    team.assert_private()
