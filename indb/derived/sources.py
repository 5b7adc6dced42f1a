"""For each kind of derived column, which columns of the table it would read. Every fit imports this module."""

from indb.data.columns.moments import MOMENTS
from indb.data.profiling.selection import BaseSelection
from indb.derived.options import DeriveSettings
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
