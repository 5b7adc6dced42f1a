"""Everything that is learned from one set of training rows. Each fold repeats all of it."""

from dataclasses import dataclass

from indb.algorithms import Algorithm
from indb.errors import DataError, listed
from indb.features.profile import SAMPLE_ROWS, Profile, profile
from indb.features.rows import Rows
from indb.features.selection import Selection
from indb.features.training import Training
from indb.options import Options
from indb.scoring.scorer import Scorer
from indb.trees.relevance import likely_leaks, most_relevant


@dataclass(frozen=True)
class Learned:
    scorer: Scorer
    profile: Profile
    notes: list[str]
    leaks: list[str]


@dataclass(frozen=True)
class Recipe:
    selection: Selection
    algorithm: Algorithm
    settings: Options
    top_features: int | None = None

    def learn(self, rows: Rows, find_leaks: bool = False) -> Learned:
        with rows.engine.scratch():
            training, profiled = prepare(self.selection, rows)
            leaks = likely_leaks(training) if find_leaks else []
            if self.top_features is not None:
                training, dropped = most_relevant(training, self.top_features)
                profiled.left_out += dropped
            predictor = self.algorithm.fit(training, self.settings)
        return Learned(Scorer(predictor), profiled, training.notes, leaks)


def prepare(selection: Selection, rows: Rows) -> tuple[Training, Profile]:
    """Profile these training rows. Call it inside a `scratch`."""
    rows.engine.progress("Profiling the columns")
    columns = [selection.target.name, *(candidate.column.name for candidate in selection.candidates)]
    sample = rows.sample(SAMPLE_ROWS, "profile").stored(columns)
    if rows.count <= SAMPLE_ROWS:
        rows = sample
    profiled = profile(rows, sample, selection.candidates)
    if not profiled.features:
        reasons = [f"{column.name} ({column.reason})" for column in selection.left_out + profiled.left_out]
        raise DataError(
            f"{selection.relation.label} has no column to learn from"
            + (f": {listed(reasons)}." if reasons else "."),
            "Add columns that describe each row, or insist on some with --features.",
        )
    return Training(rows, sample, selection.target, profiled.features, profiled.spreads), profiled
