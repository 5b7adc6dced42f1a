"""The tests behind `monitor`, against SciPy and against simulations on synthetic values."""

import numpy as np
import pytest
from scipy.stats import hypergeom

from indb.data.columns.clocks import is_clock
from indb.data.columns.distribution import distribution
from indb.data.columns.feature import Feature
from indb.data.columns.spread import Spread
from indb.evaluation.drift.bins import stability_bins
from indb.evaluation.drift.chance import Proportion, rise_p_value
from indb.evaluation.drift.entities import DesignEffects
from indb.evaluation.drift.stability import ColumnCheck


def number(values, name="x", kind="real"):
    distinct, counts = np.unique(np.asarray(values, dtype=float), return_counts=True)
    known = distribution(Spread(distinct, distinct, counts, len(distinct)), kind)
    return Feature(name, "DOUBLE", kind, "number", distribution=known)


def category(values, name="x"):
    """With rare levels pooled, as a fit pools them."""
    levels, counts = np.unique(values, return_counts=True)
    is_kept = counts >= (1 if len(levels) <= 64 else 10)
    kept = {"levels": levels[is_kept].tolist(), "level_rows": counts[is_kept].tolist()}
    return Feature(name, "VARCHAR", "text", "category", pooled_rows=int(counts[~is_kept].sum()), **kept)


def checked(training, now, level):
    feature = (category if training.dtype.kind == "i" else number)(training)
    bins = stability_bins(feature)
    if feature.is_category:
        codes = np.where(
            np.isin(now, feature.levels), np.searchsorted(feature.levels, now) + 1, feature.other_code
        )
    else:
        codes = np.searchsorted(bins.edges, now) + 1
    counts = np.bincount(codes, minlength=len(bins.bin_of_code)).astype(float)
    return ColumnCheck("x", bins, len(training)).drift(None, counts, DesignEffects(), level)


@pytest.mark.parametrize(
    ("old_hits", "old_rows", "hits", "rows"),
    [(0, 5000, 2, 3), (3, 40, 500, 1000), (100, 1000, 160, 1000), (0, 9, 4, 4)],
)
def test_the_p_value_is_a_close_upper_bound_on_fishers(old_hits, old_rows, hits, rows):
    exact = hypergeom.sf(hits - 1, old_rows + rows, old_hits + hits, rows)
    found = rise_p_value(Proportion(old_hits, old_rows, slack=0), Proportion(hits, rows, slack=0))
    assert exact * (1 - 1e-9) <= found <= exact * 1.1


COLUMNS = {
    "normal": lambda random, count: random.normal(size=count),
    "sparse": lambda random, count: (random.random(count) < 0.05) * random.lognormal(size=count),
    "200 even levels": lambda random, count: random.integers(0, 200, count),
    "skewed levels": lambda random, count: random.zipf(1.5, count),
}


@pytest.mark.parametrize("column", COLUMNS)
@pytest.mark.parametrize(("training_rows", "rows"), [(40, 3000), (2000, 10), (2000, 5000)])
def test_a_column_without_a_change_alarms_no_more_often_than_its_level(column, training_rows, rows):
    random, draw = np.random.default_rng(0), COLUMNS[column]
    alarms = [checked(draw(random, training_rows), draw(random, rows), 0.05) for _ in range(100)]
    assert sum(each.is_beyond_chance for each in alarms) <= 5


@pytest.mark.parametrize("zeros", [0.5, 0.93, 0.99])
@pytest.mark.parametrize("factor", [100, 0.01])
def test_a_sparse_amount_in_another_unit_has_drifted(zeros, factor):
    random = np.random.default_rng(0)
    training, now = (random.lognormal(6, 1, count) * (random.random(count) > zeros) for count in (5000, 2000))
    assert checked(training, now, 0.002).verdict == "stable"
    assert checked(training, now * factor, 0.002).verdict == "drifted"


def test_a_slip_in_training_does_not_hide_values_out_of_range():
    random = np.random.default_rng(0)
    training, now = np.append(random.random(3000), 999999), random.random(1000)
    now[now > 0.9] += 0.5  # the same rows are in the top tenth
    found = checked(training, now, 0.002)
    assert found.verdict == "drifted" and found.unseen_share == np.mean(now > 1)


@pytest.mark.parametrize(
    ("feature", "expected"),
    [
        (number(np.arange(500) + 7000, "ticket", "integer"), True),
        (number(np.repeat([2019, 2020, 2021], 50), "issue_year", "integer"), True),
        (number(np.repeat([202401, 202402, 202403], 50), "reportMonth", "integer"), True),
        (category(["Jan-2018", "Feb-2018"], "issued"), True),
        (category(["jan", "feb"], "month"), True),
        (number(np.repeat(np.arange(1950, 2005), 9), "birth_year", "integer"), False),
        (number(np.repeat([2000, 2010, 2020], 50), "engine_cc", "integer"), False),
        (number(np.repeat([20, 40, 60], 50), "hours_per_week", "integer"), False),
        (number(np.random.default_rng(0).integers(0, 10**6, 500), "price", "integer"), False),
        (number(np.random.default_rng(0).integers(0, 600, 500), "points", "integer"), False),
        (category(["Q1", "Q2"], "question"), False),
    ],
    ids=lambda each: getattr(each, "name", ""),
)
def test_clocks_are_told_from_columns_that_look_like_them(feature, expected):
    assert is_clock(feature, None) == expected
