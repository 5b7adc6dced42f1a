"""What a fit's summary would say of related tables, for the commands that keep no model."""

from collections.abc import Sequence

from indb.data.training import Training
from indb.derived.options import DeriveSettings
from indb.derived.step import FittedDerivation
from indb.evaluation.summaries.describe import leak_lines
from indb.methods.relevance.leaks import likely_leaks
from indb.model.derivation import DerivedColumns
from indb.training.learning import Recipe, prepare

SAMPLE_ROWS = 20_000


def leak_warnings(training: Training, fitted: Sequence[FittedDerivation]) -> list[str]:
    names = DerivedColumns([each.derivation for each in fitted]).likely_leaks(likely_leaks(training))
    return leak_lines(names, training.target.name)


def related_findings(recipe: Recipe) -> tuple[list[str], list[str]]:
    """Return warnings of likely leaks, and notes such as the share of the rows that found a match.

    They come from a sample of all the rows, and change nothing that the folds learn.
    """
    if not recipe.links.keys:
        return [], []
    rows, settings = recipe.selection.rows, DeriveSettings("rank", links=recipe.links)
    with rows.engine.scratch():
        training, _, fitted = prepare(recipe.selection, rows.sample(SAMPLE_ROWS, "findings"), settings)
        return leak_warnings(training, fitted), training.notes
