"""Every algorithm of `cluster` and `outliers` against the blemishes of real tables. All the rows are synthetic."""

from dataclasses import dataclass

import numpy as np
import pytest
from sklearn.metrics import adjusted_rand_score, homogeneity_score

from indb.learners.algorithms import algorithms_of

pytestmark = pytest.mark.nuisance

OPTION_NAMES = {"oneclass": "svm"}
"""Where --algorithm differs from the stored name."""
ALWAYS = {"kmeans", "blend"}


def bell(k, of="i"):
    return f"(cos(2 * pi() * u({of}, {k})) * sqrt(-2 * ln(1 - u({of}, {k} + 50))))"


# Three segments, of a half, a third and a sixth of the rows.
SEGMENTS = f"""SELECT i AS id, [0, 0, 0, 1, 1, 2][1 + i % 6] AS truth, [0, 10, 20][1 + truth] + {bell(1)} AS a,
    [0, 10, 0][1 + truth] + {bell(2)} AS b FROM range(600) r(i)"""
# One row in a hundred lies seven deviations out, in a or in b.
PLANTED = f"""SELECT i AS id, (i % 100 = 50)::INTEGER AS truth, {bell(1)} + 7 * (i % 200 = 50)::INTEGER AS a,
    {bell(2)} - 7 * (i % 200 = 150)::INTEGER AS b FROM range(1000) r(i)"""


@dataclass
class Method:
    lab: object
    command: str
    algorithm: str

    @property
    def table(self):
        return SEGMENTS if self.command == "cluster" else PLANTED

    def fit(self, query, **options):
        self.lab.table("t", query)
        algorithm = OPTION_NAMES.get(self.algorithm, self.algorithm)
        fit = getattr(self.lab.db, self.command)
        return fit("t", name="m", algorithm=algorithm, exclude="truth", **options)

    def predictions(self, table="t"):
        """The truth and the prediction of each row whose id is not negative."""
        self.lab.db.predict("m", table, into="scored", replace=True)
        return np.array(
            self.lab.rows("SELECT truth, prediction FROM scored WHERE id >= 0 ORDER BY id"), int
        ).T

    def agreement(self, table="t"):
        """How well the clusters match the segments. A map has many units for a segment, and none may mix two."""
        score = homogeneity_score if self.algorithm == "som" else adjusted_rand_score
        return score(*self.predictions(table))

    def assert_finds_no_clusters(self, query):
        model = self.fit(query)
        assert model.warnings[0].startswith("No clusters were found")
        assert self.algorithm == "som" or model.predictor.sizes == [model.trained_rows]
        return model

    def assert_finds_the_truth(self, query, **options):
        model = self.fit(query, **options)
        if self.command == "cluster":
            assert len(model.predictor.sizes) == (100 if self.algorithm == "som" else 3)
            assert self.agreement() > 0.95 and not model.warnings
        else:
            truth, predicted = self.predictions()
            assert predicted[truth == 1].mean() >= 0.7 and predicted.mean() <= 0.015
        return model


def _cases(*commands):
    return [
        pytest.param((command, name), id=name, marks=[] if name in ALWAYS else pytest.mark.sweep)
        for command in commands
        for name in algorithms_of(command)
    ]


@pytest.fixture(params=_cases("cluster", "outliers"))
def method(request, lab):
    return Method(lab, *request.param)


@pytest.fixture(params=_cases("cluster"))
def clusterer(request, lab):
    return Method(lab, *request.param)


@pytest.fixture(params=_cases("outliers"))
def detector(request, lab):
    return Method(lab, *request.param)


@pytest.mark.sweep
@pytest.mark.parametrize("blemish", ["999999, 0", "0, -1e7", "45, 0", "NULL, NULL"])
def test_a_slip_or_an_empty_row_changes_little(method, blemish):
    method.assert_finds_the_truth(f"{method.table} UNION ALL SELECT -1, 0, {blemish}", key="id")


def test_units_and_short_floats_change_nothing(method):
    method.fit(method.table)
    before = method.predictions()
    method.fit(f"SELECT * REPLACE (1e6 * a AS a, (b / 1000)::FLOAT AS b) FROM ({method.table})")
    assert (method.predictions() == before).all()


@pytest.mark.parametrize("zeros", ["false", "truth = 0"], ids=["skewed", "half zero"])
def test_segments_of_a_skewed_amount_are_found(clusterer, zeros):
    spend, balance = (f"20 * 10 ** truth * exp(0.3 * {bell(k, 'id')})" for k in (3, 4))
    columns = f"if({zeros}, 0, {spend}) AS spend, {balance} AS balance"
    clusterer.assert_finds_the_truth(f"SELECT id, truth, {columns} FROM ({SEGMENTS})")


