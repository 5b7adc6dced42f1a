"""A scoring file is read by the training file's conventions, unless it shows others. A doubt is refused."""

from datetime import date, timedelta

import pytest

from indb import DataError
from indb.data.loading.training_file import TrainingFile
from indb.engines.reading import Reading
from tests.data.loading.sample import Percent, as_csv, as_workbook


def table(values):
    """A column x, whose later half has y = 1."""
    return [["x", "y"], *([value, int(2 * n >= len(values))] for n, value in enumerate(values))]


@pytest.fixture
def scorer(lab, save):
    """Fit a file, and give a function that returns a column of another as the model reads it."""

    def saved(content, stem):
        is_book = isinstance(content, bytes) and content.startswith(b"PK")
        return save(content, f"{stem}.{'xlsx' if is_book else 'csv'}")

    def fit(content, **options):
        lab.fit(table=saved(content, "train"), prune="none", **options)

        def score(content, column="x", **options):
            lab.db.predict("m", saved(content, "new"), into="o", replace=True, **options)
            return [value for (value,) in lab.rows(f'SELECT "{column}" FROM o')]

        return score

    return fit


EUROPEAN = table([f"{n}.500,25" for n in range(1, 9) for _ in range(5)])


@pytest.mark.parametrize("options", [{}, {"decimal": ","}])
@pytest.mark.parametrize("separator", ",;")
def test_the_decimal_mark(scorer, separator, options):
    score = scorer(as_csv(EUROPEAN, delimiter=separator), **options)
    assert score(f"id{separator}x\n1{separator}7.500\n") == [7500]
    assert score("id,x\n1,7.500\n2,3.25\n") == [7.5, 3.25]
    assert score("id,x,z\n1,7.500,3.25\n") == [7.5]
    assert score("id,x\n1,7.500\n", decimal=".") == [7.5]
    assert score(as_workbook(S=[["id", "x"], [1, 7.125]])) == [7.125]


def test_another_separator_puts_the_mark_in_doubt(scorer):
    score = scorer(as_csv(EUROPEAN, delimiter=";"))
    with pytest.raises(DataError, match="--decimal"):
        score("id,x\n1,7.500\n")
    assert score("x\n1,5\n2,5\n") == [1.5, 2.5]


