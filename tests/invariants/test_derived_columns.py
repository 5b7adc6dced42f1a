"""A file and a line in the table of kinds give a derived column every algorithm, command and invariant."""

import json
from dataclasses import replace

import pytest

from indb import DataError
from indb.derived.kinds import DERIVED_KINDS, DerivedKind
from indb.sqlgen import expr as q
from tests.derived import toy_kind
from tests.invariants import test_by_group, test_evaluation, test_monitoring, test_rules, test_values

TOY = DerivedKind(toy_kind.first_column, "tests.derived.toy_kind:fit_hinges", "tests.derived.toy_kind:Hinges")

# Every note differs, so the table has no usable column of its own. Only a note's length tells the target.
NOTES = (
    "SELECT repeat('ab', (5 + 40 * u(i, 1))::INTEGER) || i AS note, u(i, 1) AS length FROM range(600) r(i)"
)


@pytest.fixture(autouse=True)
def toy(monkeypatch):
    monkeypatch.setitem(DERIVED_KINDS, "hinges", TOY)


def fit_notes(subject, **options):
    subject.lab.table("t", f"SELECT note, {subject.target('length > 0.5')} AS y FROM ({NOTES})")
    return subject.fit(**options)


def test_every_algorithm_learns_from_it_and_names_its_source(subject):
    model = fit_notes(subject, holdout=0.25)
    assert [each.is_derived for each in model.predictor.features] == [True, True] and not model.left_out
    assert "Added note, as a toy." in model.notes and set(model.ranked_importance()) <= {"note"}
    assert subject.lab.db.model("m") == model and [each.name for each in model.predictor.inputs()] == ["note"]
    subject.predict()
    assert subject.share_right() > 0.85


@pytest.fixture
def notes(lab):
    lab.table("t", f"SELECT note, 10 * length AS y FROM ({NOTES})")
    return lab.fit("linear", holdout=0.25)


def test_reasons_add_up_under_the_source_column(lab, notes):
    lab.db.predict("m", "t", into="scored", reasons=2, interval=0.9)
    rows = lab.rows(
        "SELECT note, reason_1, reason_1_value, reason_2, prediction - reason_1_effect FROM scored"
    )
    assert all(row[1:4] == ("note", row[0], None) for row in rows)
    assert [row[4] for row in rows] == pytest.approx([notes.predictor.baseline[0]] * 600, abs=0.01)


def test_every_way_of_scoring_agrees_though_a_column_has_the_derived_name(lab, notes, tmp_path):
    clash = notes.predictor.features[0].name[:63].replace('"', '""')
    lab.table("later", f'SELECT note, 1e6 AS "{clash}" FROM ({NOTES})')
    lab.db.predict("m", "t", into="scored")
    (tmp_path / "m.json").write_text(lab.db.export("m", format="json"), encoding="utf-8")
    assert lab.db.import_model(tmp_path / "m.json", name="again").needs == ["note"]
    expected = lab.column("SELECT prediction FROM scored ORDER BY 1")
    for source in (lab.native(lab.db.export("m", table="later")), lab.scored_by_function("again", "later")):
        assert lab.column(f"SELECT prediction FROM {source} ORDER BY 1") == pytest.approx(expected)
    assert "LEN(" in lab.db.export("m", dialect="snowflake").replace("LENGTH", "LEN")


def test_a_stored_model_must_define_its_derived_columns(lab, notes, tmp_path):
    document = json.loads(lab.db.export("m", format="json"))
    for change, cause in (({"kind": "other"}, "no kind of derived"), ({"names": ["a", "b"]}, "do not match")):
        predictor = document["predictor"]
        damaged = predictor | {"derivations": [predictor["derivations"][0] | change]}
        (tmp_path / "m.json").write_text(json.dumps(document | {"predictor": damaged}), encoding="utf-8")
        with pytest.raises(DataError, match=cause):
            lab.db.import_model(tmp_path / "m.json", name="again")


