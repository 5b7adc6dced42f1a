"""The winner of the race, or a weighted mean of a few."""

import math

from msgspec import Struct, structs

from indb.core.sections import Cell, Section, Verbatim, figure
from indb.methods.linear.links import bounded_exp
from indb.model.composite import Composite, mean_importance
from indb.model.predictor import Scores
from indb.model.steps import ScoringSteps
from indb.sqlgen import expr as q
from indb.sqlgen.dialect import Dialect
from indb.sqlgen.expr import Expr

TITLES = {"brier": "Brier", "accuracy": "accuracy", "auc": "AUC", "rmse": "RMSE", "r2": "R²"}
BRIEF_STANDINGS = 9
ON_OUTPUT = ("cart", "id3", "c45", "chaid", "m5", "forest")
"""The learners whose effects add up to a probability."""
ON_LOG_ODDS = ("boost", "logistic", "mlp", "bayes", "scorecard")


class Standing(Struct):
    name: str
    rows: int
    """The validation rows that it was measured on."""
    metrics: dict[str, float]
    weight: float
    is_readable: bool
    outcome: str
    """Why it left the race; empty if it did not."""


class AutoPredictor(Composite, kw_only=True):
    weights: list[float]
    names: list[str]
    """For each part."""
    leaderboard: list[Standing]

    def __post_init__(self) -> None:
        if not len(self.parts) == len(self.weights) == len(self.names) or not math.isclose(
            sum(self.weights), 1
        ):
            raise ValueError("the weights do not match the parts")
        if min(self.weights) <= 0 or any(part.predictor.target != self.target for part in self.parts):
            raise ValueError("the parts do not belong together")
        if any(each.metrics.keys() - TITLES.keys() for each in self.leaderboard):
            raise ValueError("the leaderboard has an unknown measure")

    def score(self, steps: ScoringSteps) -> Scores:
        scores = [part.predictor.final_scores(steps) for part in self.parts]
        if len(scores) == 1:
            return Scores(scores[0].values, {}, scores[0].effects)
        values = [
            q.total(map(q.mul, self.weights, each))
            for each in zip(*(each.values for each in scores), strict=True)
        ]

        def effects(chosen: Expr) -> dict[str, Expr]:
            sums: dict[str, list[Expr]] = {}
            for part, weight, own in zip(self.parts, self.weights, scores, strict=True):
                assert own.effects
                moves = own.effects(chosen)
                sizes, scale = steps.add(moves.values(), name="effect"), q.literal(weight)
                if self.target.classes and part.algorithm in ON_LOG_ODDS:
                    scale = q.mul(
                        weight, _slope(steps, q.switch(chosen, enumerate(own.values)), q.total(sizes))
                    )
                for name, size in zip(moves, sizes, strict=True):
                    sums.setdefault(name, []).append(q.mul(scale, size))
            return {name: q.total(each) for name, each in sums.items()}

        values = [q.least(each, 1.0) for each in values] if self.target.classes else values
        return Scores(
            values, {}, effects if self._has_effects and all(each.effects for each in scores) else None
        )

    @property
    def _has_effects(self) -> bool:
        """Whether all the parts' effects can be put on the scale of the blend's prediction."""
        known = {0: (*ON_OUTPUT, "linear", "boost", "mlp", "svm"), 2: (*ON_OUTPUT, *ON_LOG_ODDS)}
        return all(part.algorithm in known.get(self.target.classes, ON_OUTPUT) for part in self.parts)

    def importance(self) -> dict[str, float]:
        return mean_importance(self.parts, self.weights)

    def size(self) -> str:
        if len(self.parts) == 1:
            return f"{self.names[0]}, {self.parts[0].predictor.size()}"
        return " + ".join(
            f"{weight:.0%} {name}" for name, weight in zip(self.names, self.weights, strict=True)
        )

    def describe(self, brief: bool) -> list[Section]:
        lines = [f"Kept {'a blend: ' * (len(self.parts) > 1)}{self.size()}.", *self._readable_lines()]
        sections = (
            [self._leaderboard(brief), Section(lines=lines)] if self.leaderboard else [Section(lines=lines)]
        )
        for name, part in zip(self.names, [] if brief else self.parts, strict=False):
            for section in structs.replace(part.predictor, rule=self.rule).describe(
                brief=len(self.parts) > 1
            ):
                sections.append(structs.replace(section, title=section.title and f"{name}: {section.title}"))
        return sections

    def _leaderboard(self, brief: bool) -> Section:
        metrics = list(self.leaderboard[0].metrics)

        def cell(name: str, value: float | None) -> Cell:
            return None if value is None else Verbatim(figure(value) if name == "rmse" else f"{value:z.4f}")

        rows: list[list[Cell]] = [
            [
                each.name,
                *(cell(name, each.metrics.get(name)) for name in metrics),
                each.rows,
                Verbatim(f"{each.weight:.0%}") if each.weight else each.outcome,
            ]
            for each in self.leaderboard[: BRIEF_STANDINGS if brief else None]
        ]
        header = ["", *(TITLES[name] for name in metrics), "rows", "kept"]
        return Section("Leaderboard, on validation rows", header=header, rows=rows)

    def _readable_lines(self) -> list[str]:
        kept = next((each for each in self.leaderboard if each.weight == 1), None)
        best = next((each for each in self.leaderboard if each.is_readable and not each.outcome), None)
        if kept is None or best is None:
            return []
        if best is kept:
            return ["It is a model that people can read."]
        gaps = (
            f"{kept.metrics[name] - best.metrics[name]:z.3f} of {TITLES[name]}"
            for name in ("auc", "accuracy", "r2")
            if name in kept.metrics and name in best.metrics
        )
        return [
            f"The best readable model, --algorithm {best.name}, gives up {' and '.join(gaps) or 'nothing'}."
        ]

    def catalog_rows(self, dialect: Dialect) -> dict[str, list[list[object]]]:
        rows: list[list[object]] = [
            [
                index,
                each.name,
                each.rows,
                *map(each.metrics.get, TITLES),
                each.weight,
                each.is_readable,
                each.outcome or None,
            ]
            for index, each in enumerate(self.leaderboard, 1)
        ]
        return {"leaderboards": rows}


def _slope(steps: ScoringSteps, probability: Expr, moved: Expr) -> Expr:
    """The probability that each unit of log odds added, on average, in moving that far from the base."""
    p, moved = steps.add([probability, moved], name="effect")
    start = q.div(p, q.greatest(q.add(p, q.mul(q.sub(1.0, p), bounded_exp(moved, 30.0))), 1e-200))
    slope = q.when(q.gt(q.call("ABS", moved), 1e-7), q.div(q.sub(p, start), moved), q.mul(p, q.sub(1.0, p)))
    return steps.add([slope], name="effect")[0]
