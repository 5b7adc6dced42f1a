"""Deciding which rows every split keeps on one side, from what is known of the rows and from the user's options."""

from dataclasses import replace

from indb.data.profiling.selection import Selection
from indb.data.rows.repeats import is_table_of_counts, with_copies_together
from indb.data.rows.rows import Rows
from indb.data.rows.splitting import share_ending_early, with_group_and_time
from indb.data.rows.structure import Entity
from indb.derived.options import DerivedOptions, DeriveSettings
from indb.derived.sources import text_columns
from indb.sqlgen.kinds import Column

MIN_SHARE_ENDING_EARLY = 0.2
"""With --time-by, entities are kept whole only if at least this share of the rows is then left to train on."""
_HOW_TO_UNDO = "To split rows one by one, add --no-entities."


def arranged_selection(
    selection: Selection,
    group: Column | None,
    time: Column | None,
    by: Column | None,
    finds_entities: bool,
    needs_time: bool = True,
) -> Selection:
    """Return the selection with its rows ready to split. `group`, `time` and `by` are the columns that the user named.

    Unless it `needs_time`, the time gives way where later rows would be no fair test.
    """
    rows, entity = selection.rows, selection.structure.entity
    notes: list[str] = []
    features = [*(each.column for each in selection.candidates), *filter(None, [by])]
    if rows.weight is not None and is_table_of_counts(rows, features, selection.target):
        rows = with_group_and_time(replace(rows, holds_counts=True), group, time)
    elif group:
        is_measured = entity and entity.column.name == group.name
        design_effect = entity.design_effect if entity and is_measured else 1
        rows = replace(with_group_and_time(rows, group, time), design_effect=design_effect)
    elif entity and finds_entities:
        rows, notes = _keep_entities_together(rows, entity, time, needs_time)
    else:
        # Rows with different keys are different cases, however alike they are.
        if finds_entities and not selection.key:
            rows = with_copies_together(rows, features, selection.target.column)
        if rows.is_grouped:
            notes = [
                f"{1 - 1 / rows.design_effect:.0%} of the rows are copies of others, as after a join, so copies stay "
                f"on one side of every split. {_HOW_TO_UNDO}"
            ]
        rows = with_group_and_time(rows, None, time)
    timeless = selection.rows.count - rows.count
    skipped = {f"no value in {time.name}": timeless} if time and timeless else {}
    return replace(selection, rows=rows, skipped=selection.skipped | skipped, notes=selection.notes + notes)


def _keep_entities_together(
    rows: Rows, entity: Entity, time: Column | None, needs_time: bool
) -> tuple[Rows, list[str]]:
    """Keep each entity's rows together, and return them with a note for the user.

    With a time, later rows of known entities are a fair test, unless they only repeat the entity's earlier target.
    """
    name = entity.column.name
    found = f"Rows with the same {name} seem to be one entity ({entity.rows_each:.1f} rows on average)"
    kept = f"{found}, so they stay on one side of every split, as with --group-by. {_HOW_TO_UNDO}"
    if time is None:
        return entity.kept_together(rows), [kept]
    if entity.fixes_target:
        whole = with_group_and_time(rows, entity.column, time)
        if share_ending_early(whole) >= MIN_SHARE_ENDING_EARLY:
            return replace(whole, design_effect=entity.design_effect), [kept]
        if not needs_time:
            why = f"Later rows of one {name} only repeat its target, so the test rows are not chosen by {time.name}."
            return entity.kept_together(rows), [kept, why]
    parted = (
        f"{found}, and {'--time-by' if needs_time else '--as-of'} tests on later rows of the same entities. "
        f"For an estimate on new ones, use --group-by {name} instead."
    )
    rows = replace(rows, design_effect=entity.design_effect, entity=entity.kept_together(rows).unit)
    return with_group_and_time(rows, None, time), [parted]


def with_similar_texts_together(selection: Selection, options: DerivedOptions) -> Selection:
    """Keep near-copies of a text on one side of every split. Later rows are a fair test even if they repeat earlier ones."""
    texts = text_columns(selection, DeriveSettings("fit", options))
    varied = [each for each in texts if each.name in selection.structure.varied_texts]
    if not varied or selection.rows.time is not None or selection.rows.holds_counts:
        return selection
    from indb.derived.text.near_copies import with_near_copies_together

    return with_near_copies_together(selection, varied)
