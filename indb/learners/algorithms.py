"""The table of algorithms. It holds every fact about an algorithm that code outside its own folder needs."""

import math
from collections.abc import Mapping
from dataclasses import KW_ONLY, dataclass
from importlib import import_module
from typing import Any, cast, overload

from indb.core.errors import UsageError, suggestion
from indb.core.imports import start_import
from indb.core.options import Options, flag, parse
from indb.data.columns.target import TaskName
from indb.data.training import BaseTraining, Training
from indb.methods.options import LearnerOptions
from indb.model.grouped import SeparateModels
from indb.model.predictor import BasePredictor, Predictor

BOTH: tuple[TaskName, ...] = ("classification", "regression")
CLASSES: tuple[TaskName, ...] = ("classification",)
NUMBERS: tuple[TaskName, ...] = ("regression",)


@dataclass(frozen=True)
class Algorithm:
    """One row of the table. It names the algorithm's code by paths, so that the code is imported only when used."""

    name: str
    folder: str
    predictor_path: str
    """The class of its predictors, as "module.Class" within the folder."""
    fit_path: str | None = None
    """The function that fits it to prepared rows, as "module.function". None if it has no such function: auto races
    other algorithms (see training/racing), and eclat and gsp mine patterns."""
    tasks: tuple[TaskName, ...] = ()
    _: KW_ONLY
    command: str = "fit"
    """The command that makes its models."""
    effort: int = 1
    """About how many times as long a fit takes as one of the quickest algorithms."""
    practical: bool = False
    """Whether `compare` tries it by default, because it is quick and in everyday use."""
    readable: bool = False
    """Whether people can read its models."""
    race_order: int | None = None
    """When it starts in auto's usual race. None if it races only when named, as must any that keeps copies of rows."""
    max_race_classes: float = math.inf
    """With more classes than this, it takes too long for auto's usual race."""
    races_wide_tables: bool = True
    """Whether it is worth its time in that race if there are more columns than rows."""
    groups_together: bool = False
    """Whether it can fit all groups of --by in the same queries, with its folder's `group_fitting` and `grouped`."""
    slow_import: str | None = None
    """A library that its fit needs, and that takes long to import."""

    def start_slow_import(self) -> None:
        if self.slow_import:
            start_import(self.slow_import)

    def load(self, path: str) -> Any:
        """Import a class or a function from the algorithm's folder."""
        module, _, name = path.rpartition(".")
        return getattr(import_module(f"indb.learners.{self.folder}.{module}"), name)

    @property
    def options(self) -> type[LearnerOptions]:
        """The class of the options that `indb fit` takes for this algorithm."""
        return cast(type[LearnerOptions], self.load(f"options.{self.name.capitalize()}Options"))

    @overload
    def fit(self, training: Training, settings: Options) -> Predictor: ...
    @overload
    def fit(self, training: BaseTraining, settings: Options) -> BasePredictor: ...
    def fit(self, training: BaseTraining, settings: Options) -> Any:
        assert self.fit_path, f"{self.name} has no function that fits it"
        return self.load(self.fit_path)(training, settings)

    def settings(self, given: Mapping[str, Any]) -> LearnerOptions:
        """Parse this algorithm's options from those given, and refuse any that belong only to other algorithms."""
        for name in given:
            takers = algorithms_that_take(name)
            if takers and self.name not in takers:
                cause = f"{flag(name)} does not apply to {self.name}."
                raise UsageError(cause, f"Drop it, or use {' or '.join(takers)}.")
        return parse(self.options, given)


