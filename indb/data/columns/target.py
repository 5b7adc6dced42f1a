"""The column that a model predicts, and its classes."""

from collections.abc import Sequence
from typing import Literal

from msgspec import Struct

from indb.core.errors import DataError, suggestion
from indb.data.columns.feature import model_column
from indb.data.columns.levels import level_from_text, level_text, shortened
from indb.data.columns.matching import index_among, respellings, spelled_number
from indb.data.columns.moments import in_utc
from indb.data.columns.values import finite_value, level_index, level_value
from indb.sqlgen import expr as q
from indb.sqlgen.dialect import Dialect
from indb.sqlgen.kinds import Column, Kind, Level

TaskName = Literal["classification", "regression"]

MAX_CLASSES = 500
MAX_TARGET = 1e100
"""The largest size of a numeric target, so that sums of squares stay finite."""

_NO_AND_YES = {
    (0, 1), (-1, 1), ("false", "true"), ("f", "t"), ("no", "yes"), ("n", "y"), ("negative", "positive"),
    ("neg", "pos"), ("absent", "present"), ("off", "on"), ("nein", "ja"), ("nee", "ja"), ("non", "oui"),
    ("no", "si"), ("no", "sí"), ("não", "sim"), ("否", "是"),
}  # fmt: skip


class Target(Struct):
    name: str
    type: str
    kind: Kind
    task: TaskName
    labels: list[Level] = []
    """The classes in sorted order, which also breaks ties between them."""
    positive: int = 0
    """The index of the positive class among the labels."""

    def __post_init__(self) -> None:
        if self.kind == "timestamp":
            self.labels = [in_utc(str(label)) for label in self.labels]

    @property
    def classes(self) -> int:
        """The number of classes, which is 0 for a regression."""
        return len(self.labels)

    @property
    def column(self) -> Column:
        return model_column(self.name, self.type, self.kind, self.labels)

    def measured_for(self, positive: int) -> "Target":
        """Return this target with another positive class to measure by."""
        return _MeasuredTarget(
            self.name, self.type, self.kind, self.task, self.labels, positive, trained=self
        )

    def as_trained(self) -> "Target":
        """Return the target as the model learned it. Many models' one margin is that of its positive class."""
        return self

    def value(self, dialect: Dialect) -> q.Expr:
        """Return the SQL for the class's index, or for the number to predict. It is NULL if the target is missing."""
        if self.classes:
            return level_index(dialect, self.column, self.labels)
        return finite_value(dialect, self.name, self.kind)

    def matched_label(self, dialect: Dialect) -> q.Expr:
        """Return a text target, spelled as the label that it stands for. A value that matches no label is unchanged.

        As with levels in scoring, the match ignores letter case, padding, and how a number is written.
        """
        value = level_value(dialect, self.name, self.kind)
        index = index_among(dialect, respellings(dialect, q.column(self.name), self.labels, []))
        respelled = dialect.text(q.switch(index, enumerate(map(q.literal, self.labels))))
        return q.when(q.one_of(value, self.labels), value, q.coalesce(respelled, value))

    def label(self, dialect: Dialect, chosen: q.Expr) -> q.Expr:
        """Return the SQL for the label at an index, in the target's own type."""
        texts = ((index, q.literal(level_text(label))) for index, label in enumerate(self.labels))
        return dialect.typed(q.switch(chosen, texts), self.type)

    def index_of(self, label: Level) -> int:
        """Return the index of a label that the user named, as a value or as text."""
        texts = [level_text(known) for known in self.labels]
        label = in_utc(str(label)) if self.kind == "timestamp" else label
        if level_text(label) in texts:
            return texts.index(level_text(label))
        if self.kind != "text":
            try:
                return self.labels.index(level_from_text(str(label).lower(), "real"))
            except ValueError:
                if str(label).lower() in texts:
                    return texts.index(str(label).lower())
        asked = shortened(str(label))
        cause = f'{self.name} has no class "{asked}".'
        raise DataError(cause, suggestion(asked, map(shortened, texts), "classes"))


class _MeasuredTarget(Target, kw_only=True):
    trained: Target

    def as_trained(self) -> Target:
        return self.trained


def usual_positive(labels: Sequence[Level]) -> int | None:
    """Return the index of 1, true, yes or the like, if the only other label is its opposite."""
    texts = [level_text(label).strip().lower() for label in labels]
    meanings = tuple(text if (number := spelled_number(text)) is None else number for text in texts)
    return 1 if meanings in _NO_AND_YES else 0 if meanings[::-1] in _NO_AND_YES else None


def is_present(dialect: Dialect, column: Column) -> q.Expr:
    return q.not_null(level_value(dialect, column.name, column.kind))
