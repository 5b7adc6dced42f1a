"""What the user says about rare classes and the cost of errors, checked against the target's classes."""

from dataclasses import dataclass, field
from typing import Annotated, Literal

from indb.core.errors import UsageError
from indb.core.options import Help, Options, flag
from indb.data.columns.target import Target
from indb.engines.relation import Relation
from indb.training.decisions.costs import Costs, costs_for
from indb.training.decisions.per_class import MAX_FACTOR, PerClass, as_number, numbers_by_class

Ratio = Annotated[
    float, Help("The rarest class's size over the commonest's, after resampling (1).", gt=0, le=1)
]


CostsOption = Annotated[
    PerClass, Help("An error's cost, as ACTUAL=10, ACTUAL:PREDICTED=10 or ACTUAL=0.6*amount. Others cost 1.")
]
PriorsOption = Annotated[PerClass, Help("A class's rate in the population, as yes=0.02.")]
ThresholdOption = Annotated[
    str | float | None,
    Help("The positive class's cutoff: a probability, f1, cost, recall=X, precision=X or points=X."),
]


class PolicyOptions(Options, frozen=True, kw_only=True):
    class_weight: Annotated[PerClass, Help("balanced, or how much a class matters, as yes=5.")] = []
    resample: Annotated[
        Literal["under", "over"] | None,
        Help("Even out the training rows, by sampling common classes (under) or repeating rare ones (over)."),
    ] = None
    resample_ratio: Ratio | None = None
    priors: PriorsOption = []
    costs: CostsOption = []
    threshold: ThresholdOption = None


@dataclass(frozen=True)
class Goal:
    """What a threshold is chosen for on validation rows: the best F1, the least cost, or a minimum recall or precision."""

    measure: str
    minimum: float | None = None

    def __str__(self) -> str:
        if self.minimum is None:
            return "the best F1" if self.measure == "f1" else "the least cost"
        return f"{self.measure} {self.minimum:g}"


@dataclass(frozen=True)
class Points:
    """A scorecard's cutoff. A row with fewer points is flagged."""

    cutoff: float


@dataclass(frozen=True)
class Policy:
    """The parsed `PolicyOptions`. Its lists and keys go by the index of the class."""

    balanced: bool = False
    class_weights: list[float] = field(default_factory=list)
    resample: str | None = None
    resample_ratio: float = 1.0
    priors: dict[int, float] = field(default_factory=dict)
    costs: Costs = field(default_factory=Costs)
    threshold: float | Goal | Points | None = None


def policy_for(options: PolicyOptions, target: Target, relation: Relation | None = None) -> Policy:
    given = [name for name in options.__struct_fields__ if getattr(options, name) not in (None, [], {})]
    if given and not target.classes:
        cause = f"{flag(given[0])} applies to classes, and {target.name} is predicted as a number."
        raise UsageError(cause, "Drop it.")
    if options.class_weight and options.costs:
        raise UsageError("--class-weight and --costs both say what an error costs.", "Choose one.")
    if options.resample_ratio and not options.resample:
        raise UsageError("--resample-ratio needs --resample.", "Add --resample under or --resample over.")
    balanced = options.class_weight == ["balanced"]
    weights = {} if balanced else numbers_by_class("class_weight", options.class_weight, target.index_of)
    if any(weight <= 0 for weight in weights.values()):
        raise UsageError("A class weight must be above 0.", "Write them as in --class-weight yes=5.")
    costs = costs_for(options.costs, target, relation)
    by_index = [weights.get(index, 1.0) for index in range(target.classes)] if weights else []
    priors, ratio = parsed_priors(options.priors, target), options.resample_ratio or 1.0
    threshold = None if options.threshold is None else parsed_threshold(options.threshold, costs)
    return Policy(balanced, by_index, options.resample, ratio, priors, costs, threshold)


def parsed_priors(given: PerClass, target: Target) -> dict[int, float]:
    priors = numbers_by_class("priors", given, target.index_of)
    total = sum(priors.values())
    adds_up = abs(total - 1) < 0.011 if len(priors) == target.classes else total < 1
    if priors and (not adds_up or min(priors.values()) <= 0):
        cause = "--priors must be above 0 and add up to 1."
        raise UsageError(cause, "Classes that are not named share what is left.")
    return priors


def parsed_threshold(given: str | float, costs: Costs) -> float | Goal | Points:
    name, _, value = str(given).lower().partition("=")
    if 0 <= as_number(given) <= 1:
        return as_number(given)
    if name in ("recall", "precision") and 0 < as_number(value) <= 1:
        return Goal(name, as_number(value))
    if name == "points" and abs(as_number(value)) <= MAX_FACTOR:
        return Points(as_number(value))
    if name == "cost" and costs.columns:
        raise UsageError("A cost that is a column gives each row its own cutoff.", "Drop --threshold cost.")
    if name == "cost" and len(costs.matrix) != 2:
        cause = "--threshold cost needs two classes and --costs."
        raise UsageError(cause, "Give --costs, as in --costs yes=10.")
    if name in ("f1", "cost") and not value:
        return Goal(name)
    cause = f"--threshold cannot be {given!r}."
    raise UsageError(
        cause, "Give a probability, f1, cost, recall=0.8, precision=0.8, or for a scorecard points=550."
    )
