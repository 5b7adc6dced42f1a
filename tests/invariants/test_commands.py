"""Every command that reads a table finds the same in it with and without a blemish that should not matter."""

import pytest

from indb import Database
from indb.api.keywords import QUERY, REQUESTS, options_of

# Synthetic customers of two segments, one young and one old. Twelve of them are outliers.
CLEAN = """SELECT i AS id, i % 2 = 0 AS is_young, if(is_young, 25, 60) + 6 * (u(i, 1) + u(i, 2)) + if(i % 100 = 7, 90, 0) AS age,
    if(is_young, 200, 900) + 150 * (u(i, 3) + u(i, 4)) AS spend, u(i, 5) AS usage,
    if(u(i, 6) < if(is_young, 0.8, 0.2), 'app', 'shop') AS channel,
    (u(i, 7) < 0.05 + 0.5 * usage + 0.3 * is_young::INTEGER)::INTEGER AS y FROM range(1200) r(i)"""
BLEMISHES = {
    "slip": "* REPLACE (if(id = 10, 999999, usage) AS usage)",
    "null_row": "id, y, if(id = 10, NULL, COLUMNS(* EXCLUDE (id, y)))",
    "other_units": "* REPLACE (spend / 1e6 AS spend, age * 365 AS age)",
    "four_byte_floats": "* REPLACE (spend::FLOAT AS spend, usage::FLOAT AS usage)",
    "identifiers": "*, md5(id::VARCHAR) AS token, md5((-id)::VARCHAR)::UUID AS guid, 'C' || 70000 + id AS ref",
}


def scored(lab, column):
    """The rows with an id other than 10, which a blemish may have changed."""
    lab.db.predict("m", "t", into="scored", replace=True)
    return lab.column(f"SELECT {column} FROM scored WHERE id <> 10 ORDER BY id")


def found_by_fit(lab):
    model = lab.fit("logistic", holdout=None, replace=True)
    return [model.metrics["auc"], len(model.predictor.features), len(model.warnings)]


def found_by_predict(lab):
    lab.fit("logistic", replace=True)
    return scored(lab, "probability_1")


def found_by_evaluate(lab):
    lab.fit("logistic", holdout=None, replace=True)
    return [lab.db.evaluate("m", "t").evaluation.metrics[name] for name in ("auc", "brier")]


def found_by_decide(lab):
    lab.fit("logistic", holdout=None, replace=True)
    return [lab.db.decide("m", table="t", threshold="recall=0.9").predictor.rule.threshold]


def found_by_import_model(lab):
    from sklearn.tree import DecisionTreeClassifier

    rows = lab.db.sql("SELECT age, spend, usage, y FROM t").to_pandas()
    tree = DecisionTreeClassifier(max_depth=2, random_state=0).fit(rows.drop(columns="y"), rows["y"])
    return [lab.db.import_model(tree, "t", target="y", name="m", replace=True).metrics["auc"]]


def found_by_validate(lab):
    return [lab.db.validate("t", folds=3, target="y", algorithm="logistic").evaluation.metrics["auc"]]


def found_by_compare(lab):
    lab.db.compare("t", target="y", algorithms="logistic,svm", folds=3)
    latest = "run = (SELECT max(run) FROM indb.comparisons)"
    return lab.column(f"SELECT value FROM indb.comparisons WHERE {latest} ORDER BY subject")


def found_by_rank(lab):
    return [
        relevance
        for _, relevance in sorted((c.column, c.relevance) for c in lab.db.rank("t", target="y").columns)
    ]


def found_by_monitor(lab):
    lab.fit("logistic", holdout=None, replace=True)
    lab.table("later", "FROM t WHERE id % 3 = 1")
    return [lab.db.monitor("m", "later", fail_above=0.1).exit_code]


def found_by_cluster(lab):
    lab.db.cluster("t", name="m", exclude="y", replace=True)
    clusters = scored(lab, "prediction")
    return [sum(each == clusters[0] for each in clusters) / len(clusters)]


def found_by_outliers(lab):
    lab.db.outliers("t", name="m", exclude="y", share=0.02, replace=True)
    scores = scored(lab, "score")
    cutoff = sorted(scores)[-40]
    return [lab.value("SELECT avg((score >= ?)::INTEGER) FROM scored WHERE id % 100 = 7", cutoff)]


def found_by_associate(lab):
    model = lab.db.associate("t", name="m", exclude="y", replace=True)
    rules = f"FROM indb.associations WHERE version = {model.version}"
    assert not lab.rows(f"{rules} AND regexp_matches(rule, 'token|guid|ref')")
    return [lab.value(f"SELECT max(lift) / 10 {rules}")]


def found_by_sequences(lab):
    events = "SELECT *, id - id % 4 AS visit FROM t"
    model = lab.db.sequences(
        query=events, entity="visit", order_by="age", item="channel", name="m", replace=True
    )
    rule = model.predictor.measured()[0]
    assert rule.rule == "after app comes shop"
    return [rule.confidence]


def found_by_links(lab):
    edges = "SELECT *, id % 20 AS branch FROM t"
    result = lab.db.links(query=edges, source="branch", destination="channel", weight="spend", replace=True)
    return [each.pagerank for each in result.central_nodes]


FINDINGS = {
    name.removeprefix("found_by_"): function
    for name, function in globals().items()
    if name.startswith("found_by_")
}
READ_TABLES = {name for name in vars(Database) if name in REQUESTS and QUERY in options_of(name)}
# These only write out a stored model, and the figures that `evaluate` would give.
ONLY_PRESENT = {"export", "report"}


@pytest.mark.sweep
@pytest.mark.parametrize("command", sorted(READ_TABLES - ONLY_PRESENT))
def test_a_blemish_hardly_changes_what_a_command_finds(lab, command):
    assert command in FINDINGS, f"Say what {command} finds, in a function found_by_{command}."
    for table in ("clean", "t"):
        lab.table(table, f"SELECT * EXCLUDE (is_young) FROM ({CLEAN})")
    expected = FINDINGS[command](lab)
    for name, columns in BLEMISHES.items():
        lab.table("t", f"SELECT {columns} FROM clean")
        assert FINDINGS[command](lab) == pytest.approx(expected, abs=0.02), name
