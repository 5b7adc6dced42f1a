"""Checking the rows to score against what a model remembers of its training rows."""

import math
import re
from collections.abc import Iterable, Iterator, Sequence
from typing import Annotated, Any, Literal, NamedTuple

import numpy as np
from msgspec import Struct
from sqlglot import exp

from indb.core.errors import NAMES_LISTED, DataError, listed
from indb.core.options import Help, Options
from indb.data.columns.clocks import are_period_labels, is_clock
from indb.data.columns.distribution import OTHER_SCALE, clamped
from indb.data.columns.feature import MISSING, Feature
from indb.data.columns.spread import chunks
from indb.data.encoding import LARGEST
from indb.engines.base import Engine
from indb.model.derivation import DerivedColumns
from indb.model.predictor import BasePredictor
from indb.sqlgen import expr as q
from indb.sqlgen.kinds import TEMPORAL

SAMPLE_ROWS = 10_000
WATCHED_SAMPLE_ROWS = 500
"""A derived column that is only watched, such as a text's share of familiar words, is costly and is checked on fewer rows."""
MIN_RISE = 0.05
MIN_ODDS_RATIO = 3
MIN_EVIDENCE = math.log(100)
"""A warning needs this much evidence. By Chernoff's bound, chance reaches it less than once in a hundred times."""
MIN_ROWS_TO_REFUSE = 20
MIN_USABLE_FRACTION = 0.1
"""A column is unusable once its share of good values falls to this fraction of what it was in training."""
MIN_IMPORTANCE_TO_REFUSE = 0.05
WHOLE_CYCLES = (7, 12)
"""The numbers of weekdays and months. A model that has seen them all can meet no new one."""

Problem = Literal["missing", "unseen", "out of range", "much smaller", "much larger", "repeated"]
_WORDS: dict[Problem, str] = {
    "missing": "missing",
    "unseen": "levels that the model does not know",
    "out of range": "outside the training range",
    "much smaller": "under a tenth of a typical training value",
    "much larger": "over ten times a typical training value",
    "repeated": "repeated",
}

RelatedOption = Annotated[
    list[str] | dict[Any, Any],
    Help("Read another table in place of a related one, as payments=payments_2025. May be repeated."),
]


class InputOptions(Options, frozen=True, kw_only=True):
    allow_unusable: Annotated[
        bool, Help("Continue even if an important column's values are unlike those in training.")
    ] = False
    related: RelatedOption = []


class InputWarning(Struct):
    model: str
    column: str
    problem: Problem
    share: float
    training_share: float
    unusable: bool
    """Whether the column has hardly a value left that the model can use."""

    def __str__(self) -> str:
        found = f"{self.share:.0%} of the values are {_WORDS[self.problem]}"
        column = self.column
        if text := re.fullmatch(r"familiar_words\((.*)\)", column):
            what = "have no words" if self.problem == "missing" else "differ in their vocabulary or language"
            column, found = text[1], f"{self.share:.0%} of the texts {what}"
        return f"In {column}, {found}, against {self.training_share:.0%} when {self.model} was trained."


def warning_lines(warnings: Sequence[InputWarning]) -> list[str]:
    lines = [str(each) for each in warnings[:NAMES_LISTED]]
    others = dict.fromkeys(each.column for each in warnings[NAMES_LISTED:])
    return [*lines, f"Other columns differ too: {listed(others)}."] if others else lines


class _Bounds(NamedTuple):
    """The range in which a number, or a category's code, lay in training."""

    low: float = -LARGEST
    high: float = LARGEST
    far_low: float = -LARGEST
    far_high: float = LARGEST
    """A value below `far_low` or above `far_high` is unusable, and not merely new."""
    tiny: float = 0.0
    huge: float = LARGEST


class _Tally(NamedTuple):
    rows: int
    present: int
    outside: int
    far_outside: int
    nonzero: int
    """The number of values other than 0."""
    tiny: int
    huge: int


