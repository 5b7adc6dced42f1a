"""An explanation's base and contributions add up to the model's score, on the scale that it names.

The sums are checked against the model's ordinary output columns. All the rows are synthetic.
"""

import numpy as np
import pytest
from scipy.special import expit, softmax

from indb.model.explanation import CaseReasons, Explanation
from indb.model.steps import ScoringSteps
from indb.sqlgen import expr as q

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
    "outlier_score": lambda sums: sums,
}


def explain(lab, model, outputs):
    """Return the explanation, a function that reads SQL values for all rows, and the scores, bases and sums."""
    with lab.db._command() as engine:
        dialect = engine.dialect
    steps = ScoringSteps(q.table("t"), dialect, reasons=1)
    scores = model.predictor.final_scores(steps)
    explanation = scores.explanation
    if not isinstance(explanation, Explanation):
        return scores, None, None, None
    indexes = [q.literal(index) for index in range(outputs)]
    bases = [explanation.base(index) for index in indexes]
    moves = [q.total(explanation.contributions(index).values()) for index in indexes]

    def read(values):
        columns = [q.named(q.cast(value, "DOUBLE"), f"value_{index}") for index, value in enumerate(values)]
        with lab.db._command() as engine:
            return np.array(engine.rows(q.select(columns, steps.query, order_by=[q.column("id")])))

    return scores, read, read(bases), read(bases) + read(moves)


def check_sums(subject, target, **options):
    subject.lab.table("t", f"SELECT id, a, b, c, g, {target} AS y FROM ({ROWS}) s")
    linear = {"kernel": "linear"} if subject.algorithm == "svm" else {}
    model = subject.fit(**linear, **options)
    scores, read, bases, sums = explain(subject.lab, model, model.target.classes or 1)
    if subject.algorithm == "knn":
        assert isinstance(scores.explanation, CaseReasons)
        return
    if subject.algorithm == "auto" and scores.explanation is None:
        assert model.target.classes > 2  # a blend of softmaxes has no additive explanation
        return
    if "by" not in options:
        assert np.ptp(bases, axis=0).max() < 1e-9
    assert np.ptp(sums, axis=0).min() > 0.05
    if scores.explanation.scale == "decision":
        found = sums if model.target.classes > 2 else sums[:, [model.target.positive]]
        expected = read(scores.extras.values())
    else:
        found, expected = TO_PREDICTION[scores.explanation.scale](sums), read(scores.values)
    if not scores.explanation.is_exact:
        assert "by" in options and np.abs(found - expected).mean() < 0.1 * expected.std()
        return
    # A prediction that was held at a limit of m5 or poisson is not the sum of its parts.
    is_limited = subject.algorithm in ("m5", "poisson") and (np.abs(found - expected) > 1e-5).mean() < 0.05
    assert is_limited or found == pytest.approx(expected, abs=1e-5)


def test_the_base_and_the_contributions_add_up_to_the_score(subject):
    check_sums(subject, TWO if subject.classifies else NUMBER)


def test_they_add_up_for_each_of_three_classes(classifier):
    check_sums(classifier, THREE)


def test_they_add_up_with_a_model_for_each_group(request, subject):
    if subject.classifies and subject.algorithm == "svm":
        reason = "the group's contribution is in log odds, but the columns move the decision value"
        request.applymarker(pytest.mark.xfail(reason=reason, raises=AssertionError, strict=True))
    check_sums(subject, TWO if subject.classifies else NUMBER, by="g")


def test_they_add_up_where_the_logarithm_of_the_target_was_fitted(lab):
    lab.table("t", f"SELECT id, a, b, c, exp(signal) AS y FROM ({ROWS}) s")
    model = lab.db.fit("t", name="m", target="y", algorithm="linear", log="y", holdout=0)
    scores, read, _, sums = explain(lab, model, 1)
    assert scores.explanation.scale == "log_target"
    assert np.exp(sums) == pytest.approx(read(scores.values))


@pytest.mark.sweep
@pytest.mark.parametrize(
    "algorithm",
    ["isolation", *(pytest.param(name, marks=pytest.mark.sweep) for name in ("blend", "svm", "mixture"))],
)
def test_they_add_up_to_an_outlier_score(lab, algorithm):
    lab.table("t", f"SELECT id, a, b, c FROM ({ROWS}) s")
    scores, read, bases, sums = explain(lab, lab.db.outliers("t", name="m", algorithm=algorithm), 1)
    assert np.ptp(bases) == 0 and sums == pytest.approx(read(scores.values), abs=1e-9)


def test_they_add_up_to_the_closeness_to_each_centre(lab):
    lab.table("t", f"SELECT id, b, signal FROM ({ROWS}) s")
    scores, read, bases, sums = explain(lab, lab.db.cluster("t", name="m", algorithm="kmeans", clusters=3), 3)
    points = np.array(lab.rows("SELECT b, signal FROM t ORDER BY id"))
    to_mean = (((points - points.mean(axis=0)) / points.std(axis=0)) ** 2).sum(axis=1)
    [to_centre] = read([scores.extras["distance"]]).T ** 2
    assert np.ptp(bases, axis=0).max() == 0 and (sums.argmax(axis=1) == read(scores.values)[:, 0]).all()
    assert sums.max(axis=1) == pytest.approx((to_mean - to_centre) / 2, abs=0.02)


@pytest.mark.sweep
def test_they_add_up_to_the_memberships_of_a_mixture(lab):
    lab.table("t", f"SELECT id, a, b, c, signal FROM ({ROWS}) s")
    scores, read, _, sums = explain(lab, lab.db.cluster("t", name="m", algorithm="em", clusters=3), 3)
    memberships = read([scores.extras[f"probability_{number}"] for number in (1, 2, 3)])
    assert softmax(sums, axis=1) == pytest.approx(memberships, abs=1e-9)
