"""One small synthetic table, and ways to save it."""

import csv
import io
import zipfile
from datetime import date, datetime
from xml.sax.saxutils import escape

TYPES = {
    "id": "BIGINT",
    "name": "VARCHAR",
    "amount": "DOUBLE",
    "change": "BIGINT",
    "opened": "DATE",
    "zip": "VARCHAR",
    "country": "VARCHAR",
    "paid": "VARCHAR",
}
ROWS = [
    (1, "José", 1234.5, -2500, date(2024, 1, 31), "01234", "US", "yes"),
    (2, "Lee, Ann", 0.25, 17, date(2024, 2, 3), "90210", "NA", "no"),
    (3, 'Bo "B" Ng', None, 1200000, date(2023, 12, 25), "00501", "DE", "yes"),
    (4, None, 98765.75, 0, None, "10001", "NA", "no"),
    (5, "O'Hara", 12.0, -3, date(2024, 11, 5), "60601", "FR", "no"),
    (6, "Zoë", 7.5, 48, date(2024, 7, 14), "73301", "US", "yes"),
]
CLEAN = TYPES, ROWS


def cells(missing="", **spellings):
    """Return the header and rows as text. Each keyword is a column, with a function that writes its values."""
    return [list(TYPES)] + [
        [
            missing if value is None else spellings.get(name, str)(value)
            for name, value in zip(TYPES, row, strict=True)
        ]
        for row in ROWS
    ]


def as_csv(rows=None, **dialect):
    text = io.StringIO()
    csv.writer(text, **{"lineterminator": "\n", **dialect}).writerows(rows or cells())
    return text.getvalue()


class Percent(float):
    """A number that a workbook shows as a percentage."""


def _cell(value, address):
    if isinstance(value, Percent):
        return f'<c r="{address}" s="2"><v>{value}</v></c>'
    if value is None:
        return ""
    if isinstance(value, date):
        moment = value if isinstance(value, datetime) else datetime(value.year, value.month, value.day)
        return (
            f'<c r="{address}" s="1"><v>{(moment - datetime(1899, 12, 30)).total_seconds() / 86400}</v></c>'
        )
    if isinstance(value, str) and value.startswith("#"):
        return f'<c r="{address}" t="e"><v>{value}</v></c>'
    if isinstance(value, str):
        return f'<c r="{address}" t="inlineStr"><is><t xml:space="preserve">{escape(value)}</t></is></c>'
    return f'<c r="{address}"><v>{value}</v></c>'


def as_workbook(**sheets):
    """Return a minimal .xlsx file. Each keyword is the name of a sheet, with its rows."""
    file, numbered = io.BytesIO(), list(enumerate(sheets, 1))
    relation = "http://schemas.openxmlformats.org/officeDocument/2006/relationships"
    with zipfile.ZipFile(file, "w") as book:
        listing = "".join(f'<sheet name="{name}" sheetId="{n}" r:id="s{n}"/>' for n, name in numbered)
        book.writestr(
            "xl/workbook.xml", f'<workbook xmlns:r="{relation}"><sheets>{listing}</sheets></workbook>'
        )
        links = [("s" + str(n), "worksheet", f"worksheets/{n}.xml") for n, _ in numbered]
        for part, targets in (
            ("xl/_rels/workbook.xml.rels", links),
            ("_rels/.rels", [("w", "officeDocument", "xl/workbook.xml")]),
        ):
            items = "".join(
                f'<Relationship Id="{i}" Type="{relation}/{kind}" Target="{to}"/>' for i, kind, to in targets
            )
            book.writestr(part, f"<Relationships>{items}</Relationships>")
        book.writestr(
            "xl/styles.xml",
            '<styleSheet><numFmts><numFmt numFmtId="164" formatCode="0.0%"/></numFmts><cellXfs>'
            '<xf numFmtId="0"/><xf numFmtId="14"/><xf numFmtId="164"/></cellXfs></styleSheet>',
        )
        for n, name in numbered:
            rows = "".join(
                f'<row r="{line}">{"".join(_cell(value, f"{chr(65 + column)}{line}") for column, value in enumerate(row))}</row>'
                for line, row in enumerate(sheets[name], 1)
            )
            book.writestr(f"xl/worksheets/{n}.xml", f"<worksheet><sheetData>{rows}</sheetData></worksheet>")
    return file.getvalue()