def _bounds(feature: Feature, time_by: str | None) -> _Bounds:
    """Return a feature's bounds. A clock may take any later value, and a label of a period any new one."""
    moves_on = is_clock(feature, time_by)
    if feature.is_category:
        if moves_on and (are_period_labels(feature.levels) or len(feature.levels) not in WHOLE_CYCLES):
            return _Bounds()
        last = float(len(feature.levels))
        return _Bounds(high=last, far_high=last)
    if not (known := feature.distribution):
        return _Bounds()
    # A running total outgrows its training range, so a tenth of its size is allowed even if that range is narrow.
    far = max(known.high - known.low, 0.1 * abs(known.high))
    sizes = known.typical / OTHER_SCALE, known.typical * OTHER_SCALE
    bounds = _Bounds(*map(clamped, (known.low, known.high, known.low - far, known.high + far, *sizes)))
    return bounds._replace(high=LARGEST, far_high=LARGEST, huge=LARGEST) if moves_on else bounds


def _count_problems(feature: Feature, tally: _Tally) -> Iterator[tuple[Problem, float, int, int, int]]:
    """Yield each problem with its share in training, and the numbers of rows checked, affected and made unusable."""
    missing, is_time = tally.rows - tally.present, feature.kind in TEMPORAL
    yield "missing", feature.missing_share, tally.rows, missing, missing
    outside = tally.present, tally.outside, 0 if is_time else tally.far_outside
    if feature.is_category:
        # Good and Turing: new levels come about as often as those that were seen once.
        rare = feature.pooled_rows + feature.level_rows.count(1)
        yield "unseen", rare / max(feature.pooled_rows + sum(feature.level_rows), 1), *outside
    elif known := feature.distribution:
        yield "out of range", known.below_share + known.above_share, *outside
        if known.typical and not is_time:
            yield "much smaller", known.tiny_share, tally.nonzero, tally.tiny, tally.tiny
            yield "much larger", known.huge_share, tally.nonzero, tally.huge, tally.huge


def is_far_above(share: float, usual: float, rows: int, trained_rows: int) -> bool:
    usual = (usual * trained_rows + 1) / (trained_rows + 2)
    if share < usual + MIN_RISE or share * (1 - usual) < MIN_ODDS_RATIO * usual * (1 - share):
        return False
    pairs = ((share, usual), (1 - share, 1 - usual))
    # The training share is itself from a sample.
    return min(rows, trained_rows) * sum(p * math.log(p / r) for p, r in pairs if p) >= MIN_EVIDENCE


def is_unusable(good_rows: int, expected: float) -> bool:
    """Whether hardly any rows have a good value, where training would lead one to expect this many."""
    return expected >= MIN_ROWS_TO_REFUSE and good_rows <= MIN_USABLE_FRACTION * expected


def _tally_query(
    engine: Engine,
    source: q.Source,
    derived: DerivedColumns,
    features: Sequence[Feature],
    time_by: str | None,
    row_count: int,
) -> exp.Select:
    """Return a query of each feature's index and its `_Tally`, on a sample of the rows."""
    dialect, index, value = engine.dialect, q.column("column_index"), q.column("value")
    names = [q.column(each.name) for each in derived.inputs(features)]
    sample = q.select(names, source, order_by=[exp.Rand()], limit=row_count)
    sample = derived.added_to(sample, features, dialect)
    read = [each.as_input().code(dialect) if each.is_category else each.number(dialect) for each in features]
    stack = engine.work.stacked(sample, [q.cast(each, "DOUBLE") for each in read])
    is_category = dialect.flag(index, np.array([each.is_category for each in features]))
    is_present = q.all_of([q.not_null(value), q.any_of([q.ne(value, MISSING), q.negated(is_category)])])
    limits = (
        _Bounds() if derived.grows_with_time(each.name) else _bounds(each, time_by) for each in features
    )
    bounds = zip(*limits, strict=True)
    low, high, far_low, far_high, tiny, huge = (dialect.lookup(index, list(each)) for each in bounds)
    size, is_nonzero = q.call("ABS", value), q.ne(value, 0)
    is_outside = q.negated(q.between(value, low, high))
    is_far = q.negated(q.between(value, far_low, far_high))
    is_tiny = q.all_of([is_nonzero, q.lt(size, tiny)])
    conditions = [is_present, is_outside, is_far, is_nonzero, is_tiny, q.gt(size, huge)]
    counts = [q.count(), *(q.count(q.when(each, 1)) for each in conditions)]
    return q.select([index, *counts], stack, group_by=[index], order_by=[index])


