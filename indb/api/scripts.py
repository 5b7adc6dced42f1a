"""Running a SQL script, which may hold CREATE MODEL and DROP MODEL."""

import codecs
import os
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from indb.api.model_statements import CreateModel, DropModel, Statement
from indb.catalog.model import Model
from indb.catalog.store import Catalog
from indb.core.errors import DataError, IndbError, UsageError
from indb.core.sections import Section
from indb.engines.base import Engine
from indb.engines.statements import QueryResult, Status

MAX_BYTES = 20_000_000
COMMIT_WORDS = ("COMMIT", "END")


@dataclass(frozen=True, repr=False)
class ScriptResult(QueryResult):
    """The result of a script. Its columns and rows are those of the last statement that returned any."""

    models: list[Model]
    dropped: list[str]
    parts: list[Section]

    def sections(self) -> list[Section]:
        return self.parts or [Section(lines=["Done."])]

    def document(self) -> dict[str, Any]:
        made = [model.document() for model in self.models]
        return {"columns": self.columns, "rows": self.rows, "models": made, "dropped": self.dropped}


def read_script(path: str) -> str:
    try:
        with Path(os.path.expanduser(path)).open("rb") as file:
            data = file.read(MAX_BYTES + 1)
        if len(data) > MAX_BYTES:
            raise DataError(f"{path} is over {MAX_BYTES:,} bytes.", "Split it, or load rows with indb load.")
        is_utf16 = data.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE))
        text = data.decode("utf-16" if is_utf16 else "utf-8-sig")
    except OSError as error:
        cause = f"{path} cannot be read: {error.strerror}."
        raise DataError(cause, "Check the path that --file names.") from error
    except UnicodeError:
        text = "\0"
    if "\0" in text:
        raise DataError(f"{path} is not UTF-8 text.", "Save it as UTF-8.")
    return text


class Script:
    def __init__(
        self,
        engine: Engine,
        create: Callable[[CreateModel], Model | None],
        drop: Callable[..., list[str]],
        file: str | None,
    ) -> None:
        self._engine, self._create, self._drop, self._file = engine, create, drop, file
        self._rows, self._made = QueryResult([], []), ScriptResult([], [], [], [], [])

    def run(self, statements: Sequence[Statement]) -> ScriptResult:
        """Run the statements in turn. Each commits by itself, unless the script begins a transaction."""
        engine, is_one = self._engine, self._file is None and len(statements) == 1
        began_outside = not engine.in_transaction()
        for index, statement in enumerate(statements):
            where = f"Line {statement.line}" + (f" of {self._file}" if self._file else "")
            try:
                engine.observer.resuming()
                self._run(statement)
            except BaseException as error:
                is_undone = began_outside and self._roll_back()
                earlier = (
                    "Its transaction was rolled back." if is_undone else "The statements before it were run."
                )
                if isinstance(error, IndbError) and not is_one:
                    remedy = f"{error.remedy} {earlier}" if index else error.remedy
                    raise type(error)(f"{where}: {error.cause}", remedy) from error
                if not is_one:
                    error.add_note(f"{where} was running. {earlier if index else ''}".strip())
                raise
        if began_outside and self._roll_back():
            raise UsageError("The script ended inside a transaction, which was rolled back.", "Add COMMIT.")
        return replace(self._made, columns=self._rows.columns, rows=self._rows.rows)

    def _roll_back(self) -> bool:
        """Roll back any open transaction, and return whether there was one."""
        with suppress(IndbError):  # a failed transaction may refuse this query too
            if not self._engine.in_transaction():
                return False
        with suppress(IndbError):
            self._engine.user_query("ROLLBACK")
            return True
        return False

    def _run(self, statement: Statement) -> None:
        made = self._made
        if not statement.is_about_model:
            if statement.first_word in COMMIT_WORDS:
                self._engine.observer.finishing()
            result = self._engine.user_query(statement.text)  # outside a command, so that a SET lasts
            if result.columns and not isinstance(result, Status):
                self._rows = result
                made.parts.extend(result.sections())
            return
        wanted = statement.parse_model_statement()
        if isinstance(wanted, DropModel):
            if not wanted.may_be_absent or self._exists(wanted.reference):
                dropped = self._drop(wanted.reference, all="@" not in wanted.reference)
                made.dropped.extend(dropped)
                made.parts.append(Section(lines=[f"Dropped {', '.join(dropped)}."]))
            return
        is_needless = wanted.only_if_new and self._exists(wanted.name)
        if model := None if is_needless else self._create(wanted):
            made.models.append(model)
            made.parts.extend(model.sections())
        else:
            made.parts.append(Section(lines=[f"{wanted.name} exists already, and was left as it is."]))

    def _exists(self, reference: str) -> bool:
        with suppress(DataError), self._engine.scratch():
            return bool(Catalog(self._engine).matching(reference))
        return False
