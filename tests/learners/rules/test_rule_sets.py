"""What the six rule learners share: their counts, the rule that fired, effects, bounds and stored form."""

import json

import pytest

from indb import DataError

LISTS = ["oner", "ripper", "cba", "rough", "genetic"]
AWKWARD = """SELECT i AS id, if(i % 7 = 0, NULL, round(u(i, 1), 2)) AS x, DATE '2024-01-01' + (90 * u(i, 2))::INTEGER AS day,
    if(i % 11 = 0, NULL, ['O''Brien', 'a, b', 'NULL'][1 + i % 3]) AS c, 1 + i % 4 AS w,
    CASE WHEN u(i, 3) < 0.05 THEN 'low' WHEN x IS NULL OR x > 0.7 THEN 'high' WHEN c = 'NULL' AND day > '2024-02-10' THEN 'mid'
        ELSE 'low' END AS y FROM range(1500) r(i)"""


def stored_rules(lab):
    return lab.rows(
        "SELECT node, rule, predicate, prediction, row_count, coverage, confidence FROM indb.rules ORDER BY node"
    )


@pytest.mark.parametrize("algorithm", LISTS)
def test_a_sample_chooses_the_rules_and_all_rows_are_counted_at_the_first_that_they_meet(lab, algorithm):
    model = lab.fit(algorithm, rows=AWKWARD, features="x,day,c", weight="w", sample_rows=600)
    assert "A sample of about 600 rows" in " ".join(model.notes)
    lab.db.predict("m", "t", into="scored")
    rules = stored_rules(lab)
    assert len(rules) >= 3 and len(lab.db.show("m", rules=True).data["rules"]) == len(rules)
    first_met = " ".join(f"WHEN {predicate} THEN {node}" for node, _, predicate, *_ in rules)
    assert lab.value(f"SELECT count(*) FROM scored WHERE node <> CASE {first_met} END") == 0
    counted = lab.rows(
        """SELECT node, rule, prediction, count(*), sum(w) / 3750, sum(w * (y = prediction)::INTEGER) / sum(w)
        FROM scored GROUP BY ALL ORDER BY node"""
    )
    expected = [(node, text, label, *figures) for node, text, _, label, *figures in rules if figures[0]]
    assert [row[:4] for row in counted] == [row[:4] for row in expected]
    assert [x for row in counted for x in row[4:]] == pytest.approx([x for row in expected for x in row[4:]])


def test_a_fuzzy_rule_counts_the_rows_that_its_words_suit_best(lab):
    lab.fit("fuzzy", rows=AWKWARD, features="x,day,c")
    for _, _, predicate, label, rows, _, confidence in stored_rules(lab):
        [found] = lab.rows(f"SELECT count(*), avg((y = ?)::INTEGER) FROM t WHERE {predicate}", label)
        assert found == (rows, pytest.approx(confidence))


def test_the_effects_of_a_list_add_up_to_the_rise_in_probability(lab):
    lab.fit("ripper", rows=AWKWARD, features="x,day,c")
    rise = "probability_high - avg((y = 'high')::INTEGER) OVER ()"
    lab.db.predict("m", "t", into="scored", reasons=3, reasons_for="high")
    effects = " + ".join(f"coalesce(reason_{rank}_effect, 0)" for rank in (1, 2, 3))
    found, expected = zip(*lab.rows(f"SELECT {effects}, greatest({rise}, 0) FROM scored"), strict=True)
    assert found == pytest.approx(expected) and max(found) > 0.5


@pytest.mark.parametrize("algorithm", ["ripper", "cba", "rough", "genetic", "fuzzy"])
def test_a_search_keeps_to_its_bounds_and_says_that_it_met_them(lab, algorithm):
    lab.table("t", "SELECT 'a' || i % 8 AS a, 'b' || i % 5 AS b, 'k' || i % 8 AS y FROM range(400) r(i)")
    model = lab.db.fit("t", target="y", algorithm=algorithm, holdout=0, max_rules=3, max_conditions=1)
    assert [len(rule.clauses) for rule in model.predictor.rule_set] == [1, 1, 1, 0]
    assert all(flag in " ".join(model.notes) for flag in ("--max-rules", "--max-conditions"))


def test_ranking_rules_find_a_risky_group_that_is_still_a_minority(lab):
    lab.table("t", "SELECT u(i, 1) AS x, u(i, 2) < if(x > 0.8, 0.25, 0.02) AS y FROM range(3000) r(i)")
    options = {"target": "y", "algorithm": "ripper", "holdout": 0}
    assert lab.db.fit("t", no_ranking_rules=True, **options).predictor.size() == "1 rule"
    ranking, _ = lab.db.fit("t", **options).predictor.rule_set
    [clause] = ranking.clauses
    assert ranking.kind == "ranking" and (clause.above or clause.up_to) == pytest.approx(0.8, abs=0.03)


@pytest.mark.parametrize("algorithm", ["ripper", "genetic", "fuzzy"])
def test_noise_gives_no_rule(lab, algorithm):
    columns = ", ".join(f"u(i, {k}) AS x{k}" for k in range(5))
    lab.table("t", f"SELECT {columns}, u(i, 9) < 0.3 AS y FROM range(2000) r(i)")
    assert lab.db.fit("t", target="y", algorithm=algorithm, holdout=0).predictor.size() == "1 rule"


@pytest.mark.parametrize(
    ("algorithm", "damage"),
    [
        ("ripper", lambda stored: stored["rule_set"].pop()),
        ("ripper", lambda stored: stored["rule_set"][0]["clauses"][0].update(feature=9)),
        ("ripper", lambda stored: stored["rule_set"][0].update(weights=[1])),
        ("rough", lambda stored: stored["analysis"].update(core=[7])),
        ("fuzzy", lambda stored: stored["peaks"].update({"0": [1, 1, 2]})),
        ("fuzzy", lambda stored: stored["votes"][0].update(label=3)),
    ],
)
def test_rules_that_do_not_fit_together_are_refused(lab, tmp_path, algorithm, damage):
    lab.fit(algorithm, rows=AWKWARD, features="x,day,c")
    document = json.loads(lab.db.export("m", format="json"))
    damage(document["predictor"])
    (tmp_path / "m.json").write_text(json.dumps(document))
    with pytest.raises(DataError, match="is refused"):
        lab.db.import_model(tmp_path / "m.json", name="damaged")
