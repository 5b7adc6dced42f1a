"""Finding all patterns that reach a minimum count. That count is raised if the search would otherwise be too large."""

from collections import Counter
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass
from typing import Literal

from indb.learners.sequences.counting import PatternCounter
from indb.learners.sequences.events import Events
from indb.learners.sequences.forecast import SAMPLED_PATTERNS, forecast
from indb.learners.sequences.options import MAX_SIZE
from indb.learners.sequences.patterns import Pattern, candidates, size_of, without_first, without_last

SHORT_SEARCH, ADVISING_SEARCH = 5_000, 2_000
"""The most patterns of a search that chooses its own minimum count, and of one that goes on only to advise on one."""
CANDIDATES_FOR_A_PATTERN = 10
"""One size may have this many candidates for each pattern that is allowed, or MIN_CANDIDATES if that is more."""
MIN_CANDIDATES = 1_000_000
MAX_WORK, MAX_WORK_FOR_AN_ENTITY = 5e8, 5_000
"""Counting one size may join MAX_WORK rows, or this many for each entity if that is more."""
SHORT_SHARE = 0.2
"""A short search gets only this share of those candidates and that work."""
QUICK_CANDIDATES = 100_000
"""Before a search passes this many candidates, the rest of it is forecast."""
FORECAST_SLACK = 2
"""A search that a forecast has cleared may pass its limits by this factor, so that it is not refused near its end."""
NEXT_SIZE_MARGIN, MIN_FORECAST_PATTERNS = 1.25, 5 * SAMPLED_PATTERNS
"""A short search raises its count if the next size is forecast to pass the limit by this margin. With fewer patterns to
extend, it is quicker to count them all."""

Mode = Literal["short", "required", "cleared"]
Costs = Iterable[tuple[int, float]]
"""Pairs of a count and the cost that going down to it adds, by falling count."""


@dataclass(frozen=True)
class Budget:
    """The most that a search may find, and that it may try and join for one size."""

    patterns: int
    candidates: float
    work: float

    @staticmethod
    def of(patterns: int, entities: int) -> "Budget":
        most_candidates = max(MIN_CANDIDATES, CANDIDATES_FOR_A_PATTERN * patterns)
        return Budget(patterns, most_candidates, max(MAX_WORK, MAX_WORK_FOR_AN_ENTITY * entities))

    def short(self, patterns: int) -> "Budget":
        return Budget(min(self.patterns, patterns), SHORT_SHARE * MIN_CANDIDATES, SHORT_SHARE * self.work)

    def with_slack(self) -> "Budget":
        return Budget(
            FORECAST_SLACK * self.patterns, FORECAST_SLACK * self.candidates, FORECAST_SLACK * self.work
        )