class InputCheck:
    """The queries that tally a model's inputs, and the judgement of their results. The two are apart so that the
    queries can be prepared once and run for many frames."""

    def __init__(
        self,
        engine: Engine,
        source: q.Source,
        predictor: BasePredictor,
        time_by: str | None,
        only: Sequence[Feature] | None = None,
    ) -> None:
        """`only` names the features to check, in place of those that are always checked."""
        self._predictor, derived = predictor, predictor.derived
        needs = derived.checked(predictor.needs()) if only is None else only
        scored = {each.name for each in predictor.needs()}
        self._needs = needs
        self._only_watched = {
            each.name: each for each in needs if each.is_derived and each.name not in scored
        }
        fully_checked = [each for each in needs if each.name not in self._only_watched]
        parts = [(chunk, SAMPLE_ROWS) for chunk in chunks(fully_checked)]
        parts += [([each], WATCHED_SAMPLE_ROWS) for each in self._only_watched.values()]
        self._parts = [features for features, _ in parts]
        self.queries = [_tally_query(engine, source, derived, part, time_by, size) for part, size in parts]

    def warnings(
        self, results: Iterable[Sequence[Sequence[int]]], model: str, trained_rows: int, options: InputOptions
    ) -> list[InputWarning]:
        """Judge the rows that each of the queries gave."""
        warnings = []
        for features, tallies in zip(self._parts, results, strict=True):
            for index, *counts in tallies:
                feature = features[index]
                for problem, usual, rows, found, spoiled in _count_problems(feature, _Tally(*counts)):
                    if problem == "unseen" and self._predictor.derived.reads_unseen_levels(feature.name):
                        continue
                    if found and is_far_above(found / rows, usual, rows, trained_rows):
                        unusable = is_unusable(rows - spoiled, rows * (1 - usual))
                        unusable &= feature.name not in self._only_watched
                        warnings.append(
                            InputWarning(model, feature.name, problem, found / rows, usual, unusable)
                        )
        return _ranked_or_refused(warnings, self._predictor, self._needs, options) if warnings else []


def checked_inputs(
    engine: Engine,
    source: q.Source,
    predictor: BasePredictor,
    model: str,
    trained_rows: int,
    time_by: str | None,
    options: InputOptions,
) -> list[InputWarning]:
    """Warn of the columns that are far from what they were in training, the worst first.

    Raise a DataError if the unusable ones matter to the model.
    """
    check = InputCheck(engine, source, predictor, time_by)
    return check.warnings(map(engine.rows, check.queries), model, trained_rows, options)


def _ranked_or_refused(
    warnings: list[InputWarning], predictor: BasePredictor, needs: Sequence[Feature], options: InputOptions
) -> list[InputWarning]:
    derived, model = predictor.derived, warnings[0].model
    # If the model reports no importance, all of its columns count as important.
    by_feature = predictor.importance() or {each.name: 1.0 for each in needs}
    importance = {each.name: derived.total_importance(each.name, by_feature) for each in needs}
    warnings.sort(key=lambda each: (not each.unusable, -importance.get(each.column, 0)))
    lost = {each.column: each for each in warnings if each.unusable}
    unranked = lost.keys() - {each.name for each in predictor.features}  # an exposure scales every prediction
    matters = unranked or sum(importance.get(name, 0) for name in lost) >= MIN_IMPORTANCE_TO_REFUSE
    if matters and not options.allow_unusable:
        details = " ".join(warning_lines([*lost.values()]))
        raise DataError(
            f"{model} depends on {listed(lost)}, whose values here are unlike those in training. {details}",
            "Give the values as they were spelled and scaled in training, or add --allow-unusable to go on.",
        )
    return warnings
