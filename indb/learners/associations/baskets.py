"""Reading a table as baskets of items: from a row for each item, from lists, or from the values of its columns."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from itertools import pairwise

import numpy as np

from indb.core.errors import DataError, UsageError
from indb.data.bins import Bins, code_column, coded_table
from indb.data.columns.edges import threshold_text
from indb.data.columns.feature import Feature
from indb.data.columns.levels import level_text, shown_levels
from indb.data.columns.values import item_text, level_value, trimmed
from indb.data.rows.rows import Rows
from indb.data.training import BaseTraining
from indb.learners.associations.design_effect import ENTITY, design_effect
from indb.learners.associations.flags import flag_columns
from indb.learners.associations.saved_lists import SavedLists, unescaped, unquoted
from indb.methods.itemsets import BASKET, GROUP, ITEM, items_of_columns, row_number
from indb.model.conditions import Condition
from indb.sqlgen import expr as q
from indb.sqlgen.dialect import Dialect
from indb.sqlgen.kinds import HELPER_PREFIX, Column

_VALUE = q.column("value")


@dataclass(frozen=True)
class Baskets:
    source: q.Source
    """The input of a `Miner`: a row for each basket and item."""
    count: int
    features: list[Feature]
    names: Callable[[Sequence[int]], list[str]]
    """A function that returns the names of items, given their numbers in ascending order."""
    columns: list[str] = field(default_factory=list)
    """The column of each item, where the items are columns' values."""
    skipped: dict[str, int] = field(default_factory=dict)
    notes: list[str] = field(default_factory=list)
    design_effect: float = 1.0
    """How many baskets are worth one independent basket."""


def is_list(column: Column) -> bool:
    return column.kind == "other" and (column.type.endswith("]") or column.type.startswith("ARRAY"))


def check_basket_count(count: int) -> None:
    if count < 2:
        cause = "There is only one basket, so nothing can be said to go together."
        raise DataError(cause, "Use more rows, or another --basket.")


def _item_list(
    dialect: Dialect, columns: Sequence[Column], separator: str | SavedLists | None
) -> q.Expr | None:
    """Return a row's items as a SQL list, or None if each row holds one item."""
    assert dialect.lists is not None
    first = columns[0]
    if len(columns) > 1:
        return dialect.lists.of([item_text(dialect, column) for column in columns])
    if isinstance(separator, SavedLists):
        return separator.split(dialect, trimmed(item_text(dialect, first)))
    if separator:
        return dialect.lists.split(item_text(dialect, first), separator)
    return q.column(first.name) if is_list(first) else None


