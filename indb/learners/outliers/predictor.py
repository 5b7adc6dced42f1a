"""A model that flags outliers: a score, which is higher for odder rows, and a cutoff."""

from collections.abc import Callable

from msgspec import Struct, field

from indb.core.sections import Cell, Section, Verbatim, counted, figure
from indb.methods.clustering.mixture import Mixture, MixtureRow
from indb.model.decision import DecisionRule
from indb.model.explanation import Explanation
from indb.model.predictor import BasePredictor, Scores
from indb.model.steps import ScoringSteps
from indb.model.task import Task
from indb.sqlgen import expr as q
from indb.sqlgen.dialect import Dialect

BRIEF_REASONS = 6
TINY = 1e-100


class OutlierTask(Task):
    name = "outliers"
    leading_column = "score"

    def __init__(self, cutoff: float) -> None:
        self.cutoff = cutoff

    @property
    def aim(self) -> str:
        return "flagging unusual rows"

    def outputs(
        self, steps: ScoringSteps, values: list[q.Expr], rule: DecisionRule
    ) -> tuple[dict[str, q.Expr], q.Expr]:
        return {"prediction": q.gt(values[0], self.cutoff), "score": values[0]}, q.literal(0)


class OutlierCutoff(Struct):
    """The score above which rows are flagged, for one share of outliers."""

    share: float
    """The share that was asked for."""
    score: float
    rows: int
    """How many of the scored training rows it flags."""
    flagged_share: float
    """The share of those rows' weight that it flags."""


class OutlierFindings(Struct):
    """The cutoffs and the reasons that scoring the training rows, or a sample of them, gave."""

    cutoff: OutlierCutoff = field(default_factory=lambda: OutlierCutoff(0.0, 0.0, 0, 0.0))
    others: list[OutlierCutoff] = []
    """The cutoffs for other shares, for comparison."""
    scored_rows: int = 0
    first_reasons: dict[str, int] = {}
    """For each column, the number of flagged rows whose first reason it is. The commonest comes first."""


class OutlierPredictor(BasePredictor, kw_only=True):
    target: None
    findings: OutlierFindings = field(default_factory=OutlierFindings)

    @property
    def task(self) -> Task:
        return OutlierTask(self.findings.cutoff.score)

    @property
    def signed_score_base(self) -> float:
        """Return the base for explaining a score that may be negative: at most 0, and below every flagged score."""
        return min(0.0, self.findings.cutoff.score)

    def _method_lines(self) -> list[str]:
        raise NotImplementedError

    def describe(self, brief: bool) -> list[Section]:
        findings, cutoff = self.findings, self.findings.cutoff
        flags = (
            f"It flags a row whose score is above {figure(cutoff.score)}: {cutoff.rows:,} of the "
            f"{findings.scored_rows:,} rows that set the cutoff ({cutoff.flagged_share:.2%})."
        )
        sections = [Section("Outliers", [flags, *self._method_lines()])]
        reasons: list[list[Cell]] = [
            [name, count, Verbatim(f"{count / max(cutoff.rows, 1):.0%}")]
            for name, count in findings.first_reasons.items()
        ]
        if reasons:
            header = ["first reason", "flagged rows", "share"]
            shown = reasons[: BRIEF_REASONS if brief else None]
            sections.append(Section("What makes them odd", [], header, shown))
        if not brief:
            rows: list[list[Cell]] = [
                [Verbatim(f"{each.share:g}"), each.score, each.rows] for each in self._cutoffs()
            ]
            sections.append(Section("Other cutoffs", [], ["share", "score above", "flagged rows"], rows))
        return sections

    def _cutoffs(self) -> list[OutlierCutoff]:
        return sorted([self.findings.cutoff, *self.findings.others], key=lambda each: each.share)

    def catalog_rows(self, dialect: Dialect) -> dict[str, list[list[object]]]:
        rows: list[list[object]] = [
            [each.share, each.score, each.rows, each.flagged_share, each is self.findings.cutoff]
            for each in self._cutoffs()
        ]
        return {"outlier_cutoffs": rows}


def share_out_score(
    steps: ScoringSteps, score: q.Expr, parts: Callable[[], dict[str, q.Expr]], base: float = 0.0
) -> Explanation:
    """Explain a score by sharing its excess over the base among the columns, in proportion to non-negative parts."""

    def contributions(_: q.Expr) -> dict[str, q.Expr]:
        by_column = parts()
        sizes = steps.add((q.add(part, TINY) for part in by_column.values()), name="misfit")
        [factor] = steps.add([q.div(q.sub(score, base), q.total(sizes))], name="scale")
        return {name: q.mul(size, factor) for name, size in zip(by_column, sizes, strict=True)}

    return Explanation("outlier_score", lambda _: q.literal(base), contributions)


class MixtureDistance(OutlierPredictor, kw_only=True):
    mixture: Mixture

    def __post_init__(self) -> None:
        self.mixture.check(self.features)

    def score(self, steps: ScoringSteps) -> Scores:
        row = MixtureRow.of(steps, self.mixture, self.features)
        [distance] = steps.add([row.distance()], name="distance")
        return Scores([distance], {}, share_out_score(steps, distance, row.own_misfits))

    def size(self) -> str:
        return counted(len(self.mixture.components), "Gaussian")

    def _method_lines(self) -> list[str]:
        return [
            f"The score is the row's distance, in standard deviations, from the likeliest of {self.size()}."
        ]
