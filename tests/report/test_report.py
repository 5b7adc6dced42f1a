import html
import json
import os
import re
import shutil
import subprocess

import pytest

from indb import DataError, UsageError

LABELS = ["<script>alert(1)</script>", "$x$", '_a&b "是"']
ROWS = "SELECT u(i, 1) AS x, u(i, 2) AS z, {} AS y FROM range(1500) r(i)"
TWO_CLASSES = ROWS.format("u(i, 1) + u(i, 3) > 1.2")

# The report allows no script, so the probe runs in a page that frames it.
PROBE = """<!doctype html><meta charset="utf-8"><iframe width="1400" height="900" src="report.html"></iframe>
<script>onload = () => {
  const page = frames[0].document, all = selector => [...page.querySelectorAll(selector)];
  const visible = () => all(".node").map(each => each.getBoundingClientRect()).filter(box => box.height);
  const found = {folded: visible().length, text: page.body.innerText, scripts: all("script, img").length,
    requests: frames[0].performance.getEntriesByType("resource").length,
    widest: Math.max(...visible().map(box => box.right)),
    charts: all("svg").filter(each => each.getBoundingClientRect().height > 100).length};
  all("details.node:not([open]) > summary").find(each => each.getBoundingClientRect().height).click();
  found.clicked = visible().length;
  page.querySelector(".tree input").click();
  const boxes = visible();
  found.unfolded = boxes.length;
  found.overlaps = boxes.filter(a => boxes.some(
    b => a !== b && a.left < b.right && b.left < a.right && a.top < b.bottom && b.top < a.bottom)).length;
  found.clipped = all(".node").filter(each => each.scrollWidth > each.clientWidth).length;
  document.body.textContent = "FOUND" + JSON.stringify(found) + "END";
}</script>"""


def in_chromium(folder):
    program = shutil.which("chromium") or shutil.which("chromium-browser") or pytest.skip("needs Chromium")
    (folder / "probe.html").write_text(PROBE, encoding="utf-8")
    flags = "--headless --disable-gpu --disable-quic --no-first-run --disable-background-networking"
    flags += " --disable-component-update --disable-sync --allow-file-access-from-files --dump-dom"
    flags += " --no-sandbox" if hasattr(os, "geteuid") and os.geteuid() == 0 else ""
    command = [
        program,
        *flags.split(),
        f"--user-data-dir={folder / 'profile'}",
        (folder / "probe.html").as_uri(),
    ]
    page = subprocess.run(command, capture_output=True, encoding="utf-8", timeout=300, check=True).stdout
    return json.loads(html.unescape(re.search("FOUND(.*)END", page, re.DOTALL)[1]))


def reported(lab, tmp_path, models="m", **options):
    lab.db.report(models, out=tmp_path / "report.html", replace=True, **options)
    return (tmp_path / "report.html").read_text(encoding="utf-8")


@pytest.mark.sweep
def test_a_large_tree_folds_in_a_browser_and_labels_stay_text(lab, tmp_path):
    labels = "[" + ", ".join(f"'{label}'" for label in LABELS) + "]"
    lab.table("t", ROWS.format(f"{labels}[1 + floor(1.5 * (u(i, 1) + u(i, 3)))::INTEGER]"))
    lab.rows("""ALTER TABLE t RENAME x TO "<img src=x>" """)
    tree = lab.db.fit("t", name="m", prune="none").predictor.tree
    assert sum(not node.children for node in tree) > 200
    page = reported(lab, tmp_path)
    assert not re.search(r"""(src|href)=["'][^#]|url\([^#]|@import""", page)

    found = in_chromium(tmp_path)
    assert 10 < found["folded"] < 25
    assert found["widest"] < 1400
    assert (found["clicked"], found["unfolded"]) == (found["folded"] + 2, len(tree))
    assert [found[name] for name in ("overlaps", "clipped", "scripts", "requests", "charts")] == [
        0,
        0,
        0,
        0,
        9,
    ]
    for text in (*LABELS, "<img src=x>", "Confusion matrix", "rules for y", "Columns used and left out"):
        assert text in found["text"]


