"""Log-linear models of tables of counts."""

import numpy as np
import pytest
from scipy.stats import chi2_contingency

# Field's animals that were taught to dance, from Discovering Statistics.
DANCERS = """FROM (VALUES ('cat', 'affection', 'yes', 48), ('cat', 'affection', 'no', 114), ('cat', 'food', 'yes', 28),
    ('cat', 'food', 'no', 10), ('dog', 'affection', 'yes', 29), ('dog', 'affection', 'no', 7),
    ('dog', 'food', 'yes', 20), ('dog', 'food', 'no', 14)) v(animal, reward, danced, y)"""
CELLS = "SELECT 'a' || i // 4 AS a, 'b' || i % 4 AS b, (5 + 30 * u(i, 1))::INTEGER AS y FROM range(12) r(i)"


def goodness(model):
    [section] = [each for each in model.sections() if each.title.startswith("Goodness of fit")]
    return [row[1:] for row in section.rows]


def test_the_textbook_table_needs_its_three_way_term(lab):
    lab.table("t", DANCERS)
    model = lab.fit("poisson", interactions=True, holdout=None)
    assert goodness(model) == [["20.305", 1, "<0.0001"], ["20.777", 1, "<0.0001"]]


def test_without_interactions_it_is_the_test_of_independence(lab):
    lab.table("t", CELLS)
    counts = np.reshape(lab.column("SELECT y FROM t ORDER BY a, b"), (3, 4))
    for (value, degrees, p), kind in zip(
        goodness(lab.fit("poisson")), ("log-likelihood", "pearson"), strict=True
    ):
        expected = chi2_contingency(counts, lambda_=kind)
        assert (float(value), degrees) == (pytest.approx(expected.statistic, abs=1e-3), expected.dof)
        assert float(p.lstrip("<")) == pytest.approx(expected.pvalue, abs=1e-4)
    assert goodness(lab.fit("poisson", interactions=True)) == [["0.000", 0, None]] * 2


def test_absent_cells_are_pointed_out(lab):
    lab.table("t", f"{CELLS} WHERE i <> 5")
    assert "11 rows for 12 combinations" in " ".join(lab.fit("poisson").notes)
