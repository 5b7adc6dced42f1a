"""The k nearest neighbours predictor: its cases (stored training rows), the index for searching them, and its description."""

import numpy as np

from indb.core.arrays import Floats
from indb.core.errors import listed
from indb.core.sections import Cell, Section, counted
from indb.data.encoding import Encoding
from indb.learners.neighbors.cases import Cases
from indb.learners.neighbors.metric import Metric
from indb.learners.neighbors.options import MAX_CASES, Weighting
from indb.learners.neighbors.scoring import NearestCases
from indb.learners.neighbors.validation import NeighborTrial
from indb.methods.linear.scoring import shares_of
from indb.model.explanation import CaseReasons
from indb.model.predictor import Predictor, Scores
from indb.model.steps import ScoringSteps
from indb.sqlgen.dialect import Dialect

VOTES: dict[Weighting, str] = {
    "uniform": "equally",
    "distance": "by 1 / distance",
    "squared": "by 1 / distance²",
}


class KnnPredictor(Predictor, kw_only=True):
    encoding: Encoding
    metric: Metric
    neighbors: int
    weighting: Weighting
    key: str | None
    """The column that names the cases."""
    cases: Cases
    cell_lists: list[list[int]]
    """The cases to search near each pivot, by index. The first cases are the pivots. Empty if all are searched."""
    rows: int
    trials: list[NeighborTrial]
    recall: float | None
    """The share of the nearest cases that the index found in validation."""

    def __post_init__(self) -> None:
        self.encoding.check(self.features)
        self.metric.check(self.encoding)
        self.cases.check(self.features, self.target)
        count, lists = len(self.cases), self.cell_lists
        if len(set(map(len, lists))) > 1 or not 1 <= self.neighbors <= self._searched <= count <= MAX_CASES:
            raise ValueError("there are too few or too many cases")
        if len(lists) > count or any(min(each) < 0 or max(each) >= count for each in lists):
            raise ValueError("the index does not match the cases")
        if bool(self.key) != bool(self.cases.keys):
            raise ValueError("the cases do not match their key")

    @property
    def _searched(self) -> int:
        return len(self.cell_lists[0] if self.cell_lists else self.cases)

    def holds_rows(self) -> bool:
        return True

    def copied_rows(self) -> list[list[object]]:
        return self.cases.catalog_rows(self.features, self.target, self.key)

    def score(self, steps: ScoringSteps) -> Scores:
        points = self.metric.points(*self.cases.encoded(self.encoding))
        row = self.metric.row(steps, self.encoding, self.features)
        nearest = NearestCases(steps, row, points, self.cell_lists, max(self.neighbors, steps.reasons))
        values = nearest.vote(self.cases, self.target.classes, self.neighbors, self.weighting)
        reasons = nearest.reason_columns(self.cases, self.target, self.metric.unit)
        return Scores(values, {}, CaseReasons(reasons))

    def _distance_parts(self) -> Floats:
        """Return what each feature adds to the mean squared distance."""
        encoding, metric, squares = self.encoding, self.metric, np.zeros(len(self.features))
        for [factor], size in zip(encoding.dense_terms[1:], metric.factors, strict=True):
            missing = self.features[factor.feature].missing_share
            squares[factor.feature] += 2 * size**2 * (1 if factor.code is None else missing * (1 - missing))
        for category, cost in zip(encoding.categories, metric.mismatches, strict=True):
            squares[category.feature] = cost * max(1 - sum(share**2 for share in category.shares), 0)
        return squares

    def importance(self) -> dict[str, float]:
        return shares_of(self.features, self._distance_parts()) if self.metric.is_learned else {}

    def size(self) -> str:
        return f"{counted(len(self.cases), 'case')}, k = {self.neighbors}"

    def describe(self, brief: bool) -> list[Section]:
        voters = "case votes" if self.neighbors == 1 else f"{self.neighbors} cases vote"
        kept = f"all {len(self.cases):,} training rows"
        if len(self.cases) < self.rows:
            kept = f"{len(self.cases):,} of the {self.rows:,} training rows, at random,"
        lines = [
            f"The nearest {voters} {VOTES[self.weighting]}{', as validation chose' * (len(self.trials) > 1)}.",
            f"It keeps {kept} as cases.",
        ]
        if self.cell_lists:
            found = "" if self.recall is None else f", and finds {self.recall:.1%} of the true neighbours"
            lines.append(f"To save time, it compares a row with only {self._searched:,} cases{found}.")
        if unused := [self.features[i].name for i in np.flatnonzero(self._distance_parts() == 0)]:
            lines.append(f"The distance leaves out: {listed(unused)}.")
        sections = [Section("Nearest neighbours", lines)]
        if not brief and len(self.trials) > 1:
            by_count: dict[int, list[Cell]] = {}
            for each in self.trials:
                by_count.setdefault(each.neighbors, [each.neighbors]).append(each.error)
            header = ["k", *dict.fromkeys(each.weighting for each in self.trials)]
            title = "Squared error in validation, as a share of a constant's"
            sections.append(Section(title, header=header, rows=list(by_count.values())))
        return sections

    def catalog_rows(self, dialect: Dialect) -> dict[str, list[list[object]]]:
        rows: list[list[object]] = []
        for trial in self.trials:
            is_chosen = (trial.neighbors, trial.weighting) == (self.neighbors, self.weighting)
            rows.append([trial.neighbors, trial.weighting, trial.error, is_chosen])
        return {"neighbor_trials": rows}
