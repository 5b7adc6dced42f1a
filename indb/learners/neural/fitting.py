"""Fitting a multilayer perceptron: its defaults, the order of training, and its importance."""

import math

import numpy as np
from threadpoolctl import threadpool_limits  # type: ignore[import-untyped]

from indb.core.arrays import Floats
from indb.core.errors import DataError
from indb.data.encoding import Encoding, Number
from indb.data.encoding_batches import BATCH_VALUES
from indb.data.encoding_choice import learn_encoding, target_number
from indb.data.training import Training
from indb.learners.neural.descent import Adam, FoldRun, LossCheck, cool_down, train_with_early_stopping
from indb.learners.neural.examples import Examples, ExampleSource
from indb.learners.neural.network import Network, NetworkLoss
from indb.learners.neural.options import MlpOptions
from indb.learners.neural.predictor import Epoch, Layer, MlpPredictor
from indb.methods.folds import Fold, folds_for, rows_by_class

MAX_EPOCHS = 150
MAX_VISITS = 12_000_000
"""The default epochs fall smoothly from MAX_EPOCHS as the table grows, so that the rows visited stay under this."""
MAX_WEIGHTS = 2_000_000
VALIDATION_ROWS = 10_000
MIN_VALIDATION_ROWS = 8
IMPORTANCE_ROWS = 2_000
MAX_FOLDS = 3
COOL_DOWN = 0.5
"""The length of the cool-down, as a share of the steps before it."""
DIGITS = 8


def fit_mlp(training: Training, options: MlpOptions) -> MlpPredictor:
    # The products are too small to gain from threads, whose number could also change their rounding.
    with threadpool_limits(1, user_api="blas"), np.errstate(over="ignore", invalid="ignore"):
        return _fit(training, options)


def _fit(training: Training, options: MlpOptions) -> MlpPredictor:
    target, count = training.target, training.rows.count
    objective, encoding = NetworkLoss(target.classes, target.positive), learn_encoding(training, "robust")
    sizes = [encoding.width - 1, *(options.hidden_units() or _default_units(count, objective))]
    _check_size(sizes)
    scaling = Number(0, 0.0, 1.0, 0.0, 1.0) if target.classes else target_number(training)
    y = target.value(training.dialect)
    y = training.engine.dialect.code(y, target.classes) if target.classes else scaling.encoded(y)
    random = np.random.default_rng(training.rows.seed % 2**63)
    source = ExampleSource(training, encoding, y, random)
    folds = [] if options.no_early_stopping else _validation_folds(training, source)

    network = _initial_network([*sizes, objective.outputs], options, len(training.features), random)
    network.biases[-1][:] = objective.constant_scores(source.first.y, source.first.weight)
    size = min(1024, max(16, round(2 * math.sqrt(count))))
    epochs = options.epochs or 1 / (1 / MAX_EPOCHS + count / MAX_VISITS)
    epoch_steps = math.ceil(count / size)
    steps, rate = math.ceil(epochs * epoch_steps), options.learning_rate
    decay = round(min(0.5, 6 / math.sqrt(count)), 6) if options.weight_decay is None else options.weight_decay
    adam, best, checks = Adam(network, objective, decay), None, list[LossCheck]()
    adams = [*(Adam(network.copy(), objective, decay) for _ in folds[1:]), adam]
    runs = [
        FoldRun(own, source.minibatches(size, fold), source.shuffled(fold.validation_set(source.first)))
        for own, fold in zip(adams, folds, strict=False)
    ]

    def progress(step: int) -> None:
        training.engine.progress(f"Training, epoch {step / epoch_steps:.1f} of at most {epochs:.0f}")

    if runs:
        best, checks = train_with_early_stopping(runs, rate, math.ceil(steps / (1 + COOL_DOWN)), progress)
        steps = math.ceil(COOL_DOWN * best.step)
    training.engine.progress("Training on all the rows")
    cool_down(adam, source.minibatches(size, None), rate, steps)
    if not np.isfinite(network.values).all():
        raise DataError("The network's weights grew without bound.", "Lower --learning-rate.")
    if best and best.step == 0:
        training.notes.append("No training did better than a constant on the validation set.")
    measured = runs[-1].validation if runs else source.shuffled(source.first, IMPORTANCE_ROWS)

    return MlpPredictor(
        target=target,
        features=training.features,
        encoding=encoding,
        activation=options.activation,
        layers=_to_stored_layers(network, source, scaling),
        means=np.round(source.means, DIGITS).tolist(),
        loss_increases=_loss_increases(network, objective, encoding, measured, random),
        learning_rate=options.learning_rate,
        weight_decay=decay,
        minibatch=size,
        epochs=round((steps + (best.step if best else 0)) / epoch_steps, 2),
        history=[
            Epoch(round(each.step / epoch_steps, 4), round(each.loss, 6), each is best) for each in checks
        ],
    )


