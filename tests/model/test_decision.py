"""The decision rule gives the same in Python and in SQL."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

from indb.engines.duckdb.dialect import DuckDBDialect
from indb.model.decision import DecisionRule
from indb.model.steps import ScoringSteps
from indb.sqlgen import expr as q
from tests.lab import Lab


def three(values):
    return st.lists(values, min_size=3, max_size=3)


FACTORS = st.sampled_from([0.5, 1.0, 2.0, 8.0])
RULES = st.builds(
    DecisionRule,
    scales=st.just([]) | three(FACTORS),
    smoothing=st.just(0.125),
    weights=st.just([]) | three(FACTORS),
    costs=st.just([]) | three(three(st.sampled_from([0.0, 1.0, -2.0, 4.0]))),
    threshold=st.sampled_from([None, 0.25, 0.5]),
    positive=st.integers(0, 2),
)


@given(RULES, st.permutations([0.25, 0.25, 0.5]) | st.permutations([0.0, 0.125, 0.875]))
def test_python_and_sql_agree(rule, outputs):
    steps = ScoringSteps(q.select([q.named(1, "one")]), DuckDBDialect())
    probabilities = rule.probabilities(steps, steps.add(map(q.literal, outputs)))
    chosen = rule.choose(steps, probabilities)
    with Lab() as lab:
        [(index, *found)] = lab.rows(steps.dialect.render(q.select([chosen, *probabilities], steps.query)))
    assert (index, pytest.approx(found)) == rule.apply(outputs)


def test_the_rules():
    outputs = [0.6, 0.3, 0.1]
    assert DecisionRule().apply([0.4, 0.4, 0.2])[0] == 0
    assert DecisionRule(weights=[1, 1, 7]).apply(outputs) == (2, outputs)
    assert DecisionRule(costs=[[0, 1, 1], [3, 0, 3], [1, 1, 0]]).apply(outputs)[0] == 1
    assert DecisionRule(threshold=0.1, positive=2).apply(outputs)[0] == 2
    assert DecisionRule(threshold=0.7, positive=0).apply(outputs)[0] == 1
    assert DecisionRule(scales=[1, 2, 8]).apply(outputs) == (2, pytest.approx([0.3, 0.3, 0.4]))


def test_a_rule_must_fit_the_classes():
    for rule in (
        DecisionRule(weights=[1]),
        DecisionRule(costs=[[0, 1], [1]]),
        DecisionRule(threshold=0, positive=2),
    ):
        with pytest.raises(ValueError, match="does not fit"):
            rule.check(2)
