"""Printing results. Names and values are always text, never markup or escape codes."""

import json
import re
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

import msgspec

from indb.core.errors import MAX_CAUSE, MAX_REMEDY, IndbError, abridged
from indb.core.sections import print_sections, printable


def _printable_lines(text: str) -> str:
    return "\n".join(map(printable, text.split("\n")))


def show(result: Any, as_json: bool) -> None:
    """Print text as it is, or an object's `sections()`. JSON holds its `document()` if it has one."""
    if as_json:
        document = result.document() if hasattr(result, "document") else result
        print(_ascii_json(msgspec.json.encode(document, enc_hook=str).decode()))
    elif isinstance(result, str) and sys.stdout.isatty():
        print(_printable_lines(result), end="")
    elif isinstance(result, str):
        # It is going to a file or a program, so the locale must change neither its encoding nor its line breaks.
        sys.stdout.flush()
        sys.stdout.buffer.write(result.encode())
    else:
        print_sections(result.sections(), sys.stdout)


def _ascii_json(text: str) -> str:
    """Escape all but printable ASCII in JSON, so that no terminal acts on it and every locale can print it."""
    return re.sub("[^ -~]+", lambda found: json.dumps(found[0]).strip('"').replace("\x7f", "\\u007f"), text)


def show_error(error: IndbError, as_json: bool) -> None:
    print(f"error: {abridged(printable(str(error)), MAX_CAUSE + MAX_REMEDY + 1)}", file=sys.stderr)
    if as_json:
        show({"error": error.cause, "remedy": error.remedy}, as_json)


def show_statement(sql: str) -> None:
    print(f"{_printable_lines(sql.strip())};", file=sys.stderr)


@contextmanager
def progress(enabled: bool) -> Iterator[Callable[[str], None] | None]:
    """Show a line on the terminal that names the current stage, and remove it at the end."""
    if not (enabled and sys.stderr.isatty()):
        yield None
        return
    from rich.console import Console
    from rich.progress import Progress, SpinnerColumn, TextColumn, TimeElapsedColumn

    columns = SpinnerColumn(), TextColumn("{task.description}", markup=False), TimeElapsedColumn()
    with Progress(*columns, console=Console(stderr=True), transient=True, refresh_per_second=5) as display:
        task = display.add_task("Working", total=None)
        yield lambda stage: display.update(task, description=printable(stage))
