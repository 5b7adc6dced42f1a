"""Finding all patterns that reach a minimum count. That count is raised if the search would otherwise be too large."""

from collections import Counter
from collections.abc import Iterable, Iterator, Mapping

from indb.learners.sequences.counting import PatternCounter
from indb.learners.sequences.events import Events
from indb.learners.sequences.options import MAX_SIZE
from indb.learners.sequences.patterns import Pattern, candidates, parts, without_first, without_last

SHORT_SEARCH, ADVISING_SEARCH = 5_000, 2_000
"""The most patterns of a search that chooses its own minimum count, and of one that goes on only to advise on one."""
CANDIDATES_FOR_A_PATTERN = 10
"""One size may have this many candidates for each pattern that is allowed, or MIN_CANDIDATES if that is more."""
MIN_CANDIDATES = 1_000_000
MAX_WORK, MAX_WORK_FOR_AN_ENTITY = 5e8, 5_000
"""Counting one size may join MAX_WORK rows, or this many for each entity if that is more."""
SHORT_SHARE = 0.2
"""A short search gets only this share of those candidates and that work."""
SAMPLED_PATTERNS, MIN_STRIDE, FORECAST_MARGIN = 200, 5, 1.25
"""The next size is forecast from this many patterns, and refused if that passes the limit by this margin."""

Costs = Iterable[tuple[int, float]]
"""Pairs of a count and the cost that going down to it adds, by falling count."""


class Search:
    """A search for frequent patterns, one size at a time.

    A minimum count that `is_required` is raised only to advise on one that works, so the search then turns short.
    """

    def __init__(
        self,
        events: Events,
        counter: PatternCounter,
        has_gap: bool,
        min_count: int,
        limit: int,
        is_required: bool,
    ) -> None:
        self._events, self._counter, self._has_gap = events, counter, has_gap
        self._limit, self._is_short = limit, not is_required
        self._short_limit = ADVISING_SEARCH if is_required else SHORT_SEARCH
        self.min_count = min_count
        self.counts: dict[Pattern, int] = {}

    def run(self, max_size: int | None) -> None:
        counter, size = self._counter, 1
        last = self._add(counter.singles(self.min_count, self._max_patterns + 1))
        while last and size != max_size:
            size += 1
            self._events.engine.progress(f"Counting patterns of {size} items")
            last = self._add(self._pairs(last) if size == 2 else self._longer(last))
            if size > MAX_SIZE:
                self._afford(((count, 1) for count in last.values()), 0)
                break
        self.counts = self._frequent(self.counts)

    @property
    def _max_patterns(self) -> int:
        return min(self._limit, self._short_limit) if self._is_short else self._limit

    @property
    def _max_work(self) -> float:
        work = max(MAX_WORK, MAX_WORK_FOR_AN_ENTITY * self._events.entity_count)
        return work * SHORT_SHARE if self._is_short else work

    @property
    def _max_candidates(self) -> float:
        most = max(MIN_CANDIDATES, CANDIDATES_FOR_A_PATTERN * self._max_patterns)
        return most * SHORT_SHARE if self._is_short else most

    def _frequent(self, counts: Mapping[Pattern, int]) -> dict[Pattern, int]:
        """Return the patterns that still reach the minimum count, from the commonest down."""
        kept = (pair for pair in counts.items() if pair[1] >= self.min_count)
        return dict(sorted(kept, key=lambda pair: (-pair[1], pair[0])))

    def _afford(self, costs: Costs, budget: float) -> bool:
        """Raise the minimum count until the costs are within the budget. Return whether the search has just turned short."""
        for count, cost in costs:
            if (budget := budget - cost) < 0:
                was_short, self._is_short = self._is_short, True
                self.min_count = max(self.min_count, count + 1)
                return not was_short
        return False

    def _add(self, found: Mapping[Pattern, int]) -> dict[Pattern, int]:
        self.counts = self._frequent({**self.counts, **found})
        if self._afford(((count, 1) for count in self.counts.values()), self._max_patterns):
            return self._add(found)
        return self._frequent(found)

    def _pairs(self, singles: dict[Pattern, int]) -> dict[Pattern, int]:
        if self._afford(self._work_of_pairs(singles), self._max_work):
            return self._pairs(self._add(singles))
        singles = self._frequent(singles)
        return self._counter.pairs(singles, self.min_count, self._max_patterns + 1) if singles else {}

    def _work_of_pairs(self, singles: dict[Pattern, int]) -> Costs:
        work = share = 0.0
        for pattern, count in singles.items():
            own_work, own_share = (
                self._counter.work(pattern, pattern[0][0]),
                count / self._events.entity_count,
            )
            yield count, own_work * (share + own_share) + work * own_share
            work, share = work + own_work, share + own_share

    def _longer(self, last: dict[Pattern, int]) -> dict[Pattern, int]:
        if self._afford(_candidates_added(last), self._max_candidates):
            return self._longer(self._add(last))
        last = self._frequent(last)
        if self._afford(self._forecast(last), FORECAST_MARGIN * self._max_patterns):
            return self._longer(self._add(last))
        possible = self._frequent(candidates(self._frequent(last), self._has_gap))
        work = ((most, self._counter.work(parts(each)[0], each[-1][-1])) for each, most in possible.items())
        if self._afford(work, self._max_work):
            return self._longer(self._add(last))
        return self._counter.count(list(self._frequent(possible)), self.min_count)

    def _forecast(self, last: dict[Pattern, int]) -> Costs:
        """If the next size might pass the limit, count a sample of it, in which each pattern stands for several."""
        stride, room = len(last) // SAMPLED_PATTERNS, self._max_patterns - len(self.counts)
        if stride < MIN_STRIDE or sum(added for _, added in _candidates_added(last)) <= room:
            return []
        sample = self._counter.count(list(candidates(last, self._has_gap, stride)), self.min_count)
        known = [(count, 1) for count in self.counts.values()]
        return sorted([*known, *((count, stride) for count in sample.values())], reverse=True)


def _candidates_added(counts: dict[Pattern, int]) -> Iterator[tuple[int, float]]:
    """Count the candidates that each pattern forms with commoner ones, without making them."""
    starts, ends = Counter[Pattern](), Counter[Pattern]()
    for pattern, count in counts.items():
        start, end = without_last(pattern), without_first(pattern)
        starts[start] += 1
        yield count, starts[end] + ends[start]
        ends[end] += 1
