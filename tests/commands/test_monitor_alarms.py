"""What makes `monitor` fail, and what does not. All rows are synthetic."""

import json
import lzma

import duckdb
import pytest

import indb
from tests.benchmarks import alarm_rates
from tests.lab import ROOT

ROWS = """SELECT i AS id, DATE '2024-01-01' + (i % 91)::INTEGER AS day, ['north', 'south'][1 + i % 2] AS region,
    u(i, 1) + i % 2 AS x, floor(6 * u(i, 2)) / 10 AS rate, (u(i, 3) < x / 3)::INTEGER AS y,
    10 * x + 4 * u(i, 4) AS amount, ['a', 'b', 'c'][1 + floor(x + u(i, 5))::INTEGER] AS kind FROM range({}) r(i)"""
LOGISTIC = {"algorithm": "logistic", "features": "region,x,rate", "holdout": None}


def make_tables(lab, change="id AS id"):
    """Make the training table `t`, and a table `later` of new rows in which `change` replaces some columns."""
    lab.table("t", ROWS.format(3000))
    lab.table("later", f"SELECT * REPLACE ({change}) FROM ({ROWS.format('3000, 6000')})")


def fallen(found):
    return {(each.period, each.metric) for each in found.falls}


@pytest.mark.sweep
def test_a_short_simulation_has_few_false_alarms():
    failed = [alarm_rates.failed_runs(case, fits=1, draws=2) for case in alarm_rates.UNCHANGED.values()]
    assert len(failed) == 14 and sum(failed) <= 1


@pytest.mark.sweep
@pytest.mark.parametrize("name", alarm_rates.CHANGED)
def test_a_short_simulation_finds_each_change(name):
    assert alarm_rates.failed_runs(alarm_rates.CHANGED[name], fits=1, draws=2) == 2


def test_a_fall_comes_first_everywhere(lab, tmp_path):
    make_tables(lab, "if(month(day) = 3, (u(id, 3) < (2 - x) / 3)::INTEGER, y) AS y")
    lab.fit(**LOGISTIC)
    found = lab.db.monitor("m", "later", period="day", fail_above=0.25)
    assert found.exit_code == 3 and ("2024-03", "auc") in fallen(found)
    assert {each.period for each in found.falls} == {"2024-03"}
    sentence = f"In 2024-03, AUC fell from {lab.db.model('m').metrics['auc']:.3f} to 0.2"
    assert sentence in str(found).splitlines()[0] and sentence in found.document()["warnings"][0]
    assert set(lab.rows("SELECT period, metric FROM indb.quality_falls")) == fallen(found)
    lab.db.report("m", out=tmp_path / "m.html")
    page = (tmp_path / "m.html").read_text(encoding="utf-8")
    assert page.index("Do not rely on m@1") < page.index(sentence) < page.index("It relies most")


@pytest.mark.parametrize(
    ("change", "options", "metrics"),
    [
        ("(u(id, 3) < x / 2)::INTEGER AS y", {}, {"predicted_mean"}),
        ("(u(id, 3) < x / 2)::INTEGER AS y", {"holdout": 0}, {"predicted_mean"}),
        ("(u(id, 3) < x / 2)::INTEGER AS y", {"weight": "amount"}, {"predicted_mean"}),
        ("(u(id, 3) < x ** 4 / 10)::INTEGER AS y", {}, {"predicted_mean"}),
        ("y AS y", {"weight": "amount"}, set()),
        ("y AS y", {"priors": "0=0.9,1=0.1"}, set()),
        ("amount + 0.4 AS amount", {"target": "amount", "algorithm": "linear"}, {"predicted_mean", "mae"}),
        ("10 * x + 2 + 8 * (u(id, 4) - 0.5) AS amount", {"target": "amount", "algorithm": "linear"}, {"mae"}),
        ("10 * x + 2 + u(id, 4) - 0.5 AS amount", {"target": "amount", "algorithm": "linear"}, set()),
        ("if(id = 4000, 999999, amount) AS amount", {"target": "amount", "algorithm": "linear"}, set()),
        ("kind AS kind", {"target": "kind"}, set()),
        ("translate(kind, 'ac', 'ca') AS kind", {"target": "kind"}, {"auc", "accuracy"}),
    ],
)
def test_it_tells_what_has_become_worse(lab, change, options, metrics):
    make_tables(lab, change)
    lab.fit(**LOGISTIC | options)
    found = lab.db.monitor("m", "later", fail_above=0.25)
    assert ({each.metric for each in found.falls}, found.failed) == (metrics, bool(metrics))


