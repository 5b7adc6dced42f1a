"""Reading Weka's ARFF format, dense or sparse."""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from indb.data.loading import streams
from indb.data.loading.cells import CellGrid, Record, malformed
from indb.data.loading.formats.java_dates import JavaDateFormat
from indb.data.spellings import quoted
from indb.sqlgen.kinds import ZONED, Column

_QUOTED = r"""'(?:[^'\\]|\\.)*'|"(?:[^"\\]|\\.)*\""""
_ATTRIBUTE = re.compile(rf"@attribute\s+({_QUOTED}|[^\s{{]+)\s*(.*)", re.IGNORECASE)
_CONTENT = re.compile(rf"""(?:{_QUOTED}|[^%'"]++|['"])*+""")
_VALUE = re.compile(rf"\s*+((?:\d+\s+)?(?:{_QUOTED})|[^,\t]*+)[ ]*+(,|\t|\Z)")
_ESCAPES = {"n": "\n", "t": "\t", "r": "\r"}


class _Malformed(ValueError):
    pass


def _unquote(token: str) -> str:
    if not re.fullmatch(_QUOTED, token):
        return token
    return re.sub(r"\\(.)", lambda match: _ESCAPES.get(match[1], match[1]), token[1:-1])


def _tokens(text: str) -> list[str]:
    """Split a line at its commas. Quoted values keep their quotes."""
    if not re.search("['\"\t]", text):
        return [token.strip() for token in text.split(",")]
    tokens = []
    for match in _VALUE.finditer(text):
        tokens.append(match[1].strip())
        if not match[2]:
            break
    return tokens


@dataclass(frozen=True)
class _Attribute:
    column: Column
    levels: frozenset[str] = frozenset()
    date_format: JavaDateFormat | None = None

    @property
    def absent(self) -> str:
        """The value that a sparse row implies when it leaves this attribute out."""
        return self.column.known_levels[0] if self.levels else "" if self.date_format else "0"

    def text(self, token: str) -> str:
        if token == "?":
            return ""
        value = _unquote(token) if token[:1] in "'\"" else token
        if self.levels and value not in self.levels:
            raise _Malformed(f"{quoted(value)} is not a declared value of {self.column.name}")
        if not self.date_format:
            return value
        if moment := self.date_format.iso(value):
            return moment
        raise _Malformed(f"{quoted(value)} is not in the date format of {self.column.name}")


def _parse_attribute(line: str) -> _Attribute:
    if not (match := _ATTRIBUTE.fullmatch(line)):
        raise _Malformed(f"{quoted(line)} is not a declaration")
    name, kind = _unquote(match[1]), match[2]
    if kind.startswith("{") and kind.endswith("}"):
        levels = tuple(_unquote(token) for token in _tokens(kind[1:-1]))
        column = Column(name, "VARCHAR", "text", known_levels=levels, is_nominal=True)
        return _Attribute(column, frozenset(levels))
    word, detail = [*kind.split(maxsplit=1), "", ""][:2]
    match word.lower():
        case "numeric" | "real":
            return _Attribute(Column(name, "DOUBLE", "real"))
        case "integer":
            return _Attribute(Column(name, "BIGINT", "integer"))
        case "string":
            return _Attribute(Column(name, "VARCHAR", "text", is_nominal=True))
        case "date":
            try:
                pattern = JavaDateFormat(_unquote(detail) or "yyyy-MM-dd'T'HH:mm:ss")
            except ValueError as error:
                raise _Malformed(f'the date format of {name} has "{error}", which indb cannot read') from None
            if pattern.has_time:
                type_name = ZONED if pattern.has_zone else "TIMESTAMP"
                return _Attribute(Column(name, type_name, "timestamp"), date_format=pattern)
            return _Attribute(Column(name, "DATE", "date"), date_format=pattern)
    raise _Malformed(f"the type {quoted(kind)} of {name} is not numeric, nominal, string or date")


def _parse_row(line: str, attributes: list[_Attribute]) -> list[str]:
    if re.search(r",\s*\{[^{}]*\}$", line):
        raise _Malformed("the row has a weight in braces, which belongs in an attribute of its own")
    if not (line.startswith("{") and line.endswith("}")):
        tokens = _tokens(line)
        if len(tokens) != len(attributes):
            raise _Malformed(f"there are {len(tokens)} values for {len(attributes)} attributes")
        return [attribute.text(token) for attribute, token in zip(attributes, tokens, strict=True)]
    row = [attribute.absent for attribute in attributes]
    for token in filter(None, _tokens(line[1:-1])):
        entry = re.fullmatch(r"([0-9]{1,9})\s+(.+)", token)
        if not entry or int(entry[1]) >= len(row):
            raise _Malformed(f"{quoted(token)} is not an attribute's index and a value")
        row[int(entry[1])] = attributes[int(entry[1])].text(entry[2])
    return row


def _statements(path: Path, encoding: str | None) -> Iterator[tuple[int, str]]:
    """Yield the number and text of each line that is not empty, without its comment."""
    for number, line in enumerate(streams.lines(path, encoding), 1):
        content = _CONTENT.match(line) if "%" in line else None
        if text := (content[0] if content else line).strip():
            yield number, text


def arff_grid(path: Path, encoding: str | None) -> CellGrid:
    attributes, data_line = [], 0
    for number, line in _statements(path, encoding):
        if line.lower() == "@data":
            data_line = number
            break
        try:
            attributes += [] if line.lower().startswith("@relation") else [_parse_attribute(line)]
        except _Malformed as error:
            raise malformed(f"{path}, line {number}: {error}.") from None
    if not data_line or not attributes:
        raise malformed(f"{path} lacks @attribute or @data.")

    def rows(_: list[str]) -> Iterator[Record]:
        for number, line in _statements(path, encoding):
            try:
                if number > data_line:
                    yield number, _parse_row(line, attributes)
            except _Malformed as error:
                raise malformed(f"{path}, line {number}: {error}.") from None

    columns = [attribute.column for attribute in attributes]
    return CellGrid(path, [column.name for column in columns], rows, columns)
