"""The compiled search for each feature's best cut, for boosting's symmetric trees, whose nodes share one split a level.

A feature's histogram has the shape (nodes, codes, sums). The first sum is the hessian, and the others are gradients.
Every row has a positive hessian, so a code without any has no rows.
"""

import math
from typing import NamedTuple

import numpy as np

from indb.core.arrays import Array, Flags, Floats, Integers
from indb.learners.ensembles.pools.compiling import compiled
from indb.learners.ensembles.pools.vectors import add_to_cell

# numba's cache notices changes to this file alone, so the compiled functions use no constant from another.
MISSING, HESSIAN, TIE, TINY = 0, 0, 1e-9, 1e-300
LEVEL_PENALTY = 3
"""A level's mean gradient is damped by this many times the leaves' penalty, so that rare levels sort to the middle."""


class CutSearch(NamedTuple):
    """What the search needs, and the arrays that it fills. `noise` and `goes_right` run along the row of all codes, and
    the other arrays have an entry for each feature."""

    offsets: Integers
    code_counts: Integers
    is_category: Flags
    is_unordered: Flags
    signs: Integers
    """1 or -1 if the feature's splits must raise or lower the score, else 0."""
    penalty: float
    """The L2 penalty on a leaf's step."""
    chance_gain: float
    """The average gain of a meaningless split of one node."""
    noise: Floats
    """Standard normal numbers. Each level of a tree starts reading them at the number of its first node."""
    scores: Floats
    """The score by which the best cuts compete, or minus infinity if no cut gains anything."""
    gains: Floats
    cuts: Integers
    """The last code that goes left."""
    goes_right: Flags


@compiled
def count_and_find_cuts(
    codes: Array, nodes: Array, values: Floats, n_nodes: int, features: Integers, search: CutSearch
) -> None:
    """Count each feature, and search its histogram while that is still in the processor's cache.

    `codes` has the shape (features, rows), and `values` the shape (rows, sums), with 2 or 4 sums. Only the first
    `len(nodes)` rows count.
    """
    n_sums = values.shape[1]
    # Four features are counted at once. With one alone, each row would wait for the last one that had the same code.
    for index in range(0, len(features), 4):
        group = features[index : index + 4]
        last, starts = len(group) - 1, np.zeros(5, np.uint64)
        for slot in range(4):
            starts[slot + 1] = starts[slot] + np.uint64(search.code_counts[group[min(slot, last)]])
        # A group of fewer is filled up with its last feature.
        a, b, c, d = (
            codes[group[0]],
            codes[group[min(1, last)]],
            codes[group[min(2, last)]],
            codes[group[last]],
        )
        start_b, start_c, start_d, width = starts[1], starts[2], starts[3], starts[4 if last > 1 else 2]
        sums = np.zeros((n_nodes, np.int64(width), n_sums))
        for row in range(len(nodes)):
            first = nodes[row] * width
            cells = (
                first + a[row],
                first + start_b + b[row],
                first + start_c + c[row],
                first + start_d + d[row],
            )
            if n_sums == 2:
                _add_to_cells(sums, cells, last > 1, (values[row, 0], values[row, 1]))
            else:
                _add_to_cells(
                    sums, cells, last > 1, (values[row, 0], values[row, 1], values[row, 2], values[row, 3])
                )
        for slot, feature in enumerate(group):
            find_cut(sums[:, starts[slot] : starts[slot + 1]], feature, search)


@compiled
def _add_to_cells(sums: Floats, cells: tuple[int, ...], to_all_four: bool, values: tuple[float, ...]) -> None:
    add_to_cell(sums, cells[0], values)
    add_to_cell(sums, cells[1], values)
    if to_all_four:
        add_to_cell(sums, cells[2], values)
        add_to_cell(sums, cells[3], values)


