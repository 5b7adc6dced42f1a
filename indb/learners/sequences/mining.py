"""Mining events for patterns and rules, at the user's support or at one that gives a few thousand patterns."""

import math
from dataclasses import replace

from indb.core.errors import DataError, UsageError, listed
from indb.core.sections import counted
from indb.data.columns.feature import Feature
from indb.data.columns.levels import shortened
from indb.learners.sequences.counting import PatternCounter, TimeLimits
from indb.learners.sequences.durations import duration_text, rounded_duration
from indb.learners.sequences.events import Events
from indb.learners.sequences.frequent import Budget, Mode, Search
from indb.learners.sequences.options import MAX_SIZE, SequenceOptions
from indb.learners.sequences.patterns import Pattern, size_of
from indb.learners.sequences.predictor import Sequences, StepRule, StoredRule
from indb.learners.sequences.rules import RuleFinder, affordable_shuffles
from indb.learners.sequences.transitions import next_step_work, saturated_pairs
from indb.methods.support import count_for, lowest_count, share_text, support_for, support_within

DEFAULT_SIZE = 3
"""The most items without --support. Longer patterns of common items would crowd out the rarer ones."""
LONG_HISTORY = 10
"""The summary calls histories long only from this mean number of steps."""
TRIAL_COUNT = 1_000
"""On a large table, a --support is first tried on as many entities as make it ask for this count."""
TRIAL_MARGIN = 1.1
"""Advice from such a trial is raised by this factor, which is three standard errors of that count."""


def mine(
    events: Events, options: SequenceOptions, limits: TimeLimits, features: list[Feature], is_timed: bool
) -> tuple[Sequences, list[str]]:
    """Return the model, and sentences for the summary. `is_timed` says that the times are seconds."""
    counter, budget = PatternCounter(events, limits), Budget.of(options.max_patterns, events.entity_count)
    counts, support = _frequent_patterns(events, counter, options, limits, budget)
    step_work = next_step_work(events)
    shuffles = affordable_shuffles(
        events, step_work + sum(counter.work(each) for each in counts if len(each) > 1)
    )
    finder = RuleFinder(events, limits, counts, options.confidence, options.significance, shuffles)
    rules = finder.rules()
    waits = counter.median_waits(list(rules)) if rules else []
    step_count = count_for(support, events.entity_count)
    if options.support is None and step_work <= budget.work:
        step_count = lowest_count(events.entity_count)
    step_rules = {} if options.max_size == 1 else finder.step_rules(rules, step_count)

    patterns = sorted(counts, key=lambda each: (-counts[each], size_of(each), each))
    indexes = {each: index for index, each in enumerate(patterns)}
    items = {each[0][0] for each in patterns if size_of(each) == 1}.union(*step_rules)
    used = {item: index for index, item in enumerate(sorted(items))}
    steps = events.engine.work.size(events.steps)
    predictor = Sequences(
        target=None,
        features=features,
        entities=events.entity_count,
        steps=steps,
        support=support,
        items=events.names(list(used)),
        patterns=[tuple(tuple(used[item] for item in step) for step in each) for each in patterns],
        counts=[counts[each] for each in patterns],
        # A median can be one entity's own wait, so it is rounded.
        sequence_rules=[
            StoredRule(indexes[rule], by_chance, rounded_duration(wait, is_timed))
            for (rule, by_chance), wait in zip(rules.items(), waits, strict=True)
        ],
        step_rules=[
            StepRule(used[first], used[second], both, given, shuffled, rounded_duration(wait, is_timed))
            for (first, second), (both, given, shuffled, wait) in step_rules.items()
        ],
        is_timed=is_timed,
        is_saturated=steps >= LONG_HISTORY * events.entity_count
        and any(each not in rules for each in saturated_pairs(counts, counter.item_steps)),
        is_chance=not (rules or step_rules)
        and options.significance < 1
        and any(len(each) > 1 for each in patterns),
    )
    notes = _notes(predictor, options, limits, step_count)
    if finder.merely_late:
        names = listed(map(shortened, events.names(sorted(finder.merely_late))))
        notes.insert(-1, f"Rules were left out that say only that an item tends to come last: {names}.")
    return predictor, notes


