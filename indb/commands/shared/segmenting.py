"""The options by which `evaluate` and `report` measure each segment of a table, and the plan that they lead to."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Annotated

from indb.catalog.model import Model
from indb.core.errors import UsageError
from indb.core.options import Help, Options
from indb.data.columns.target import Target
from indb.data.profiling.selection import named_columns
from indb.data.rows.repeats import with_copies_together
from indb.data.rows.rows import Rows
from indb.data.rows.structure import survey_rows
from indb.data.segmentation import segmentation_of
from indb.engines.relation import Relation
from indb.evaluation.segments.plan import SegmentPlan, favourable_label
from indb.sqlgen.kinds import Column
from indb.training.protection import FavourableOption


class SegmentOptions(Options, frozen=True, kw_only=True):
    by: Annotated[
        list[str], Help("Also measure each segment of these columns; by default the protected ones.")
    ] = []
    favourable: FavourableOption = None

    def columns(self, relation: Relation, models: Sequence[Model], count: Column | None) -> list[Column]:
        """Return the columns to measure by: those of --by, or else the protected ones that the table has."""
        protected = (relation.find(name) for model in models for name in model.protected_columns)
        columns = named_columns(relation, self.by) or [each for each in protected if each]
        if count and count in columns:
            raise UsageError(f'"{count.name}" cannot be both the count and in --by.', "Give it one job.")
        if self.favourable is not None and not columns:
            raise UsageError("--favourable needs --by.", "Name the column that tells the segments apart.")
        return list(dict.fromkeys(columns))

    def plan(
        self, rows: Rows, columns: Sequence[Column], target: Target, models: Sequence[Model] = ()
    ) -> tuple[SegmentPlan, Rows, list[str]]:
        """Return the plan, the rows with their units, and a note on those. The rows must have been opened with identifiers."""
        # The rows have a model's spelling of the names that it reads.
        held = {each.name.casefold(): each for each in rows.table_columns()}
        own = [each if each in held.values() else held.get(each.name.casefold(), each) for each in columns]
        plans = [model.protection.plan for model in models if model.protection and model.protection.plan]
        categories = {each.name for plan in plans for each in plan.segmentations if each.feature.is_category}
        segmentations = [segmentation_of(rows, each, each.name in categories) for each in own]
        stored = (model.options.get("favourable") for model in models)
        favourable = next((each for each in (self.favourable, *stored) if each is not None), None)
        grouped, notes = _with_units(
            rows, [each for each in rows.columns if each in held.values()], own, target
        )
        rows = replace(
            rows, unit=grouped.unit
        )  # the figures of the whole table stay as they are without --by
        return SegmentPlan(segmentations, favourable_label(target, favourable), rows.is_grouped), rows, notes


def _with_units(
    rows: Rows, columns: list[Column], by: list[Column], target: Target
) -> tuple[Rows, list[str]]:
    """Find the rows that belong together, as a fit does. Taken as independent, they would make chance look like a difference."""
    if rows.entity is not None:
        return replace(rows, unit=rows.entity), []
    actual = next((each for each in columns if each.name == target.name), None)
    others = [each for each in columns if each != actual]
    structure = survey_rows(rows, others, actual, exempt=by)
    if entity := structure.entity:
        note = f"Rows with the same {entity.column.name} seem to be one entity. The segments' intervals allow for that."
        return entity.kept_together(rows), [note]
    rows = rows if structure.key else with_copies_together(rows, others, actual)
    return rows, ["Many rows are copies of others. The segments' intervals allow for that."] * rows.is_grouped
