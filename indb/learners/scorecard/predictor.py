"""The scorecard predictor. Its probabilities are computed from its points, so the two always agree."""

import math
import textwrap
from collections.abc import Iterator
from itertools import pairwise

import numpy as np
from msgspec import Struct

from indb.core.sections import Cell, Section, Verbatim, counted
from indb.data.columns.edges import threshold_text
from indb.data.columns.feature import MISSING, Feature
from indb.data.columns.levels import shortened
from indb.methods.linear.links import class_probabilities, sigmoid
from indb.methods.linear.scoring import output_labels, shares_of
from indb.model.conditions import Condition
from indb.model.explanation import Explanation, linked, pick_margin
from indb.model.points import PointScale
from indb.model.predictor import Predictor, Scores
from indb.model.steps import ScoringSteps
from indb.sqlgen import expr as q
from indb.sqlgen.dialect import Dialect

BRIEF_BINS = 12
LEVELS_IN_BRIEF = 4
MAX_BIN_WIDTH = 60
"""A bin's list of levels wraps onto further lines beyond this many characters."""


def _in_both_widths(code: float) -> list[float]:
    """Return a special code as columns of 8-byte and of 4-byte floats hold it. For -9.9, those differ."""
    if code == round(code):
        return [code]
    narrow = np.float32(code)
    return [*dict.fromkeys([code, float(str(narrow)) if float(narrow) == code else float(narrow)])]


class Characteristic(Struct, omit_defaults=True):
    """One column on a card. The lists from `points` on have an item for each bin."""

    feature: int
    edges: list[float]
    """A number's cut points. Its codes are MISSING, the intervals that end at these, and the special codes."""
    bins: list[int | None]
    """Each code's bin. A value that training never saw has None, and earns no points."""
    points: list[float]
    rows: list[int]
    rates: list[float]
    evidence: list[float]
    coefficient: float
    information_value: float
    special_codes: list[float] = []
    """Values of a number that are in no interval."""

    def is_sound(self, feature: Feature) -> bool:
        codes = (
            feature.other_code + 1 if feature.is_category else len(self.edges) + 2 + len(self.special_codes)
        )
        return (
            len(self.bins) == codes
            and set(self.bins) - {None} == set(range(len(self.points)))
            and len(self.points) == len(self.rows) == len(self.rates) == len(self.evidence)
            and all(low < high for low, high in pairwise(self.edges))
            and min(self.rows, default=0) > 0
        )

    @property
    def mean(self) -> float:
        return float(np.average(self.points, weights=self.rows))

    @property
    def spread(self) -> float:
        return math.sqrt(np.average((np.array(self.points) - self.mean) ** 2, weights=self.rows))

    def earned(self, feature: Feature, value: q.Expr, dialect: Dialect) -> q.Expr:
        """Return the points for a `value`, which is a category's code, or a number that is NULL where missing."""
        by_code = [0.0 if each is None else self.points[each] for each in self.bins]
        if feature.is_category:
            return dialect.lookup(value, by_code)
        below = [(q.le(value, edge), points) for edge, points in zip(self.edges, by_code[1:], strict=False)]
        last, *of_special = by_code[len(self.edges) + 1 :]
        special = zip(
            (q.one_of(value, _in_both_widths(code)) for code in self.special_codes), of_special, strict=True
        )
        return q.case([*special, *below, (q.not_null(value), last)], by_code[MISSING])

    def _special_code(self, index: int) -> float | None:
        """Return the special code that a bin is for, if it is for one."""
        bins = self.bins[len(self.bins) - len(self.special_codes) :]
        return self.special_codes[bins.index(index)] if index in bins else None

    def text(self, feature: Feature, index: int, max_levels: int | None = None) -> str:
        if (code := self._special_code(index)) is not None:
            shortest = min(_in_both_widths(code), key=lambda each: len(str(each)))
            return f"{feature.name} = {threshold_text(shortest, feature.kind)} (special)"
        return self._condition(feature, index).text(feature, max_levels)

    def predicate(self, feature: Feature, index: int, value: q.Expr, dialect: Dialect) -> q.Expr:
        """Return SQL that is true for exactly the rows of a bin."""
        if (code := self._special_code(index)) is not None:
            return q.coalesce(q.one_of(value, _in_both_widths(code)), False)
        condition = self._condition(feature, index)
        codes = (each for code in self.special_codes for each in _in_both_widths(code))
        inside = [each for each in codes if condition.above < each <= condition.up_to]
        is_usual = q.coalesce(q.negated(q.one_of(value, inside)), True) if inside else None
        return q.all_of([condition.sql(feature, value, dialect), is_usual])

    def _condition(self, feature: Feature, index: int) -> Condition:
        codes = [code for code, each in enumerate(self.bins) if each == index and code != MISSING]
        missing = self.bins[MISSING] == index
        if feature.is_category:
            return Condition(self.feature, missing, codes=frozenset(codes))
        bounds = [-math.inf, *self.edges, math.inf]
        above, up_to = (bounds[codes[0] - 1], bounds[codes[-1]]) if codes else (math.inf, math.inf)
        return Condition(self.feature, missing, above, up_to)


