"""Belief networks against published figures, and against summing over every combination of values."""

import json
import math
from itertools import product

import numpy as np
import pytest
from scipy.sparse.csgraph import minimum_spanning_tree
from sklearn.metrics import mutual_info_score

from indb import IndbError, UsageError
from indb.learners.bayes import elimination, network_fitting, structure
from tests.sqlgen.test_dialects import assert_scores_alike

# Synthetic: b and c follow a, d follows b and c together, e follows d, and f follows only the class.
DIAMOND = """SELECT i AS id, i % {classes} AS y, if(u(i, 1) < 0.5, y, floor(3 * u(i, 2)))::INTEGER AS a,
    if(u(i, 3) < 0.6, a, floor(3 * u(i, 4)))::INTEGER AS b, if(u(i, 5) < 0.6, a = 0, u(i, 6) < 0.5)::INTEGER AS c,
    if(u(i, 7) < 0.8, (b + c) % 3, floor(3 * u(i, 8)))::INTEGER AS d,
    if(u(i, 9) < 0.7, (d + y) % 2, u(i, 10) < 0.5)::INTEGER AS e, (u(i, 11) < 0.3 + 0.2 * y)::INTEGER AS f
    FROM range(1200) r(i)"""
SIZES = {"a": 3, "b": 3, "c": 2, "d": 3, "e": 2, "f": 2}
SEARCHES = pytest.mark.parametrize(("search", "classes"), [("tan", 3), ("k2", 2)])


def fit_diamond(lab, classes=2, **options):
    return lab.fit("bayesnet", rows=DIAMOND.format(classes=classes), categorical=list(SIZES), **options)


def arcs(lab):
    return set(map(frozenset, lab.rows("SELECT parent, child FROM indb.network_arcs WHERE parent <> 'y'")))


def every_pattern_of_missing_values(lab):
    values = (
        f"if((i >> {at}) & 1 = 1, NULL, floor({n} * u(i, {at})))::INTEGER AS {c}"
        for at, (c, n) in enumerate(SIZES.items())
    )
    lab.table("new", f"SELECT i AS id, {', '.join(values)} FROM range(64) r(i)")
    return lab.rows("SELECT a, b, c, d, e, f FROM new ORDER BY id")


def test_the_score_is_cooper_and_herskovits():
    # Their database of ten cases (Machine Learning 9, 1992): x1 → x2 → x3 against x2 ← x1 → x3.
    x1, x2_by_x1, x3_by_x2, x3_by_x1 = [5, 5], [[4, 1], [1, 4]], [[4, 1], [0, 5]], [[3, 2], [1, 4]]

    def probability(*families):
        return math.exp(sum(structure.log_evidence(np.array(each, float), np.ones(2)) for each in families))

    assert probability(x1, x2_by_x1, x3_by_x2) == pytest.approx(2.23e-9, rel=0.003)
    assert probability(x1, x2_by_x1, x3_by_x1) == pytest.approx(2.23e-10, rel=0.003)


def test_without_parents_the_textbook_customer_buys_a_computer(lab):
    columns = {
        "age": "yymooomyyoymmo",
        "income": "hhhmlllmlmmmhm",
        "student": "nnnnyyynyyynyn",
        "credit": "fefffeefffeefe",
    }
    letters = ", ".join(
        f"'{text}'[i] AS {name}" for name, text in (columns | {"y": "nnyyynynyyyyyn"}).items()
    )
    lab.table("t", f"SELECT {letters} FROM range(1, 15) r(i)")
    lab.fit("bayesnet", max_parents=0, smoothing=0)
    lab.table("new", "SELECT 'y' AS age, 'm' AS income, 'y' AS student, 'f' AS credit")
    assert lab.value("SELECT probability_y FROM indb.predict_m('new')") == pytest.approx(
        0.0282 / (0.0282 + 0.00686), abs=1e-3
    )


def test_the_tree_is_chow_and_lius(lab):
    fit_diamond(lab, exclude="f")
    names = list("abcde")
    y, *x = np.array(lab.rows("SELECT y, a, b, c, d, e FROM t")).T
    information = [
        [sum(mutual_info_score(one[y == k], other[y == k]) for k in (0, 1)) for one in x] for other in x
    ]
    tree = minimum_spanning_tree(-np.triu(information, 1))
    assert arcs(lab) == {
        frozenset((names[one], names[other])) for one, other in zip(*tree.nonzero(), strict=True)
    }


def test_k2_finds_a_column_with_two_parents_and_says_when_it_meets_a_bound(lab, monkeypatch):
    lab.table(
        "t",
        """SELECT i % 2 AS y, u(i, 1) < 0.2 + 0.6 * y AS a, u(i, 2) < 0.3 + 0.4 * y AS b,
            (a <> b) <> (u(i, 3) < 0.1) AS either, u(i, 4) < 0.4 + 0.2 * y AS f FROM range(1200) r(i)""",
    )
    model = lab.fit("bayesnet", max_parents=2)
    assert arcs(lab) == {frozenset(("a", "either")), frozenset(("b", "either"))}
    assert "reached --max-parents 2" in " ".join(model.notes)
    drawn = "\n".join(line for section in lab.db.show("m").sections() for line in section.lines)
    assert "└→ " in drawn and "(also from" in drawn and "Linked only to y: f." in drawn
    monkeypatch.setattr(elimination, "MAX_CELLS", 20)
    monkeypatch.setattr(network_fitting, "MAX_LINKED", 5)
    notes = " ".join(fit_diamond(lab, search="k2").notes)
    assert "within 20 cells" in notes and "only among the 5 columns" in notes
    with pytest.raises(UsageError, match="--search k2"):
        lab.fit("bayesnet", search="tan", max_parents=2)


