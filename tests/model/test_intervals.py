"""Prediction intervals cover what they promise, and are wider where errors are larger."""

import math

import pytest

from indb import DataError, UsageError

ROWS = """SELECT i AS id, u(i, 1) AS x, 'g' || i % 2 AS g,
    5 + 10 * x + (u(i, 2) - 0.5) * {} AS y FROM range({}, {}) r(i)"""
INSIDE = "avg((y BETWEEN prediction_low AND prediction_high)::INTEGER)"


def make_tables(lab, noise, n_rows):
    lab.table("t", ROWS.format(noise, 0, n_rows))
    lab.table("fresh", ROWS.format(noise, 10_000, 14_000))


@pytest.mark.parametrize("engine", ["lab", "postgres", "spark"])
def test_each_kind_of_row_is_covered_by_a_width_of_its_own(request, engine):
    lab = request.getfixturevalue(engine)
    make_tables(lab, "(1 + 4 * (i % 2))", 6000)
    lab.fit("linear", holdout=None)
    lab.db.predict("m", "fresh", into="scored", interval=0.9)
    calm, noisy = lab.rows(
        f"SELECT {INSIDE}, avg(prediction_high - prediction_low) FROM scored GROUP BY g ORDER BY g"
    )
    assert [calm[0], noisy[0]] == pytest.approx([0.9, 0.9], abs=0.07)
    assert [calm[1], noisy[1]] == pytest.approx([0.9, 4.5], rel=0.15)


@pytest.mark.sweep
def test_errors_that_grow_with_the_prediction_widen_the_interval(lab):
    make_tables(lab, "8 * x", 6000)
    lab.fit("cart", holdout=None)
    lab.db.predict("m", "fresh", into="scored", interval=0.8)
    low, high = lab.column(
        "SELECT avg(prediction_high - prediction_low) FROM scored GROUP BY x > 0.5 ORDER BY x > 0.5"
    )
    assert high > 2 * low and lab.value(f"SELECT {INSIDE} FROM scored") == pytest.approx(0.8, abs=0.04)
    exported = lab.native(lab.db.export("m", table="fresh", interval=0.8))
    assert lab.rows(f"FROM {exported} ORDER BY id") == lab.rows("FROM scored ORDER BY id")


def test_a_small_table_takes_the_conformal_rank_of_its_cross_validated_errors(lab):
    make_tables(lab, 2, 100)
    lab.fit("linear", holdout=None)
    lab.db.predict("m", "fresh", into="scored", interval=0.9)
    errors = lab.column("SELECT actual - predicted FROM indb.holdout_m ORDER BY 1")
    [reaches] = lab.rows(
        "SELECT max(prediction_low - prediction), max(prediction_high - prediction) FROM scored"
    )
    assert reaches == pytest.approx([errors[math.floor(101 * 0.05) - 1], errors[math.ceil(101 * 0.95) - 1]])
    lab.db.predict("m", "fresh", into="wide", interval=0.99)  # too few rows for a share on each side
    assert lab.value("SELECT max(prediction_high - prediction) FROM wide") == pytest.approx(
        max(map(abs, errors))
    )
    with pytest.raises(DataError, match="needs 999 rows"):
        lab.db.predict("m", "fresh", interval=0.999)


def test_each_side_misses_its_share_of_a_skewed_target(lab):
    make_tables(lab, "0 - 3 * ln(u(i, 3))", 6000)
    lab.fit("linear", holdout=None)
    lab.db.predict("m", "fresh", into="scored", interval=0.9)
    [missed] = lab.rows(
        "SELECT avg((y < prediction_low)::INTEGER), avg((y > prediction_high)::INTEGER) FROM scored"
    )
    assert missed == pytest.approx([0.05, 0.05], abs=0.02)


def test_it_stays_above_zero_where_only_the_prediction_does_not(lab):
    lab.table("t", "SELECT i AS id, u(i, 1) AS x, 50 * pow(x, 6) + u(i, 2) AS y FROM range(2000) r(i)")
    lab.db.fit("t", name="m", target="y", algorithm="linear")
    lab.db.predict("m", "t", into="scored", interval=0.9)
    checks = "min(prediction) < 0, min(prediction_low), bool_and(prediction_low <= prediction_high)"
    assert lab.rows(f"SELECT {checks} FROM scored") == [(True, 0, True)]


def test_it_says_what_it_needs(lab):
    make_tables(lab, 2, 300)
    lab.fit("linear")
    with pytest.raises(DataError, match="without --holdout 0"):
        lab.db.predict("m", "fresh", interval=0.9)
    lab.db.fit("t", name="c", target="g")
    with pytest.raises(UsageError, match="predicts a number"):
        lab.db.predict("c", "fresh", interval=0.9)
