"""`monitor` on columns that change over time as they did in training. All rows are synthetic."""

import pytest

ROWS = """SELECT i AS id, DATE '{year}-01-01' + (i % 365)::INTEGER AS day, u(i, 1) AS x,
    3 * cos(dayofyear(day) / 58.1) + 2 * u(i, 2) AS heating, u(epoch(day)::BIGINT, 5) AS rain,
    (u(i, 3) < 0.2 + x / 2 + heating / 20)::INTEGER AS y FROM range({span}) r(i)"""
RECENCY = "days since the last of visits"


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
    assert drifted(lab.db.monitor("m", "t", where="day >= '2025-01-01'")) <= {RECENCY}
    lab.rows("DELETE FROM visits WHERE seen_on >= '2024-01-01'")
    found = lab.db.monitor("m", "t", where="day >= '2025-01-01'")
    assert drifted(found) >= set(model.drift_reference.seasons.growing)


@pytest.mark.sweep
def test_a_rare_class_gets_a_larger_sample(lab):
    lab.fit("logistic", rows="SELECT u(i, 1) AS x, (u(i, 2) < x / 100)::INTEGER AS y FROM range(150000) r(i)")
    assert lab.db.monitor("m", "t").quality[0].row_count == 150_000
