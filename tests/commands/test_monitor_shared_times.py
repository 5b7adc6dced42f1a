"""`monitor` and the intervals on calendar columns, and on rows that share a day. All rows are synthetic."""

import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import roc_auc_score

CALENDAR = """SELECT 1 + i % 7 AS weekday, 1 + i % 6 AS month, 1 + i % 29 AS day, 'Q' || i % 4 AS quarter, u(i, 1) AS x,
    (u(i, 2) < weekday / 8)::INTEGER AS y FROM range(1500) r(i)"""


def drifted(found):
    return {each.feature for each in found.drift if each.exceeds(0.25)}


def test_time_moves_a_calendar_column_only_within_its_cycle(lab):
    lab.fit("logistic", rows=CALENDAR)

    def check(change):
        return drifted(lab.db.monitor("m", query=f"SELECT * EXCLUDE (y) REPLACE ({change}) FROM t"))

    assert check("7 AS weekday, 12 AS month, day + 29 AS day, 'Q3' AS quarter") == set()
    broken = check("8 AS weekday, 13 AS month, 'none' AS quarter")
    assert broken == {"weekday", "month", "quarter", "(score)"}


def shocked_days(seed, days):
    """A day's 40 rows share its wind, and a shock that no column shows."""
    random, day = np.random.default_rng(seed), np.repeat(np.arange(days), 40)
    wind, shock = random.normal(size=(2, days))[:, day]
    y = (random.logistic(size=len(day)) < 0.8 * wind + shock - 1).astype(int)
    at = pd.Timestamp("2020-01-01") + pd.to_timedelta(day + random.random(len(day)), unit="D").floor("s")
    return pd.DataFrame({"at": at, "x": wind + 0.3 * random.normal(size=len(day)), "y": y})


@pytest.mark.sweep
def test_the_error_of_an_auc_is_that_of_the_jackknife_over_days(lab):
    rows = shocked_days(0, 200)
    model = lab.db.fit(rows, name="m", target="y", algorithm="logistic", time_by="at", test_from="2020-03-01")
    test = rows[rows["at"] >= "2020-03-01"]
    days = test["at"].dt.floor("D")
    areas = [roc_auc_score(test.y[days != each], test.x[days != each]) for each in days.unique()]
    low, high = model.estimate.intervals["auc"]
    assert high - low == pytest.approx(2 * 1.96 * np.sqrt((len(areas) - 1) * np.var(areas)), rel=0.1)
    assert lab.db.evaluate(model, test).evaluation.intervals["auc"] == pytest.approx((low, high))
    later = shocked_days(1, 90)
    for every in ("day", "month"):
        assert lab.db.monitor(model, later, period="at", every=every).falls == []
    assert "auc" in {each.metric for each in lab.db.monitor(model, later.assign(x=-later.x)).falls}


@pytest.mark.sweep
def test_a_regressions_errors_may_lean_for_a_day(lab):
    rows = """SELECT DATE '2020-01-01' + (i // 40)::INTEGER AS day, u(i, 1) AS x,
        x + u(i // 40, 2) + u(i, 3) / 3 AS y FROM range({}) r(i)"""
    lab.fit("linear", rows=rows.format(6000), time_by="day", holdout=None)
    lab.table("later", rows.format("6000, 8000"))
    assert lab.db.monitor("m", "later", period="day", every="week").falls == []
    assert lab.db.monitor("m", query="SELECT * REPLACE (y + 1 AS y) FROM later").falls


@pytest.mark.sweep
def test_an_aggregate_that_all_rows_share_has_few_values(lab):
    weather = (
        "SELECT 'A' AS site, DATE '2020-01-01' + i::INTEGER AS seen_on, u(i, 1) AS wind FROM range(460) r(i)"
    )
    lab.table("weather", weather)
    lab.table(
        "t",
        """SELECT 'A' AS site, DATE '2020-01-01' + (5 + i // 8)::INTEGER AS day, u(i, 2) AS x, x + 9 * (SELECT avg(wind)
            FROM weather WHERE seen_on < day AND seen_on >= day - 30) AS y FROM range(3600) r(i)""",
    )
    related = {"join": "weather.site=t.site", "known_at": "weather.seen_on", "as_of": "day"}
    model = lab.fit("linear", where="day < '2021-01-01'", **related)
    name = "mean of weather.wind in the last 30 days"
    assert 8 <= model.drift_reference.shared_values[name] <= 13  # at most a year, in windows of 30 days
    lab.table("later", "SELECT * EXCLUDE (y) FROM t WHERE day >= '2021-01-01'")
    assert drifted(lab.db.monitor("m", "later", period="day")) == set()
    for wind in ("100 * wind", "if(seen_on < '2020-12-01', wind, NULL)"):
        lab.table("broken", f"SELECT * REPLACE ({wind} AS wind) FROM weather")
        assert name in drifted(lab.db.monitor("m", "later", related="weather=broken"))


@pytest.mark.sweep
def test_a_month_that_training_lacked_is_not_called_the_same(lab):
    rows = """SELECT DATE '2023-01-01' + (i % 365)::INTEGER AS day, month(day) / 4 + 2 * u(i, 1) AS x,
        (u(i, 2) < 0.5)::INTEGER AS y FROM range(6000) r(i)"""
    lab.fit("logistic", rows=rows, where="month(day) <= 6")
    found = lab.db.monitor(
        "m", query="SELECT day, if(dayofyear(day) % 3 = 0, NULL, x) AS x FROM t", period="day"
    )
    same = [each.period for each in found.drift if "same months" in each.largest_change]
    assert same and max(same) <= "2023-06"
    assert "2023-10" in {each.period for each in found.drift if each.exceeds(0.25)}


def test_a_far_lower_rate_is_named_even_if_a_small_test_raises_no_alarm(lab):
    rows = "SELECT u(i, 1) AS x, (u(i, 2) < x * {})::INTEGER AS y FROM range({}) r(i)"
    lab.fit("logistic", rows=rows.format(0.5, 300), holdout=0.2)
    lab.table("later", rows.format(0.25, "300, 900"))
    found, rate = lab.db.monitor("m", "later"), lab.value("SELECT avg(y) FROM later")
    assert found.falls == [] and f"Quality may have fallen: {rate:.1%} of 600 rows" in str(found)
