"""Cohen's RIPPER: for each class, from the rarest, rules are grown, pruned and then optimised."""

import math
import random
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import reduce
from operator import or_

from indb.data.training import Training
from indb.learners.rules.batch import Bitset, Premise, RuleBatch, fetch_batch
from indb.learners.rules.coverage import finish_list, note_bounds
from indb.learners.rules.growing import grow_rule
from indb.learners.rules.level_groups import with_level_groups
from indb.learners.rules.options import RipperOptions
from indb.learners.rules.predictor import RuleList

PARTS = 6
"""The rows are divided into this many parts. A third of them prune each rule, and the others grow it."""
SURPLUS_BITS = 64
"""Rules are added until the description is this much longer than the shortest so far."""
MIN_HITS = 2
REDUNDANCY = 0.5
"""Many premises say nearly the same, so a rule is charged this share of its bits."""


def fit_ripper(training: Training, options: RipperOptions) -> RuleList:
    batch = with_level_groups(fetch_batch(training, options.sample_rows, PARTS))
    premises = _find_premises(batch, options)
    note_bounds(training, [len(each) for each in premises], options.max_rules, options.max_conditions)
    rules = finish_list(batch, premises, options)
    return RuleList(target=training.target, features=training.features, rule_set=rules)


def _find_premises(batch: RuleBatch, options: RipperOptions) -> list[Premise]:
    sizes, rng = batch.class_counts(batch.all_rows), random.Random(batch.training.rows.seed)
    labels = sorted((label for label, size in enumerate(sizes) if size), key=sizes.__getitem__)[:-1]
    premises: list[Premise] = []
    left, rows_of_later_classes = batch.all_rows, batch.size
    for index, label in enumerate(labels):
        # Of the rules that --max-rules still allows, each later class is reserved half of an equal share.
        room = options.max_rules - len(premises)
        room -= (len(labels) - index - 1) * room // (2 * (len(labels) - index))
        rate = sizes[label] / rows_of_later_classes
        search = _Search(batch, left, left & batch.classes[label], rate, room, options.max_conditions, rng)
        rules = search.extend([]) if options.optimisations else search.drop_useless(search.extend([]))
        for _ in range(options.optimisations):
            rules = search.drop_useless(search.extend(search.optimise(rules)))
        premises += rules
        left ^= search.union(rules)
        rows_of_later_classes -= sizes[label]
    return premises


def _subset_bits(size: float, chosen: float, rate: float) -> float:
    """Return the bits needed to encode a subset, if each item is expected to be a member with this probability."""
    rate = min(max(rate, 1e-12), 1 - 1e-12)
    return -chosen * math.log2(rate) - (size - chosen) * math.log2(1 - rate)


