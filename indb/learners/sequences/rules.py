"""Choosing the rules among frequent patterns. A rule says that a pattern's last item follows the steps before it."""

import math
from collections.abc import Iterator, Mapping
from dataclasses import dataclass

from indb.learners.sequences.counting import PatternCounter, TimeLimits
from indb.learners.sequences.events import Events
from indb.learners.sequences.patterns import Pattern, size_of, subpatterns
from indb.methods.fisher import fisher_log_p

IMPROVEMENT = 1.1
"""A rule's confidence must be this many times that of each simpler rule, and that in shuffled order."""


@dataclass(frozen=True)
class RuleFinder:
    events: Events
    limits: TimeLimits
    counts: Mapping[Pattern, int]
    min_confidence: float
    significance: float

    def rules(self) -> dict[Pattern, float]:
        """Return the rules, each with its confidence in shuffled order. Those that explain the most entities come first."""
        counts, simpler = self.counts, dict(self._productive_rules())
        if not simpler:
            return {}
        shuffled = self._shuffled_counts({each for rule in simpler for each in (rule, rule[:-1])})
        found, gains = {}, {}
        for rule in simpler:
            both, given = shuffled.get(rule, 0), shuffled.get(rule[:-1], 0)
            by_chance = both / given if given else 0.0
            is_better = self._confidence(rule) >= IMPROVEMENT * by_chance
            if self.significance == 1 or (is_better and self._beats(rule, both, given)):
                found[rule] = by_chance
                gains[rule] = counts[rule] - counts[rule[:-1]] * max(by_chance, simpler[rule])
        return {rule: found[rule] for rule in sorted(found, key=lambda rule: (-gains[rule], rule))}

    def _confidence(self, rule: Pattern) -> float:
        return self.counts[rule] / self.counts[rule[:-1]]

    def _productive_rules(self) -> Iterator[tuple[Pattern, float]]:
        """Yield the rules that beat all those with fewer conditions, each with the best confidence of those."""
        counts, best = self.counts, dict[Pattern, float]()
        for rule in sorted((each for each in counts if len(each) > 1 and len(each[-1]) == 1), key=size_of):
            fewer = subpatterns(rule, self.limits.gap is not None)
            simpler = [each for each in fewer if len(each) > 1 and each[-1] == rule[-1] and each in best]
            general, confidence = max((best[each] for each in simpler), default=0.0), self._confidence(rule)
            best[rule] = max(general, confidence)
            if confidence < max(self.min_confidence, IMPROVEMENT * general):
                continue
            others = (
                (counts[each] - counts[rule], counts[each[:-1]] - counts[rule[:-1]]) for each in simpler
            )
            if self.significance == 1 or all(self._beats(rule, *each) for each in others):
                yield rule, general

    def _beats(self, rule: Pattern, both: int, given: int) -> bool:
        """Test a rule against `given` other entities, of which `both` go on to its last item.

        The level is Bonferroni's, for all the rules that the items could form. Those of two items share half of the
        significance, those of three a quarter, and so on.
        """
        own, size = self.counts[rule], size_of(rule)
        log_rules = size * math.log(self.events.item_count) + (size - 2) * math.log(2)
        log_level = math.log(self.significance) - (size - 1) * math.log(2) - log_rules
        return fisher_log_p(own, self.counts[rule[:-1]] - own, both, max(given - both, 0)) <= log_level

    def _shuffled_counts(self, patterns: set[Pattern]) -> dict[Pattern, int]:
        engine = self.events.engine
        engine.progress("Counting again in shuffled order")
        with engine.scratch():
            counter = PatternCounter(self.events.shuffled(), self.limits)
            found = counter.count([each for each in patterns if len(each) > 1])
        # Shuffling leaves each step whole.
        return found | {each: self.counts[each] for each in patterns if len(each) == 1}