@compiled
def find_cut(histogram: Floats, feature: int, search: CutSearch) -> None:
    """Find one feature's best cut, and write it into `search`."""
    n_nodes, size, _ = histogram.shape
    is_unordered, offset = search.is_unordered[feature], search.offsets[feature]
    hessians, total = np.zeros(size), 0.0
    for node in range(n_nodes):
        for code in range(size):
            hessians[code] += histogram[node, code, HESSIAN]
    for code in range(size):
        total += hessians[code]
    order = _cut_order(histogram, hessians, search.penalty, is_unordered)

    # Missing values have the first code, so they go left. If there are any, each cut also tries them on the right.
    tries_right = hessians[MISSING] > 0 and not is_unordered
    # A split of missing values against the rest has no slope, so no sign constrains it.
    n_sloped, running = 0, 0.0
    for code in range(size):
        running += hessians[code]
        n_sloped += running < total * (1 - TIE)
    gains = np.zeros((1 + tries_right, size))
    unsplit = _add_gains(histogram, order, search.penalty, search.signs[feature], n_sloped, gains)
    if tries_right:
        gains[0, MISSING] = 0  # this mirrors the last cut with missing values on the right

    # A category's gain is reduced by what chance would give it. Noise lets close rivals win in some rounds.
    chance, noise = is_unordered * max(size - 4, 0) / 2, search.noise[n_nodes - 1 + offset :]
    rounding = 1e-9 * unsplit + 1e-12 * search.chance_gain
    best, top = -1, -math.inf
    for cut in range(size):
        gain = max(gains[0, cut], gains[-1, cut])
        if (
            gain > rounding and hessians[order[cut]] > 0
        ):  # a cut after an empty code repeats the one before it
            score = gain + search.chance_gain * (noise[cut] * math.sqrt(n_nodes) - chance)
            if score - TIE * abs(score) > top:
                best, top, search.gains[feature] = cut, score, gain
    search.scores[feature], search.cuts[feature] = top, best

    goes_right, right = search.goes_right[offset : offset + size], 0.0
    for index in range(size):
        goes_right[order[index]] = index > best
    if gains[-1, best] > gains[0, best] * (1 + TIE):
        goes_right[MISSING] = True
    for code in range(size):
        right += goes_right[code] * hessians[code]
    # A code that no row has takes the heavier side, unless a threshold decides its side.
    for code in range(size):
        is_ordered = not is_unordered and MISSING < code < size - search.is_category[feature]
        if hessians[code] == 0 and not is_ordered:
            goes_right[code] = 2 * right > total * (1 + TIE)


@compiled
def _add_gains(
    histogram: Floats, order: Array, penalty: float, sign: int, n_sloped: int, gains: Floats
) -> float:
    """Add each cut's gain in every node to `gains[0]`, and to any `gains[1]` its gain with missing values on the right.

    A group of rows saves the loss gradient² / (hessian + penalty), counted twice. Return what the unsplit nodes save.
    """
    n_nodes, size, n_sums = histogram.shape
    hessians, gradients = np.empty(size), np.empty(size)
    floor = TINY if penalty else 1e-9  # without a penalty, an empty side has only rounding errors
    unsplit = 0.0
    for node in range(n_nodes):
        for each in range(1, n_sums):
            hessian = gradient = 0.0
            for cut in range(size):
                hessians[cut] = hessian = hessian + histogram[node, order[cut], HESSIAN]
                gradients[cut] = gradient = gradient + histogram[node, order[cut], each]
            if hessian == 0:
                break
            saved = gradient**2 / max(hessian + penalty, floor)
            unsplit += saved
            for side in range(len(gains)):
                own, n_signed = gains[side], n_sloped if side else size
                moved_hessian, moved_gradient = side * hessians[MISSING], side * gradients[MISSING]
                for cut in range(size):
                    left_hessian, left = hessians[cut] - moved_hessian, gradients[cut] - moved_gradient
                    right_hessian, right = hessian - left_hessian, gradient - left
                    low = left / max(left_hessian + penalty, floor)
                    high = right / max(right_hessian + penalty, floor)
                    # A node that would slope the wrong way gains nothing, as if it were not split.
                    is_wrong = (sign * (high - low) < 0) & (cut < n_signed)
                    own[cut] += 0.0 if is_wrong else left * low + right * high - saved
    return unsplit


@compiled
def _cut_order(histogram: Floats, hessians: Floats, penalty: float, is_unordered: bool) -> Array:
    """Return the codes in the order of their cuts. Levels are sorted by the gradient that the nodes leave unexplained."""
    n_nodes, size, n_sums = histogram.shape
    order = np.empty(size, np.uint64)
    for code in range(size):
        order[code] = code
    if not is_unordered:
        return order
    means, strongest = np.zeros(size), -1.0
    for each in range(1, n_sums):
        residuals, strength = np.zeros(size), 0.0
        for node in range(n_nodes):
            hessian = gradient = 0.0
            for code in range(size):
                hessian += histogram[node, code, HESSIAN]
                gradient += histogram[node, code, each]
            step = gradient / (hessian + penalty + TINY)
            for code in range(size):
                residuals[code] += histogram[node, code, each] - step * histogram[node, code, HESSIAN]
        for code in range(size):
            mean = residuals[code] / (hessians[code] + LEVEL_PENALTY * penalty + TINY)
            strength += residuals[code] * mean
            digits, exponent = math.frexp(mean)  # means are rounded, so that equal ones keep their order
            residuals[code] = math.ldexp(np.rint(digits * 1e9) / 1e9, exponent)
        if strength > strongest:
            means, strongest = residuals, strength
    # Shell's sort, by mean and then by code, because numba takes two seconds to compile its own sort.
    for gap in (121, 40, 13, 4, 1):
        for end in range(gap, size):
            level, index = order[end], end
            while index >= gap and (means[order[index - gap]], order[index - gap]) > (means[level], level):
                order[index] = order[index - gap]
                index -= gap
            order[index] = level
    return order
