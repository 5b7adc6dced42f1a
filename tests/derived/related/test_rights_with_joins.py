"""On PostgreSQL, what was learned from several tables is shown only to roles that may read them all."""

import pytest

import indb
from indb import DatabaseError
from tests.api.service.team import Team
from tests.derived.related.shop import LINKS, RELATED, make_shop, predicted, predictions

FIT = {"name": "m", "target": "y", "key": "id", "algorithm": "linear", "holdout": 0.3, **LINKS}
OF_MODEL = ("coefficients", "related_columns", "features", "drift")


@pytest.fixture
def team(postgres):
    """Ann may read every table of the shop, and the rest of the team all but `items`."""
    with Team(postgres) as made:
        make_shop(postgres)
        made.admin.rows(f"GRANT SELECT ON offers, buyers, orders TO {made.role}")
        made.admin.rows(f"GRANT SELECT ON items TO {made.names['ann']}")
        yield made


def connected(team, name):
    return team.enter_context(indb.connect(team.lab.url(team.names[name])))


def visible(client):
    """Return the tables of the catalog in which a client sees rows of the model `m`."""
    found = {name for name in OF_MODEL if client.value(f"SELECT count(*) FROM indb.{name} WHERE model = 'm'")}
    try:
        client.rows('TABLE indb."holdout_m@1"')
    except Exception as error:
        assert "holds rows of offers, buyers, orders, items" in str(error)
        return found
    return found | {"holdout"}


def test_a_reader_needs_the_right_to_every_table(team):
    ann, bob, role = connected(team, "ann"), connected(team, "bob"), team.names["bob"]
    assert "values from related tables" in " ".join(ann.fit("offers", **FIT).release)
    ann.monitor("m", "offers")
    assert visible(team.ann) == {*OF_MODEL, "holdout"} and visible(team.bob) == set()
    with pytest.raises(DatabaseError, match="holds rows of"):
        bob.model("m")

    team.admin.rows(f"GRANT SELECT ON items TO {role}")
    assert visible(team.bob) == visible(team.ann)
    assert bob.evaluate("m", "offers").metrics["r2"] > 0.8
    team.admin.rows("ALTER TABLE orders ENABLE ROW LEVEL SECURITY")
    assert visible(team.bob) == set()


def test_a_version_from_decide_keeps_the_readers_of_every_table(team):
    team.admin.rows("ALTER TABLE offers ALTER y TYPE integer USING (y > 10)::integer")
    ann, bob = connected(team, "ann"), connected(team, "bob")
    ann.fit("offers", **FIT | {"algorithm": "logistic"})
    ann.decide("m", threshold=0.3)
    with pytest.raises(DatabaseError, match="holds rows of"):
        bob.model("m@2")
    team.admin.rows(f"GRANT SELECT ON items TO {team.names['bob']}")
    assert bob.model("m@2").predictor.rule.threshold == 0.3


def test_a_job_reads_related_tables_with_the_rights_of_the_team(team):
    with team.serving():
        with pytest.raises(team.Error, match="permission denied for table items"):
            team.ann.run("fit", table="offers", **FIT)
        team.admin.rows(f"GRANT SELECT ON items TO {team.role}")
        team.ann.run("fit", table="offers", **FIT)
        team.ann.run("predict", model="m", table="offers", into="viewed", view=True)
        with pytest.raises(team.Error, match="A job cannot read a file"):
            team.ann.run("predict", model="m", table="offers", related=["orders=orders.csv"])
    lab, expected = team.lab, pytest.approx(predicted(team.lab))
    assert predictions(lab, "viewed") == expected
    assert predictions(lab, lab.scored_by_function("m", "offers")) == expected
    team.admin.rows(f"REVOKE SELECT ON {RELATED[-1]} FROM {team.role}")
    assert team.bob.value("SELECT count(*) FROM indb.related_columns") == 0
