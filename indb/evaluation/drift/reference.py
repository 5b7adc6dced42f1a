"""What a fit remembers for drift checks, besides the distribution that each of its features has."""

from msgspec import Struct

from indb.data.columns.distribution import distribution
from indb.data.columns.feature import Feature
from indb.data.columns.spread import spreads
from indb.data.columns.values import finite_value
from indb.data.rows.rows import Rows
from indb.evaluation.scored import score_name, scored_table
from indb.model.predictor import BasePredictor
from indb.sqlgen import expr as q

SAMPLE_ROWS = 2_000


class Reference(Struct, omit_defaults=True):
    score: Feature
    """The distribution of the model's leading output, under its name in a table of scored rows."""
    rows: int
    is_held_out: bool
    columns: list[Feature] = []
    """Where the training rows were resampled: the features as they were before that."""


def reference_of(predictor: BasePredictor, rows: Rows, held_out: q.Source | None = None) -> Reference:
    """A model is surer of its own training rows than of any others, so `held_out`, the scores of test `rows`,
    are the fairer guide. Without them a sample of the rows is scored."""
    engine, name = rows.engine, score_name(predictor)
    rows = rows.sample(SAMPLE_ROWS, "scores") if held_out is None else rows
    with engine.scratch():
        source = held_out or scored_table(predictor, rows, has_target=False)
        [spread] = spreads(engine, source, [finite_value(engine.dialect, name, "real")], 0)
    known = distribution(spread, "real") if spread.present else None
    return Reference(
        Feature(name, "DOUBLE", "real", "number", distribution=known), rows.count, held_out is not None
    )
