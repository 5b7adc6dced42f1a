"""Fitting with protected columns, and their segments in the catalog and the report. All data is synthetic."""

import pytest

import indb
from indb import UsageError
from indb.catalog.segments import evaluated_breakdowns

ROWS = """
SELECT i AS id, CASE WHEN u(i, 1) < 0.4 THEN 'f' ELSE '<m>' END AS sex, (18 + 60 * u(i, 2))::INT AS age,
    CASE WHEN u(i, 3) < 0.8 THEN sex ELSE 'any' END AS job, u(i, 4) AS debt, u(i, 5) AS noise,
    'town ' || (u(i, 7) * 60)::INT AS town, u(i, 6) < 0.6 * debt + 0.35 * (sex = 'f')::INT AS y
FROM range({}) r(i)
"""


@pytest.fixture(params=["lab", "postgres", "spark"])
def anywhere(request):
    return request.getfixturevalue(request.param)


def test_a_protected_column_is_measured_and_its_stand_in_named(anywhere):
    db = anywhere.db
    anywhere.table("t", ROWS.format(1500))
    model = anywhere.fit("bayes", protected="sex,age", holdout=0.4, key="id")
    assert {each.name for each in model.predictor.features} == {"job", "debt", "noise", "town"}
    assert [(each.protected, each.feature) for each in model.protection.stand_ins] == [("sex", "job")]
    assert "sex = f gets the favourable decision (not true) less often" in str(db.model("m"))

    flagged = """SELECT sex, avg(CASE WHEN predicted THEN 1e0 ELSE 0 END) FROM indb.holdout_m JOIN t USING (id)
        GROUP BY sex"""
    stored = """SELECT segment, value FROM indb.segment_metrics
        WHERE segment_by = 'sex' AND metric = 'flagged_share' AND method = 'holdout' AND version = {}"""
    first = dict(anywhere.rows(stored.format(1)))
    assert first == pytest.approx({sex: float(share) for sex, share in anywhere.rows(flagged)})
    db.decide("m", threshold=0.2)
    second = dict(anywhere.rows(stored.format(2)))
    assert (
        second == pytest.approx({sex: float(share) for sex, share in anywhere.rows(flagged)})
        and second != first
    )

    evaluation = db.evaluate("m", "t").evaluation
    assert [(each.column, len(each.segments)) for each in evaluation.segments] == [("sex", 2), ("age", 5)]


def test_protecting_a_column_gives_the_model_that_excluding_it_does(lab):
    lab.table("t", ROWS.format(600))
    protected = lab.fit("cart", protected="sex", holdout=0.3)
    excluded = lab.fit("cart", exclude="sex", holdout=0.3)
    assert (protected.predictor, protected.metrics) == (excluded.predictor, excluded.metrics)
    lab.table("unlabelled", "SELECT * EXCLUDE sex FROM t")
    assert lab.db.evaluate("m@1", "unlabelled").evaluation.segments == []


@pytest.mark.parametrize(
    "options",
    [{"features": "age,debt"}, {"by": "age"}, {"time_by": "age"}, {"target": "age"}, {"costs": "true=2*age"}],
)
def test_a_protected_column_cannot_reach_the_model_by_another_job(lab, options):
    with pytest.raises(UsageError, match="cannot be both"):
        lab.fit(rows=ROWS.format(100), protected="age", **options)


@pytest.mark.sweep
def test_small_tables_numbers_many_classes_and_create_model(lab):
    lab.table("t", ROWS.format(150))
    lab.db.sql("CREATE MODEL m OPTIONS (target = 'y', protected = ['sex'], favourable = true) AS FROM t")
    for model in (lab.db.model("m"), lab.db.decide("m", threshold=0.3)):
        [found] = model.estimate.segments
        assert model.estimate.method == "cross-validation" and found.favourable == "true"
        assert sum(each.rows for each in found.segments) == 150
    number = lab.fit("linear", name="n", target="debt", protected="sex", holdout=0.5)
    assert "mae" in number.estimate.segments[0].segments[0].metrics
    classes = lab.fit("bayes", name="c", target="job", protected="age", holdout=0.5, favourable="any")
    assert "Decisions by age" in str(lab.db.show(classes))


