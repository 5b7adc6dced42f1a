"""The features of an imported model: its columns, profiled in a table, with every level that the model knows."""

from collections.abc import Sequence

import numpy as np
from msgspec import structs

from indb.core.arrays import Floats
from indb.core.errors import DataError, listed
from indb.data.columns.feature import MISSING, Feature
from indb.data.profiling.profile import profile
from indb.data.profiling.selection import Candidate
from indb.data.rows.rows import Rows
from indb.importing.columns import as_level
from indb.importing.foreign import Input, unsupported
from indb.sqlgen import expr as q
from indb.sqlgen.kinds import NUMERIC, Column, Level


def category_columns(inputs: Sequence[Input]) -> list[Column]:
    """Return the columns that are read by their levels. A boolean is one, even if the model takes it as a number."""
    coded = dict.fromkeys(each.column for each in inputs if each.coding)
    for each in inputs:
        if each.column in coded and not (each.coding or each.marks_missing or each.column.kind == "boolean"):
            raise unsupported(f'a model that reads "{each.column.name}" both as a number and as a category')
    return list(coded | dict.fromkeys(each.column for each in inputs if each.column.kind == "boolean"))


def profiled_features(
    rows: Rows, sample: Rows, candidates: Sequence[Candidate], inputs: Sequence[Input]
) -> list[Feature]:
    """Return a feature for each of the model's columns, in its order, also for one that a fit would leave out."""
    profiled = {each.name: each for each in profile(rows, sample, candidates).features}
    as_read = {each.column.name: each for each in candidates}
    features = []
    for column in dict.fromkeys(each.column for each in inputs):
        own = [each for each in inputs if each.column == column]
        candidate = as_read.get(column.name, Candidate(column))
        feature = profiled.get(column.name) or Feature.unprofiled(candidate.column)
        if candidate.categorical:
            features.append(_with_known_levels(feature, rows, own))
        elif feature.kind in (*NUMERIC, "numeral"):
            features.append(feature if column.name in profiled else _with_missing_share(feature, sample))
        else:
            remedy = "Give it as it was in training, for example in a view."
            if column.kind == "text":
                remedy += f" If its levels were coded 0, 1 and so on, list them: --levels {column.name}=first,second."
            raise DataError(
                f'The model reads "{column.name}" as a number, but it is {column.type} here.', remedy
            )
    return features


def _with_missing_share(feature: Feature, rows: Rows) -> Feature:
    present = rows.where(q.not_null(feature.number(rows.dialect))).count
    return structs.replace(feature, missing_share=1 - present / rows.count)


def _with_known_levels(profiled: Feature, rows: Rows, inputs: Sequence[Input]) -> Feature:
    column = inputs[0].column
    known = {as_level(level, column) for each in inputs if each.coding for level in each.coding.numbers}
    known |= {False, True} if column.kind == "boolean" else set()
    levels = sorted(known | set(profiled.levels))
    holds_codes = any(each.coding and each.coding.is_of_codes for each in inputs)
    if holds_codes and (
        odd := [each for each in levels if isinstance(each, float) and not each.is_integer()]
    ):
        raise DataError(
            f'The model takes "{column.name}" for whole codes of a category, but it holds {odd[0]}.',
            "Cut off its decimals in a view, as the library does.",
        )
    # To its library, another spelling of a level is an unseen level, so every level is matched exactly.
    exact = list(range(len(levels))) if column.kind == "text" else None
    feature = structs.replace(profiled, role="category", levels=levels, lookalikes=exact, ordered=False)
    counts = dict(rows.engine.rows(rows.tallies(feature.code(rows.dialect))))
    feature.level_rows = [int(counts.get(code, 0)) for code in range(1, feature.other_code)]
    feature.pooled_rows = int(counts.get(feature.other_code, 0))
    feature.missing_share = int(counts.get(MISSING, 0)) / rows.count
    found = {level for level, count in zip(levels, feature.level_rows, strict=True) if count}
    if known and (found or feature.pooled_rows) and not known & found:
        raise DataError(
            f'"{column.name}" has none of the values that the model knows there: {listed(sorted(known))}.',
            f"Give it as it was in training. If those are codes, list their levels: --levels {column.name}=first,second.",
        )
    return feature


def seen_by_code(given: Input, feature: Feature) -> Floats:
    """Return what the estimator sees for each code of a category: missing, each level, and any other."""
    if coding := given.coding:
        numbers: dict[Level, float] = {
            as_level(key, given.column): each for key, each in coding.numbers.items()
        }
        values = [
            coding.missing,
            *(numbers.get(level, coding.unseen) for level in feature.levels),
            coding.unseen,
        ]
        if given.fill is not None:
            values[MISSING] = numbers.get(as_level(given.fill, given.column), coding.unseen)
        return given.seen(np.array(values))
    own = [0.0 if given.marks_missing else float(level) for level in feature.levels]
    return given.seen(np.array([np.nan, *own, 0.0]))