def baskets_of_items(
    rows: Rows, keys: Sequence[Column], columns: Sequence[Column], separator: str | SavedLists | None = None
) -> Baskets:
    """Make one basket of the rows that agree in the keys, or without keys, one of each row.

    A row's items are in several columns, or in one: as a list, as text with a separator, or a single item.
    """
    engine, dialect, work = rows.engine, rows.dialect, rows.engine.work
    item, item_list = columns[0], _item_list(dialect, columns, separator)
    if not keys and item_list is None:
        cause = f'"{item.name}" holds one item in each row, so the baskets are not known.'
        raise UsageError(cause, "Name the column that says which rows belong together with --basket.")
    engine.progress("Gathering the baskets")
    if isinstance(separator, SavedLists):
        separator.check(rows, item.name, trimmed(item_text(dialect, item)))
    named = [
        q.named(level_value(dialect, key.name, key.kind), f"key{index}") for index, key in enumerate(keys)
    ]
    single = level_value(dialect, item.name, item.kind)
    held = q.named(item_list or (trimmed(single) if item.kind == "text" else single), _VALUE.name)
    count, skipped = rows.count, {}
    if keys:
        keyed = rows.where(q.all_of(q.not_null(each.this) for each in named))
        reason = f"no value in {' or '.join(key.name for key in keys)}"
        if not keyed.count:
            raise DataError(f"Every row has {reason}.", "Choose another --basket.")
        skipped = {reason: rows.count - keyed.count} if keyed.count < rows.count else {}
        names = [q.column(each.alias) for each in named]
        different = q.select(names, keyed.select(named), group_by=names)
        numbers = work.create(q.select([*names, q.named(row_number(), BASKET.name)], different))
        [(count,)] = engine.rows(q.select([q.count()], numbers))
        same = q.all_of(q.eq(q.column(each.name, "t"), q.column(each.name, "numbers")) for each in names)
        joined = q.join(numbers, "numbers", same)
        lines = q.select([BASKET, _VALUE], keyed.select([*named, held]), joins=[joined])
    else:
        lines = rows.select([q.named(row_number(), BASKET.name), held])
    check_basket_count(count)
    if item_list:
        assert dialect.lists is not None
        lines = q.select([BASKET, q.named(q.call(dialect.lists.UNNEST, _VALUE), _VALUE.name)], lines)
        element = dialect.text(_VALUE)
        if isinstance(separator, SavedLists):
            element = unquoted(dialect, trimmed(element))
        text = q.call("NULLIF", trimmed(element), q.literal(""))
        lines = q.select([BASKET, q.named(dialect.text(text), _VALUE.name)], lines)

    distinct_pairs = q.select([BASKET, _VALUE], lines, where=q.not_null(_VALUE), group_by=[BASKET, _VALUE])
    pairs = work.create(distinct_pairs)
    index = q.cast(q.sub(q.over(q.call("ROW_NUMBER"), order_by=[_VALUE]), 1), "INTEGER")
    distinct_values = q.select([_VALUE], pairs, group_by=[_VALUE])
    items = work.create(q.select([_VALUE, q.named(index, ITEM.name)], distinct_values))
    joins = [q.join(items, "items", q.eq(q.column(_VALUE.name, "t"), q.column(_VALUE.name, "items")))]

    def item_names(wanted: Sequence[int]) -> list[str]:
        key = q.column(f"{HELPER_PREFIX}wanted")
        chosen = q.join(work.upload({key.name: np.array(wanted)}), "chosen", q.eq(ITEM, key))
        found = sorted(engine.rows(q.select([ITEM, _VALUE], items, joins=[chosen])))
        texts = [level_text(value) for _, value in found]
        return list(map(unescaped, texts)) if isinstance(separator, SavedLists) else texts

    source = q.select([BASKET, q.named(0, GROUP.name), ITEM], pairs, joins=joins)
    # Items are stored as their text.
    features = [Feature(column.name, "VARCHAR", "text", "category") for column in columns]
    return Baskets(source, count, features, item_names, skipped=skipped)


def baskets_of_columns(training: BaseTraining, max_bins: int, by_column: bool) -> Baskets:
    """Make a basket of each row, whose items are its flags, levels and intervals, but not NULLs or pooled levels."""
    features, rows = training.features, training.rows
    flags, notes = ({}, []) if by_column else flag_columns(training)
    # A number that is a flag has two bins, for what is absent and what is present.
    bins = [
        Bins(np.zeros(1)) if own_bins and feature.name in flags else own_bins
        for feature, own_bins in zip(features, training.bins(max_bins), strict=True)
    ]
    table = coded_table(rows, features, bins, {ENTITY.name: rows.unit} if rows.is_grouped else {})
    names: list[str] = []
    columns: list[str] = []
    items = []
    for index, (feature, own_bins) in enumerate(zip(features, bins, strict=True)):
        code = q.cast(q.column(code_column(index)), "INTEGER")
        if feature.name in flags:
            texts = [feature.name]
            items.append(q.when(q.one_of(code, flags[feature.name].codes), len(names)))
        else:
            texts = _value_texts(index, feature, own_bins)
            items.append(q.when(q.between(code, 1, len(texts)), q.add(code, len(names) - 1)))
        names += texts
        columns += [feature.name] * len(texts)

    effect = design_effect(training.engine, table, len(features)) if rows.is_grouped else rows.design_effect
    if effect >= 1.5:
        notes.append(
            f"Some rows repeat or belong to one entity, so the test of chance counts {effect:.1f} rows as one."
        )
    source = items_of_columns(training.engine, table, items)
    return Baskets(
        source,
        rows.count,
        features,
        lambda wanted: [names[index] for index in wanted],
        columns,
        notes=notes,
        design_effect=effect,
    )


def _value_texts(index: int, feature: Feature, bins: Bins | None) -> list[str]:
    """Return the item's name for each of a feature's codes, from code 1 on."""
    if bins is None:
        return [f"{feature.name} = {level}" for level in shown_levels(feature.levels)]
    if bins.values is not None:
        return [f"{feature.name} = {threshold_text(value, feature.kind)}" for value in bins.values.tolist()]
    edges = [-np.inf, *bins.edges.tolist(), np.inf]
    return [Condition(index, False, *ends).text(feature) for ends in pairwise(edges)]
