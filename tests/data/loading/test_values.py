"""No silent misread of a column's values."""

import math
from datetime import date, datetime, time

import pytest

from indb import DataError
from indb.data.loading.values.survey import FIRST_ROWS
from tests.data.loading.sample import as_csv


@pytest.fixture
def column(read):
    """Load a file in which the column x has these values."""

    def values_of(*values, separator=",", **options):
        result = read(as_csv([["n", "x"], *enumerate(values)], delimiter=separator), **options)
        return result.types["x"], result.column("x"), result.notes

    return values_of


@pytest.mark.parametrize(
    "values",
    [
        ["yes", "no", "Yes"],
        ["t", "f"],
        ["007", "12", "5"],
        ["003.1", "250.4"],
        ["038", "038.9", "250.4", "428", "401.9"],
        ["US", "NA", "DE"],
        ["EMEA", "NA", "APAC"],
        ["NO", "SE", "NA"],
        ["735-739", "700-704"],
        ["36 months", "60 months"],
        ["None", "Stone", "-", "unknown"],
        ["123456789012345678901234", "5"],
        ["+4915123456789", "+33612345678"],
        ["1_000", "2_000"],
        ["0x1F", "0x20"],
        ["1.2.3", "10.0.1"],
        ["$5", "€6", "$7", "€8"],
        ["50%", "0.5", "20%", "0.25"],
        ["0", "1", "2", "3+"],
        ["45:30", "61:02"],
    ],
    ids=str,
)
def test_these_stay_as_written(column, values):
    assert column(*values)[:2] == ("VARCHAR", values)


@pytest.mark.parametrize(
    ("values", "type_name", "expected"),
    [
        (["9223372036854775807", "-9007199254740993"], "BIGINT", [2**63 - 1, -(2**53) - 1]),
        (["1", "1.6"], "DOUBLE", [1, 1.6]),
        (["03", "0.25", "12"], "DOUBLE", [3, 0.25, 12]),
        (["05%", "12%"], "BIGINT", [5, 12]),
        (["1.234", "2.500"], "DOUBLE", [1.234, 2.5]),
        (["1,234", "1,234,567"], "BIGINT", [1234, 1234567]),
        (["1,23,456", "12"], "BIGINT", [123456, 12]),
        (["1,234", "0,5"], "DOUBLE", [1.234, 0.5]),
        (["1.234", "1.000,5"], "DOUBLE", [1234, 1000.5]),
        (["-.5", "1e3", "-inf", "NaN"], "DOUBLE", [-0.5, 1000, -math.inf, None]),
        (["($1.50)", "$-2", "$3e-2", "4"], "DOUBLE", [-1.5, -2, 0.03, 4]),
        (["5%", "0", "-2.5 %"], "DOUBLE", [5, 0, -2.5]),
        (["１２", "3"], "BIGINT", [12, 3]),
        (["1", "-", "#DIV/0!", "none", " "], "BIGINT", [1, None, None, None, None]),
        (["TRUE", "false", "NA"], "BOOLEAN", [True, False, None]),
        (["YES", "NO", "NA"], "VARCHAR", ["YES", "NO", None]),
        (["9:05", "1:30:15 PM"], "TIME", [time(9, 5), time(13, 30, 15)]),
        (["03.04.2025"], "DATE", [date(2025, 4, 3)]),
        (["1/1/2024", "1/1/2025"], "DATE", [date(2024, 1, 1), date(2025, 1, 1)]),
        (["2024-01-02", "2024-01-02T03:04"], "TIMESTAMP", [datetime(2024, 1, 2), datetime(2024, 1, 2, 3, 4)]),
        (["12/31/2024 1:05 PM"], "TIMESTAMP", [datetime(2024, 12, 31, 13, 5)]),
    ],
    ids=lambda value: str(value) if isinstance(value, list) and isinstance(value[0], str) else "",
)
def test_readings(lab, column, values, type_name, expected):
    lab.rows("SET TimeZone = 'America/New_York'")
    assert column(*values)[:2] == (type_name, expected)


