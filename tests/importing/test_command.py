"""What `import` makes of a table, what it refuses, and every later command on the result."""

import json
import pickle

import lightgbm
import numpy as np
import pytest
import xgboost
from sklearn.ensemble import RandomForestClassifier
from sklearn.impute import SimpleImputer
from sklearn.linear_model import LogisticRegression, PoissonRegressor
from sklearn.pipeline import make_pipeline

from indb import DataError, IndbError, UsageError
from tests.importing.libraries import (
    COLUMNS,
    TRAINING,
    assert_same,
    assert_same_as_estimator,
    awkward_rows,
    imported,
    prepared,
    store,
    with_categories,
)
from tests.lab import run_cli

SMALL = {"n_estimators": 6, "n_jobs": 1, "max_depth": 3}
PLAIN = ["x", "money", "count"]


def boosted(target=TRAINING.y, columns=PLAIN, **settings):
    return lightgbm.LGBMClassifier(**SMALL | settings, verbose=-1).fit(
        with_categories(TRAINING, columns), target
    )


@pytest.fixture
def file(tmp_path):
    boosted().booster_.save_model(tmp_path / "model.txt")
    return tmp_path / "model.txt"


def text_of(result):
    return " ".join(" ".join([section.title or "", *section.lines]) for section in result.sections())


def fitted_on_all_columns(kind):
    """Return a classifier, and a function that gives it rows as it takes them."""
    if kind == "lightgbm":  # enough splits that a small table is walked, and not written out
        return boosted(columns=COLUMNS, zero_as_missing=True, n_estimators=12, max_depth=5), with_categories
    last = {
        "xgboost": xgboost.XGBClassifier(**SMALL),
        "forest": RandomForestClassifier(**SMALL, random_state=0),
        "linear": LogisticRegression(),
    }[kind]
    return make_pipeline(prepared(), last).fit(TRAINING[COLUMNS], TRAINING.y), lambda rows: rows[COLUMNS]


def run_every_command(lab, tmp_path, kind):
    (model, given), db = fitted_on_all_columns(kind), lab.db
    rows = awkward_rows(infinite=kind == "lightgbm")
    expected = model.predict_proba(given(rows))[:, 1]
    imported(lab, model, "y")
    assert_same(lab, rows, expected, [0, 1])
    for source in (lab.scored_by_function("m", "new"), lab.native(db.export("m", table="new"))):
        assert np.allclose(lab.column(f"SELECT probability_1 FROM {source} ORDER BY id"), expected, 0, 1e-6)
    reasons = db.predict("m", "t", reasons=2, into="reasons").to_pandas().reason_1.dropna()
    assert set(reasons) <= set(COLUMNS) and len(set(reasons)) > 3
    db.promote("m@1")
    decided = db.decide("m", threshold="recall=0.95")
    assert decided.is_challenger and decided.origin
    assert 0.95 <= db.evaluate("m@2", "t").metrics["recall"] < 1
    assert decided.metrics["recall"] == pytest.approx(0.95, abs=0.02)  # cross-validated, so it may fall short
    assert "chosen for recall" in text_of(decided) and "test rows" not in text_of(decided)
    compared = db.compare("t", ["m@1", "m@2"])
    assert "they are not a test" in text_of(compared)
    assert "Nothing" in text_of(db.monitor("m", "t"))
    store(lab, "later", TRAINING.assign(x=TRAINING.x + 1.5))
    assert "x" in {each.feature for each in db.monitor("m", "later").drift if each.verdict == "drifted"}
    db.report("m", out=tmp_path / "m.html")
    page = (tmp_path / "m.html").read_text(encoding="utf-8")
    assert "was imported" in page and not any(
        words in page for words in ("held-out", "holdout", "Trained on")
    )
    (tmp_path / "m.json").write_text(db.export("m", format="json"), encoding="utf-8")
    db.import_model(tmp_path / "m.json", name="copy")
    assert db.model("copy").predictor == db.model("m").predictor


@pytest.mark.parametrize("kind", ["lightgbm", "xgboost", "forest", "linear"])
@pytest.mark.sweep
def test_every_later_command(lab, tmp_path, kind):
    run_every_command(lab, tmp_path, kind)


