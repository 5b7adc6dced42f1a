"""The order in which missing values are summed out (bucket elimination).

Only parents take part. Summing out a column without children gives 1, so it is simply skipped.
"""

import math
from collections.abc import Collection, Mapping, Sequence
from typing import NamedTuple

Parents = Mapping[int, Collection[int]]

MAX_CELLS = 20_000
"""Of a column's table, and of any that summing out missing values makes."""
MAX_DEPTH = 16
"""Each level of the sums is a subquery around the one before."""


class Bucket(NamedTuple):
    """Its message is the sum, over the variable's values, of a product of tables and of earlier messages."""

    variable: int
    families: list[int]
    """The columns whose tables are in the product."""
    messages: list["Bucket"]
    scope: list[int]
    """What its own message depends on, besides the class."""
    depth: int
    """More than that of any of its messages."""


def buckets(parents: Parents, sizes: Sequence[int]) -> list[Bucket]:
    """Variables whose neighbours are all joined already go first, the shallowest of them, so that a tree is peeled
    from all its ends. Otherwise it is the one with the smallest product."""
    variables = {parent for each in parents.values() for parent in each}
    scopes = {column: variables & {column, *each} for column, each in parents.items()}
    near = {
        each: set[int]().union(*(scope for scope in scopes.values() if each in scope)) for each in variables
    }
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
        and classes * math.prod(sizes[at] for at in [each.variable, *each.scope]) <= MAX_CELLS
        for each in buckets(parents, sizes)
    )
