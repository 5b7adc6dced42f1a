"""Recognising a binary file by its first bytes."""

import re
from pathlib import Path

from indb.core.errors import DataError
from indb.engines.reading import Format

SIGNATURE_BYTES = 1_024

_READABLE: dict[Format, tuple[str, bytes]] = {
    "parquet": ("a Parquet file", rb"PAR1"),
    "excel": ("a workbook or a zip archive", rb"PK\x03\x04|\xd0\xcf\x11\xe0"),
    "sas": ("a SAS file", rb"\x00{12}\xc2\xea\x81\x60|HEADER RECORD\*{7}LIB"),
    "spss": ("an SPSS file", rb"\$FL[23]@\(#\)|.{0,200}SPSS PORT FILE"),
    "stata": ("a Stata file", rb"<stata_dta>|[\x68-\x73][\x01\x02]\x01\x00"),
}
_EXPORT = "Export its table as CSV or Parquet."
_UNREADABLE = [
    ("a SAS catalog of formats", rb"\x00{12}\xc2\xea\x81\x63", "Name the .sas7bdat file beside it."),
    ("a DuckDB database", rb".{8}DUCK", "Name it with --db, and one of its tables with --table."),
    ("an SQLite database", rb"SQLite format 3\x00", _EXPORT),
    ("an Access database", rb".{4}Standard (Jet|ACE) DB", _EXPORT),
    ("an Arrow or Feather file", rb"ARROW1|FEA1", _EXPORT),
    ("an Avro file", rb"Obj\x01", _EXPORT),
    ("an ORC file", rb"ORC[\x00-\x1f]", _EXPORT),
    ("an HDF5 file", rb"\x89HDF", _EXPORT),
    ("a NumPy file", rb"\x93NUMPY", _EXPORT),
    ("a Python pickle", rb"\x80[\x02-\x05]", _EXPORT),
    ("an R data file", rb"(RDX[23]\n)?X\n\x00", _EXPORT),
    ("a PDF document", rb"%PDF-", _EXPORT),
    ("a picture", rb"\x89PNG|\xff\xd8\xff|GIF8[79]a", "Choose a file with rows."),
    ("compressed with gzip", rb"\x1f\x8b", "Unpack it, or if it holds a table as text, add .gz to its name."),
    ("an archive", rb"7z\xbc\xaf|Rar!\x1a|\xfd7zXZ|BZh\d1AY|\x28\xb5\x2f\xfd|.{257}ustar", "Unpack it."),
]


def format_by_signature(start: bytes) -> Format | None:
    matching = (name for name, (_, pattern) in _READABLE.items() if re.match(pattern, start, re.DOTALL))
    return next(matching, None)


def binary_refusal(path: Path, start: bytes) -> DataError | None:
    """Return the error for a binary file that was to be read as text, or None if its `start` may be text."""
    if name := format_by_signature(start):
        cause = f"{path} is {_READABLE[name][0]}, not text."
        return DataError(cause, f"Add --format {name}, or correct its name.")
    for description, pattern, remedy in _UNREADABLE:
        if re.match(pattern, start, re.DOTALL):
            return DataError(f"{path} is {description}, which indb does not read as a table.", remedy)
    encodings = ("latin-1", "utf-16-le", "utf-16-be", "utf-32-le", "utf-32-be")
    if any(_is_text(start, encoding) for encoding in encodings):
        return None
    return DataError(f"{path} is a binary file, in a format that indb does not read.", _EXPORT)


def _is_text(start: bytes, encoding: str) -> bool:
    """Whether the bytes decode without control characters. Latin-1 stands for every encoding that extends ASCII."""
    text = start.decode(encoding, "replace")[:-1]
    is_clean = not re.search(r"[\x00-\x08\x10-\x19\x1c-\x1e\ufffd]", text)
    # Almost any bytes make characters in UTF-16, but seldom a separator or the end of a line.
    looks_like_lines = bool(re.search(r"[\n\r\t,;]", text))
    return is_clean and (encoding == "latin-1" or looks_like_lines or text[:1] == "\ufeff")
