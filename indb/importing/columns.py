"""Matching a model's columns and levels to those of a table."""

import re
import shlex
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from typing import Any, NoReturn

import numpy as np

from indb.core.errors import DataError, UsageError, listed, suggestion
from indb.core.sections import counted
from indb.data.columns.levels import level_from_text, level_text, shortened
from indb.data.profiling.selection import named_columns
from indb.engines.relation import Relation
from indb.importing.foreign import Coding, Input
from indb.importing.options import ForeignOptions
from indb.sqlgen.kinds import Column, Level

MAX_COLUMNS_OFFERED = 40
_TRUTHS = {"true": True, "false": False, "1": True, "0": False, "1.0": True, "0.0": False}
_ABSENT = ""
"""The type of a column that the table lacks."""


def _check_places(columns: Sequence[Column], names: Sequence[str]) -> None:
    """Refuse --features that list a column of the model's own in another place, which would swap its values."""
    own = [name.lower() for name in names]
    for place, column in enumerate(columns):
        if column.name.lower() in own and own[place] != column.name.lower():
            cause = f'--features gives "{column.name}" the place of the model\'s "{names[place]}".'
            raise UsageError(cause, f"List the columns in the model's order: {listed(names)}.")


@dataclass
class ColumnMatcher:
    """Finds the table's column for each of a model's."""

    relation: Relation
    target: Column
    options: ForeignOptions

    def inputs(self, names: Sequence[str] | None, count: int) -> list[Input]:
        """Return the model's columns as its first step reads them. One that the table lacks is refused only by
        `check`, because a pipeline may drop it."""
        if self.options.features:
            columns = named_columns(self.relation, self.options.features)
            if not len(columns) == len(set(columns)) == count:
                cause = f"The model has {counted(count, 'column')}, but --features names {len(set(columns))}."
                raise UsageError(cause, "Name each once, in the order of training.")
            _check_places(columns, names or [])
        elif names is None:
            self._refuse_nameless(count)
        else:
            columns = [self._by_name(name) for name in names]
        codings = dict(self._given_codings())
        for column in codings.keys() - set(columns):
            raise UsageError(f'--levels names "{column.name}", which the model does not read.', "Drop it.")
        return [Input(column, coding=codings.get(column)) for column in columns]

    def check(self, inputs: Sequence[Input]) -> None:
        columns = list(dict.fromkeys(each.column for each in inputs))
        if absent := [each.name for each in columns if each.type == _ABSENT]:
            quoted = listed(f'"{name}"' for name in absent)
            hint = suggestion(absent[0], [each.name for each in self.relation.columns], "columns")
            raise DataError(
                f"{self.relation.label} lacks {quoted}, which the model needs.",
                f"{hint} If they have other names here, list all the model's columns with --features.",
            )
        if self.target in columns:
            raise DataError(
                f'The model reads "{self.target.name}", so that cannot be its target.', "Check --target."
            )

    def _by_name(self, name: str) -> Column:
        # LightGBM writes an underscore for each space.
        alike = [
            each for each in self.relation.columns if re.sub(r"\s", "_", each.name).lower() == name.lower()
        ]
        return self.relation.find(name) or (alike[0] if len(alike) == 1 else Column(name, _ABSENT, "other"))

    def _refuse_nameless(self, count: int) -> NoReturn:
        """The table's order is never taken on trust: in another order, the model would score wrongly without a sign."""
        key = self.relation.column(self.options.key) if self.options.key else None
        names = [each.name for each in self.relation.columns if each not in (self.target, key)]
        remedy = "Name them with --features, in the order of training."
        if len(names) == count <= MAX_COLUMNS_OFFERED:
            remedy += f" If that is the table's order, add --features {shlex.quote(','.join(names))}"
        raise DataError(f"The model has {counted(count, 'column')} without names.", remedy)

    def _given_codings(self) -> Iterator[tuple[Column, Coding]]:
        given = self.options.levels
        pairs = given.items() if isinstance(given, dict) else (text.partition("=")[::2] for text in given)
        for name, listing in pairs:
            levels = (
                list(listing) if isinstance(listing, list | tuple | np.ndarray) else str(listing).split(",")
            )
            if len(set(levels)) < max(len(levels), 2):
                cause = f'--levels needs different levels for "{shortened(name)}".'
                raise UsageError(cause, "List each level once, as job=clerk,nurse.")
            yield self.relation.column(name), Coding.by_position(levels)


def as_level(value: Any, column: Column) -> Level:
    """Convert one of a library's levels or classes to the type in which a column holds it."""
    value = value.item() if isinstance(value, np.generic) else value
    if isinstance(value, str | int | float):
        if column.kind == "text":
            return level_text(int(value) if isinstance(value, float) and value.is_integer() else value)
        if column.kind == "boolean" and str(value).lower() in _TRUTHS:
            return _TRUTHS[str(value).lower()]
        if column.kind in ("integer", "real"):
            with suppress(ArithmeticError, ValueError):
                level = level_from_text(str(int(value) if isinstance(value, bool) else value), column.kind)
                if column.kind == "real" or isinstance(level, int):
                    return level
    raise DataError(
        f'The model knows the value "{shortened(str(value))}" in "{column.name}", which is {column.type} here.',
        "Give the column the type that it had in training, for example in a view.",
    )