@pytest.mark.parametrize(
    "amount", [f"exp({bell(3)})", f"if(u(i, 4) < 0.8, 0, exp({bell(3)}))"], ids=["skewed", "sparse"]
)
def test_a_huge_amount_stands_out_in_a_skewed_column(detector, amount):
    amount = f"if(truth = 1, 1000 * (1 + u(i, 5)), {amount})"
    detector.assert_finds_the_truth(
        f"SELECT i AS id, (i % 100 = 50)::INTEGER AS truth, {bell(1)} AS a, {amount} AS amount FROM range(1000) r(i)"
    )


def test_hundreds_of_even_levels_hide_nothing(method):
    method.assert_finds_the_truth(
        f"SELECT *, 'town ' || (id // 7 + id * 37) % 101 AS town FROM ({method.table})"
        if method.command == "cluster"
        else f"""SELECT * REPLACE (a * (1 + truth) AS a, b * (1 + truth) AS b), 'town ' || id % 199 AS town
            FROM ({PLANTED.replace("1000", "2400")})""",
        categorical="town",
    )


@pytest.mark.all_cases
def test_identifiers_are_no_features(method):
    identifiers = "id + 5000 AS serial_no, md5(id::VARCHAR) AS token, md5((id // 3)::VARCHAR) AS customer_id"
    model = method.assert_finds_the_truth(f"SELECT *, {identifiers} FROM ({method.table})")
    assert [each.name for each in model.predictor.features] == ["a", "b"]


@pytest.mark.sweep
def test_the_repeated_rows_of_an_entity_are_no_clusters(clusterer):
    columns = f"i // 30 AS customer_id, {bell(1, 'i // 30')} AS a, {bell(2, 'i // 30')} AS b"
    clusterer.assert_finds_no_clusters(f"SELECT i AS id, 0 AS truth, {columns} FROM range(1800) r(i)")


def test_an_odd_entity_is_not_made_usual_by_its_own_rows(detector):
    detector.assert_finds_the_truth(
        f"SELECT 3 * id + k AS id, p.id AS customer_id, truth, a, b FROM ({PLANTED}) p, range(3) r(k)"
    )


@pytest.mark.parametrize("levels", [2, 5])
def test_equal_rows_are_not_all_flagged(detector, levels):
    detector.fit(f"SELECT i AS id, 0 AS truth, floor({levels} * u(i, 1)) AS rating FROM range(500) r(i)")
    assert detector.predictions()[1].mean() <= 0.015


@pytest.mark.parametrize(
    "columns",
    [
        "u(i, 1) AS a, u(i, 2) AS b",
        f"{bell(1)} AS a, 3 * a + {bell(2)} AS b",
        f"exp({bell(1)}) AS a, if(u(i, 3) < 0.7, 0, exp(5 + {bell(2)})) AS b",
        "floor(3 * u(i, 1)) AS a, floor(2 * u(i, 2)) AS b, if(u(i, 3) < 0.3, NULL, u(i, 4)) AS c",
        "'a' || floor(3 * u(i, 1)) AS a, 'b' || floor(4 * u(i, 2)) AS b",
    ],
    ids=["uniform", "one correlated blob", "skewed", "discrete", "categories"],
)
def test_noise_has_no_clusters_and_that_is_said_first(clusterer, columns):
    model = clusterer.assert_finds_no_clusters(f"SELECT i AS id, 0 AS truth, {columns} FROM range(400) r(i)")
    assert model.sections()[0].lines[0] == model.document()["warnings"][0]


def test_later_rows_are_flagged_no_more_often(detector):
    def rows(first):
        moments = "DATE '2024-01-01' + (i // 10)::INTEGER AS day, TIMESTAMP '2024-01-01' + to_minutes(97 * i) AS paid"
        return (
            f"SELECT i AS id, 0 AS truth, {bell(1)} AS a, {moments} FROM range({first}, {first} + 1000) r(i)"
        )

    detector.fit(rows(0))
    detector.lab.table("later", rows(2000))
    assert detector.predictions("later")[1].mean() <= 0.03


def test_later_rows_join_their_segments(clusterer):
    dated = "SELECT *, DATE '{}-01-01' + (365 * u(id, 7))::INTEGER AS day FROM (" + SEGMENTS + ")"
    clusterer.fit(dated.format(2024), clusters=None if clusterer.algorithm == "som" else 3)
    clusterer.lab.table("later", dated.format(2025))
    assert clusterer.agreement("later") > 0.95


def test_weights_and_a_condition_work_together(method):
    weighted = f"SELECT *, 1 + id // 7 % 3 AS w FROM ({method.table})"
    junk = "SELECT -1 - i, 0, 30 + u(i, 1), 30 + u(i, 2), 50 FROM range(100) r(i)"
    method.assert_finds_the_truth(f"{weighted} UNION ALL {junk}", key="id", weight="w", where="id >= 0")
