"""Finding the columns of an .xlsx sheet that are displayed as percentages. calamine gives values but no formats.

A cell that shows 25% holds 0.25. Without the format, a model that learned 25 from a CSV file would be given 0.25.
"""

import re
import zipfile
import zlib
from collections import Counter
from pathlib import Path
from xml.etree import ElementTree

from indb.data.loading.formats.layout import HEAD_ROWS

_BUILT_IN = ("9", "10")
"""The ids of Excel's built-in formats 0% and 0.00%."""
_LITERAL = re.compile(r'"[^"]*"|[\\_*].|\[[^\]]*\]')


def percent_columns(path: Path, sheet: str, first_line: int) -> set[int]:
    """Return the indexes (column A is 0) of the columns in which most of the first numbers are percentages."""
    try:
        with zipfile.ZipFile(path) as book:
            styles = _percent_styles(book)
            return _columns_in_styles(book, _sheet_part(book, sheet), styles, first_line) if styles else set()
    except (zipfile.BadZipFile, zlib.error, ElementTree.ParseError, KeyError, ValueError):
        return set()  # another kind of workbook


def _percent_styles(book: zipfile.ZipFile) -> set[str]:
    root = ElementTree.fromstring(book.read("xl/styles.xml"))
    codes = dict.fromkeys(_BUILT_IN, "%")
    own_formats = root.iterfind("{*}numFmts/{*}numFmt")
    codes |= {each.attrib["numFmtId"]: each.attrib["formatCode"] for each in own_formats}
    formats = (codes.get(style.get("numFmtId", ""), "") for style in root.iterfind("{*}cellXfs/{*}xf"))
    return {str(index) for index, code in enumerate(formats) if "%" in _LITERAL.sub("", code)}


def _sheet_part(book: zipfile.ZipFile, sheet: str) -> str:
    workbook = ElementTree.fromstring(book.read("xl/workbook.xml"))
    sheets = [each.attrib for each in workbook.iterfind("{*}sheets/{*}sheet")]
    links = {each["name"]: value for each in sheets for key, value in each.items() if key.endswith("}id")}
    relations = ElementTree.fromstring(book.read("xl/_rels/workbook.xml.rels"))
    target = {each.attrib["Id"]: each.attrib["Target"] for each in relations}[links[sheet]]
    return target[1:] if target.startswith("/") else f"xl/{target}"


def _columns_in_styles(book: zipfile.ZipFile, part: str, styles: set[str], first_line: int) -> set[int]:
    votes, line = Counter[int](), 0
    with book.open(part) as file:
        for row in (each for _, each in ElementTree.iterparse(file) if each.tag.rpartition("}")[2] == "row"):
            line, index = int(row.get("r", line + 1)), -1
            for cell in row.iterfind("{*}c"):
                index = _column_index(cell.attrib["r"]) if "r" in cell.attrib else index + 1
                if line >= first_line and cell.get("t", "n") == "n" and cell.findtext("{*}v"):
                    votes[index] += 1 if cell.get("s", "0") in styles else -1
            if line >= first_line + HEAD_ROWS:
                break
    return set(+votes)


def _column_index(address: str) -> int:
    letters = address.rstrip("0123456789").upper()
    return sum((ord(letter) - ord("@")) * 26**power for power, letter in enumerate(reversed(letters))) - 1
