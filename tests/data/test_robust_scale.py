"""The robust scale of numbers, on synthetic columns."""

import numpy as np
import pytest

from indb.data.bins import make_bins
from indb.data.columns.spread import Spread
from indb.data.columns.tails import Bend, Fence, tails
from indb.data.encoding import Number
from indb.sqlgen import expr as q


def spread_of(values):
    distinct, counts = np.unique(values, return_counts=True)
    return Spread(distinct, distinct, counts, len(distinct))


def far_values(values):
    found = tails(spread_of(values))
    return sorted(values[(values < found.low_fence.limit) | (values > found.high_fence.limit)])


COLUMNS = {
    "normal": lambda random: random.normal(50_000, 15_000, 1000),
    "skewed": lambda random: random.lognormal(3, 1.5, 1000),
    "mostly zero": lambda random: random.lognormal(3, 1, 1000) * (random.random(1000) < 0.05),
    "flag": lambda random: 1.0 * (random.random(1000) < 0.1),
    "counts": lambda random: 1.0 * random.poisson(0.3, 1000),
}


@pytest.mark.parametrize("column", COLUMNS)
def test_slips_lie_beyond_the_fences(column):
    values = COLUMNS[column](np.random.default_rng(0))
    assert far_values(np.append(values, [999_999, -1e7, 1e300])) == [-1e7, 999_999, 1e300]


@pytest.mark.parametrize("column", COLUMNS)
def test_an_innocent_column_seldom_has_far_values(column):
    fenced = sum(bool(far_values(COLUMNS[column](np.random.default_rng(seed)))) for seed in range(100))
    assert fenced <= 5


def test_a_rare_flag_and_a_distant_group_are_not_far_values():
    assert not far_values(np.append(np.zeros(1000), [1, 1]))
    assert not far_values(np.append(np.linspace(0, 1, 1000), np.linspace(500, 501, 30)))


@pytest.mark.parametrize("fence", [None, Fence(500.0, 9.0)])
@pytest.mark.parametrize("bend", [None, Bend(-2.0, 8.0, 1.5)])
def test_sql_and_arrays_encode_alike(lab, bend, fence):
    number = Number(0, 3.0, 2.0, 3.5, 2.0, bend=bend, high_fence=fence)
    values = [-1e300, -1e7, -2.5, -2.0, 3.0, 8.0, 30.0, 500.0, 501.0, 1e300, np.inf, np.nan]
    columns = [number.encoded(q.cast(q.literal(str(value)), "DOUBLE")) for value in values]
    [found] = lab.db.sql(q.select(columns).sql("duckdb")).rows
    assert found == pytest.approx(number.encode(np.array(values)), rel=1e-12)


def test_a_bent_scale_keeps_the_order_and_can_be_undone():
    number = Number(0, 3.0, 2.0, 3.5, 2.0, bend=Bend(-2.0, 8.0, 1.5))
    values = np.array([-1e7, -2.5, 3.0, 7.0, 30.0, 999_999.0])
    encoded = number.encode(values)
    assert encoded[2:4].tolist() == [0, 2]
    assert (np.diff(encoded) > 0).all() and 10 < encoded[-1] < 20
    assert number.decode(encoded) == pytest.approx(values)


@pytest.mark.parametrize("precision", [np.float64, np.float32])
def test_edges_between_values_are_short(precision):
    values = np.array([0.1, 0.18, 0.19, 0.57, 1.15], dtype=precision).astype(float)
    assert make_bins(spread_of(values), "real").edges.tolist() == [0.14, 0.185, 0.38, 0.86]


def fit_with_slips(lab, **options):
    """The truth is y = 3x, but for one slip in each column."""
    x, y = "if(i = 7, 999999, u(i, 1))", "if(i = 8, -1e7, 3 * u(i, 1))"
    lab.table("t", f"SELECT {x} AS x, {y} AS y FROM range(500) r(i)")
    model = lab.fit("linear", **options)
    return model, model.predictor.coefficients()[1].estimate


@pytest.mark.parametrize("penalty", [None, 1])
def test_a_slope_survives_slips_in_its_own_units_and_the_summary_says_so(lab, penalty):
    model, slope = fit_with_slips(lab, penalty=penalty)
    assert slope == pytest.approx(3, rel=0.03)
    assert "1 row whose y (-10000000) is far" in str(model) and "A few values of x are far" in str(model)


@pytest.mark.parametrize("options", [{"penalty": 0}, {"keep_extremes": True}], ids=str)
def test_least_squares_stays_ordinary_on_request(lab, options):
    _, slope = fit_with_slips(lab, **options)
    assert slope == pytest.approx(lab.value("SELECT regr_slope(y, x) FROM t"), rel=1e-6)


@pytest.mark.parametrize("algorithm", ["m5", "svm"])
def test_a_model_of_a_column_too_small_to_square_can_be_read_again(lab, algorithm):
    lab.table(
        "t",
        "SELECT i % 2 * 5e-324 AS a, u(i, 1) * 1e-310 AS b, u(i, 2) AS c, u(i, 1) + c AS y FROM range(200) r(i)",
    )
    lab.db.fit("t", target="y", algorithm=algorithm, name="m", holdout=0)
    lab.db.predict("m", "t", into="scored")
    assert lab.value("SELECT corr(prediction, y) FROM scored") > 0.6
