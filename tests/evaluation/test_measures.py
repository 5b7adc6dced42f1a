"""Every measure against the textbook and scikit-learn."""

import numpy as np
import pytest
from hypothesis import assume, given, settings
from hypothesis import strategies as st
from scipy import stats
from sklearn import calibration, metrics

from tests.lab import Lab

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")  # scikit-learn warns of absent classes

WEIGHTS = st.sampled_from([1.0, 1.0, 0.25, 3.0, 17.5])
# Few values, so that ties are common; and the ends, where logarithms fail.
CHANCES = st.sampled_from([0.0, 0.1, 0.3, 0.5, 0.7, 1.0]) | st.floats(0.001, 0.999)


@pytest.fixture(scope="module")
def measured():
    with Lab() as lab:

        def measure(columns, **options):
            lab.connection.register("given", {name: np.asarray(each) for name, each in columns.items()})
            lab.table("t", "FROM given")
            weight = {"weight": "w"} if "w" in columns else {}
            return lab.db.evaluate(table="t", actual="y", **weight, **options).evaluation

        yield measure


def assert_close(found, expected):
    for name, value in expected.items():
        assert found[name] == (None if value is None else pytest.approx(value, abs=1e-9, rel=1e-9)), name


@pytest.mark.parametrize(
    ("cells", "figures"),
    [
        ((63, 28, 37, 72), (0.63, 0.28, 0.6923, 0.6597, 0.675)),
        ((77, 77, 23, 23), (0.77, 0.77, 0.5000, 0.6063, 0.500)),
        ((24, 88, 76, 12), (0.24, 0.88, 0.2143, 0.2264, 0.180)),
        ((76, 12, 24, 88), (0.76, 0.12, 0.8636, 0.8085, 0.820)),
    ],
)
def test_the_textbook_matrices(measured, cells, figures):
    tp, fp, fn, tn = cells
    found = measured({"y": np.repeat([1, 0, 1, 0], cells), "prediction": np.repeat([1, 1, 0, 0], cells)})
    assert (found.positive, found.confusion) == (1, [[tn, fp], [fn, tp]])
    names = ("tpr", "fpr", "precision", "f1", "accuracy")
    assert [found.metrics[name] for name in names] == pytest.approx(figures, abs=5e-5)


@settings(max_examples=40)
@given(st.lists(st.tuples(st.integers(0, 3), st.integers(1, 4), WEIGHTS), min_size=1, max_size=40))
def test_measures_of_the_confusion_matrix(measured, rows):
    y, predicted, w = map(np.array, zip(*rows, strict=True))
    found = measured({"y": y, "prediction": predicted, "w": w})
    pair, weighted = (y, predicted), {"sample_weight": w}
    expected = {
        "accuracy": metrics.accuracy_score(*pair, **weighted),
        "balanced_accuracy": metrics.balanced_accuracy_score(*pair, **weighted),
        "mcc": metrics.matthews_corrcoef(*pair, **weighted),
        "kappa": metrics.cohen_kappa_score(*pair, **weighted) if len({*y, *predicted}) > 1 else None,
    }
    names = ("precision", "recall", "f1")
    for average in ("macro", "weighted"):
        scores = metrics.precision_recall_fscore_support(*pair, average=average, zero_division=0, **weighted)
        expected |= {f"{average}_{name}": score for name, score in zip(names, scores, strict=False)}
    assert_close(found.metrics, expected)
    assert found.confusion == pytest.approx(metrics.confusion_matrix(*pair, labels=found.labels, **weighted))
    by_class = metrics.precision_recall_fscore_support(
        *pair, labels=found.labels, zero_division=np.nan, **weighted
    )
    for name, scores in zip(names, by_class, strict=False):
        ours = np.array([each[name] for each in found.per_class], dtype=float)
        assert ours == pytest.approx(scores, abs=1e-9, nan_ok=True)


@settings(max_examples=40)
@given(st.lists(st.tuples(st.integers(0, 1), CHANCES, WEIGHTS), min_size=2, max_size=150))
def test_measures_of_probabilities(measured, rows):
    y, p, w = map(np.array, zip(*rows, strict=True))
    assume(len(set(y)) == 2)
    found = measured({"y": y, "p": p, "w": w}, probability="p")
    fpr, tpr, thresholds = metrics.roc_curve(y, p, sample_weight=w, drop_intermediate=False)
    flagged = (tpr * (w @ y) + fpr * (w @ (1 - y))) / w.sum()
    expected = {
        "auc": metrics.roc_auc_score(y, p, sample_weight=w),
        "average_precision": metrics.average_precision_score(y, p, sample_weight=w),
        "log_loss": metrics.log_loss(y, p, sample_weight=w),
        "brier": metrics.brier_score_loss(y, p, sample_weight=w),
        "ks": np.abs(tpr - fpr).max(),
        "lift": np.interp(0.1, flagged, tpr) / 0.1,
        "accuracy": metrics.accuracy_score(y, p >= 0.5, sample_weight=w),
    }
    assert_close(found.metrics, expected)
    points = [list(thresholds).index(each) for each in found.curve.thresholds]
    assert found.curve.recall == pytest.approx(tpr[points], abs=1e-9)
    assert found.curve.fpr == pytest.approx(fpr[points], abs=1e-9)
    assert points[-1] == len(thresholds) - 1


