"""Choosing the rules among frequent patterns. A rule says that a pattern's last item follows the steps before it."""

import math
from collections.abc import Collection, Iterator, Mapping
from dataclasses import dataclass, field
from functools import cached_property
from typing import NamedTuple

from indb.learners.sequences import endings
from indb.learners.sequences.counting import PatternCounter, TimeLimits
from indb.learners.sequences.events import Events
from indb.learners.sequences.patterns import Pattern, size_of, subpatterns
from indb.learners.sequences.transitions import NextSteps, Pair
from indb.methods.fisher import fisher_log_p

IMPROVEMENT = 1.1
"""A rule's confidence must be this many times that of each simpler rule, and that in shuffled order."""
MAX_STEP_PAIRS = 100_000
MAX_SHUFFLES, SHUFFLED_ROWS, SHUFFLED_WORK = 100, 40_000, 4e6
"""One shuffle of a small table is noisy. It gets as many as have about this many events, and join this many rows."""


def affordable_shuffles(events: Events, work: float) -> int:
    """Return how often to shuffle, given the rows that are joined to count one shuffle."""
    rows = events.engine.work.size(events.table)
    return max(int(min(MAX_SHUFFLES, SHUFFLED_ROWS / rows, SHUFFLED_WORK / work)), 1)


class StepFigures(NamedTuple):
    both: int
    given: int
    """How many steps have the first item, an entity's last step included. `both` of them go on to the second item."""
    shuffled: float
    """The mean of `both` in shuffled order."""
    typical_wait: float


@dataclass(frozen=True)
class RuleFinder:
    events: Events
    limits: TimeLimits
    counts: Mapping[Pattern, int]
    min_confidence: float
    significance: float
    shuffles: int
    merely_late: set[int] = field(default_factory=set)
    """The items for which a rule has been dropped, because it said only that they tend to come last."""

    @cached_property
    def _shuffled(self) -> Events:
        self.events.engine.progress("Counting again in shuffled order")
        return self.events.shuffled(self.shuffles)

    @cached_property
    def _late_items(self) -> set[int]:
        return endings.late_items(self.events)

    def step_rules(self, known: Collection[Pattern], min_count: int) -> dict[Pair, StepFigures]:
        """Return the rules of the very next step that `min_count` entities have, and that repeat no `known` rule.

        Those that explain the most steps come first.
        """
        steps = NextSteps(self.events, self.limits, min_count)
        confident = steps.confident(self.events, self.min_confidence, MAX_STEP_PAIRS)
        if not (real := {(a, b): each for (a, b), each in confident.items() if ((a,), (b,)) not in known}):
            return {}
        shuffled, passed = steps.counts(self._shuffled, real), {}
        for pair, (both, given) in real.items():
            if self._is_clear(both, given, shuffled.get(pair, 0), self.shuffles * given):
                passed[pair] = both, given, shuffled.get(pair, 0) / self.shuffles
        for pair in self._explained_by_lateness(passed):
            del passed[pair]
        found = {
            pair: StepFigures(*passed[pair], wait)
            for pair, (entities, wait) in steps.entities_and_waits(self.events, passed).items()
            if entities >= min_count
        }
        return dict(sorted(found.items(), key=lambda each: (each[1].shuffled - each[1].both, each[0])))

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
        # Longer rules have beaten those of two items, which share their ending.
        pairs = [(rule[0][0], rule[1][0]) for rule in found if size_of(rule) == 2]
        for first, second in self._explained_by_lateness(pairs):
            del found[(first,), (second,)]
        return {rule: found[rule] for rule in sorted(found, key=lambda rule: (-gains[rule], rule))}

    def _explained_by_lateness(self, pairs: Collection[Pair]) -> list[Pair]:
        """Return the pairs whose second item tends to come last, and about as often without the first."""
        if self.significance == 1:
            return []
        if doubtful := [pair for pair in pairs if pair[1] in self._late_items]:
            compared = endings.by_entities(self.events, doubtful)
            doubtful = [pair for pair, each in compared.items() if not self._is_clear(*each)]
        if doubtful:
            compared = endings.by_steps(self.events, doubtful)
            doubtful = [pair for pair, each in compared.items() if each.others and not self._is_clear(*each)]
        self.merely_late.update(second for _, second in doubtful)
        return doubtful

    def _is_clear(self, both: int, given: int, others_with: int, others: int) -> bool:
        """Whether a pair's share, `both` of `given`, is clearly above that of some other cases."""
        log_p = fisher_log_p(both, given - both, others_with, others - others_with)
        is_better = both * others >= IMPROVEMENT * others_with * given
        return is_better and (self.significance == 1 or log_p <= self._log_level(2))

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

        Those of two items share half of the significance, those of three a quarter, and so on. Pairs are
        tested by their steps too, so they count twice.
        """
        log_rules = size * math.log(self.events.item_count) + (size - 2) * math.log(2)
        log_rules += math.log(2) if size == 2 else 0
        return math.log(self.significance) - (size - 1) * math.log(2) - log_rules

    def _shuffled_counts(self, patterns: set[Pattern]) -> dict[Pattern, int]:
        events = self._shuffled
        with events.engine.scratch():
            found = PatternCounter(events, self.limits).count([each for each in patterns if len(each) > 1])
        # Shuffling leaves each step whole.
        return found | {each: self.shuffles * self.counts[each] for each in patterns if len(each) == 1}
