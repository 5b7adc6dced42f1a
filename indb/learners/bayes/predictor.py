"""The naive Bayes predictor: its counts, its scoring SQL and its description."""

from collections.abc import Sequence
from itertools import pairwise

import numpy as np
from msgspec import Struct

from indb.core.arrays import Floats
from indb.core.sections import Cell, Section, counted
from indb.data.columns.edges import threshold_text
from indb.data.columns.feature import MISSING, Feature
from indb.data.columns.levels import level_text, shown_levels
from indb.data.columns.target import Target
from indb.methods.linear.links import class_probabilities
from indb.methods.linear.scoring import shares_of
from indb.model.explanation import explain_margins
from indb.model.predictor import Predictor, Scores
from indb.model.steps import ScoringSteps
from indb.sqlgen import expr as q
from indb.sqlgen.dialect import Dialect

MIN_PROBABILITY = 1e-30
"""A probability of zero has no logarithm, so it is raised to this. Only `--smoothing 0` allows one."""
BRIEF_VALUES = 10
BRIEF_CLASSES = 6


def to_margins(logs: Floats, target: Target) -> Floats:
    """Turn log probabilities, (codes, classes), into margins, (outputs, codes). Two classes have one: the log odds."""
    return logs.T if target.classes > 2 else (logs[:, target.positive] - logs[:, 1 - target.positive])[None]


def prior_margins(class_weights: Sequence[float], target: Target) -> list[float]:
    priors = np.maximum(np.divide(class_weights, sum(class_weights)), MIN_PROBABILITY)
    return [float(each) for each in to_margins(np.log(priors)[None], target)[:, 0]]


def value_code(feature: Feature, edges: Sequence[float], dialect: Dialect) -> q.Expr:
    if feature.is_category:
        return feature.code(dialect)
    # For so few edges, a plain search is quicker than the engine's way of binning.
    number = feature.raw_number(dialect)
    return Dialect.bin_code(dialect, number, np.array(edges)) if edges else q.literal(MISSING)


def value_names(feature: Feature, edges: Sequence[float]) -> list[str]:
    if feature.is_category:
        return [*shown_levels(feature.levels), "(rare levels)"]
    texts = [threshold_text(edge, feature.kind) for edge in edges]
    if not texts:
        return ["any"]
    return [f"<= {texts[0]}", *(f"({low}, {high}]" for low, high in pairwise(texts)), f"> {texts[-1]}"]


class ValueCounts(Struct, omit_defaults=True):
    weights: list[list[float]]
    """The rows' weight, (codes, classes). Codes count from 1: the intervals, or the levels and then the pooled ones."""
    edges: list[float] = []
    is_fitted: bool = False
    """Whether the weights follow a fitted curve, and so need no smoothing."""

    def likelihoods(self, smoothing: float) -> Floats:
        """Return the probability of each code within each class. It is zero for a code that no row had."""
        weights = np.array(self.weights)
        seen = weights.any(axis=1, keepdims=True)
        smoothed = (weights + (0 if self.is_fitted else smoothing)) * seen
        smoothed += seen * (smoothed.sum(axis=0) == 0)  # a class with only NULLs here favours no value
        return np.asarray(smoothed / np.maximum(smoothed.sum(axis=0), MIN_PROBABILITY))

    def logs(self, smoothing: float) -> Floats:
        """Return the log likelihoods by code from 0, centred over the classes. A missing or unseen value gets 0."""
        logs = np.log(np.maximum(self.likelihoods(smoothing), MIN_PROBABILITY))
        logs = logs - logs[:, :1]
        return np.vstack([np.zeros(logs.shape[1]), logs - logs.mean(axis=1, keepdims=True)])