class Scorecard(Struct):
    base: float
    characteristics: list[Characteristic]

    def ranked(self) -> list[Characteristic]:
        return sorted(self.characteristics, key=lambda each: -each.spread)


def _wrapped(text: str) -> list[str]:
    return textwrap.wrap(text, MAX_BIN_WIDTH, subsequent_indent="  ", break_on_hyphens=False)


class ScorecardPredictor(Predictor, kw_only=True):
    scale: PointScale
    cards: list[Scorecard]
    """One card for the positive class of two, or with more classes one for each class against the rest."""
    texts: dict[str, str] = {}
    """The user's own wording of the reasons, by column."""

    def __post_init__(self) -> None:
        if not self.target.classes or len(self.cards) != len(output_labels(self.target)):
            raise ValueError("the cards do not fit the classes")
        if min(self.scale.pdo, self.scale.base_odds) <= 0:
            raise ValueError("the scale is not positive")
        for each in self._characteristics():
            if not (0 <= each.feature < len(self.features) and each.is_sound(self.features[each.feature])):
                raise ValueError("a card's bins do not match its columns")

    def _characteristics(self) -> Iterator[Characteristic]:
        return (each for card in self.cards for each in card.characteristics)

    def _used(self) -> list[int]:
        return sorted({each.feature for each in self._characteristics()})

    def needs(self) -> list[Feature]:
        return [self.features[i] for i in self._used()]

    def score(self, steps: ScoringSteps) -> Scores:
        dialect, features, scale = steps.dialect, self.features, self.scale
        read = (each.code(dialect) if each.is_category else each.number(dialect) for each in self.needs())
        values = dict(zip(self._used(), steps.add(read), strict=True))

        def earned(each: Characteristic) -> q.Expr:
            return each.earned(features[each.feature], values[each.feature], dialect)

        sums = (q.total([card.base, *map(earned, card.characteristics)]) for card in self.cards)
        points = steps.add(map(scale.rounded_sum, sums), name="points")
        log_odds = [q.div(q.sub(scale.offset, each), scale.factor) for each in points]

        def base(chosen: q.Expr) -> q.Expr:
            means = (card.base + sum(each.mean for each in card.characteristics) for card in self.cards)
            return pick_margin(chosen, [(scale.offset - mean) / scale.factor for mean in means], self.target)

        def contributions(chosen: q.Expr) -> dict[str, q.Expr]:
            moves: dict[int, list[tuple[int, q.Expr]]] = {}
            for index, card in enumerate(self.cards):
                for each in card.characteristics:
                    move = q.div(q.sub(each.mean, earned(each)), scale.factor)
                    moves.setdefault(each.feature, []).append((index, move))
            if len(self.cards) > 1:
                return {features[i].name: q.switch(chosen, each, 0.0) for i, each in moves.items()}
            return {
                features[i].name: pick_margin(chosen, [own], self.target) for i, [(_, own)] in moves.items()
            }

        if len(self.cards) == 1:
            probabilities = class_probabilities(steps, log_odds, self.target.positive)
            explanation = Explanation("log_odds", base, contributions)
            return Scores(probabilities, {"points": q.cast(points[0], "DOUBLE")}, explanation)
        shares = steps.add(map(sigmoid, log_odds))
        [whole] = steps.add([q.total(shares)])
        explanation = Explanation("one_vs_rest_log_odds", base, contributions)
        return Scores([q.div(share, whole) for share in shares], {}, explanation)

    def restated(self, values: list[q.Expr]) -> dict[str, q.Expr]:
        if len(self.cards) > 1:
            return {}
        log_odds = linked(values[self.target.positive], "logit")
        return {"points": q.sub(self.scale.offset, q.mul(self.scale.factor, log_odds))}

    def reason_texts(self) -> dict[str, str]:
        return self.texts

    def point_scale(self) -> PointScale | None:
        return self.scale if len(self.cards) == 1 else None

    def importance(self) -> dict[str, float]:
        spreads = np.zeros(len(self.features))
        for each in self._characteristics():
            spreads[each.feature] += each.spread
        return shares_of(self.features, spreads)

    def size(self) -> str:
        bins = sum(len(each.points) for each in self._characteristics())
        return f"{counted(bins, 'bin')} of {counted(len(self._used()), 'column')}"

    def describe(self, brief: bool) -> list[Section]:
        cards = list(zip(output_labels(self.target), self.cards, strict=True))
        shown = cards[:1] if brief else cards
        sections = [self._card_section(shortened(str(label)), card, brief) for label, card in shown]
        scale = self.scale
        lines = [
            f"At {scale.base_score:g} points, the odds against the card's class are {scale.base_odds:g} to 1. "
            f"Every {scale.pdo:g} more points double them. A value that is not on the card earns 0."
        ]
        if len(cards) > 1:
            lines.append(
                f"Each of the {len(cards)} classes has a card. Their probabilities are scaled to add up to 1."
            )
        if self.rule.scales:
            lines.append(
                "The points are for the class rates in training; probabilities are shifted from them."
            )
        sections.append(Section(lines=lines))
        if self.texts and not brief:
            rows: list[list[Cell]] = [[name, text] for name, text in self.texts.items()]
            sections.append(Section("The wording of reasons", header=["column", "reason"], rows=rows))
        return sections

    def _card_section(self, label: str, card: Scorecard, brief: bool) -> Section:
        rows: list[list[Cell]] = [["every row", Verbatim(f"{card.base:g}"), None, None, None, None]]
        title = f"The card for {self.target.name} = {label}"
        for shown, each in enumerate(card.ranked()):
            if brief and shown and len(rows) + len(each.points) > BRIEF_BINS + 1:
                title += f" ({shown} of {len(card.characteristics)} columns; `indb show` lists all)"
                break
            feature = self.features[each.feature]
            for index, points in enumerate(each.points):
                text = each.text(feature, index, LEVELS_IN_BRIEF if brief else None)
                figures = map(Verbatim, (f"{each.rates[index]:.1%}", f"{each.evidence[index]:z.3f}"))
                value = None if index else each.information_value
                first, *rest = [text] if brief else _wrapped(text)
                rows.append([first, Verbatim(f"{points:+g}"), each.rows[index], *figures, value])
                rows += [[line, None, None, None, None, None] for line in rest]
        return Section(title, header=["bin", "points", "rows", "rate", "WoE", "IV"], rows=rows)

    def catalog_rows(self, dialect: Dialect) -> dict[str, list[list[object]]]:
        values = {i: self.derived.rule_value(self.features[i], dialect) for i in self._used()}
        rows: list[list[object]] = []
        for label, card in zip(output_labels(self.target), self.cards, strict=True):
            rows.append([label, None, "every row", "TRUE", card.base, *[None] * 5])
            for each in card.ranked():
                feature = self.features[each.feature]
                by_bin = zip(each.points, each.rows, each.rates, each.evidence, strict=True)
                for index, figures in enumerate(by_bin):
                    predicate = dialect.render(each.predicate(feature, index, values[each.feature], dialect))
                    where = label, feature.name, each.text(feature, index), predicate
                    rows.append([*where, *figures, each.coefficient, each.information_value])
        return {"scorecards": rows}
