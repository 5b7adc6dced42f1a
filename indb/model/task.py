"""A model's task, which determines its output columns, the strata of its splits, its metrics and its baseline."""

from indb.core.errors import UsageError
from indb.core.names import unique_names
from indb.core.rounding import round_significant
from indb.data.columns.levels import level_text, shown_levels
from indb.data.columns.target import Target
from indb.data.rows.balancing import class_rates
from indb.data.rows.rows import Rows
from indb.model.decision import DecisionRule
from indb.model.steps import ScoringSteps
from indb.sqlgen import expr as q
from indb.sqlgen.kinds import Level


def probability_columns(target: Target) -> list[str]:
    return unique_names(f"probability_{level_text(label)}".replace("\0", " ") for label in target.labels)


class Task:
    """The base class of tasks. It is itself the task of a model without a target, which gives each row one number."""

    name = "unsupervised"
    target: Target | None = None
    strata: Target | None = None
    """The target whose classes every split keeps in proportion, if any."""
    positive: Level | None = None
    measures: tuple[str, ...] = ()
    """The metrics that can rank its models. The first is the default."""
    leading_column = "prediction"
    """The output column to sort predictions by."""
    scores_rows = True
    """Whether its models score rows, and so have a scoring function."""

    def __str__(self) -> str:
        return self.name

    @property
    def aim(self) -> str:
        return f"predicting {self.target.name}" if self.target else "without a target"

    def outputs(
        self, steps: ScoringSteps, values: list[q.Expr], rule: DecisionRule
    ) -> tuple[dict[str, q.Expr], q.Expr]:
        """Return the output columns, and the index of the class or cluster that reasons explain."""
        return {"prediction": values[0]}, q.literal(0)

    def baseline(self, rows: Rows) -> list[float]:
        """Return what a model without features would predict. It is rounded, because the order of a sum varies."""
        return []


class Regression(Task):
    name = "regression"
    target: Target
    measures = ("rmse", "mae", "r2")

    def __init__(self, target: Target) -> None:
        self.target = target

    def baseline(self, rows: Rows) -> list[float]:
        weight = rows.weight or q.literal(1.0)
        sums = [q.sum_of(q.mul(weight, self.target.value(rows.dialect))), q.sum_of(weight)]
        [(total, size)] = rows.engine.rows(rows.select(sums))
        return [round_significant(total / size, 13)]


class Classification(Task):
    name = "classification"
    target: Target

    def __init__(self, target: Target) -> None:
        self.target = self.strata = target
        self.positive = target.labels[target.positive]
        self.leading_column = probability_columns(target)[target.positive]
        self.measures = (
            *(("auc", "accuracy") if target.classes == 2 else ("accuracy", "auc")),
            "balanced_accuracy", "f1", "macro_f1", "kappa", "mcc", "average_precision", "log_loss", "brier", "cost",
        )  # fmt: skip

    def __str__(self) -> str:
        positive = shown_levels(self.target.labels)[self.target.positive]
        return f"{self.name}, {self.target.classes} classes, positive {positive}"

    def outputs(
        self, steps: ScoringSteps, values: list[q.Expr], rule: DecisionRule
    ) -> tuple[dict[str, q.Expr], q.Expr]:
        [chosen] = steps.add([rule.choose(steps, values)], name="class")
        label, probability = self.target.label(steps.dialect, chosen), q.switch(chosen, enumerate(values))
        by_class = dict(zip(probability_columns(self.target), values, strict=True))
        return {"prediction": label, "probability": probability, **by_class}, chosen

    def baseline(self, rows: Rows) -> list[float]:
        return [round_significant(rate, 12) for rate in class_rates(rows, self.target)]


class Clustering(Task):
    """Assigning rows to clusters. The predictor gives the cluster's index, and users see that plus 1."""

    name = "clustering"
    leading_column = "distance"

    def __init__(self, clusters: int) -> None:
        self.clusters = clusters

    def index_of(self, cluster: Level) -> int:
        numbers = [str(index + 1) for index in range(self.clusters)]
        if str(cluster) not in numbers:
            raise UsageError(f'There is no cluster "{cluster}".', f"Give a number from 1 to {self.clusters}.")
        return numbers.index(str(cluster))

    @property
    def aim(self) -> str:
        return "grouping similar rows"

    def outputs(
        self, steps: ScoringSteps, values: list[q.Expr], rule: DecisionRule
    ) -> tuple[dict[str, q.Expr], q.Expr]:
        [chosen] = steps.add([q.cast(values[0], "INTEGER")], name="cluster")
        return {"prediction": q.cast(q.add(chosen, 1), "INTEGER")}, chosen


def task_of(target: Target | None) -> Task:
    """Return the task for a target. A predictor without a target may override its `task` instead."""
    if target is None:
        return Task()
    return Classification(target) if target.task == "classification" else Regression(target)
