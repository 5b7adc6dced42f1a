"""The compiled loops over a batch's rows. They count and route, and leave every choice to their callers.

They release the interpreter's lock, so threads can run them side by side.
"""

import numpy as np

from indb.core.arrays import Array, Flags, Floats, Integers
from indb.learners.ensembles.pools.compiling import compiled
from indb.learners.ensembles.pools.vectors import add_to_cell

# numba's cache notices changes to this file alone, so the kernels use no constant from another.
ROWS = 0
FEATURES_AT_ONCE = 8
TINY = 1e-300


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
    to `stops[n]`. A histogram with only one cell is left out, because it cannot be split.
    """
    n_sums, longest = len(stats), 0
    for feature in range(wanted.shape[1]):
        longest = max(longest, offsets[feature + 1] - offsets[feature])
    stride, span = np.uint64(max(n_sums, 4)), np.uint64(longest + 7 & ~7)
    # Dense histograms of a few features. Each code has a mark, and eight unmarked codes are passed over at once.
    sums, marks = np.zeros(FEATURES_AT_ONCE * span * stride), np.zeros(FEATURES_AT_ONCE * span, np.uint8)
    eights, found = marks.view(np.uint64), np.empty(span + np.uint64(1), np.uint64)
    features, n_cells = np.empty(wanted.shape[1] + 1, np.uint64), 0
    for node in range(len(wanted)):
        n_features = 0
        for feature in range(wanted.shape[1]):
            features[n_features] = feature
            n_features += wanted[node, feature]
        for first in range(0, n_features, FEATURES_AT_ONCE):
            n_slots = np.uint64(min(n_features - first, FEATURES_AT_ONCE))
            for i in range(np.uint64(starts[node]), np.uint64(stops[node])):
                row, value, weight = rows[i], y[i], weights[i]
                if classes:
                    added = 1.0, weight * (value == 0), weight * (value == 1), weight * (value == 2)
                else:
                    added = 1.0, weight, weight * value, weight * value * value
                for slot in range(n_slots):
                    place = slot * span + codes[row, features[np.uint64(first) + slot]]
                    marks[place] = 1
                    if stride == 4:
                        add_to_cell(sums, place, added)
                    else:
                        sums[place * stride] += 1
                        sums[place * stride + np.uint64(1 + np.int64(value))] += weight
            for slot in range(n_slots):
                feature, base, n_found = features[np.uint64(first) + slot], np.int64(slot * span), 0
                for eight in range(base >> 3, base + offsets[1:][feature] - offsets[feature] + 7 >> 3):
                    if eights[np.uint64(eight)]:
                        for place in range(8 * eight, 8 * eight + 8):
                            found[np.uint64(n_found)] = place
                            n_found += marks[np.uint64(place)]
                        eights[np.uint64(eight)] = 0
                for index in range(n_found):
                    place, target = found[index], np.uint64(n_cells + index)
                    keys[target] = first_keys[node] + offsets[feature] + np.int64(place) - base
                    for each in range(np.uint64(n_sums)):
                        stats[each, target], sums[place * stride + each] = sums[place * stride + each], 0
                n_cells += n_found if n_found > 1 else 0
    return n_cells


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
    middles, longest = np.empty_like(starts), 0
    for node in range(len(starts)):
        longest = max(longest, stops[node] - starts[node])
    right_rows, right_y, right_weights = np.empty(longest, rows.dtype), np.empty(longest), np.empty(longest)
    goes_right, one = np.empty(longest, np.uint8), np.uint64(1)
    for node in range(len(starts)):
        start, size = np.uint64(starts[node]), np.uint64(stops[node] - starts[node])
        feature, entry, shift = np.uint64(features[node]), entries[node], shifts[node]
        for i in range(size):
            goes_right[i] = branches[np.uint64(entry + (codes[rows[start + i], feature] + shift & span - 1))]
        left, right = start, np.uint64(0)
        for i in range(size):
            row, value, weight, side = rows[start + i], y[start + i], weights[start + i], goes_right[i]
            # Writing to both sides spares a branch that the processor could not predict.
            rows[left], y[left], weights[left] = row, value, weight
            right_rows[right], right_y[right], right_weights[right] = row, value, weight
            left, right = left + one - side, right + side
        middles[node] = left
        for i in range(right):
            rows[left + i], y[left + i], weights[left + i] = right_rows[i], right_y[i], right_weights[i]
    return middles


@compiled
def descend(column: Array, goes_right: Flags, nodes: Array) -> None:
    """Take every row down one level of a symmetric tree."""
    if len(goes_right) > 256:
        for row in range(len(nodes)):
            nodes[row] = 2 * nodes[row] + goes_right[column[row]]
        return
    # As the bits of four words, the sides can be read for many rows in one instruction.
    words = np.zeros(4, np.uint64)
    for code in range(len(goes_right)):
        words[code >> 6] |= np.uint64(goes_right[code]) << np.uint64(code & 63)
    first, second, third, fourth = words[0], words[1], words[2], words[3]
    for row in range(len(nodes)):
        own = column[row]
        low, high = second if own & 64 else first, fourth if own & 64 else third
        nodes[row] = 2 * nodes[row] + np.uint16(
            (high if own & 128 else low) >> np.uint64(own & 63) & np.uint64(1)
        )


@compiled
def _hessian(fitted: float, classes: int, min_hessian: float) -> float:
    return max(fitted * (1 - fitted), min_hessian) if classes else 1.0


@compiled
def write_gradients(
    fitted: Floats,
    y: Floats,
    weights: Floats,
    classes: int,
    min_hessian: float,
    directions: Floats,
    values: Floats,
) -> tuple[float, float]:
    """Fill `values` with each row's mean hessian and its gradient along 1 or 3 directions.

    Return the totals that a `GradientSample` has. `fitted` has the shape (rows, outputs).
    """
    outputs, total, squares = fitted.shape[1], 0.0, 0.0
    for row in range(len(y)):
        weight = weights[row]
        if outputs == 1:
            hessian, residual = _hessian(fitted[row, 0], classes, min_hessian), y[row] - fitted[row, 0]
            values[row, 1], square = weight * residual, residual * residual
        else:
            label, hessian = np.uint64(np.int64(y[row])), 0.0
            a, b, c = directions[0, label], directions[1, label], directions[2, label]
            for output in range(outputs):
                value = fitted[row, output]
                hessian += _hessian(value, classes, min_hessian)
                a -= directions[0, output] * value
                b -= directions[1, output] * value
                c -= directions[2, output] * value
            values[row, 1], values[row, 2], values[row, 3] = weight * a, weight * b, weight * c
            hessian, square = hessian / outputs, a * a + b * b + c * c
        values[row, 0] = weight * hessian
        total, squares = total + weight * hessian, squares + weight * square
    return total, squares


@compiled
def sum_by_leaf(
    leaves: Array, fitted: Floats, y: Floats, weights: Floats, classes: int, min_hessian: float, n_leaves: int
) -> Floats:
    """Return the rows, hessians and gradients of the leaves. `fitted` has the shape (rows, outputs)."""
    outputs = np.uint64(fitted.shape[1])
    sums = np.zeros((n_leaves, 2 + 2 * fitted.shape[1]))  # one more than needed, for `add_to_cell`
    if outputs == 1:
        for row in range(len(leaves)):
            value, weight = fitted[row, 0], weights[row]
            hessian = weight * _hessian(value, classes, min_hessian)
            add_to_cell(sums, np.uint64(leaves[row]), (1.0, hessian, weight * (y[row] - value), 0.0))
    else:
        for row in range(len(leaves)):
            leaf, weight, first = leaves[row], weights[row], np.uint64(1)
            for output in range(outputs):
                sums[leaf, first + output] += weight * _hessian(fitted[row, output], classes, min_hessian)
            for output in range(outputs):
                sums[leaf, first + outputs + output] -= weight * fitted[row, output]
            sums[leaf, first + outputs + np.uint64(np.int64(y[row]))] += weight
            sums[leaf, ROWS] += 1
    return sums[:, :-1].T.copy()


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
            steps[output, leaf] = min(max(rate * gradient / max(hessian + l2, TINY), -limit), limit)
    return steps


@compiled
def advance(
    leaves: Array, changes: Floats, classes: int, max_odds: float, odds: Floats, fitted: Floats
) -> None:
    """Bring the fitted values up to date with a tree. `changes` has the shape (leaves, outputs).

    For a number they are the leaves' steps. For classes they are the steps' exponentials, by which the odds are
    multiplied, so that no row needs an exponential of its own. Only two classes use `odds`.
    """
    if not classes:
        for row in range(len(leaves)):
            fitted[row, 0] += changes[leaves[row], 0]
    elif classes == 2:
        for row in range(len(leaves)):
            odds[row] = min(max(odds[row] * changes[leaves[row], 0], TINY), 1 / TINY)
        shares = fitted.reshape(-1)
        for row in range(len(leaves)):
            bounded = min(max(odds[row], 1 / max_odds), max_odds)
            shares[row] = bounded / (1 + bounded)
    else:
        for row in range(len(leaves)):
            leaf, total = leaves[row], 0.0
            for output in range(classes):
                total += fitted[row, output] * changes[leaf, output]
            scale = 1 / total
            for output in range(classes):
                fitted[row, output] = max(fitted[row, output] * changes[leaf, output] * scale, TINY)
