"""One model for each group of rows, as one predictor."""

from collections.abc import Callable, Sequence
from dataclasses import replace

from msgspec import structs

from indb.core.sections import Cell, Section, counted
from indb.data.columns.feature import Feature
from indb.data.columns.levels import level_text, shown_levels
from indb.model.composite import Composite, Part, mean_importance
from indb.model.explanation import CaseReasons, Explanation, ScoreScale
from indb.model.points import PointScale
from indb.model.pooling import Pooling, RestatesScores
from indb.model.predictor import BasePredictor, Predictor, Scores
from indb.model.steps import ScoringSteps
from indb.sqlgen import expr as q
from indb.sqlgen.dialect import Dialect

MAX_LISTED_IN_BRIEF = 8
MAX_DESCRIBED = 20
OWN_MODEL = "has_own_model"


def model_number(by: Feature, dialect: Dialect) -> q.Expr:
    """Return SQL for the index of the row's group among the levels, from 1. Other rows get 0, the model of all rows."""
    return q.cast(q.mod(by.code(dialect), by.other_code), "INTEGER")


def _common_scale(by_model: Sequence[Explanation]) -> ScoreScale:
    """Return the scale to explain all groups on: that of the model of all rows, if the others convert to it. They may
    differ because auto chooses for each group, and because a group whose target never varies has a one-leaf tree."""
    scales, first = {each.scale for each in by_model}, by_model[0].scale
    needs_normalising = "one_vs_rest_log_odds" in scales and first == "probability"
    return "softmax_input" if "softmax_input" in scales or needs_normalising else first


class Grouped(Predictor, kw_only=True):
    """A predictor with a model for each group. Its last feature tells the groups apart, and has a level for each model."""

    grouping: str
    """Which subclass reads the stored model: "separate", or the folder of the learner that fitted the groups together."""

    @property
    def by(self) -> Feature:
        return self.features[-1]

    def check_models(self, count: int) -> None:
        if not self.features or not self.by.is_category or count != len(self.by.levels) + 1:
            raise ValueError("the models do not match the groups")

    def model(self, number: int) -> BasePredictor:
        """Return the model that has this `model_number`."""
        raise NotImplementedError

    def score_by(self, steps: ScoringSteps, number: q.Expr) -> Scores:
        raise NotImplementedError

    def score(self, steps: ScoringSteps) -> Scores:
        [number] = steps.add([model_number(self.by, steps.dialect)], name="group")
        scores = self.score_by(steps, number)
        return replace(scores, extras=scores.extras | {OWN_MODEL: q.gt(number, 0)})

    def group_values(self) -> list[str | None]:
        """Return each model's group as the catalog holds it: None for the model of all rows."""
        return [None, *map(level_text, self.by.levels)]

    def rows_of_models(self) -> list[int]:
        present = sum(self.by.level_rows) + self.by.pooled_rows
        return [round(present / max(1 - self.by.missing_share, 1e-12)), *self.by.level_rows]

    def sizes(self) -> list[str]:
        return [self.model(number).size() for number in range(self.by.other_code)]

    def leaning_groups(self) -> int:
        """Return how many groups take part of their prediction from the model of all rows."""
        raise NotImplementedError

    def size(self) -> str:
        return counted(len(self.by.levels), "group")

    def describe(self, brief: bool) -> list[Section]:
        rows, sizes = self.rows_of_models(), self.sizes()
        names = ["(all rows)", *shown_levels(self.by.levels)]
        largest = sorted(range(len(rows)), key=lambda number: -rows[number])
        shown = sorted(largest[: MAX_LISTED_IN_BRIEF + 1]) if brief else range(len(rows))
        title = f"A model for each {self.by.name}"
        if len(shown) < len(rows):
            title += f" (the largest {len(shown) - 1} of {len(rows) - 1:,}; `indb show` lists all)"
        table: list[list[Cell]] = [[names[index], rows[index], sizes[index]] for index in shown]
        lines = ["The model of all rows scores any other group, and NULL."]
        if leaning := self.leaning_groups():
            lines.append(f"It also steadies {counted(leaning, 'group')} with few rows.")
        sections = [Section(title, lines, [self.by.name, "training rows", "size"], table)]
        for number in [] if brief else [*sorted(largest[1 : MAX_DESCRIBED + 1]), 0]:
            for section in self.model(number).describe(brief=False):
                if section.title:
                    section.title = f"{f'{self.by.name} = ' * (number > 0)}{names[number]}: {section.title}"
                sections.append(section)
        if not brief and len(rows) > MAX_DESCRIBED + 1:
            note = f"Those are the {MAX_DESCRIBED} largest groups. The catalog has them all."
            sections.append(Section(lines=[note]))
        return sections

    def catalog_rows(self, dialect: Dialect) -> dict[str, list[list[object]]]:
        models = zip(self.group_values(), self.rows_of_models(), self.sizes(), strict=True)
        return {"group_models": [list(each) for each in models]}