@pytest.mark.sweep
@given(
    st.lists(
        st.tuples(st.integers(0, 2), st.tuples(*[st.integers(1, 4)] * 3), WEIGHTS), min_size=3, max_size=60
    )
)
def test_measures_of_many_classes(measured, rows):
    y, votes, w = map(np.array, zip(*rows, strict=True))
    assume(len(set(y)) == 3)
    p = votes / votes.sum(axis=1, keepdims=True)
    columns = {f"probability_{label}": p[:, label].copy() for label in range(3)}
    found = measured({"y": y, "prediction": p.argmax(axis=1), "w": w, **columns})
    expected = {
        "auc": metrics.roc_auc_score(y, p, multi_class="ovr", sample_weight=w),
        "weighted_auc": metrics.roc_auc_score(y, p, multi_class="ovr", average="weighted", sample_weight=w),
        "log_loss": metrics.log_loss(y, p, sample_weight=w),
        "brier": metrics.brier_score_loss(y, p, sample_weight=w),
    }
    assert_close(found.metrics, expected)
    areas = [metrics.roc_auc_score(y == label, p[:, label], sample_weight=w) for label in range(3)]
    assert [each["auc"] for each in found.per_class] == pytest.approx(areas, abs=1e-9)


@given(
    st.lists(st.tuples(st.integers(-99, 99), st.floats(-99, 99), WEIGHTS), min_size=2, max_size=40),
    st.sampled_from([0, 1e9]),
)
def test_measures_of_numbers(measured, rows, offset):
    y, predicted, w = map(np.array, zip(*rows, strict=True))
    assume(len(set(y)) > 1)
    pair = y + offset, predicted + offset
    found = measured({"y": pair[0], "prediction": pair[1], "w": w}, task="regression")
    expected = {
        "mae": metrics.mean_absolute_error(*pair, sample_weight=w),
        "rmse": metrics.root_mean_squared_error(*pair, sample_weight=w),
        "r2": metrics.r2_score(*pair, sample_weight=w),
    }
    assert_close(found.metrics, expected)
    assert sum(size for *_, size in found.residuals.cells) == pytest.approx(w.sum())


def test_a_long_curve_is_thinned_but_its_measures_stay_exact(measured):
    generator = np.random.default_rng(0)
    p = generator.beta(1, 4, 20_000)
    y = (generator.random(20_000) < p).astype(int)
    found = measured({"y": y, "p": p}, probability="p")
    assert len(found.curve.thresholds) < 220
    assert_close(
        found.metrics,
        {"auc": metrics.roc_auc_score(y, p), "average_precision": metrics.average_precision_score(y, p)},
    )
    _, _, said, seen = zip(*found.curve.calibration(), strict=True)
    assert np.array([seen, said]) == pytest.approx(
        np.array(calibration.calibration_curve(y, p, n_bins=10, strategy="quantile"))
    )


def test_the_intervals_are_wilsons_and_delongs(measured):
    generator = np.random.default_rng(1)
    y = (generator.random(300) < 0.3).astype(int)
    p = np.round(np.clip(generator.normal(0.35 + 0.2 * y, 0.2), 0, 1), 1)
    found = measured({"y": y, "p": p}, probability="p")
    wins = (np.sign(p[y == 1, None] - p[None, y == 0]) + 1) / 2
    error = np.sqrt(wins.mean(1).var(ddof=1) / wins.shape[0] + wins.mean(0).var(ddof=1) / wins.shape[1])
    assert found.intervals["auc"] == pytest.approx(stats.norm.interval(0.95, wins.mean(), error), abs=1e-9)
    for name, hits in (
        ("accuracy", (p >= 0.5) == y),
        ("recall", p[y == 1] >= 0.5),
        ("precision", y[p >= 0.5]),
    ):
        expected = stats.binomtest(int(hits.sum()), len(hits)).proportion_ci(method="wilson")
        assert found.intervals[name] == pytest.approx(tuple(expected), abs=1e-9)


def test_the_baseline_guesses_the_majority_with_the_class_rates(measured):
    y = np.repeat([0, 1], [80, 20])
    found = measured({"y": y, "p": np.linspace(0, 1, 100)}, probability="p", costs="1=10")
    blind = measured({"y": y, "p": np.full(100, 0.2)}, probability="p")
    assert_close(
        found.baseline, {name: value for name, value in blind.metrics.items() if name != "calibration_error"}
    )
    assert (found.baseline["recall"], found.baseline["cost"]) == pytest.approx((0, 2))
    assert (found.cheapest_label, found.cheapest["recall"], found.cheapest["cost"]) == pytest.approx(
        (1, 1, 0.8)
    )
    assert found.metrics["cost"] == pytest.approx(0.3)


def test_what_the_rows_leave_undefined_is_none(measured):
    one_class = measured({"y": [1, 1, 1], "prediction": [1, 0, 1], "probability_1": [0.9, 0.2, 0.8]})
    assert (one_class.metrics["auc"], one_class.metrics["fpr"], one_class.curves) == (None, None, [])
    constant = measured({"y": [0.1] * 3, "prediction": [0.1, 0.2, 0.3]}, task="regression")
    assert constant.metrics["r2"] is None
