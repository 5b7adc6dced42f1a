"""Lists that were saved as text: JSON's ["a", "b"], Python's ['a', 'b'], DuckDB's [a, b] and PostgreSQL's {a,b}."""

import re
from collections.abc import Sequence
from dataclasses import dataclass

from sqlglot import exp

from indb.core.errors import DataError
from indb.data.rows.rows import Rows
from indb.sqlgen import expr as q
from indb.sqlgen.dialect import Dialect

_QUOTED = r""""[^"\\]*(?:\\.[^"\\]*)*"|'[^'\\]*(?:\\.[^'\\]*)*'"""
_BARE = r"""[^,\s"'\[{][^,"]*"""
_NULLS = ("NULL", "null", "None", "nan")
_ESCAPE = re.compile(r"\\(x[0-9a-fA-F]{2}|u[0-9a-fA-F]{4}|U000[0-9a-fA-F]{5}|.)")


@dataclass(frozen=True)
class SavedLists:
    """The syntax of a column whose texts are saved lists."""

    bare: str = _BARE
    """The pattern of an element without quotes."""

    def elements(self, text: str) -> list[str]:
        """Split a saved list into its elements, which keep their quotes."""
        return re.findall(f"{_QUOTED}|{self.bare}", text[1:-1])

    def split(self, dialect: Dialect, text: q.Expr) -> q.Expr:
        """Return the SQL that does what `elements` does."""
        assert dialect.lists is not None
        return dialect.lists.matches(_inside(text), f"{_QUOTED}|{self.bare}")

    def check(self, rows: Rows, name: str, text: q.Expr) -> None:
        """Refuse any value that is not a flat list. Quoted elements need no commas, because NumPy writes none."""
        element = rf"(?:(?:{_QUOTED})(?:\s+(?:{_QUOTED}))*\s*|{_BARE})"
        inside = rf"\s*(?:{element}(?:,\s*{element})*,?)?"
        is_list = rows.dialect.matches(text, rf"(?:\[{inside}\]|\{{{inside}\}}|\({inside}\))?")
        odd = rows.select([q.named(text, "text"), q.named(is_list, "is_list")])
        first = q.select([q.column("text")], odd, where=exp.not_(q.column("is_list")), limit=1)
        for (value,) in rows.engine.rows(first):
            raise DataError(
                f'"{name}" holds lists that were saved as text, but {value[:60]!r} is no plain list of items.',
                "Leave such rows out with --where, or take the items out of them in --query.",
            )


def saved_lists(texts: Sequence[str]) -> SavedLists | None:
    """Return the syntax of these texts if most of them are in brackets, and otherwise None."""
    present = [text for text in texts if text]
    lists = [text for text in present if re.fullmatch(r"(?s)\[.*\]|\{.*\}|\((?:['\"].*|[^()]*)\)", text)]
    if 2 * len(lists) <= len(present):
        return None
    # NumPy writes numbers as [1 2 3].
    are_spaced_numbers = all(re.fullmatch(r"\[[-\d.\s]*\]", text) for text in lists)
    return SavedLists(r"\S+") if are_spaced_numbers else SavedLists()


def _inside(text: q.Expr) -> q.Expr:
    length = q.call("GREATEST", q.sub(q.call("LENGTH", text), 2), 0)
    return q.call("SUBSTR", text, 2, q.cast(length, "INTEGER"))


def unquoted(dialect: Dialect, element: q.Expr) -> q.Expr:
    """Return SQL for an element without its quotes, or NULL. One with escapes is left whole, for `unescaped`."""
    is_plain = dialect.matches(element, r""""[^\\]*"|'[^\\]*'""")
    return q.when(is_plain, _inside(element), q.when(q.one_of(element, _NULLS), q.literal(None), element))


def unescaped(item: str) -> str:
    def character(escape: re.Match[str]) -> str:
        code = escape[1]
        return chr(int(code[1:], 16)) if len(code) > 1 else {"n": "\n", "r": "\r", "t": "\t"}.get(code, code)

    if "\\" not in item or not re.fullmatch(_QUOTED, item):
        return item
    # JSON writes a rare character as two halves of UTF-16.
    return _ESCAPE.sub(character, item[1:-1]).encode("utf-16", "surrogatepass").decode("utf-16", "replace")
