"""Every registered algorithm goes through this folder's tests, for each task that it does."""

from dataclasses import dataclass

import pytest

from indb.learners.algorithms import ALGORITHMS, algorithms_of

# Settings that keep an algorithm quick, for whichever algorithm has them.
QUICK = {"trees": 15, "learners": "cart,bayes"}

# One of each family. The others need --sweeps.
ALWAYS = {
    "cart-classification", "cart-regression", "boost-classification", "svm-regression", "logistic-classification",
    "linear-regression", "bayes-classification", "ripper-classification",
}  # fmt: skip


@dataclass
class Subject:
    """The algorithm and task that an invariant is checked for, with the lab that it runs in."""

    lab: object
    algorithm: str
    task: str

    @property
    def classifies(self):
        return self.task == "classification"

    def target(self, condition):
        """Return SQL for a target that follows a condition. It has two classes, or two numbers for a regression."""
        high, low = ("'yes'", "'no'") if self.classifies else ("30", "10")
        return f"CASE WHEN {condition} THEN {high} ELSE {low} END"

    def fit(self, table="t", **options):
        own = ALGORITHMS[self.algorithm].options.__struct_fields__
        quick = {name: value for name, value in QUICK.items() if name in own}
        return self.lab.fit(self.algorithm, table, **{"task": self.task} | quick | options)

    def predict(self, table="t", **options):
        return self.lab.db.predict("m", table, into="scored", replace=True, **options)

    @property
    def score(self):
        """SQL for a score that is near 1 where the target's condition holds, and near 0 elsewhere."""
        return "probability_yes" if self.classifies else "((prediction - 10) / 20)"

    def share_right(self, where="true"):
        """Return the share of the rows in the table `scored` that were predicted correctly."""
        right = "prediction = y" if self.classifies else "abs(prediction - y) < 10"
        return self.lab.value(
            f"SELECT avg(CASE WHEN {right} THEN 1e0 ELSE 0e0 END) FROM scored WHERE {where}"
        )


@pytest.fixture
def lab(request, lab):
    """The lab on the engine that --engine names."""
    engine = request.config.getoption("--engine")
    return lab if engine == "duckdb" else request.getfixturevalue(engine)


def _cases(*tasks):
    return [
        pytest.param(
            (name, task), id=f"{name}-{task}", marks=[] if f"{name}-{task}" in ALWAYS else pytest.mark.sweep
        )
        for name, algorithm in algorithms_of("fit").items()
        for task in algorithm.tasks
        if task in tasks
    ]


@pytest.fixture(params=_cases("classification", "regression"))
def subject(request, lab):
    return Subject(lab, *request.param)


@pytest.fixture(params=_cases("classification"))
def classifier(request, lab):
    return Subject(lab, *request.param)


@pytest.fixture(params=_cases("regression"))
def regressor(request, lab):
    return Subject(lab, *request.param)
