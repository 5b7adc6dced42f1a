"""From baskets to itemsets and rules, at a support that is given or found."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from decimal import ROUND_CEILING, ROUND_FLOOR, Context
from functools import cached_property
from itertools import islice

from indb.core.errors import DataError, UsageError, suggestion
from indb.core.sections import counted
from indb.engines.base import Engine
from indb.learners.associations.baskets import Baskets
from indb.learners.associations.frequent import Frequent, frequent_itemsets
from indb.learners.associations.options import SIGNIFICANCE, AssociationOptions
from indb.learners.associations.predictor import Associations
from indb.learners.associations.rules import SLACK, Association, all_rules, telling_rules
from indb.learners.associations.significance import SignificanceTest
from indb.methods.itemsets.miner import Miner

READABLE_RULES = 100
FEW_RULES = 5
CONFIDENCES = (0.5, 0.25, 0.1, 0.0)
"""Without a choice by the user, the first that gives more than a few rules."""
SEARCH_SIZES = (3_000, 30_000)
"""Without a support, so many of the commonest itemsets are searched for rules; the second only if need be."""


def mine(engine: Engine, baskets: Baskets, options: AssociationOptions) -> tuple[Associations, list[str]]:
    """With sentences for the summary."""
    size = baskets.count
    if options.support is None:
        found, support = _at_readable_support(engine, baskets, options)
    else:
        found, support = _at_support(engine, baskets, options, options.support), options.support
    least = _count_for(support, size)
    found = found.narrowed(least)
    counts, rules = found.frequent.counts, found.rules

    itemsets = sorted(counts, key=lambda items: (-counts[items], len(items), items))
    indexes = {items: at for at, items in enumerate(itemsets)}
    used = {item: at for at, item in enumerate(sorted(items[0] for items in counts if len(items) == 1))}

    def strength(rule: Association) -> tuple[int, int]:
        """By leverage, in whole numbers so that ties are exact; then by confidence."""
        return counts[rule.antecedent] * counts[rule.consequent] - counts[rule.itemset] * size, counts[
            rule.antecedent
        ]

    predictor = Associations(
        target=None,
        features=baskets.features,
        baskets=size,
        support=support,
        confidence=found.confidence,
        items=[found.names[item] for item in used],
        itemsets=[[used[item] for item in items] for items in itemsets],
        counts=[counts[items] for items in itemsets],
        associations=[
            (indexes[a], indexes[b], indexes[c])
            for a, b, c in sorted(rules, key=lambda rule: (strength(rule), rule))
        ],
        is_chance=found.is_chance,
    )
    return predictor, _notes(predictor, options, least)


def _count_for(support: float, baskets: int) -> int:
    return max(1, math.ceil(support * baskets * (1 - 1e-12)))


def _support_for(count: int, baskets: int) -> float:
    """A share of few digits that asks for this count, or for hardly more."""
    exact = float(Context(2, ROUND_FLOOR).divide(count, baskets))
    return (
        exact
        if _count_for(exact, baskets) == count
        else float(Context(2, ROUND_CEILING).divide(count, baskets))
    )


def _share_text(share: float) -> str:
    return f"{share:.12f}".rstrip("0").rstrip(".")


@dataclass
class _Found:
    baskets: Baskets
    frequent: Frequent
    options: AssociationOptions

    @cached_property
    def names(self) -> dict[int, str]:
        items = sorted(items[0] for items in self.frequent.counts if len(items) == 1)
        return dict(zip(items, self.baskets.names(items), strict=True))

    @cached_property
    def consequents(self) -> set[int]:
        """The frequent items that a rule may conclude."""
        wanted, columns = set(self.options.consequent), self.baskets.columns
        return {
            item
            for item, name in self.names.items()
            if not wanted or wanted & {name, *columns[item : item + 1]}
        }

    def narrowed(self, least: int) -> "_Found":
        """What a search with this higher count would have found."""
        if least <= self.frequent.least:
            return self
        counts = {items: count for items, count in self.frequent.counts.items() if count >= least}
        return replace(self, frequent=replace(self.frequent, counts=counts, least=least))

    def _wanted(self, rules: Iterator[Association]) -> Iterator[Association]:
        return (rule for rule in rules if self.consequents.issuperset(rule.consequent))

    def _test(self, significance: float) -> SignificanceTest:
        sizes = self.baskets.count, len(self.names), len(self.consequents)
        return SignificanceTest(self.frequent.counts, *sizes, significance, self.baskets.design_effect)

    def _telling_rules(self, confidence: float, improvement: float) -> Iterator[Association]:
        return self._wanted(telling_rules(self.frequent.counts, self.baskets.count, confidence, improvement))

    @cached_property
    def _kept_rules(self) -> list[Association]:
        """The rules that neither simpler rules nor chance explain, before a confidence is chosen."""
        options = self.options
        rules = self._telling_rules(options.confidence or 0, options.improvement)
        return list(
            filter(self._test(options.significance).passes, rules) if options.significance < 1 else rules
        )

    def _rules_at(self, confidence: float) -> Iterator[Association]:
        counts = self.frequent.counts
        if self.options.redundant:
            return self._wanted(all_rules(counts, confidence))
        return (
            rule
            for rule in self._kept_rules
            if counts[rule.itemset] / counts[rule.antecedent] >= confidence - SLACK
        )

    @property
    def is_chance(self) -> bool:
        """Whether items are found together, but chance could explain every rule about them."""
        options = self.options
        if len(self.frequent.counts) == len(self.names) or (options.tests_rules and self.rules):
            return False
        test = self._test(options.significance if options.tests_rules else SIGNIFICANCE)
        return not any(map(test.passes, self._telling_rules(0, 0)))

    @cached_property
    def confidence(self) -> float:
        if self.options.confidence is not None:
            return self.options.confidence
        wanted = len(list(islice(self._rules_at(0), FEW_RULES)))
        return next(each for each in CONFIDENCES if len(list(islice(self._rules_at(each), wanted))) == wanted)

    @cached_property
    def rules(self) -> list[Association]:
        """From the commonest down, and at most one more than may be kept."""
        return list(islice(self._rules_at(self.confidence), self.options.max_itemsets + 1))

    def count_for_rules(self, most: int) -> int:
        """The least count that gives no more rules than this."""
        return (
            self.frequent.counts[self.rules[most].itemset] + 1
            if len(self.rules) > most
            else self.frequent.least
        )

    def check_consequents(self) -> None:
        known = [
            *self.names.values(),
            *(self.baskets.columns[item] for item in self.names if self.baskets.columns),
        ]
        for name in self.options.consequent:
            if name not in known:
                raise DataError(
                    f'"{name}" is no frequent item, nor the column of one.',
                    suggestion(name, known, "choices") + " A lower --support may bring more.",
                )


def _searched(engine: Engine, baskets: Baskets, options: AssociationOptions, least: int, most: int) -> _Found:
    with engine.scratch():
        miner = Miner(engine, baskets.source, baskets.count)
        frequent = frequent_itemsets(
            miner, least, most, options.max_size, is_firm=options.support is not None
        )
        if not frequent.greatest:
            raise _nothing_frequent(miner.singles([1], 1).totals.tolist(), least, baskets.count, options)
    return _Found(baskets, frequent, options)


def _nothing_frequent(
    counts: Sequence[int], least: int, baskets: int, options: AssociationOptions
) -> DataError:
    if not counts:
        return DataError("The baskets hold no item.", "Choose another --item.")
    cause = f"No item is in {least:,} of the {baskets:,} baskets; the commonest is in {counts[0]:,}."
    if counts[0] == 1 and options.support is None:
        return DataError(cause, "Check that --item names the items, not the rows.")
    return DataError(
        cause,
        f"Give a --support of at most {_share_text(float(Context(2, ROUND_FLOOR).divide(counts[0], baskets)))}.",
    )


def _too_many(what: str, count: int, baskets: int) -> UsageError:
    if count > baskets:
        return UsageError(
            f"{what}, since so many items are in every basket.", "Leave those out, or give --max-size 2."
        )
    support = _share_text(_support_for(count, baskets))
    return UsageError(
        f"{what}.", f"--support {support} would work. A small --max-size, such as 3, may allow less."
    )


def _at_support(engine: Engine, baskets: Baskets, options: AssociationOptions, support: float) -> _Found:
    least, most = _count_for(support, baskets.count), options.max_itemsets
    found = _searched(engine, baskets, options, least, most)
    workable = found.count_for_rules(most) if found.frequent.counts else found.frequent.least
    if workable > least:
        what = "itemsets, or takes too long to count" if found.frequent.least > least else "rules"
        raise _too_many(
            f"--support {_share_text(support)} gives over {most:,} {what}", workable, baskets.count
        )
    found.check_consequents()
    return found


def _at_readable_support(
    engine: Engine, baskets: Baskets, options: AssociationOptions
) -> tuple[_Found, float]:
    """The search stops at a count that chance seldom gives, even if the rules are few."""
    size, readable = baskets.count, min(READABLE_RULES, options.max_itemsets)
    floor = max(2, round(math.sqrt(size) / 10))
    for most in sorted({min(each, options.max_itemsets) for each in SEARCH_SIZES}):
        found = _searched(engine, baskets, options, floor, most)
        can_go_lower = found.frequent.least > floor and not found.frequent.is_costly
        if not can_go_lower or len(found.rules) >= readable // 2:
            break
    if not found.frequent.counts:
        raise _too_many(f"Even the commonest items form over {most:,} itemsets", size + 1, size)
    found.check_consequents()
    count = found.count_for_rules(readable)
    # A higher count leaves fewer rules to try, so their test is milder and more of them pass.
    while options.tests_rules and (higher := found.narrowed(count)) is not found and higher.rules:
        found, count = higher, higher.count_for_rules(readable)
    # Where the commonest rules tie, too many are better than none.
    if found.rules and count > found.frequent.counts[found.rules[0].itemset]:
        count -= 1
    support = _support_for(count, size)
    highest = found.frequent.counts[found.rules[0].itemset] if found.rules else found.frequent.greatest
    return found, support if _count_for(support, size) <= highest else count / size


def _notes(model: Associations, options: AssociationOptions, least: int) -> list[str]:
    support = f"{_share_text(model.support)} ({least:,} of {counted(model.baskets, 'basket')})"
    if options.support is None:
        support += (
            ", chosen to give a readable number of rules" if model.associations else ", the lowest searched"
        )
    notes = [f"The least --support is {support}."]
    if max(map(len, model.itemsets)) == 1:
        return [*notes, "There are no rules, since no itemset has two items. Try a lower --support."]
    if model.is_chance and not model.associations:
        return [*notes, "To see the rules that chance could explain, add --significance 1."]
    confidence = f"{model.confidence:g}"
    if options.confidence is None and model.confidence < CONFIDENCES[0]:
        confidence += f", since {CONFIDENCES[0]} gave hardly a rule"
    notes.append(f"The least --confidence is {confidence}.")
    if not model.associations:
        notes.append("No rule was found. Try a lower --support or --confidence.")
    if options.tests_rules:
        notes.append(
            f"The risk that any rule is due to chance is at most {100 * options.significance:g}% (--significance)."
        )
    else:
        notes.append("The rules were not tested, so chance may explain some of them.")
    if not options.redundant:
        notes.append("Rules that add little to simpler ones are left out; --redundant keeps every rule.")
    return notes
