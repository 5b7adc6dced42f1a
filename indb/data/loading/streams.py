"""A file's text, whatever its compression."""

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


def _only_member(path: Path) -> Any:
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
    ".zip": _only_member,
}


def duckdb_can_open(path: Path, encoding: str | None) -> bool:
    # It has a zstd reader too, but that takes a cut-off file for a whole one.
    return encoding is None and (path.suffix.lower() not in DECOMPRESSORS or path.suffix == ".gz")


@contextmanager
def _failures(path: Path, encoding: str | None) -> Iterator[None]:
    try:
        yield
    except LookupError:
        raise UsageError(f'There is no encoding "{encoding}".', NAME_THE_ENCODING) from None
    except UnicodeError as error:
        raise not_text(path, encoding) from error
    except (OSError, EOFError, zlib.error, lzma.LZMAError, zstd.ZstdError, zipfile.BadZipFile) as error:
        problem = getattr(error, "strerror", None) or error
        raise DataError(
            f"{path} cannot be read: {problem}.", "Check its permissions, and that it is complete."
        ) from error


def not_text(path: Path, encoding: str | None) -> DataError:
    """The error for a file that could not be decoded, which may be no text at all."""
    refusal = binary_refusal(path, first_bytes(path, SIGNATURE_BYTES))
    return refusal or DataError(f"{path} is not {encoding or 'UTF-8'} text.", NAME_THE_ENCODING)


def _binary(path: Path) -> Any:
    return DECOMPRESSORS.get(path.suffix.lower(), partial(open, mode="rb"))(path)


def inner_name(path: Path) -> Path:
    """The name that a file has once it is unpacked."""
    if path.suffix.lower() != ".zip":
        return path.with_suffix("") if path.suffix.lower() in DECOMPRESSORS else path
    with _failures(path, None), _only_member(path) as member:
        return Path(member.name)


def unpacked(path: Path, folder: Path) -> Path:
    """The file itself, or if it is compressed, a plain copy in a temporary folder."""
    if path.suffix.lower() not in DECOMPRESSORS:
        return path
    with (
        _failures(path, None),
        _binary(path) as source,
        tempfile.NamedTemporaryFile(dir=folder, delete=False) as copy,
    ):
        shutil.copyfileobj(source, copy)
    return Path(copy.name)


@contextmanager
def _text(path: Path, encoding: str | None) -> Iterator[TextIO]:
    with (
        _failures(path, encoding),
        _binary(path) as binary,
        io.TextIOWrapper(binary, encoding or "utf-8", newline="") as text,
    ):
        yield text


def is_utf8(path: Path) -> bool:
    """UTF-16 and ISO 2022 can pass for it, but for their control characters."""
    try:
        return not any("\0" in piece or "\x1b" in piece for piece in pieces(path, None))
    except DataError:
        return False


def first_bytes(path: Path, count: int) -> bytes:
    """After any decompression."""
    with _failures(path, None), _binary(path) as file:
        return bytes(file.read(count))


def lines(path: Path, encoding: str | None) -> Iterator[str]:
    """Each line with its ending, and without a byte-order mark."""
    with _text(path, encoding) as text:
        while line := text.readline(MAX_LINE_LENGTH):
            if len(line) == MAX_LINE_LENGTH:
                raise DataError(
                    f"{path} has a line of over {MAX_LINE_LENGTH:,} characters.", "Check its --format."
                )
            yield line.removeprefix("\ufeff")


def pieces(path: Path, encoding: str | None) -> Iterator[str]:
    """The text in pieces of a bounded size, without a byte-order mark."""
    with _text(path, encoding) as text:
        yield text.read(1).removeprefix("\ufeff")
        while piece := text.read(1 << 20):
            yield piece
