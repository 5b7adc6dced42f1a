"""Choosing the rules among frequent patterns. A rule says that a pattern's last item follows the steps before it."""

import math
from collections.abc import Collection, Iterator, Mapping
from dataclasses import dataclass
from functools import cached_property

from indb.learners.sequences.counting import PatternCounter, TimeLimits
from indb.learners.sequences.events import Events
from indb.learners.sequences.patterns import Pattern, size_of, subpatterns
from indb.learners.sequences.transitions import Transition, count_steps, occurrences, saturated_pairs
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

    @cached_property
    def saturated(self) -> list[Pattern]:
        """The pairs for which a count of entities is too blunt a test."""
        return saturated_pairs(self.counts, self._occurrences)

    @cached_property
    def _occurrences(self) -> dict[int, int]:
        return occurrences(self.events, self.counts)

    @cached_property
    def _shuffled(self) -> Events:
        self.events.engine.progress("Counting again in shuffled order")
        return self.events.shuffled()

    def step_rules(
        self, known: Collection[Pattern], min_count: int
    ) -> dict[Pattern, tuple[float, float, Transition]]:
        """Judge the saturated pairs that are no `known` rules by their steps, and return the strongest first.

        Each comes with its confidence in shuffled order, its median wait, and its other figures.
        """
        if not (pairs := [each for each in self.saturated if each not in known]):
            return {}
        real, shuffled = (count_steps(each, self.limits, pairs) for each in (self.events, self._shuffled))
        steps, found, gains = self.events.engine.work.size(self.events.steps), {}, {}
        for rule, (both, wait) in real.pairs.items():
            [first], [second] = rule
            given, other_given = real.steps[first], shuffled.steps.get(first, 0)
            other_both, _ = shuffled.pairs.get(rule, (0, 0.0))
            confidence, by_chance = both / given, other_both / max(other_given, 1)
            # Like a pattern, a rule must reach the least support.
            if both < min_count or confidence < max(self.min_confidence, IMPROVEMENT * by_chance):
                continue
            log_p = fisher_log_p(both, given - both, other_both, other_given - other_both)
            if self.significance == 1 or log_p <= self._log_level(2):
                lift = confidence * steps / self._occurrences[second]
                found[rule] = by_chance, wait, Transition(both, given, lift, both / steps)
                gains[rule] = both - given * by_chance
        return {rule: found[rule] for rule in sorted(found, key=lambda rule: (-gains[rule], rule))}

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
        """Test a rule against `given` other entities, of which `both` go on to its last item."""
        own = self.counts[rule]
        log_p = fisher_log_p(own, self.counts[rule[:-1]] - own, both, max(given - both, 0))
        return log_p <= self._log_level(size_of(rule))

    def _log_level(self, size: int) -> float:
        """Return the log of Bonferroni's level, for all the rules that the items could form.

        Those of two items share half of the significance, those of three a quarter, and so on. Where pairs are
        tested by their steps too, they count twice.
        """
        log_rules = size * math.log(self.events.item_count) + (size - 2) * math.log(2)
        log_rules += math.log(2) if size == 2 and self.saturated else 0
        return math.log(self.significance) - (size - 1) * math.log(2) - log_rules

    def _shuffled_counts(self, patterns: set[Pattern]) -> dict[Pattern, int]:
        events = self._shuffled
        with events.engine.scratch():
            found = PatternCounter(events, self.limits).count([each for each in patterns if len(each) > 1])
        # Shuffling leaves each step whole.
        return found | {each: self.counts[each] for each in patterns if len(each) == 1}
