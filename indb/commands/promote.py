"""Choosing the live version of a model: the one that its bare name and its scoring function use."""

import shlex
from typing import Annotated

import msgspec
from msgspec import structs

from indb.catalog import migrations, publishing, schema, versions
from indb.catalog.model import Model
from indb.catalog.record import NoteOption, signature
from indb.catalog.store import Catalog
from indb.catalog.versions import ModelEntry, Promotion
from indb.core.errors import DataError, UsageError
from indb.core.options import Heading, Help, Request, flag
from indb.core.sections import Displayed, Section
from indb.engines.base import Engine
from indb.evaluation.summaries.describe import verdict_lines
from indb.model.scorer import NO_EXTRAS, ExtraColumns, scored
from indb.sqlgen import expr as q


class PromoteRequest(Request, frozen=True, kw_only=True):
    latest: Annotated[bool, Help("Unpin the name, so that it follows its latest version.")] = False
    undo: Annotated[bool, Help("Go back to what was live before the last promotion.")] = False
    force: Annotated[bool, Help("Promote a model that is no better than the baseline.")] = False
    note: NoteOption = None
    extras: Annotated[ExtraColumns, Heading("Further columns of the scoring function")]

    def __post_init__(self) -> None:
        if self.latest and self.undo:
            raise UsageError("--latest cannot go with --undo.", "Choose one.")
        if self.latest or self.undo:
            self.refuse(ExtraColumns.__struct_fields__, "needs a version to pin", "Name one, as in risk@2.")


class Promoted(Displayed):
    name: str
    live: str
    previous: str
    is_pinned: bool
    extra_columns: ExtraColumns
    notes: list[str]

    def sections(self) -> list[Section]:
        was = "" if self.previous == self.live else f", in place of {self.previous}"
        later = "do not go live until you promote them" if self.is_pinned else "go live at once"
        lines = [f"{self.name} now means {self.live}{was}. Later fits {later}.", *self.notes]
        way_back = f"To go back: indb promote {shlex.quote(self.name)} --undo"
        return [Section(lines=lines), Section(lines=[way_back])]


def promote(engine: Engine, reference: str, request: PromoteRequest) -> Promoted:
    if "@" in reference and (request.latest or request.undo):
        cause = f"{flag('latest' if request.latest else 'undo')} takes a bare name."
        raise UsageError(cause, "Drop the @ and its number.")
    catalog = Catalog(engine)
    engine.store.check_writable()
    catalog.matching(reference)  # fail before locking, which on Spark needs the schema
    with engine.store.transaction():
        found = schema.inspect(engine)
        stored = catalog.matching(reference.partition("@")[0], found)
        name = stored[0].name
        before, history = catalog.entry(name, found), catalog.promotions(name, found)
        named = catalog.entry(reference, found)
        entry, is_pinned, extras = _choose_version(reference, request, stored, history, named)
        model = versions.stored_model(engine, found, entry)
        moves_pin = is_pinned and entry.version != versions.pinned_version(history)
        if moves_pin and not (request.undo or request.force):
            _check_quality(model)
        try:
            if model.predictor.task.scores_rows or extras != NO_EXTRAS:
                scored(model.predictor, q.table("t"), engine.dialect, extras)
        except (DataError, UsageError) as error:
            if extras == request.extras:
                raise
            remedy = "Say again which further columns you want, or --reasons 0 for none."
            cause = f"The live function has columns that {entry.reference} lacks. {error.cause}"
            raise DataError(cause, remedy) from error

        engine.before_change()
        found = migrations.prepare(engine, found)
        notes = catalog.changes(before, model, found) if before != entry else []
        notes += publishing.point_views(engine, name, entry.reference)
        publishing.create_function(engine, model, [name], extras)
        columns = msgspec.json.encode(extras).decode()
        signed = signature(engine, "promotions", request.note)
        step = Promotion(
            name, entry.version, len(history) + 1, is_pinned, before.version, columns, versions.now(), *signed
        )
        schema.add_rows(engine, found, "promotions", [structs.astuple(step)])
        engine.observer.finishing()
    if extras != NO_EXTRAS:
        given = (
            flag(key) if key == "explain" else f"{flag(key)} {value}"
            for key, value in msgspec.to_builtins(extras).items()
        )
        notes.append(f"The scoring function has the columns of {' '.join(given)}.")
    elif history and history[-1].extras != NO_EXTRAS:
        notes.append("The scoring function no longer has its further columns.")
    return Promoted(name, entry.reference, before.reference, is_pinned, extras, model.warnings + notes)


def _check_quality(model: Model) -> None:
    if verdict := verdict_lines(model.estimate, model.reference):
        raise DataError(verdict[0], "Promote a better version, or add --force to promote this one anyway.")


def _choose_version(
    reference: str,
    request: PromoteRequest,
    stored: list[ModelEntry],
    history: list[Promotion],
    named: ModelEntry,
) -> tuple[ModelEntry, bool, ExtraColumns]:
    """Return the version to make live, whether to pin it, and the function's further columns, which stay unless given."""
    if request.latest:
        return stored[-1], False, NO_EXTRAS
    if not request.undo:
        is_given = any(option in request.given for option in ExtraColumns.__struct_fields__)
        return named, True, request.extras if is_given or not history else history[-1].extras
    if not history:
        raise DataError(f"{reference} was never promoted.", f"Pin a version, as in {stored[0].reference}.")
    *earlier, last = history
    entry = next((each for each in stored if each.version == last.previous_version), None)
    if entry is None:
        cause = f"{last.name}@{last.previous_version}, which was live before, has been dropped."
        raise DataError(cause, f"Name a version, as in {stored[0].reference}.")
    # The version stays pinned unless it is the latest, because an unpinned name means its latest version.
    is_pinned = versions.pinned_version(earlier) is not None or entry != stored[-1]
    return entry, is_pinned, earlier[-1].extras if earlier else NO_EXTRAS