AMOUNTS = """SELECT i AS id, u(i, 1) + u(i, 2) + {shift} AS x, 200 + 90 * x + 30 * u(i, 3) AS price,
    if(u(i, 4) < 0.03 * x, -600 * ln(u(i, 5)), 0) AS cost FROM range({span}) r(i)"""


def check_amounts(lab, target, now, shift=0):
    for name, span, value, moved in (("t", "5000", target, 0), ("later", "5000, 9000", now, shift)):
        lab.table(name, f"SELECT id, x, {value} AS y FROM ({AMOUNTS.format(shift=moved, span=span)})")
    lab.db.fit("t", name="m", target="y", algorithm="linear", features="x")
    return lab.db.monitor("m", "later")


@pytest.mark.parametrize(
    ("target", "now", "words"),
    [
        ("cost", "100 * cost", "Errors are worse"),
        ("cost", "0 * cost", "the target has changed"),
        ("price", "if(id % 200 = 0, 100, 1) * price", "Errors are worse"),
        ("price", "if(id % 200 = 0, 0.01, 1) * price", "Errors are worse"),
    ],
)
def test_a_collapse_that_few_rows_carry_is_a_fall(lab, target, now, words):
    assert words in check_amounts(lab, target, now).warnings[0]


@pytest.mark.parametrize(("target", "shift"), [("cost", 0.1), ("cost", -0.1), ("price", 2)])
def test_a_shifted_column_is_no_fall_while_the_relation_holds(lab, target, shift):
    found = check_amounts(lab, target, target, shift)
    assert found.falls == [] and "No fall in quality was detected" in str(found)


def test_one_slip_is_no_fall_but_the_worse_figure_is_named(lab):
    found = check_amounts(lab, "price", "if(id = 6000, 100, 1) * price")
    assert found.falls == [] and "as good" not in str(found)
    assert "Quality may have fallen: RMSE was 8." in str(found)


def test_a_change_too_slight_for_any_one_day_shows_in_all_together(lab):
    make_tables(lab, "(u(id, 3) < x / 2)::INTEGER AS y, if(id % 9 = 0, NULL, rate) AS rate")
    lab.fit(**LOGISTIC)
    found = lab.db.monitor("m", "later", period="day", every="day", where="id < 4000")
    assert fallen(found) == {("(all)", "predicted_mean")}
    assert "rate" in {each.feature for each in found.drift if each.verdict == "drifted"}


@pytest.mark.sweep
def test_segments_are_judged_only_together(lab, tmp_path):
    make_tables(lab)
    lab.fit(**LOGISTIC)
    found = lab.db.monitor("m", "later", period="region", fail_above=0)
    assert not found.failed and [each.period for each in found.quality] == ["north", "south", "(all)"]
    assert {(each.period, each.verdict) for each in found.drift} == {
        ("north", "segment"),
        ("south", "segment"),
        ("(all)", "stable"),
    }
    lab.rows("UPDATE later SET rate = rate + 0.3")
    assert lab.db.monitor("m", "later", period="region", fail_above=0.25).failed
    lab.db.report("m", out=tmp_path / "m.html")
    assert "(all segments together) found drift in rate" in (tmp_path / "m.html").read_text(encoding="utf-8")


def test_a_date_may_move_but_not_go_missing(lab):
    make_tables(lab, "day + 900 AS day")
    lab.fit("logistic", features="x,day", holdout=None)
    assert not lab.db.monitor("m", "later", fail_above=0).failed
    lab.rows("UPDATE later SET day = NULL WHERE id % 3 = 0")
    [day] = [each for each in lab.db.monitor("m", "later").drift if each.feature == "day"]
    assert (day.verdict, day.largest_change) == ("drifted", "NULL: 0.0% → 33.3%")


def test_rows_that_repeat_only_now_count_as_their_entities(lab):
    make_tables(lab)
    lab.fit(**LOGISTIC)
    lab.table(
        "joined", "SELECT * EXCLUDE (id, range), id AS customer_id FROM later, range(25) WHERE id < 3200"
    )
    assert not lab.db.monitor("m", "joined", fail_above=0).failed
    lab.rows("UPDATE joined SET rate = rate + 0.3")
    assert lab.db.monitor("m", "joined", fail_above=0.25).failed


def test_a_column_that_varies_within_entities_keeps_all_its_evidence(lab):
    """Each customer has 50 rows, which share their x. A slight shift in z is beyond chance, and one in x is not."""
    rows = """SELECT i // 50 AS customer_id, u(i // 50, 1) + {0} AS x, u(i, 2) + {0} AS z, u(i, 3) < z AS y
        FROM range({1}) r(i)"""
    lab.table("t", rows.format(0, 3000))
    lab.table("later", rows.format(0.08, "3000, 6000"))
    model = lab.db.fit("t", name="m", target="y", algorithm="logistic", group_by="customer_id")
    assert model.drift_reference.rows_per_entity == 50
    found = {each.feature: each.is_beyond_chance for each in lab.db.monitor("m", "later").drift}
    assert (found["z"], found["x"]) == (True, False)


