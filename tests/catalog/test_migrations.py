"""Catalogs of earlier releases, and catalogs that lack a table."""

import lzma
from pathlib import Path

import pytest
from sqlglot import exp

import indb
from indb.catalog import migrations, schema
from indb.catalog.format import FORMAT
from indb.catalog.upgrades.steps import UPGRADES
from indb.engines.opening import Connector
from indb.sqlgen import expr as q
from tests.lab import Lab

FROZEN = sorted((Path(__file__).parent / "released").glob("*.xz"))
IN_FORMAT_1 = set("cart id3 c45 chaid m5 forest boost svm linear logistic poisson bayes".split())  # noqa: SIM905
NEW_IN_FORMAT_2 = set("scorecard knn mlp bayesnet oner ripper cba rough fuzzy genetic auto".split())  # noqa: SIM905
IN_FORMAT_2 = IN_FORMAT_1 | NEW_IN_FORMAT_2 | {"kmeans", "em", "oneclass", "mixture", "eclat"}
ROWS = "SELECT i AS id, u(i, 1) AS x, x < 0.3 AS y FROM range(200) r(i)"


@pytest.fixture(params=FROZEN, ids=lambda path: path.name.partition(".")[0])
def frozen(request, tmp_path):
    path = tmp_path / "frozen.duckdb"
    path.write_bytes(lzma.decompress(request.param.read_bytes()))
    return path


def assert_same_rows(found, expected):
    assert len(found) == len(expected) > 0
    for row, wanted in zip(found, expected, strict=True):
        assert list(row) == [pytest.approx(each) if isinstance(each, float) else each for each in wanted]


def assert_predicts_as_released(lab, name, release):
    columns = ", ".join(release.types(f"expected_{name}"))
    interval = 0.9 if name.endswith("_groups") else None
    lab.db.predict(name, "flats", into=f"now_{name}", keep="flat_id", interval=interval)
    assert_same_rows(
        lab.rows(f"SELECT {columns} FROM now_{name} ORDER BY 1"),
        release.rows(f"FROM expected_{name} ORDER BY 1"),
    )


def test_every_earlier_format_has_its_steps_and_its_frozen_database():
    assert list(migrations.STEPS) == list(UPGRADES) == list(range(1, FORMAT))
    assert {f"format{version}.duckdb.xz" for version in range(1, FORMAT)} <= {path.name for path in FROZEN}


def test_a_read_only_database_is_read_as_it_is(frozen):
    before = frozen.read_bytes()
    with indb.connect(frozen, read_only=True) as db:
        models = [db.model(entry.reference) for entry in db.models()]
        [(stored_format,)] = db.sql("SELECT * FROM indb.catalog_format").rows
        assert {model.algorithm for model in models} == {1: IN_FORMAT_1, 2: IN_FORMAT_2}[stored_format]
        assert all(model.format == FORMAT and db.show(model).sections() for model in models)
        limited = [
            each
            for model in models
            for each in model.predictor.members()
            if hasattr(each, "has_exact_limits")
        ]
        assert limited and all(each.has_exact_limits for each in limited)
        assert db.evaluate("cart_is_dear", "flats").evaluation.metrics["accuracy"] > 0.8
    assert frozen.read_bytes() == before


@pytest.mark.sweep
def test_a_write_migrates_and_everything_reads_as_before(frozen):
    with Lab(frozen) as lab:
        names = sorted({entry.name for entry in lab.db.models()})
        sources = ["first_view", "dashboard", "indb.nodes", "indb.metrics", "indb.support_vectors_svm_rent"]
        scorers = [name for name in names if name != "baskets"]
        sources += [f"indb.predict_{name}('flats')" for name in scorers]

        def everything():
            rows = [lab.rows(f"FROM {source} ORDER BY ALL") for source in sources]
            return rows, [lab.db.model(entry.reference) for entry in lab.db.models()]

        before = everything()
        for name in scorers:
            assert_predicts_as_released(lab, name, lab)
        assert lab.column("FROM indb.catalog_format") == [FORMAT]
        assert everything() == before and all(
            model.marks.hashes for model in before[1] if model.algorithm in IN_FORMAT_1
        )
        assert lab.value("SELECT count(*) FROM indb.definitions WHERE definition LIKE '%hashes%'") == 0
        assert lab.db.fit("flats", name="cart_rent", target="rent").version == 3
        assert lab.rows("FROM dashboard") == lab.rows(
            'SELECT actual, predicted FROM indb."holdout_cart_rent@3"'
        )
        assert lab.value("SELECT count(prediction) FROM indb.\"predict_cart_rent@1\"('flats')") > 0
        lab.rows("DROP VIEW dashboard")
        lab.db.promote("boost_is_dear", latest=True)
        for name in names:
            lab.db.drop(name, all=True)
        assert lab.column("SELECT table_name FROM duckdb_tables() WHERE table_name LIKE '%@%'") == []