@pytest.mark.parametrize(
    ("pattern", "expected"), [("%d/%m/%Y", date(2025, 4, 3)), ("%m/%d/%Y", date(2025, 3, 4))]
)
def test_the_order_of_dates(scorer, pattern, expected):
    score = scorer(as_csv(table([format(date(2025, 1, 1) + timedelta(n // 2), pattern) for n in range(60)])))
    assert score("id,x\n1,03/04/2025\n") == [expected]
    assert score("id,x\n1,03/04/2025\n2,03/24/2025\n")[0] == date(2025, 3, 4)
    assert score("id,x\n1,03.04.2025\n") == [date(2025, 4, 3)]


RATES = [n % 20 + 20 * (n >= 20) + 0.5 for n in range(40)]
TRAINING = {
    "signs": (as_csv(table([f"{rate}%" for rate in RATES])), [7, 29.1]),
    "bare percentages": (as_csv(table(RATES)), [7, 29.1]),
    "percent cells": (as_workbook(S=table([Percent(rate / 10) for rate in RATES])), [0.07, 0.291]),
    "bare shares": (as_csv(table([rate / 100 for rate in RATES])), [0.07, 0.291]),
}


@pytest.mark.parametrize("way", TRAINING)
def test_percentages_keep_their_scale(scorer, way):
    content, expected = TRAINING[way]
    score = scorer(content)
    assert score("id,x\n1,7%\n2,29.1%\n") == expected
    rows = [[], [None, "id", "x"], [None, 1, Percent(0.07)], [None, 2, Percent(0.291)]]
    assert score(as_workbook(S=rows)) == expected
    assert score(as_workbook(S=[["id", "x"], *enumerate(expected)])) == expected


def test_small_bare_numbers_for_percentages_are_refused(scorer):
    with pytest.raises(DataError, match="may be a percentage or a part of 1"):
        scorer(TRAINING["signs"][0])("id,x\n1,0.07\n2,0.291\n")


def test_another_unit_is_refused(scorer):
    score = scorer(as_csv(table([f"${rate}" for rate in RATES])))
    assert score("id,x\n1,7.5 USD\n") == score("id,x\n1,7.5\n") == [7.5]
    with pytest.raises(DataError, match=r'"7.5 €", but the model learned it in "\$"'):
        score("id,x\n1,7.5 €\n")


WORDS = table(["Zoë"] * 20 + ["a:b"] * 20)


@pytest.mark.parametrize("encoding", ["cp1252", "utf-16-le"])
def test_the_encoding(scorer, encoding):
    score = scorer(as_csv(WORDS).encode(encoding), encoding=encoding)
    assert score("id,x\n1,Zoë\n".encode(encoding)) == score("id,x\n1,Zoë\n") == ["Zoë"]


def test_the_separator_and_quoting(scorer):
    score = scorer(as_csv(WORDS, delimiter=":", quotechar="'"), separator=":", quoting="single")
    assert score("id:x\n1:'a:b'\n") == score('id,x\n1,"a:b"\n') == score('"id"\t"x"\n1\ta:b\n') == ["a:b"]


def test_the_header_is_found_by_its_names(scorer):
    score = scorer("X1,X2\n" + as_csv(table(RATES)), header=2)
    assert score("X0,X1\nid,x\n1,2.5\n2,3.5\n") == score("id,x\n1,2.5\n2,3.5\n") == [2.5, 3.5]


def test_names_that_replaced_a_header(scorer):
    score = scorer(as_csv([["Rate (net)", "Outcome"], *table(RATES)[1:]]), names="x,y")
    assert score("id,Rate (net)\n1,2.5\n") == score("id,x\n1,2.5\n") == [2.5]


@pytest.mark.parametrize("names", [[], ["a", "b", "c"]])
def test_columns_without_a_header(scorer, names):
    first, second, _ = names or ["column1", "column2", "column3"]
    score = scorer(
        as_csv([[y, x, n % 3] for n, (x, y) in enumerate(table(RATES)[1:])]), names=names, target=first
    )
    assert score("0,2.5,1\n", second) == score(f"id,{second}\n1,2.5\n", second) == [2.5]
    for shifted in ("2.5,1\n", "9,0,2.5,1\n"):
        with pytest.raises(DataError, match=r"no header, but the training file had 3.*--names"):
            score(shifted)
    assert score("2.5,1\n", second, names=[second, "other"]) == [2.5]


def test_a_last_target_may_be_absent_and_a_first_row_of_words_is_data(scorer):
    score = scorer(as_csv([["low", *row] for row in WORDS[1:]]), target=None)
    assert score("low,Zoë\nhigh,a:b\n", "column2") == ["Zoë", "a:b"]


def test_a_value_that_equals_a_name_is_no_header(scorer):
    score = scorer(as_csv([[word, n % 2] for n, word in enumerate("xz" * 20)]), names="x,y")
    assert score("x,0\nz,1\nx,0\n") == ["x", "z", "x"]


def test_the_sheet(scorer):
    score = scorer(as_workbook(Old=table(RATES), Final=table(RATES)), sheet="2")
    one, two = [["id", "x"], [1, 1.5]], [["id", "x"], [1, 2.5]]
    assert score(as_workbook(Old=one, Final=two)) == score(as_workbook(Only=two)) == [2.5]
    with pytest.raises(DataError, match=r'sheet "Final".*--sheet'):
        score(as_workbook(A=one, B=two))


def test_text_columns_and_null_codes_add_to_those_given(scorer):
    score = scorer(
        as_csv([[*row, "id" if n == 0 else n] for n, row in enumerate(table(RATES))]), text="id", null=-1
    )
    new = "id,x\n1.10,-1\n2.20,-2\n3.30,3\n"
    assert score(new, "id") == ["1.10", "2.20", "3.30"]
    assert score(new, null=-2) == [None, None, 3]


def test_a_model_without_a_reading_follows_the_options_of_its_fit():
    options = {"decimal": ",", "null": -200.0, "names": ["a, b"], "max_depth": 3}
    assert TrainingFile.of([], options, None).reading == Reading(decimal=",", null=["-200"], names=["a", "b"])
