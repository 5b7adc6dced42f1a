"""A fitted model, and its stored form."""

import shlex
from functools import cached_property
from typing import TYPE_CHECKING, Any

from msgspec import Struct

from indb.catalog.format import FORMAT
from indb.catalog.schema import COPIES_TABLE
from indb.core.errors import UsageError
from indb.core.frames import ColumnLists
from indb.core.sections import Displayed, Section, counted
from indb.data.columns.feature import LeftOut, left_out_line
from indb.data.columns.target import Target
from indb.data.rows.periods import TrainingPeriods
from indb.engines.reading import Reading
from indb.engines.user_sql import FRAME_LABEL, QUERY_LABEL
from indb.evaluation.drift.reference import DriftReference
from indb.evaluation.results import POSSIBLY_TRAINED_ON, Evaluation, TuningTrial
from indb.evaluation.segments.describe import segment_sections
from indb.evaluation.summaries import describe
from indb.model.exhibits import MainTable, find_exhibit
from indb.model.predictor import BasePredictor, Predictor
from indb.training.overlap import RowHashes
from indb.training.protection import PROTECTED, Protection

if TYPE_CHECKING:
    from indb.catalog.frames import FrameScorer

COLUMNS_NAMED = 6
LEFT_OUT_NAMED_IN_FULL = 50
NO_TEST = (
    "These figures are not a test, because the model may have trained on these rows. If it did not, import it with "
    "--unseen, and monitor will watch for a fall from them."
)


class Origin(Struct):
    """Where a model of another library came from. Its `source` and `trained_rows` are those of its reference table."""

    kind: str
    """What it is, such as "LightGBM model"."""
    file: str | None
    """The name of its file, or None for a fitted object."""
    sha256: str | None
    is_unseen: bool
    """Whether the user said that the model did not train on the reference rows."""

    def __str__(self) -> str:
        return f"the {self.kind} in {self.file}" if self.file else f"a fitted {self.kind}"


