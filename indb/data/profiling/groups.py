"""Finding the groups of rows that get a model of their own with --by."""

from dataclasses import dataclass, replace

from indb.core.errors import DataError
from indb.core.rounding import round_significant
from indb.data.columns.feature import Feature
from indb.data.columns.levels import level_from_text
from indb.data.columns.values import listed_value
from indb.data.training import Training
from indb.sqlgen import expr as q
from indb.sqlgen.kinds import Column

MIN_ROWS = 30
MAX_GROUPS = 10_000


@dataclass(frozen=True)
class GroupBy:
    column: Column
    min_rows: int | None = None
    """The --min-group-rows, if the user gave it."""
    only: Feature | None = None
    """If set, only this feature's levels can be groups."""
    may_lean: bool = True
    """Whether a small group's model may be blended with the model of all rows."""

    def groups(self, training: Training, min_rows: int = 0, must_vary: bool = False) -> Feature:
        """Return a category whose levels are the groups that get a model. The rows of all other groups are pooled.

        `min_rows` is what the algorithm needs. With `must_vary`, a group also needs two values of the target.
        """
        rows, column, group, y = training.rows, self.column, q.column("group"), q.column("y")
        needed = self.min_rows or max(MIN_ROWS, min_rows)
        values = {group.name: listed_value(rows.dialect, column), y.name: training.target.value(rows.dialect)}
        varies = q.lt(q.min_of(y), q.max_of(y)) if must_vary else None
        if self.only:
            rows = rows.where(q.between(self.only.code(rows.dialect), 1, len(self.only.levels)), rows.count)
        figures = {
            "level": q.cast(group, "VARCHAR"),
            "size": q.count(),
            "present": q.over(q.sum_of(q.count())),
            "is_own": q.when(q.all_of([q.ge(q.count(), needed), varies]), 1, 0),
        }
        grouped_rows = rows.select(map(q.named, values.values(), values))
        named = map(q.named, figures.values(), figures)
        sizes = q.select(named, grouped_rows, where=q.not_null(group), group_by=[group])
        order = [q.descending(q.column("is_own"))]
        query = q.select(map(q.column, figures), sizes, order_by=order, limit=MAX_GROUPS + 1)
        found = rows.engine.rows(query)
        own_sizes = ((level_from_text(text, column.kind), size) for text, size, _, is_own in found if is_own)
        own = dict(sorted(own_sizes))
        if len(own) > MAX_GROUPS:
            raise DataError(
                f'"{column.name}" has more than {MAX_GROUPS:,} groups of at least {needed:,} rows, which is the limit.',
                "Raise --min-group-rows, or choose a column with fewer values.",
            )
        present = int(found[0][2]) if found else 0
        return Feature(
            column.name,
            column.type,
            column.kind,
            "category",
            missing_share=max(1 - present / rows.count, 0.0),
            levels=list(own),
            level_rows=list(own.values()),
            pooled_rows=present - sum(own.values()),
            null_codes=training.features[0].null_codes,
        )


def with_weights_by_group(training: Training, by: Feature) -> Training:
    """Scale the weights to a mean of 1 in every group, as they would be in a fit to that group alone.

    Otherwise a penalty would be strong in a group of light rows, and weak in one of heavy rows.
    """
    rows, code = training.rows, by.code(training.dialect)
    if rows.weight is None or rows.holds_counts:
        return training
    values = rows.select([q.named(code, "code"), q.named(rows.weight, "weight")])
    mean_weight = q.call("AVG", q.column("weight"))
    query = q.select([q.column("code"), mean_weight], values, group_by=[q.column("code")])
    means = dict(rows.engine.rows(query))
    factors = [round_significant(1 / means.get(index, 1.0), 12) for index in range(by.other_code + 1)]
    return replace(training, rows=rows.weighted_by(training.dialect.lookup(q.cast(code, "INTEGER"), factors)))
