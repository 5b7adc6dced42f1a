"""The manual's set-up, and the privileges that a role needs."""

import re
from pathlib import Path

import pytest

import indb
from indb import DatabaseError
from tests.engines.models import ROWS, fit_quickly

GUIDE = Path(__file__).parents[3] / "docs/guide/teams.md"


def test_an_administrator_who_is_no_superuser_can_follow_the_manual(postgres):
    from indb.api.service.rights import checked_team
    from indb.engines.opening import Connector

    [script] = re.findall(r"```sql\n(CREATE ROLE modellers;.*?)```", GUIDE.read_text(), re.DOTALL)
    team, worker, analyst = map(postgres.role, ("modellers", "worker", "analyst"))
    administrator = postgres.role("administrator", "CREATEROLE")
    for word, name in {"modellers": team, "indb_worker": worker, "analyst": analyst, "…": "secret"}.items():
        script = script.replace(word, name)
    for role in re.findall(r"CREATE ROLE (\w+)", script):  # the manual makes them, and the lab drops them
        postgres.server.execute(f"DROP ROLE {role}")
    postgres.table("t", ROWS)
    postgres.server.execute(f"""
        ALTER DATABASE {postgres.name} OWNER TO {administrator}; GRANT SELECT ON t TO {analyst};
        CREATE TABLE loans (); ALTER TABLE loans OWNER TO {administrator}""")
    postgres.fetch(script, administrator)
    with indb.connect(postgres.url(analyst)) as db:
        assert fit_quickly(db, "bayes").reference == "m@1"
    if worker in script:
        engine = Connector(postgres.url(worker)).open(create=False)
        assert checked_team(engine) == team
        engine.close()


@pytest.mark.parametrize("source", [{"table": "t"}, {"query": "SELECT * FROM t"}], ids=["table", "query"])
def test_a_missing_right_to_temporary_tables_is_named(postgres, source):
    postgres.table("t", ROWS)
    analyst = postgres.role("analyst")
    postgres.server.execute(f"""
        CREATE SCHEMA indb AUTHORIZATION {analyst}; GRANT SELECT ON t TO {analyst};
        REVOKE TEMPORARY ON DATABASE {postgres.name} FROM PUBLIC""")
    with indb.connect(postgres.url(analyst)) as db:
        with pytest.raises(DatabaseError) as refusal:
            db.fit(target="y", algorithm="bayes", **source)
        postgres.server.execute(refusal.value.remedy.partition("Ask for: ")[2])
        assert db.fit(target="y", algorithm="bayes", **source).version == 1
