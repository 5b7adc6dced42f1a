"""Arguments of the wrong Python type, and commands that need no database."""

import pytest

import indb
from tests.lab import run_cli

METHODS = [
    "load",
    "fit",
    "validate",
    "compare",
    "report",
    "rank",
    "model",
    "show",
    "export",
    "import_model",
    "drop",
    "sql",
]


@pytest.mark.parametrize(
    "wrong", [None, 5, b"t", [None], object(), "t\0"], ids=lambda each: type(each).__name__
)
def test_a_wrong_type_is_a_usage_error(lab, wrong):
    lab.table("t", "SELECT i % 10 AS x, x < 3 AS y FROM range(50) r(i)")
    lab.db.fit("t", name="m", holdout=0)
    calls = [(name, [wrong]) for name in METHODS]
    calls += [("predict", [wrong, "t"]), ("predict", ["m", wrong]), ("evaluate", ["m", wrong])]
    for name, arguments in calls:
        with pytest.raises(indb.UsageError):
            getattr(lab.db, name)(*arguments)


def test_only_true_drops_every_version(lab):
    with pytest.raises(indb.UsageError, match="True or False"):
        lab.db.drop("m", all="no")


@pytest.mark.parametrize("keyword", ["threads", "memory_limit", "schema", "show_sql", "progress"])
def test_connect_checks_its_keywords(keyword):
    with pytest.raises(indb.UsageError, match=keyword):
        indb.connect(":memory:", **{keyword: 1.5})


@pytest.mark.sweep
def test_a_file_is_ranked_without_a_database(tmp_path):
    (tmp_path / "x.csv").write_text("a,y\n" + "".join(f"{i % 7},{'pq'[i % 7 > 3]}\n" for i in range(70)))
    done = run_cli("rank", "--table", "x.csv", cwd=tmp_path)
    assert done.returncode == 0 and "70 rows" in done.stdout, done.stderr
    assert [path.name for path in tmp_path.iterdir()] == ["x.csv"]
