"""The scorer, which writes a model as one query. Holdouts, `predict`, `export` and the stored function all use it."""

from collections.abc import Sequence
from functools import partial
from typing import Annotated

from sqlglot import exp

from indb.core.errors import DataError, UsageError, listed, suggestion
from indb.core.options import Help, Options
from indb.data.columns.levels import shortened
from indb.data.columns.moments import MOMENTS
from indb.engines.base import Engine
from indb.engines.relation import Relation
from indb.model.intervals import ErrorSizes
from indb.model.predictor import BasePredictor
from indb.model.reasons import explaining_columns
from indb.model.steps import HasRows, ScoringSteps
from indb.sqlgen import expr as q
from indb.sqlgen.dialect import Dialect
from indb.sqlgen.kinds import HELPER_PREFIX, NUMERIC, Column, Level, is_zoned

Coverage = Annotated[
    float, Help("For a number: add a range that holds this share of new rows, as 0.9.", gt=0, lt=1)
]


class ExtraColumns(Options, frozen=True, kw_only=True, omit_defaults=True):
    reasons: Annotated[
        int, Help("Name this many columns that pushed most toward each prediction.", ge=0, le=20)
    ] = 0
    reasons_for: Annotated[
        Level | None, Help("Give reasons and effects for this class instead; for a number, high or low.")
    ] = None
    explain: Annotated[bool, Help("Add the base and every column's effect, which add up to the score.")] = (
        False
    )
    interval: Coverage | None = None

    def __post_init__(self) -> None:
        if self.reasons_for is not None and not (self.reasons or self.explain):
            raise UsageError(
                "--reasons-for needs --reasons or --explain.", "Say how many, as in --reasons 3."
            )


NO_EXTRAS = ExtraColumns()


def scored(
    predictor: BasePredictor,
    source: q.Source,
    dialect: Dialect,
    extras: ExtraColumns = NO_EXTRAS,
    has_rows: HasRows | None = None,
    is_exported: bool = False,
    is_stored: bool = False,
) -> tuple[exp.Select, list[exp.Alias]]:
    """Return a query of the source with helper columns added, and the output columns to select from that query.

    A query that is exported, or stored in a view or function, will become a part of the user's own queries.
    """
    with_effects = extras.explain or extras.reasons > 0
    steps = ScoringSteps(source, dialect, extras.reasons, has_rows, is_exported, with_effects)
    scores = predictor.final_scores(steps)
    generated, chosen = predictor.task.outputs(steps, scores.values, predictor.rule)
    if extras.interval:
        generated |= _errors(predictor).columns(steps, predictor.features, scores.values[0], extras.interval)
    generated |= scores.extras
    if with_effects:
        generated |= explaining_columns(steps, predictor, scores, chosen, extras.reasons_for, extras.explain)
    values = list(generated.values())
    if is_exported or is_stored:
        values = dialect.fenced_outputs(values, partial(steps.add, name="outputs"))
    return steps.query, list(map(q.named, values, generated))


def _errors(predictor: BasePredictor) -> ErrorSizes:
    if predictor.target is None or predictor.target.classes:
        raise UsageError("--interval is for a model that predicts a number.", "Drop it.")
    if predictor.errors is None:
        raise DataError(
            "An interval needs the model's errors on rows that it did not train on, and this model stored none.",
            "Fit it again without --holdout 0, or import it with a table of new rows, and --unseen.",
        )
    return predictor.errors


def can_stand_for(found: Column, needed: Column) -> bool:
    kinds = {found.kind, needed.kind}
    if needed.kind == "numeral":
        return found.kind == "text" or found.kind in NUMERIC
    if kinds <= {*MOMENTS}:  # nothing says in which zone a time without one was read off the clock
        return is_zoned(found.type) == is_zoned(needed.type)
    return len(kinds) == 1 or kinds <= {*NUMERIC}


def _was_loaded_in_utc(relation: Relation, found: Column, needed: Column) -> bool:
    """Whether this is a file's column of times with offsets, which indb 0.2 loaded as plain times in UTC. A model that
    was trained on those reads the same seconds from it now."""
    reads_seconds = found.kind == needed.kind == "timestamp" and not needed.known_levels
    return reads_seconds and is_zoned(found.type) and relation.has_offsets(found)


def _retyping_advice(found: Column, needed: Column) -> str:
    if not {found.kind, needed.kind} <= {*MOMENTS}:
        return "Cast it, for example in a view."
    if is_zoned(needed.type):
        return "Give it the zone that its times are in: by AT TIME ZONE in a view, or by offsets such as +02 in a file."
    return "Convert it to the zone of the training times, for example by AT TIME ZONE in a view."


def readable_source(engine: Engine, relation: Relation, table: q.Source, needs: Sequence[Column]) -> q.Source:
    """Return `table` with the needed columns under the model's names. Refuse it if one is absent or of another kind."""
    absent = [need.name for need in needs if relation.find(need.name) is None]
    if absent:
        names = [column.name for column in relation.columns if not column.name.startswith(HELPER_PREFIX)]
        quoted = listed(f'"{name}"' for name in absent)
        cause = f"{relation.label} lacks {quoted}, which the model needs."
        raise DataError(cause, suggestion(absent[0], names, "columns"))
    replaced = {}
    for need in needs:
        column = relation.column(need.name)
        if not (can_stand_for(column, need) or _was_loaded_in_utc(relation, column, need)):
            if engine.rows(q.select([1], relation.table, where=q.not_null(q.column(column.name)), limit=1)):
                now, then = shortened(column.type), shortened(need.type)
                cause = f'"{column.name}" is {now} in {relation.label}, but was {then} in training.'
                raise DataError(cause, _retyping_advice(column, need))
            replaced[column] = q.named(engine.dialect.typed(exp.Null(), need.type), need.name)
        elif column.name != need.name:
            replaced[column] = q.named(q.column(column.name), need.name)
    if not replaced:
        return table
    return q.select((replaced.get(column, q.column(column.name)) for column in relation.columns), table)
