"""Installing indb, and opening its files elsewhere. These download packages, so they need INDB_TEST_INSTALL=1."""

import os
import subprocess
import sys

import pytest

import indb
from indb.learners.algorithms import algorithms_of
from tests.engines.models import ROWS, fit_quickly
from tests.lab import ROOT, Lab

pytestmark = pytest.mark.skipif(
    not os.environ.get("INDB_TEST_INSTALL"), reason="INDB_TEST_INSTALL is not set"
)


def run(*command, cwd, first_on_path=""):
    done = subprocess.run(
        [sys.executable, *map(str, command)],
        cwd=cwd,
        env=os.environ | {"PYTHONPATH": str(first_on_path)},
        capture_output=True,
        text=True,
    )
    assert done.returncode == 0, done.stderr[-3000:]
    return done.stdout


def installed(requirement, folder):
    run("-m", "pip", "install", "--quiet", "--no-deps", "--target", folder / "site", requirement, cwd=folder)
    return folder / "site"


@pytest.mark.parametrize("source", ["wheel", "git"])
def test_it_runs_outside_the_checkout(tmp_path, source):
    if source == "wheel":
        run("-m", "pip", "wheel", "--quiet", "--no-deps", ROOT, cwd=tmp_path)
    elif not (ROOT / ".git").exists():
        pytest.skip("this is no git checkout")
    site = installed(next(tmp_path.glob("*.whl"), f"git+{ROOT.as_uri()}"), tmp_path)
    assert str(site) in run(
        "-c", "import indb.core.resources as r; print(r.SQL_FOLDER)", cwd=tmp_path, first_on_path=site
    )
    assert "loans_cart@1" in run(site / "bin/indb", "demo", cwd=tmp_path, first_on_path=site)
    assert "Wrote" in run(site / "bin/indb", "report", "loans_cart", cwd=tmp_path, first_on_path=site)


def test_duckdb_1_5_opens_a_file_and_scores_with_every_model(tmp_path):
    with Lab() as lab:
        lab.rows(f"COPY ({ROWS}) TO ?", str(tmp_path / "t.parquet"))
    with indb.connect(tmp_path / "bank.duckdb") as db:
        db.load(tmp_path / "t.parquet")
        names = [fit_quickly(db, algorithm, name=algorithm).name for algorithm in algorithms_of("fit")]
        names.append(fit_quickly(db, "forest", name="walked", trees=80, max_depth=30).name)
        for name in names:
            db.predict(name, "t")
    older = """
import duckdb, sys
connection = duckdb.connect("bank.duckdb", read_only=True)
print(duckdb.__version__[:3], *(connection.execute(
    f"SELECT count(*) FROM {name}_predictions a JOIN indb.predict_{name}('t') b USING (id) "
    "WHERE left(a.prediction::VARCHAR, 8) = left(b.prediction::VARCHAR, 8)"
).fetchall()[0][0] for name in sys.argv[1:]))
"""
    printed = run("-c", older, *names, cwd=tmp_path, first_on_path=installed("duckdb==1.5.*", tmp_path))
    assert printed.split() == ["1.5", *["240"] * len(names)]