_SIMPLE: dict[str, Any] = {"practical": True, "readable": True, "groups_together": True}
"""What the single trees and the regressions have in common."""
# fmt: off
_TABLE = [
    Algorithm("cart", "trees", "predictor.TreePredictor", "recipes.fit_cart", BOTH, **_SIMPLE),
    Algorithm("id3", "trees", "predictor.TreePredictor", "recipes.fit_id3", CLASSES, **_SIMPLE),
    Algorithm("c45", "trees", "predictor.TreePredictor", "recipes.fit_c45", CLASSES, **_SIMPLE),
    Algorithm("chaid", "trees", "predictor.TreePredictor", "recipes.fit_chaid", BOTH, **_SIMPLE),
    Algorithm("m5", "trees", "model_trees.predictor.ModelTreePredictor", "model_trees.m5.fit_m5", NUMBERS,
              practical=True, readable=True, race_order=6),
    Algorithm("forest", "ensembles", "predictor.ForestPredictor", "forest.fit_forest", BOTH,
              effort=5, practical=True, race_order=4, slow_import="numba"),
    Algorithm("boost", "ensembles", "predictor.BoostPredictor", "boost.fit_boost", BOTH,
              effort=10, practical=True, race_order=3, slow_import="numba"),
    Algorithm("gam", "ensembles", "additive.predictor.GamPredictor", "additive.fitting.fit_gam", BOTH,
              effort=5, practical=True, readable=True, race_order=2, max_race_classes=5, slow_import="numba"),
    Algorithm("svm", "svm", "predictor.SvmPredictor", "fitting.fit_svm", BOTH, practical=True),
    Algorithm("mlp", "neural", "predictor.MlpPredictor", "fitting.fit_mlp", BOTH,
              effort=3, practical=True, race_order=5, races_wide_tables=False),
    Algorithm("knn", "neighbors", "predictor.KnnPredictor", "fitting.fit_knn", BOTH, effort=3),
    Algorithm("linear", "linear", "predictor.GlmPredictor", "fitting.fit_linear", NUMBERS, race_order=1, **_SIMPLE),
    Algorithm("logistic", "linear", "predictor.GlmPredictor", "fitting.fit_logistic", CLASSES, race_order=1, **_SIMPLE),
    Algorithm("scorecard", "scorecard", "predictor.ScorecardPredictor", "fitting.fit_scorecard", CLASSES,
              readable=True),
    Algorithm("poisson", "linear", "predictor.GlmPredictor", "fitting.fit_poisson", NUMBERS, **_SIMPLE),
    Algorithm("bayes", "bayes", "predictor.BayesPredictor", "fitting.fit_bayes", CLASSES, practical=True),
    Algorithm("bayesnet", "bayes", "network.NetworkPredictor", "network_fitting.fit_bayesnet", CLASSES, effort=2),
    Algorithm("oner", "rules", "predictor.OneRule", "oner.fit_oner", CLASSES, readable=True),
    Algorithm("ripper", "rules", "predictor.RuleList", "ripper.fit_ripper", CLASSES, effort=2, readable=True),
    Algorithm("cba", "rules", "predictor.RuleList", "cba.fit_cba", CLASSES, effort=5),
    Algorithm("rough", "rules", "rough.RoughRules", "rough.fit_rough", CLASSES, effort=2),
    Algorithm("fuzzy", "rules", "fuzzy_model.FuzzyRules", "fuzzy.fit_fuzzy", CLASSES, effort=2),
    Algorithm("genetic", "rules", "predictor.RuleList", "genetic.fit_genetic", CLASSES, effort=2, readable=True),
    Algorithm("auto", "auto", "predictor.AutoPredictor", tasks=BOTH, effort=100),
    Algorithm("kmeans", "clusters", "predictor.KmeansPredictor", "fitting.fit_clusters", command="cluster"),
    Algorithm("em", "clusters", "predictor.MixturePredictor", "fitting.fit_clusters", command="cluster"),
    Algorithm("som", "clusters", "maps.MapPredictor", "fitting.fit_som", command="cluster"),
    Algorithm("eclat", "associations", "predictor.Associations", command="associate"),
    Algorithm("gsp", "sequences", "predictor.Sequences", command="sequences"),
    Algorithm("blend", "outliers", "forests.Blend", "fitting.fit_outliers", command="outliers"),
    Algorithm("isolation", "outliers", "forests.IsolationForest", "fitting.fit_outliers", command="outliers"),
    Algorithm("oneclass", "outliers", "machine.OneClassSvm", "fitting.fit_outliers", command="outliers"),
    Algorithm("mixture", "outliers", "predictor.MixtureDistance", "fitting.fit_outliers", command="outliers"),
]
_IMPORTED = [
    Algorithm("lightgbm", "ensembles", "imported.ImportedBoost", command="import"),
    Algorithm("xgboost", "ensembles", "imported.ImportedBoost", command="import"),
    Algorithm("sklearn_boost", "ensembles", "imported.ImportedBoost", command="import"),
    Algorithm("sklearn_forest", "ensembles", "predictor.ForestPredictor", command="import"),
    Algorithm("sklearn_tree", "ensembles", "predictor.ForestPredictor", command="import"),
    Algorithm("sklearn_linear", "linear", "predictor.GlmPredictor", command="import"),
]
# fmt: on
ALGORITHMS = {algorithm.name: algorithm for algorithm in _TABLE}
IMPORTED_ALGORITHMS = {algorithm.name: algorithm for algorithm in _IMPORTED}
"""The algorithms of other libraries. indb stores and scores their models, but does not train them."""


def algorithms_of(command: str) -> dict[str, Algorithm]:
    return {name: each for name, each in ALGORITHMS.items() if each.command == command}


def algorithm_named(name: str) -> Algorithm:
    """Return the algorithm of `indb fit` that a user named, or refuse the name."""
    if name in IMPORTED_ALGORITHMS:
        raise UsageError(
            f"indb does not train {name} models.", "Train it with its own library, and use indb import."
        )
    if name not in ALGORITHMS:
        remedy = suggestion(name, algorithms_of("fit"), "algorithms")
        raise UsageError(f'There is no algorithm "{name}".', remedy)
    if (command := ALGORITHMS[name].command) != "fit":
        raise UsageError(f"{name} learns without a target.", f"Use indb {command}.")
    return ALGORITHMS[name]


def algorithms_that_take(option: str) -> list[str]:
    return [name for name, each in algorithms_of("fit").items() if option in each.options.__struct_fields__]


def predictor_class(name: str, grouping: str | None) -> type[BasePredictor]:
    """Return the class that reads a stored predictor, given its algorithm and its `Grouped.grouping`, if any."""
    algorithm = ALGORITHMS.get(name) or IMPORTED_ALGORITHMS.get(name) or algorithm_named(name)
    if grouping is None:
        return cast(type[BasePredictor], algorithm.load(algorithm.predictor_path))
    if grouping == "separate":
        return SeparateModels
    if not algorithm.groups_together or grouping != algorithm.folder:
        raise UsageError(f'{name} does not store groups as "{grouping}".', "Fit the model again.")
    return cast(type[BasePredictor], algorithm.load(f"grouped.Grouped{grouping.capitalize()}"))
