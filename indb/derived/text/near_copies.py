"""Keeping near-copies of a text, such as a message that was sent again or forwarded, on one side of every split.

Words would recognise the copy of a training row among the test rows, and the estimate would be far too high.
"""

import math
import zlib
from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import pairwise

import numpy as np

from indb.core.arrays import Floats
from indb.core.errors import listed
from indb.core.imports import start_import
from indb.data.profiling.profile import MIN_LEVEL_ROWS
from indb.data.profiling.selection import Selection
from indb.data.rows.repeats import MAX_COPIES, MIN_DISTINCT_ROWS, MIN_SHARE_OF_COPIES
from indb.data.rows.rows import Rows
from indb.derived.text import screening, similarity
from indb.derived.text.words import MAX_CHARACTERS, start_of
from indb.sqlgen import expr as q
from indb.sqlgen.kinds import HELPER_PREFIX, Column

START_CHARACTERS = 500
MIN_SHARE_OF_LONG_TEXTS = 0.2
"""If so many texts go on after their start, which may be only a banner, they are compared at length too."""
MAX_ROWS = 2_000_000
"""Of more rows, the words are learned from so small a share that a test row's copy is seldom in it."""
SCREENED_ROWS = 20_000
BATCH_ROWS = 25_000
MIN_SHARE_TO_WARN = 0.1


def with_near_copies_together(selection: Selection, columns: Sequence[Column]) -> Selection:
    """Join the units whose texts in one of these columns are nearly the same, if enough are to inflate an estimate."""
    rows = selection.rows
    if not MIN_DISTINCT_ROWS * 2 <= rows.count <= MAX_ROWS:
        return selection
    max_size = min(MAX_COPIES, max(rows.count / MIN_DISTINCT_ROWS, 5))
    joined: list[Column] = []
    warnings: dict[Column, str] = {}
    for column in columns:
        values = screening.sample_of_values(rows.sample(SCREENED_ROWS, "screening"), column)
        if not screening.has_words(values) or screening.personal_content(column.name, values):
            continue
        start_import("scipy.sparse")  # the words will be learned next
        for characters in _compared_lengths(rows, column):
            with rows.engine.scratch():
                units, firsts, left_apart = _first_units(rows, column, characters, max_size)
            if left_apart >= MIN_SHARE_TO_WARN:
                warnings[column] = (
                    f"{left_apart:.0%} of the rows nearly repeat the {column.name} of another, and link too many rows to "
                    "stay on one side of a split. If its words are used, the estimate is too high for new texts."
                )
            is_moved = units != firsts
            if is_moved.sum() >= max(MIN_SHARE_OF_COPIES * len(units), 1):
                effect = rows.design_effect / (1 - float(is_moved.mean()))
                rows = _with_units(rows, units[is_moved], firsts[is_moved], len(joined))
                rows = replace(rows, design_effect=effect)
                joined.append(column)
    selection = replace(selection, warnings=[*selection.warnings, *warnings.values()])
    if not joined:
        return selection
    note = (
        f"{1 - selection.rows.design_effect / rows.design_effect:.0%} of the rows nearly repeat the "
        f"{listed(dict.fromkeys(each.name for each in joined))} of another, so such rows stay on one side of every split. "
        "To split rows one by one, add --no-entities."
    )
    return replace(selection, rows=rows, notes=[*selection.notes, note])


def _compared_lengths(rows: Rows, column: Column) -> list[int]:
    length = q.call("LENGTH", start_of(q.column(column.name), START_CHARACTERS + 1, rows.dialect))
    figures = [q.count(q.when(q.gt(length, START_CHARACTERS), 1)), q.count(q.column(column.name))]
    [(long, present)] = rows.engine.rows(rows.sample(SCREENED_ROWS, "screening").select(figures))
    return [START_CHARACTERS, *([MAX_CHARACTERS] if long > MIN_SHARE_OF_LONG_TEXTS * present else [])]


def _unit_number(rows: Rows) -> q.Expr:
    return q.cast(rows.draw("near copies", rows.unit), "DOUBLE")


def _first_units(
    rows: Rows, column: Column, characters: int, max_size: float
) -> tuple[Floats, Floats, float]:
    """Return the number of each unit, and that of the first unit in its set of near-copies.

    A very large set stays apart, and the third result is the share of the rows that have a near-copy there. Exact copies
    alone stay apart too, since they are judged as entities are.
    """
    numbers, checksums, comparison = [], [], similarity.Comparison(rows.count)
    for units, texts in _parts(rows, column, characters):
        numbers.append(units)
        checksums.append(np.array([zlib.crc32(text) for text in texts]))
        comparison.add(texts)
    units, unit_of = np.unique(np.concatenate(numbers), return_inverse=True)
    pairs = comparison.pairs()
    inexact = pairs[np.not_equal(*np.concatenate(checksums)[pairs].T) & np.not_equal(*unit_of[pairs].T)]
    firsts = similarity.components(len(units), unit_of[pairs])
    is_set, is_small = np.zeros(len(units), bool), np.bincount(firsts, minlength=len(units)) <= max_size
    is_set[firsts[unit_of[inexact[:, 0]]]] = True
    apart = np.unique(inexact[~is_small[firsts[unit_of[inexact[:, 0]]]]])
    # Labels that many rows share exactly, such as a product's category, are levels. New rows will have them too.
    _, text_of, copies = np.unique(np.concatenate(checksums), return_inverse=True, return_counts=True)
    left_apart = np.count_nonzero(copies[text_of[apart]] < MIN_LEVEL_ROWS) / len(unit_of)
    return units, np.where((is_set & is_small)[firsts], units[firsts], units), left_apart


def _parts(rows: Rows, column: Column, characters: int) -> Iterator[tuple[Floats, list[bytes]]]:
    """Yield the units and the starts of the texts of all rows, in random parts that the table's order does not affect."""
    key, unit, text = map(q.column, ("key", "unit", "text"))
    start = start_of(q.column(column.name), characters, rows.dialect)
    values = [rows.draw("compared"), _unit_number(rows), start]
    source: q.Source = rows.select(map(q.named, values, (key.name, unit.name, text.name)))
    batch_rows = BATCH_ROWS * START_CHARACTERS // characters
    if rows.count > batch_rows:
        source = rows.engine.work.create(q.select([q.star()], source))
    for low, high in pairwise(np.linspace(0, 1, math.ceil(rows.count / batch_rows) + 1).tolist()):
        is_chosen = q.all_of([q.ge(key, low), q.lt(key, high)])
        batch = sorted(rows.engine.rows(q.select([key, unit, text], source, where=is_chosen)))
        if batch:
            _, units, texts = zip(*batch, strict=True)
            yield np.array(units), [each.lower().encode() for each in texts]


def _with_units(rows: Rows, old: Floats, new: Floats, index: int) -> Rows:
    """Copy the rows with a column for their unit, in which the `old` numbers are replaced by the `new`."""
    own, unit = (f"{HELPER_PREFIX}{name}_unit{index}" for name in ("own", "joined"))
    numbered = rows.select([q.star(), q.named(_unit_number(rows), own)])
    moves = rows.engine.work.upload({"old": old, "new": new})
    join = q.join(moves, "moves", q.eq(q.column(own, "t"), q.column("old", "moves")), side="LEFT")
    moved = q.named(q.coalesce(q.column("new", "moves"), q.column(own, "t")), unit)
    table = rows.engine.work.create(q.select([q.star("t"), moved], numbered, joins=[join]))
    return replace(rows, table=table, condition=None, unit=q.column(unit))
