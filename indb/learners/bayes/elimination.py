"""The order in which missing values are summed out (bucket elimination).

Only parents take part. Summing out a column without children gives 1, so it is simply skipped.
"""

import math
from collections.abc import Collection, Mapping, Sequence
from typing import NamedTuple

Parents = Mapping[int, Collection[int]]

MAX_CELLS = 20_000
"""The most cells in a column's table, or in any table that summing out missing values creates."""
MAX_DEPTH = 16
"""The longest chain of messages. Each level of the sums is a subquery around the one before."""


class Bucket(NamedTuple):
    """One step of elimination. Its message sums a product of tables and earlier messages over the variable's values."""

    variable: int
    families: list[int]
    """The columns whose tables are in the product."""
    messages: list["Bucket"]
    scope: list[int]
    """The variables that its own message depends on, besides the class."""
    depth: int
    """One more than the greatest depth among its incoming messages."""


def buckets(parents: Parents, sizes: Sequence[int]) -> list[Bucket]:
    """Return the buckets in elimination order. Variables whose neighbours are all connected go first, the shallowest of
    them first, so that a tree is peeled from all its ends. Otherwise the smallest product goes first."""
    variables = {parent for each in parents.values() for parent in each}
    scopes = {column: variables & {column, *each} for column, each in parents.items()}
    near = {each: set[int]().union(*(own for own in scopes.values() if each in own)) for each in variables}
    found: list[Bucket] = []
    waiting: list[Bucket] = []
    depths = dict.fromkeys(variables, 1)

    def cost(variable: int) -> tuple[bool, int, int]:
        if all(near[variable] <= near[other] for other in near[variable]):
            return False, depths[variable], -variable
        return True, math.prod(sizes[other] for other in near[variable]), -variable

    while near:
        variable = min(near, key=cost)
        scope = near.pop(variable) - {variable}
        for other in scope:
            near[other] = (near[other] | scope) - {variable}
            depths[other] = max(depths[other], depths[variable] + 1)
        families = [column for column, each in scopes.items() if variable in each]
        scopes = {column: each for column, each in scopes.items() if variable not in each}
        messages = [each for each in waiting if variable in each.scope]
        found.append(Bucket(variable, families, messages, sorted(scope), depths[variable]))
        waiting = [*(each for each in waiting if variable not in each.scope), found[-1]]
    return found


def is_tractable(parents: Parents, sizes: Sequence[int], classes: int) -> bool:
    return all(
        each.depth <= MAX_DEPTH
        and classes * math.prod(sizes[i] for i in [each.variable, *each.scope]) <= MAX_CELLS
        for each in buckets(parents, sizes)
    )
