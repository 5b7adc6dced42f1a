"""Headers, stray rows and broken files. No row goes without a word."""

import gzip

import pytest

import indb
from indb import DataError, UsageError
from indb.data.loading.cells import MAX_COLUMNS
from indb.data.loading.streams import zstd

MANY = "".join(f"{n},a,{n}.5\n" for n in range(3_000))


@pytest.mark.parametrize(
    ("text", "names", "rows"),
    [
        ("39, Private, 5\n50, State, 7\n", ["column1", "column2", "column3"], 2),
        ("low,small,bad\nlow,big,bad\nhigh,small,good\n", ["column1", "column2", "column3"], 3),
        ("price,size,verdict\nlow,big,bad\nlow,small,bad\n", ["price", "size", "verdict"], 2),
        ("country,2019,2020\nPeru,5,6\nChad,7,8\n", ["country", "2019", "2020"], 2),
        ("0,1,2\n5,6,7\n8,9,1\n", ["0", "1", "2"], 2),
        (",a,b\n0,1,2\n1,3,4\n", ["column1", "a", "b"], 2),
        (",a\n0,1\n1,3\n", ["column1", "a"], 2),
        ('"a","b"\n"r1",1,2\n"r2",3,4\n', ["column1", "a", "b"], 2),
        ("a,A,a,\n1,2,3,4\n", ["a", "A_2", "a_3", "column4"], 1),
        ('"net\namount",b\n1,2\n3,4\n', ["net amount", "b"], 2),
        ("Made,2024-01-01\n\na,b\n1,2\n3,4\n5,6\n", ["a", "b"], 3),
        ("a,b\nunknown x,1\n2,3\n4,5\n6,7\n", ["a", "b"], 4),
        ("a\n1\n2\n", ["a"], 2),
        ("a,b\n", ["a", "b"], 0),
        ("name,x,y\nann,,\nbob,1,2\ncy,,\n", ["name", "x", "y"], 3),
        ("company,sales\nShell,380\nBP,240\nTotal,260\n", ["company", "sales"], 3),
        ("company,sales\nShell,380\nBP,240\nTotal,620\n", ["company", "sales"], 2),
        ("group,n\nmen,1\nTotal,1\nmen,2\nTotal,3\n", ["group", "n"], 4),
        ('a,b\n1,"two\nlines"\n2,5" nail\n', ["a", "b"], 2),
        ('a\tb\n1\t"Great" film\n2\tdull\n3\tfine\n', ["a", "b"], 3),
        ("a,b\n1,x;y\n2,x;z\n", ["a", "b"], 2),
        ("1,5;2,5\n3,5;4,5\n", ["column1", "column2"], 2),
    ],
)
def test_names_and_rows(read, text, names, rows):
    result = read(text)
    assert (list(result.types), len(result.rows)) == (names, rows)


def test_columns_lined_up_with_spaces(read):
    assert read(' 18.0   8  "ford torino"\n  9.5  12  "vw"\n', "cars.data").rows == [
        (18, 8, "ford torino"),
        (9.5, 12, "vw"),
    ]


def test_a_line_break_in_the_first_row_of_an_irregular_file(read):
    assert read('a,b\n"x\ny",1\n\n,\nz,2\n').rows == [("x\ny", 1), ("z", 2)]


def test_options_overrule_what_is_found(read):
    assert read("a,b\n1,2\n", header=0).rows == [("a", "b"), ("1", "2")]
    assert read('a "title\nx,y\n7,8\n1,2\n', header=3).table == ({"7": "BIGINT", "8": "BIGINT"}, [(1, 2)])
    assert list(read("1,2\n3,4\n", names="a, b").types) == ["a", "b"]
    assert read("a:b\n1:'x:y'\n", separator=":", quoting="single").rows == [(1, "x:y")]


