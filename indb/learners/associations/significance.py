"""Testing association rules against chance, after Webb's "Discovering significant patterns".

Each condition of a rule gets Fisher's exact test: among the baskets that meet the other conditions, does it make the
consequent more likely? So an independent item that is added to a real rule fails, like a rule of pure noise.
"""

import math
from collections.abc import Mapping
from dataclasses import dataclass

from indb.learners.associations.frequent import Itemset
from indb.learners.associations.rules import Association
from indb.methods.fisher import fisher_log_p


@dataclass(frozen=True)
class SignificanceTest:
    """A test of rules, in which the chance that any false rule passes is at most `significance`."""

    counts: Mapping[Itemset, int]
    baskets: int
    items: int
    """How many items are frequent."""
    consequents: int
    """How many of the frequent items a rule may conclude."""
    significance: float
    design_effect: float = 1.0
    """How many baskets are worth one independent basket. It is above 1 where an entity has several."""

    def passes(self, rule: Association) -> bool:
        """Test a rule, which must conclude a single item."""
        log_level = self._log_level(len(rule.itemset))
        for condition in rule.antecedent:
            others = tuple(item for item in rule.antecedent if item != condition)
            concluded = tuple(item for item in rule.itemset if item != condition)
            both, given = self.counts[rule.itemset], self.counts[rule.antecedent]
            outcomes, total = self.counts[concluded], self.counts[others] if others else self.baskets
            cells = (both, given - both, outcomes - both, total - given - outcomes + both)
            if fisher_log_p(*(count / self.design_effect for count in cells)) > log_level:
                return False
        return True

    def _log_level(self, size: int) -> float:
        """Return the log of a rule's Bonferroni level. Pairs share half the significance, triples a quarter, etc."""
        rules = self.consequents * math.comb(self.items - 1, size - 1)
        if size == 2:  # a pair's two rules have the same test
            rules = min(rules, math.comb(self.items, 2))
        return math.log(self.significance) - (size - 1) * math.log(2) - math.log(rules)
