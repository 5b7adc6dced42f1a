"""The compiled loops of an additive model: counting a term's cells, and working out its next step.

A term is a table of cells. A curve is a table with one column. The last dimension of every array is the bags.
"""

import numpy as np

from indb.core.arrays import Array, Floats, Integers
from indb.learners.ensembles.additive.lanes import minus, over, plus, read, times, write
from indb.learners.ensembles.pools.compiling import compiled
from indb.learners.ensembles.pools.vectors import add_to_cell


@compiled
def advance_and_count(
    fitted: Floats,
    cells: Array,
    changes: Floats,
    first: Array,
    second: Array,
    y: Floats,
    weights: Floats,
    folds: Array,
    in_bag: Floats,
    is_odds: bool,
    sums: Floats,
) -> None:
    """Apply the last term's step to the rows, and in the same pass add up the next term's hessians and gradients.

    `fitted` holds numbers, to which `changes` are added, or odds, which they multiply. `cells` has each row's cell in
    the last term, and gets that in the next, whose bins are `first` and `second`. `sums` has the shape (first bins,
    second bins, 2, bags), and `in_bag` the shape (folds, bags).
    """
    width = sums.shape[1]
    for row in range(len(y)):
        value, change = read(fitted, row), read(changes, np.int64(cells[row]))
        weight = times(read(in_bag, np.int64(folds[row])), weights[row])
        if is_odds:
            value = times(value, change)
            against = over(1.0, plus(value, 1.0))
            expected = times(value, against)
            hessian = times(weight, times(expected, against))
        else:
            expected = value = plus(value, change)
            hessian = weight
        write(fitted, row, value)
        cell = np.int64(first[row]) * width + np.int64(second[row])
        cells[row] = cell
        add_to_cell(sums, 2 * cell, hessian)
        add_to_cell(sums, 2 * cell + 1, times(weight, minus(y[row], expected)))


@compiled
def _accumulate(table: Floats, down: bool) -> None:
    """Replace the pairs of sums in a table by their running totals, down its rows or else along them."""
    rows, width = table.shape[0], 2 * table.shape[1]
    for row in range(1 if down else 0, rows):
        for index in range(row * width + (0 if down else 2), (row + 1) * width):
            add_to_cell(table, index, read(table, index - (width if down else 2)))


@compiled
def window_step(
    sums: Floats,
    first_windows: Integers,
    first_priors: Floats,
    second_windows: Integers,
    second_priors: Floats,
    penalty: float,
    chance_gain: float,
    threshold: float,
    step: Floats,
    evidence: Floats,
) -> None:
    """Write a term's next step, of the shape (first bins, second bins, bags), and each bag's sum of the votes.

    A box is a window of the first bins by a window of the second. Each box proposes its Newton step to all its cells,
    with a vote that grows as the square of its gain over `threshold`. A cell takes the weighted mean of the proposals,
    among which doing nothing has one vote. So strong evidence makes a sharp step, and weak evidence a faint, smooth one.
    """
    rows, columns, _, bags = sums.shape
    totals = np.zeros((rows + 1, columns + 1, 2, bags))
    for row in range(rows):
        for index in range(2 * columns):
            write(totals, 2 * ((row + 1) * (columns + 1) + 1) + index, read(sums, 2 * row * columns + index))
    _accumulate(totals, True)
    _accumulate(totals, False)

    # A box adds to its votes and proposals at its corners only. Running totals then spread them over its cells.
    votes, width = np.zeros_like(totals), 2 * (columns + 1)
    strip, strip_votes = np.empty((width, bags)), np.empty((width, bags))
    nothing = all_votes = times(0.0, 0.0)
    for window in range(len(first_priors)):
        top, bottom = first_windows[window, 0] * width, first_windows[window, 1] * width
        for index in range(width):
            write(strip, index, minus(read(totals, bottom + index), read(totals, top + index)))
            write(strip_votes, index, nothing)
        scale = first_priors[window] / threshold**2
        for other in range(len(second_priors)):
            left, right = 2 * second_windows[other, 0], 2 * second_windows[other, 1]
            hessian = minus(read(strip, right), read(strip, left))
            gradient = minus(read(strip, right + 1), read(strip, left + 1))
            newton = over(gradient, plus(hessian, penalty))
            gain = plus(times(newton, gradient), chance_gain)
            vote = times(times(gain, gain), scale * second_priors[other])
            proposal, all_votes = times(vote, newton), plus(all_votes, vote)
            add_to_cell(strip_votes, left, vote)
            add_to_cell(strip_votes, left + 1, proposal)
            write(strip_votes, right, minus(read(strip_votes, right), vote))
            write(strip_votes, right + 1, minus(read(strip_votes, right + 1), proposal))
        for index in range(width):
            add_to_cell(votes, top + index, read(strip_votes, index))
            write(votes, bottom + index, minus(read(votes, bottom + index), read(strip_votes, index)))
    _accumulate(votes, True)
    _accumulate(votes, False)
    write(evidence, 0, all_votes)

    for row in range(rows):
        for column in range(columns):
            index = row * width + 2 * column
            mean = over(read(votes, index + 1), plus(read(votes, index), 1.0))
            write(step, row * columns + column, mean)
