"""The cases: the copies of training rows that the model holds, and how they are drawn."""

from collections.abc import Sequence
from typing import TypeVar

import msgspec
import numpy as np
from msgspec import Struct

from indb.core.arrays import Array, Floats, Integers
from indb.core.rounding import round_significant
from indb.data.columns.edges import threshold_text
from indb.data.columns.feature import MISSING, Feature
from indb.data.columns.levels import level_text
from indb.data.columns.target import Target
from indb.data.encoding import LARGEST, Encoding
from indb.data.rows import balancing
from indb.data.training import Training
from indb.methods.folds import fold_columns
from indb.sqlgen import expr as q
from indb.sqlgen.kinds import TEMPORAL, Level

Item = TypeVar("Item")

NO_NUMBER = -0.987654321 * LARGEST
"""This value stands for NULL in a fetched array."""


class Cases(Struct):
    values: list[list[float | int | None]]
    """The values, (features, cases): a number in its column's own units, or a category's code."""
    outcomes: list[float]
    """Each case's class index, or its target value."""
    weights: list[float]
    """How much each case counts; empty if they all count alike."""
    keys: list[str | None]
    """Each case's key as text; empty if the table has no key."""

    def __len__(self) -> int:
        return len(self.outcomes)

    def take(self, indexes: Sequence[int]) -> "Cases":
        def taken(items: list[Item]) -> list[Item]:
            return [items[i] for i in indexes] if items else []

        return Cases([*map(taken, self.values)], taken(self.outcomes), taken(self.weights), taken(self.keys))

    def check(self, features: Sequence[Feature], target: Target) -> None:
        if not len(self) or list(map(len, self.values)) != [len(self)] * len(features):
            raise ValueError("the cases do not match the features")
        if {len(self.weights), len(self.keys)} - {0, len(self)} or min(self.weights, default=1) <= 0:
            raise ValueError("the cases do not match their weights or keys")
        if target.classes and not set(self.outcomes) <= set(range(target.classes)):
            raise ValueError("a case has no class")
        for feature, column in zip(features, self.values, strict=True):
            if feature.is_category and not set(column) <= set(range(feature.other_code + 1)):
                raise ValueError("a case has an unknown level")

    def encoded(self, encoding: Encoding) -> tuple[Floats, Integers]:
        """Return the dense terms after the constant, (cases, terms), and the codes, (cases, categories)."""
        numbers, flags = [], []
        for number in encoding.numbers:
            raw = np.array(self.values[number.feature], dtype=float)
            numbers.append(number.encode(raw))
            flags += [np.isnan(raw)] if number.missing_share else []
        codes = np.array([self.values[each.feature] for each in encoding.categories], dtype=np.int64)
        dense = np.array([*numbers, *flags], dtype=float)
        return dense.reshape(-1, len(self)).T, codes.reshape(-1, len(self)).T

    def names(self) -> list[str]:
        """Return each case's key, or without one its number among the model's copies of rows."""
        keys = self.keys or [None] * len(self)
        return [f"case {i}" if key is None else key.replace("\0", " ") for i, key in enumerate(keys, 1)]

    def outcome_texts(self, target: Target) -> list[str]:
        labels = [level_text(label).replace("\0", " ") for label in target.labels]
        return [labels[int(each)] if labels else f"{each:.15g}" for each in self.outcomes]

    def catalog_rows(
        self, features: Sequence[Feature], target: Target, key: str | None
    ) -> list[list[object]]:
        """Return a catalog row for each case, whose values begin with its key. A pooled level is left out."""
        columns = {key: self.keys} if key else {}
        by_feature = zip(features, self.values, strict=True)
        values = columns | {feature.name: _shown(feature, own) for feature, own in by_feature}
        rows: list[list[object]] = []
        by_case = zip(self.outcome_texts(target), *values.values(), strict=True)
        for index, (actual, *own) in enumerate(by_case):
            shown = {name: value for name, value in zip(values, own, strict=True) if value is not ...}
            weight = self.weights[index] if self.weights else 1.0
            rows.append([index + 1, "case", actual, 1, weight, None, msgspec.json.encode(shown).decode()])
        return rows


def _shown(feature: Feature, column: Sequence[float | None]) -> Sequence[object]:
    if feature.is_category:
        by_code: list[Level | object] = [None, *feature.levels, ...]
        return [by_code[int(code or MISSING)] for code in column]
    if feature.kind in TEMPORAL:
        return [None if each is None else threshold_text(each, feature.kind) for each in column]
    return [each and int(each) for each in column] if feature.kind == "integer" else column


def draw_cases(training: Training, limit: int, random: np.random.Generator) -> tuple[Cases, dict[str, Array]]:
    """Return the cases in a random order, and their `fold_columns`. If there are too many rows, draw a priority sample
    that favours small classes, with weights that undo that bias."""
    rows, target, dialect = training.rows, training.target, training.dialect
    favour, favours = q.literal(1.0), None
    if target.classes and rows.count > limit:
        rates = balancing.class_rates(rows, target)
        favours = np.round(np.sqrt(rates.max() / rates), 6)
        favour = balancing.by_class(rows, target, favours)
    columns = {"y": target.value(dialect), "weight": rows.weight or q.literal(1.0)} | fold_columns(rows)
    for index, feature in enumerate(training.features):
        value = (
            feature.code(dialect) if feature.is_category else q.coalesce(feature.number(dialect), NO_NUMBER)
        )
        columns[f"value{index}"] = value
    if training.key:
        columns["key"] = dialect.text(q.column(training.key.name))
    priority = q.div(rows.draw("cases"), favour)
    # This filter almost surely keeps enough rows, yet so few that sorting them is quick.
    likely = rows.where(q.lt(priority, (1.2 * limit + 100) / rows.count), 0)
    named = [q.named(value, name) for name, value in (columns | {"priority": priority}).items()]
    query = q.select([q.star()], likely.select(named), order_by=[q.column("priority")], limit=limit + 1)
    *arrays, priorities = rows.engine.arrays(query)
    order = random.permutation(min(limit, len(priorities)))
    found = {name: values[order] for name, values in zip(columns, arrays, strict=True)}

    weights = found.pop("weight").astype(float)
    if favours is not None and len(priorities) > limit:
        weights /= np.minimum(1, priorities[limit] * favours[found["y"]])
    values = [found.pop(f"value{index}").tolist() for index in range(len(training.features))]
    numbers = [[None if each == NO_NUMBER else each for each in column] for column in values]
    relative = (weights / weights.mean()).tolist() if np.ptp(weights) else []
    case_weights = [round_significant(each, 7) for each in relative]
    targets, keys = found["y"].astype(float).tolist(), found.pop("key").tolist() if training.key else []
    return Cases(numbers, targets, case_weights, keys), found
