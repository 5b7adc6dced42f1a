"""Opening and checking the related tables. This is done once for a command, whatever its folds."""

from collections.abc import Sequence
from dataclasses import dataclass

from indb.core.errors import DataError, UsageError, listed
from indb.derived.options import Links
from indb.derived.related.definition import RelatedTable, stored_parts
from indb.derived.related.links import End, LinkedTables, check_time
from indb.derived.related.options import RelatedOptions
from indb.derived.related.routes import Reach, RouteFinder
from indb.derived.related.time_checks import TimeChecks
from indb.engines.base import Engine
from indb.engines.relation import Relation
from indb.sqlgen.kinds import Column


@dataclass(frozen=True, kw_only=True)
class LinkGraph(Links):
    tables: dict[str, RelatedTable]
    """The related tables, each with all of its columns."""
    reaches: list[Reach]
    usable: dict[str, list[Column]]
    """The columns of each table that may be aggregated: all but its keys, its --known-at and those in --exclude."""


def link_graph(
    engine: Engine,
    main: Relation,
    options: RelatedOptions,
    exclude: Sequence[str] = (),
    protected: Sequence[str] = (),
) -> LinkGraph:
    """Open and check the tables that the options name, and find the routes to them.

    `exclude` names related tables or their columns, from which nothing is to be learned. Nor is anything
    learned from a column that has one of the `protected` names, in any table.
    """
    engine.progress("Checking the links")
    opened = LinkedTables(engine, main)
    links = list({frozenset(vars(each).values()): each for each in map(opened.link, options.join)}.values())
    as_of = main.column(options.as_of) if options.as_of else None
    related = {name: each for name, each in opened.relations.items() if each is not main}
    known_at = _known_at(opened, options.known_at, as_of, related)
    always_known = {_related_name(opened.table(name).label, related) for name in options.always_known}
    for name in always_known & known_at.keys():
        raise UsageError(f"{name} has both --known-at and --always-known.", "Drop one of them.")
    opened.check_no_cycle(links)
    reaches = RouteFinder(opened, links, known_at).reaches()
    if unreached := related.keys() - {each.route.table for each in reaches}:
        remedy = "Link each table to the main one, to a parent of it, or to the unique key of a child."
        if not main.is_stored:
            remedy += f" Write a column of the {main.form} by itself, as in --join payments.customer_id=customer_id."
        raise DataError(f"No usable route leads from {main.label} to {listed(sorted(unreached))}.", remedy)
    for link in links:
        opened.check_matches(link)

    ends = [end for link in links for end in (link.left, link.right)]
    keys = [end.column for end in ends if end.table == main.label]
    tables = {name: _stored_table(engine, each, known_at.get(name)) for name, each in related.items()}
    structural = {*((end.table, end.column.name) for end in ends), *known_at.items()}
    described = {
        name: [table.column(each) for each in table.types if (name, each) not in structural]
        for name, table in tables.items()
    }
    times = TimeChecks(engine, main, Links(keys, as_of), tables, always_known)
    times.check_settled(reaches, described)
    exact = {_related_name(opened.table(name).label, related) for name in options.exact_times}
    notes = [*times.settle_precision(exact), *times.notes(reaches), *opened.repeated_key_notes(links)]
    excluded = {_excluded(main, related, text) for text in exclude}
    excluded |= {
        (name, column.name)
        for name, each in related.items()
        for column in filter(None, map(each.find, protected))
    }
    return LinkGraph(
        keys=keys,
        as_of=as_of,
        notes=notes,
        tables=tables,
        table_names=list(tables),
        reaches=[each for each in reaches if (each.route.table, None) not in excluded],
        usable={
            name: [each for each in columns if (name, each.name) not in excluded]
            for name, columns in described.items()
        },
    )


def _excluded(main: Relation, related: dict[str, Relation], text: str) -> tuple[str, str | None]:
    """Return the table that an entry of --exclude names, and its column if it names one."""
    for name, relation in related.items():
        if text.casefold() == name.casefold():
            return name, None
        if text.casefold().startswith(f"{name.casefold()}."):
            return name, relation.column(text[len(name) + 1 :]).name
    example = next(iter(related.values()))
    raise DataError(
        f'--exclude names "{text}", which is no column of {main.label} or of a related table.',
        f"To leave out aggregates, name their table or column, as in {example.label}.{example.columns[-1].name}.",
    )


def _related_name(name: str, related: dict[str, Relation]) -> str:
    if name not in related:
        raise UsageError(
            f"{name} is not one of the related tables, which are {listed(related)}.",
            "Link it with --join. To learn from the main table's own earlier rows, join a view of it.",
        )
    return name


def _known_at(
    opened: LinkedTables, texts: Sequence[str], as_of: Column | None, related: dict[str, Relation]
) -> dict[str, str]:
    known_at: dict[str, str] = {}
    if as_of:
        check_time(End(opened.main.label, as_of), "--as-of", as_of)
        for end in map(opened.end, texts):
            check_time(end, "--known-at", as_of)
            if known_at.setdefault(_related_name(end.table, related), end.column.name) != end.column.name:
                raise UsageError(f"{end.table} has more than one --known-at.", "Keep the later of them.")
    return known_at


def _stored_table(engine: Engine, relation: Relation, known_at: str | None) -> RelatedTable:
    types = {each.name: each.type for each in relation.columns}
    stored = RelatedTable(relation.label, stored_parts(engine, relation), types, known_at)
    return stored.read_from(relation.table) if relation.original else stored
