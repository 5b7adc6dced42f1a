"""A regression's design matrix, and whether SQL or batches make the passes over it."""

from collections.abc import Mapping
from dataclasses import dataclass
from itertools import chain

import numpy as np

from indb.core.arrays import Flags, Floats
from indb.core.errors import DataError, UsageError, suggestion
from indb.data.encoding import Encoding
from indb.data.encoding_batches import EncodedRows
from indb.data.encoding_choice import learn_encoding, with_products
from indb.data.training import Training
from indb.learners.linear.options import RegressionOptions, min_value
from indb.learners.linear.predictor import FamilyName, GlmPredictor
from indb.learners.linear.sql_passes import SqlPasses
from indb.methods.linear.batch_passes import MAX_HESSIAN_VALUES, BatchPasses
from indb.methods.linear.families import Family, Loss
from indb.methods.linear.newton import Objective, Passes
from indb.methods.linear.scoring import output_labels
from indb.sqlgen.expr import Expr

MAX_UNPENALISED = int(MAX_HESSIAN_VALUES**0.5)
SQL_LIMITS_ONE_PASS = (48, 12)
SQL_LIMITS_MANY_PASSES = (24, 4)
"""SQL aggregates are used up to this many dense terms and categories. Their cost grows with the square of each, and
then overtakes that of fetching batches."""


@dataclass(frozen=True)
class Design:
    training: Training
    encoding: Encoding
    options: RegressionOptions
    penalty: float
    outputs: int
    logs_target: bool

    def encoded(self, extras: Mapping[str, Expr], may_round: bool) -> EncodedRows:
        training = self.training
        return EncodedRows(
            training.rows, self.encoding, training.features, extras, self.options.batch_size, may_round
        )

    def passes(self, encoded: EncodedRows, loss: Loss, once: bool) -> Passes:
        encoding = self.encoding
        terms, categories = SQL_LIMITS_ONE_PASS if once else SQL_LIMITS_MANY_PASSES
        narrow = len(encoding.dense_terms) <= terms and len(encoding.categories) <= categories
        suits_sql = narrow and encoding.width <= MAX_UNPENALISED and (once or not encoded.is_small)
        if suits_sql and isinstance(loss, Family):
            return SqlPasses(encoded, encoded.query if once else encoded.table, loss)
        needs_hessian = not self.penalty or self.options.l1 > 0
        return BatchPasses(encoded, loss, encoded.rows.count, self.training.engine.progress, needs_hessian)

    def objective(self, passes: Passes, free: Flags | None = None, penalty: float | None = None) -> Objective:
        penalties = np.full(self.encoding.width, self.penalty if penalty is None else penalty)
        penalties[0] = 0
        return Objective(passes, penalties, self.free() if free is None else free)

    def free(self) -> Flags:
        """Return which weights may move, (outputs, terms). Without a penalty, reference levels and the first class may
        not."""
        free = np.ones((self.outputs, self.encoding.width), dtype=bool)
        if not self.penalty:
            free[:, [span.start for span in self.encoding.spans()]] = False
        if self.outputs > 1:
            free[0, : 1 if self.penalty else None] = False
        return free

    def zeros(self) -> Floats:
        return np.zeros((self.outputs, self.encoding.width))

    def predictor(self, family: FamilyName, weights: Floats) -> GlmPredictor:
        return GlmPredictor(
            target=self.training.target,
            features=self.training.features,
            family=family,
            encoding=self.encoding,
            weights=weights.tolist(),
            penalty=self.penalty,
            l1=self.options.l1,
        )


def make_design(
    training: Training, options: RegressionOptions, penalty: float, may_log_target: bool = False
) -> Design:
    """Learn the encoding and settle the penalty. `penalty` is the algorithm's default."""
    logged, logs_target = _resolve_log_option(training, options.log, may_log_target)
    encoding = learn_encoding(training, "robust" if options.is_robust else "standard", logged, straight=True)
    encoding = with_products(encoding, training, options.degree, options.interactions)
    outputs = len(output_labels(training.target))
    terms = encoding.width - len(encoding.categories)
    too_large = encoding.width * outputs > MAX_UNPENALISED
    if options.penalty is not None:
        penalty = options.penalty
    elif options.l1:
        penalty = 1.0  # until the fit has chosen one
    elif not penalty and (too_large or terms > training.rows.count):
        penalty = 1.0
        reason = "too many to estimate freely" if too_large else "more than the rows can determine"
        training.notes.append(f"There are {terms:,} terms, {reason}, so a ridge penalty of 1 was used.")
    if too_large and (options.l1 or not penalty):
        raise DataError(
            f"A fit {'with --l1' if options.l1 else 'without a penalty'} takes at most {MAX_UNPENALISED:,} "
            f"weights, and this one has {encoding.width * outputs:,}.",
            f"{'Drop --l1' if options.l1 else 'Give a --penalty above 0'}, or choose fewer columns.",
        )
    return Design(training, encoding, options, penalty, outputs, logs_target)


def _resolve_log_option(training: Training, names: list[str], may_log_target: bool) -> tuple[set[int], bool]:
    """Return the indexes of the features that --log names, and whether it names the target."""
    target, dialect = training.target, training.dialect
    values = {each.name: each.number(dialect) for each in training.features if each.role == "number"}
    if may_log_target:
        values[target.name] = target.value(dialect)
    known = {name.casefold(): name for name in values}
    chosen = set()
    parts = chain.from_iterable([each] if each.casefold() in known else each.split(",") for each in names)
    for part in parts:
        name = part if part in values else known.get(part.strip().casefold())
        if name is None:
            cause = f'--log cannot take "{part}", which is not a number that the model learns from.'
            raise UsageError(cause, suggestion(part, values, "choices") if values else "Drop --log.")
        if (smallest := min_value(training.all_rows, values[name])) <= 0:
            raise DataError(
                f'"{name}" holds {smallest:g}, which has no logarithm.',
                "Take it out of --log, shift it in a view, or leave such rows out with --where.",
            )
        chosen.add(name)
    indexes = {index for index, each in enumerate(training.features) if each.name in chosen}
    return indexes, target.name in chosen
