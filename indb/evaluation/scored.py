"""Rows whose actual value stands beside the prediction. Every figure is an aggregate over them."""

from dataclasses import dataclass

from sqlglot import exp

from indb import expr as q
from indb.engines.base import Engine
from indb.engines.relation import HELPER_PREFIX, Column
from indb.expr import Expr
from indb.features.rows import Rows
from indb.features.target import Target
from indb.scoring.scorer import Scorer, probability_columns, unique_names


@dataclass(frozen=True)
class ScoredRows:
    """A table with `actual`, `predicted`, a classifier's probability columns, and maybe `weight` and `fold`."""

    engine: Engine
    table: exp.Table
    target: Target
    weighted: bool
    folded: bool = False

    @property
    def weight(self) -> Expr:
        return q.column("weight") if self.weighted else q.literal(1.0)


def scored_query(
    scorer: Scorer, rows: Rows, key: Column | None = None, fold: int | None = None
) -> exp.Select:
    target = scorer.target
    inputs = [
        target.name,
        *(feature.name for feature in scorer.predictor.needs()),
        *([key.name] if key else []),
    ]
    weight = q.column(f"{HELPER_PREFIX}weight")
    carried = [q.named(rows.weight, weight.name)] if rows.weight else []
    helped, generated = scorer.scored(
        rows.select([*map(q.column, dict.fromkeys(inputs)), *carried]), rows.dialect
    )
    outputs = {column.alias: column.this for column in generated}
    columns = {"actual": q.column(target.name), "predicted": outputs["prediction"]}
    columns |= {name: outputs[name] for name in probability_columns(target)}
    if rows.weight:
        columns["weight"] = weight
    if fold is not None:
        columns["fold"] = q.literal(fold)
    if key:
        columns = {unique_names([key.name], taken=columns)[0]: q.column(key.name), **columns}
    return q.select((q.named(value, name) for name, value in columns.items()), helped)


def score_rows(scorer: Scorer, rows: Rows, key: Column | None = None) -> ScoredRows:
    rows.engine.progress("Scoring")
    table = rows.engine.work_table(scored_query(scorer, rows, key))
    return ScoredRows(rows.engine, table, scorer.target, rows.weight is not None)
