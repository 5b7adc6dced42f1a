"""What a bare name means, and who may rely on it."""

import pytest

from indb import DatabaseError, DataError, UsageError

ROWS = "SELECT i AS id, i % 10 AS x, i % 7 AS z, x < 3 AS y FROM range(300) r(i)"


@pytest.fixture(params=["lab", "postgres"])
def with_functions(request):
    return request.getfixturevalue(request.param)


def flagged(lab, model="m"):
    return lab.value(f"SELECT count(*) FROM {lab.scored_by_function(model, 't')} WHERE prediction")


def test_a_pinned_name_keeps_its_version_until_it_is_promoted_or_undone(anywhere):
    db = anywhere.db
    anywhere.table("t", ROWS)
    assert db.fit("t", name="m", target="y").release == []
    assert db.promote("m").live == "m@1"
    challenger = db.fit("t", name="m", target="y", max_depth=0, where="z < 6")
    assert "m@2 is a challenger" in challenger.release[0] and db.model("m").version == 1
    assert flagged(anywhere) == anywhere.value("SELECT count(*) FROM indb.holdout_m") == 90
    listed = [(each.is_live, each.is_pinned, each.metric, each.value, each.where) for each in db.models()]
    assert listed == [(True, True, "auc", 1.0, None), (False, False, "auc", 0.5, "z < 6")]

    assert db.promote("M@2", force=True).previous == "m@1" and db.model("m").version == 2
    with pytest.raises(DataError, match="m@2 is the live version"):
        db.drop("m@2")
    assert db.promote("m", undo=True).live == "m@1"
    assert db.drop("m@2") == ["m@2"] and db.model("m").version == 1
    steps = anywhere.rows("SELECT version, previous_version, is_pinned FROM indb.promotions ORDER BY step")
    assert steps == [(1, 1, True), (2, 1, True), (1, 2, True)]


def test_sql_scores_with_the_live_version_or_any_other(with_functions):
    lab, db = with_functions, with_functions.db
    lab.table("t", ROWS)
    db.fit("t", name="m", target="y")
    db.fit("t", name="m", target="y", max_depth=0)
    argument = "t, indb.{}(t) p" if hasattr(lab, "server") else "indb.{}('t') p"

    def counts():
        functions = ("predict_m", '"predict_m@1"', '"predict_m@2"')
        return [
            db.sql(f"SELECT count(*) FROM {argument.format(f)} WHERE prediction").rows[0][0]
            for f in functions
        ]

    assert counts() == [0, 90, 0]
    db.promote("m@1")
    assert counts() == [90, 90, 0]
    assert not db.promote("m", latest=True).is_pinned and counts() == [0, 90, 0]

    first = argument.format('"predict_m@1"')
    db.sql(f"CREATE VIEW old_scores AS SELECT p.prediction FROM {first}")
    db.sql("CREATE VIEW tested AS SELECT actual FROM indb.holdout_m")
    with pytest.raises(DatabaseError, match=r"would break these views: old_scores\."):
        db.drop("m@1")
    assert db.drop("m@2") == ["m@2"]
    with pytest.raises(DatabaseError, match="old_scores, tested"):
        db.drop("m")


def test_an_unpinned_refit_says_first_what_went_live(lab):
    lab.table("t", ROWS)
    lab.db.fit("t", name="m", target="y", threshold=0.2)
    model = lab.db.fit("t", name="m", target="y")
    said = " ".join(model.sections()[0].lines)
    assert said.startswith("m@2 is now live in place of m@1") and "indb promote m@1" in said
    assert "at least 0.2. Now: It predicts the likeliest class." in said
    assert model.document()["release"] and lab.db.model("m").release == []


@pytest.mark.sweep
def test_undoing_never_makes_a_challenger_live(lab):
    lab.table("t", ROWS)
    lab.db.fit("t", name="m", target="y")
    with pytest.raises(DataError, match="never promoted"):
        lab.db.promote("m", undo=True)
    lab.db.promote("m")
    assert not lab.db.promote("m", undo=True).is_pinned
    lab.db.promote("m")
    lab.db.fit("t", name="m", target="y")
    undone = lab.db.promote("m", undo=True)
    assert (undone.live, undone.is_pinned) == ("m@1", True)
    with pytest.raises(UsageError, match="bare name"):
        lab.db.promote("m@1", latest=True)
    lab.db.promote("m", latest=True)
    lab.db.drop("m", all=True)
    lab.db.fit("t", name="m", target="y")
    assert not lab.db.models()[0].is_pinned


def test_the_live_function_keeps_its_reasons_through_promotions(with_functions):
    lab, db = with_functions, with_functions.db
    lab.table("t", ROWS)
    db.fit("t", name="m", target="y")
    db.promote("m", reasons=1, reasons_for=True)
    db.fit("t", name="m", target="y", algorithm="logistic")
    db.promote("m@2")
    source = lab.scored_by_function("m", "t")
    assert lab.rows(f"SELECT DISTINCT reason_1, reason_1_value FROM {source} WHERE x = 1") == [("x", "1")]
    db.fit("t", name="m", target="y", algorithm="svm")
    with pytest.raises(DataError, match=r"cannot give reasons.*--reasons 0"):
        db.promote("m@3")
    assert db.model("m").version == 2 and db.promote("m@3", reasons=0).live == "m@3"
