"""Matching a model's classes to the labels of a table's target."""

from dataclasses import dataclass

import numpy as np
from msgspec import structs

from indb.core.errors import DataError, UsageError, listed
from indb.data.columns.levels import level_text, shown_levels
from indb.data.columns.target import Target, usual_positive
from indb.evaluation.results import Evaluation
from indb.importing.columns import as_level
from indb.importing.foreign import ForeignModel
from indb.importing.options import ForeignOptions
from indb.sqlgen.kinds import NUMERIC, Level

MIN_GAIN_OF_ANOTHER_ORDER = 0.1
"""Another order of many classes is taken for the right one if it raises the mean recall by this much."""
_REMEDY = "List the labels that it knows as 0, 1 and so on with --classes."


@dataclass(frozen=True)
class MatchedClasses:
    target: Target
    """The table's target, with a label for each of the model's classes."""
    in_model_order: list[Level]
    is_guessed: bool = False

    @property
    def outputs(self) -> list[int]:
        """The model's own number for each label."""
        return [self.in_model_order.index(label) for label in self.target.labels]

    def notes(self) -> list[str]:
        pairs = (f"{number} is {label}" for number, label in enumerate(shown_levels(self.in_model_order)))
        note = f"The model numbers its classes, so they were taken in sorted order: {listed(pairs)}. "
        return [note + "If it had another, give that with --classes."] if self.is_guessed else []

    def check(self, figures: Evaluation) -> None:
        """Refuse a guessed order of the classes that the rows speak against."""
        if self.is_guessed and _fits_another_order(figures):
            order = listed(shown_levels(self.in_model_order))
            raise DataError(
                f"The model does not seem to number its classes in the sorted order, {order}.", _REMEDY
            )


def _fits_another_order(figures: Evaluation) -> bool:
    if len(figures.labels) == 2:
        return (auc := figures.metrics.get("auc")) is not None and auc < 0.5
    from scipy.optimize import linear_sum_assignment

    confusion = np.array(figures.confusion, dtype=float)
    recalls = confusion / np.maximum(confusion.sum(axis=1, keepdims=True), 1)
    best = recalls[linear_sum_assignment(recalls, maximize=True)]
    return bool(best.mean() - recalls.diagonal().mean() >= MIN_GAIN_OF_ANOTHER_ORDER)


def match_classes(model: ForeignModel, found: Target, options: ForeignOptions) -> MatchedClasses:
    """`found` is the target as the table has it, which may lack some of the model's classes."""
    count = model.class_count
    if not count:
        if options.classes:
            raise UsageError("--classes is for a classifier, and this model predicts a number.", "Drop it.")
        return MatchedClasses(found, [])
    own, is_guessed = model.classes or list(range(count)), False
    are_numbered = own == list(range(count))
    has_those_numbers = found.kind in (*NUMERIC, "boolean") and set(found.labels) <= set(range(count))
    if options.classes:
        own = _given_classes(options.classes, found, count)
    elif are_numbered and not has_those_numbers and not set(found.labels) <= set(map(str, own)):
        if found.classes != count:
            cause = f'The model has {count:,} classes, but "{found.name}" has {found.classes:,}.'
            raise DataError(cause, f"Check --target. {_REMEDY}")
        own, is_guessed = found.labels, True
    ordered = own if is_guessed else [as_level(each, found.column) for each in own]
    if unknown := [label for label in found.labels if label not in ordered]:
        raise DataError(
            f'"{found.name}" holds {listed(shown_levels(unknown))}, but the model\'s classes are '
            f"{listed(shown_levels(ordered))}.",
            "Give their labels in this table with --classes, in that order, or leave such rows out with --where.",
        )
    labels = sorted(ordered)
    usual = usual_positive(labels)
    positive = labels.index(found.labels[found.positive]) if usual is None else usual
    target = structs.replace(found, labels=labels, positive=positive)
    if options.positive is not None:
        target.positive = target.index_of(options.positive)
    return MatchedClasses(target, ordered, is_guessed)


def _given_classes(given: list[Level], found: Target, count: int) -> list[Level]:
    labels: list[Level] = [*level_text(given[0]).split(",")] if len(given) == 1 else given
    if len({as_level(each, found.column) for each in labels}) != count or len(labels) != count:
        raise UsageError(
            f"The model has {count:,} classes, but --classes names {len(set(labels)):,}.", _REMEDY
        )
    return labels