def _frequent_patterns(
    events: Events, counter: PatternCounter, options: SequenceOptions, limits: TimeLimits, budget: Budget
) -> tuple[dict[Pattern, int], float]:
    """Return the count of each frequent pattern, and the support."""
    total, given = events.entity_count, options.support
    asked = lowest_count(total) if given is None else count_for(given, total)
    mode: Mode = "short" if given is None else "required"
    if given is not None and asked >= 2 * TRIAL_COUNT:
        mode = _try_on_sample(events, options, limits, budget, given)
    search = Search(events, counter, limits.gap is not None, asked, budget, mode)
    search.run(options.max_size or (DEFAULT_SIZE if given is None else None))
    if search.min_count > asked and not search.counts:
        cause = "Even the commonest items form too many patterns to count."
        remedy = "Give a short --max-gap or a small --max-size, or leave those items out with --where."
        raise UsageError(cause, remedy)
    if not search.counts:
        [most] = counter.singles(1, 1).values()
        cause = f"No item occurs for {asked:,} of the {total:,} entities; the commonest does for {most:,}."
        if given is None:
            raise DataError(cause, "Check that --item says what happened, and is no identifier.")
        raise DataError(cause, f"Give a --support of at most {share_text(support_within(most, total))}.")
    if given is not None and search.min_count == asked:
        return search.counts, given
    support = support_for(search.min_count, total)
    if count_for(support, total) > max(search.counts.values()):
        support = search.min_count / total
    if given is not None:
        raise _too_low(options, given, support)
    least = count_for(support, total)
    return {each: count for each, count in search.counts.items() if count >= least}, support


def _try_on_sample(
    events: Events, options: SequenceOptions, limits: TimeLimits, budget: Budget, support: float
) -> Mode:
    """Refuse a support that is too low for a sample of the entities. Else return the mode for searching them all."""
    size = math.ceil(TRIAL_COUNT / support)
    asked, budget = count_for(support, size), replace(budget, work=budget.work * size / events.entity_count)
    with events.engine.scratch():
        sample = events.sample(size)
        trial = Search(
            sample, PatternCounter(sample, limits), limits.gap is not None, asked, budget, "required"
        )
        trial.run(options.max_size, until_cleared=True)
    if trial.min_count == asked:
        return "cleared"
    advised = math.ceil(TRIAL_MARGIN * trial.min_count)
    if TRIAL_MARGIN * advised > max(trial.counts.values(), default=0):
        return "required"  # no item may be as common as that, so only exact counts can advise
    raise _too_low(options, support, support_for(advised, size))


def _too_low(options: SequenceOptions, given: float, workable: float) -> UsageError:
    return UsageError(
        f"--support {share_text(given)} gives over {options.max_patterns:,} patterns, or patterns of over "
        f"{MAX_SIZE} items, or takes too long to count.",
        f"--support {share_text(workable)} would work. A small --max-size or --max-gap may allow less.",
    )


def _notes(model: Sequences, options: SequenceOptions, limits: TimeLimits, step_count: int) -> list[str]:
    least, total = count_for(model.support, model.entities), counted(model.entities, "entity", "entities")
    size = counted(options.max_size or DEFAULT_SIZE, "item")
    reason = f", chosen for patterns of up to {size} (--max-size)" if options.support is None else ""
    notes = [f"The least --support is {share_text(model.support)} ({least:,} of {total}){reason}."]
    if model.step_rules and step_count < least:
        notes.append(f"A next-step rule needs only {step_count:,} entities.")
    for limit, sentence in (
        (limits.gap, "Each step follows the last"),
        (limits.span, "A whole pattern happens"),
    ):
        notes += [f"{sentence} within {duration_text(limit, model.is_timed)}."] if limit else []
    if max(map(len, model.patterns)) == 1 and not model.step_rules:
        advice = "Check that an entity has several events, or try a lower --support or wider limits."
        return [*notes, f"There are no rules, since no pattern has two steps. {advice}"]
    if model.is_saturated:
        notes.append(
            "The histories are long, so most entities have some patterns in any order, which can hide a rule. "
            "To find more, give a shorter --max-gap, or a session or a day as the --entity."
        )
    if options.confidence:
        notes.append(f"Rules with a --confidence below {share_text(options.confidence)} were not tested.")
    if model.is_chance:
        return [*notes, "To see the rules that chance could explain, add --significance 1."]
    if not (model.sequence_rules or model.step_rules):
        return [*notes, "No rule was found."]
    if options.significance == 1:
        return [*notes, "The rules were not tested, so chance may explain some of them."]
    risk = f"{100 * options.significance:g}%"
    return [*notes, f"The risk that any rule's order is due to chance is at most {risk} (--significance)."]
