"""Forecasting a search by following a sample of its patterns to the end, after Knuth's estimate of a search tree's size.

Each sampled pattern stands for several. All its extensions are counted, and a sample of the frequent ones goes on.
"""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass

import numpy as np

from indb.learners.sequences.counting import PatternCounter
from indb.learners.sequences.patterns import (
    Pattern,
    Step,
    endings,
    extended,
    size_of,
    subpatterns,
    without_first,
)

SAMPLED_PATTERNS = 200
SAMPLING_POWER = 3
"""A common pattern has far more extensions, so its chance of being sampled grows as this power of its count."""


@dataclass(frozen=True)
class SizeForecast:
    """What counting one size of pattern would find and cost."""

    patterns: list[tuple[int, float]]
    """The count of each frequent pattern that was found, and how many it stands for."""
    candidates: float
    work: float


def forecast(
    counter: PatternCounter, last: Mapping[Pattern, int], min_count: int, has_gap: bool
) -> Iterator[SizeForecast]:
    """Forecast each further size, given all the frequent patterns of one size from 2."""
    known_size, known_endings = size_of(next(iter(last))), endings(last)

    def possible_endings(pattern: Pattern) -> list[Step]:
        for _ in range(size_of(pattern) - known_size + 1):
            pattern = without_first(pattern)
        return known_endings.get(pattern, [])

    def is_rare(pattern: Pattern) -> bool:
        """Whether a pattern of the latest size is known not to be frequent."""
        return pattern not in counts and (counts is last or pattern in tried)

    counts, tried, hit_rate = last, dict.fromkeys(last, 1.0), 0.0
    while counts:
        longer = {
            extended(pattern, ending): weight
            for pattern, weight in _sample(counts, tried).items()
            for ending in possible_endings(pattern)
        }
        wanted = [each for each in longer if not any(map(is_rare, subpatterns(each, has_gap)))]
        candidates = sum(longer[each] for each in wanted)
        work = sum(longer[each] * counter.work(each) for each in wanted)
        counts, tried = counter.count(wanted, min_count), longer
        # The real search knows every subpattern, and so drops more candidates. Only the first size here does the same,
        # so its share of frequent candidates is taken to hold for the later ones.
        frequent = sum(longer[each] for each in counts)
        hit_rate = hit_rate or frequent / max(candidates, 1)
        kept = min(frequent / hit_rate / candidates, 1) if frequent else 1
        found = [(count, longer[each]) for each, count in counts.items()]
        yield SizeForecast(found, kept * candidates, kept * work)


def _sample(counts: Mapping[Pattern, int], weights: Mapping[Pattern, float]) -> dict[Pattern, float]:
    """Take patterns at even strides from the commonest down, each with the number that it then stands for."""
    if len(counts) <= SAMPLED_PATTERNS:
        return {each: weights[each] for each in counts}
    patterns = sorted(counts, key=lambda each: (-counts[each], each))
    sizes = np.array([weights[each] * float(counts[each]) ** SAMPLING_POWER for each in patterns])
    # The largest are sure to be taken, and leave the rest of the sample to the others.
    falling = np.sort(sizes)[::-1]
    tails = falling[::-1].cumsum()[::-1][:SAMPLED_PATTERNS]
    stride = (tails / np.arange(SAMPLED_PATTERNS, 0, -1)).min()
    chances = np.minimum(sizes / stride, 1)
    taken = np.flatnonzero(np.diff(np.floor(0.5 + chances.cumsum()), prepend=0))
    return {patterns[index]: weights[patterns[index]] / float(chances[index]) for index in taken}