class BayesPredictor(Predictor, kw_only=True):
    class_weights: list[float]
    counts: list[ValueCounts]
    smoothing: float

    def __post_init__(self) -> None:
        classes = self.target.classes
        if classes < 2 or len(self.class_weights) != classes or len(self.counts) != len(self.features):
            raise ValueError("the counts do not match the classes and features")
        if min(self.class_weights) < 0 or not sum(self.class_weights) or self.smoothing < 0:
            raise ValueError("a weight is negative")
        for feature, counts in zip(self.features, self.counts, strict=True):
            codes = feature.other_code if feature.is_category else len(counts.edges) + 1
            if [len(row) for row in counts.weights] != [classes] * codes or np.min(counts.weights) < 0:
                raise ValueError(f"the counts of {feature.name} do not match its values")
            if counts.edges != sorted(counts.edges):
                raise ValueError(f"the edges of {feature.name} are out of order")

    def _used(self) -> list[tuple[Feature, ValueCounts]]:
        """Return the features that affect the score. A number with a single interval does not."""
        return [(f, c) for f, c in zip(self.features, self.counts, strict=True) if f.is_category or c.edges]

    def needs(self) -> list[Feature]:
        return [feature for feature, _ in self._used()]

    def _priors(self) -> Floats:
        return np.divide(self.class_weights, sum(self.class_weights))

    def score(self, steps: ScoringSteps) -> Scores:
        used, dialect = self._used(), steps.dialect
        codes = steps.add(value_code(feature, counts.edges, dialect) for feature, counts in used)
        tables = [to_margins(counts.logs(self.smoothing), self.target).tolist() for _, counts in used]
        priors = prior_margins(self.class_weights, self.target)
        moves = [list(map(dialect.lookup, codes, (each[k] for each in tables))) for k in range(len(priors))]
        scores = [q.total([prior, *evidence]) for prior, evidence in zip(priors, moves, strict=True)]
        explanation = explain_margins(self.target, self.needs(), lambda: priors, lambda: moves)
        return Scores(class_probabilities(steps, scores, self.target.positive), {}, explanation)

    def _information(self, counts: ValueCounts) -> Floats:
        """Return what each value adds to the mutual information between its column and the class."""
        weights = np.array(counts.weights)
        expected = np.outer(weights.sum(axis=1), weights.sum(axis=0)) / max(weights.sum(), MIN_PROBABILITY)
        ratios = np.divide(weights, expected, out=np.ones_like(weights), where=weights > 0)
        return np.asarray(np.maximum((weights * np.log(ratios)).sum(axis=1), 0))

    def importance(self) -> dict[str, float]:
        return shares_of(self.features, np.array([self._information(each).sum() for each in self.counts]))

    def size(self) -> str:
        return counted(len(self._values()), "value")

    def _values(self) -> list[tuple[float, str, str, Sequence[float], Sequence[float]]]:
        """List each level and interval: its information, column and name, and its weight and probability by class."""
        values: list[tuple[float, str, str, Sequence[float], Sequence[float]]] = []
        for feature, counts in self._used():
            information, names = self._information(counts).tolist(), value_names(feature, counts.edges)
            likelihoods = counts.likelihoods(self.smoothing).tolist()
            by_value = zip(information, names, counts.weights, likelihoods, strict=True)
            for part, name, weights, shares in by_value:
                values += [(part, feature.name, name, weights, shares)] if any(weights) else []
        return values

    def describe(self, brief: bool) -> list[Section]:
        values, title = self._values(), "The share of each class that has each value"
        if brief and len(values) > BRIEF_VALUES:
            title += f" (the most telling {BRIEF_VALUES} of {len(values):,})"
            telling = sorted(range(len(values)), key=lambda index: -values[index][0])[:BRIEF_VALUES]
            values = [values[index] for index in sorted(telling)]
        shown = slice(BRIEF_CLASSES if brief else None)
        rows: list[list[Cell]] = [["(prior)", None, *self._priors().tolist()[shown]]]
        rows += [[column, name, *likelihoods[shown]] for _, column, name, _, likelihoods in values]
        labels = shown_levels(self.target.labels)[shown]
        return [Section(title, header=["column", "value", *labels], rows=rows)]

    def catalog_rows(self, dialect: Dialect) -> dict[str, list[list[object]]]:
        labels = [level_text(label) for label in self.target.labels]
        prior = (0.0, None, None, self.class_weights, self._priors().tolist())
        rows: list[list[object]] = []
        for _, column, name, weights, likelihoods in [prior, *self._values()]:
            rows += [[column, name, *each] for each in zip(labels, weights, likelihoods, strict=True)]
        return {"likelihoods": rows}
