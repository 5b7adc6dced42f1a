"""Patterns as tuples, and the candidates that frequent ones give, after Srikant and Agrawal's GSP."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping

Step = tuple[int, ...]
"""Items at the same time, in ascending order."""
Pattern = tuple[Step, ...]


def size_of(pattern: Pattern) -> int:
    return sum(map(len, pattern))


def without_first(pattern: Pattern) -> Pattern:
    return (pattern[0][1:], *pattern[1:]) if len(pattern[0]) > 1 else pattern[1:]


def without_last(pattern: Pattern) -> Pattern:
    return (*pattern[:-1], pattern[-1][:-1]) if len(pattern[-1]) > 1 else pattern[:-1]


def parts(pattern: Pattern) -> tuple[Pattern, Pattern]:
    """Return the two patterns from which this one is counted: its last step and the rest, or a lone step's last item
    and the rest."""
    if len(pattern) > 1:
        return pattern[:-1], pattern[-1:]
    return without_last(pattern), (pattern[0][-1:],)


def subpatterns(pattern: Pattern, has_gap: bool) -> Iterator[Pattern]:
    """Yield the patterns of one item less that every entity with this pattern has too.

    With a limit on the gap, a whole step cannot go from the middle, since that would leave a longer gap.
    """
    for index, step in enumerate(pattern):
        before, after = pattern[:index], pattern[index + 1 :]
        if len(step) > 1:
            yield from ((*before, step[:i] + step[i + 1 :], *after) for i in range(len(step)))
        elif not (has_gap and before and after):
            yield before + after


def endings(patterns: Iterable[Pattern]) -> dict[Pattern, list[Step]]:
    """List the patterns' last steps, by what is left of each pattern without its last item."""
    by_start = defaultdict(list)
    for pattern in patterns:
        by_start[without_last(pattern)].append(pattern[-1])
    return by_start


def extended(pattern: Pattern, ending: Step) -> Pattern:
    """Add the ending's last item: as a new step if it is alone there, and else to the pattern's last step."""
    return (*pattern, ending) if len(ending) == 1 else (*pattern[:-1], pattern[-1] + ending[-1:])


def candidates(counts: Mapping[Pattern, int], has_gap: bool) -> dict[Pattern, int]:
    """Given the frequent patterns of one size from 2, return those of the next size whose subpatterns are all frequent.

    Each comes with the most that its count can be.
    """
    by_start, found = endings(counts), {}
    for pattern in counts:
        for ending in by_start.get(without_first(pattern), ()):
            longer, most = extended(pattern, ending), counts[pattern]
            for each in subpatterns(longer, has_gap):
                if not (most := min(most, counts.get(each, 0))):
                    break
            else:
                found[longer] = most
    return found
