"""The multilayer perceptron's predictor: its stored layers and its description."""

import numpy as np
from msgspec import Struct, structs

from indb.core.sections import Cell, Section, counted, figure
from indb.data.columns.feature import MISSING
from indb.data.columns.levels import level_text
from indb.data.encoding import Encoding
from indb.learners.neural.network import ACTIVATIONS
from indb.learners.neural.options import ActivationName
from indb.learners.neural.scoring import ScoredNetwork
from indb.methods.linear.links import class_probabilities
from indb.methods.linear.scoring import output_labels, shares_of
from indb.model.predictor import Predictor, Scores
from indb.model.steps import ScoringSteps
from indb.sqlgen.dialect import Dialect


class Layer(Struct):
    """One layer of a network. Its weights have the shape (inputs, units)."""

    weights: list[list[float]]
    biases: list[float]


class Epoch(Struct):
    epoch: float
    validation_loss: float
    is_best: bool


class MlpPredictor(Predictor, kw_only=True):
    encoding: Encoding
    activation: ActivationName
    layers: list[Layer]
    """The first layer reads the encoded vector without its constant, and the last gives the scores."""
    means: list[float]
    """The means of the first layer's dense inputs, which come before the one-hot ones."""
    loss_increases: list[float]
    """For each feature, how much the loss rises when its values are shuffled."""
    learning_rate: float
    weight_decay: float
    minibatch: int
    epochs: float
    history: list[Epoch]

    def __post_init__(self) -> None:
        self.encoding.check(self.features)
        inputs = self.encoding.width - 1
        for layer in self.layers:
            if not layer.biases or [len(row) for row in layer.weights] != [len(layer.biases)] * inputs:
                raise ValueError("a layer does not match the one before it")
            inputs = len(layer.biases)
        if len(self.layers) < 2 or inputs != len(output_labels(self.target)):
            raise ValueError("the last layer does not match the target")
        lengths = len(self.encoding.dense_terms) - 1, len(self.features)
        if self.encoding.products or (len(self.means), len(self.loss_increases)) != lengths:
            raise ValueError("the network does not match the encoding")

    def score(self, steps: ScoringSteps) -> Scores:
        layers = [(np.array(layer.weights), np.array(layer.biases)) for layer in self.layers]
        network = ScoredNetwork(steps, self.encoding, self.features, layers, ACTIVATIONS[self.activation])
        values = network.scores
        if self.target.classes:
            values = class_probabilities(steps, values, self.target.positive)
        return Scores(values, {}, network.explain(self.target, np.array(self.means)))

    def importance(self) -> dict[str, float]:
        increases = np.maximum(self.loss_increases, 0)
        return shares_of(self.features, increases) if increases.any() else {}

    def size(self) -> str:
        return counted(sum((len(layer.weights) + 1) * len(layer.biases) for layer in self.layers), "weight")

    def describe(self, brief: bool) -> list[Section]:
        hidden = " → ".join(str(len(layer.biases)) for layer in self.layers[:-1])
        ends = counted(len(self.layers[0].weights), "input"), counted(len(self.layers[-1].biases), "output")
        lines = [
            f"{ends[0]} → {hidden} {self.activation} units → {ends[1]}: {self.size()}.",
            f"Trained for {self.epochs:g} epochs in minibatches of {self.minibatch:,} rows, "
            f"at a learning rate of {self.learning_rate:g} with weight decay {self.weight_decay:.3g}.",
        ]
        if best := next((each for each in self.history if each.is_best), None):
            advice = " It was still falling: more --epochs may help." if best is self.history[-1] else ""
            lines.append(
                f"The validation loss fell from {figure(self.history[0].validation_loss)} "
                f"to {figure(best.validation_loss)}, at epoch {best.epoch:.3g}.{advice}"
            )
        sections = [Section("The network", lines)]
        if not brief:
            order = np.argsort(-np.array(self.loss_increases), kind="stable").tolist()
            rows: list[list[Cell]] = [[self.features[i].name, self.loss_increases[i]] for i in order]
            header = ["column", "loss added by shuffling"]
            sections.append(Section("Permutation importance", [], header, rows))
        return sections

    def _inputs(self) -> list[tuple[str, str | None, str]]:
        """Return each input's feature, its level, and what kind of value it holds."""
        inputs: list[tuple[str, str | None, str]] = []
        for [factor] in self.encoding.terms[1:]:
            feature, code = self.features[factor.feature], factor.code
            if code is None or code == MISSING:
                inputs.append((feature.name, None, "number" if code is None else "missing"))
            elif code == feature.other_code:
                inputs.append((feature.name, None, "other levels"))
            else:
                inputs.append((feature.name, level_text(feature.levels[code - 1]), "level"))
        return inputs

    def catalog_rows(self, dialect: Dialect) -> dict[str, list[list[object]]]:
        rows: list[list[object]] = []
        for number, layer in enumerate(self.layers, 1):
            inputs = self._inputs() if number == 1 else [(None, None, "unit")] * len(layer.weights)
            sources = zip([(None, None, "bias"), *inputs], [layer.biases, *layer.weights], strict=True)
            for index, ((feature, level, kind), weights) in enumerate(sources):
                for unit, weight in enumerate(weights, 1):
                    rows.append([number, unit, index, kind, feature, level, weight])
        history: list[list[object]] = [list(structs.astuple(each)) for each in self.history]
        return {"mlp_weights": rows, "mlp_history": history}
