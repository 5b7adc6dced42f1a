"""Choosing the target column, the task and the classes."""

from typing import Literal

from msgspec import Struct

from indb import expr as q
from indb.engines.base import Engine
from indb.engines.dialect import Dialect
from indb.engines.relation import NUMERIC, Column, Kind, Level, Relation
from indb.errors import DataError, listed, suggestion
from indb.expr import Expr
from indb.features.feature import (
    finite_value,
    level_from_text,
    level_text,
    level_value,
    model_column,
    number_value,
)
from indb.features.rows import Rows

Task = Literal["classification", "regression"]

USUAL_NAMES = ("target", "label", "class", "y")
MOST_GUESSED_CLASSES = 20
MOST_CLASSES = 500
LARGEST_TARGET = 1e100
"""Sums of squares must stay finite."""


class Target(Struct):
    name: str
    type: str
    kind: Kind
    task: Task
    labels: list[Level] = []
    """In sorted order, which also breaks ties between classes."""
    positive: int = 0
    """The place of the positive class among the labels."""

    @property
    def is_classes(self) -> bool:
        return self.task == "classification"

    @property
    def column(self) -> Column:
        return model_column(self.name, self.type, self.kind, self.labels)

    def value(self, dialect: Dialect) -> Expr:
        """The class's place among the labels, or the number to predict. NULL where it is missing."""
        if self.is_classes:
            return dialect.position(level_value(dialect, self.name, self.kind), self.labels)
        return finite_value(dialect, self.name, self.kind)

    def label(self, dialect: Dialect, place: Expr) -> Expr:
        """The label at a place, in the target's own type."""
        texts = ((index, q.literal(level_text(label))) for index, label in enumerate(self.labels))
        return dialect.typed(q.switch(place, texts), self.type)

    def place_of(self, label: Level) -> int:
        """The place of a label that the user named, as a value or as text."""
        texts = [level_text(known) for known in self.labels]
        if level_text(label) in texts:
            return texts.index(level_text(label))
        if self.kind != "text":
            try:
                return self.labels.index(level_from_text(str(label).lower(), "real"))
            except ValueError:
                if str(label).lower() in texts:
                    return texts.index(str(label).lower())
        raise DataError(f'{self.name} has no class "{label}".', suggestion(str(label), texts, "classes"))


def is_present(dialect: Dialect, column: Column) -> Expr:
    return q.not_null(level_value(dialect, column.name, column.kind))


def guess_target(engine: Engine, relation: Relation) -> Column:
    usual = (relation.find(name) for name in USUAL_NAMES)
    column = next(filter(None, usual), relation.columns[-1])

    def suitable(columns: list[Column]) -> list[str]:
        counts = [q.count_distinct(level_value(engine.dialect, each.name, each.kind)) for each in columns]
        first_rows = q.select([q.star()], relation.table, limit=None if len(columns) == 1 else 20_000)
        [found] = engine.rows(q.select(counts, first_rows))
        return [each.name for each, n in zip(columns, found, strict=True) if 2 <= n <= MOST_GUESSED_CLASSES]

    if suitable([column]):
        return column
    candidates = suitable(list(relation.columns[-200:]))
    raise DataError(
        f'No target was named, and "{column.name}" does not have 2 to {MOST_GUESSED_CLASSES} distinct values.',
        f"Name one with --target. Candidates: {listed(candidates or (each.name for each in relation.columns))}.",
    )


def describe_target(rows: Rows, column: Column, task: Task | None, positive: Level | None) -> Target:
    """Settle the task and list the classes. `rows` all have a target value."""
    if column.kind == "other":
        raise DataError(
            f'"{column.name}" is of type {column.type}.', "Choose a number or a label as --target."
        )
    is_number = column.kind in (*NUMERIC, "numeral")
    if task == "regression" and not is_number:
        raise DataError(
            f'Regression needs a number, but "{column.name}" is {column.type}.',
            "Choose another --target, or classify it.",
        )
    counts = {} if task == "regression" else _class_counts(rows, column)
    if task is None:
        few_whole = len(counts) <= MOST_GUESSED_CLASSES and all(
            not isinstance(label, float) or label.is_integer() for label in counts
        )
        task = "classification" if not is_number or few_whole else "regression"
    if task == "regression":
        if positive is not None:
            raise DataError(
                "A regression has no positive class.", "Drop --positive, or add --task classification."
            )
        _check_size(rows, column)
        return Target(column.name, column.type, column.kind, task)
    if len(counts) > MOST_CLASSES:
        raise DataError(
            f'"{column.name}" has more than {MOST_CLASSES} classes.',
            "Choose another --target, group its values, or use --task regression for a number.",
        )
    labels = sorted(counts)
    if (
        column.kind == "real"
        and column.type not in ("FLOAT", "DOUBLE")
        and max(abs(float(each)) for each in labels) >= 1e15
    ):
        raise DataError(
            f'"{column.name}" has decimals with too many digits to serve as classes.',
            "Cast it to text, for example in a view.",
        )
    rarest = min(reversed(range(len(labels))), key=lambda place: counts[labels[place]])
    target = Target(column.name, column.type, column.kind, task, labels, rarest)
    if positive is not None:
        target.positive = target.place_of(positive)
    return target


def _class_counts(rows: Rows, column: Column) -> dict[Level, int]:
    label = q.column("label")
    labels = rows.select([q.named(level_value(rows.dialect, column.name, column.kind), "label")])
    query = q.select([q.cast(label, "VARCHAR"), q.count()], labels, group_by=[label], limit=MOST_CLASSES + 1)
    return {level_from_text(text, column.kind): count for text, count in rows.engine.rows(query)}


def _check_size(rows: Rows, column: Column) -> None:
    size = q.call("ABS", number_value(rows.dialect, column.name, column.kind))
    [(largest,)] = rows.engine.rows(rows.select([q.max_of(size)]))
    if largest > LARGEST_TARGET:
        raise DataError(
            f'"{column.name}" holds {largest:g}, which is too large to square.',
            "Rescale it, or leave such rows out with --where.",
        )