@pytest.mark.sweep
def test_several_models_are_overlaid(lab, tmp_path):
    lab.table("t", TWO_CLASSES)
    models = [
        lab.db.fit("t", name="m", max_depth=2, cp=0),
        lab.db.fit("t", name="line", algorithm="logistic"),
    ]
    page = reported(lab, tmp_path, models)
    assert "m@1: y = true" in page
    assert "line@1: y = true" in page
    low, high = models[1].estimate.intervals["auc"]
    assert f"{models[1].metrics['auc']:.3f} ({low:.3f} to {high:.3f})" in page
    assert "tested on different rows" not in page
    lab.db.fit("t", name="line", algorithm="logistic", seed=1)
    assert "tested on different rows" in reported(lab, tmp_path, ["m", "line"])
    assert "they are not a test" in reported(lab, tmp_path, ["m", "line"], table="t")


@pytest.mark.sweep
def test_a_regression_gets_residuals_and_an_unmeasured_model_no_charts(lab, tmp_path):
    lab.table("t", "SELECT i AS id, * FROM (" + ROWS.format("u(i, 1) + u(i, 3)") + "), (SELECT 1 AS i)")
    lab.db.fit("t", name="m", target="y", max_depth=2, cp=0)
    page = reported(lab, tmp_path)
    assert (page.count("<svg"), "Residuals by prediction" in page) == (4, True)
    assert "left out: the same in every row" in page
    lab.db.fit("t", name="m", target="y", max_depth=0, holdout=0)
    assert "<svg" not in reported(lab, tmp_path)


def test_support_vectors_need_include_rows(lab, tmp_path):
    lab.table("t", "SELECT 7000.125 + i AS x, i % 7 < 3 AS y FROM range(60) r(i)")
    model = lab.db.fit("t", name="m", algorithm="svm", holdout=0)
    assert model.predictor.holds_rows()
    a_row = r"7,?0\d\d\.12"
    assert not re.search(a_row, reported(lab, tmp_path) + model._repr_html_())
    assert re.search(a_row, reported(lab, tmp_path, include_rows=True))


def test_no_file_is_lost(lab, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    lab.table("t", TWO_CLASSES)
    lab.db.fit("t", name="../m", max_depth=1, holdout=0)
    assert lab.db.report("../m").out == "___m_report.html"
    with pytest.raises(DataError, match="Add --replace"):
        lab.db.report("../m")
    with pytest.raises(UsageError, match=r"ends in \.html"):
        lab.db.report("../m", out="bank.duckdb", replace=True)
    with pytest.raises(DataError, match="cannot be written"):
        lab.db.report("../m", out="absent/m.html")
    assert [path.name for path in tmp_path.iterdir()] == ["___m_report.html"]


def test_a_notebook_shows_a_tree_or_a_summary(lab):
    lab.table("t", TWO_CLASSES)
    assert lab.db.fit("t", max_depth=2, cp=0)._repr_html_().count('class="node') == 7
    summary = lab.db.fit("t", algorithm="logistic")._repr_html_()
    assert ('class="node' in summary, "Quality on 450 held-out rows" in summary) == (False, True)


@pytest.mark.parametrize("algorithm", ["cart", "c45", "bayes", "logistic", "svm"])
def test_very_long_levels_are_cut_short(lab, tmp_path, algorithm):
    level = "repeat('z', 10000) || {}"
    lab.table(
        "t", f"SELECT {level.format('i % 4')} AS x, {level.format('i % 4 % 3')} AS y FROM range(200) r(i)"
    )
    model = lab.db.fit("t", name="m", target="y", features="x", algorithm=algorithm)
    page = reported(lab, tmp_path, include_rows=algorithm == "svm")
    assert "z" * 30 in page and "z" * 300 not in page + model._repr_html_()
    assert page.count('<span><i style="background:') == 3