@pytest.mark.parametrize(
    ("values", "separator", "option", "readings"),
    [
        (["1,234", "12"], ",", "decimal", {".": [1234, 12], ",": [1.234, 12]}),
        (["1.234", "12"], ";", "decimal", {".": [1.234, 12], ",": [1234, 12]}),
        (["03/04/2025"], ",", "date_order", {"dmy": [date(2025, 4, 3)], "mdy": [date(2025, 3, 4)]}),
        (["24/01/31"], ",", "date_order", {"dmy": [date(2031, 1, 24)], "ymd": [date(2024, 1, 31)]}),
    ],
)
def test_what_is_ambiguous_is_named_with_the_option_that_settles_it(
    column, values, separator, option, readings
):
    with pytest.raises(DataError, match=f'"x" holds "{values[0]}".*--{option.replace("_", "-")}'):
        column(*values, separator=separator)
    for choice, expected in readings.items():
        assert column(*values, separator=separator, **{option: choice})[1] == expected


def test_another_column_settles_a_doubt(read):
    result = read("a;b;c;d\n1.234;0,5;03/04/2025;25/12/2025\n")
    assert result.rows == [(1234, 0.5, date(2025, 4, 3), date(2025, 12, 25))]


@pytest.mark.parametrize(
    ("usual", "late", "type_name", "expected"),
    [
        ("7", "007", "VARCHAR", "007"),
        ("7", "1.6", "DOUBLE", 1.6),
        ("7", "seven", "VARCHAR", "seven"),
        ("7", "1,234,567", "BIGINT", 1234567),
        ("7", "9" * 19, "VARCHAR", "9" * 19),
        ("0.5", "00.5", "DOUBLE", 0.5),
        ("0,5", "03,5", "DOUBLE", 3.5),
        ("0.25", "03", "DOUBLE", 3),
        ("0.5", " ? ", "DOUBLE", None),
        ("", "3", "BIGINT", 3),
        ("NA", "NA", "VARCHAR", None),
        ("word", " word ", "VARCHAR", "word"),
        ("word", "e\u0301", "VARCHAR", "é"),
        ("word", "N/A", "VARCHAR", None),
        ("US", "NA", "VARCHAR", "NA"),
        ("true", "maybe", "VARCHAR", "maybe"),
        ("2024-01-02", "2024-01-02 10:00:00", "TIMESTAMP", datetime(2024, 1, 2, 10)),
        ("03/04/2025", "03/25/2025", "DATE", date(2025, 3, 25)),
        ("01/01/2025", "25/03/2025", "DATE", date(2025, 3, 25)),
    ],
)
def test_the_last_row_counts_as_much_as_the_first(column, usual, late, type_name, expected):
    found, values, _ = column(*[usual] * 3 * FIRST_ROWS, late)
    assert (found, values[-1]) == (type_name, expected)


def test_a_file_that_keeps_changing_is_read_in_full(column):
    spellings = ["1", "-2", "3.5", "$4", "(5)", "6-", "1,000.5", "?", "1 000"]
    type_name, values, _ = column(*(spelling for spelling in spellings for _ in range(FIRST_ROWS + 1)))
    assert (type_name, values[:: FIRST_ROWS + 1]) == ("DOUBLE", [1, -2, 3.5, 4, -5, -6, 1000.5, None, 1000])


def test_a_slip_among_plain_numbers_is_kept_and_named(column):
    type_name, values, notes = column(*range(30), "14.6 9")
    assert (type_name, values[-1]) == ("VARCHAR", "14.6 9")
    assert '"14.6 9" (line 32)' in notes


@pytest.mark.parametrize(
    ("usual", "slip"), [("$5.50", "about 6"), ("2024-01-02", "2024-02-31"), ("1,5", "2.5")]
)
@pytest.mark.parametrize("rows", [30, 2 * FIRST_ROWS])
def test_a_slip_among_values_that_need_converting_is_refused(column, usual, slip, rows):
    values = [*[usual] * rows, slip]
    with pytest.raises(DataError, match=rf'"x" has "{slip}" \(line {rows + 2}\).*--null.*--text'):
        column(*values)
    assert column(*values, null=slip)[1][-1] is None
    assert column(*values, text="X")[1] == values


def test_null_sets_the_spellings_of_missing(column):
    assert column("-200", "-200.0", "-2000", "NA", "1.5", null=-200)[1] == [None, None, -2000, None, 1.5]
    assert column("?", "NA", "x", "a.b", "a+b", null=["x", "a.b"])[1] == ["?", "NA", None, None, "a+b"]
    assert column("US", "NA", null="NA")[1] == ["US", None]
    assert 'No value is "-999"' in column("1", "2", null="-999")[2]