def test_an_edge_that_lies_on_a_value_holds_for_4_byte_floats(lab, tmp_path):
    """Format 2 put edges there."""
    make_tables(lab, "rate::FLOAT AS rate")
    lab.fit(**LOGISTIC)
    stored = json.loads(lab.db.export("m", format="json"))
    [rate] = [each for each in stored["predictor"]["features"] if each["name"] == "rate"]
    rate["distribution"] |= {"edges": [0, 0.1, 0.2, 0.3, 0.4], "high": 0.5}
    (tmp_path / "m.json").write_text(json.dumps(stored), encoding="utf-8")
    lab.db.import_model(tmp_path / "m.json", name="old")
    assert max(each.psi for each in lab.db.monitor("old", "later").drift) < 0.05


@pytest.mark.sweep
@pytest.mark.parametrize("stored_format", [1, 2])
def test_models_of_earlier_formats_notice_a_shuffled_target(tmp_path, stored_format):
    path = tmp_path / "old.duckdb"
    path.write_bytes(
        lzma.decompress((ROOT / f"tests/catalog/released/format{stored_format}.duckdb.xz").read_bytes())
    )
    with duckdb.connect(str(path)) as connection:
        db, tasks = indb.connect(connection), set()
        for model in [db.model(each.name) for each in db.models()]:
            if not model.estimate or model.predictor.task.name in tasks or model.warnings:
                continue
            tasks.add(model.predictor.task.name)
            target, source = f'"{model.target_name}"', model.source
            connection.execute(
                f"""CREATE OR REPLACE TABLE shuffled AS SELECT t.* REPLACE (other AS {target}) FROM {source} t
                POSITIONAL JOIN (SELECT {target} AS other FROM {source} ORDER BY hash(rowid))"""
            )
            assert db.monitor(model, source).falls == []
            assert db.monitor(model, "shuffled").falls, model
    assert tasks == {"classification", "regression"}


@pytest.mark.parametrize("options", [{}, {"holdout": 0}])
def test_an_unknown_class_is_named_first(lab, options):
    make_tables(lab, "if(y = 0 AND id % 2 = 0, 7, y) AS y")
    lab.fit(**LOGISTIC | options)
    [share] = lab.column("SELECT avg((y = 7)::INTEGER) FROM later")
    found = lab.db.monitor("m", "later", fail_above=0.25)
    sentence = f"explains. {share:.1%} of the rows have a class that the model does not know, such as 7."
    assert found.failed and sentence in found.warnings[0]
    lab.table("slips", f"SELECT * REPLACE (if(id < 3002, 7, y) AS y) FROM ({ROWS.format('3000, 6000')})")
    assert not lab.db.monitor("m", "slips", fail_above=0.25).failed


@pytest.mark.sweep
@pytest.mark.parametrize(
    ("change", "period", "drifted"),
    [
        ("DATE '1970-01-01' AS day", None, "day"),
        ("DATE '1970-01-01' AS day", "day", "day"),
        ("if(id % 5 = 0, DATE '9999-12-31', day) AS day", "day", "day"),
        ("year % 100 AS year", None, "year"),
        ("sent_at * 1000 AS sent_at", None, "sent_at"),
        ("day - 2000 AS day, year - 5 AS year, sent_at - 100000000 AS sent_at, 1 AS month", None, None),
        ("day + 7000 AS day, year + 20 AS year, sent_at + 600000000 AS sent_at", "day", None),
        ("if(id < 3003, DATE '1970-01-01', day) AS day", "day", None),
    ],
)
def test_time_explains_only_plausible_dates(lab, change, period, drifted):
    clocks = "1995 + id % 26 AS year, epoch(day)::BIGINT + id % 7 AS sent_at, 10 + id % 3 AS month"
    rows = f"SELECT *, {clocks} FROM ({ROWS})"
    lab.table("t", rows.format(3000))
    lab.table("later", f"SELECT * REPLACE ({change}) FROM ({rows.format('3000, 6000')})")
    lab.db.fit("t", name="m", target="y", algorithm="cart", features="x,day,year,sent_at,month")
    found = lab.db.monitor("m", "later", period=period, fail_above=0.25)
    flagged = {each.feature: each.largest_change for each in found.drift if each.exceeds(0.1)}
    assert found.failed == bool(drifted) and flagged.keys() - {"(score)"} == {drifted} - {None}
    assert not drifted or flagged[drifted].startswith("implausibly")
