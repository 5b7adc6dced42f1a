"""The quick run and the sweeps, which CI runs one after the other, hold every test exactly once."""

import os
import subprocess
import sys

import pytest

from tests.lab import ROOT

TESTS = """
import pytest

@pytest.mark.parametrize("case", [pytest.param("slow", marks=pytest.mark.sweep), "first", "second"])
def test_a(case): ...

@pytest.mark.all_cases
@pytest.mark.parametrize("case", ["first", "second"])
def test_b(case): ...

@pytest.mark.parametrize("engine", ["postgres", "lab"])
def test_c(engine): ...
"""
QUICK = {"a[first]", "b[first]", "b[second]", "c[postgres]", "c[lab]"}


@pytest.mark.parametrize(
    ("arguments", "expected"),
    [
        ([], QUICK),
        (["--sweeps", "-m", "sweep"], {"a[slow]", "a[second]"}),
        (["test_it.py"], QUICK | {"a[second]"}),
        (["-k", "second"], {"a[second]", "b[second]"}),
    ],
)
def test_which_cases_are_chosen(tmp_path, arguments, expected):
    (tmp_path / "test_it.py").write_text(TESTS)
    command = [sys.executable, "-m", "pytest", "-p", "tests.conftest", "--collect-only", "-q", *arguments]
    environment = os.environ | {"PYTHONPATH": str(ROOT)}
    done = subprocess.run(command, cwd=tmp_path, env=environment, capture_output=True, text=True)
    chosen = {line.partition("::test_")[2] for line in done.stdout.splitlines() if "::" in line}
    assert chosen == expected, done.stdout + done.stderr
