"""The compiled loops over a batch's rows. They count and route, and leave every choice to their callers.

They release the interpreter's lock, so threads can run them side by side.
"""

import numpy as np

from indb.core.arrays import Array, Flags, Floats, Integers
from indb.learners.ensembles.pools.compiling import compiled

# numba's cache notices changes to this file alone, so the kernels use no constant from another.
ROWS, WEIGHT, SUM, SQUARES = range(4)


@compiled
def draw_samples(
    draws: Array,
    clusters: Array,
    factor: int,
    offset: int,
    bounds: Integers,
    thinning: int,
    rows: Array,
    times: Array,
) -> int:
    """Write one tree's rows and how often each is drawn, as `Bootstrap` describes. Return their number."""
    prime, count = 2**31 - 1, 0
    for row in range(len(draws)):
        number = np.uint64(clusters[row] * factor + offset) % np.uint64(prime)
        if number >= bounds[0] and (thinning == prime or (draws[row] * factor + offset) % prime < thinning):
            rows[count], times[count] = row, 0
            for bound in bounds:
                times[count] += number >= bound
            count += 1
    return count


@compiled
def count_sparse(
    codes: Array,
    rows: Array,
    y: Floats,
    weights: Floats,
    starts: Integers,
    stops: Integers,
    wanted: Flags,
    first_keys: Integers,
    offsets: Integers,
    classes: int,
    keys: Integers,
    stats: Floats,
) -> int:
    """Fill `keys` and `stats` with the cells that hold rows, and return their number.

    `codes` has the shape (pool's rows, features). Node n has the entries of `rows`, `y` and `weights` from `starts[n]`
    to `stops[n]`.
    """
    cell_of = np.zeros(np.max(offsets[1:] - offsets[:-1]), dtype=np.int64)
    own = np.empty(np.max(stops - starts), dtype=np.uint32)
    cells = 0
    for node in range(len(wanted)):
        start, size = starts[node], stops[node] - starts[node]
        for feature in range(wanted.shape[1]):
            if not wanted[node, feature]:
                continue
            low, high = len(cell_of), -1
            for i in range(size):
                code = own[i] = codes[rows[start + i], feature]
                cell_of[code] += 1
                low, high = min(low, code), max(high, code)
            for code in range(low, high + 1):
                if cell_of[code]:
                    keys[cells] = first_keys[node] + offsets[feature] + code
                    stats[ROWS, cells] = cell_of[code]
                    cell_of[code] = cells
                    cells += 1
            for i in range(size):
                cell, value, weight = np.uint64(cell_of[own[i]]), y[start + i], weights[start + i]
                if classes:
                    stats[np.uint64(1 + value), cell] += weight
                else:
                    stats[WEIGHT, cell] += weight
                    stats[SUM, cell] += weight * value
                    stats[SQUARES, cell] += weight * value * value
            cell_of[low : high + 1] = 0
    return cells


@compiled
def partition(
    codes: Array,
    rows: Array,
    y: Floats,
    weights: Floats,
    starts: Integers,
    stops: Integers,
    features: Integers,
    branches: Integers,
    entries: Integers,
    shifts: Integers,
    span: int,
) -> Integers:
    """In each node, put the rows that a `Routing` sends left before the others. Return where the others begin."""
    middles, longest = np.empty_like(starts), np.max(stops - starts) + 1
    right_rows, right_y, right_weights = np.empty(longest, rows.dtype), np.empty(longest), np.empty(longest)
    for node in range(len(starts)):
        left, right = starts[node], 0
        for i in range(starts[node], stops[node]):
            row, value, weight = rows[i], y[i], weights[i]
            goes_right = branches[entries[node] + ((codes[row, features[node]] + shifts[node]) & (span - 1))]
            # Writing to both sides spares a branch that the processor could not predict.
            rows[left], y[left], weights[left] = row, value, weight
            right_rows[right], right_y[right], right_weights[right] = row, value, weight
            left, right = left + 1 - goes_right, right + goes_right
        middles[node] = left
        for i in range(right):
            rows[left + i], y[left + i], weights[left + i] = right_rows[i], right_y[i], right_weights[i]
    return middles


@compiled
def descend(column: Array, goes_right: Flags, nodes: Array) -> None:
    """Take every row down one level of a symmetric tree."""
    for row in range(len(nodes)):
        nodes[row] = 2 * nodes[row] + goes_right[column[row]]


@compiled
def sum_by_leaf(
    leaves: Array, fitted: Floats, y: Floats, weights: Floats, classes: int, min_hessian: float, sums: Floats
) -> None:
    """Add the rows, hessians and gradients of each leaf to `sums`. `fitted` has the shape (outputs, rows)."""
    outputs = len(fitted)
    for row in range(len(leaves)):
        sums[ROWS, leaves[row]] += 1
    for output in range(outputs):
        label, own = classes - outputs + output, fitted[output]
        hessians, gradients = sums[1 + output], sums[1 + outputs + output]
        for row in range(len(leaves)):
            value, weight = own[row], weights[row]
            hessians[leaves[row]] += weight * max(value * (1 - value), min_hessian) if classes else weight
            gradients[leaves[row]] += weight * (((y[row] == label) if classes else y[row]) - value)


@compiled
def newton_steps(sums: Floats, rate: float, l2: float, min_leaf: int, limit: float) -> Floats:
    """Return each leaf's step, from the sums of `sum_by_leaf`. A leaf with too few rows takes its parent's."""
    outputs, leaves = len(sums) // 2, sums.shape[1]
    steps = np.empty((outputs, leaves))
    for output in range(outputs):
        for leaf in range(leaves):
            span, rows, hessian, gradient = 1, 0.0, 0.0, 0.0
            while rows < min_leaf and span <= leaves:
                rows = hessian = gradient = 0.0
                for each in range(leaf - leaf % span, leaf - leaf % span + span):
                    rows += sums[ROWS, each]
                    hessian += sums[1 + output, each]
                    gradient += sums[1 + outputs + output, each]
                span *= 2
            steps[output, leaf] = min(max(rate * gradient / max(hessian + l2, 1e-300), -limit), limit)
    return steps


@compiled
def add_steps(leaves: Array, steps: Floats, scores: Floats) -> None:
    for output in range(len(scores)):
        own, step = scores[output], steps[output]
        for row in range(len(leaves)):
            own[row] += step[leaves[row]]
