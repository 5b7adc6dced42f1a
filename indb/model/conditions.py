"""A condition on one column, as a tree's branch or a rule has it, in words and in SQL."""

import math
from typing import NamedTuple

from indb.data.columns.edges import threshold_text
from indb.data.columns.feature import Feature
from indb.data.columns.levels import shown_levels
from indb.sqlgen import expr as q
from indb.sqlgen.dialect import Dialect
from indb.sqlgen.kinds import TEMPORAL


class Condition(NamedTuple):
    feature: int
    missing: bool
    """Whether a missing value meets it."""
    above: float = -math.inf
    up_to: float = math.inf
    codes: frozenset[int] = frozenset()
    """The codes that meet it, if the feature is a category."""

    def __and__(self, other: "Condition") -> "Condition":
        above, up_to = max(self.above, other.above), min(self.up_to, other.up_to)
        return Condition(self.feature, self.missing and other.missing, above, up_to, self.codes & other.codes)

    def text(self, feature: Feature, max_levels: int | None = None) -> str:
        """Return the condition in words. NULL is mentioned only for a column that had some in training."""
        present = self._levels_text(feature, max_levels) if feature.is_category else self._range_text(feature)
        if present is None:
            return f"{feature.name} is NULL" if self.missing else f"{feature.name} has no possible value"
        return f"{present} or NULL" if self.missing and feature.missing_share else present

    def _range_text(self, feature: Feature) -> str | None:
        if self.above >= self.up_to:
            return None
        limits = (self.above, self.up_to)
        low, high = (threshold_text(each, feature.kind) if math.isfinite(each) else "" for each in limits)
        if high:
            return f"{low} < {feature.name} <= {high}" if low else f"{feature.name} <= {high}"
        return f"{feature.name} > {low}" if low else f"{feature.name} is not NULL"

    def _levels_text(self, feature: Feature, max_levels: int | None) -> str | None:
        levels = [feature.levels[code - 1] for code in sorted(self.codes) if code != feature.other_code]
        names = shown_levels(levels)
        if feature.other_code in self.codes and (feature.pooled_rows or not (names or self.missing)):
            names.append("(other)")
        if len(names) < 2:
            return f"{feature.name} = {names[0]}" if names else None
        if max_levels is not None and len(names) > max_levels + 1:
            names[max_levels:] = [f"and {len(names) - max_levels} more"]
        return f"{feature.name} in ({', '.join(names)})"

    def sql(self, feature: Feature, value: q.Expr, dialect: Dialect) -> q.Expr:
        """Return SQL that is true for exactly the rows that the scorer sends this way, and is never NULL.

        `value` is the feature's `rule_value`.
        """
        if feature.is_category:
            is_open = feature.other_code in self.codes
            numbered = enumerate(feature.levels, 1)
            levels = [level for code, level in numbered if (code in self.codes) != is_open]
            listed = q.one_of(value, levels) if levels else q.when(q.not_null(value), False)
            return q.coalesce(q.negated(listed) if is_open else listed, self.missing)
        if self.above >= self.up_to:
            return q.is_null(value) if self.missing else q.literal(False)
        sides = ((q.gt, self.above), (q.le, self.up_to))
        finite = [(test, bound) for test, bound in sides if math.isfinite(bound)]
        bounds = [test(value, self._bound(bound, feature, dialect)) for test, bound in finite]
        if not bounds:
            return q.literal(True) if self.missing else q.not_null(value)
        return q.coalesce(q.all_of(bounds), self.missing)

    @staticmethod
    def _bound(value: float, feature: Feature, dialect: Dialect) -> q.Value:
        text = threshold_text(value, feature.kind)
        if feature.kind not in TEMPORAL or not value.is_integer() or text.endswith("1970"):
            return value
        return dialect.seconds(q.cast(q.literal(text), feature.kind.upper()), feature.kind)