@pytest.mark.sweep
@pytest.mark.parametrize("kind", ["lightgbm", "linear"])
def test_every_later_command_on_postgres(postgres, tmp_path, kind):
    run_every_command(postgres, tmp_path, kind)


@pytest.mark.sweep
def test_on_spark(spark):
    (model, given), rows = fitted_on_all_columns("lightgbm"), awkward_rows(infinite=True)
    imported(spark, model, "y")
    assert_same_as_estimator(spark, model, rows, given(rows))


def test_its_figures_are_no_test_unless_the_rows_are_unseen(lab, file):
    model = imported(lab, file, "y")
    assert "600 rows that it may have trained on" in text_of(model) and "held" not in text_of(model)
    assert lab.column("SELECT DISTINCT method FROM indb.metrics") == ["reference rows"]
    lab.table("copied", "FROM t")
    assert "was imported with" in lab.db.evaluate("m", "copied").warning
    # Noise in a column spoils the model, though it stays better than guessing.
    lab.table("worse", "SELECT * REPLACE (if(u(id, 0) < 0.25, 1 - y, y) AS y) FROM t")
    assert not lab.db.monitor("m", "worse").falls
    assert "600 test rows" in text_of(imported(lab, file, "y", unseen=True))
    assert lab.db.evaluate("m", "t").warning is None and lab.db.monitor("m", "worse").falls


@pytest.mark.sweep
def test_a_regression_gets_intervals_only_from_unseen_rows(lab):
    model = make_pipeline(SimpleImputer(), PoissonRegressor()).fit(TRAINING[["x", "gaps"]], TRAINING.claims)
    imported(lab, model, "claims")
    with pytest.raises(DataError, match="interval needs"):
        lab.db.predict("m", "t", interval=0.9)
    imported(lab, model, "claims", unseen=True)
    scored = lab.db.predict("m", "t", interval=0.9).to_pandas()
    assert 0.85 < scored.claims.between(scored.prediction_low, scored.prediction_high).mean() < 0.97


@pytest.mark.parametrize("kind", ["boost", "forest", "linear"])
def test_labels_are_taken_in_sorted_order_unless_the_rows_speak_against_it(lab, kind):
    model = {"boost": lightgbm.LGBMClassifier(**SMALL, verbose=-1), "forest": RandomForestClassifier(**SMALL)}
    model = model.get(kind, LogisticRegression()).fit(TRAINING[["x", "count"]], TRAINING.y)
    rows = TRAINING.assign(
        sorted=np.where(TRAINING.y, "yes", "no"), turned=np.where(TRAINING.y, "bad", "good")
    )
    expected = model.predict_proba(rows[["x", "count"]])
    assert "0 is no, 1 is yes" in text_of(imported(lab, model, "sorted", rows, positive="no"))
    assert_same(lab, rows, expected, ["no", "yes"])
    with pytest.raises(DataError, match="sorted order"):
        imported(lab, model, "turned", rows)
    imported(lab, model, "turned", rows, classes="good,bad")
    assert_same(lab, rows, expected, ["good", "bad"])


@pytest.mark.sweep
def test_many_classes_in_another_order_or_absent_from_the_table(lab):
    order = ["low", "fair", "good", "best"]
    model = boosted(TRAINING.grade.map(order.index), n_estimators=3)
    with pytest.raises(DataError, match="sorted order"):
        imported(lab, model, "grade")
    with pytest.raises(DataError, match='has 4 classes, but "grade" has 3'):
        imported(lab, model, "grade", where="grade <> 'fair'")
    imported(lab, model, "grade", classes=order, where="grade <> 'fair'")
    assert_same(lab, TRAINING, model.predict_proba(TRAINING[PLAIN]), order)


@pytest.mark.sweep
def test_columns_that_a_fit_would_leave_out_or_read_otherwise(lab, file):
    rows = TRAINING.assign(x=np.nan, count=3, money=TRAINING.money.astype(str), y=TRAINING.y > 0)
    imported(lab, file, "y", rows)
    expected = boosted().predict_proba(TRAINING[PLAIN])
    assert_same(lab, TRAINING.assign(money=rows.money), expected, ["false", "true"])


