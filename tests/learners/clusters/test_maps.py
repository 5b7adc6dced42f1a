"""Self-organising maps, against distances computed here and against tables whose shape is known."""

import json

import msgspec
import numpy as np
import pytest
from scipy.spatial.distance import cdist
from scipy.stats import spearmanr

from indb import DataError, UsageError
from indb.data.encoding_batches import EncodedBatch
from indb.learners.clusters import fitting
from indb.methods.clustering.kmeans import Points
from indb.methods.clustering.som import Grid, fit_map
from indb.model.exhibits import UnitMaps, find_exhibit
from tests.lab import run_cli
from tests.learners.clusters.test_clusters import GROUPS, MIXED, cluster, matrix, standardised

# Synthetic: rows spread evenly over a rectangle that is twice as wide as it is high.
RECTANGLE = "SELECT i AS id, 0 AS g, 2 * u(i, 1) AS a, u(i, 2) AS b FROM range({}) r(i)"


def som(lab, rows=None, **options):
    if rows:
        lab.table("t", rows)
    return cluster(lab, algorithm="som", **options)


def errors(points, predictor):
    distances = cdist(points, np.array(predictor.centres)[:, 1:])
    rows, columns = np.divmod(distances.argsort(axis=1)[:, :2], predictor.grid.columns)
    are_apart = (np.ptp(rows, axis=1) > 1) | (np.ptp(columns, axis=1) > 1)
    return distances.min(axis=1).mean(), are_apart.mean()


def test_the_sql_finds_each_rows_nearest_unit(lab):
    rows = f"SELECT *, ['x', 'y', 'z'][1 + (g + id // 6 % 2) % 3] AS c FROM ({GROUPS.format(600)})"
    predictor = som(lab, rows, grid="4x6", scale="standard").predictor
    [category] = predictor.encoding.categories
    levels = [predictor.features[category.feature].levels[code - 1] for code in category.codes]
    flags = matrix(lab, ", ".join(f"c = '{level}'" for level in levels))
    points = np.hstack([standardised(matrix(lab, "a, b")), flags])
    distances = cdist(points, np.array(predictor.centres)[:, 1:])
    unit, row, column, distance = matrix(lab, "prediction, map_row, map_column, distance").T
    assert (unit == distances.argmin(axis=1) + 1).all() and distance == pytest.approx(distances.min(axis=1))
    assert (unit == 6 * (row - 1) + column).all() and (row.max(), column.max()) == (4, 6)
    assert (predictor.quantisation_error, predictor.topographic_error) == pytest.approx(
        errors(points, predictor)
    )
    stored = lab.column("SELECT row_count FROM indb.clusters ORDER BY cluster")
    assert stored == predictor.sizes == np.bincount(unit.astype(int) - 1, minlength=24).tolist()


@pytest.mark.parametrize(
    ("grid", "along"), [("5x10", "map_column, map_row"), ("10x5", "map_row, map_column")]
)
def test_a_rectangle_is_laid_flat_with_its_long_side_along_the_grids(lab, grid, along):
    model = som(lab, RECTANGLE.format(1000), grid=grid, scale="none")
    values = matrix(lab, f"a, b, {along}").T
    assert all(abs(spearmanr(values[k], values[k + 2]).statistic) > 0.95 for k in (0, 1))
    assert model.predictor.topographic_error < 0.02


def test_the_summary_says_how_much_of_each_column_the_map_shows(lab):
    rows = "SELECT i AS id, 0 AS g, u(i, 1) AS a, a + u(i, 2) / 9 AS b, u(i, 3) AS c, u(i, 4) < a AS d FROM range(500) r(i)"
    model = som(lab, rows, grid="1x4", scale="standard")
    shares = {}
    for name in "abcd":
        means = f"SELECT {name}::DOUBLE AS x, avg(x) OVER (PARTITION BY prediction) AS mean FROM scored"
        shares[name] = lab.value(f"SELECT var_pop(mean) / var_pop(x) FROM ({means})")
    assert ", ".join(
        f"{name} {shares[name]:.0%}" for name in sorted(shares, key=shares.get, reverse=True)
    ) in str(model)
    assert "Columns that matter" not in str(model) + model._repr_html_()


def test_a_line_of_units_follows_one_column_in_order(lab):
    som(lab, RECTANGLE.format(300), grid="1x8", features="a", exclude=None)
    steps = np.diff(lab.column("SELECT map_column FROM scored ORDER BY a"))
    assert abs(steps.sum()) == np.abs(steps).sum() == 7


@pytest.mark.sweep
def test_on_segment_both_errors_are_below_minisoms_with_a_wide_neighbourhood(lab):
    lab.public_table("t", "segment")
    predictor = som(lab, exclude="class", grid="10x10", scale="standard").predictor
    columns = ", ".join(f'"{each.name}"' for each in predictor.features)
    quantisation, topographic = errors(
        standardised(np.array(lab.rows(f"SELECT {columns} FROM t"))), predictor
    )
    assert quantisation < 1.39 and topographic < 0.025


@pytest.mark.sweep
def test_order_and_threads_change_nothing_and_the_sizes_count_all_rows(lab, monkeypatch):
    monkeypatch.setattr(fitting, "SAMPLE_VALUES", 20_000)
    first = som(lab, MIXED.format(3000), grid="5x5")
    lab.threads(2)
    second = som(lab, f"FROM ({MIXED.format(3000)}) ORDER BY u(id, 9)", grid="5x5")
    assert np.array(second.predictor.centres) == pytest.approx(np.array(first.predictor.centres), abs=1e-9)
    assert sum(first.predictor.sizes) == 3000 and "fitted to a sample" in str(first)


