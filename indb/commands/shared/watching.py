"""Opening a table for a drift check, with whichever of a model's columns it has."""

from dataclasses import dataclass, replace
from typing import Annotated

from sqlglot import exp

from indb.catalog.model import Model
from indb.commands.shared.inputs import open_inputs, open_related
from indb.commands.shared.measuring import entity_column, held_column, readable_rows, times_as_in_fit
from indb.commands.shared.seen_rows import marked_columns
from indb.core.errors import DataError, suggestion
from indb.core.options import Help, Options, comma_separated
from indb.core.sources import DataSource
from indb.data.columns.feature import Feature
from indb.data.columns.moments import MOMENTS
from indb.data.columns.target import is_present
from indb.data.columns.values import is_null_code
from indb.data.loading.options import SourceOptions
from indb.data.profiling.selection import optional_columns
from indb.data.rows.rows import Rows
from indb.data.rows.splitting import with_group_and_time
from indb.data.rows.structure import survey_rows
from indb.derived.related.sources import RelatedSources
from indb.engines.base import Engine
from indb.engines.relation import Relation
from indb.evaluation.drift.seasons import Seasons
from indb.model.inputs import RelatedOption
from indb.model.scorer import readable_source
from indb.sqlgen import expr as q
from indb.sqlgen.kinds import Column


class MonitorOptions(Options, frozen=True, kw_only=True):
    period: Annotated[
        str | None, Help("Give figures for each month of this date, or each value of this column.")
    ] = None
    exclude: Annotated[list[str], Help("Leave these columns unchecked, with commas between.")] = []
    where: Annotated[str | None, Help("Use only rows that meet this SQL condition.")] = None
    count: Annotated[str | None, Help("A column that says how many rows each row stands for.")] = None
    related: RelatedOption = []


@dataclass(frozen=True)
class MonitoredTable:
    relation: Relation
    rows: Rows
    features: list[Feature]
    lacking: list[str]
    """The features that cannot be checked, as the table lacks them or has another type. The model can score without them."""
    period: Column | None
    is_known: q.Expr | None
    """The condition that a row's target is known. None if the table has no target column."""
    entity: q.Expr | None
    """A value that the rows of one entity have in common. None if no column identifies entities."""
    related: RelatedSources
    date: Column | None
    """The column that tells each row's month, if the model knows of seasons."""
    times: list[exp.Alias]
    """The day of each row, if the model was fitted with --time-by and the table has that column."""


def open_for_monitoring(
    engine: Engine, model: Model, table: DataSource, reading: SourceOptions, options: MonitorOptions
) -> MonitoredTable:
    checked, derived = _checked_features(model, options.exclude), model.predictor.derived
    inputs = derived.inputs(checked)
    target = [model.target.column] if model.target_name else []
    optional = [*target, *(each.trained_column for each in inputs)]
    relation, needs = open_inputs(engine, [model], table, reading, optional=optional)
    unneeded = [each for each in inputs if each.column not in needs]
    absent = [each for each in unneeded if not _is_readable(engine, relation, each.column)]
    features = [each for each in checked if not any(column in absent for column in derived.inputs([each]))]
    target = [each for each in target if relation.find(each.name)]
    needs = list(dict.fromkeys([*needs, *target, *(each.column for each in derived.inputs(features))]))
    period, count = optional_columns(relation, options.period, options.count)
    key = model.options.get("key")
    group = entity_column(model, relation) or (relation.find(key) if key else None)
    seasons = model.drift_reference.seasons if model.drift_reference else None
    date = relation.find(seasons.date[0]) if seasons else None
    time = relation.find(model.time_by) if model.time_by and target else None
    further = [*filter(None, [period, group, date, time]), *marked_columns(model, relation)]
    rows = readable_rows(engine, relation, needs, further, options.where, count)
    if period:  # a column that the model reads has taken the model's spelling by now
        name = next((each.name for each in needs if relation.find(each.name) == period), period.name)
        period = replace(period, name=name)
    found = {each.name for each in features}
    lacking = [each.name for each in checked if each.name not in found]
    entity = _entity(rows, [*needs, *filter(None, [period])], group)
    date = _date(rows, seasons, period) if seasons else None
    related = open_related(engine, [model], options.related)
    if any(each.is_derived for each in features):
        query = related.bind(model.predictor, features).derived.added_to(
            rows.select([q.star()]), features, rows.dialect
        )
        rows = replace(rows, table=engine.work.create(query), condition=None)
    is_known, times = _is_known(rows, model, target), times_as_in_fit(rows, model)
    return MonitoredTable(relation, rows, features, lacking, period, is_known, entity, related, date, times)


def _checked_features(model: Model, exclude: list[str]) -> list[Feature]:
    features = {each.name: each for each in model.predictor.derived.watched(model.predictor.features)}
    for each in model.drift_reference.columns if model.drift_reference else []:
        features |= {each.name: each} if each.name in features else {}
    excluded, known = comma_separated(exclude), {each.name.casefold() for each in features.values()}
    for name in excluded:
        if name.casefold() not in known:
            cause = f'{model.reference} has no column "{name}".'
            raise DataError(cause, suggestion(name, features, "columns"))
    folded = {name.casefold() for name in excluded}
    return [each for each in features.values() if each.name.casefold() not in folded]


def _date(rows: Rows, seasons: Seasons, period: Column | None) -> Column | None:
    """Return the column that dated the training rows, or else that of --period."""
    name, type_name = seasons.date
    date = held_column(rows, name)
    if date and date.type == type_name == "VARCHAR":  # the fit read it as dates
        return replace(date, kind="date")
    return next((each for each in (date, period) if each and each.kind in MOMENTS), None)


def _entity(rows: Rows, used: list[Column], group: Column | None) -> q.Expr | None:
    """Look for entities as a fit does, because these rows may repeat even though the training rows did not."""
    held = {each.name: each for each in rows.table_columns()}
    columns = [held[each.name] for each in rows.columns if each.name in held]
    exempt = [held[each.name] for each in used if each.name in held]
    group = group and held.get(group.name)
    if not group and not any(each.kind in ("integer", "text") for each in columns if each not in exempt):
        return None
    if entity := survey_rows(rows, columns, None, group=group, exempt=exempt).entity:
        return entity.kept_together(rows).unit
    return with_group_and_time(rows, group, None).unit if group else None


def _is_readable(engine: Engine, relation: Relation, column: Column) -> bool:
    try:
        readable_source(engine, relation, relation.table, [column])
    except DataError:
        return False
    return True


def _is_known(rows: Rows, model: Model, target: list[Column]) -> q.Expr | None:
    """Return the condition that a row has its target. A code that meant missing in training still does."""
    if not target:
        return None
    is_code = is_null_code(rows.dialect, target[0], model.predictor.features[0].null_codes)
    return q.all_of([is_present(rows.dialect, target[0]), is_code and q.negated(q.coalesce(is_code, False))])
