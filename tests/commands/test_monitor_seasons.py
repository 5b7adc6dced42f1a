"""`monitor` on columns that change over time as they did in training. All rows are synthetic."""

import numpy as np
import pytest
from sklearn.metrics import roc_auc_score

ROWS = """SELECT i AS id, DATE '{year}-01-01' + (i % 365)::INTEGER AS day, u(i, 1) AS x,
    3 * cos(dayofyear(day) / 58.1) + 2 * u(i, 2) AS heating, u(epoch(day)::BIGINT, 5) AS rain,
    (u(i, 3) < 0.2 + x / 2 + heating / 20)::INTEGER AS y FROM range({span}) r(i)"""
RECENCY = "days since the last row of visits"
WEATHER = """SELECT i AS id, DATE '{start}' + (i % {days})::INTEGER AS day, 4 * u(i, 1) - 2 AS x,
    -10 * cos(dayofyear(day) / 58.1) + 8 * u(i, 2) - 4 AS warmth,
    (u(i, 3) < 1 / (1 + exp(-x - warmth / 4)))::INTEGER AS y FROM range({span}) r(i)"""


def fit_a_year(lab, **options):
    lab.table("later", ROWS.format(year=2025, span="8000, 20000"))
    lab.fit("logistic", rows=ROWS.format(year=2023, span=8000), **options)
    lab.rows("ALTER TABLE later DROP y")


def drifted(found):
    return {each.feature for each in found.drift if each.exceeds(0.1)} - {"(score)"}


@pytest.mark.parametrize("options", [{}, {"time_by": "day", "holdout": None, "refit": True}])
def test_a_month_is_compared_with_the_same_month_of_training(lab, options):
    fit_a_year(lab, **options)
    found = lab.db.monitor("m", "later", where="month(day) = 7", fail_above=0.25)
    assert not found.failed and {each.feature: each.verdict for each in found.drift}["heating"] == "seasonal"
    lab.rows("UPDATE later SET heating = heating + 6 WHERE month(day) = 7")  # as much as in January
    found = lab.db.monitor("m", "later", period="day", fail_above=0.25)
    assert found.failed and drifted(found) == {"heating"}
    assert {each.period for each in found.drift if each.exceeds(0.1)} == {"2025-07"}


def fit_weather(lab, start, days):
    lab.table("later", WEATHER.format(start="2024-01-01", days=366, span="20000, 32000"))
    lab.fit("logistic", rows=WEATHER.format(start=start, days=days, span=12000), time_by="day", holdout=None)


@pytest.mark.sweep
def test_a_months_auc_is_compared_with_what_its_rows_allow(lab):
    fit_weather(lab, "2021-01-01", 1095)
    found = lab.db.monitor("m", "later", period="day", fail_above=0.1)
    assert not found.failed and "may have fallen" not in str(found)
    # The right value is the AUC of the true probabilities, on many more Aprils.
    aprils = WEATHER.format(start="2024-04-01", days=30, span=40000)
    truth = roc_auc_score(*np.array(lab.rows(f"SELECT y, x + warmth / 4 FROM ({aprils})")).T)
    assert found.quality[3].metrics["expected_auc"] == pytest.approx(truth, abs=0.025)
    assert truth < lab.db.model("m").estimate.metrics["auc"] - 0.07
    lab.rows("UPDATE later SET y = (u(id, 7) < 0.5)::INTEGER WHERE month(day) = 4 AND u(id, 8) < 0.5")
    falls = lab.db.monitor("m", "later", period="day").falls
    assert [each.period for each in falls if each.metric == "auc"] == ["2024-04"]


@pytest.mark.sweep
def test_the_right_values_in_the_wrong_months_are_drift(lab):
    fit_weather(lab, "2021-01-01", 1095)
    assert drifted(lab.db.monitor("m", "later")) == set()
    shuffled = "SELECT a.day, a.x, b.warmth FROM later a JOIN later b ON b.id = 20000 + a.id * 7919 % 12000"
    for query in (shuffled, "SELECT day, x, -warmth AS warmth FROM later"):
        for period in ("day", None):
            found = lab.db.monitor("m", query=query, period=period, fail_above=0.25)
            assert found.failed and drifted(found) == {"warmth"} and "not drift: warmth" not in str(found)


