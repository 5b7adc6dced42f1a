"""The export of every algorithm, with its reasons, effects and intervals, gives the scores that indb gives."""

import pytest

from indb import DatabaseError, UsageError
from indb.learners.algorithms import ALGORITHMS, algorithms_of
from indb.learners.outliers import fitting
from tests.engines.models import fit_quickly
from tests.lab import Lab
from tests.sqlgen.destinations import DESTINATIONS, assert_scores_alike, dialect_of
from tests.sqlgen.tables import FEATURES, ROWS

pytestmark = pytest.mark.sweep

CASES = [
    *(f"{name}-{task}" for name, algorithm in algorithms_of("fit").items() for task in algorithm.tasks),
    *(f"{name}-{command}" for command in ("cluster", "outliers") for name in algorithms_of(command)),
    *(f"{name}-by" for name in ("linear", "cart", "boost", "mlp")),
]
"""Association rules score no rows."""


def fit(db, algorithm, task):
    # A kernel model is written out for each vector, and is slow to parse.
    few = {"where": "id < 70"} if algorithm in ("svm", "oneclass") else {}
    few |= {"grid": "3x4"} if algorithm == "som" else {}  # so is a map, for each unit
    if ALGORITHMS[algorithm].command != "fit":
        chosen = {"oneclass": "svm"}.get(algorithm, algorithm)
        with pytest.MonkeyPatch.context() as patch:
            # No option sets a forest's size. The default detector keeps its own, which must fit every engine.
            patch.setattr(fitting, "FULL_FOREST", fitting.ForestShape(trees=3, rows_per_tree=256))
            return getattr(db, task)("t", name="m", algorithm=chosen, features=FEATURES, **few)
    if task == "classification":
        return fit_quickly(db, algorithm, features=FEATURES, **few)
    columns = {"by": "flag", "features": "a,b,c,day"} if task == "by" else {"features": FEATURES}
    return fit_quickly(db, algorithm, target="amount", task="regression", holdout=0.4, **columns, **few)


@pytest.fixture(scope="module", params=CASES)
def fitted(request):
    """A lab with the model, and all the further columns that the model can give."""
    algorithm, task = request.param.split("-")
    with Lab() as lab:
        lab.table("t", ROWS)
        lab.table("new", "FROM t WHERE id < 120")
        fit(lab.db, algorithm, task)
        extras = {"interval": 0.8} if task in ("regression", "by") else {}
        try:
            lab.db.export("m", reasons=2, include_rows=True)
            extras |= {"reasons": 2, "explain": algorithm != "knn"}
        except UsageError as error:
            assert "cannot give reasons" in error.cause
        yield lab, algorithm, extras


@pytest.mark.parametrize("destination", DESTINATIONS)
def test_every_algorithm_scores_alike(fitted, destination):
    lab, algorithm, extras = fitted
    if algorithm == "knn":
        with pytest.raises(DatabaseError, match="lists"):
            lab.db.export("m", dialect=dialect_of(destination), include_rows=True)
    else:
        assert_scores_alike(lab, destination, "new", **extras)
