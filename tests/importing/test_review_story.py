"""A team brings its LightGBM model, challenges it with a scorecard, and writes the report for its reviewer."""

import hashlib
import html
import re
import shlex

import lightgbm
import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import roc_auc_score

from tests.lab import run_cli, shared


@pytest.mark.sweep
def test_a_champion_is_imported_challenged_and_reviewed(tmp_path):
    def indb(command):
        done = run_cli(*shlex.split(command), cwd=tmp_path)
        assert done.returncode == 0, done.stderr
        return " ".join(done.stdout.split())

    loans = pd.read_parquet(shared("data/hmeq.parquet")).sample(frac=1, random_state=0, ignore_index=True)
    given = loans.drop(columns="BAD").astype({"REASON": "category", "JOB": "category"})
    champion = lightgbm.LGBMClassifier(n_jobs=1, verbose=-1).fit(given[:4000], loans.BAD[:4000])
    champion.booster_.save_model(tmp_path / "champion.txt")
    own = champion.predict_proba(given[4000:])[:, 1]
    for name, rows in (("loans", loans[:4000]), ("later", loans[4000:])):
        rows.to_parquet(tmp_path / f"{name}.parquet", index=False)
        indb(f"load {name}.parquet")

    assert "are not a test" in indb("import champion.txt --table loans --target BAD --name risk")
    indb("promote risk@1 --note 'In production since March'")
    fitted = indb("fit --table loans --target BAD --name risk --algorithm scorecard --protected JOB")
    assert "risk@2 is a challenger" in fitted

    indb("predict risk --table later --out scores.parquet")
    assert np.allclose(pd.read_parquet(tmp_path / "scores.parquet").probability_1, own, rtol=0, atol=1e-6)
    compared = indb("compare --table later --models risk@1,risk@2")
    assert f"{roc_auc_score(loans.BAD[4000:], own):.3f}" in compared and "not a test" not in compared

    indb("report risk@1 risk@2 --table later --by JOB --out review.html")
    page = (tmp_path / "review.html").read_text(encoding="utf-8")
    words = " ".join(html.unescape(re.sub(r"<[^>]+>", " ", page)).split())
    checksum = hashlib.sha256((tmp_path / "champion.txt").read_bytes()).hexdigest()
    for expected in (
        "the LightGBM model in champion.txt",
        checksum,
        "In production since March",
        "risk@1 leads risk@2",
    ):
        assert expected in words
    assert "by JOB" in words and all(job in words for job in loans.JOB.dropna().unique())
