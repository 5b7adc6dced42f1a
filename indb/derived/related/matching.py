"""How many of the rows to score find a match in each related table, compared with the training rows."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass

from indb.core.errors import DataError
from indb.derived.related.definition import Route
from indb.derived.related.derivation import Match, RelatedColumns
from indb.engines.base import Engine
from indb.model import inputs
from indb.model.inputs import InputWarning
from indb.model.predictor import BasePredictor
from indb.model.steps import ScoringSteps
from indb.sqlgen import expr as q


class MatchWarning(InputWarning):
    """A warning that far fewer rows find a match than in training. Its `column` names the related table, and its
    shares are those of the rows without a match."""

    def __str__(self) -> str:
        return (
            f"Only {1 - self.share:.0%} of the rows found a match in {self.column}, "
            f"against {1 - self.training_share:.0%} when {self.model} was trained."
        )


@dataclass(frozen=True)
class _MatchCount:
    trained: Match
    rows: int
    matched: int
    features: list[str]
    """The features that are computed along this route."""


def check_matches(
    engine: Engine,
    sample: q.Source,
    predictor: BasePredictor,
    derivation: RelatedColumns,
    routes: Mapping[str, Route],
    model: str,
    trained_rows: int,
    allow_unusable: bool,
) -> tuple[list[InputWarning], list[str]]:
    """Return warnings of the tables in which far fewer rows find a match, and a note of all the shares.

    `routes` has the route of each feature that the scores depend on. Raise a DataError if hardly any row finds
    a match in a table that matters, as for an unusable column.
    """
    counts = {
        each.trained.label: each for each in _count_matches(engine, sample, derivation, routes) if each.rows
    }
    warnings: list[InputWarning] = []
    for label, each in counts.items():
        unmatched, usual = 1 - each.matched / each.rows, 1 - each.trained.share
        if inputs.is_far_above(unmatched, usual, each.rows, trained_rows):
            unusable = inputs.is_unusable(each.matched, each.rows * each.trained.share)
            warnings.append(MatchWarning(model, label, "missing", unmatched, usual, unusable))
    if (lost := [each for each in warnings if each.unusable]) and not allow_unusable:
        importance = predictor.importance()
        at_stake = sum(importance.get(name, 0.0) for each in lost for name in counts[each.column].features)
        if not importance or at_stake >= inputs.MIN_IMPORTANCE_TO_REFUSE:
            raise DataError(
                " ".join([f"{model} depends on related rows that it cannot find here.", *map(str, lost)]),
                "Check that the keys are spelled alike, that each row has its time, and that the related table has the "
                "earlier rows. "
                "Name another with --related, or add --allow-unusable to go on.",
            )
    shares = ", ".join(
        f"{each.matched / each.rows:.1%} in {label} ({each.trained.share:.1%} in training)"
        for label, each in counts.items()
    )
    is_sample = any(each.rows == inputs.SAMPLE_ROWS for each in counts.values())
    rows = f"a sample of {inputs.SAMPLE_ROWS:,} rows" if is_sample else "these rows"
    return warnings, [f"Share of {rows} that found a match: {shares}."] if counts else []


def _count_matches(
    engine: Engine, sample: q.Source, derivation: RelatedColumns, routes: Mapping[str, Route]
) -> Iterator[_MatchCount]:
    matches = [each for each in derivation.matches if each.route in routes.values()]
    steps = ScoringSteps(sample, engine.dialect)
    found = derivation.finds_match(steps, [each.route for each in matches])
    [(rows, *matched)] = engine.rows(
        q.select([q.count(), *(q.count(q.when(each, 1)) for each in found)], steps.query)
    )
    for match, count in zip(matches, matched, strict=True):
        yield _MatchCount(
            match, rows, count, [name for name, route in routes.items() if route == match.route]
        )
