"""Suggesting the --join options that a database's foreign keys call for, after a fit that had none."""

import re
import shlex
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from typing import Any

from sqlglot import exp

from indb.core.errors import DatabaseError, listed
from indb.core.options import flag
from indb.core.sections import Section
from indb.data.columns.moments import MOMENTS
from indb.derived.related.hidden_dates import BIRTH
from indb.engines.base import Engine
from indb.engines.relation import Relation, parts_of, table_of
from indb.engines.tables import ForeignKey
from indb.sqlgen import expr as q
from indb.sqlgen.kinds import Column

MAX_TABLES = 8
MAX_HOPS = 2
_RECORDED = re.compile("creat|insert|record|load|known", re.IGNORECASE)


def join_suggestion(engine: Engine, main: Relation, target: str, given: Mapping[str, Any]) -> list[Section]:
    """Return the same fit's command with the declared links added, or nothing if there are none to use.

    A job gets no suggestion, because it reads only copies of tables.
    """
    if given.get("join") or main.form != "table" or main.original:
        return []
    related, joins = _linked_tables(engine, main, target)
    if not related:
        return []
    options = {"table": main.label, **given, "target": target, "join": joins}
    lines = [f"The database links {main.label} to {listed(each.label for each in related)}."]
    keys = {join.partition("=")[index] for join in joins for index in (0, 2)}
    dated = {each.label: date for each in related if (date := _likely_time(each, keys))}
    named = given.get("as_of") or given.get("time_by")
    as_of = main.column(named) if named else _likely_time(main, {_column_text(main.label, target)})
    if as_of and as_of.kind in MOMENTS and as_of.name != target:
        options["as_of"] = as_of.name
        options["known_at"] = [_column_text(table, date.name) for table, date in dated.items()]
        lines.append("The dates below are guesses. Check that they say when each row became known.")
    elif dated:
        options["always_known"] = list(dated)
        lines.append(
            f"No date in {main.label} says when its rows are predicted, so all rows of {listed(dated)} would count. "
            "That is right only if none of them came after the outcome."
        )
    command = shlex.join(["indb", "fit", *_arguments(options)])
    return [Section("To learn from related tables too", lines), Section(lines=[command], preformatted=True)]


def _linked_tables(engine: Engine, main: Relation, target: str) -> tuple[list[Relation], list[str]]:
    """Walk the foreign keys outward, and return the tables and their links. Each table is entered once, so the links
    make no cycle. A child's other parents are included, but not a parent's rows by way of the target."""
    keys, found, joins = engine.tables.foreign_keys(), {tuple(parts_of(main.table)): main}, []
    for _ in range(MAX_HOPS):
        reached = set(found)
        for key in keys:
            ends = {key.table: key.column, key.parent: key.parent_column}
            new = [table for table in ends if table not in found]
            if len(new) != 1 or reached.isdisjoint(ends) or len(found) > MAX_TABLES:
                continue
            relation = engine.tables.find(table_of(new[0]))
            if relation and ends.get(next(iter(found))) != target and _is_usable(engine, key, relation):
                found[new[0]] = relation
                joins.append("=".join(_column_text(found[table].label, name) for table, name in ends.items()))
    return list(found.values())[1:], joins


def _is_usable(engine: Engine, key: ForeignKey, new: Relation) -> bool:
    """Whether this role may read the new table, and some row uses the link. The constraint then promises a match."""
    child = table_of(key.table)
    can_read = exp.Exists(this=q.select([q.star()], new.table))
    query = q.select([1], child, where=q.all_of([q.not_null(q.column(key.column)), can_read]), limit=1)
    if (
        new.column(key.column if tuple(parts_of(new.table)) == key.table else key.parent_column).kind
        == "other"
    ):
        return False
    with suppress(DatabaseError), engine.savepoint():
        return bool(engine.rows(query))
    return False


def _likely_time(relation: Relation, unusable: set[str]) -> Column | None:
    """Guess which column says when a table's rows became known: the first date, unless a name suggests another."""
    dates = [
        each
        for each in relation.columns
        if each.kind in MOMENTS and _column_text(relation.label, each.name) not in unusable
    ]
    return min(
        dates,
        key=lambda each: (bool(BIRTH.search(each.name)), not _RECORDED.search(each.name)),
        default=None,
    )


def _column_text(table: str, column: str) -> str:
    """Write TABLE.COLUMN as --join reads it, with quotes around any part that is not a plain word."""
    parts = [*table.split("."), column]
    return ".".join(part if re.fullmatch(r"[^\W\d]\w*", part) else q.name(part).sql() for part in parts)


def _arguments(options: Mapping[str, Any]) -> Iterator[str]:
    """Write Python keywords as the arguments of a command line."""
    for name, value in options.items():
        if isinstance(value, Mapping):
            value = [f"{key}={each}" for key, each in value.items()]
        is_list = isinstance(value, Sequence) and not isinstance(value, str)
        for each in value if is_list else [value]:
            if each is not False:
                yield from [flag(name)] if each is True else [flag(name), str(each)]