class Model(Displayed, kw_only=True, dict=True):
    """One version of a fitted model: its predictor, how it was trained, and how good it was estimated to be."""

    format: int = FORMAT
    name: str
    version: int
    algorithm: str
    source: str
    source_identity: str
    options: dict[str, Any]
    """The options that the user gave."""
    trained_rows: int
    skipped_rows: dict[str, int]
    left_out: list[LeftOut]
    likely_leaks: list[str]
    notes: list[str]
    estimate: Evaluation | None
    trials: list[TuningTrial] = []
    periods: TrainingPeriods | None = None
    drift_reference: DriftReference | None = None
    marks: RowHashes | None = None
    reading: Reading | None = None
    class_rows: list[int] = []
    """The row count of each class. It is stored only if weights hide it in the predictor's baseline."""
    row_warnings: list[str] = []
    """Faults of the training rows that are serious enough to be printed first."""
    origin: Origin | None = None
    protection: Protection | None = None
    predictor: BasePredictor

    # These four are not stored. The command that stores the model sets them, and prints them once.
    release = list[str]()
    """The lines that say whether this version went live."""
    is_challenger = False
    suggestion = list[Section]()
    """The command that would use the foreign keys of its table."""
    new_notes = list[str]()
    """What `decide` changed. Its summary has only these and the quality, as the rest is the earlier version's."""

    def __post_init__(self) -> None:
        defined = {name for each in self.predictor.derivations for name in each.names}
        for member in self.predictor.members():
            if any(each.is_derived != (each.name in defined) for each in member.features):
                raise ValueError("the derived columns do not match their definitions")
            classes = member.target.classes if member.target else 0
            member.rule.check(classes)
            if member.errors:
                member.errors.check(member.features)
            if len(member.baseline) not in (0, classes or 1):
                raise ValueError("the baseline does not fit the classes")

    def __repr__(self) -> str:
        subject = f"{self.algorithm} for {self.target_name}" if self.target_name else self.algorithm
        return f"<Model {self.reference}: {subject}, {self.predictor.size()}>"

    @property
    def reference(self) -> str:
        """The name and the version.

        >>> db.model("risk").reference
        'risk@1'
        """
        return f"{self.name}@{self.version}"

    @property
    def supervised(self) -> Predictor:
        """The predictor, for a command that needs a target. A model without a target raises an error."""
        if not isinstance(self.predictor, Predictor):
            cause = f"{self.name} has no target, so there is nothing to measure it against."
            raise UsageError(cause, "Use indb show or indb predict.")
        return self.predictor

    @property
    def target(self) -> Target:
        return self.supervised.target

    @property
    def target_name(self) -> str | None:
        return self.predictor.target.name if self.predictor.target else None

    @property
    def time_by(self) -> str | None:
        """The column that --time-by or --as-of named. The copy of a model that every role may read has no periods."""
        named: str | None = self.options.get("time_by") or self.options.get("as_of")
        return self.periods.column if self.periods else named

    @property
    def protected_columns(self) -> list[str]:
        if self.protection:
            return self.protection.columns
        return [each.name for each in self.left_out if each.reason == PROTECTED]

    @property
    def segment_columns(self) -> list[str]:
        """The helper columns in which its test rows carry their protected segments."""
        return self.protection.plan.carried_names if self.protection and self.protection.plan else []

    @property
    def joins(self) -> list[str]:
        """The fit's --join options."""
        given = self.options.get("join", [])
        return [str(each) for each in given] if isinstance(given, list) else [str(given)]

    @property
    def is_estimate_a_test(self) -> bool:
        """False for an imported model that may have trained on the rows that its figures come from."""
        return self.estimate is None or self.estimate.method != POSSIBLY_TRAINED_ON

    @property
    def metrics(self) -> dict[str, float | None]:
        """The estimated quality, by the name of each measure. It is empty if nothing was held out.

        >>> db.model("risk").metrics["auc"] > 0.8
        True
        """
        return self.estimate.metrics if self.estimate else {}

    @property
    def warnings(self) -> list[str]:
        """The reasons why the model or its figures should not be trusted.

        >>> db.model("risk").warnings
        []
        """
        return self.row_warnings + self.verdict_lines() + self.leak_lines()

    def verdict_lines(self) -> list[str]:
        return describe.verdict_lines(self.estimate) + self.predictor.verdict_lines()

    def leak_lines(self) -> list[str]:
        return describe.leak_lines(self.likely_leaks, self.target.name) if self.likely_leaks else []

    def document(self) -> dict[str, Any]:
        """Return what `--json` prints: all but the learned parameters, which may hold copies of rows."""
        hidden = (
            "predictor",
            "drift_reference",
            "marks",
            "reading",
            "class_rows",
            "row_warnings",
            "protection",
        )
        fields = {name: getattr(self, name) for name in self.__struct_fields__ if name not in hidden}
        task = self.predictor.task
        return {
            "warnings": self.warnings,
            "release": self.release,
            **fields,
            "target": self.target_name,
            "task": task.name,
            "classes": task.target.labels if task.target else [],
            "positive": task.positive,
            "features": {feature.name: feature.role for feature in self.predictor.features},
            "protected": self.protected_columns,
            "stand_ins": self.protection.stand_ins if self.protection else [],
            "rule": self.predictor.rule,
            "size": self.predictor.size(),
            "importance": self.ranked_importance(),
            "metrics": self.metrics,
        }

    def ranked_importance(self) -> dict[str, float]:
        """Return each column's share of the model's importance, the largest first.

        >>> next(iter(db.model("loans_cart").ranked_importance()))
        'credit_score'
        """
        shares = self.predictor.derived.rolled_up(self.predictor.importance(), sum)
        return dict(sorted(shares.items(), key=lambda item: -item[1]))

    def predict(self, frame: Any, **options: Any) -> Any:
        """Score a pandas or polars frame, an Arrow table or a DuckDB relation, without a database.

        The predictions come back as the same kind of frame, in the same order. The options are `reasons`, `reasons_for`,
        `explain`, `interval`, `allow_unusable`, and `related`, which has a frame for each related table.

        >>> applications = db.sql("SELECT * FROM loans LIMIT 3").to_pandas()
        >>> list(db.model("risk").predict(applications).columns)
        ['prediction', 'probability', 'probability_0', 'probability_1']
        """
        return self.frame_scorer.predict(frame, options)

    @cached_property
    def frame_scorer(self) -> "FrameScorer":
        """What this model keeps between calls of `predict`. It is neither stored nor copied."""
        from indb.catalog.frames import FrameScorer
        from indb.catalog.scoring_plans import Trained

        return FrameScorer(
            self.predictor, Trained(self.reference, self.trained_rows, self.time_by), self.joins
        )

    def main_table(self) -> ColumnLists:
        if table := find_exhibit(MainTable, self.predictor.exhibits()):
            return table.columns
        ranked = self.ranked_importance()
        return {"column": list(ranked), "importance": list(ranked.values())}

    def sections(self, brief: bool = True) -> list[Section]:
        first = [*self.row_warnings, *self.verdict_lines(), *self.release, *self.leak_lines()]
        sections = [Section(lines=first)] if first else []
        if brief and self.new_notes:
            rule = describe.rule_lines(self.predictor.rule, self.target)
            unsaid = [each for each in rule if not any(line.endswith(each) for line in first)]
            sections.append(Section(lines=[*self.new_notes, *unsaid]))
            return [*sections, *self.quality_sections(brief), *self.protection_sections(brief)]
        sections += [Section(lines=self.choices(brief)), *self.predictor.describe(brief)]
        sections += self.predictor.derived.describe(brief)
        shares = [f"{name} {share:.0%}" for name, share in self.ranked_importance().items() if share >= 0.005]
        if shares and self.predictor.summarises_importance:
            named = shares[:COLUMNS_NAMED] if brief else shares
            sections.append(Section("Columns that matter", [", ".join(named)]))
        if self.trials and not brief:
            sections.append(describe.trials_section(self.trials))
        sections += [*self.quality_sections(brief), *self.protection_sections(brief), *self.suggestion]
        if brief and self.predictor.task.scores_rows and not self.verdict_lines():
            name = shlex.quote(self.reference if self.is_challenger else self.name)
            table = "TABLE" if self.source in (QUERY_LABEL, FRAME_LABEL) else shlex.quote(self.source)
            sections.append(Section(lines=[f"Next: indb predict {name} --table {table}"]))
        return sections

    def quality_sections(self, brief: bool) -> list[Section]:
        if self.estimate is None:
            return []
        with_gini = self.predictor.point_scale() is not None
        sections = (
            describe.brief_sections(self.estimate, with_gini)
            if brief
            else describe.full_sections(self.estimate)
        )
        sections += [] if self.is_estimate_a_test else [Section(lines=[NO_TEST])]
        return [*sections, Section(lines=hint)] if (hint := self.rare_class_lines()) else sections

    def protection_sections(self, brief: bool) -> list[Section]:
        measured = segment_sections(self.estimate.segments, brief) if self.estimate else []
        return measured + (self.protection.sections(self.predictor) if self.protection else [])

    def rare_class_lines(self) -> list[str]:
        """Return advice about a rare class, unless the user has chosen a decision rule."""
        is_default = not describe.rule_lines(self.predictor.rule, self.predictor.target)
        return describe.rare_class_lines(self.estimate) if self.estimate and is_default else []

    def choices(self, brief: bool) -> list[str]:
        task = self.predictor.task
        features = self.predictor.features
        added = sum(each.is_derived for each in features)
        rows, columns = counted(self.trained_rows, "row"), counted(len(features), "column")
        size = f"{rows} and {columns} of {self.source}"
        if added:
            own = f"{len(features) - added:,} of its own and {added:,}" if added < len(features) else "all"
            size = f"{rows} of {self.source}, with {columns}: {own} derived by indb"
        title = f"{self.reference}: {self.algorithm} {task.aim} ({task})"
        made = f"Imported from {self.origin}. Its reference is" if self.origin else "Trained on"
        lines = [title, f"{made} {size}."]
        lines += [str(self.periods)] if self.periods else []
        lines += describe.skipped_lines(self.skipped_rows)
        if self.left_out:
            lines.append(left_out_line(self.left_out, COLUMNS_NAMED if brief else LEFT_OUT_NAMED_IN_FULL))
        if self.predictor.holds_rows():
            table = f"{COPIES_TABLE}_{self.reference}"
            lines.append(f'The model holds copies of training rows, in the catalog table "{table}".')
        return lines + describe.rule_lines(self.predictor.rule, task.target) + self.notes
