"""Thresholds and bins on awkward columns."""

import re

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests.engines.models import assert_exact_bins
from tests.lab import Lab

SHAPES = {
    "skewed": "exp(30 * u(i, 1))",
    "a spike": "if(u(i, 1) < 0.6, 0, u(i, 1))",
    "a far outlier": "if(i = 7, 1e300, u(i, 1))",
    "a large offset": "1.7e9 + 100 * u(i, 1)",
    "tiny": "1e-200 * u(i, 1)",
    "timestamps": "TIMESTAMP '2024-01-01' + to_seconds(3e7 * u(i, 1))",
}


@pytest.mark.parametrize("value", SHAPES.values(), ids=SHAPES)
def test_bins_keep_their_resolution_and_print_what_is_scored(lab, value):
    lab.table("t", f"SELECT {value} AS x, u(i, 1) > 0.8 AS y FROM range(31000) r(i)")
    lab.fit("cart", max_depth=1, prune="none")
    assert lab.value("SELECT avg((prediction = y)::INTEGER) FROM indb.predict_m('t')") > 0.995
    [(condition, rows)] = lab.rows("SELECT condition, row_count FROM indb.nodes WHERE node = 2")
    edge = condition.removeprefix("x <= ")
    assert lab.value(f"SELECT count(*) FROM t WHERE x <= '{edge}'") == rows
    assert lab.value("SELECT count(*) FROM indb.predict_m('t') WHERE node = 2") == rows
    assert len(re.sub(r"e.*|\D", "", edge).strip("0")) <= (11 if "1.7e9" in value or "TIME" in value else 4)


@pytest.mark.parametrize("rows", [1_000, 31_000])
def test_few_distinct_values_get_exact_midpoints_at_any_size(lab, rows):
    lab.table("t", f"SELECT (i % 50) ** 2 AS x, x > 400 AS y FROM range({rows}) r(i)")
    assert lab.fit("cart").predictor.tree[0].thresholds == [420.5]


@given(
    st.lists(st.floats(-1e200, 1e200) | st.floats(-3, 3), min_size=1, max_size=60, unique=True),
    st.sampled_from([10, 10**6]),
)
def test_a_value_on_or_beside_an_edge_gets_its_bin(edges, rows):
    with Lab() as lab:
        assert_exact_bins(lab.connection, np.unique(edges), rows)
