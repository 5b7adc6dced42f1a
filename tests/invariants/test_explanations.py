"""The base and the effects that `--explain` gives add up to the model's score, and the reasons are the largest of them.

The sums are checked against the model's ordinary output columns. All the rows are synthetic.
"""

import numpy as np
import pytest
from scipy.special import expit, softmax

from indb import UsageError
from indb.model.steps import ScoringSteps
from indb.sqlgen import expr as q
from tests.derived.related.shop import fit_shop, make_shop
from tests.derived.text.tables import reviews
from tests.invariants.conftest import Subject

ROWS = """SELECT i AS id, CASE WHEN u(i, 5) > 0.15 THEN round(u(i, 1)::NUMERIC, 3) END AS a, u(i, 2) AS b,
    CASE WHEN u(i, 6) > 0.1 THEN 'c' || floor(3 * u(i, 3)) END AS c, 'g' || i % 2 AS g,
    2 * u(i, 1) + u(i, 2) * (1 + i % 2) - (u(i, 3) < 0.33)::INTEGER + u(i, 4) AS signal FROM range(0, 400) r(i)"""
TWO = "CASE WHEN signal > 1.7 THEN 'yes' ELSE 'no' END"
THREE = "CASE WHEN signal > 2.3 THEN 'high' WHEN signal > 1.4 THEN 'mid' ELSE 'low' END"
NUMBER = "floor(4 * (signal + 2))"


def normalised(shares):
    return shares / shares.sum(axis=1, keepdims=True)


TO_PREDICTION = {
    "target": lambda sums: sums,
    "log_target": np.exp,
    "probability": lambda sums: sums,
    "log_odds": expit,
    "softmax_input": lambda sums: softmax(sums, axis=1),
    "one_vs_rest_log_odds": lambda sums: normalised(expit(sums)),
    "decision": lambda sums: sums,
    "outlier_score": lambda sums: sums,
}


def explained(lab, table="t", **options):
    """Return the columns of `predict --explain` by name, each in the order of the ids."""
    names = lab.db.predict(
        "m", table, into="scored", replace=True, keep="id", explain=True, **options
    ).columns
    columns = zip(*lab.rows("SELECT * FROM scored ORDER BY id"), strict=True)
    return dict(zip(names, map(np.array, columns), strict=True))


def effects(columns):
    return {
        name[7:]: each for name, each in columns.items() if name[:7] == "effect_" and name != "effect_base"
    }


def total(columns):
    return columns["effect_base"] + sum(effects(columns).values())


def explanation_of(lab, model):
    with lab.db._command() as engine:
        return model.predictor.final_scores(ScoringSteps(q.table("t"), engine.dialect)).explanation


def check_sums(lab, model, table="t", **options):
    """Check that the effects add up to the score. Return the output columns, for the last class if there are many."""
    scale, labels = explanation_of(lab, model).scale, model.target.labels
    if len(labels) > 2:
        by_class = [explained(lab, table, reasons_for=label, **options) for label in labels]
        names = [f"{'decision' if scale == 'decision' else 'probability'}_{label}" for label in labels]
    else:
        by_class = [explained(lab, table, **options)]
        own = f"probability_{labels[model.target.positive]}" if labels else "prediction"
        names = ["decision" if scale == "decision" else own]
    sums, columns = np.column_stack([*map(total, by_class)]), by_class[-1]
    assert TO_PREDICTION[scale](sums) == pytest.approx(np.column_stack([columns[n] for n in names]), abs=1e-6)
    assert np.ptp(sums, axis=0).min() > 0.02
    return columns


def fit_and_check(subject, target=None, rows=None, **options):
    """Fit, and check the sums. Return the output columns, or None for a model that is known to have no effects."""
    target = target or (TWO if subject.classifies else NUMBER)
    subject.lab.table("t", rows or f"SELECT id, a, b, c, g, {target} AS y FROM ({ROWS}) s")
    model = subject.fit(**({"kernel": "linear"} if subject.algorithm == "svm" else {}), **options)
    is_blend_of_softmaxes = model.target.classes > 2 and subject.algorithm == "auto"
    if subject.algorithm == "knn" or (is_blend_of_softmaxes and explanation_of(subject.lab, model) is None):
        with pytest.raises(UsageError, match="Drop --explain"):
            subject.predict(explain=True)
        return None
    return check_sums(subject.lab, model, reasons=2)


def share_with_the_usual_base(columns):
    return np.isclose(columns["effect_base"], np.median(columns["effect_base"]), rtol=0, atol=1e-9).mean()


def test_the_base_and_the_effects_add_up_to_the_score_and_give_the_reasons(subject):
    if not (columns := fit_and_check(subject)):
        return
    # A prediction that is held at a limit of m5 or poisson has the difference in its base.
    assert share_with_the_usual_base(columns) >= (0.95 if subject.algorithm in ("m5", "poisson") else 1)
    by_column = effects(columns)
    assert set(by_column) == {"a", "b", "c", "g"}
    table = np.column_stack([*by_column.values()])
    if subject.classifies:
        positive = subject.lab.db.model("m").predictor.task.positive
        table = pushes = table * np.where(columns["prediction"] == positive, 1, -1)[:, None]
    else:
        pushes = table * np.where(table.sum(axis=1) < 0, -1, 1)[:, None]
    for row, name in enumerate(columns["reason_1"]):
        if name is None:
            assert pushes[row].max() < 1e-9
        else:
            index = [*by_column].index(name)
            assert pushes[row, index] == pushes[row].max()
            assert columns["reason_1_effect"][row] == table[row, index]


