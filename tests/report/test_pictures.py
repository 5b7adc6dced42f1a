import re
from itertools import combinations
from xml.etree import ElementTree

import pytest
from matplotlib.image import imread

from indb import DataError, UsageError
from tests.lab import ROOT

SVG = "{http://www.w3.org/2000/svg}"


def texts(path):
    return [each.text for each in ElementTree.parse(path).iter(f"{SVG}text")]


def boxes(path):
    """The left, top, right and bottom of each."""
    outlines = [each.get("d") for each in ElementTree.parse(path).iter(f"{SVG}path") if "Q" in each.get("d")]
    corners = [[float(number) for number in re.findall(r"[\d.]+", each)] for each in outlines]
    return [(min(each[::2]), min(each[1::2]), max(each[::2]), max(each[1::2])) for each in corners]


def test_the_textbook_tree_has_its_counts_and_impurity_in_each_format(lab, tmp_path):
    lab.db.load(ROOT / "docs/examples/buys_computer.csv")
    model = lab.db.fit("buys_computer", name="m", algorithm="id3", holdout=0)
    for suffix in ("svg", "png", "dot"):
        lab.db.show("m", picture=tmp_path / f"tree.{suffix}")
    root = ["all rows", "14 rows", "no: 5, yes: 9", "Gini 0.459, entropy 0.940", "→ yes, P = 0.64"]
    assert texts(tmp_path / "tree.svg")[:5] == root and len(boxes(tmp_path / "tree.svg")) == 8
    dot = (tmp_path / "tree.dot").read_text(encoding="utf-8")
    assert "\\n".join(root) in dot and len(re.findall(r"\d -> \d", dot)) == 7
    assert imread(tmp_path / "tree.png").shape[1] > 1500
    leaves = [line for line in model.predictor.describe(brief=False)[0].lines if "student" in line]
    assert [line.partition("→ ")[2] for line in leaves] == ["no, P = 1.00", "yes, P = 1.00"]


@pytest.mark.sweep
def test_a_large_tree_is_cut_to_a_slide_and_no_boxes_overlap(lab, tmp_path):
    lab.table("t", "SELECT u(i, 1) AS x, u(i, 2) AS z, x * z + u(i, 3) AS y FROM range(600) r(i)")
    lab.db.fit("t", name="m", target="y", prune="none", holdout=0, min_leaf=1)
    path = tmp_path / "tree.svg"
    assert "For more, give --depth" in lab.db.show("m", picture=path).sections()[0].lines[1]
    assert 7 <= len(boxes(path)) <= 15 and any("leaves below" in each for each in texts(path))
    lab.db.show("m", picture=path, depth=5, replace=True)
    assert len(boxes(path)) > 30
    for a, b in combinations(boxes(path), 2):
        assert a[2] < b[0] or b[2] < a[0] or a[3] < b[1] or b[3] < a[1]
    with pytest.raises(UsageError, match="smaller --depth"):
        lab.db.show("m", picture=path, depth=60, replace=True)


def test_labels_stay_text_and_no_file_is_lost(lab, tmp_path):
    lab.table(
        "t",
        """SELECT i % 3 AS "a<b>", ['$x$', '"\\N&', '是' || chr(1)][1 + i % 3] AS y FROM range(90) r(i)""",
    )
    lab.db.fit("t", name="m", holdout=0)
    for suffix in ("svg", "dot"):
        lab.db.show("m", picture=tmp_path / f"tree.{suffix}")
    assert {"→ $x$, P = 1.00", '→ "\\N&, P = 1.00', "→ 是\\x01, P = 1.00"} <= set(
        texts(tmp_path / "tree.svg")
    )
    assert r"→ \"\\N&amp;, P" in (tmp_path / "tree.dot").read_text(encoding="utf-8")
    assert (
        "lacks some of the letters" in lab.db.show("m", picture=tmp_path / "tree.png").sections()[0].lines[-1]
    )
    lab.db.fit("t", name="other", algorithm="bayes", holdout=0)
    for model, name, error, message in (
        ("m", "tree.svg", DataError, "Add --replace"),
        ("m", "tree.pdf", UsageError, r"\.svg, \.png or \.dot"),
        ("m", "absent/tree.dot", DataError, "cannot be written"),
        ("other", "other.svg", UsageError, "not a single tree"),
    ):
        with pytest.raises(error, match=message):
            lab.db.show(model, picture=tmp_path / name)
    assert len(list(tmp_path.iterdir())) == 3
