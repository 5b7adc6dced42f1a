"""Writing a report or a picture."""

import os
import tempfile
from collections.abc import Sequence
from pathlib import Path

from indb.core.errors import DataError, UsageError


def checked_path(name: str, option: str, suffixes: Sequence[str], replace: bool) -> Path:
    path = Path(os.path.expanduser(name))
    if path.suffix.lower() not in suffixes:
        *others, last = suffixes
        cause = f"{option} cannot be {path}."
        raise UsageError(cause, f"Name a file that ends in {', '.join(others)} or {last}.")
    if os.path.exists(path) and not replace:
        raise DataError(f"{path} exists already.", f"Add --replace, or choose another {option}.")
    return path


def write(path: Path, content: bytes, option: str) -> None:
    """Write a file through a temporary copy, so that a failure leaves any earlier file as it was."""
    try:
        with tempfile.TemporaryDirectory(dir=path.parent) as folder:
            draft = Path(folder) / path.name
            draft.write_bytes(content)
            draft.replace(path)
    except (OSError, ValueError) as error:
        reason = error.strerror if isinstance(error, OSError) else error
        raise DataError(f"{path} cannot be written: {reason}.", f"Choose another {option}.") from error
