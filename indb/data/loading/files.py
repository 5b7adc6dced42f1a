"""Finding the files that a path or a glob names, and their format."""

import glob
import itertools
import os
import re
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path

from indb.core.errors import DataError, listed, suggestion
from indb.data.loading.signatures import SIGNATURE_BYTES, format_by_signature
from indb.engines.reading import Format

COMPRESSED = (".gz", ".zst", ".bz2", ".xz", ".zip")
_SUFFIXES: dict[Format | None, str] = {
    "csv": ".csv .tsv .tab .psv",
    "parquet": ".parquet .pq",
    "json": ".jsonl .ndjson .json",
    "excel": ".xlsx .xlsm .xlsb .xls .ods",
    "arff": ".arff",
    "libsvm": ".libsvm .svm .svmlight",
    "baskets": ".basket .baskets",
    "sas": ".sas7bdat .xpt .xport",
    "spss": ".sav .zsav .por",
    "stata": ".dta",
    None: ".txt .data .dat",
}
_FORMATS = {suffix: name for name, suffixes in _SUFFIXES.items() for suffix in suffixes.split()}
_NUMBER = r"[-+]?(?:(?:[0-9]+\.?[0-9]*+|\.[0-9]+)(?:[eE][-+]?[0-9]{1,3})?|(?i:nan|inf))"
LIBSVM_ROW = re.compile(rf"({_NUMBER})(?:\s+qid:([0-9]+))?((?:\s+[0-9]{{1,18}}:{_NUMBER})*+)")


def is_file_name(name: str) -> bool:
    """Whether a name looks like a file's, or is that of an existing file."""
    return name.lower().endswith((*_FORMATS, *COMPRESSED)) or "/" in name or os.path.isfile(name)


def _uncompressed(path: Path) -> Path:
    return path.with_suffix("") if path.suffix.lower() in COMPRESSED else path


def table_name_for(name: str) -> str:
    path = _uncompressed(Path(name))
    stem = path.stem if path.suffix.lower() in _FORMATS else path.name
    words = ("".join(letters) for is_word, letters in itertools.groupby(stem, str.isalnum) if is_word)
    folder = path.parent.name if "*" in path.name else ""
    return "_".join(words) or (table_name_for(folder) if folder else "data")


@dataclass(frozen=True)
class FoundFiles:
    paths: list[Path]
    base: Path | None = None
    """The folder below which a key=value in a path is a partition column. None for a single file."""
    skipped: list[Path] = field(default_factory=list)
    """Files under a name that starts with _, by which a writer marks its unfinished or internal files."""


def _is_private(name: str) -> bool:
    return name.startswith("_") and "=" not in name


def _is_parquet(path: Path) -> bool:
    from indb.data.loading import streams

    if path.suffix.lower() in _FORMATS:
        return _FORMATS[path.suffix.lower()] == "parquet"
    # Hive's files have no suffix, and its summary files, such as _metadata, hold no rows.
    is_plain = path == _uncompressed(path) and not _is_private(path.name)
    return is_plain and format_by_signature(streams.first_bytes(path, 4)) == "parquet"


def _matching_files(name: str) -> FoundFiles:
    is_folder = os.path.isdir(name)
    pattern = os.path.join(glob.escape(name), "**", "*") if is_folder else name
    paths = [Path(each) for each in sorted(glob.glob(pattern, recursive=True)) if os.path.isfile(each)]
    if is_folder:
        paths, base = list(filter(_is_parquet, paths)), Path(name)
    else:
        base = Path(*itertools.takewhile(lambda part: not glob.has_magic(part), Path(name).parts))
    end = None if is_folder else -1  # a file that a glob matches is wanted, even if its name starts with _
    skipped = {path for path in paths if any(map(_is_private, path.relative_to(base).parts[:end]))}
    base = base if is_folder else _above_partitions(base)
    return FoundFiles([path for path in paths if path not in skipped], base, sorted(skipped))


def find_files(name: str) -> FoundFiles:
    """Find one file, the files that a glob matches, or the Parquet files under a folder."""
    name = os.path.expanduser(name)
    if os.path.isfile(name):
        return FoundFiles([Path(name)])
    if "://" in name:
        raise DataError(f"{name} is an address, and indb reads only local files.", "Download it first.")
    if os.path.exists(name) and not os.path.isdir(name):
        raise DataError(f"{name} is a pipe or a device, which cannot be read twice.", "Save it as a file.")
    if (found := _matching_files(name)).paths:
        return found
    folder = name if os.path.isdir(name) else os.path.dirname(name)
    beside = sorted(glob.glob(os.path.join(glob.escape(folder), "*")))
    nearby = [path.name for path in map(Path, beside) if _uncompressed(path).suffix.lower() in _FORMATS]
    if os.path.isdir(name):
        example = os.path.join(name, nearby[0] if nearby else "*.csv")
        raise DataError(f"{name} is a folder.", f"Name a file or a glob, such as {example}.")
    cause = f"There is no file {name}."
    raise DataError(cause, suggestion(os.path.basename(name), nearby, "data files there"))


def find_all(names: Sequence[str]) -> FoundFiles:
    """Find the files of several names, such as a shell makes of a glob."""
    found = [find_files(name) for name in names]
    if len(found) == 1:
        return found[0]
    paths = list(dict.fromkeys(path.absolute() for each in found for path in each.paths))
    base = _above_partitions(Path(os.path.commonpath([path.parent for path in paths])))
    return FoundFiles(paths, base, [path for each in found for path in each.skipped])


def _above_partitions(folder: Path) -> Path:
    while "=" in folder.name:  # as in year=2024/*/*.parquet
        folder = folder.parent
    return folder


def as_glob(names: Sequence[str]) -> str:
    """Return a short name for several files, as sales_* for sales_1.csv and sales_2.csv."""
    start = os.path.commonprefix(names)  # noqa: RUF071  # part of a file's name is wanted too
    return names[0] if len(names) == 1 else re.sub(r"[^\W_]*$", "*", start, count=1)


def format_of(paths: list[Path], encoding: str | None) -> Format:
    formats = sorted({_detect_format(path, encoding) for path in paths})
    if len(formats) > 1:
        raise DataError(f"The files have several formats: {listed(formats)}.", "Narrow the glob.")
    return formats[0]


def _detect_format(path: Path, encoding: str | None) -> Format:
    from indb.data.loading import streams

    outer_format = _FORMATS.get(_uncompressed(path).suffix.lower())
    if named := outer_format or _FORMATS.get(streams.inner_name(path).suffix.lower()):
        return named
    if signed := format_by_signature(streams.first_bytes(path, SIGNATURE_BYTES)):
        return signed
    lines = (line.strip() for line in itertools.islice(streams.lines(path, encoding), 1_000))
    first = next((line for line in lines if line and line[0] not in "%#"), "")
    if first.lower().startswith("@relation"):
        return "arff"
    if ":" in first and LIBSVM_ROW.fullmatch(first.partition("#")[0].strip()):
        return "libsvm"
    return "json" if first.startswith(("{", "[{")) or first == "[" else "csv"
