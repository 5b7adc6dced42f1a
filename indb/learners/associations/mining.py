"""Mining baskets for itemsets and rules, at the user's support or at one that gives a readable number of rules."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import islice

from indb.core.errors import DataError, UsageError, suggestion
from indb.core.sections import counted
from indb.engines.base import Engine
from indb.learners.associations.basket_sizes import average_lift
from indb.learners.associations.baskets import Baskets
from indb.learners.associations.frequent import FrequentItemsets, frequent_itemsets
from indb.learners.associations.options import SIGNIFICANCE, AssociationOptions
from indb.learners.associations.predictor import Associations
from indb.learners.associations.rules import SLACK, Association, all_rules, productive_rules
from indb.learners.associations.significance import SignificanceTest
from indb.methods.itemsets import Miner
from indb.methods.support import count_for, lowest_count, share_text, support_for, support_within

READABLE_RULES = 100
FEW_RULES = 5
CONFIDENCES = (0.5, 0.25, 0.1, 0.0)
"""The default minimum confidence is the first of these that keeps FEW_RULES rules, or every rule if there are fewer."""
SEARCH_SIZES = (3_000, 30_000)
"""Without --support, this many of the commonest itemsets are searched; the larger number only if rules are few."""
MIN_NOTED_EXCESS = 0.1
"""The summary mentions an average lift that is this far above 1."""


def mine(engine: Engine, baskets: Baskets, options: AssociationOptions) -> tuple[Associations, list[str]]:
    """Return the model, and sentences for the summary."""
    size = baskets.count
    if options.support is None:
        found, support = _at_readable_support(engine, baskets, options)
    else:
        found, support = _at_support(engine, baskets, options, options.support), options.support
    min_count = count_for(support, size)
    found = found.narrowed(min_count)
    counts, rules = found.frequent.counts, found.rules

    itemsets = sorted(counts, key=lambda items: (-counts[items], len(items), items))
    indexes = {items: index for index, items in enumerate(itemsets)}
    used = {item: index for index, item in enumerate(sorted(items[0] for items in counts if len(items) == 1))}

    def strength(rule: Association) -> tuple[int, int]:
        """Return a sort key: by leverage, in whole numbers so that ties are exact, and then by confidence."""
        antecedent, consequent, both = (counts[items] for items in rule)
        return antecedent * consequent - both * size, antecedent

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
    notes = _notes(predictor, options, min_count)
    if rules and not options.redundant:
        lift = average_lift(engine, baskets, [counts[(item,)] for item in used])
        notes += [_uneven_note(lift)] if lift > 1 + max(options.improvement, MIN_NOTED_EXCESS) else []
    return predictor, notes


@dataclass
class _Search:
    """The frequent itemsets of one search, and the rules among them."""

    baskets: Baskets
    frequent: FrequentItemsets
    options: AssociationOptions

    @cached_property
    def names(self) -> dict[int, str]:
        items = sorted(items[0] for items in self.frequent.counts if len(items) == 1)
        return dict(zip(items, self.baskets.names(items), strict=True))

    @cached_property
    def consequents(self) -> set[int]:
        """The frequent items that a rule may conclude."""
        wanted, columns = set(self.options.consequent), self.baskets.columns
        if not wanted:
            return set(self.names)
        return {item for item, name in self.names.items() if wanted & {name, *columns[item : item + 1]}}

    def narrowed(self, min_count: int) -> "_Search":
        """Return what a search with this higher minimum count would have found."""
        if min_count <= self.frequent.min_count:
            return self
        counts = {items: count for items, count in self.frequent.counts.items() if count >= min_count}
        return replace(self, frequent=replace(self.frequent, counts=counts, min_count=min_count))

    def _wanted(self, rules: Iterator[Association]) -> Iterator[Association]:
        return (rule for rule in rules if self.consequents.issuperset(rule.consequent))

    def _test(self, significance: float) -> SignificanceTest:
        sizes = self.baskets.count, len(self.names), len(self.consequents)
        return SignificanceTest(self.frequent.counts, *sizes, significance, self.baskets.design_effect)

    def _productive_rules(self, confidence: float, improvement: float) -> Iterator[Association]:
        rules = productive_rules(self.frequent.counts, self.baskets.count, confidence, improvement)
        return self._wanted(rules)

    @cached_property
    def _kept_rules(self) -> list[Association]:
        """The rules that neither simpler rules nor chance explain, before a confidence is chosen."""
        options = self.options
        rules = self._productive_rules(options.confidence or 0, options.improvement)
        return list(
            filter(self._test(options.significance).passes, rules) if options.significance < 1 else rules
        )

    def _rules_at(self, confidence: float) -> Iterator[Association]:
        counts = self.frequent.counts
        if self.options.redundant:
            return self._wanted(all_rules(counts, confidence))
        limit = confidence - SLACK
        return (rule for rule in self._kept_rules if counts[rule.itemset] / counts[rule.antecedent] >= limit)

    @property
    def is_chance(self) -> bool:
        """Whether items are found together, but chance could explain every rule about them."""
        options = self.options
        if len(self.frequent.counts) == len(self.names) or (options.tests_rules and self.rules):
            return False
        test = self._test(options.significance if options.tests_rules else SIGNIFICANCE)
        return not any(map(test.passes, self._productive_rules(0, 0)))

    @cached_property
    def confidence(self) -> float:
        if self.options.confidence is not None:
            return self.options.confidence
        wanted = len(list(islice(self._rules_at(0), FEW_RULES)))
        return next(each for each in CONFIDENCES if len(list(islice(self._rules_at(each), wanted))) == wanted)

    @cached_property
    def rules(self) -> list[Association]:
        """The rules from the commonest down, stopping at one more than --max-itemsets allows."""
        return list(islice(self._rules_at(self.confidence), self.options.max_itemsets + 1))

    def count_for_rules(self, limit: int) -> int:
        """Return the lowest minimum count that gives at most `limit` rules."""
        if len(self.rules) <= limit:
            return self.frequent.min_count
        return self.frequent.counts[self.rules[limit].itemset] + 1

    def check_consequents(self) -> None:
        columns = self.baskets.columns
        known = [*self.names.values(), *(columns[item] for item in self.names if columns)]
        for name in self.options.consequent:
            if name not in known:
                raise DataError(
                    f'"{name}" is no frequent item, nor the column of one.',
                    suggestion(name, known, "choices") + " A lower --support may bring more.",
                )


def _run_search(
    engine: Engine, baskets: Baskets, options: AssociationOptions, min_count: int, limit: int
) -> _Search:
    with engine.scratch():
        miner = Miner(engine, baskets.source, baskets.count)
        frequent = frequent_itemsets(
            miner, min_count, limit, options.max_size, is_required=options.support is not None
        )
        if not frequent.greatest:
            raise _nothing_frequent(miner.singles([1], 1).totals.tolist(), min_count, baskets.count, options)
    return _Search(baskets, frequent, options)


def _nothing_frequent(
    counts: Sequence[int], min_count: int, baskets: int, options: AssociationOptions
) -> DataError:
    if not counts:
        return DataError("The baskets hold no item.", "Choose another --item.")
    cause = f"No item is in {min_count:,} of the {baskets:,} baskets; the commonest is in {counts[0]:,}."
    if counts[0] == 1 and options.support is None:
        return DataError(cause, "Check that --item names the items, not the rows.")
    support = support_within(counts[0], baskets)
    return DataError(cause, f"Give a --support of at most {share_text(support)}.")


def _too_many(what: str, count: int, baskets: int) -> UsageError:
    if count > baskets:
        cause = f"{what}, since so many items are in every basket."
        return UsageError(cause, "Leave those out, or give --max-size 2.")
    support = share_text(support_for(count, baskets))
    remedy = f"--support {support} would work. A small --max-size, such as 3, may allow less."
    return UsageError(f"{what}.", remedy)


def _at_support(engine: Engine, baskets: Baskets, options: AssociationOptions, support: float) -> _Search:
    min_count, limit = count_for(support, baskets.count), options.max_itemsets
    found = _run_search(engine, baskets, options, min_count, limit)
    workable = found.count_for_rules(limit) if found.frequent.counts else found.frequent.min_count
    if workable > min_count:
        what = "itemsets, or takes too long to count" if found.frequent.min_count > min_count else "rules"
        cause = f"--support {share_text(support)} gives over {limit:,} {what}"
        raise _too_many(cause, workable, baskets.count)
    found.check_consequents()
    return found


def _at_readable_support(
    engine: Engine, baskets: Baskets, options: AssociationOptions
) -> tuple[_Search, float]:
    """Choose a support that gives about READABLE_RULES rules."""
    size, readable = baskets.count, min(READABLE_RULES, options.max_itemsets)
    floor = lowest_count(size)
    for limit in sorted({min(each, options.max_itemsets) for each in SEARCH_SIZES}):
        found = _run_search(engine, baskets, options, floor, limit)
        can_go_lower = found.frequent.min_count > floor and not found.frequent.is_costly
        if not can_go_lower or len(found.rules) >= readable // 2:
            break
    if not found.frequent.counts:
        raise _too_many(f"Even the commonest items form over {limit:,} itemsets", size + 1, size)
    found.check_consequents()
    count = found.count_for_rules(readable)
    # A higher count leaves fewer rules to try, so their test is milder and more of them pass.
    while options.tests_rules and (higher := found.narrowed(count)) is not found and higher.rules:
        found, count = higher, higher.count_for_rules(readable)
    # Where the commonest rules tie, too many are better than none.
    if found.rules and count > found.frequent.counts[found.rules[0].itemset]:
        count -= 1
    support = support_for(count, size)
    highest = found.frequent.counts[found.rules[0].itemset] if found.rules else found.frequent.greatest
    return found, support if count_for(support, size) <= highest else count / size


def _uneven_note(lift: float) -> str:
    return (
        f"The baskets differ so much in size that an average pair of items has a lift of {lift:.2f}, which the test of "
        f"chance does not allow for. To keep only rules well above that, add --improvement {1.5 * lift - 1:.1f}."
    )


def _notes(model: Associations, options: AssociationOptions, min_count: int) -> list[str]:
    support = f"{share_text(model.support)} ({min_count:,} of {counted(model.baskets, 'basket')})"
    if options.support is None:
        reason = "chosen to give a readable number of rules" if model.associations else "the lowest searched"
        support += f", {reason}"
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