@pytest.mark.parametrize("before", ["1,a,2.5\n2,a,3.5\n", MANY], ids=["short", "long"])
class TestWhereverItIs:
    def test_a_short_row_is_named(self, read, before):
        text, line = f"n,c,x\n{before}8,b\n9,b,1.5\n", before.count("\n") + 2
        with pytest.raises(DataError, match=rf"line {line} .* has 2 cells, not 3.*--ragged pad"):
            read(text)
        assert read(text, ragged="pad").rows[-2] == (8, "b", None)
        assert f"Left out 1 ragged row: line {line}" in read(text, ragged="skip").notes

    def test_a_long_row_is_named(self, read, before):
        with pytest.raises(DataError, match=r"has 4 cells, not 3.*--ragged skip"):
            read(f"n,c,x\n{before}8,b,c,1.5\n9,b,1.5\n", ragged="pad")

    def test_an_open_quote_swallows_nothing(self, read, before):
        with pytest.raises(DataError, match=f"quotes in line {before.count(chr(10)) + 2} do not pair up"):
            read(f'n,c,x\n{before}8,b,"1.5\n9,b,1.5\n')

    @pytest.mark.parametrize("stray", [",,", " , , ", "N,C,X", "Part two,,", "Total,,17"])
    def test_a_stray_row_is_left_out_and_said(self, read, before, stray):
        result = read(f"n,c,x\n{before}{stray}\n")
        assert len(result.rows) == before.count("\n") and result.types["n"] == "BIGINT"
        assert "Left out 1" in result.notes

    def test_a_byte_that_is_not_utf8_is_named(self, read, before):
        with pytest.raises(DataError, match="--encoding"):
            read(f"n,c,x\n{before * 9}8,é,1.5\n".encode("latin-1"))

    @pytest.mark.parametrize(("packer", "name"), [(gzip, "data.csv.gz"), (zstd, "data.csv.zst")])
    def test_a_cut_off_archive_is_refused(self, read, before, packer, name):
        with pytest.raises(DataError, match="complete"):
            read(packer.compress(f"n,c,x\n{before * 9}".encode())[:-12], name)


def test_an_irregular_file_loads_inside_the_callers_transaction(lab, read):
    lab.rows("BEGIN")
    assert read("a,b\n1,2\n,\n3,4\n").rows == [(1, 2), (3, 4)]
    lab.rows("ROLLBACK")
    assert lab.rows("SHOW TABLES") == []


def test_a_very_long_cell(read):
    assert len(read(f"a,b\n1,x\n2,{'y' * 3_000_000}\n").rows[1][1]) == 3_000_000


@pytest.mark.sweep
def test_two_thousand_columns_load_and_too_many_are_refused(read):
    def wide(columns):
        lines = [
            [f"x{n}" for n in range(columns)],
            *([str(row * n) for n in range(columns)] for row in range(60)),
        ]
        return "".join(",".join(line) + "\n" for line in lines)

    assert read(wide(2_000)).rows[-1][-1] == 59 * 1_999
    with pytest.raises(DataError, match=f"the limit is {MAX_COLUMNS:,}"):
        read(wide(MAX_COLUMNS + 1))


@pytest.mark.parametrize("content", ["", "\n\n", ",,\n,,\n"])
def test_an_empty_file(read, content):
    with pytest.raises(DataError, match="is empty"):
        read(content)


@pytest.mark.parametrize(
    ("options", "complaint"),
    [
        ({"sheet": "1"}, "--sheet does not apply"),
        ({"encoding": "klingon"}, 'no encoding "klingon"'),
        ({"separator": "::"}, "--separator cannot be"),
        ({"decimal": ";"}, "--decimal cannot be"),
    ],
)
def test_a_wrong_option(read, options, complaint):
    with pytest.raises(UsageError, match=complaint):
        read("a,b\n1,2\n", **options)


def test_names_in_the_second_row_are_pointed_out(read):
    text = ",X1,Y\nID,AGE,missed\n1,30,0\n2,41,1\n3,52,1\n"
    assert "If these are the names, add --header 2" in read(text).notes
    assert list(read(text, header=2).types) == ["ID", "AGE", "missed"]


@pytest.mark.sweep
@pytest.mark.parametrize(
    ("cells", "values"), [("1 2 NA 4 5", [1, 2, None, 4, 5]), ("a b c ? e", [*"abc", None, "e"])]
)
def test_a_wide_short_file_loads_in_little_memory(save, tmp_path, cells, values):
    rows = [[f"x{n}" for n in range(1_000)], *([cell] * 1_000 for cell in cells.split())]
    with indb.connect(tmp_path / "small.duckdb", memory_limit="100MB") as db:
        db.load(save("".join(",".join(row) + "\n" for row in rows)), "t")
        assert db.sql("FROM t").rows == [(value,) * 1_000 for value in values]