class Blended(Grouped, kw_only=True):
    """Groups whose own models may be blended with the model of all rows."""

    pooling: Pooling | None = None

    def check_models(self, count: int) -> None:
        super().check_models(count)
        if self.pooling:
            self.pooling.check(count, self.target.classes or 1)

    def own_and_pooled(self, steps: ScoringSteps, number: q.Expr) -> tuple[Scores, Scores]:
        """Return the scores of the row's own model, and those of the model of all rows."""
        raise NotImplementedError

    def score_by(self, steps: ScoringSteps, number: q.Expr) -> Scores:
        own, pooled = self.own_and_pooled(steps, number)
        if self.pooling is None:
            return own
        scores = self.pooling.blend(steps, number, own, pooled, self.by.name)
        if isinstance(overall := self.model(0), RestatesScores):
            return replace(scores, extras=scores.extras | overall.restated(scores.values))
        return scores

    def leaning_groups(self) -> int:
        return sum(share < 1 for share in self.pooling.own_shares) if self.pooling else 0

    def sizes(self) -> list[str]:
        shares = self.pooling.own_shares if self.pooling else [1.0] * self.by.other_code
        return [
            size if share >= 0.995 else f"{size}, {share:.0%} of the blend"
            for size, share in zip(self.own_sizes(), shares, strict=True)
        ]

    def own_sizes(self) -> list[str]:
        return super().sizes()


class SeparateModels(Blended, kw_only=True):
    """Groups with separately fitted models of any algorithm. Each model scores every row, so they must be few."""

    parts: list[Part]
    starts: list[list[float]] = []
    """For each model and output, how far its mean lies from that of the model of all rows. This is the group's effect."""

    def __post_init__(self) -> None:
        self.check_models(len(self.parts))
        if self.starts and [*map(len, self.starts)] != [self.target.classes or 1] * len(self.parts):
            raise ValueError("the groups' effects do not match the groups")
        if any(part.predictor.target != self.target for part in self.parts):
            raise ValueError("the groups' targets differ")

    @property
    def _whole(self) -> Composite:
        return Composite(target=self.target, features=self.features, parts=self.parts)

    def members(self) -> list[BasePredictor]:
        return [self, *self._whole.members()[1:]]

    def needs(self) -> list[Feature]:
        needed = {each.name: each for each in self._whole.needs()}
        own = {each.name: each for each in self.features if each.name in needed}
        return [*(needed | own).values(), self.by]

    def reason_texts(self) -> dict[str, str]:
        return self.parts[0].predictor.reason_texts()

    def point_scale(self) -> PointScale | None:
        return self.parts[0].predictor.point_scale()

    def holds_rows(self) -> bool:
        return self._whole.holds_rows()

    def copied_rows(self) -> list[list[object]]:
        return self._whole.copied_rows()

    def model(self, number: int) -> BasePredictor:
        return structs.replace(self.parts[number].predictor, rule=self.rule, derivations=self.derivations)

    def own_and_pooled(self, steps: ScoringSteps, number: q.Expr) -> tuple[Scores, Scores]:
        scores = [part.predictor.final_scores(steps) for part in self.parts]

        def own(values: Sequence[q.Expr]) -> q.Expr:
            return q.switch(number, list(enumerate(values))[1:], values[0])

        def own_columns(by_model: list[dict[str, q.Expr]]) -> dict[str, q.Expr]:
            shared = [name for name in by_model[0] if all(name in each for each in by_model)]
            return {name: own([each[name] for each in by_model]) for name in shared}

        # A group whose target never varies has a one-leaf tree, so it takes its extra output columns from the model of all rows.
        lenders = [
            each if part.algorithm == self.parts[0].algorithm else scores[0]
            for part, each in zip(self.parts, scores, strict=True)
        ]
        explanations = [
            each.explanation.calibrated or each.explanation
            for each in scores
            if isinstance(each.explanation, Explanation)
        ]
        cases = [each.explanation.columns for each in lenders if isinstance(each.explanation, CaseReasons)]
        explanation: Explanation | CaseReasons | None = None
        if len(explanations) == len(scores):
            scale = _common_scale(explanations)
            explanations = [each.on_scale(steps, scale) for each in explanations]
            explanation = self._explain(steps, number, own, explanations)
            scores[0] = replace(scores[0], explanation=explanations[0])
        elif len(cases) == len(scores):
            explanation = CaseReasons(own_columns(cases))
        values = [own(each) for each in zip(*(each.values for each in scores), strict=True)]
        return Scores(values, own_columns([each.extras for each in lenders]), explanation), scores[0]

    def _explain(
        self,
        steps: ScoringSteps,
        number: q.Expr,
        own: Callable[[Sequence[q.Expr]], q.Expr],
        by_model: list[Explanation],
    ) -> Explanation:
        """Explain a row by its group's model. `own` picks that model's value from a list by model."""

        def contributions(chosen: q.Expr) -> dict[str, q.Expr]:
            parts = [each.contributions(chosen) for each in by_model]
            names = dict.fromkeys(name for each in parts for name in each)
            return {name: own([each.get(name, q.literal(0.0)) for each in parts]) for name in names}

        def base(chosen: q.Expr) -> q.Expr:
            return own([each.base(chosen) for each in by_model])

        def start(chosen: q.Expr) -> q.Expr:
            index = q.add(q.mul(number, len(self.starts[0])), chosen)
            return steps.dialect.lookup(index, [each for row in self.starts for each in row])

        explanation = Explanation(by_model[0].scale, base, contributions)
        return explanation.attribute_base_to(self.by.name, start) if self.starts else explanation

    def importance(self) -> dict[str, float]:
        return mean_importance(self.parts[1:] or self.parts, self.by.level_rows or [1])

    def catalog_rows(self, dialect: Dialect) -> dict[str, list[list[object]]]:
        tables = super().catalog_rows(dialect)
        tables["group_nodes"], tables["group_coefficients"] = [], []
        for number, value in enumerate(self.group_values()):
            own = self.model(number).catalog_rows(dialect)
            tables["group_nodes"] += [[value, *row] for row in own.get("nodes", [])]
            tables["group_coefficients"] += [[value, *row[:6], row[7]] for row in own.get("coefficients", [])]
        return tables
