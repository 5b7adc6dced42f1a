"""The conditions of a tree's branches and paths."""

import math

from indb.data.columns.feature import MISSING
from indb.methods.growth.tree import Node, Tree
from indb.model.conditions import Condition


def branch_condition(node: Node, branch: int) -> Condition:
    missing = node.missing == branch
    if node.routes:
        codes = frozenset(code for code, route in enumerate(node.routes) if route == branch) - {MISSING}
        return Condition(node.feature, missing, codes=codes)
    bounds = [-math.inf, *node.thresholds, math.inf, math.inf]
    return Condition(node.feature, missing, bounds[branch], bounds[branch + 1])


def path_conditions(tree: Tree) -> list[dict[int, Condition]]:
    """Return, for each node, the combined condition on each feature along the path to it."""
    demands: list[dict[int, Condition]] = [{}] * len(tree)
    for node, earlier in zip(tree, demands, strict=True):  # a node comes before its children
        for branch, child in enumerate(node.children):
            own = branch_condition(node, branch)
            combined = earlier[node.feature] & own if node.feature in earlier else own
            demands[child] = earlier | {node.feature: combined}
    return demands


def entry_conditions(tree: Tree) -> dict[int, Condition]:
    """Return the condition of the branch into each node but the root. It admits NULL only if NULL can get that far."""
    demands = path_conditions(tree)
    return {
        child: branch_condition(node, branch)._replace(missing=demands[child][node.feature].missing)
        for node in tree
        for branch, child in enumerate(node.children)
    }