def test_rounding_errors_do_not_mirror_the_map():
    dense = np.vstack([np.ones(200), np.random.default_rng(0).normal(size=(2, 200)) * [[2], [1]]])
    maps = []
    for shift in range(6):
        points = Points(EncodedBatch(np.roll(dense, 31 * shift, axis=1), np.zeros((200, 0), np.int32), 0, {}))
        maps.append(fit_map(points, points, Grid(4, 4), np.random.default_rng(0)))
    assert np.ptp(maps, axis=0).max() < 1e-9


def test_a_count_weighs_as_repeated_rows_do(lab):
    rows = f"SELECT *, 1 + 9 * (a > 1.5)::INTEGER AS n FROM ({RECTANGLE.format(200)})"
    counted = som(lab, rows, grid="3x3", scale="standard", count="n").predictor
    repeated = som(lab, f"SELECT id, g, a, b FROM ({rows}), range(n)", grid="3x3", scale="standard").predictor
    assert np.array(counted.centres) == pytest.approx(np.array(repeated.centres), abs=1e-6)


def test_the_pictures_show_the_gaps_and_each_column(lab):
    model = som(lab, f'SELECT * RENAME (a AS "<i>a") FROM ({MIXED.format(600)})')
    maps = find_exhibit(UnitMaps, model.predictor.exhibits())
    distances, is_empty = np.array(maps.overview[0].shades), np.array(model.predictor.sizes) == 0
    assert distances[is_empty].mean() > 2 * distances[~is_empty].mean()
    [plane] = [each for each in maps.planes if each.title == "<i>a"]
    for unit, mean in lab.rows('SELECT prediction, avg("<i>a") FROM scored GROUP BY 1 HAVING count(*) > 9'):
        assert float(plane.labels[unit - 1]) == pytest.approx(mean, abs=8)
    page = model._repr_html_()
    assert page.count("<title>row ") == 100 * (2 + len(maps.planes))
    assert "&lt;i&gt;a" in page and "<i>a" not in page


@pytest.mark.parametrize(
    ("rows", "size"),
    [
        (RECTANGLE.format(30), "5 × 5 units"),
        (RECTANGLE.format(3), "2 × 2 units"),
        ("SELECT i AS id, 0 AS g, 'a' || i % 3 AS a, 'b' || i % 4 AS b FROM range(600) r(i)", "3 × 3 units"),
    ],
)
def test_few_different_rows_get_a_smaller_grid(lab, rows, size):
    assert som(lab, rows).predictor.size() == size


@pytest.mark.all_cases
@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({"grid": "ten"}, "as in --grid 10x10"),
        ({"grid": "1x1"}, "2 to 400 units"),
        ({"grid": "0x9"}, "2 to 400 units"),
        ({"grid": "30x30"}, "has 900"),
        ({"clusters": 4}, "does not apply to som, which takes --grid"),
        ({"algorithm": "kmeans", "grid": "3x3"}, "--grid does not apply to kmeans"),
    ],
)
def test_options_that_cannot_work_are_refused(lab, options, words):
    lab.table("t", RECTANGLE.format(20))
    with pytest.raises(UsageError, match=words):
        lab.db.cluster("t", **{"algorithm": "som"} | options)


def test_too_many_columns_for_the_grid_are_refused(lab):
    lab.table("t", f"SELECT {', '.join(f'u(i, {k}) AS x{k}' for k in range(26))} FROM range(50) r(i)")
    with pytest.raises(DataError, match="the limit for 400 units is 25"):
        lab.db.cluster("t", algorithm="som", grid="20x20")


def test_a_folded_map_says_so_and_one_of_a_single_unit_is_refused(lab):
    assert "The map is folded" in str(som(lab, RECTANGLE.format(400), features="a", exclude=None))
    with pytest.raises(DataError, match="differ too little"):
        som(lab, "SELECT i AS id, 0 AS g, 1e-150 * u(i, 1) AS a FROM range(50) r(i)", scale="none")


def test_a_stored_map_whose_grid_does_not_match_is_refused(lab):
    predictor = som(lab, RECTANGLE.format(50), grid="2x3").predictor
    stored = msgspec.to_builtins(predictor) | {"grid": {"rows": 3, "columns": 3}}
    with pytest.raises(msgspec.ValidationError, match="do not match the grid"):
        msgspec.convert(stored, type(predictor))


@pytest.mark.sweep
def test_the_command_line_fits_shows_and_reports_a_map(lab, tmp_path):
    lab.rows(f"COPY ({GROUPS.format(300)}) TO '{tmp_path / 't.csv'}'")
    options = ("--table", "t.csv", "--algorithm", "som", "--grid", "3x4", "--name", "m", "--json")
    assert json.loads(run_cli("cluster", *options, cwd=tmp_path).stdout)["size"] == "3 × 4 units"
    assert "Units that have rows" in run_cli("show", "m", cwd=tmp_path).stdout
    assert run_cli("report", "m", cwd=tmp_path).returncode == 0
    assert "Distance to the neighbouring units" in (tmp_path / "m_report.html").read_text()
