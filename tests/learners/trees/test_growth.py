"""The planner against scikit-learn, and its shortcuts against its plain way."""

import numpy as np
import pytest
from scipy import stats
from sklearn.tree import DecisionTreeClassifier, DecisionTreeRegressor

import indb
from indb import DataError, UsageError
from indb.engines import work as work_tables
from indb.engines.duckdb import work as duckdb_work
from indb.learners.trees import single
from indb.learners.trees.significance import log_bonferroni, log_p_chi_square, log_p_f_test
from indb.methods.counting import sql_counter as work
from indb.methods.growth import planner
from tests.learners.linear.fitted import column_arrays, predictions

SCORE = "sin(6 * u(i, 1)) + 2 * u(i, 2) * u(i, 3) + u(i, 4)"
NUMBERS = """SELECT i AS id, u(i, 1)::FLOAT AS a, if(i % 7 = 0, NULL, u(i, 2))::FLOAT AS b, floor(9 * u(i, 3)) AS c,
    0.5 + u(i, 5) AS w, {} AS y FROM range({}) r(i)"""
MIXED = f"""SELECT i AS id, exp(9 * u(i, 1)) AS a, if(i % 7 = 0, NULL, u(i, 2)) AS b, 'c' || floor(9 * u(i, 3)) AS c,
    floor({SCORE})::INTEGER AS y FROM range({{}}) r(i)"""


def shape(model):
    return [(n.feature, n.thresholds, n.routes, n.missing, round(n.rows, 6)) for n in model.predictor.tree]


@pytest.mark.parametrize("criterion", ["gini", "entropy", "variance"])
def test_the_tree_is_scikit_learns(lab, criterion):
    classifies = criterion != "variance"
    lab.table("t", NUMBERS.format(f"floor({SCORE})::INTEGER" if classifies else SCORE, 1500))
    x, y = column_arrays(lab, "a, b, c, w")
    lab.fit("cart", criterion=criterion, max_depth=4, min_leaf=20, prune="none", weight="w")
    if classifies:
        theirs = DecisionTreeClassifier(criterion=criterion, max_depth=4, min_samples_leaf=20)
        expected = theirs.fit(x[:, :3], y, x[:, 3].copy()).predict_proba(x[:, :3]).max(axis=1)
    else:
        expected = (
            DecisionTreeRegressor(max_depth=4, min_samples_leaf=20)
            .fit(x[:, :3], y, x[:, 3].copy())
            .predict(x[:, :3])
        )
    assert predictions(lab, "probability" if classifies else "prediction") == pytest.approx(expected)


@pytest.mark.parametrize("algorithm", ["cart", "c45", "chaid"])
@pytest.mark.parametrize(
    ("module", "name", "value"),
    [
        (planner, "LARGE_TABLE", 10),
        (planner, "NUMBERS_PER_QUERY", 4_000),
        (duckdb_work, "BRANCHES_FROM_ROWS", 10),
        (duckdb_work, "VALUES_FOR_A_THREAD", 10),
        (work_tables, "GRID_FROM_ROWS", 10),
    ],
    ids=["subtraction", "several queries", "a branch for each column", "several cross joins", "the grid"],
)
def test_the_ways_for_large_tables_grow_the_same_tree(lab, monkeypatch, algorithm, module, name, value):
    lab.table("t", MIXED.format(10_500))
    expected = shape(lab.fit(algorithm, max_depth=4))
    monkeypatch.setattr(module, name, value)
    assert shape(lab.fit(algorithm, max_depth=4)) == expected