def test_they_add_up_for_each_of_three_classes(classifier):
    columns = fit_and_check(classifier, THREE)
    assert not columns or share_with_the_usual_base(columns) == 1


def test_they_add_up_with_a_model_for_each_group(subject):
    fit_and_check(subject, by="g")


@pytest.mark.sweep
@pytest.mark.parametrize("algorithm", ["cart", "boost", "svm", "scorecard", "bayes", "auto"])
def test_they_add_up_for_three_classes_and_a_group_whose_target_never_varies(lab, algorithm):
    rows = f"""SELECT id, a, b, c, CASE WHEN id < 60 THEN 'same' ELSE g END AS g,
        CASE WHEN id < 60 THEN 'low' ELSE {THREE} END AS y FROM ({ROWS}) s"""
    fit_and_check(Subject(lab, algorithm, "classification"), rows=rows, by="g", min_group_rows=30)


@pytest.mark.parametrize("algorithm", ["cart", "logistic", pytest.param("boost", marks=pytest.mark.sweep)])
@pytest.mark.parametrize("target", [TWO, THREE], ids=["two", "three"])
@pytest.mark.parametrize("policy", ["priors", "resample"])
def test_they_add_up_to_probabilities_that_were_brought_to_other_rates(lab, algorithm, target, policy):
    options = (
        {"resample": "under"}
        if policy == "resample"
        else {"priors": {"yes" if target == TWO else "low": 0.05}}
    )
    model = lab.fit(algorithm, rows=f"SELECT id, a, b, c, {target} AS y FROM ({ROWS}) s", **options)
    assert model.predictor.rule.scales
    check_sums(lab, model)


@pytest.mark.sweep
def test_they_add_up_with_the_parts_of_a_date_and_a_text(subject):
    condition = "is_good OR extract(dow FROM day) = 0"
    dated = f"SELECT *, row_number() OVER (ORDER BY note) AS id FROM ({reviews(400, 0)}) r"
    dated = f"SELECT *, DATE '2020-01-01' + (id * 37 % 700)::INTEGER AS day FROM ({dated}) n"
    columns = fit_and_check(
        subject, rows=f"SELECT id, day, note, {subject.target(condition)} AS y FROM ({dated}) d"
    )
    if columns:
        assert set(effects(columns)) == {"day", "weekday(day)", "note"} and np.ptp(columns["effect_note"]) > 0


@pytest.mark.parametrize("algorithm", ["linear", pytest.param("boost", marks=pytest.mark.sweep)])
def test_they_add_up_with_related_tables(lab, algorithm):
    make_shop(lab)
    columns = check_sums(lab, fit_shop(lab, algorithm=algorithm), "offers")
    assert any("orders" in name and np.ptp(each) > 0 for name, each in effects(columns).items())


def test_they_add_up_where_the_logarithm_of_the_target_was_fitted(lab):
    model = lab.fit("linear", rows=f"SELECT id, a, b, c, exp(signal) AS y FROM ({ROWS}) s", log="y")
    assert explanation_of(lab, model).scale == "log_target"
    assert share_with_the_usual_base(check_sums(lab, model)) > 0.95


@pytest.mark.sweep
@pytest.mark.parametrize("algorithm", ["isolation", "blend", "svm", "mixture"])
def test_they_add_up_to_an_outlier_score(lab, algorithm):
    lab.table("t", f"SELECT id, a, b, c FROM ({ROWS}) s")
    lab.db.outliers("t", name="m", algorithm=algorithm)
    columns = explained(lab)
    assert np.ptp(columns["effect_base"]) == 0 and total(columns) == pytest.approx(columns["score"], abs=1e-9)


@pytest.mark.parametrize(
    "options", [{"clusters": 3}, {"algorithm": "som", "grid": "1x3"}], ids=["kmeans", "som"]
)
def test_they_add_up_to_the_closeness_to_each_centre(lab, options):
    lab.table("t", f"SELECT id, b, signal FROM ({ROWS}) s")
    lab.db.cluster("t", name="m", **options)
    columns = explained(lab)
    sums = np.column_stack([total(explained(lab, reasons_for=number)) for number in (1, 2, 3)])
    points = np.array(lab.rows("SELECT b, signal FROM t ORDER BY id"))
    to_mean = (((points - points.mean(axis=0)) / points.std(axis=0)) ** 2).sum(axis=1)
    assert (sums.argmax(axis=1) + 1 == columns["prediction"]).all()
    assert total(columns) == pytest.approx((to_mean - columns["distance"] ** 2) / 2, abs=0.02)


@pytest.mark.sweep
def test_they_add_up_to_the_memberships_of_a_mixture(lab):
    lab.table("t", f"SELECT id, a, b, c, signal FROM ({ROWS}) s")
    lab.db.cluster("t", name="m", algorithm="em", clusters=3)
    by_cluster = [explained(lab, reasons_for=number) for number in (1, 2, 3)]
    memberships = np.column_stack([by_cluster[0][f"probability_{number}"] for number in (1, 2, 3)])
    assert softmax(np.column_stack([*map(total, by_cluster)]), axis=1) == pytest.approx(memberships, abs=1e-9)
