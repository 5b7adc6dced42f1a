"""For each kind of derived column, which columns of the table it would read. Every fit imports this module."""

from indb.core.errors import UsageError
from indb.data.columns.moments import MOMENTS
from indb.data.profiling.selection import BaseSelection, named_columns, split_names
from indb.data.rows.naming import name_hint
from indb.derived.options import DerivedOptions, DeriveSettings, Links
from indb.engines.relation import Relation
from indb.sqlgen.kinds import TEMPORAL, Column


def date_columns(selection: BaseSelection, settings: DeriveSettings) -> list[Column]:
    candidates = [each for each in selection.candidates if not each.categorical]
    if settings.command == "outliers":  # a date that the user names is used whole
        return [each.column for each in candidates if each.column.kind in MOMENTS and not each.insisted]
    if settings.command != "fit" or settings.options.no_date_parts:
        return []
    columns = {each.name: each for each in (*(each.column for each in candidates), settings.time) if each}
    # A weekday's effect would break the promise that the prediction is monotone in its date.
    return [
        each
        for each in columns.values()
        if each.kind in TEMPORAL and each.name.casefold() not in settings.monotone
    ]


def link_columns(selection: BaseSelection, settings: DeriveSettings) -> list[Column]:
    return settings.links.main_columns if settings.links.keys else []


def insisted_texts(relation: Relation, options: DerivedOptions, links: Links) -> list[Column]:
    """Return the columns that --words names."""
    for name in split_names(relation, options.words):
        if links.keys and "." in name and not relation.find(name):
            cause = f'--words names "{name}", but text in a related table is not read.'
            raise UsageError(cause, "Join it into a column of the main table, for example in a view.")
    return named_columns(relation, options.words)


def text_columns(selection: BaseSelection, settings: DeriveSettings) -> list[Column]:
    """Return the columns whose words may be read. Notes that repeat can pass for identifiers, so those are included."""
    if selection.target is None or settings.options.no_words:
        return []
    usable = [*(each.column for each in selection.candidates), *selection.dropped_identifiers]
    insisted = insisted_texts(selection.relation, settings.options, settings.links)
    for column in insisted:
        if column.kind != "text":
            raise UsageError(
                f'--words needs text, but "{column.name}" is {column.type}.', "Drop it, or cast it in a view."
            )
        if column not in usable:
            cause = f'--words names "{column.name}", which is left out, holds numbers or has another job.'
            raise UsageError(cause, "Take it out of --words, or let it be a feature.")
    unread = {each.column for each in selection.candidates if each.categorical}
    unread |= {each for each in selection.dropped_identifiers if name_hint(each.name).says_key}
    return [each for each in usable if each in insisted or (each.kind == "text" and each not in unread)]
