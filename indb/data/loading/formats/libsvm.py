"""Reading LIBSVM's sparse format: a label, then index:value pairs. An absent index has the value 0."""

import re
from collections.abc import Iterator, Sequence
from functools import partial
from pathlib import Path

from indb.data.loading import streams
from indb.data.loading.cells import CellGrid, Record, check_width, malformed
from indb.data.loading.files import LIBSVM_ROW
from indb.data.spellings import quoted
from indb.sqlgen.kinds import Column


def _entries(path: Path, encoding: str | None) -> Iterator[tuple[int, str, str | None, dict[int, str]]]:
    """Yield each row's line number, label, query id and values by index."""
    for number, line in enumerate(streams.lines(path, encoding), 1):
        if not (text := line.partition("#")[0].strip()):
            continue
        match = LIBSVM_ROW.fullmatch(text)
        parts = match[3].replace(":", " ").split() if match else []
        values = dict(zip(map(int, parts[::2]), parts[1::2], strict=True))
        if not match or 2 * len(values) < len(parts):
            raise malformed(
                f"{path}, line {number}: {quoted(text)} is not a label and index:value pairs, each index once."
            )
        yield number, match[1], match[2], values


def libsvm_grids(paths: Sequence[Path], encoding: str | None, known: Sequence[str]) -> list[CellGrid]:
    """Read the files as columns f1, f2 and so on, then label. The features include any that the model knows."""
    indexes = [int(name[1:]) for name in known if re.fullmatch("f[0-9]{1,4}", name)]
    first, last, has_query = min([1, *indexes]), max([1, *indexes]), False
    for path in paths:
        for _, _, query, values in _entries(path, encoding):
            first, last = min([first, *values]), max([last, *values])
            has_query |= query is not None
            check_width(path, last)

    def rows(path: Path, _: list[str]) -> Iterator[Record]:
        for number, label, query, values in _entries(path, encoding):
            row = ["0"] * (last - first + 1)
            for index, value in values.items():
                row[index - first] = value
            yield number, [*([query or ""] if has_query else []), *row, label]

    features = [Column(f"f{index}", "DOUBLE", "real") for index in range(first, last + 1)]
    columns = [*([Column("qid", "BIGINT", "integer")] if has_query else []), *features]
    columns.append(Column("label", "BIGINT", "integer"))
    names = [column.name for column in columns]
    return [CellGrid(path, names, partial(rows, path), columns) for path in paths]
