"""Each rule learner against a textbook answer, or a concept that was planted."""

from itertools import combinations

import numpy as np
import pytest

from tests.lab import ROOT

HIRING = """FROM (VALUES
    ('MBA', 'medium', 'yes', 'excellent', 'accept'), ('MSc', 'high', 'yes', 'neutral', 'accept'),
    ('MSc', 'high', 'yes', 'excellent', 'accept'), ('MBA', 'high', 'no', 'good', 'accept'),
    ('MBA', 'low', 'yes', 'neutral', 'reject'), ('MCE', 'low', 'yes', 'good', 'reject'),
    ('MSc', 'medium', 'yes', 'neutral', 'reject'), ('MCE', 'low', 'no', 'excellent', 'reject') {}
) v(diploma, experience, french, reference, y)"""
PLANTED = """SELECT u(i, 1) AS a, u(i, 2) AS b, u(i, 3) AS noise, 'c' || i % 5 AS c,
    (a > 0.7 AND b <= 0.4 OR c = 'c2' AND b > 0.6) AS truth, truth <> (u(i, 4) < 0.03) AS y FROM range(3000) r(i)"""


def rules(lab):
    return lab.rows("SELECT rule, row_count FROM indb.rules ORDER BY node")


def errors(lab, truth="y"):
    return lab.value(f"SELECT count(*) FROM indb.predict_m('t') WHERE prediction <> {truth}")


def test_oner_on_buys_computer(lab):
    lab.db.load(ROOT / "docs/examples/buys_computer.csv", "t")
    lab.fit("oner", target="buys_computer")
    assert rules(lab)[:3] == [
        ("IF age = 31..40 THEN buys_computer = yes", 4),
        ("IF age = <=30 THEN buys_computer = no", 5),
        ("IF age = >40 THEN buys_computer = yes", 5),
    ]
    assert errors(lab, "buys_computer") == 4


def test_oner_falls_back_on_the_majority_rule(lab):
    lab.table("t", "SELECT u(i, 1) AS x, 'c' || i % 50 AS c, u(i, 2) < 0.3 AS y FROM range(600) r(i)")
    assert "No single column makes fewer errors" in " ".join(lab.fit("oner").notes)
    assert rules(lab) == [("IF true THEN y = false", 600)]


def test_ripper_on_mushrooms(lab):
    lab.public_table("t", "mushroom")
    lab.fit("ripper", target="class")
    assert rules(lab)[0] == ("IF odor = f THEN class = p", 2160)
    assert len(rules(lab)) in (8, 9) and errors(lab, "class") == 0


@pytest.mark.parametrize(("algorithm", "max_rules"), [("ripper", 3), ("genetic", 5)])
def test_a_planted_concept_is_found_through_noise(lab, algorithm, max_rules):
    lab.table("t", PLANTED)
    model = lab.fit(algorithm, exclude="truth")
    assert len(rules(lab)) <= max_rules and errors(lab, "truth") < 30
    assert model.predictor.importance()["noise"] == 0
    assert lab.fit(algorithm, exclude="truth").predictor == model.predictor


def test_cba_keeps_to_its_support_and_confidence(lab):
    columns = ", ".join(f"'v' || floor(3 * u(i, {k})) AS c{k}" for k in range(4))
    lab.table("t", f"SELECT {columns}, (c0 = c1) <> (u(i, 8) < 0.1) AS y FROM range(900) r(i)")
    lab.fit("cba", support=0.1, confidence=0.8, no_ranking_rules=True)
    found = lab.rows("SELECT predicate, prediction FROM indb.rules WHERE predicate <> 'TRUE'")
    for predicate, label in found:
        shares = f"avg(({predicate})::INTEGER) FILTER (y = {label}), avg((y = {label})::INTEGER) FILTER ({predicate})"
        [(support, confidence)] = lab.rows(f"SELECT {shares} FROM t")
        assert support >= 0.1 and confidence >= 0.8
    # Neither column tells anything alone, so a greedy search would not start from them.
    assert found and errors(lab, "(c0 = c1)") == 0


def named(model, indexes):
    return {model.predictor.features[at].name for at in indexes}


def test_rough_sets_on_the_hiring_table(lab):
    lab.table("t", HIRING.format(""))
    model = lab.fit("rough")
    found = model.predictor.analysis
    assert [named(model, each) for each in found.reducts] == [
        {"diploma", "experience"},
        {"experience", "reference"},
    ]
    assert (named(model, found.core), found.dependency) == ({"experience"}, 1)
    assert ("IF experience = high THEN y = accept (certain)", 3) in rules(lab) and errors(lab) == 0
    assert "Core: {experience}" in model.predictor.describe(brief=True)[0].lines


