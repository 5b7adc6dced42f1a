"""The support vector machine's predictor: its scoring SQL and its description."""

import math
from collections.abc import Mapping
from dataclasses import replace

import msgspec
import numpy as np

from indb.core.errors import listed
from indb.core.sections import Cell, Section, Verbatim, counted, figure
from indb.data.columns.levels import shortened
from indb.data.encoding import Encoding
from indb.learners.svm.calibration import Calibration
from indb.learners.svm.options import LossName, SolverName
from indb.learners.svm.problem import Machine
from indb.methods.kernels.kernel import Kernel
from indb.methods.kernels.vectors import Vectors
from indb.methods.linear import scoring
from indb.methods.linear.coefficients import (
    Coefficient,
    coefficient_section,
    coefficients,
    fence_lines,
    term_deviations,
)
from indb.methods.linear.links import class_probabilities
from indb.model.explanation import pick_margin
from indb.model.predictor import Predictor, Scores
from indb.model.steps import ScoringSteps
from indb.model.task import probability_columns
from indb.sqlgen import expr as q
from indb.sqlgen.dialect import Dialect

BRIEF_MACHINES = 4


class SvmPredictor(Predictor, kw_only=True):
    encoding: Encoding
    kernel: Kernel
    c: float
    loss: LossName
    solver: SolverName
    epsilon: float | None
    """A regression's epsilon, in the target's own units."""
    weights: list[list[float]]
    """The weights, (machines, terms), for the linear kernel. Other kernels have only the intercepts, (machines, 1)."""
    vectors: Vectors | None
    calibration: Calibration | None
    machines: list[Machine]
    """A single machine, or with three or more classes one for each class against the rest."""
    rows: int
    effort: str
    converged: bool
    nu: float | None = None

    def __post_init__(self) -> None:
        self.encoding.check(self.features)
        count = len(scoring.output_labels(self.target))
        shape = [self.encoding.width if self._is_linear else 1] * count
        if [len(row) for row in self.weights] != shape or len(self.machines) != count or self.rows < 1:
            raise ValueError("the weights do not match the encoding")
        calibrated = len(self.calibration.intercepts) if self.calibration else 0
        if calibrated != (count if self.target.labels else 0):
            raise ValueError("the calibration does not match the classes")
        if self.vectors is not None:
            self.vectors.check(self.encoding, self.target, count)

    @property
    def _is_linear(self) -> bool:
        return self.kernel.name == "linear"

    def holds_rows(self) -> bool:
        return self.vectors is not None

    def copied_rows(self) -> list[list[object]]:
        return self.vectors.catalog_rows(self.encoding, self.features, self.target) if self.vectors else []

    def score(self, steps: ScoringSteps) -> Scores:
        weights = np.array(self.weights)
        reused = len(weights) > 1 or not self._is_linear
        row = scoring.EncodedRow.of(steps, self.encoding, self.features, reused)
        explanation = row.explain(weights, self.target) if self._is_linear else None
        raw = map(row.score, weights) if self._is_linear else self._kernel_decisions(steps, row.columns)
        decisions = steps.add(q.cast(each, "DOUBLE") for each in raw)
        if self.calibration is None:
            return Scores(decisions, {}, explanation)
        slope, intercepts = self.calibration.slope, self.calibration.intercepts
        scores = list(map(q.add, (q.mul(slope, decision) for decision in decisions), intercepts))
        names = [name.replace("probability", "decision", 1) for name in probability_columns(self.target)]
        probabilities = class_probabilities(steps, scores, self.target.positive)
        extras = dict(zip(names if len(decisions) > 1 else ["decision"], decisions, strict=True))
        if explanation is None:
            return Scores(probabilities, extras)
        calibrated = explanation.stretched(slope).shifted(
            lambda chosen: pick_margin(chosen, intercepts, self.target)
        )
        return Scores(probabilities, extras, replace(explanation, scale="decision", calibrated=calibrated))

    def _kernel_decisions(self, steps: ScoringSteps, columns: Mapping[str, q.Expr]) -> list[q.Expr]:
        intercepts = [q.literal(row[0]) for row in self.weights]
        if not self.vectors:
            return intercepts
        sums = self.vectors.sums(steps, self.kernel, self.encoding, columns)
        return [q.add(total, intercept) for total, intercept in zip(sums, intercepts, strict=True)]

    def importance(self) -> dict[str, float]:
        weights = np.array(self.weights)
        return scoring.importance(self.encoding, self.features, weights) if self._is_linear else {}

    def size(self) -> str:
        if self.vectors is None:
            terms = self.encoding.width - len(self.encoding.categories)
            return counted(len(self.weights) * terms, "weight")
        if self.solver == "nystrom":
            return counted(len(self.vectors), "landmark")
        return counted(sum(self.vectors.rows), "support vector")

    def coefficients(self) -> list[Coefficient]:
        labels = scoring.output_labels(self.target)
        return list(coefficients(self.encoding, self.features, np.array(self.weights), labels).values())

    def _figures(self, machine: Machine) -> tuple[int, float | None, float | None, float]:
        """Return the support vectors' count, the margin's width, the leave-one-out error bound and the objective."""
        classifies = bool(self.target.labels)
        margin = 2 / math.sqrt(machine.squared_norm) if classifies and machine.squared_norm > 1e-12 else None
        bound = machine.support_vectors / self.rows if classifies else None
        return machine.support_vectors, margin, bound, machine.objective

    def describe(self, brief: bool) -> list[Section]:
        costs = [each.c or self.c for each in self.machines]
        cost = f"C {min(costs):g}" + (f" to {max(costs):g}" if len(set(costs)) > 1 else "")
        settings = f"{self.kernel}, {f'ν {self.nu:g}, which is the machine of ' if self.nu else ''}{cost}, {self.loss} loss"
        if self.epsilon is not None:
            settings += f", epsilon {figure(self.epsilon)} in the units of {self.target.name}"
        method = {"exact": "exactly", "batch": "from batches", "nystrom": "on a Nyström map"}[self.solver]
        outcome = "Solved" if self.converged else "Not converged"
        lines = [f"{settings}.", f"{outcome} {method}, in {self.effort}: {self.size()}."]
        if not self._is_linear:
            lines.append(f"It compares rows by: {listed(feature.name for feature in self.features)}.")
        lines += fence_lines(self.encoding, self.features)
        objective = "dual objective" if self.solver == "exact" else "objective"
        header = ["class", "support vectors", "margin", "leave-one-out error at most", objective]
        rows: list[list[Cell]] = []
        for label, machine in zip(scoring.output_labels(self.target), self.machines, strict=True):
            *figures, value = self._figures(machine)
            rows.append([label and shortened(label), *figures, Verbatim(f"{value:.7g}")])
        if not self.target.labels:
            header, rows = header[1::3], [row[1::3] for row in rows]
        title = "The machine" if len(rows) == 1 else "One machine for each class against the rest"
        sections = [Section(title, lines)]
        if not brief or len(rows) <= BRIEF_MACHINES:
            sections.append(Section(header=header, rows=rows))
        if self._is_linear:
            title = "Weights in the columns' own units"
            rows_of_terms, deviations = self.coefficients(), term_deviations(self.encoding, self.features)
            sections.append(coefficient_section(title, rows_of_terms, self.importance(), deviations, brief))
        return sections

    def catalog_rows(self, dialect: Dialect) -> dict[str, list[list[object]]]:
        gamma = None if self._is_linear else self.kernel.gamma
        settings = [self.loss, self.solver, self.converged]
        machines = zip(scoring.output_labels(self.target), self.weights, self.machines, strict=True)
        rows: list[list[object]] = [
            [label, self.kernel.name, gamma, each.c or self.c, *settings, own[0], *self._figures(each)]
            for label, own, each in machines
        ]
        tables = {"machines": rows}
        if self._is_linear:
            tables["coefficients"] = [list(msgspec.structs.astuple(row)) for row in self.coefficients()]
        return tables
