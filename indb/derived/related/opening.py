"""What a command does about related tables while it opens the main one. Every fit imports this module."""

from collections.abc import Sequence
from dataclasses import replace
from typing import TypeVar

from msgspec import structs

from indb.core.errors import UsageError
from indb.data.columns.feature import LeftOut
from indb.data.profiling.selection import BaseSelection, DataOptions, split_names
from indb.data.rows.rows import Rows
from indb.derived.options import Links
from indb.derived.related.options import RelatedOptions
from indb.engines.base import Engine
from indb.engines.relation import Relation

MAX_ROWS_OF_SMALL_ENTITY = 20

AnySelection = TypeVar("AnySelection", bound=BaseSelection)


def open_links(
    engine: Engine, main: Relation, options: RelatedOptions, data: DataOptions, protected: Sequence[str] = ()
) -> tuple[Links, DataOptions]:
    """Return the links, and the main table's own options: `data` without what it excludes from related tables."""
    if not (options.join or options.as_of):
        return Links(), data
    from indb.derived.related.graph import link_graph

    names = split_names(main, data.exclude)
    elsewhere = [name for name in names if options.join and not main.find(name)]
    own = structs.replace(data, exclude=[name for name in names if name not in elsewhere])
    return link_graph(engine, main, options, elsewhere, protected), own


def by_linked_entity(rows: Rows, selection: BaseSelection, links: Links) -> Rows:
    """Return timed rows as units of one entity each and without their time, if a link's key marks small entities.

    Aggregates are like a fingerprint of their entity, and the outcomes of its neighbouring rows often overlap, as
    "buys within 90 days" does from month to month. Later rows of the same entities would reward a model that merely
    recognises them. Entities with many rows, such as shops, are worth recognising.
    """
    entity = selection.structure.entity
    if rows.time is None or rows.is_grouped or entity is None:
        return rows
    is_linked = entity.column.name in (each.name for each in links.keys)
    if not is_linked or entity.rows_each > MAX_ROWS_OF_SMALL_ENTITY:
        return rows
    return entity.kept_together(replace(rows, time=None, unit_time=None))


def with_links(selection: AnySelection, links: Links) -> AnySelection:
    """Add the links' notes, and leave out --as-of and numeric keys unless the user asked to learn from them.

    A key that stays, such as an airport's code, is a category.
    """
    if selection.target and selection.target.name in (each.name for each in links.main_columns):
        cause = f'"{selection.target.name}" is the target, so it cannot be used in --join or --as-of.'
        raise UsageError(cause, "Use a column that is known when the prediction is made.")
    reasons = {
        each.name: "a key to a related table" for each in links.keys if each.kind in ("integer", "real")
    }
    reasons |= {links.as_of.name: "the time"} if links.as_of else {}
    dropped = [
        each.column.name for each in selection.candidates if each.column.name in reasons and not each.insisted
    ]
    codes = {each.name for each in links.keys} - selection.structure.identifiers.keys()
    kept = (each for each in selection.candidates if each.column.name not in dropped)
    return replace(
        selection,
        candidates=[
            each.as_category(selection.relation) if each.column.name in codes and each.may_be_code else each
            for each in kept
        ],
        left_out=[*selection.left_out, *(LeftOut(name, reasons[name]) for name in dropped)],
        notes=[*selection.notes, *links.notes],
    )