def test_rows_that_contradict_each_other_give_a_possible_rule(lab):
    lab.table("t", HIRING.format(", ('MSc', 'medium', 'yes', 'neutral', 'accept')" * 2))
    found = lab.fit("rough").predictor.analysis
    assert (found.dependency, found.lower, found.upper) == (0.7, [4, 3], [7, 6])
    assert [rows for text, rows in rules(lab) if text.endswith("y = accept (possible)")] == [3]


@pytest.mark.parametrize("width", [5, 24])
def test_reducts_against_their_definition(lab, width):
    """24 columns take two packed numbers, and are too many to try every subset."""
    columns = ", ".join(f"'v' || floor({2 + 2 * (width > 5)} * u(i // 2, {k})) AS c{k}" for k in range(width))
    lab.table("t", f"SELECT {columns}, c0 = c1 OR u(i, 99) < 0.1 AS y FROM range(80) r(i)")
    model, everything = lab.fit("rough"), {f"c{k}" for k in range(width)}

    def settled(subset):
        groups = f"SELECT count(*) AS n FROM t GROUP BY ({', '.join(subset)}) HAVING count(DISTINCT y) = 1"
        return lab.value(f"SELECT coalesce(sum(n), 0) FROM ({groups})")

    def is_reduct(subset):
        return settled(subset) == whole and all(settled(subset - {each}) < whole for each in subset)

    found, whole = model.predictor.analysis, settled(everything)
    reducts = [named(model, each) for each in found.reducts]
    assert found.dependency == whole / 80 < 1 and sum(found.lower) == whole
    assert named(model, found.core) == {each for each in everything if settled(everything - {each}) < whole}
    assert reducts and all(map(is_reduct, reducts)) and found.is_complete == (width == 5)
    if found.is_complete:
        subsets = (set(each) for size in range(6) for each in combinations(everything, size))
        assert len(reducts) == sum(map(is_reduct, subsets))


def test_fuzzy_rules_read_in_words_and_score_as_they_read(lab):
    lab.table(
        "t",
        """SELECT i AS id, u(i, 1) AS heat, 100 * u(i, 2) AS damp,
        u(i, 3) < (heat * (1 - damp / 100)) ** 2 * 2 AS y FROM range(2000) r(i)""",
    )
    model = lab.fit("fuzzy").predictor
    assert any(
        "heat is high" in text and "damp is low" in text and "y = true (weight" in text
        for text, _ in rules(lab)
    )
    *values, probability, node, prediction = map(
        np.array,
        zip(
            *lab.rows(
                "SELECT heat, damp, probability_true, node, prediction FROM indb.predict_m('t') ORDER BY id"
            ),
            strict=True,
        ),
    )

    def degree(clause):
        tops = [word == clause.word for word in ("low", "medium", "high")]
        return np.interp(values[clause.feature], model.peaks[clause.feature], tops)

    labels = np.array([[vote.label] for vote in model.votes])
    votes = np.array(
        [
            vote.weight * np.prod([*map(degree, rule.clauses)], axis=0)
            for rule, vote in zip(model.rule_set, model.votes, strict=False)
        ]
    )
    log_odds = model.intercepts[1] - model.intercepts[0] + (votes * (2 * labels - 1)).sum(axis=0)
    assert probability == pytest.approx(1 / (1 + np.exp(-log_odds)))
    means = np.array([[vote.weight * vote.mean_strength] for vote in model.votes])
    own = (votes - means) * (labels == prediction)
    assert (node == 1 + np.where(own.max(axis=0) > 1e-9, own.argmax(axis=0), len(votes))).all()

    effects = 0
    for label, sign in ((True, 1), (False, -1)):
        lab.db.predict("m", "t", into="scored", replace=True, reasons=2, reasons_for=label)
        pushes = "coalesce(reason_1_effect, 0) + coalesce(reason_2_effect, 0)"
        effects += sign * np.array(lab.column(f"SELECT {pushes} FROM scored ORDER BY id"))
    assert np.ptp(log_odds - effects) < 1e-9


def test_evolution_finds_the_two_columns_that_matter_among_many(lab):
    columns = ", ".join(f"u(i, {k}) AS x{k}" for k in range(200))
    lab.table("t", f"SELECT {columns}, x7 > 0.5 AND x90 > 0.3 AS y FROM range(200) r(i)")
    model = lab.fit("genetic", population=8)
    assert {each.name for each in model.predictor.needs()} == {"x7", "x90"} and errors(lab) < 10