@pytest.mark.sweep
def test_the_segments_follow_a_refit_and_a_recalibration(lab):
    def sizes(model):
        return [sum(each.rows for each in one.segments) for one in model.estimate.segments]

    lab.table("later", ROWS.format("1000, 1700"))
    lab.table("blind", "SELECT * EXCLUDE (sex, age) FROM later")
    assert (
        sizes(lab.fit("bayes", rows=ROWS.format(1000), protected="sex,age", holdout=0.4, refit=True))
        == [400] * 2
    )
    assert sizes(lab.db.decide("m", priors="true=0.1")) == [400] * 2
    assert sizes(lab.db.decide("m", table="later", recalibrate=True)) == [700] * 2
    assert sizes(lab.db.decide("m", threshold=0.3)) == [700] * 2
    assert sizes(lab.db.decide("m", table="blind", recalibrate=True)) == []
    last = lab.db.decide("m", threshold=0.4)
    assert (sizes(last), last.protected_columns) == ([], ["sex", "age"])


def test_the_report_draws_the_protected_and_the_evaluated_segments(lab, tmp_path):
    model = lab.fit("bayes", rows=ROWS.format(1500), protected="sex", holdout=0.4)
    lab.rows("UPDATE t SET town = 'hamlet' WHERE id = 0")
    lab.db.evaluate("m", "t", by="town", where="id < 500")
    evaluated = lab.db.evaluate("m", "t", by=["town", "sex"])
    lab.db.evaluate("m", "t", by="town", threshold=0.9)
    with lab.db._command() as engine:
        stored = {each.column: each for each, _ in evaluated_breakdowns(engine, model)}
    for each in evaluated.evaluation.segments:
        for read, measured in zip(stored[each.column].segments, each.segments, strict=True):
            read.beyond_chance.sort(key=measured.beyond_chance.index)
            assert read == measured
    lab.db.report("m", out=tmp_path / "m.html")
    page = (tmp_path / "m.html").read_text()
    assert "By sex, on 600 held-out rows" in page and "By town, on t as of" in page
    assert page.count("orange diamond") == 2 and "Stand-ins for sex" in page and "<m>" not in page
    assert "Not shown: 1 segment of one row" in page and "hamlet" not in page


def test_only_readers_of_the_source_see_the_segments(postgres):
    postgres.table("t", ROWS.format(1500))
    postgres.fit("bayes", protected="sex", features="job,debt", holdout=0.4)
    postgres.db.evaluate("m", "t", by="age")
    outsider = postgres.role("outsider")
    postgres.server.execute(
        f"GRANT USAGE ON SCHEMA indb TO {outsider}; GRANT SELECT ON ALL TABLES IN SCHEMA indb TO {outsider}"
    )
    count = "SELECT count(DISTINCT segment_by) FROM indb.segment_metrics"
    with indb.connect(postgres.url(outsider)) as db:
        model = db.model("m")
        assert db.sql(count).rows == [(0,)] and model.protected_columns == ["sex"]
        assert (model.estimate.segments, model.protection) == ([], None)
        postgres.server.execute(f"GRANT SELECT ON t TO {outsider}")
        assert db.sql(count).rows == [(2,)] and db.model("m").estimate.segments


def test_a_related_table_does_not_bring_a_protected_column_back(lab):
    lab.table("t", f"SELECT *, id AS person_id FROM ({ROWS.format(800)})")
    lab.table("people", "SELECT person_id, sex AS SEX, debt AS owed FROM t")
    model = lab.fit("logistic", protected="sex", exclude="debt,job", join="t.person_id=people.person_id")
    assert [each.name for each in model.predictor.features if each.is_derived] == ["people.owed"]


def test_the_column_of_by_can_stand_in_and_a_later_version_says_what_it_no_longer_protects(lab):
    lab.table("t", f"SELECT * EXCLUDE job, if(sex = 'f', 'Ms', 'Mr') AS title FROM ({ROWS.format(800)})")
    [stand_in] = lab.fit("logistic", protected="sex", by="title").protection.stand_ins
    assert (stand_in.feature, stand_in.strength) == ("title", pytest.approx(1))
    assert "It does not protect sex, as m@1 does" in " ".join(lab.fit("logistic").release)