@pytest.mark.sweep
def test_a_month_that_only_the_holdout_had_is_no_drift(lab):
    fit_weather(lab, "2022-11-01", 426)
    assert lab.db.model("m").periods.training[1] < "2023-10"
    assert not lab.db.monitor("m", "later", period="day", fail_above=0.1).failed
    lab.rows("UPDATE later SET warmth = warmth + 12 WHERE month(day) = 10")
    found = lab.db.monitor("m", "later", period="day")
    assert {each.period for each in found.drift if each.exceeds(0.25)} == {"2024-10"}
    assert not any("not drift" in note and "warmth" in note for note in found.notes)


@pytest.mark.sweep
def test_an_unusual_month_of_training_need_not_come_again(lab):
    rows = ROWS.format(year=2023, span=8000)
    lab.fit("logistic", rows=f"SELECT * REPLACE (if(month(day) = 3, x / 2, x) AS x) FROM ({rows})")
    assert "x" in lab.db.model("m").drift_reference.seasons.by_month
    later = ROWS.format(year=2024, span="8000, 20000")
    assert drifted(lab.db.monitor("m", query=later, period="day")) == set()


@pytest.mark.sweep
def test_a_column_with_one_value_a_day_is_judged_by_its_days(lab):
    fit_a_year(lab)
    found = lab.db.monitor("m", "later", period="day", every="week", fail_above=0.25)
    assert not found.failed and len(str(found).splitlines()) < 40
    lab.rows("UPDATE later SET rain = 100 * rain")
    assert drifted(lab.db.monitor("m", "later", where="month(day) = 7")) == {"rain"}


@pytest.mark.sweep
def test_a_total_may_go_on_filling_its_window_but_not_empty(lab):
    visits = """SELECT i % 400 AS shop_id, DATE '2022-01-01' + floor(1500 * u(i, 1))::INTEGER AS seen_on
        FROM range(60000) r(i) WHERE u(i, 2) < 0.2 + 0.8 * u(i % 400, 3)"""
    lab.table(
        "visits",
        f"FROM ({visits}) WHERE u(shop_id + epoch(seen_on)::BIGINT, 9) < (seen_on - DATE '2021-12-01') / 900",
    )
    lab.table("shops", "SELECT i AS shop_id FROM range(400) r(i)")
    lab.table(
        "t",
        """SELECT *, (u(id, 6) < (SELECT count(*) FROM visits v WHERE v.shop_id = t.shop_id
            AND seen_on < day AND seen_on >= day - 90) / 8)::INTEGER AS y
        FROM (SELECT i AS id, i % 400 AS shop_id, DATE '2022-06-01' + floor(1200 * u(i, 5))::INTEGER AS day
            FROM range(9000) r(i)) t""",
    )
    related = {
        "join": ["t.shop_id=shops.shop_id", "visits.shop_id=shops.shop_id"],
        "known_at": "visits.seen_on",
    }
    model = lab.fit("logistic", where="day < '2024-01-01'", as_of="day", **related)
    assert model.drift_reference.seasons.growing
    # Visits have become more frequent, so the last one really is more recent.
    assert drifted(lab.db.monitor("m", "t", where="day >= '2025-01-01'")) <= {RECENCY}
    lab.table("repeated", "SELECT visits.* FROM visits, range(30)")
    found = lab.db.monitor("m", "t", where="day >= '2025-01-01'", related="visits=repeated")
    assert drifted(found) >= set(model.drift_reference.seasons.growing)
    lab.rows("DELETE FROM visits WHERE seen_on >= '2024-01-01'")
    found = lab.db.monitor("m", "t", where="day >= '2025-01-01'")
    assert drifted(found) >= set(model.drift_reference.seasons.growing)


@pytest.mark.sweep
def test_a_rare_class_gets_a_larger_sample(lab):
    lab.fit("logistic", rows="SELECT u(i, 1) AS x, (u(i, 2) < x / 100)::INTEGER AS y FROM range(150000) r(i)")
    assert lab.db.monitor("m", "t").quality[0].row_count == 150_000
