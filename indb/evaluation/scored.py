"""Scored rows, which hold each row's actual value beside its prediction. Every measure is an aggregate over them."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace

import numpy as np
from sqlglot import exp

from indb.core.arrays import Floats
from indb.core.names import unique_names
from indb.data.columns.edges import DAY
from indb.data.columns.moments import MOMENTS
from indb.data.columns.target import Target
from indb.data.columns.values import matched_level
from indb.data.rows.rows import Rows
from indb.engines.base import Engine
from indb.model.decision import CostColumn, DecisionRule
from indb.model.grouped import Grouped
from indb.model.predictor import BasePredictor, Predictor
from indb.model.scorer import scored
from indb.model.task import probability_columns
from indb.sqlgen import expr as q
from indb.sqlgen.dialect import Dialect
from indb.sqlgen.kinds import HELPER_PREFIX, Column

ACTUAL, PREDICTED, WEIGHT, FOLD = map(q.column, ("actual", "predicted", "weight", "fold"))
COPIED_FROM_ROWS = 20_000
MAX_COPIED_SHARE = 0.4
GROUP = q.column(f"{HELPER_PREFIX}group")
ENTITY = q.column(f"{HELPER_PREFIX}entity")
TIME = q.column(f"{HELPER_PREFIX}scored_day")
_COST = f"{HELPER_PREFIX}cost"


@dataclass(frozen=True)
class ScoredRows:
    """A table or query with the columns `actual` and `predicted`, and optionally `weight` and `fold`."""

    engine: Engine
    source: q.Source
    target: Target
    scores: Mapping[int, q.Expr]
    """Each class's score, by the class's index. It is greater for rows that are likelier to be of that class."""
    weighted: bool
    are_probabilities: bool = True
    folds: int = 0
    """The greatest value in `fold`, which counts from 1; 0 if the rows are measured as one."""
    costs: Sequence[Sequence[float]] = ()
    cost_columns: Sequence[CostColumn] = ()
    """`costs` and `cost_columns` are as in `DecisionRule`. With cost columns, the source also has the `cost_values`."""
    baselines: Sequence[Sequence[float]] = ()
    """The `baseline` of each model that scored rows, in the order of the folds."""
    copies: float = 1.0
    """The number of rows divided by the number of distinct rows. Copies add nothing to an estimate's precision."""
    decides: bool = True
    """False if there are only scores without a cutoff, in which case `predicted` is a placeholder."""
    has_groups: bool = False
    """Whether the source has the column GROUP."""
    has_entities: bool = False
    """Whether the source has the column ENTITY, from which `design_effects` are then measured."""
    has_times: bool = False
    """Whether the source has the column TIME. Rows that share it may be alike too."""
    design_effects: Mapping[str, float] = field(default_factory=dict)
    """For each measure, how many rows tell as much as one independent row."""

    def design_effect(self, name: str) -> float:
        """Return a measure's design effect. One that was not measured is taken to be as large as any other."""
        return self.design_effects.get(name, max(self.design_effects.values(), default=self.copies))

    def is_class(self, index: int, column: q.Expr = ACTUAL) -> q.Expr:
        return q.eq(self.level(column), q.literal(self.target.labels[index]))

    @property
    def amounts(self) -> list[q.Expr]:
        """The values that a row's costs are multiples of: 1, and the row's value in each cost column."""
        return [q.literal(1.0), *(q.column(f"{_COST}{index}") for index in range(len(self.cost_columns)))]

    @property
    def is_positive(self) -> q.Expr:
        """1 for a row of the positive class, else 0."""
        return q.when(self.is_class(self.target.positive), 1, 0)

    @property
    def weight(self) -> q.Expr:
        return WEIGHT if self.weighted else q.literal(1.0)

    def weighed(self, value: q.Expr) -> q.Expr:
        return q.mul(WEIGHT, value) if self.weighted else value

    def level(self, column: q.Expr) -> q.Expr:
        """Return ACTUAL or PREDICTED in a form that can be compared with the target's labels."""
        renamed = replace(self.target.column, name=column.name)
        return matched_level(self.engine.dialect, renamed, self.target.labels)

    def learned_baselines(self) -> Floats | None:
        """Return each fold's training class rates or mean, in the shape (folds, outputs), or None if not known."""
        if not self.baselines or not all(self.baselines):
            return None
        each, folds = np.array(self.baselines), self.folds or 1
        return each if len(each) == folds else np.tile(each.mean(axis=0), (folds, 1))

    def with_costs(self, rule: DecisionRule) -> "ScoredRows":
        return replace(self, costs=rule.costs, cost_columns=rule.cost_columns)

    def pooled(self) -> "ScoredRows":
        return replace(self, folds=0)


def cost_values(rule: DecisionRule, dialect: Dialect) -> list[exp.Alias]:
    return [q.named(each.value(dialect), f"{_COST}{index}") for index, each in enumerate(rule.cost_columns)]


def entity_values(rows: Rows) -> list[exp.Alias]:
    """Return the column to carry, if the rows have entities, so that the intervals can allow for them."""
    entity = rows.unit if rows.are_units_mixed else rows.entity
    return [] if entity is None else [q.named(entity, ENTITY.name)]


def time_values(time: Column | None, number: q.Expr | None) -> list[exp.Alias]:
    """Return the column to carry, so that the intervals can allow for what a day's rows have in common.

    `number` reads the column `time`. If that is no date, the rows of each of its values are taken together.
    """
    if time is None or number is None:
        return []
    return [q.named(q.floor(q.div(number, float(DAY))) if time.kind in MOMENTS else number, TIME.name)]


