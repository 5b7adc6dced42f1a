"""What a file has typed or declared is not guessed at again."""

import json
from datetime import UTC, date, datetime

import pytest

from indb import DataError
from tests.data.loading.sample import as_csv, as_workbook


@pytest.fixture(params=["xlsx", "jsonl"])
def typed(request, read):
    def load(rows, **options):
        if request.param == "xlsx":
            return read(as_workbook(S=[["a", "b"], *rows]), "d.xlsx", **options)
        return read("".join(json.dumps({"a": a, "b": b}) + "\n" for a, b in rows), "d.jsonl", **options)

    return load


@pytest.mark.parametrize("options", [{}, {"decimal": ","}])
@pytest.mark.parametrize("repeats", [1, 1_200])
def test_typed_numbers_beside_decimal_commas(typed, options, repeats):
    rows = [[1.234, "1,50"], ["2,5", "1.000,25"]] * repeats + [[-2.125, 1.5e-7]]
    assert typed(rows, **options).rows[-3:] == [(1.234, 1.5), (2.5, 1000.25), (-2.125, 1.5e-7)]


def test_a_typed_number_does_not_tell_how_text_is_written(typed):
    with pytest.raises(DataError, match=r'"1,234".*--decimal'):
        typed([[2.5, 1], ["1,234", 2]])


def test_typed_numbers_as_text_and_as_null(typed):
    rows = [[1.5, 2.25], ["word", -99.9], ["more", 0.5], ["most", 1]]
    assert typed(rows, text="b").rows[:2] == [("1.5", "2.25"), ("word", "-99.9")]
    assert typed(rows, null=-99.9).column("b") == [2.25, None, 0.5, 1]


def test_arff_numbers_have_points(read):
    assert read("@relation r\n@attribute x real\n@data\n1.234\n", "d.arff", decimal=",").rows == [(1.234,)]


CODES = [[100 + n % 30, 1 + n % 25] for n in range(600)]
NOMINAL = "{" + ",".join(map(str, range(200))) + "}"
DECLARED = {
    "nominal": ("d.arff", f"@relation r\n@attribute zone {NOMINAL}\n@attribute y {NOMINAL}\n@data\n", {}),
    "string": ("d.arff", "@relation r\n@attribute zone string\n@attribute y string\n@data\n", {}),
    "--text": ("d.csv", "zone,y\n", {"text": "zone,y"}),
}


@pytest.mark.parametrize("way", DECLARED)
def test_declared_codes_are_categories(lab, save, way):
    name, head, options = DECLARED[way]
    model = lab.db.fit(save(head + as_csv(CODES), name), target="y", max_depth=2, **options)
    assert (model.target.task, model.predictor.features[0].role) == ("classification", "category")


def dated(pattern, text):
    return f'@relation r\n@attribute d date "{pattern}"\n@data\n"{text}"\n'


@pytest.mark.parametrize(
    ("pattern", "text", "expected"),
    [
        ("yyyyMMdd", "20200102", date(2020, 1, 2)),
        ("d MMMM y", "3 Apr 1931", date(1931, 4, 3)),
        ("yyyy-DDD", "2020-061", date(2020, 3, 1)),
        ("M/d/yyyy h:mm a", "1/2/2020 12:04 AM", datetime(2020, 1, 2, 0, 4)),
        ("yyyy-MM-dd K 'o''clock' a", "2020-01-02 0 o'clock PM", datetime(2020, 1, 2, 12)),
        ("yyyy-MM-dd kk:mm:ss.SSS", "2020-01-02 24:04:05.060", datetime(2020, 1, 2, 0, 4, 5, 60_000)),
        ("yyyy-MM-dd'T'HH:mmXXX", "2020-01-02T03:04-05:30", datetime(2020, 1, 2, 8, 34, tzinfo=UTC)),
        ("yyyy-MM-dd HH:mm Z", "2020-01-02 03:04 +0100", datetime(2020, 1, 2, 2, 4, tzinfo=UTC)),
    ],
)
def test_java_date_patterns(read, pattern, text, expected):
    assert read(dated(pattern, text), "d.arff").rows == [(expected,)]


@pytest.mark.parametrize("years", [-75, 15])
def test_java_places_a_short_year_near_the_present(read, years):
    day = date(date.today().year + years, 4, 3)
    assert read(dated("dd/MM/yy", f"{day:%d/%m/%y}"), "d.arff").rows == [(day,)]


@pytest.mark.parametrize(
    ("pattern", "text", "complaint"),
    [
        ("YYYY-ww", "2020-05", 'has "YYYY", which indb cannot read'),
        ("yyyy-MM-dd", "2021-02-29", "not in the date format"),
        ("yyyy HH z", "2020 03 IST", "not in the date format"),
    ],
)
def test_a_java_date_that_cannot_be_read_is_refused(read, pattern, text, complaint):
    with pytest.raises(DataError, match=complaint):
        read(dated(pattern, text), "d.arff")


def test_a_loaded_table_keeps_what_its_file_declared(lab, save):
    rows = [["zone", "x", "y"], *([zone, f"{y}.500,25", y + zone % 2] for zone, y in CODES)]
    lab.db.load(save(as_csv(rows)), "t", text="zone")
    model = lab.db.fit("t", target="y", task="regression", name="m")
    assert [feature.role for feature in model.predictor.features] == ["category", "number"]
    lab.db.predict("m", save("zone,x\n101,7.500\n", "new.csv"), into="o")
    assert lab.rows("SELECT x FROM o") == [(7500,)]