@pytest.mark.sweep
@pytest.mark.parametrize("source", ["t", "repeated"])
@pytest.mark.parametrize(
    "options",
    [
        {"algorithm": "cart"},
        {"algorithm": "boost", "trees": 3, "sql_only": True},
        {"algorithm": "forest", "trees": 3, "sql_only": True},
    ],
    ids=lambda options: options["algorithm"],
)
def test_a_wide_table_is_binned_and_counted_in_parts_alike(lab, monkeypatch, source, options):
    numbers = ", ".join(f"CASE WHEN u(i, {k + 20}) > 0.1 THEN u(i, {k}) END AS x{k}" for k in range(7))
    rows = f"SELECT 'c' || i % 5 AS c, {numbers}, u(i, 0) + u(i, 3) * u(i, 6) > u(i, 9) + i % 5 / 9 AS y"
    lab.table("t", f"{rows} FROM range(2000) r(i)")
    lab.view("repeated", "FROM t UNION ALL FROM t")

    def scores():
        lab.db.fit(source, name="m", max_depth=4, **options)
        lab.db.predict("m", "t", replace=True)
        return lab.column("SELECT probability_true FROM m_predictions ORDER BY ALL")

    expected = scores()
    monkeypatch.setattr(work_tables, "GRID_FROM_ROWS", 10)
    monkeypatch.setattr(duckdb_work, "COLUMNS_IN_A_CHAIN", 3)
    monkeypatch.setattr(duckdb_work, "BRANCHES_FROM_ROWS", 10)
    monkeypatch.setattr(duckdb_work, "BRANCHES_IN_A_QUERY", 3)
    assert len(set(expected)) > 5 and scores() == pytest.approx(expected)


@pytest.mark.sweep
@pytest.mark.parametrize("subtracts", [False, True])
def test_a_level_with_gaps_among_its_nodes_is_counted_alike(lab, monkeypatch, subtracts):
    lab.table("t", MIXED.format(3_000))
    monkeypatch.setattr(work, "RENUMBERED_BELOW", 0)
    expected = shape(lab.fit("cart", prune="none"))
    monkeypatch.setattr(work, "RENUMBERED_BELOW", 1)
    monkeypatch.setattr(duckdb_work, "BRANCHES_FROM_ROWS", 1_000)
    monkeypatch.setattr(planner, "LARGE_TABLE", 10 if subtracts else 10_000)
    assert shape(lab.fit("cart", prune="none")) == expected


def test_a_level_is_one_counting_query(lab):
    lab.table("t", MIXED.format(2_000))
    counts = []
    for depth in (3, 5):
        statements = []
        indb.connect(lab.connection, show_sql=statements.append).fit(
            "t", max_depth=depth, prune="none", holdout=0
        )
        counts.append(sum("GROUP BY" in statement for statement in statements))
    assert counts[1] - counts[0] == 2


@pytest.mark.parametrize(
    "limits", [(10_000, 100_000), (10, 100_000), (10, 10)], ids=["folds", "second tree", "slice"]
)
def test_pruning_removes_what_fits_noise(lab, monkeypatch, limits):
    monkeypatch.setattr(single, "CROSS_VALIDATE_UP_TO", limits[0])
    monkeypatch.setattr(single, "SECOND_TREE_UP_TO", limits[1])
    lab.table(
        "t", "SELECT u(i, 1) AS x, u(i, 2) AS noise, (x > 0.4) <> (u(i, 3) < 0.15) AS y FROM range(2000) r(i)"
    )
    model = lab.fit("cart")
    assert model.predictor.size() == "2 leaves"
    assert model.predictor.tree[0].thresholds == [pytest.approx(0.4, abs=0.01)]
    assert model.predictor.tree[0].rows == 2000


@pytest.mark.parametrize("prune", ["cost-complexity", "pessimistic", "reduced-error"])
@pytest.mark.parametrize("criterion", ["gini", "entropy", "gain-ratio", "error", "chi-square"])
def test_criteria_and_pruners_combine(lab, criterion, prune):
    noise = ", ".join(f"u(i, {k}) AS noise{k}" for k in range(10, 30))
    lab.table("t", f"SELECT u(i, 1) AS x, {noise}, (x > 0.4) <> (u(i, 3) < 0.15) AS y FROM range(700) r(i)")
    # Splits chosen by their errors all save some, which only a strict limit outweighs.
    strict = {"confidence": 0.01} if (criterion, prune) == ("error", "pessimistic") else {}
    full = lab.fit("cart", criterion=criterion, prune="none", max_depth=6, holdout=0.3)
    pruned = lab.fit("cart", criterion=criterion, prune=prune, max_depth=6, holdout=0.3, **strict)
    assert len(pruned.predictor.tree) < len(full.predictor.tree)
    assert pruned.metrics["accuracy"] > 0.75


