"""For the engines that the tests cannot run, the finished text holds only what their manuals list."""

import re

import pytest
from sqlglot import exp

from indb import DatabaseError
from indb.engines.dialects import dialect_named
from indb.sqlgen import expr as q
from indb.sqlgen.exports.checked import CheckedDialect
from indb.sqlgen.spelling import with_spellings
from tests.engines.models import fit_quickly
from tests.lab import run_cli
from tests.sqlgen.destinations import DOCUMENTED, assert_only_documented
from tests.sqlgen.tables import FEATURES, ROWS


@pytest.mark.parametrize("dialect", ["tsql", "redshift", "bigquery"])
def test_a_division_gets_no_cast_to_a_type_that_the_engine_lacks(lab, dialect):
    lab.table("t", ROWS)
    fit_quickly(lab.db, "logistic", features=FEATURES)
    query = lab.db.export("m", dialect=dialect, reasons=1)
    assert " / " in query and not re.search(r"AS DOUBLE\s*\)", query)
    assert_only_documented(query, dialect)


@pytest.mark.parametrize("dialect", DOCUMENTED)
def test_a_boolean_is_never_cast_to_text(lab, dialect):
    lab.table("t", ROWS)
    fit_quickly(lab.db, "logistic", features="flag")
    query = lab.db.export("m", dialect=dialect, reasons=1)
    assert "'true'" in query and not re.search(r"CAST\(\s*.t.\..flag. AS (N?VARCHAR|STRING)", query)


@pytest.mark.parametrize("dialect", ["redshift", "bigquery"])
@pytest.mark.parametrize(("added", "word"), [("CAST({} AS DOUBLE)", "DOUBLE"), ("NULLIF({}, 0)", "NULLIF")])
def test_what_the_generator_adds_is_refused(monkeypatch, dialect, added, word):
    spellings = {exp.Neg: lambda generator, node: added.format(generator.sql(node.this))}
    monkeypatch.setattr(CheckedDialect, "generator", with_spellings(CheckedDialect.generator, spellings))
    with pytest.raises(DatabaseError, match=f"it needs {word}"):
        dialect_named(dialect, []).render(q.select([-1]))


@pytest.mark.parametrize("dialect", DOCUMENTED)
def test_the_users_own_query_is_copied_as_written(lab, dialect):
    lab.table("t", ROWS)
    query = "SELECT nullif(b, 3) AS b, y\nFROM t WHERE c <> 'it''s'"
    lab.db.fit(query=query, name="m", target="y", max_depth=1, holdout=0)
    assert "SELECT nullif(b, 3) AS b, y" in lab.db.export("m", dialect=dialect)


@pytest.mark.sweep
def test_a_redirected_export_is_utf8_in_any_locale(tmp_path, monkeypatch):
    rows = "Łódź,1\nZürich,0\nBern,2\n" * 20
    (tmp_path / "cities.csv").write_text(f"city,y\n{rows}", encoding="utf-8")
    assert (
        run_cli("fit", "--table", "cities.csv", "--target", "y", "--name", "m", cwd=tmp_path).returncode == 0
    )
    monkeypatch.setenv("PYTHONIOENCODING", "cp1252")
    for form in ("sql", "json"):
        text = run_cli("export", "m", "--format", form, cwd=tmp_path, encoding="utf-8").stdout
        assert "Łódź" in text and "Zürich" in text