@pytest.mark.all_cases
@pytest.mark.parametrize(
    ("select", "options", "message"),
    [
        ("* EXCLUDE (money)", {}, 'lacks "money"'),
        ("* REPLACE (colour AS money)", {}, 'reads "money" as a number'),
        ("* REPLACE (DATE '2020-01-01' + id::INTEGER AS money)", {}, 'reads "money" as a number'),
        ("*", {"target": "count"}, "cannot be its target"),
        ("*", {"target": "grade"}, "has 2 classes"),
        ("*", {"target": None}, "needs a table"),
        ("*", {"features": "x,money"}, "--features names 2"),
        ("*", {"features": ",".join(PLAIN[::-1])}, "in the model's order"),
        ("*", {"classes": "0,1,2"}, "--classes names 3"),
        ("*", {"levels": "colour=a,b"}, "does not read"),
    ],
)
@pytest.mark.sweep
def test_a_table_that_does_not_fit_is_refused(lab, file, select, options, message):
    store(lab, "t", TRAINING[:80])
    with pytest.raises(IndbError, match=message):
        lab.db.import_model(file, query=f"SELECT {select} FROM t", **{"target": "y"} | options)
    assert not lab.db.models()


def test_probabilities_that_class_weights_moved_are_pointed_out(lab):
    rows = TRAINING.assign(y=(TRAINING.y == 1) & (TRAINING.index % 3 == 0))
    store(lab, "t", rows)
    for class_weight in (None, "balanced"):
        model = lightgbm.LGBMClassifier(n_estimators=5, num_leaves=3, class_weight=class_weight, verbose=-1)
        imported = lab.db.import_model(model.fit(rows[PLAIN], rows.y), "t", target="y")
        assert ("Its mean probability of true" in str(imported)) == bool(class_weight)


class Trap:
    def __init__(self, path):
        self.path = path

    def __reduce__(self):
        return self.path.touch, ()


def test_a_pickle_is_never_opened_and_other_files_are_named(lab, tmp_path):
    store(lab, "t", TRAINING[:80])
    for content, message in [
        (pickle.dumps(Trap(tmp_path / "opened")), "is a pickle"),
        (json.dumps(boosted().booster_.dump_model()).encode(), "dump_model"),
        (b"a,b\n1,2\n", "not a model of LightGBM or XGBoost"),
    ]:
        (tmp_path / "model.txt").write_bytes(content)
        with pytest.raises(IndbError, match=message):
            lab.db.import_model(tmp_path / "model.txt", "t", target="y")
    assert not (tmp_path / "opened").exists()
    with pytest.raises(DataError, match="not fitted"):
        lab.db.import_model(LogisticRegression(), "t", target="y")
    with pytest.raises(UsageError, match="does not train lightgbm"):
        lab.fit("lightgbm")


@pytest.mark.sweep
@pytest.mark.parametrize("suffix", ["txt", "json", "ubj"])
def test_a_damaged_file_is_refused_or_read_but_never_crashes(lab, tmp_path, suffix):
    path, random = tmp_path / f"model.{suffix}", np.random.default_rng(0)
    model = xgboost.XGBClassifier(n_estimators=2, max_depth=2, n_jobs=1).fit(TRAINING[PLAIN], TRAINING.y)
    (boosted(n_estimators=2).booster_ if suffix == "txt" else model).save_model(path)
    whole, refused = path.read_bytes().partition(b"\nfeature_importances")[0], 0
    store(lab, "t", TRAINING[[*PLAIN, "y"]][:50])
    for start in random.integers(0, len(whole), 12):
        path.write_bytes(whole[:start] + bytes([random.choice(list(b"9- \xff"))]) + whole[start + 3 :])
        try:
            lab.db.import_model(path, "t", target="y")
        except IndbError:
            refused += 1
    assert refused


