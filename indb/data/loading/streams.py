"""Reading a file's text, whatever its compression and encoding."""

import bz2
import gzip
import io
import lzma
import shutil
import sys
import tempfile
import zipfile
import zlib
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import Any, TextIO

from indb.core.errors import DataError, UsageError, listed
from indb.data.loading.signatures import SIGNATURE_BYTES, binary_refusal

if sys.version_info >= (3, 14):
    from compression import zstd
else:
    from backports import zstd

MAX_LINE_LENGTH = 16_000_000
NAME_THE_ENCODING = "Name its encoding with --encoding, such as cp1252 (Windows) or utf-16."


def _open_only_member(path: Path) -> Any:
    with zipfile.ZipFile(path) as archive:
        names = [name for name in archive.namelist() if not name.endswith("/") and "__MACOSX" not in name]
        if len(names) != 1:
            raise DataError(f"{path} holds {len(names)} files: {listed(names)}.", "Unpack it, and name one.")
        try:
            return archive.open(names[0])
        except RuntimeError as error:  # it has a password, or an unusual compression
            raise DataError(f"{path} cannot be unpacked: {error}.", "Unpack it yourself.") from None


DECOMPRESSORS: dict[str, Callable[[Path], Any]] = {
    ".gz": gzip.open,
    ".zst": zstd.open,
    ".bz2": bz2.open,
    ".xz": lzma.open,
    ".zip": _open_only_member,
}


def duckdb_can_open(path: Path, encoding: str | None) -> bool:
    # DuckDB has a zstd reader too, but that takes a cut-off file for a whole one.
    return encoding is None and (path.suffix.lower() not in DECOMPRESSORS or path.suffix == ".gz")


@contextmanager
def _explaining_errors(path: Path, encoding: str | None) -> Iterator[None]:
    try:
        yield
    except LookupError:
        raise UsageError(f'There is no encoding "{encoding}".', NAME_THE_ENCODING) from None
    except UnicodeError as error:
        raise not_text(path, encoding) from error
    except (OSError, EOFError, zlib.error, lzma.LZMAError, zstd.ZstdError, zipfile.BadZipFile) as error:
        problem = getattr(error, "strerror", None) or error
        cause = f"{path} cannot be read: {problem}."
        raise DataError(cause, "Check its permissions, and that it is complete.") from error


def not_text(path: Path, encoding: str | None) -> DataError:
    """Return the error for a file that could not be decoded, which may be a binary file."""
    refusal = binary_refusal(path, first_bytes(path, SIGNATURE_BYTES))
    return refusal or DataError(f"{path} is not {encoding or 'UTF-8'} text.", NAME_THE_ENCODING)


def _open_binary(path: Path) -> Any:
    return DECOMPRESSORS.get(path.suffix.lower(), partial(open, mode="rb"))(path)


def inner_name(path: Path) -> Path:
    """Return the name that a file has once it is unpacked."""
    if path.suffix.lower() != ".zip":
        return path.with_suffix("") if path.suffix.lower() in DECOMPRESSORS else path
    with _explaining_errors(path, None), _open_only_member(path) as member:
        return Path(member.name)


def unpacked(path: Path, folder: Path) -> Path:
    """Unpack a compressed file into a temporary folder, and return the copy. Return any other file as it is."""
    if path.suffix.lower() not in DECOMPRESSORS:
        return path
    with (
        _explaining_errors(path, None),
        _open_binary(path) as source,
        tempfile.NamedTemporaryFile(dir=folder, delete=False) as copy,
    ):
        shutil.copyfileobj(source, copy)
    return Path(copy.name)


@contextmanager
def _open_text(path: Path, encoding: str | None) -> Iterator[TextIO]:
    with (
        _explaining_errors(path, encoding),
        _open_binary(path) as binary,
        io.TextIOWrapper(binary, encoding or "utf-8", newline="") as text,
    ):
        yield text


def is_utf8(path: Path) -> bool:
    """Whether a file is UTF-8. UTF-16 and ISO 2022 can decode as UTF-8 too, but then hold control characters."""
    try:
        return not any("\0" in piece or "\x1b" in piece for piece in pieces(path, None))
    except DataError:
        return False


def first_bytes(path: Path, count: int) -> bytes:
    """Return the first bytes of a file, after any decompression."""
    with _explaining_errors(path, None), _open_binary(path) as file:
        return bytes(file.read(count))


def lines(path: Path, encoding: str | None) -> Iterator[str]:
    """Yield each line with its line ending, and without a byte-order mark."""
    with _open_text(path, encoding) as text:
        while line := text.readline(MAX_LINE_LENGTH):
            if len(line) == MAX_LINE_LENGTH:
                cause = f"{path} has a line of over {MAX_LINE_LENGTH:,} characters."
                raise DataError(cause, "Check its --format.")
            yield line.removeprefix("\ufeff")


def pieces(path: Path, encoding: str | None) -> Iterator[str]:
    """Yield the text in pieces of a bounded size, without a byte-order mark."""
    with _open_text(path, encoding) as text:
        yield text.read(1).removeprefix("\ufeff")
        while piece := text.read(1 << 20):
            yield piece
