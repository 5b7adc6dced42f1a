"""The recipe for a model without a target. The pipeline uses it just as it uses a `Recipe`."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from typing import Any

from indb.core.options import Options
from indb.data.columns.feature import LeftOut
from indb.data.profiling.profile import Profile
from indb.data.profiling.selection import BaseSelection
from indb.data.rows.rows import Rows
from indb.data.training import BaseTraining
from indb.learners.algorithms import Algorithm
from indb.model.predictor import BasePredictor
from indb.training.learning import prepare_without_target


@dataclass(frozen=True)
class UnsupervisedRecipe:
    selection: BaseSelection
    algorithm: Algorithm
    settings: Any
    """The options that the algorithm's `fit` takes."""
    finds_flags: bool = True
    """Whether a number with only two values becomes a category, as a boolean is. Measured in standard deviations,
    a rare flag would lie far out, and outweigh every other column."""
    narrow: Callable[[BaseTraining], tuple[BaseTraining, list[LeftOut]]] | None = None
    """A function that leaves more columns out after profiling, and says which."""

    @contextmanager
    def prepared(self, rows: Rows) -> Iterator["UnsupervisedPrepared"]:
        """Profile the rows. The work tables that fitting needs last until the end of the block."""
        selection = replace(self.selection, rows=rows)
        with rows.engine.scratch():
            training, profile = prepare_without_target(selection)
            numbers = (each.name for each in training.features if each.role == "number")
            flags = {name for name in numbers if training.spreads[name].distinct <= 2}
            if flags and self.finds_flags:
                candidates = [
                    replace(each, categorical=True) if each.column.name in flags else each
                    for each in selection.candidates
                ]
                training, profile = prepare_without_target(replace(selection, candidates=candidates))
            if self.narrow:
                training, unused = self.narrow(training)
                profile.left_out += unused
            yield UnsupervisedPrepared(self, training, profile)


@dataclass(frozen=True)
class UnsupervisedPrepared:
    recipe: UnsupervisedRecipe
    training: BaseTraining
    profile: Profile

    def fit(self, settings: Options) -> tuple[BasePredictor, list[str]]:
        """Return the fitted predictor, and the algorithm's notes."""
        return self.recipe.algorithm.fit(self.training, settings), self.training.notes