@dataclass
class _Search:
    """The search for the rules of one class."""

    batch: RuleBatch
    rows: Bitset
    positives: Bitset
    false_positive_share: float
    """The share of the errors that the description length expects to be false positives."""
    max_rules: int
    max_conditions: int
    rng: random.Random

    def __post_init__(self) -> None:
        counts = zip(self.batch.code_counts, self.batch.bins, strict=True)
        self._possible_tests = sum(codes if bins is None else 2 * codes for codes, bins in counts)

    def union(self, rules: Iterable[Premise]) -> Bitset:
        return reduce(or_, (self.batch.covered(rule, self.rows) for rule in rules), 0)

    def _rule_bits(self, rule: Premise) -> float:
        length = len(rule)
        length_bits = math.log2(length) + 2 * math.log2(math.log2(length)) if length > 1 else 0
        test_bits = _subset_bits(self._possible_tests, length, length / self._possible_tests)
        return REDUNDANCY * (length_bits + test_bits)

    def _error_bits(self, covered: Bitset) -> float:
        """Return the bits needed to encode the exceptions to rules that cover these rows, in Quinlan's code."""
        inside, hits = covered.bit_count(), (covered & self.positives).bit_count()
        outside = self.rows.bit_count() - inside
        false_positives, false_negatives = inside - hits, self.positives.bit_count() - hits
        expected_inside, expected_outside = float(false_positives), float(false_negatives)
        if inside > outside:
            expected_inside = self.false_positive_share * (false_positives + false_negatives)
        else:
            expected_outside = (1 - self.false_positive_share) * (false_positives + false_negatives)
        inside_bits = _subset_bits(inside, false_positives, expected_inside / max(inside, 1))
        return inside_bits + _subset_bits(outside, false_negatives, expected_outside / max(outside, 1))

    def _pruning_rows(self) -> Bitset:
        parts, size = self.batch.parts, max(1, len(self.batch.parts) // 3)
        chosen = self.rng.sample(parts, size) if self.batch.training.rows.time is None else parts[-size:]
        return reduce(or_, chosen)

    def _grow(self, rows: Bitset, start: Premise = ()) -> Premise:
        positives, negatives = rows & self.positives, rows & ~self.positives
        return grow_rule(self.batch, positives, negatives, self.max_conditions, start)

    def _prune(self, rule: Premise, rows: Bitset, by_accuracy: bool) -> Premise:
        """Return the prefix of the rule that does best on these rows, by accuracy or else by precision."""

        def worth(hits: int, misses: int) -> float:
            return hits - misses if by_accuracy else (hits + 1) / (hits + misses + 2)

        hits = (rows & self.positives).bit_count()
        misses = rows.bit_count() - hits
        best, greatest = rule, worth(hits, misses)
        for end, test in enumerate(rule, 1):
            rows &= self.batch.passing(test)
            hits = (rows & self.positives).bit_count()
            if (value := worth(hits, rows.bit_count() - hits)) > greatest:
                best, greatest = rule[:end], value
        return best

    def extend(self, rules: Sequence[Premise]) -> list[Premise]:
        """Add rules for the uncovered positive rows, until one fails or the description grows too long."""
        rules, covered = list(rules), self.union(rules)
        rule_bits = sum(map(self._rule_bits, rules))
        shortest = rule_bits + self._error_bits(covered)
        while len(rules) < self.max_rules and self.positives & ~covered:
            left, pruning = self.rows ^ covered, self._pruning_rows()
            rule = self._prune(self._grow(left & ~pruning), left & pruning, by_accuracy=False)
            rows = self.batch.covered(rule, left)
            hits = (rows & self.positives).bit_count()
            if not rule or hits < MIN_HITS or 2 * hits <= rows.bit_count():
                break
            covered, rule_bits = covered | rows, rule_bits + self._rule_bits(rule)
            shortest = min(shortest, bits := rule_bits + self._error_bits(covered))
            if bits > shortest + SURPLUS_BITS:
                break
            rules.append(rule)
        return rules

    def optimise(self, rules: Sequence[Premise]) -> list[Premise]:
        """Replace each rule by a newly grown one or by its own revision, if that describes the rows in fewer bits."""
        chosen: list[Premise] = []
        earlier = 0
        for rule, later in zip(rules, self._later_rows(rules), strict=True):
            left, pruning = self.rows ^ earlier, self._pruning_rows()
            rivals = (self._grow(left & ~pruning, start) for start in ((), rule))
            pruned = [self._prune(each, left & pruning & ~later, by_accuracy=True) for each in rivals if each]
            bits = {
                each: self._rule_bits(each) + self._error_bits(earlier | later | self.union([each]))
                for each in (rule, *pruned)
            }
            chosen.append(min(bits, key=bits.__getitem__))
            earlier |= self.union(chosen[-1:])
        return chosen

    def _later_rows(self, rules: Sequence[Premise]) -> list[Bitset]:
        """Return, for each rule, the rows that the rules after it cover."""
        unions = [0]
        for rule in reversed(rules):
            unions.append(unions[-1] | self.union([rule]))
        return unions[-2::-1]

    def drop_useless(self, rules: Sequence[Premise]) -> list[Premise]:
        """Drop the rules that lengthen the description, trying the last rule first."""
        kept: list[Premise] = []
        later = 0
        for rule, earlier in zip(rules[::-1], self._later_rows(rules[::-1]), strict=True):
            others, own = earlier | later, self.union([rule])
            is_mostly_right = 2 * (own & ~earlier & self.positives).bit_count() > (own & ~earlier).bit_count()
            bits_with_rule = self._rule_bits(rule) + self._error_bits(others | own)
            if is_mostly_right and bits_with_rule < self._error_bits(others):
                kept.insert(0, rule)
                later |= own
        return kept
