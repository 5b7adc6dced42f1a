"""The options of the multilayer perceptron."""

from typing import Annotated, Any, Literal

from indb.core.errors import UsageError
from indb.core.options import Help
from indb.methods.options import LearnerOptions

ActivationName = Literal["relu", "tanh", "sigmoid"]

MAX_LAYERS = 8
MAX_UNITS = 1_000

Hidden = Annotated[
    str | int | list[int],
    Help("The units of each hidden layer, as 64,32. By default they grow with the rows."),
]
WeightDecay = Annotated[
    float, Help("How strongly weights shrink; by default less on more rows.", ge=0, le=10)
]
Epochs = Annotated[
    float, Help("The most passes over the rows; by default fewer on more rows.", gt=0, le=100_000)
]


class MlpOptions(LearnerOptions, frozen=True, kw_only=True):
    hidden: Hidden | None = None
    activation: Annotated[ActivationName, Help("The hidden units' function.")] = "relu"
    weight_decay: WeightDecay | None = None
    learning_rate: Annotated[float, Help("The size of Adam's steps.", gt=0, le=1)] = 0.01
    epochs: Epochs | None = None
    no_early_stopping: Annotated[bool, Help("Train every epoch, holding no rows back.")] = False

    def __post_init__(self) -> None:
        self.hidden_units()
        if self.learning_rate * (self.weight_decay or 0) >= 1:
            cause = "--weight-decay times --learning-rate is 1 or more, so each step would erase the weights."
            raise UsageError(cause, "Lower one of them.")

    def hidden_units(self) -> list[int] | None:
        if self.hidden is None:
            return None
        parts = self.hidden if isinstance(self.hidden, list) else str(self.hidden).split(",")
        try:
            units = [int(part) for part in parts]
        except ValueError:
            units = []
        if not 1 <= len(units) <= MAX_LAYERS or min(units) < 1 or sum(units) > MAX_UNITS:
            raise UsageError(
                f"--hidden cannot be {self.hidden!r}.",
                f"Give the units of 1 to {MAX_LAYERS} layers, as 64,32, with at most {MAX_UNITS:,} in all.",
            )
        return units

    @property
    def extrapolates(self) -> bool:
        return True

    def candidates(self, rows: int, columns: int, classifies: bool) -> list[dict[str, Any]]:
        sizes = [{"hidden": "16"}, {"hidden": "192,96"}]
        return [*sizes, {"activation": "tanh"}, {"weight_decay": 1.0}, {"learning_rate": 0.003}]

    def race_variants(self, rows: int, has_time: bool) -> list[dict[str, Any]]:
        return [{"weight_decay": 1.0}] if has_time else []
