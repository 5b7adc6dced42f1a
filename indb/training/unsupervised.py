"""The recipe for a model without a target. The pipeline uses it just as it uses a `Recipe`."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from typing import Any

from indb.core.options import Options
from indb.data.columns.feature import LeftOut
from indb.data.profiling.reprofiling import with_flags_as_categories
from indb.data.profiling.selection import BaseSelection
from indb.data.rows.rows import Rows
from indb.data.training import BaseTraining
from indb.derived.options import DeriveSettings, Links
from indb.derived.step import keep_derivations
from indb.learners.algorithms import Algorithm
from indb.model.derivation import Derivation
from indb.model.predictor import BasePredictor
from indb.training.learning import prepare_without_target


@dataclass(frozen=True)
class UnsupervisedRecipe:
    selection: BaseSelection
    algorithm: Algorithm
    settings: Any
    """The options that the algorithm's `fit` takes."""
    finds_flags: bool = True
    """Whether a number with only two values becomes a category, as a boolean is."""
    narrow: Callable[[BaseTraining], tuple[BaseTraining, list[LeftOut]]] | None = None
    """A function that leaves more columns out after profiling, and says which."""
    links: Links = field(default_factory=Links)

    @contextmanager
    def prepared(self, rows: Rows) -> Iterator["UnsupervisedPrepared"]:
        """Profile the rows. The work tables that fitting needs last until the end of the block."""
        selection = replace(self.selection, rows=rows)
        with rows.engine.scratch():
            deriving = DeriveSettings(self.algorithm.command, links=self.links)
            training, left_out, fitted = prepare_without_target(selection, deriving)
            if self.finds_flags:
                training = with_flags_as_categories(training)
            if self.narrow:
                training, unused = self.narrow(training)
                left_out += unused
            yield UnsupervisedPrepared(self, training, left_out, keep_derivations(fitted, training))


@dataclass(frozen=True)
class UnsupervisedPrepared:
    recipe: UnsupervisedRecipe
    training: BaseTraining
    left_out: list[LeftOut]
    derivations: list[Derivation]

    def fit(self, settings: Options) -> tuple[BasePredictor, list[str]]:
        """Return the fitted predictor, and the algorithm's notes."""
        predictor = self.recipe.algorithm.fit(self.training, settings)
        predictor.derivations = self.derivations
        return predictor, self.training.notes
