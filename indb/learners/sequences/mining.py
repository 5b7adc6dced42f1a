"""Mining events for patterns and rules, at the user's support or at one that gives a few thousand patterns."""

from indb.core.errors import DataError, UsageError
from indb.core.sections import counted
from indb.data.columns.feature import Feature
from indb.learners.sequences.counting import PatternCounter, TimeLimits
from indb.learners.sequences.durations import duration_text, rounded_duration
from indb.learners.sequences.events import Events
from indb.learners.sequences.frequent import Search
from indb.learners.sequences.options import MAX_SIZE, SequenceOptions
from indb.learners.sequences.patterns import Pattern, size_of
from indb.learners.sequences.predictor import Sequences, StoredRule
from indb.learners.sequences.rules import RuleFinder
from indb.methods.support import count_for, lowest_count, share_text, support_for, support_within

DEFAULT_SIZE = 3
"""The most items without --support. Longer patterns of common items would crowd out the rarer ones."""


def mine(
    events: Events, options: SequenceOptions, limits: TimeLimits, features: list[Feature], is_timed: bool
) -> tuple[Sequences, list[str]]:
    """Return the model, and sentences for the summary. `is_timed` says that the times are seconds."""
    counter = PatternCounter(events, limits)
    counts, support = _frequent_patterns(events, counter, options, limits)
    finder = RuleFinder(events, limits, counts, options.confidence, options.significance)
    rules = finder.rules()
    step_rules = finder.step_rules(rules, count_for(support, events.entity_count))
    waits = counter.median_waits(list(rules)) if rules else []

    patterns = sorted(counts, key=lambda each: (-counts[each], size_of(each), each))
    indexes = {each: index for index, each in enumerate(patterns)}
    used = {item: index for index, item in enumerate(sorted(p[0][0] for p in patterns if size_of(p) == 1))}
    predictor = Sequences(
        target=None,
        features=features,
        entities=events.entity_count,
        support=support,
        items=events.names(list(used)),
        patterns=[tuple(tuple(used[item] for item in step) for step in each) for each in patterns],
        counts=[counts[each] for each in patterns],
        # A median can be one entity's own wait, so it is rounded.
        sequence_rules=[
            StoredRule(indexes[rule], by_chance, rounded_duration(wait, is_timed))
            for (rule, by_chance), wait in zip(rules.items(), waits, strict=True)
        ]
        + [
            StoredRule(indexes[rule], by_chance, rounded_duration(wait, is_timed), transition)
            for rule, (by_chance, wait, transition) in step_rules.items()
        ],
        is_timed=is_timed,
        is_saturated=any(each not in rules for each in finder.saturated),
        is_chance=not (rules or step_rules)
        and options.significance < 1
        and any(len(each) > 1 for each in patterns),
    )
    return predictor, _notes(predictor, options, limits)


def _frequent_patterns(
    events: Events, counter: PatternCounter, options: SequenceOptions, limits: TimeLimits
) -> tuple[dict[Pattern, int], float]:
    """Return the count of each frequent pattern, and the support."""
    total, given = events.entity_count, options.support
    asked = lowest_count(total) if given is None else count_for(given, total)
    search = Search(events, counter, limits.gap is not None, asked, options.max_patterns, given is not None)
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
        raise UsageError(
            f"--support {share_text(given)} gives over {options.max_patterns:,} patterns, or patterns of over "
            f"{MAX_SIZE} items, or takes too long to count.",
            f"--support {share_text(support)} would work. A small --max-size or --max-gap may allow less.",
        )
    least = count_for(support, total)
    return {each: count for each, count in search.counts.items() if count >= least}, support


def _notes(model: Sequences, options: SequenceOptions, limits: TimeLimits) -> list[str]:
    least, total = count_for(model.support, model.entities), counted(model.entities, "entity", "entities")
    notes = [f"The least --support is {share_text(model.support)} ({least:,} of {total})."]
    if options.support is None:
        size = counted(options.max_size or DEFAULT_SIZE, "item")
        notes[0] = f"{notes[0][:-1]}, chosen for patterns of up to {size} (--max-size)."
    for limit, sentence in (
        (limits.gap, "Each step follows the last"),
        (limits.span, "A whole pattern happens"),
    ):
        notes += [f"{sentence} within {duration_text(limit, model.is_timed)}."] if limit else []
    if max(map(len, model.patterns)) == 1:
        advice = "Check that an entity has several events, or try a lower --support or wider limits."
        return [*notes, f"There are no rules, since no pattern has two steps. {advice}"]
    if model.is_saturated:
        notes.append(
            "In histories this long, most entities have some patterns in any order, so those were also tested on the "
            "very next step. For longer rules, give a shorter --max-gap, or a session or a day as the --entity."
        )
    if model.is_chance:
        return [*notes, "To see the rules that chance could explain, add --significance 1."]
    if not model.sequence_rules:
        return [*notes, "No rule was found. Try a lower --confidence."]
    if options.significance == 1:
        return [*notes, "The rules were not tested, so chance may explain some of them."]
    risk = f"{100 * options.significance:g}%"
    return [*notes, f"The risk that any rule's order is due to chance is at most {risk} (--significance)."]