def test_growth_stops_where_it_is_told(lab):
    lab.table("t", MIXED.format(1_000))
    tree = lab.fit("cart", prune="none", min_leaf=15, min_split=60, max_depth=5).predictor.tree
    assert min(node.rows for node in tree) >= 15 and min(node.rows for node in tree if node.children) >= 60
    assert lab.value("SELECT max(depth) FROM indb.nodes") == 5
    tree = lab.fit("cart", prune="none", min_gain=0.02).predictor.tree
    impurity = 1000 * (1 - sum(share**2 for share in tree[0].observed))
    assert min(node.gain for node in tree if node.children) >= 0.02 * impurity


def test_null_goes_where_it_learned_to(lab):
    for side in ("<", ">="):
        lab.table(
            "t", f"SELECT if(i % 5 = 0, NULL, i % 7) AS x, x IS NULL OR x {side} 2 AS y FROM range(350) r(i)"
        )
        assert lab.fit("cart").predictor.size() == "2 leaves"
        assert lab.value("SELECT bool_and(prediction = y) FROM indb.predict_m('t')")


def test_c45_shares_a_row_with_null_among_the_branches(lab):
    lab.table("t", "SELECT if(i % 4 = 0, 'a', 'b') AS x, x = 'a' AS y FROM range(100) r(i)")
    lab.fit("c45")
    lab.table("fresh", "SELECT NULL::VARCHAR AS x")
    heaviest = lab.value("SELECT node FROM indb.nodes WHERE condition = 'x = b'")
    assert lab.rows("SELECT probability_true, node FROM indb.predict_m('fresh')") == [(0.25, heaviest)]


def test_a_tie_goes_to_the_first_column(lab):
    lab.table("t", "SELECT i % 2 AS b, i % 2 AS a, i % 2 = 0 AS y FROM range(100) r(i)")
    assert lab.fit("cart").ranked_importance() == {"b": 1, "a": 0}


def test_what_does_not_apply_is_refused(lab):
    lab.table("t", NUMBERS.format(SCORE, 50))
    for options in (
        {"criterion": "gini"},
        {"prune": "pessimistic"},
        {"prune": "none", "cp": 0.1},
        {"kernel": "rbf"},
    ):
        with pytest.raises(UsageError):
            lab.fit("cart", **options)
    with pytest.raises(DataError, match="predicts classes"):
        lab.fit("c45")


def test_p_values_stay_apart_where_they_would_underflow():
    statistic, freedom = np.array([3.0, 900.0, 2e3, 1e6, 2e6]), np.array([2, 5, 2, 2, 2])
    assert log_p_chi_square(statistic, freedom) == pytest.approx(
        [-1.5, stats.chi2.logsf(900, 5), -1e3, -5e5, -1e6], rel=1e-6
    )
    # With three groups the F test has a closed form.
    rows, left = np.array([50.0, 5e6]), np.array([0.8, 0.9])
    assert log_p_f_test(1 - left, left, np.array([3, 3]), rows) == pytest.approx(
        (rows - 3) / 2 * np.log(left), rel=1e-5
    )


def test_the_bonferroni_multipliers_are_kasss():
    found = [np.exp(log_bonferroni(5, 3, *kind)) for kind in ((False, False), (True, False), (True, True))]
    assert found == pytest.approx([25, 6, 12])


def test_chaid_lets_null_join_any_group(lab):
    lab.table(
        "t",
        "SELECT nullif(i % 4, 0) AS x, 10 * (coalesce(x, 2) = 2)::INTEGER + u(i, 1) AS y FROM range(800) r(i)",
    )
    lab.fit("chaid", max_depth=1)
    assert lab.column("SELECT condition FROM indb.nodes WHERE depth = 1 ORDER BY node") == [
        "x <= 1.5",
        "1.5 < x <= 2.5 or NULL",
        "x > 2.5",
    ]