def score_name(predictor: BasePredictor) -> str:
    """Return the name that the model's main output (`Task.leading_column`) has in a `scored_table`."""
    name = predictor.task.leading_column
    return PREDICTED.name if name == "prediction" else name


def _actual(target: Target, rows: Rows) -> q.Expr:
    """Return the rows' target, with any other spelling of a label changed to the model's own."""
    if not target.classes:
        return q.column(target.name) if target.kind == "integer" else target.value(rows.dialect)
    if target.kind != "text":
        return q.column(target.name)
    # An enum or the like can hold no other spelling, and keeps its type.
    is_same_enum = target.type != "VARCHAR" and any(
        (each.name, each.type) == (target.name, target.type) for each in rows.table_columns()
    )
    return q.column(target.name) if is_same_enum else target.matched_label(rows.dialect)


def scored_table(
    predictor: BasePredictor,
    rows: Rows,
    key: Column | None = None,
    fold: q.Value | None = None,
    into: exp.Table | None = None,
    carried: Sequence[exp.Alias] = (),
    has_target: bool = True,
) -> exp.Table:
    """Score rows into a new work table, or append them to `into`. Without a target, only the score is kept."""
    target = predictor.target if has_target else None
    inputs = [each.name for each in (target, *(each.column for each in predictor.inputs()), key) if each]
    if not inputs:  # a tree without a split reads no column, and a query needs one
        carried = [*carried, q.named(1, f"{HELPER_PREFIX}row")]
    if isinstance(predictor, Grouped):
        carried = [*carried, q.named(rows.dialect.text(predictor.by.level(rows.dialect)), GROUP.name)]
    derived = {each.sql_name for each in predictor.needs() if each.is_derived}
    late = [each for each in carried if any(column.name in derived for column in each.find_all(exp.Column))]
    carried = [each for each in carried if each not in late]  # only the scorer's steps have derived columns
    extras = {name: value for name, value in (("weight", rows.weight), ("fold", fold)) if value is not None}
    helpers = [q.named(value, HELPER_PREFIX + name) for name, value in extras.items()]
    source, copy = rows.select([*map(q.column, dict.fromkeys(inputs)), *helpers, *carried]), None
    # A vectorised engine scores a small part of a large table faster from a compact copy.
    if rows.dialect.works_in_vectors and rows.table_count >= max(
        COPIED_FROM_ROWS, rows.count / MAX_COPIED_SHARE
    ):
        copy = rows.engine.work.create(source)
    helped, generated = scored(
        predictor, copy or source, rows.dialect, has_rows=lambda count: rows.count >= count
    )
    outputs = {column.alias: column.this for column in generated}
    if target:
        columns = {ACTUAL.name: _actual(target, rows), PREDICTED.name: outputs["prediction"]}
        columns |= {name: outputs[name] for name in probability_columns(target)}
    else:
        columns = {score_name(predictor): q.cast(outputs[predictor.task.leading_column], "DOUBLE")}
    columns |= {name: q.column(HELPER_PREFIX + name) for name in extras}
    columns |= {each.alias: q.column(each.alias) for each in carried}
    columns |= {each.alias: each.this for each in late}
    if key:
        [name] = unique_names([key.name], taken=[*columns, WEIGHT.name, FOLD.name])
        columns = {name: q.column(key.name)} | columns
    query = q.select(map(q.named, columns.values(), columns), helped)
    table = rows.engine.work.append(into, query) if into else rows.engine.work.create(query)
    if copy:
        rows.engine.work.discard(copy)
    return table


def scored_from(
    predictor: Predictor, rows: Rows, source: q.Source, folds: int, pricing: DecisionRule
) -> ScoredRows:
    """Wrap `source`, which reads the predictor's `scored_table` of these rows, as scored rows."""
    scores = dict(enumerate(map(q.column, probability_columns(predictor.target))))
    found = ScoredRows(rows.engine, source, predictor.target, scores, rows.weight is not None, folds=folds)
    return replace(found.with_costs(pricing), baselines=[predictor.baseline], copies=rows.design_effect)


def score_rows(
    predictor: Predictor,
    rows: Rows,
    key: Column | None = None,
    blocks: tuple[q.Expr, int] | None = None,
    carried: Sequence[exp.Alias] = (),
    pricing: DecisionRule | None = None,
) -> ScoredRows:
    """Score rows for measuring. `blocks` gives each row's fold, from 1, and the number of folds. `carried` are further
    columns to keep, named with HELPER_PREFIX. `pricing` replaces the costs of the predictor's own rule."""
    rows.engine.progress("Scoring")
    (fold, folds), pricing = blocks or (None, 0), pricing or predictor.rule
    table = scored_table(predictor, rows, key, fold, carried=[*carried, *cost_values(pricing, rows.dialect)])
    result = scored_from(predictor, rows, table, folds, pricing)
    names, has_groups = {each.alias for each in carried}, isinstance(predictor, Grouped)
    return replace(
        result, has_groups=has_groups, has_entities=ENTITY.name in names, has_times=TIME.name in names
    )


def add_fold(
    earlier: ScoredRows | None,
    predictor: Predictor,
    rows: Rows,
    key: Column | None = None,
    carried: Sequence[exp.Alias] = (),
) -> ScoredRows:
    """Score these rows, and add them to the `earlier` ones as their next fold."""
    if earlier is None:
        return score_rows(predictor, rows, key, (q.literal(1), 1), carried)
    assert isinstance(earlier.source, exp.Table)
    fold = earlier.folds + 1
    costs = cost_values(predictor.rule, rows.dialect)
    table = scored_table(predictor, rows, key, fold, earlier.source, [*carried, *costs])
    return replace(earlier, source=table, folds=fold, baselines=[*earlier.baselines, predictor.baseline])
