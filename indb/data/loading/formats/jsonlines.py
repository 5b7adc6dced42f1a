"""Reading JSON Lines, or one JSON array of objects."""

from collections.abc import Sequence
from pathlib import Path

from indb.data.loading import streams
from indb.data.loading.cells import MAX_COLUMNS, CellGrid, Cells, cell, check_width, empty_file, reader, texts
from indb.data.spellings import TYPED_POINT
from indb.engines.base import Engine
from indb.sqlgen import expr as q


def json_cells(engine: Engine, paths: Sequence[Path], encoding: str | None, folder: Path) -> Cells:
    """Read a column for each key, in the order in which the keys first appear. A nested value stays JSON text."""
    readable = [_plain_utf8(path, encoding, folder / f"{number}.json") for number, path in enumerate(paths)]
    objects, record = reader("read_json_objects", readable, {"format": "auto"}), q.column("json")

    is_object = q.call("starts_with", record, q.literal("{"))
    complaint = q.call("error", q.concat(q.literal("a row is not an object: "), q.call("left", record, 40)))
    keys = q.when(is_object, q.call("json_keys", record), complaint)
    numbered = q.select([q.named(keys, "keys"), q.named(q.over(q.call("row_number")), "row")], objects)
    listing = q.column("keys")
    kinds = q.select([listing, q.named(q.min_of(q.column("row")), "row")], numbered, group_by=[listing])
    position = q.call("list_value", q.column("row"), q.call("generate_subscripts", listing, 1))
    each = q.select([q.named(q.call("unnest", listing), "key"), q.named(position, "position")], kinds)
    key, first = q.column("key"), q.min_of(q.column("position"))
    found = engine.rows(q.select([key], each, group_by=[key], order_by=[first], limit=MAX_COLUMNS + 1))
    names = [name for (name,) in found]
    if not names:
        raise empty_file(paths[0])
    check_width(paths[0], len(names))

    pointers = texts(["/" + name.replace("~", "~0").replace("/", "~1") for name in names])
    lists = {"values": "json_extract_string", "types": "json_type"}
    extracted = [q.named(q.call(function, record, pointers), name) for name, function in lists.items()]
    values = q.select(extracted, objects)
    columns = [q.named(_cell(index), cell(index).name) for index in range(len(names))]
    # Only DuckDB reads these rows, so a message cannot name a value's line.
    grid = CellGrid(paths[0], [name.strip() for name in names], lambda _: (), has_typed_numbers=True)
    return Cells([grid], q.select(columns, values))


def _cell(index: int) -> q.Expr:
    text, type_name = (q.call("list_extract", q.column(name), index + 1) for name in ("values", "types"))
    typed = q.call("replace", text, q.literal("."), q.literal(TYPED_POINT))
    return q.when(q.eq(type_name, q.literal("DOUBLE")), typed, text)


def _plain_utf8(path: Path, encoding: str | None, copy: Path) -> Path:
    """Return the file if DuckDB can read it, or else a copy in UTF-8 without a byte-order mark."""
    text = streams.pieces(path, encoding)
    start = next(text), next(text, "")
    if start[0] and streams.duckdb_can_open(path, encoding):
        return path
    with copy.open("w", encoding="utf-8") as spool:
        spool.writelines(start)
        spool.writelines(text)
    return copy
