"""The inputs of the report for one model."""

from dataclasses import dataclass, field
from datetime import datetime

from indb.catalog.history import Event
from indb.catalog.model import Model
from indb.core.sections import Section
from indb.evaluation.drift.results import DriftFindings
from indb.evaluation.results import Breakdown, Evaluation
from indb.evaluation.summaries import describe
from indb.evaluation.summaries.dependence import Dependence


@dataclass
class ReportEntry:
    model: Model
    evaluation: Evaluation | None
    stored_at: datetime
    standing: str
    """A sentence that says whether this version is the live one."""
    table: str | None = None
    """The table that the model was measured on, if that was not its holdout."""
    warning: str | None = None
    rows: Section | None = None
    """The copies of training rows that the model holds, if they may be shown."""
    dependence: list[Dependence] = field(default_factory=list)
    dependence_note: str = ""
    """A sentence that says which rows the partial dependence is of, or why there is none."""
    drift: DriftFindings | None = None
    last_check: str = ""
    stored_breakdowns: list[tuple[Breakdown, str]] = field(default_factory=list)
    """What `evaluate --by` found, each with a phrase for the rows that it measured."""
    history: list[Event] = field(default_factory=list)
    """All that was done with the model's name."""

    def warnings(self) -> list[str]:
        verdict = describe.verdict_lines(self.evaluation, self.model.reference)
        verdict += self.model.predictor.verdict_lines()
        return [*filter(None, [self.warning]), *verdict, *self.model.leak_lines()]