def missing_values_are_summed_out(lab, search, classes):
    """The expected answer comes from the catalog's tables alone."""
    fit_diamond(lab, classes, search=search)
    tables, parents = {}, {}
    for column, value, label, given, probability in lab.rows(
        "SELECT feature, value, class, parent_values, probability FROM indb.network_tables"
    ):
        parents[column] = list(given := json.loads(given or "{}"))
        tables[column, value, label, *given.values()] = probability
    joint = np.zeros([*SIZES.values(), classes])
    for *values, label in product(*map(range, joint.shape)):
        row = dict(zip(SIZES, map(str, values), strict=True))
        factors = (tables[each, row.get(each), str(label), *map(row.get, parents[each])] for each in parents)
        joint[*values, label] = math.prod(factors)
    assert joint.sum() == pytest.approx(1) and max(map(len, parents.values())) == {"tan": 1, "k2": 2}[search]
    sums = [
        joint[*(slice(None) if each is None else each for each in row)].reshape(-1, classes).sum(axis=0)
        for row in every_pattern_of_missing_values(lab)
    ]
    found = lab.column(f"SELECT probability_1 FROM {lab.scored_by_function('m', 'new')} ORDER BY id")
    assert found == pytest.approx([each[1] / each.sum() for each in sums], abs=1e-12)


@SEARCHES
def test_missing_values_are_summed_out_exactly(lab, search, classes):
    missing_values_are_summed_out(lab, search, classes)
    assert_scores_alike(lab, "sqlite", "new")


@SEARCHES
def test_missing_values_are_summed_out_on_postgres(postgres, search, classes):
    missing_values_are_summed_out(postgres, search, classes)


def test_missing_values_are_summed_out_on_spark(spark):
    missing_values_are_summed_out(spark, "k2", 2)


def test_the_effects_add_up_to_the_log_odds(lab):
    predictor = fit_diamond(lab, search="k2").predictor
    every_pattern_of_missing_values(lab)
    effects = {}
    for label, sign in ((0, -1), (1, 1)):
        lab.db.predict("m", "new", into="scored", reasons=6, reasons_for=label, replace=True)
        total = " + ".join(f"coalesce(reason_{rank}_effect, 0)" for rank in range(1, 7))
        effects[label] = sign * np.array(lab.column(f"SELECT {total} FROM scored ORDER BY id"))
    log_odds = lab.column("SELECT ln(probability_1 / probability_0) FROM scored ORDER BY id")
    base = math.log(predictor.class_weights[1] / predictor.class_weights[0])
    assert base + effects[0] + effects[1] == pytest.approx(log_odds, abs=1e-9)


@pytest.mark.sweep
def test_a_long_chain_is_cut_so_that_its_sql_stays_shallow(lab):
    columns = (f"u(i, {k}) + u(i, {k + 1}) > 1 + i % 2 * {0.5 - k / 100} AS c{k}" for k in range(40))
    lab.table("t", f"SELECT {', '.join(columns)}, i % 2 AS y FROM range(800) r(i)")
    model = lab.fit("bayesnet")
    assert "arcs in a chain" in " ".join(model.notes) and len(arcs(lab)) >= 35
    assert lab.db.export("m", dialect="postgres").count("OFFSET 0") < 60


def test_numbers_that_matter_only_together_are_found(lab):
    lab.table(
        "t",
        "SELECT u(i, 1) AS a, u(i, 2) AS b, u(i, 3) AS noise, (a > 0.5) <> (b > 0.5) AS y FROM range(600) r(i)",
    )
    model = lab.fit("bayesnet", holdout=0.3)
    assert model.metrics["accuracy"] > 0.9 and {each.name for each in model.predictor.needs()} == {"a", "b"}


def test_the_report_draws_each_arc(lab, tmp_path):
    model = fit_diamond(lab, search="k2")
    lab.db.report("m", out=tmp_path / "m.html")
    for page in ((tmp_path / "m.html").read_text(encoding="utf-8"), model._repr_html_()):
        assert page.count('class="arc"') == len(arcs(lab))


def test_a_picture_may_leave_the_description_in_place(lab, monkeypatch):
    model, description = fit_diamond(lab, search="k2"), "is also a parent of each"
    assert description not in model._repr_html_()
    monkeypatch.setattr("indb.model.graphs.Graph.replaces_description", False)
    assert description in model._repr_html_() and 'class="arc"' in model._repr_html_()


def test_a_damaged_network_is_refused(lab, tmp_path):
    fit_diamond(lab)
    for damage in (
        lambda nodes: nodes[1]["counts"].pop(),
        lambda nodes: nodes[1].update(parents=[1]),
        lambda nodes: nodes[1].update(feature=99),
    ):
        document = json.loads(lab.db.export("m", format="json"))
        damage(document["predictor"]["nodes"])
        (tmp_path / "m.json").write_text(json.dumps(document), encoding="utf-8")
        with pytest.raises(IndbError, match="is refused"):
            lab.db.import_model(tmp_path / "m.json", name="damaged")
