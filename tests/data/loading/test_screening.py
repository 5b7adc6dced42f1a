"""Screening a large file by lines must give the table and the notes that testing every cell gives."""

import calendar
import datetime

import pytest

from indb import DataError
from indb.data.loading.formats import delimited
from indb.data.loading.values import dates, screening, survey
from indb.data.spellings import NO_NUMBER

HEADER = ["id", "amount", "town", "day", "paid", "late"]
PAST_FIRST_READ = 2_100
"""DuckDB reads 2,048 rows at a time, and so would notice an irregular one among those without screening."""
ODD_CELLS = {
    "id": ["007", "1.5", "1_000", " 4", "+4", "9" * 20, "id", "", "0x1f"],
    "amount": ["NA", '"1,234.5"', "00.5", "1e5", "inf", "$3", "1.5 ", "many", '""'],
    "town": [
        "NA",
        "null",
        " x",
        "x ",
        "e\u0301",
        "a\xa0b",
        '"a,b"',
        '"a\nb"',
        '"a""b"',
        '5" x',
        "a\x01",
        "x,y",
    ],
    "day": ["2023-02-29", "2024-04-31", "2024-01-01 10:30", "1/2/2024", "0000-00-00"],
    "paid": ["yes", "TRUE", "?"],
    "late": ["3", "word"],
}


def text_of(odd, separator=",", quote="", ending="\n", rows=150):
    """A file that is regular, except for the cells in `odd`, which are given by row and column."""
    lines = [separator.join(HEADER)]
    for row in range(rows):
        day = datetime.date(2023, 12, 1) + datetime.timedelta(row % 200)
        town = ["Zürich", "No man", "na ja", "N", "北京"][row % 5]
        cells = [row, row / 7 - 3 if row % 9 else "", f"{quote}{town}{quote}", day, str(row % 2 > 0), ""]
        lines.append(
            separator.join(str(odd.get((row, name), cell)) for name, cell in zip(HEADER, cells, strict=True))
        )
    return ending.join(lines) + ending


@pytest.fixture
def both_ways(read, monkeypatch):
    """A function that checks that a text loads alike either way, and returns what each screening found."""
    monkeypatch.setattr(survey, "FIRST_ROWS", 50)
    monkeypatch.setattr(delimited, "HEAD_ROWS", 30)
    found, screen = [], screening.unusual_lines
    monkeypatch.setattr(screening, "unusual_lines", lambda *given: found.append(screen(*given)) or found[-1])

    def outcome(text, screened_from):
        monkeypatch.setattr(delimited, "SCREENED_FROM_BYTES", screened_from)
        try:
            return read(text)
        except DataError as error:
            return str(error)

    def check(text):
        found.clear()
        assert outcome(text, 0) == outcome(text, 10**9)
        return found

    return check


@pytest.mark.parametrize(
    "style", [{}, {"quote": '"', "ending": "\r\n"}, {"separator": "\t"}, {"separator": "|"}]
)
def test_a_regular_file_has_no_unusual_line(both_ways, monkeypatch, style):
    monkeypatch.setattr(screening, "MAX_UNUSUAL_LINES", 1)
    [unusual] = both_ways(text_of({}, **style))
    assert unusual.is_complete


@pytest.mark.sweep
@pytest.mark.parametrize("column", ODD_CELLS)
def test_an_odd_cell_far_down_is_found(both_ways, column):
    for odd in ODD_CELLS[column]:
        assert both_ways(text_of({(120, column): odd}))


@pytest.mark.parametrize("line", ["Total,1.5,x,,,", "Notes,,,,,", ",".join(HEADER), ",,,,,", "", "1,2"])
def test_an_irregular_line_far_down_is_found(both_ways, line):
    assert both_ways(text_of({}, rows=PAST_FIRST_READ) + line + "\n")


def test_a_title_among_lines_of_text_is_found(both_ways):
    assert both_ways("name,town\n" + "Ann,Rome\n" * PAST_FIRST_READ + "The south,\nname,town\nBob,Bari\n")


@pytest.mark.parametrize("common", [{"late": "3"}, {"town": "Mississippi"}], ids=["new", "known"])
def test_what_follows_too_many_unusual_lines_is_still_found(both_ways, monkeypatch, common):
    monkeypatch.setattr(screening, "MAX_UNUSUAL_LINES", 60)
    odd = {(row, name): cell for row in range(60, 290) for name, cell in common.items()}
    assert not both_ways(text_of(odd | {(295, "id"): "007"}, rows=300))[0].is_complete


def test_no_spelling_of_a_missing_value_passes_for_text(lab):
    def passing(texts):
        query = "SELECT list_filter(?, lambda text: regexp_full_match(text, ?))"
        return lab.connection.execute(query, [texts, screening._tidy_text('",')]).fetchall()[0][0]

    assert not passing([case(word) for word in NO_NUMBER for case in (str.lower, str.upper, str.title)])
    words = ["n", "No", "Nat King", "nb", "-1", "#1", "0", "...", "n/b", "Ñu", "naïve", "a b  c", "<=50K"]
    assert passing(words) == words


def test_the_certain_dates_are_those_of_the_calendar(lab):
    years = (1900, 1996, 2023, 2024, 2100)
    days = [(year, month, day) for year in years for month in range(14) for day in range(33)]
    real = [each for each in days if 0 < each[1] < 13 and 0 < each[2] <= calendar.monthrange(*each[:2])[1]]
    query = "SELECT list_filter(?, lambda text: regexp_full_match(text, ?))"
    written = "{}-{:02}-{:02}".format
    [(found,)] = lab.connection.execute(
        query, [[written(*each) for each in days], dates._REAL_DAY]
    ).fetchall()
    assert found == [written(*each) for each in real]


@pytest.mark.parametrize(
    "clock", [" 23:59", "T00:00:59.123456789", " 10:30:00Z", "T10:30:00-14:59", " 10:30:00 UTC"]
)
def test_a_certain_time_is_a_valid_one(both_ways, monkeypatch, lab, clock):
    monkeypatch.setattr(screening, "MAX_UNUSUAL_LINES", 1)
    [unusual] = both_ways("id,at\n" + f"1,2024-02-29{clock}\n" * 60)
    has_zone = clock.endswith(("Z", "-14:59", "UTC"))
    assert unusual.is_complete and lab.types("t")["at"] == "TIMESTAMP" + " WITH TIME ZONE" * has_zone
