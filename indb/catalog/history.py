"""A name's history, read from the runs and promotions. It includes the versions that have been dropped."""

from collections import defaultdict
from datetime import datetime

from msgspec import Struct

from indb.catalog import schema, versions
from indb.catalog.record import Signature
from indb.catalog.schema import CatalogState
from indb.core.sections import Cell, Section
from indb.engines.base import Engine

CHANGES = ("fit", "decide", "import", "promote", "drop")
"""The commands that change what a name means. The others only use it."""


class Event(Struct):
    at: datetime
    """In UTC."""
    command: str
    model: str
    """The version, or the bare name if all versions were dropped."""
    description: str
    done_by: str | None
    indb_version: str | None
    note: str | None
    run: str | None = None
    is_dropped: bool = False
    """Whether the version has been dropped since."""


def history(engine: Engine, name: str) -> list[Event]:
    """Return all that was done with a name, oldest first."""
    found, folded = schema.inspect(engine), engine.tables.fold_case
    events = _runs(engine, found) + [
        Event(each.promoted_at, "promote", each.reference, each.description, *each.signature)
        for each in versions.promotions(engine, found)
    ]
    events = [each for each in events if folded(each.model.partition("@")[0]) == folded(name)]
    events.sort(key=lambda each: each.at)
    # A number can be used again after the whole name was dropped, so only a later drop counts.
    dropped = set[str]()
    for event in reversed(events):
        reference = folded(event.model)
        if event.command == "drop":
            dropped.add(reference)
        event.is_dropped = not dropped.isdisjoint([reference, folded(name)])
    return events


def _runs(engine: Engine, found: CatalogState) -> list[Event]:
    columns = [
        "model",
        "version",
        "subject",
        "run",
        "command",
        "source",
        "output",
        "description",
        "finished_at",
    ]
    rows = schema.read(engine, found, "runs", [*columns, *Signature._fields])
    events = []
    for model, version, subject, run, command, source, output, description, at, *signed in rows:
        if command == "drop":
            subject, description = source, "" if "@" in source else "every version"
        elif description is None:
            description = " into ".join(filter(None, [source, output]))
        if reference := subject or (model and f"{model}@{version}"):
            events.append(Event(at, command, reference, description, *Signature(*signed), run))
    return events


def history_sections(name: str, events: list[Event]) -> list[Section]:
    """Return a table of every change, and one that sums up the runs which only used a version."""
    header = ["when (UTC)", "who", "command", "version", "what", "note", "indb"]
    changes = Section(f"History of {name}", header=header)
    uses: dict[tuple[str, str], list[Event]] = defaultdict(list)
    for each in events:
        if each.command in CHANGES:
            who, note = each.done_by or "not recorded", " ".join((each.note or "").split())
            what: list[Cell] = [each.command, _version(each), each.description]
            changes.rows.append([_time(each), who, *what, note, each.indb_version])
        else:
            uses[_version(each), each.command].append(each)
    used = Section(f"Use of {name}", header=["version", "command", "runs", "last (UTC)", "who", "what"])
    for (version, command), runs in uses.items():
        last = runs[-1]
        used.rows.append([version, command, len(runs), _time(last), last.done_by, last.description])
    return [changes, used] if uses else [changes]


def _time(event: Event) -> str:
    return f"{event.at:%Y-%m-%d %H:%M}"


def _version(event: Event) -> str:
    return f"{event.model} (dropped)" if event.is_dropped and event.command != "drop" else event.model
