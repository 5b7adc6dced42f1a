"""The options that `fit`, `validate` and `compare` share: what to learn, and how."""

from collections.abc import Mapping
from typing import Annotated, Any, Literal, Self

from msgspec import structs

from indb.core.errors import UsageError
from indb.core.options import Heading, Help, Option, Options, Request, declared, parse
from indb.data.loading.options import SourceOptions
from indb.data.profiling.selection import DataOptions
from indb.derived.options import DerivedOptions
from indb.derived.related.options import RelatedOptions
from indb.learners.algorithms import Algorithm, algorithm_named, algorithms_of
from indb.methods.options import LearnerOptions
from indb.training.decisions.policy import PolicyOptions

Metric = Literal[
    "auc", "accuracy", "balanced_accuracy", "f1", "macro_f1", "kappa", "mcc", "average_precision", "log_loss",
    "brier", "cost", "rmse", "mae", "r2",
]  # fmt: skip
TopFeatures = Annotated[int, Help("Keep only this many of the most relevant columns.", ge=1)]


class TuningOptions(Options, frozen=True, kw_only=True):
    top_features: TopFeatures | None = None
    tune: Annotated[bool, Help("Choose the main settings by validation inside the training rows.")] = False
    metric: Annotated[Metric | None, Help("The measure by which settings and algorithms are compared.")] = (
        None
    )


class GroupOptions(Options, frozen=True, kw_only=True):
    by: Annotated[str | None, Help("Fit one model for each value of this column.")] = None
    min_group_rows: (
        Annotated[
            int,
            Help("A group with fewer training rows uses the model of all rows; by default 30 or more.", ge=2),
        ]
        | None
    ) = None

    def __post_init__(self) -> None:
        if self.min_group_rows and not self.by:
            raise UsageError("--min-group-rows needs --by.", "Name the column that tells the groups apart.")


class SplitOptions(Options, frozen=True, kw_only=True):
    group_by: Annotated[str | None, Help("Keep rows that share this column's value on one side.")] = None
    no_entities: Annotated[bool, Help("Split rows one by one, even if they seem to belong to entities.")] = (
        False
    )
    time_by: Annotated[str | None, Help("Test on the latest rows by this column.")] = None


class TrainingRequest(Request, frozen=True, kw_only=True):
    data: Annotated[DataOptions, Heading("Rows and columns")]
    links: Annotated[RelatedOptions, Heading("Related tables")]
    split: Annotated[SplitOptions, Heading("Splitting into training and test rows")]
    groups: Annotated[GroupOptions, Heading("One model for each group")]
    derived: Annotated[DerivedOptions, Heading("Derived columns")]
    tuning: Annotated[TuningOptions, Heading("Tuning")]
    policy: Annotated[PolicyOptions, Heading("Rare classes and costs")]
    source: Annotated[SourceOptions, Heading("Reading a file")]
    protected: Annotated[
        list[str], Help("Keep these columns out of the model. A fit measures each of their segments.")
    ] = []
    settings: dict[str, LearnerOptions] = {}
    """The parsed options of each algorithm that may be fitted, by its name."""

    @classmethod
    def options(cls) -> list[Option]:
        """Return the shared options, and each algorithm's own with its name as their heading."""
        algorithms = algorithms_of("fit")
        own = [option for name, each in algorithms.items() for option in declared(each.options, name)]
        return declared(cls) + own

    @classmethod
    def of(cls, keywords: Mapping[str, Any]) -> Self:
        request = super().of(keywords)
        return structs.replace(request, settings=request._parsed_settings())

    @property
    def time_by(self) -> str | None:
        """The column by which the latest rows are the test rows. It is --as-of, unless another split was chosen."""
        return self.split.time_by or (None if self.split.group_by else self.links.as_of)

    def named_algorithms(self) -> list[Algorithm]:
        """Return the algorithms that the user named. If there are none, every algorithm that does the task is fitted."""
        raise NotImplementedError

    def _parsed_settings(self) -> dict[str, LearnerOptions]:
        """Give each algorithm those of the user's options that it has."""
        algorithms = self.named_algorithms() or algorithms_of("fit").values()
        return {each.name: parse(each.options, self.given) for each in algorithms}


class AlgorithmRequest(TrainingRequest, frozen=True, kw_only=True):
    """A request to train a single algorithm."""

    algorithm: Annotated[str, Help(f"One of {', '.join(algorithms_of('fit'))}.")] = "cart"

    def __post_init__(self) -> None:
        if self.tuning.metric and not self.tuning.tune:
            raise UsageError("--metric says what --tune goes by.", "Add --tune, or drop --metric.")

    def named_algorithms(self) -> list[Algorithm]:
        return [algorithm_named(self.algorithm)]

    def _parsed_settings(self) -> dict[str, LearnerOptions]:
        return {self.algorithm: algorithm_named(self.algorithm).settings(self.given)}
