"""The candidates (entrants) that `--algorithm auto` compares, and the budget that limits their race.

A time limit is approximate: one entrant always runs, no fit is interrupted, and reading the table and testing the
model take extra time.
"""

import time
from dataclasses import dataclass, field
from typing import Any

from indb.core.arrays import Floats
from indb.core.errors import UsageError
from indb.core.options import comma_separated, flag
from indb.data.columns.target import Target
from indb.learners.algorithms import ALGORITHMS, Algorithm, algorithm_named, algorithms_that_take
from indb.learners.auto.options import AutoOptions
from indb.methods.monotone import Monotone
from indb.methods.options import LearnerOptions
from indb.model.predictor import Predictor

MAX_WORK = 100
"""The greatest sum of the `effort` of the race's fits."""
RACING_SHARE = 0.65
"""The share of a time limit that the race may take. The rest is for fitting the winners to all rows."""


@dataclass(eq=False)
class Entrant:
    """An algorithm with some settings, and how it has done so far."""

    algorithm: Algorithm
    changes: dict[str, Any] = field(default_factory=dict)
    """The settings that differ from the algorithm's defaults."""
    monotone: Monotone = field(default_factory=list)
    """The user's constraints. A weighted mean keeps them only if every part does."""
    predictions: list[Floats] = field(default_factory=list)
    """An array of the shape (validation rows, outputs) for each fold that it ran."""
    last_predictor: Predictor | None = None
    last_seconds: float = 0.0
    outcome: str = ""
    """Why it left the race. It is empty while the entrant is still running."""

    @property
    def name(self) -> str:
        flags = (f"{flag(name)} {value}" for name, value in self.changes.items())
        return " ".join([self.algorithm.name, *flags])

    @property
    def settings(self) -> LearnerOptions:
        return self.algorithm.settings(self.changes | ({"monotone": self.monotone} if self.monotone else {}))


def first_entrants(target: Target, options: AutoOptions, is_wide: bool) -> list[Entrant]:
    names = dict.fromkeys(comma_separated(options.learners))
    if "auto" in names:
        raise UsageError("auto cannot race itself.", "Take it out of --learners.")
    allowed = algorithms_that_take("monotone") if options.monotone else ALGORITHMS
    suited = [each for each in ALGORITHMS.values() if target.classes <= each.max_race_classes]
    suited = [each for each in suited if each.races_wide_tables or not is_wide]
    usual = [each for each in suited if each.race_order and each.name in allowed]
    in_race_order = sorted(usual, key=lambda each: each.race_order or 0)
    algorithms = map(algorithm_named, names) if names else in_race_order
    entrants = [Entrant(each, monotone=options.monotone) for each in algorithms if target.task in each.tasks]
    if unable := [each.name for each in entrants if each.name not in allowed]:
        able = ", ".join(name for name in allowed if name != "auto")
        raise UsageError(f"--monotone does not apply to {unable[0]}.", f"Choose --learners from {able}.")
    if not entrants:
        raise UsageError(f"None of --learners does {target.task}.", "Name others, or drop it.")
    return entrants


@dataclass
class Budget:
    """What the race may spend. Without a time limit it counts work, so that the same seed gives the same model."""

    time_limit: float | None
    work: int = 0
    started: float = field(default_factory=time.perf_counter)

    def allows(self, *entrants: Entrant) -> bool:
        if self.time_limit is None:
            return self.work + sum(each.algorithm.effort for each in entrants) <= MAX_WORK
        # An untried entrant's time is guessed from the time so far, of which only about a third is taken to be fitting.
        seconds_per_effort = self._elapsed / max(self.work, 1) / 3
        expected = (each.last_seconds or each.algorithm.effort * seconds_per_effort for each in entrants)
        return self._elapsed + sum(expected) <= RACING_SHARE * self.time_limit

    def has_time_for(self, seconds: float) -> bool:
        return self.time_limit is None or self._elapsed + seconds <= self.time_limit

    @property
    def _elapsed(self) -> float:
        return time.perf_counter() - self.started
