"""Choosing which text columns to read, and adding their scores. Only a table that has such a column imports scipy."""

import shlex
from dataclasses import replace
from functools import partial

from sqlglot import exp

from indb.core.errors import DatabaseError, DataError
from indb.data.columns.feature import Feature, LeftOut
from indb.data.profiling.profile import ALL_LEVELS_UP_TO, CONSTANT
from indb.data.profiling.selection import Candidate, named_columns
from indb.data.rows.rows import Rows
from indb.data.training import Training
from indb.derived.step import DeriveInput, FittedDerivation
from indb.model.steps import ScoringSteps
from indb.sqlgen import expr as q
from indb.sqlgen.kinds import Column, column_of_type

MAX_RARE_SHARE = 0.05
MIN_SHARE_IN_LEVELS = 0.2
"""A text that is read stays a category too, if this share of its values are common enough to be levels."""
MIN_WORDS_OF_A_NOTE = 5
"""A column that was taken for an identifier is read after all, if its values have this many words."""

ASKED_FOR = "whose words --words asked for"
NOTHING_ELSE = "as words, since no other column is of use"
HELPED = "whose words helped on validation rows. To leave them out, add --no-words"


def fit_text(given: DeriveInput) -> list[FittedDerivation]:
    """Add the scores of each text column that --words names, or whose words help to predict the target."""
    training, fitted = given.training, list[FittedDerivation]()
    assert isinstance(training, Training)
    insisted = named_columns(given.selection.relation, given.settings.options.words)
    for column in given.columns:
        text, is_insisted = given.input_feature(column), column in insisted
        if not (is_insisted or _is_worth_reading(given, column, text)):
            continue
        from indb.derived.text.scores import learn_text

        training.engine.progress(f"Learning the words of {column.name}")
        replaced = [column.name] if _is_mostly_pooled(text) else []
        others = replace(training, features=[each for each in training.features if each.name not in replaced])
        if natural := given.settings.before_resampling:
            # Words need every row, and a repeated row tells no more of them. These rows lack the derived columns.
            others = replace(
                others, rows=natural, features=[each for each in others.features if not each.is_derived]
            )
        text = Feature.unprofiled(column) if replaced else text
        # With nothing else to learn from, weak words make a weak model, and its estimate says so.
        is_last_resort = not (training.features or fitted) and column == given.columns[-1]
        entity, is_logged = given.selection.structure.entity, given.settings.predicts_logarithm
        learned = learn_text(others, text, is_insisted or is_last_resort, entity, is_logged)
        if isinstance(learned, str):
            if is_insisted:
                raise DataError(f'"{column.name}" is {learned}.', "Take it out of --words.")
            _restate_reason(given.left_out, column, f"{learned} (--words {shlex.quote(column.name)} insists)")
            continue
        derivation = learned.derivation
        columns = [
            Candidate(
                column_of_type(name, "DOUBLE"), log_odds_of=None if score.label is None else score.class_index
            )
            for name, score in zip(derivation.names, derivation.scores, strict=False)
        ]
        values = partial(_join_scores, training.rows, column, learned.training_scores, len(columns))
        why = ASKED_FOR if is_insisted else HELPED if learned.helps else NOTHING_ELSE
        fitted.append(FittedDerivation(derivation, columns, why, values, replaced))
    return fitted


def _is_mostly_pooled(text: Feature) -> bool:
    return sum(text.level_rows) < MIN_SHARE_IN_LEVELS * (sum(text.level_rows) + text.pooled_rows)


def _is_worth_reading(given: DeriveInput, column: Column, text: Feature) -> bool:
    """Whether the column has many different values of several words, which do not identify people."""
    if LeftOut(column.name, CONSTANT) in given.left_out:
        return False
    rare_rows = text.pooled_rows + text.level_rows.count(1)
    if 0 < len(text.levels) <= ALL_LEVELS_UP_TO and rare_rows <= MAX_RARE_SHARE * sum(text.level_rows):
        return False  # a few values that repeat are best learned as levels
    from indb.derived.text import screening

    values = screening.sample_of_values(given.training.sample, column)
    is_identifier = column.name in given.selection.structure.identifiers
    if not screening.has_words(values, MIN_WORDS_OF_A_NOTE if is_identifier else 2):
        return False
    if content := screening.personal_content(column.name, values):
        _restate_reason(given.left_out, column, f"it seems to hold {content}")
        return False
    try:
        given.training.dialect.word_lists()
    except DatabaseError as error:
        given.training.notes.append(f"{column.name} was not read as text. {error.cause}")
        return False
    return True


def _restate_reason(left_out: list[LeftOut], column: Column, reason: str) -> None:
    left_out[:] = [LeftOut(each.name, reason) if each.name == column.name else each for each in left_out]


def _join_scores(
    rows: Rows, column: Column, table: exp.Table, count: int, steps: ScoringSteps
) -> list[q.Expr]:
    """Return the training rows' out-of-fold scores. A row without words has none in the table, and gets NULL."""
    from indb.derived.text.reading import row_key

    [key] = steps.add([row_key(rows, column)])
    join = q.join(table, "scores", q.eq(key, q.column("key", "scores")), side="LEFT")
    return steps.add((q.column(f"score{index}", "scores") for index in range(count)), [join])
