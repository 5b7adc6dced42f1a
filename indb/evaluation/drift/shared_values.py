"""Aggregates that many rows share, such as the last month's weather at a site. They have few independent values."""

from collections.abc import Iterable, Mapping
from functools import cache

from indb.data.columns.values import read_number
from indb.data.rows.identifiers import MAX_ROWS_PER_ENTITY
from indb.data.rows.rows import Rows
from indb.evaluation.drift.entities import EntityRepeats, measure_repeats
from indb.model.derivation import DerivedColumns, Sharing
from indb.sqlgen import expr as q

MIN_ROWS_PER_VALUE = 2
PLAUSIBLE_RANGES = 3
"""However few its values were, a shared aggregate does not leave its training range by this many times its width."""


def count_shared_values(rows: Rows, names: Iterable[str], derived: DerivedColumns) -> dict[str, float]:
    """Return how many independent values each shared aggregate has: one for each key in each of its windows."""

    @cache
    def size(sharing: Sharing) -> float:
        return _repeats(rows, sharing, q.cast(0, "INTEGER"), 1.0).size

    found = {}
    for name in names:
        sharing = derived.sharing(name)
        is_shared = sharing and size(sharing._replace(span=None)) > MAX_ROWS_PER_ENTITY
        if sharing and is_shared and size(sharing) >= MIN_ROWS_PER_VALUE:
            found[name] = round(rows.count / size(sharing), 3)
    return found


def shared_repeats(
    rows: Rows, period: q.Expr, training_sizes: Mapping[str, float], derived: DerivedColumns
) -> dict[str, EntityRepeats]:
    """Return how many rows share each value of these aggregates, given how many did in training."""

    @cache
    def measure(sharing: Sharing, training_size: float) -> EntityRepeats:
        return _repeats(rows, sharing, period, training_size)

    return {
        name: measure(sharing, size)
        for name, size in training_sizes.items()
        if (sharing := derived.sharing(name))
    }


def _repeats(rows: Rows, sharing: Sharing, period: q.Expr, training_size: float) -> EntityRepeats:
    group = q.cast(q.column(sharing.key), "VARCHAR")
    if sharing.span:
        window = q.floor(q.div(read_number(rows.dialect, sharing.as_of), sharing.span))
        group = q.concat(group, q.concat(q.literal(" "), q.cast(window, "VARCHAR")))
    return measure_repeats(rows.engine, rows.select([q.star()]), group, period, {}, training_size)