@pytest.mark.sweep
def test_a_failed_command_leaves_the_format_as_it_was(frozen):
    def stop(statement):
        if statement.startswith("INSERT") and '"models"' in statement:
            raise KeyboardInterrupt

    with Lab(frozen) as lab:
        before = lab.rows("FROM indb.definitions, indb.catalog_format")
        with pytest.raises(KeyboardInterrupt):
            indb.connect(lab.connection, show_sql=stop).fit("flats", target="rent")
        assert lab.rows("FROM indb.definitions, indb.catalog_format") == before


def restore(release, lab, names, flats):
    """Copy these models of a frozen catalog to a server, as that release would have stored them there."""
    release.rows("COPY flats TO ?", str(flats))
    lab.table("flats", f"FROM '{flats}'")
    engine = Connector(lab.server, schema=getattr(lab, "schema", None)).open(create=False)
    shared, own = {}, {}
    for table in release.column("SELECT table_name FROM duckdb_tables() WHERE schema_name = 'indb'"):
        types = release.types(f'indb."{table}"')
        columns = [exp.ColumnDef(this=q.name(name), kind=q.data_type(kind)) for name, kind in types.items()]
        if table == "catalog_format" or any(f"_{name}@" in table for name in names):
            own[table] = columns
        elif "@" not in table:
            shared[table] = columns
    shared["likelihoods"].pop()  # as if a later format had added this column
    with engine.scratch(), engine.store.transaction():
        engine.store.create(shared)
        for table in ("models", "definitions", "runs"):
            rows = [row for row in release.rows(f"FROM indb.{table}") if row[0] in names]
            for name in names:
                engine.store.insert(engine.store.table(table), [row for row in rows if row[0] == name])
        for table, columns in own.items():
            engine.tables.create_empty(engine.store.table(table), columns)
            engine.store.insert(engine.store.table(table), release.rows(f'FROM indb."{table}"'))


@pytest.mark.parametrize("engine", ["postgres", "spark"])
def test_a_server_migrates_too(request, engine, frozen):
    lab, names = request.getfixturevalue(engine), ["cart_rent", "svm_is_dear"]
    with Lab(frozen) as release:
        restore(release, lab, names, frozen.with_name("flats.parquet"))
        catalog = getattr(lab, "schema", "indb")
        lab.view("stored", f"SELECT model, version FROM {catalog}.definitions")
        for name in names:
            assert lab.db.model(name) == release.db.model(name)
            assert_predicts_as_released(lab, name, release)
        assert lab.db.model("cart_rent@1") == release.db.model("cart_rent@1")
    assert lab.column("FROM indb.catalog_format") == [FORMAT]
    assert lab.value("SELECT count(*) FROM indb.definitions WHERE definition LIKE '%hashes%'") == 0
    assert lab.value("SELECT count(*) FROM stored") == 3
    assert lab.value("SELECT count(probability) FROM indb.likelihoods") == 0