def _default_units(rows: int, objective: NetworkLoss) -> list[int]:
    first = min(64, 8 + round(2 * math.sqrt(rows))) + min(64, 3 * (objective.outputs - 1))
    return [first, first // 2]


def _check_size(sizes: list[int]) -> None:
    weights = int(np.dot(sizes[:-1], sizes[1:]))
    if weights > MAX_WEIGHTS:
        cause = f"The network would have {weights:,} weights; the limit is {MAX_WEIGHTS:,}."
        raise DataError(cause, "Choose fewer units with --hidden, or fewer columns with --top-features.")


def _initial_network(
    sizes: list[int], options: MlpOptions, features: int, random: np.random.Generator
) -> Network:
    """Return a network with random weights. Its last layer is zero, so it starts as a constant."""
    network = Network(sizes, options.activation)
    gain = 4 if options.activation == "sigmoid" else 1  # its slope is a quarter of the others'
    for weights, inputs in zip(network.weights[:-1], [4 * features, *sizes[1:]], strict=False):
        weights[:] = random.normal(0, gain / math.sqrt(inputs), weights.shape)
    network.biases[0][:] = random.normal(0, 0.3, sizes[1])
    return network


def _validation_folds(training: Training, source: ExampleSource) -> list[Fold]:
    """Return the folds for early stopping. A small table gets several, because one fifth of it is too few rows."""
    rows, classes = source.first, training.target.classes
    max_rows = min(VALIDATION_ROWS, BATCH_VALUES // len(training.features))
    folds = folds_for(rows, rows_by_class(rows, classes), max_rows)
    folds = [fold for fold in folds if fold.holds(rows).sum() >= MIN_VALIDATION_ROWS][-MAX_FOLDS:]
    if not folds:
        training.notes.append(
            "Too few rows, groups or times could be held back, so training did not stop early."
        )
    return folds


def _loss_increases(
    network: Network, objective: NetworkLoss, encoding: Encoding, rows: Examples, random: np.random.Generator
) -> list[float]:
    """Return the permutation importance: for each feature, the loss that shuffling its values among the rows adds."""
    inputs, y, weight = (each[:IMPORTANCE_ROWS] for each in rows)
    owners = np.array([term[0].feature for term in encoding.terms[1:]])
    sums, increases = network.first_sums(inputs), []
    loss = objective.mean_loss(network.forward_from(sums.copy())[-1], y, weight)
    for feature in range(owners.max() + 1):
        own = np.flatnonzero(owners == feature)
        part = np.tile(inputs[:, own] @ network.weights[0][own], (IMPORTANCE_ROWS // len(y), 1))
        repeats = np.arange(len(part)) % len(y)
        scores = network.forward_from(sums[repeats] - part + random.permutation(part))[-1]
        increases.append(round(objective.mean_loss(scores, y[repeats], weight[repeats]) - loss, 6))
    return increases


def _to_stored_layers(network: Network, source: ExampleSource, scaling: Number) -> list[Layer]:
    """Return the layers to store, with the inputs' centring folded into the first and the target's scale into the last."""
    weights: list[Floats] = [each.astype(float) for each in network.weights]
    biases: list[Floats] = [each.astype(float) for each in network.biases]
    biases[0] -= source.means @ weights[0][: len(source.means)]
    if len(biases[-1]) > 1:  # a part that all the classes' scores share would only blur the contributions
        weights[-1] -= weights[-1].mean(axis=1, keepdims=True)
    weights, biases = ([np.round(each, DIGITS) for each in part] for part in (weights, biases))
    weights[-1], biases[-1] = weights[-1] * scaling.scale, biases[-1] * scaling.scale + scaling.centre
    return [Layer(own.tolist(), bias.tolist()) for own, bias in zip(weights, biases, strict=True)]