def test_monitor_and_the_input_check_watch_it(lab, notes):
    lab.table("later", f"SELECT repeat(note, 30) AS note FROM ({NOTES})")
    assert lab.db.monitor("m", "t", fail_above=0.1).exit_code == 0
    assert lab.db.monitor("m", "later", fail_above=0.1).exit_code != 0
    assert notes.predictor.features[0].name in lab.column("SELECT feature FROM indb.drift WHERE psi > 1")
    with pytest.raises(DataError, match="whose values here are unlike those in training"):
        lab.db.predict("m", "later", into="scored")


def test_show_and_the_report_describe_it(lab, notes, tmp_path):
    assert any("The hinge is at" in line for each in lab.db.show("m").sections() for line in each.lines)
    lab.db.report("m", out=tmp_path / "m.html", table="t")
    assert "The hinge is at" in (tmp_path / "m.html").read_text(encoding="utf-8")


def test_commands_without_a_target_and_rank_get_it(lab):
    lab.table("t", f"SELECT note, length > 0.5 AS y FROM ({NOTES})")
    assert [each.relevance > 0.8 for each in lab.db.rank("t", target="y").columns] == [True, True]
    for command in (lab.db.cluster, lab.db.outliers):
        command("t", name="m", exclude="y", replace=True)
        lab.db.predict("m", "t", into="scored", reasons=1, replace=True)
        assert set(lab.column("SELECT reason_1 FROM scored")) - {None} == {"note"}


@pytest.mark.parametrize(
    "options", [{"tune": True}, {"resample": "under"}, {"threshold": "f1"}, {"by": "half"}]
)
def test_every_step_of_a_fit_reads_it(lab, options):
    lab.table("t", f"SELECT note, length(note) % 2 AS half, length > 0.7 AS y FROM ({NOTES})")
    assert lab.fit("logistic", holdout=0.25, **options).metrics["auc"] > 0.95


def test_a_table_larger_than_its_sample_gets_the_training_values(lab, monkeypatch):
    def negated_in_training(given):
        [fitted] = fit_hinges(given)
        return [
            replace(
                fitted,
                training_values=lambda steps: [
                    q.sub(0.0, each) for each in fitted.derivation.values(steps, [0, 1])
                ],
            )
        ]

    fit_hinges = toy_kind.fit_hinges
    monkeypatch.setattr(toy_kind, "fit_hinges", negated_in_training)
    lab.fit(
        "linear",
        rows="SELECT repeat('a', 10 + i % 21) AS note, 10e0 + i % 21 AS y FROM range(63000) r(i)",
        task="regression",
        exclude="note",
    )
    lab.db.predict("m", "t", into="scored", allow_unusable=True)
    assert lab.value("SELECT max(abs(prediction - (40 - y))) FROM scored") < 0.1


@pytest.mark.sweep
@pytest.mark.parametrize(
    "invariant",
    [
        test_rules.test_every_way_of_scoring_gives_the_same,
        test_rules.test_the_stored_model_is_the_one_that_was_fitted,
        test_rules.test_only_training_rows_are_learned_from,
        test_rules.test_weights_are_relative,
        test_rules.test_the_users_tables_and_settings_are_untouched,
        test_values.test_null_features_keep_their_rows,
        test_values.test_nan_and_infinity_are_missing_in_training,
        test_values.test_values_never_seen_in_training_get_a_prediction,
        test_values.test_a_missing_or_retyped_column_is_named,
        test_evaluation.test_it_can_be_compared,
        test_by_group.test_groups_that_differ_keep_their_own_models_whatever_their_weights,
        test_monitoring.test_later_dates_are_no_drift_though_the_model_reads_them,
    ],
)
def test_the_invariants_hold_with_it(subject, invariant):
    invariant(subject)


def test_a_part_of_auto_that_keeps_its_fit_to_a_fold_shares_the_blends_columns(lab, notes):
    model = lab.fit("auto", learners="linear", time_limit=1e-9, replace=True)
    assert any("Time ran out" in note for note in model.notes) and lab.db.model("m") == model
    assert [len(each.derivations) for each in model.predictor.members()] == [1, 0]
    assert lab.db.evaluate("m", "t").evaluation.metrics["r2"] > 0.95
