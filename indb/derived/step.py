"""The derive step: each kind that applies is fitted on the training rows, and its columns are added to them.

Afterwards, learners see derived columns as they see the table's own.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from pkgutil import resolve_name

from indb.core.errors import listed
from indb.core.names import unique_names
from indb.core.sections import counted
from indb.data.columns.feature import Feature, LeftOut, derived_sql_name
from indb.data.profiling.profile import SAMPLE_ROWS, profile
from indb.data.profiling.selection import BaseSelection, Candidate
from indb.data.rows.rows import Rows
from indb.data.training import BaseTraining
from indb.derived.kinds import DERIVED_KINDS
from indb.derived.options import DeriveSettings
from indb.model.derivation import Derivation, DerivedColumns
from indb.model.steps import ScoringSteps
from indb.sqlgen import expr as q
from indb.sqlgen.expr import Expr
from indb.sqlgen.kinds import Column


@dataclass(frozen=True)
class DeriveInput:
    """What a kind is fitted on."""

    training: BaseTraining
    """The training rows, with the features found so far, of which there may be none. It is a `Training` if the
    command has a target. A kind may add to its `notes`."""
    columns: list[Column]
    """The kind's `source_columns`. The training rows and their sample hold them."""
    left_out: list[LeftOut]
    """The table's columns that are not features, such as free text."""
    selection: BaseSelection
    settings: DeriveSettings

    def input_feature(self, column: Column) -> Feature:
        """Return a column as one of a derivation's `inputs`: with its profile, if it is a feature itself."""
        profiled = (each for each in self.training.features if each.name == column.name)
        return next(profiled, None) or Feature.unprofiled(column)


@dataclass(frozen=True)
class FittedDerivation:
    derivation: Derivation
    columns: list[Candidate]
    """The type of each column for the learners, and whether it is a category. The derivation may have further
    columns after these, which only `monitor` reads."""
    why: str
    """The end of the summary's sentence "Added COLUMNS, ...", such as "which helped on validation rows"."""
    training_values: Callable[[ScoringSteps], list[Expr]] | None = None
    """Returns all the columns for the training rows, where they must differ from the derivation's `values`, as
    out-of-fold scores do. Expressions of the rows, such as their `draw`, are valid in these steps."""
    replaces: Sequence[str] = ()
    """The features that are dropped in favour of these columns."""
    is_counted: bool = False
    """Whether the summary only counts the columns, because their names are many and long."""

    @property
    def names(self) -> list[str]:
        return self.derivation.names[: len(self.columns)]

    def values(self, steps: ScoringSteps) -> list[Expr]:
        if self.training_values:
            return self.training_values(steps)
        return self.derivation.values(steps, range(len(self.columns)))


def source_columns(selection: BaseSelection, settings: DeriveSettings) -> list[Column]:
    """Return the columns that the training rows must hold for the derive step."""
    return [column for kind in DERIVED_KINDS.values() for column in kind.source_columns(selection, settings)]


def derive_columns(
    training: BaseTraining,
    left_out: list[LeftOut],
    held: list[str],
    selection: BaseSelection,
    settings: DeriveSettings,
) -> tuple[BaseTraining, list[LeftOut], list[FittedDerivation]]:
    """Return the training with its derived columns, the columns that are still left out, and the derivations.

    `held` names the columns that the training sample holds.
    """
    found: list[FittedDerivation] = []
    taken = [column.name for column in selection.relation.columns]
    for kind in DERIVED_KINDS.values():
        if not (columns := kind.source_columns(selection, settings)):
            continue
        given = DeriveInput(training, columns, left_out, selection, settings)
        if not (fitted := list(resolve_name(kind.fit_function)(given))):
            continue
        for each in fitted:
            each.derivation.names = unique_names(each.derivation.names, taken)
            taken += each.derivation.names
        candidates = [
            column.derived_as(name)
            for each in fitted
            for column, name in zip(each.columns, each.names, strict=True)
        ]
        rows, sample = _add_training_values(training, fitted, held)
        held = [*held, *(each.column.name for each in candidates)]
        profiled = profile(rows, sample, candidates)
        replaced = {name for each in fitted for name in each.replaces}
        features = [each for each in training.features if each.name not in replaced] + profiled.features
        spreads = training.spreads | profiled.spreads
        training = replace(training, rows=rows, sample=sample, features=features, spreads=spreads)
        found += fitted
    derived = DerivedColumns([each.derivation for each in found])
    in_use = {derived.source_name(each.name) for each in training.features}
    return training, [each for each in left_out if each.name not in in_use], found


def _add_training_values(
    training: BaseTraining, fitted: Sequence[FittedDerivation], held: list[str]
) -> tuple[Rows, Rows]:
    """Return the training rows and their stored sample, both with the derived columns."""
    names = [derived_sql_name(name) for each in fitted for name in each.names]

    def add_values(source: q.Source, row_count: int) -> q.Source:
        steps = ScoringSteps(source, training.dialect, has_rows=lambda count: row_count >= count)
        steps.define(
            dict(zip(names, [value for each in fitted for value in each.values(steps)], strict=True))
        )
        return steps.query

    def copy_with_values(rows: Rows) -> Rows:
        table = add_values(rows.select([q.star()]), rows.count)
        return replace(rows, table=table, condition=None).materialized([*held, *names])

    rows = training.rows
    if rows is not training.sample and all(each.derivation.is_cheap for each in fitted):
        return replace(rows, table=add_values(rows.table, rows.count)), copy_with_values(training.sample)
    copied = copy_with_values(rows)
    if rows is training.sample:
        return copied, copied
    return copied, copied.sample(SAMPLE_ROWS, "profile").materialized([*held, *names])


def keep_derivations(fitted: Sequence[FittedDerivation], training: BaseTraining) -> list[Derivation]:
    """Return the derivations that still have a column among the features, and note those for the summary."""
    features, kept = {each.name for each in training.features}, []
    added: dict[tuple[str, bool], list[str]] = {}
    for each in fitted:
        derivation = each.derivation
        if indexes := [index for index, name in enumerate(derivation.names) if name in features]:
            kept.append(derivation)
            added.setdefault((each.why, each.is_counted), []).extend(map(derivation.source_name, indexes))
    for (why, is_counted), names in added.items():
        what = counted(len(names), "column") if is_counted else f"{listed(dict.fromkeys(names))},"
        training.notes.append(f"Added {what} {why}.")
    return kept
