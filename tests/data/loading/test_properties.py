"""Seeded properties of the readers."""

import csv
import unicodedata
from datetime import date

import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from indb import IndbError
from tests.data.loading.sample import as_csv

# The fixtures carry nothing from one example to the next.
reusing_fixtures = settings(suppress_health_check=[HealthCheck.function_scoped_fixture])

words = st.text(
    st.characters(categories=["L", "N", "P", "S"]) | st.sampled_from(" \n,;\t\"'\\%"), max_size=8
).map(lambda middle: unicodedata.normalize("NFC", f"w{middle}w"))
values = st.tuples(
    st.integers(-(2**63) + 1, 2**63 - 1),
    st.floats(allow_nan=False) | st.none(),
    words | st.none(),
    st.dates(date(1000, 1, 1)) | st.none(),
)
tables = st.lists(values, min_size=1, max_size=12)
PIECES = [
    *(
        "1",
        "-2.5",
        "1,234",
        "007",
        "1e999",
        "03/04/2025",
        "2024-13-45",
        "9:99",
        "$",
        "%",
        "(",
        ")",
        "NA",
        "?",
        "a",
        "é",
    ),
    *(
        ",",
        ",",
        ";",
        "\t",
        " ",
        '"',
        "'",
        "\\",
        "\n",
        "\n",
        "\r",
        "\0",
        "\ufeff",
        ":",
        "{",
        "}",
        "[",
        "]",
        "#",
        "Total",
    ),
]
scraps = st.lists(st.sampled_from(PIECES), max_size=40).map("".join)
STARTS = {
    "d.csv": "a,b\n1,2\n",
    "d.txt": "",
    "d.arff": "@relation r\n@attribute a real\n@attribute b {a,1}\n@data\n",
    "h.arff": "@attribute ",
    "d.svm": "1 1:",
    "d.jsonl": '{"a": ',
}


@pytest.mark.sweep
@reusing_fixtures
@given(tables, st.sampled_from(",;\t|"), st.sampled_from(["\n", "\r\n"]), st.booleans(), st.booleans())
def test_csv_gives_back_what_was_written(read, rows, separator, ending, quote_all, has_footnote):
    quoting = csv.QUOTE_ALL if quote_all else csv.QUOTE_MINIMAL
    text = as_csv([list("nxcd"), *rows], delimiter=separator, lineterminator=ending, quoting=quoting)
    assert read(text + "A footnote" * has_footnote, decimal=".").rows == rows


@pytest.mark.sweep
@reusing_fixtures
@given(tables, st.booleans())
def test_arff_gives_back_what_was_written(read, rows, sparse):
    def token(value):
        if isinstance(value, str):
            return "'" + value.replace("\\", "\\\\").replace("'", "\\'").replace("\n", "\\n") + "'"
        return "?" if value is None else str(value)

    def line(row):
        if sparse:
            return "{" + ", ".join(f"{at} {token(value)}" for at, value in enumerate(row) if value != 0) + "}"
        return ",".join(map(token, row))

    header = "@relation r\n@attribute n integer\n@attribute x real\n@attribute c string\n@attribute d date yyyy-MM-dd\n@data\n"
    assert read(header + "\n".join(map(line, rows)), "d.arff").rows == rows


@reusing_fixtures
@given(st.lists(st.dictionaries(st.integers(1, 6), st.floats(allow_nan=False)), min_size=1, max_size=8))
def test_libsvm_gives_back_what_was_written(read, rows):
    text = "".join(
        f"{label} {' '.join(f'{at}:{x}' for at, x in row.items())}\n" for label, row in enumerate(rows)
    )
    width = max(max(row, default=1) for row in rows)
    expected = [(*(row.get(at + 1, 0) for at in range(width)), label) for label, row in enumerate(rows)]
    assert read(text, "d.svm").rows == expected


@pytest.mark.sweep
@settings(reusing_fixtures, max_examples=5 * settings().max_examples)
@given(st.sampled_from(sorted(STARTS)), scraps)
def test_any_content_gives_a_table_or_a_message_about_the_file(read, name, scrap):
    try:
        assert read(STARTS[name] + scrap, name).types
    except IndbError as error:
        assert name in error.cause and error.remedy
