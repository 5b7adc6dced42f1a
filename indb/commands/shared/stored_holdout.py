"""Measuring another decision rule on a model's stored held-out rows, without scoring them again."""

from collections.abc import Callable
from dataclasses import dataclass, replace

from msgspec import structs
from sqlglot import exp

from indb.catalog import copies
from indb.catalog.model import Model
from indb.core.arrays import Floats
from indb.core.errors import DatabaseError
from indb.data.columns.feature import Feature
from indb.data.rows import balancing
from indb.data.rows.rows import Rows
from indb.engines.base import Engine
from indb.engines.relation import Relation
from indb.evaluation.scored import ACTUAL, FOLD, WEIGHT, ScoredRows, score_rows
from indb.model.decision import DecisionRule
from indb.model.predictor import Predictor, Scores
from indb.model.steps import ScoringSteps
from indb.model.task import probability_columns
from indb.sqlgen import expr as q
from indb.sqlgen.kinds import HELPER_PREFIX, Column


class StoredScores(Predictor, kw_only=True):
    """A stand-in for a model on its held-out rows. Its features are the probabilities that the model gave those rows."""

    def score(self, steps: ScoringSteps) -> Scores:
        return Scores([q.column(each.name) for each in self.features])


@dataclass(frozen=True)
class JudgedRows:
    """The rows to choose and measure a rule on."""

    rows: Rows
    score: Callable[[DecisionRule], ScoredRows]
    are_recent: bool = False


def stored_scores(model: Model, rule: DecisionRule) -> StoredScores:
    names = (f"{HELPER_PREFIX}held{index}" for index in range(model.target.classes))
    features = [Feature(name, "DOUBLE", "real", "number") for name in names]
    return StoredScores(target=model.target, features=features, rule=rule, baseline=model.predictor.baseline)


def held_out_rows(
    engine: Engine,
    model: Model,
    rule: DecisionRule,
    source: Relation | None,
    factors: Floats | None,
    levels: Floats | None = None,
) -> JudgedRows | None:
    """Return the held-out rows, if they are at hand. `factors` shift each class's probabilities, and weight its rows.
    `levels` only shift them further."""
    if (holdout := open_holdout(engine, model, rule, source)) is None:
        return None
    (rows, key), scales = (
        holdout,
        [] if factors is None else (factors * (1 if levels is None else levels)).tolist(),
    )
    if factors is not None:
        rows = rows.weighted_by(balancing.by_class(rows, model.target, factors))

    def score(rule: DecisionRule) -> ScoredRows:
        # The stored probabilities have been through the earlier rule's rescaling already.
        return _rescore(model, structs.replace(rule, scales=scales, smoothing=0.0, power=1.0), rows, key)

    return JudgedRows(rows, score)


def open_holdout(
    engine: Engine, model: Model, rule: DecisionRule, source: Relation | None
) -> tuple[Rows, Column | None] | None:
    """Return the held-out rows as `StoredScores` reads them, and their key, by which any cost columns are looked up."""
    try:
        with engine.savepoint():
            held = engine.tables.find(copies.table(engine, "holdout", model.reference))
            if held is None or model.estimate is None:
                return None
            [(count,)] = engine.rows(q.select([q.count()], held.table))
    except DatabaseError:  # this role may not read them
        return None
    key = held.columns[0] if held.columns[0].name != ACTUAL.name else None
    names = {model.target.name: ACTUAL.name} | ({key.name: key.name} if key else {})
    features = (each.name for each in stored_scores(model, rule).features)
    renamed = copies.withheld_column_names(engine, model)
    outputs = probability_columns(model.target)
    stored = [name if held.find(name) else renamed.get(name, name) for name in outputs]
    names |= dict(zip(features, stored, strict=True))
    names |= {
        f"{HELPER_PREFIX}held_{each.name}": each.name for each in (WEIGHT, FOLD) if held.find(each.name)
    }
    names |= {name: name.removeprefix(HELPER_PREFIX) for name in model.segment_columns}
    columns, joins = [q.named(q.column(old, "t"), new) for new, old in names.items()], []
    if priced := [each.feature.name for each in rule.cost_columns]:
        if not (key and source and all(map(source.find, [key.name, *priced]))):
            return None
        own = q.column(source.column(key.name).name)
        values = [q.named(q.max_of(q.column(source.column(name).name)), name) for name in priced]
        by_key = q.select([q.named(own, key.name), *values], source.table, group_by=[own])
        joins = [q.join(by_key, "costs", q.eq(q.column(key.name, "costs"), q.column(key.name, "t")), "LEFT")]
        columns += [q.named(q.column(name, "costs"), name) for name in priced]
    table = engine.work.create(q.select(columns, held.table, joins=joins))
    weight = q.column(f"{HELPER_PREFIX}held_weight") if held.find(WEIGHT.name) else None
    unknown = exp.Null()
    return Rows(
        engine, table, unknown, unknown, count, count, weight=weight, design_effect=model.estimate.copies
    ), key


def _rescore(model: Model, rule: DecisionRule, rows: Rows, key: Column | None) -> ScoredRows:
    folds = len(model.estimate.folds) if model.estimate else 0
    blocks = (q.column(f"{HELPER_PREFIX}held_fold"), folds) if folds else None
    carried = [q.named(q.column(name), name) for name in model.segment_columns]
    scored = score_rows(stored_scores(model, rule), rows, key, blocks, carried)
    return replace(scored, design_effects=model.estimate.design_effects if model.estimate else {})