class Search:
    """A search for frequent patterns, one size at a time.

    A "short" search raises the minimum count as it needs to. A "required" one is "cleared" once a forecast shows that it
    will fit. If it does not fit, it turns short, only to advise on a count that works.
    """

    def __init__(
        self,
        events: Events,
        counter: PatternCounter,
        has_gap: bool,
        min_count: int,
        budget: Budget,
        mode: Mode,
    ) -> None:
        self._events, self._counter, self._has_gap = events, counter, has_gap
        self._mode, self._full_budget = mode, budget
        self._short_budget = budget.short(SHORT_SEARCH if mode == "short" else ADVISING_SEARCH)
        self._candidates_so_far = 0.0
        self.min_count = min_count
        self.counts: dict[Pattern, int] = {}

    def run(self, max_size: int | None, until_cleared: bool = False) -> None:
        size, last = 1, self._add(self._counter.singles(self.min_count, self._budget.patterns + 1))
        while last and size != max_size:
            if size > 1 and self._mode == "required":
                last = self._look_ahead(last, max_size)
            if until_cleared and self._mode == "cleared":
                break
            size += 1
            self._events.engine.progress(f"Counting patterns of {size} items")
            last = self._add(self._pairs(last) if size == 2 else self._longer(last))
            if size > MAX_SIZE:
                self._afford(((count, 1) for count in last.values()), 0)
                break
        self.counts = self._frequent(self.counts)

    @property
    def _budget(self) -> Budget:
        if self._mode == "short":
            return self._short_budget
        return self._full_budget.with_slack() if self._mode == "cleared" else self._full_budget

    def _look_ahead(self, last: dict[Pattern, int], max_size: int | None) -> dict[Pattern, int]:
        """If the search is about to grow long, clear it or turn it short. Return what is left of `last`."""
        self._candidates_so_far += _most_candidates(last)
        if self._candidates_so_far <= QUICK_CANDIDATES:
            return last
        self._events.engine.progress("Forecasting the number of patterns")
        if self._will_fit(last, max_size):
            self._mode = "cleared"
            return last
        self._mode = "short"
        self.min_count += 1
        return self._add(last)

    def _will_fit(self, last: dict[Pattern, int], max_size: int | None) -> bool:
        budget, patterns = self._budget, float(len(self.counts))
        sizes = forecast(self._counter, last, self.min_count, self._has_gap)
        for size, each in enumerate(sizes, size_of(next(iter(last))) + 1):
            patterns += sum(weight for _, weight in each.patterns)
            if patterns > budget.patterns or each.candidates > budget.candidates or each.work > budget.work:
                return False
            if size > MAX_SIZE or size == max_size:
                return size == max_size or not each.patterns
        return True

    def _frequent(self, counts: Mapping[Pattern, int]) -> dict[Pattern, int]:
        """Return the patterns that still reach the minimum count, from the commonest down."""
        kept = (pair for pair in counts.items() if pair[1] >= self.min_count)
        return dict(sorted(kept, key=lambda pair: (-pair[1], pair[0])))

    def _afford(self, costs: Costs, budget: float) -> bool:
        """Raise the minimum count until the costs are within the budget. Return whether the search has just turned short."""
        for count, cost in costs:
            if (budget := budget - cost) < 0:
                was_short, self._mode = self._mode == "short", "short"
                self.min_count = max(self.min_count, count + 1)
                return not was_short
        return False

    def _add(self, found: Mapping[Pattern, int]) -> dict[Pattern, int]:
        self.counts = self._frequent({**self.counts, **found})
        if self._afford(((count, 1) for count in self.counts.values()), self._budget.patterns):
            return self._add(found)
        return self._frequent(found)

    def _pairs(self, singles: dict[Pattern, int]) -> dict[Pattern, int]:
        if self._afford(self._work_of_pairs(singles), self._budget.work):
            return self._pairs(self._add(singles))
        singles = self._frequent(singles)
        return self._counter.pairs(singles, self.min_count, self._budget.patterns + 1) if singles else {}

    def _work_of_pairs(self, singles: dict[Pattern, int]) -> Costs:
        work = share = 0.0
        for pattern, count in singles.items():
            own_work, own_share = self._counter.work(pattern + pattern), count / self._events.entity_count
            yield count, own_work * (share + own_share) + work * own_share
            work, share = work + own_work, share + own_share

    def _longer(self, last: dict[Pattern, int]) -> dict[Pattern, int]:
        if self._afford(_candidates_added(last), self._budget.candidates):
            return self._longer(self._add(last))
        last = self._frequent(last)
        if self._mode == "short":
            self._afford(self._next_size(last), NEXT_SIZE_MARGIN * self._budget.patterns)
        possible = self._frequent(candidates(self._frequent(last), self._has_gap))
        work = ((most, self._counter.work(each)) for each, most in possible.items())
        if self._afford(work, self._budget.work):
            return self._longer(self._add(last))
        return self._counter.count(list(self._frequent(possible)), self.min_count)

    def _next_size(self, last: dict[Pattern, int]) -> Costs:
        """If the next size might pass the limit, forecast it. Return its patterns among those that are known."""
        if (
            len(last) < MIN_FORECAST_PATTERNS
            or len(self.counts) + _most_candidates(last) <= self._budget.patterns
        ):
            return []
        expected = next(forecast(self._counter, last, self.min_count, self._has_gap)).patterns
        return sorted([*((count, 1) for count in self.counts.values()), *expected], reverse=True)


def _most_candidates(counts: dict[Pattern, int]) -> float:
    return sum(added for _, added in _candidates_added(counts))


def _candidates_added(counts: dict[Pattern, int]) -> Iterator[tuple[int, float]]:
    """Count the candidates that each pattern forms with commoner ones, without making them."""
    starts, ends = Counter[Pattern](), Counter[Pattern]()
    for pattern, count in counts.items():
        start, end = without_last(pattern), without_first(pattern)
        starts[start] += 1
        yield count, starts[end] + ends[start]
        ends[end] += 1
