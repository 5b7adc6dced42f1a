"""Rules are tested against chance. All the tables are synthetic."""

import math
import re
from itertools import combinations

import numpy as np
import pytest
from scipy.stats import fisher_exact

from indb import UsageError
from indb.learners.associations.rules import productive_rules
from indb.learners.associations.significance import SignificanceTest
from indb.methods.fisher import fisher_log_p
from tests.learners.associations.test_associate import LINES, NINE, THIRTEEN, itemsets, lines, rules


@pytest.mark.parametrize("cells", [(8, 2, 1, 9), (5, 0, 0, 5), (60, 140, 150, 1650), (12, 3, 400, 90_000)])
def test_the_bound_is_just_above_fishers_p_value(cells):
    exact = fisher_exact(np.reshape(cells, (2, 2)), alternative="greater").pvalue
    assert exact * (1 - 1e-8) <= math.exp(fisher_log_p(*cells)) <= exact * 1.02
    assert math.exp(fisher_log_p(*cells, exact=True)) == pytest.approx(exact, rel=1e-8, abs=0)


def passing_rules(flags, least, longest=4):
    """From counts by brute force, with the mildest filters that the options allow."""
    every = (each for size in range(1, longest + 1) for each in combinations(range(flags.shape[1]), size))
    counts = {items: count for items in every if (count := int(flags[:, items].all(axis=1).sum())) >= least}
    items = sum(len(each) == 1 for each in counts)
    test = SignificanceTest(counts, len(flags), items, items, 0.05)
    return {rule.itemset for rule in filter(test.passes, productive_rules(counts, len(flags), 0, 0))}


@pytest.mark.sweep
@pytest.mark.parametrize("has_real_rule", [False, True])
def test_at_most_one_table_in_twenty_has_a_false_rule(has_real_rule):
    random, false, missed = np.random.default_rng(0), 0, 0
    for _ in range(300):
        size = random.choice([50, 300, 2000])
        flags = random.random((size, 8)) < random.uniform(0.05, 0.7, 8)
        if has_real_rule:
            flags[:, 0] = random.random(size) < 0.4
            flags[:, 1] = random.random(size) < np.where(flags[:, 0], 0.7, 0.3)
        found = passing_rules(flags, 2)
        false += bool(found - ({(0, 1)} if has_real_rule else set()))
        missed += has_real_rule and size >= 300 and (0, 1) not in found
    assert false <= 15 and missed == 0


def test_an_independent_item_is_not_added_to_a_real_rule(lab):
    noise = ", ".join(f"u(i, {k}) < 0.3 AS other{k}" for k in range(3, 11))
    pair = "u(i, 1) < 0.3 AS bread, u(i, 2) < if(bread, 0.6, 0.1) AS butter"
    lab.table("t", f"SELECT {pair}, {noise} FROM range(1500) r(i)")
    lab.db.associate("t", name="m", support=0.01)
    assert {left | right for left, right in rules(lab)} == {frozenset(["bread", "butter"])}
    tested = itemsets(lab)
    lab.db.associate("t", name="m", support=0.01, significance=1)
    assert any(len(left) > 1 for left, _ in rules(lab)) and itemsets(lab) == tested


def test_a_rule_that_needs_both_its_conditions_is_found(lab):
    flags = "u(i, 1) < 0.5 AS a, u(i, 2) < 0.5 AS b, u(i, 3) < if(a AND b, 0.8, 0.2) AS c"
    lab.table("t", f"SELECT {flags} FROM range(600) r(i)")
    lab.db.associate("t", name="m")
    assert (frozenset("ab"), frozenset("c")) in rules(lab)


def test_nine_baskets_prove_nothing_and_that_is_said_first(lab):
    lines(lab, NINE)
    model = lab.db.associate("t", support=2 / 9, **LINES)
    assert str(model).startswith("No rule is beyond chance") and "--significance 1" in str(model)
    assert not rules(lab) and len(itemsets(lab)) == len(THIRTEEN)
    untested = lab.db.associate("t", support=2 / 9, confidence=0.7, significance=1, **LINES)
    assert (frozenset("4"), frozenset("2")) in rules(lab) and str(untested).startswith("No rule is beyond")
    with pytest.raises(UsageError, match="--redundant keeps them all"):
        lab.db.associate("t", redundant=True, significance=0.01, **LINES)


def test_a_real_rule_below_the_confidence_is_not_called_chance(lab):
    lab.table("t", "SELECT u(i, 1) < 0.3 AS a, u(i, 2) < if(a, 0.5, 0.1) AS b FROM range(500) r(i)")
    model = lab.db.associate("t", name="m", confidence=0.99)
    assert (
        not rules(lab)
        and "beyond chance" not in str(model)
        and "lower --support or --confidence" in str(model)
    )


def test_uneven_baskets_are_noted_with_an_improvement_that_keeps_only_the_real_rule(lab):
    def rows(chance):
        return f"""SELECT i AS basket, 'item' || k AS item FROM range(4000) r(i), range(12) s(k) WHERE u(12 * i + k, 1) < {chance}
            UNION ALL SELECT i, unnest(['gin', 'tonic']) FROM range(4000) r(i) WHERE u(i, 2) < 0.03"""

    options = {"name": "m", "basket": "basket", "item": "item", "max_size": 2, "support": 0.01}
    lab.table("t", rows("0.3"))
    assert "differ so much in size" not in str(lab.db.associate("t", **options))
    lab.table("t", rows("if(i % 4 = 0, 0.7, 0.15)"))
    lift, improvement = re.search(
        r"lift of ([\d.]+),.*--improvement (\d\.\d)", str(lab.db.associate("t", **options))
    ).groups()
    mean = "SELECT sum(row_count) / sum(row_count / lift) FROM indb.associations WHERE model = 'every'"
    lab.db.associate("t", **options | {"name": "every", "support": 1e-4}, redundant=True, confidence=0)
    assert float(lift) == pytest.approx(lab.value(mean), abs=0.006)
    lab.db.associate("t", improvement=improvement, **options)
    assert {left | right for left, right in rules(lab)} == {frozenset(["gin", "tonic"])}
