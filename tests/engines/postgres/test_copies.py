"""Who can read the copies of rows that a model keeps on PostgreSQL."""

import subprocess

import pytest

import indb
from indb import DatabaseError
from indb.engines.opening import Connector
from indb.engines.store import Origin
from tests.engines.models import ROWS
from tests.servers import PostgresLab, program

PARTITIONED = """
CREATE TABLE source (LIKE t) PARTITION BY RANGE (id);
CREATE TABLE low PARTITION OF source FOR VALUES FROM (0) TO (99);
CREATE TABLE high PARTITION OF source DEFAULT;
INSERT INTO source SELECT * FROM t"""
PLAIN = "CREATE TABLE source AS SELECT * FROM t"
GRANT = "GRANT SELECT ON source TO {reader}"
FOREIGN = """
CREATE EXTENSION file_fdw; CREATE SERVER files FOREIGN DATA WRAPPER file_fdw;
CREATE FOREIGN TABLE far () INHERITS (source) SERVER files OPTIONS (filename '/dev/null')"""

# Before the fit, after it, and whether the reader may then read the copies.
CASES = {
    "granted later": ([PLAIN], [GRANT], True),
    "partitions": ([PARTITIONED], [GRANT], True),
    "materialized": (["CREATE MATERIALIZED VIEW source AS SELECT * FROM t", GRANT], [], True),
    "rewritten": ([PLAIN, GRANT], ["VACUUM FULL source"], True),
    "default privileges": ([PLAIN], [], False),
    "revoked": ([PLAIN, GRANT], ["REVOKE SELECT ON source FROM {reader}"], False),
    "closed schema": ([PLAIN, GRANT], ["REVOKE USAGE ON SCHEMA public FROM PUBLIC"], False),
    "one column": ([PLAIN, "GRANT SELECT (id) ON source TO {reader}"], [], False),
    "row security": ([PLAIN, GRANT], ["ALTER TABLE source ENABLE ROW LEVEL SECURITY"], False),
    "view": (["CREATE VIEW source AS SELECT * FROM t WHERE current_user <> '{reader}'", GRANT], [], False),
    "one partition": ([PARTITIONED, "GRANT SELECT ON low TO {reader}"], [], False),
    "detached": ([PARTITIONED], ["ALTER TABLE source DETACH PARTITION high", GRANT], False),
    "foreign child": ([PLAIN, FOREIGN, GRANT], [], False),
    "emptied": ([PLAIN], ["TRUNCATE source", GRANT], False),
    "namesake": ([PLAIN, GRANT], ["DROP TABLE source", PLAIN, GRANT], False),
}


@pytest.fixture
def catalog(postgres):
    """`reader` has every grant on whatever is stored."""
    postgres.table("t", ROWS)
    postgres.reader = postgres.role("reader")
    postgres.server.execute(f"""
        CREATE SCHEMA indb; GRANT USAGE ON SCHEMA indb TO {postgres.reader};
        ALTER DEFAULT PRIVILEGES IN SCHEMA indb GRANT ALL ON TABLES TO PUBLIC""")
    return postgres


def run(lab, statements):
    for statement in statements:
        lab.server.execute(statement.format(reader=lab.reader))


def reads(lab, role):
    try:
        return lab.fetch("SELECT count(*) FROM indb.holdout_m", role) == [(72,)]
    except DatabaseError as error:
        assert "holds rows of" in error.cause
        return False


@pytest.mark.parametrize(("before", "after", "allowed"), CASES.values(), ids=CASES)
def test_a_reader_must_be_sure_to_see_every_source_row(catalog, before, after, allowed):
    run(catalog, before)
    catalog.fit("bayes", "source", features="a", holdout=None)
    run(catalog, after)
    assert reads(catalog, catalog.reader) == allowed


def test_a_files_rows_are_its_makers_until_a_policy_shares_them(catalog, tmp_path):
    catalog.rows(f"COPY t TO '{tmp_path / 'rows.csv'}'")
    catalog.fit("bayes", tmp_path / "rows.csv", features="a", holdout=None)
    assert not reads(catalog, catalog.reader)
    run(catalog, ['CREATE POLICY shared ON indb."holdout_m@1" FOR SELECT TO {reader} USING (true)'])
    assert reads(catalog, catalog.reader)


@pytest.mark.parametrize("is_namesake", [False, True])
def test_restricting_again_keeps_to_the_first_source(catalog, is_namesake):
    run(catalog, [PLAIN])
    catalog.fit("bayes", "source", features="a", holdout=None)
    run(catalog, ["DROP TABLE source", PLAIN, GRANT] if is_namesake else [GRANT])
    engine = Connector(catalog.server).open(create=False)
    with engine.scratch():
        engine.store.restrict(engine.store.table("holdout_m@1"), Origin("source"))
    assert reads(catalog, catalog.reader) != is_namesake


def test_a_restored_dump_has_the_same_readers(catalog):
    late = catalog.role("late")
    run(catalog, [PLAIN, GRANT, f"GRANT USAGE ON SCHEMA indb TO {late}"])
    catalog.fit("bayes", "source", features="a", holdout=None)
    catalog.db.predict("m", "t", into="live", view=True)
    run(catalog, ["DROP TABLE source", PLAIN, GRANT, f"GRANT SELECT ON source TO {late}"])
    dump = subprocess.run([program("pg_dump"), catalog.url()], capture_output=True, check=True).stdout
    with PostgresLab() as restored:
        restore = [program("psql"), "-v", "ON_ERROR_STOP=1", restored.url()]
        subprocess.run(restore, input=dump, capture_output=True, check=True)
        assert reads(restored, catalog.reader) and not reads(restored, late)
        assert restored.fetch("SELECT count(prediction) FROM live") == [(240,)]
        with indb.connect(restored.url()) as db:
            assert db.drop("m") == ["m@1"]