def test_create_model_imports_a_file(lab, file):
    store(lab, "t", TRAINING)
    statement = f"CREATE MODEL IF NOT EXISTS m OPTIONS (file = '{file}', target = 'y') AS SELECT * FROM t"
    lab.db.sql(f"{statement}; {statement}; {statement.replace('IF NOT EXISTS', '')}")
    assert [(each.reference, each.algorithm) for each in lab.db.models()] == [
        ("m@1", "lightgbm"),
        ("m@2", "lightgbm"),
    ]


@pytest.mark.sweep
def test_the_program_imports_a_file_against_a_csv(tmp_path, file):
    TRAINING.to_csv(tmp_path / "loans.csv", index=False)
    done = run_cli("import", file.name, "--table", "loans.csv", "--target", "y", cwd=tmp_path)
    assert "loans_lightgbm@1" in done.stdout and "the LightGBM model in model.txt" in done.stdout, done.stderr


@pytest.mark.sweep
def test_it_is_recalibrated_on_later_rows_but_not_on_its_reference(lab, file):
    imported(lab, file, "y", where="id < 300")
    with pytest.raises(DataError, match="may have been trained on"):
        lab.db.decide("m", table="t", recalibrate=True)
    recalibrated = lab.db.decide("m", table="t", recalibrate=True, where="id >= 300")
    assert recalibrated.is_estimate_a_test and "not a test" not in text_of(recalibrated)


@pytest.mark.sweep
@pytest.mark.parametrize("kind", ["boost", "linear"])
@pytest.mark.parametrize("target", ["grade", "claims"])
def test_effects_add_up_to_the_librarys_own_margin(lab, kind, target):
    if kind == "linear":
        model = LogisticRegression() if target == "grade" else PoissonRegressor()
    else:
        model = (
            lightgbm.LGBMClassifier() if target == "grade" else lightgbm.LGBMRegressor(objective="poisson")
        )
        model.set_params(**SMALL, verbose=-1)
    model, given = make_pipeline(prepared(), model), TRAINING[COLUMNS]
    imported(lab, model.fit(given, TRAINING[target]), target)
    effects = lab.db.predict("m", "t", explain=True).to_pandas().sort_values("id").filter(like="effect_")
    if target == "claims":
        expected = np.log(model.predict(given))
    else:
        margins = model.decision_function(given) if kind == "linear" else model.predict(given, raw_score=True)
        expected = margins.max(axis=1)  # a multinomial regression's margins already add up to 0
    assert np.allclose(effects.sum(axis=1), expected, rtol=0, atol=1e-6)


def test_codes_with_decimals_are_refused(lab):
    model = lightgbm.LGBMClassifier(**SMALL, verbose=-1, min_data_per_group=5)
    model.fit(TRAINING[["x", "count"]], TRAINING.y, categorical_feature=["count"])
    with pytest.raises(DataError, match=r"whole codes of a category, but it holds 0\.5"):
        imported(lab, model, "y", TRAINING.assign(count=TRAINING["count"] / 2))


@pytest.mark.parametrize("weights", [{0: 1, 1: 6}, None], ids=["weighted", "plain"])
def test_new_class_rates_hold_whatever_weights_it_was_trained_with(lab, weights):
    columns = ["x", "single", "count"]
    model = LogisticRegression(class_weight=weights).fit(TRAINING[columns], TRAINING.y)
    imported(lab, model, "y")
    assert ("probabilities are off" in text_of(lab.db.monitor("m", "t"))) == bool(weights)
    population = np.where(TRAINING.y, 0.05 / TRAINING.y.mean(), 0.95 / (1 - TRAINING.y.mean()))
    for _ in range(2):  # the second time starts from the first's rates
        decided = lab.db.decide("m", priors="1=0.05")
        found = lab.db.predict("m", "t", replace=True).to_pandas().sort_values("id").probability_1
        assert np.average(found, weights=population) == pytest.approx(0.05, rel=0.1)
        assert lab.column("SELECT probability_1 FROM indb.holdout_m ORDER BY id") == pytest.approx(
            list(found)
        )
    assert [note for note in decided.notes if "It is m@" in note] == [
        "It is m@2 with probabilities for other class rates."
    ]