def test_copies_of_rows_are_restricted_again_by_whoever_owns_them(postgres):
    team, sql = postgres.role("team"), postgres.server.execute
    ann, bob = (postgres.role(name, f"IN ROLE {team}") for name in ("ann", "bob"))
    postgres.table("t", ROWS)
    sql(
        f"CREATE SCHEMA indb AUTHORIZATION {team}; CREATE VIEW v AS SELECT * FROM t; GRANT SELECT ON v TO {team}"
    )
    with indb.connect(postgres.url(ann)) as anns, indb.connect(postgres.url(bob)) as bobs:
        anns.fit("v", name="m", target="y", max_depth=1)
        # Format 1 let every reader of a view see the rows that it had shown to somebody else.
        sql("UPDATE indb.catalog_format SET version = 1")
        sql(
            'ALTER POLICY readers_of_source ON indb."holdout_m@1" '
            "USING (has_table_privilege('v'::regclass, 'SELECT'))"
        )
        bobs.fit("v", name="other", target="y", max_depth=1)
        assert postgres.column("FROM indb.catalog_format") == [FORMAT]
        assert "m@1" in postgres.column("SELECT reference FROM indb.to_restrict")
        anns.fit("v", name="m", target="y", max_depth=1)
        assert postgres.column("FROM indb.to_restrict") == []
        assert len(anns.sql('SELECT * FROM indb."holdout_m@1"').rows) == 60
        with pytest.raises(indb.DatabaseError, match="only its maker"):
            bobs.sql('SELECT * FROM indb."holdout_m@1"')


def test_a_reader_without_the_right_to_the_hashes_still_uses_the_model(postgres):
    postgres.table("t", ROWS)
    model = postgres.db.fit("t", name="m", target="y")
    reader = postgres.role("reader")
    postgres.server.execute(
        f"GRANT USAGE ON SCHEMA indb TO {reader}; GRANT SELECT ON ALL TABLES IN SCHEMA indb TO {reader}"
    )
    with indb.connect(postgres.url(reader)) as db:
        assert (db.model("m").marks, db.model("m").predictor) == (None, model.predictor)
        assert "hashes" not in str(db.sql("SELECT * FROM indb.definitions").rows)
        with pytest.raises(indb.DatabaseError):
            db.sql('SELECT * FROM indb."row_hashes_m@1"')
    assert postgres.db.model("m").marks.hashes == model.marks.hashes != []


@pytest.mark.parametrize(
    "table", [*schema.shared_tables(), "catalog_format", '"holdout_m@1"', '"row_hashes_m@2"']
)
@pytest.mark.sweep
def test_a_missing_table_breaks_nothing(lab, table):
    lab.table("t", ROWS)
    for _ in range(2):
        lab.db.fit("t", name="m", target="y", max_depth=1)
    lab.rows(f"DROP TABLE indb.{table}")
    if table != "models":
        assert lab.db.drop("m@2") == ["m@2"]
    version = lab.db.fit("t", name="m", target="y", algorithm="bayes").version
    assert version > 1 and lab.db.predict("m", "t").rows == 200
    assert f"m@{version}" in lab.db.drop("m", all=True)


def test_a_table_that_a_new_learner_declares_is_made_when_it_is_needed(anywhere):
    anywhere.table("t", ROWS)
    anywhere.db.fit("t", name="m", target="y", algorithm="bayes", holdout=0)
    catalog = getattr(anywhere, "schema", "indb")
    stored = "stored_" if catalog != "indb" else ""
    anywhere.db.sql(f"DROP TABLE {catalog}.{stored}likelihoods")
    anywhere.db.fit("t", name="b", target="y", algorithm="bayes", holdout=0)
    assert anywhere.column("SELECT DISTINCT model FROM indb.likelihoods") == ["b"]


@pytest.mark.sweep
def test_a_users_view_never_blocks_a_refit(anywhere):
    anywhere.table("t", "SELECT i AS id, i % 10 AS x, x < 3 AS y, 'c' || i % 3 AS z FROM range(200) r(i)")
    quick = {"name": "m", "max_depth": 1, "prune": "none", "replace": True}
    anywhere.db.fit("t", target="y", **quick)
    holdout = f"{getattr(anywhere, 'schema', 'indb')}.holdout_m"
    anywhere.view("dashboard", f"SELECT id, actual, probability_true FROM {holdout}")
    anywhere.db.fit("t", target="y", holdout=0.5, **quick)
    assert anywhere.value("SELECT count(*) FROM dashboard") == 100
    assert anywhere.db.fit("t", target="y", holdout=0, **quick).version == 3
    assert anywhere.value("SELECT count(*) FROM dashboard") == 0
    anywhere.db.fit("t", target="y", holdout=0.1, **quick)
    assert anywhere.value("SELECT count(*) FROM dashboard") == 20
    anywhere.db.fit("t", target="z", **quick)
    assert anywhere.db.sql(f"SELECT DISTINCT actual FROM {holdout} ORDER BY 1").rows == [
        ("c0",),
        ("c1",),
        ("c2",),
    ]
