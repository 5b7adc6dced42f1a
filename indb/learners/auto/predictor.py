"""The predictor of auto: the best of the algorithms that it tried (its "race"), or a weighted mean of a few of them."""

import math

from msgspec import Struct, structs

from indb.core.sections import Cell, Section, Verbatim, figure
from indb.model.composite import Composite, mean_importance
from indb.model.explanation import Explanation, prediction_scale
from indb.model.predictor import Scores
from indb.model.steps import ScoringSteps
from indb.sqlgen import expr as q
from indb.sqlgen.dialect import Dialect

TITLES = {"brier": "Brier", "accuracy": "accuracy", "auc": "AUC", "rmse": "RMSE", "r2": "R²"}
MAX_ROWS_IN_BRIEF = 9


class LeaderboardRow(Struct):
    name: str
    rows: int
    """The number of validation rows that it was measured on."""
    metrics: dict[str, float]
    weight: float
    is_readable: bool
    outcome: str
    """Why it left the race; empty if it did not."""


class AutoPredictor(Composite, kw_only=True):
    weights: list[float]
    names: list[str]
    """Each part's algorithm and settings, as the user would type them."""
    leaderboard: list[LeaderboardRow]

    def __post_init__(self) -> None:
        is_aligned = len(self.parts) == len(self.weights) == len(self.names)
        if not is_aligned or not math.isclose(sum(self.weights), 1):
            raise ValueError("the weights do not match the parts")
        if min(self.weights) <= 0 or any(part.predictor.target != self.target for part in self.parts):
            raise ValueError("the parts do not belong together")
        if any(each.metrics.keys() - TITLES.keys() for each in self.leaderboard):
            raise ValueError("the leaderboard has an unknown measure")

    def score(self, steps: ScoringSteps) -> Scores:
        scores = [part.predictor.final_scores(steps) for part in self.parts]
        if len(scores) == 1:
            return Scores(scores[0].values, {}, scores[0].explanation)
        by_output = zip(*(each.values for each in scores), strict=True)
        values = [q.total(map(q.mul, self.weights, each)) for each in by_output]
        values = [q.least(each, 1.0) for each in values] if self.target.classes else values
        return Scores(values, {}, self._explain(steps, scores))

    def _explain(self, steps: ScoringSteps, scores: list[Scores]) -> Explanation | None:
        """Explain the blend's prediction, if every part is explained on that scale or in log odds."""
        scale = prediction_scale(self.target)
        parts = [each.explanation for each in scores if isinstance(each.explanation, Explanation)]
        if len(parts) < len(scores) or any(part.scale not in (scale, "log_odds") for part in parts):
            return None

        parts = [part.on_scale(steps, scale) for part in parts]

        def base(chosen: q.Expr) -> q.Expr:
            return q.total(map(q.mul, self.weights, (part.base(chosen) for part in parts)))

        def contributions(chosen: q.Expr) -> dict[str, q.Expr]:
            sums: dict[str, list[q.Expr]] = {}
            for part, weight in zip(parts, self.weights, strict=True):
                by_column = part.contributions(chosen)
                for name, size in zip(by_column, steps.add(by_column.values(), name="effect"), strict=True):
                    sums.setdefault(name, []).append(q.mul(weight, size))
            return {name: q.total(each) for name, each in sums.items()}

        return Explanation(scale, base, contributions)

    def importance(self) -> dict[str, float]:
        return mean_importance(self.parts, self.weights)

    def size(self) -> str:
        if len(self.parts) == 1:
            return f"{self.names[0]}, {self.parts[0].predictor.size()}"
        by_name = zip(self.names, self.weights, strict=True)
        return " + ".join(f"{weight:.0%} {name}" for name, weight in by_name)

    def describe(self, brief: bool) -> list[Section]:
        lines = [f"Kept {'a blend: ' * (len(self.parts) > 1)}{self.size()}.", *self._readable_lines()]
        closing = Section(lines=lines)
        sections = [self._leaderboard(brief), closing] if self.leaderboard else [closing]
        for name, part in zip(self.names, [] if brief else self.parts, strict=False):
            member = structs.replace(part.predictor, rule=self.rule)
            for section in member.describe(brief=len(self.parts) > 1):
                sections.append(structs.replace(section, title=section.title and f"{name}: {section.title}"))
        return sections

    def _leaderboard(self, brief: bool) -> Section:
        metrics = list(self.leaderboard[0].metrics)

        def cell(name: str, value: float | None) -> Cell:
            return None if value is None else Verbatim(figure(value) if name == "rmse" else f"{value:z.4f}")

        rows: list[list[Cell]] = []
        for each in self.leaderboard[: MAX_ROWS_IN_BRIEF if brief else None]:
            figures = [cell(name, each.metrics.get(name)) for name in metrics]
            outcome = Verbatim(f"{each.weight:.0%}") if each.weight else each.outcome
            rows.append([each.name, *figures, each.rows, outcome])
        header = ["", *(TITLES[name] for name in metrics), "rows", "kept"]
        return Section("Leaderboard, on validation rows", header=header, rows=rows)

    def _readable_lines(self) -> list[str]:
        kept = next((each for each in self.leaderboard if each.weight == 1), None)
        best = next((each for each in self.leaderboard if each.is_readable and not each.outcome), None)
        if kept is None or best is None:
            return []
        if best is kept:
            return ["It is a model that people can read."]
        shared = [name for name in ("auc", "accuracy", "r2") if name in kept.metrics and name in best.metrics]
        gaps = {name: round(kept.metrics[name] - best.metrics[name], 3) for name in shared}
        losses = " and ".join(f"{gap:.3f} of {TITLES[name]}" for name, gap in gaps.items() if gap > 0)
        return [f"The best readable model, --algorithm {best.name}, gives up {losses or 'nothing'}."]

    def catalog_rows(self, dialect: Dialect) -> dict[str, list[list[object]]]:
        rows: list[list[object]] = []
        for index, each in enumerate(self.leaderboard, 1):
            figures, outcome = map(each.metrics.get, TITLES), each.outcome or None
            rows.append([index, each.name, each.rows, *figures, each.weight, each.is_readable, outcome])
        return {"leaderboards": rows}
