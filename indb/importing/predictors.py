"""Making the predictor for another library's model."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from indb.data.columns.feature import Feature
from indb.data.columns.target import Target
from indb.data.rows.rows import Rows
from indb.importing.foreign import AveragedTrees, BoostedTrees, ForeignModel, Weights
from indb.importing.linear import restate_weights
from indb.importing.trees import restate_trees
from indb.learners.ensembles.imported import ImportedBoost
from indb.learners.ensembles.predictor import ForestPredictor
from indb.learners.linear.predictor import FamilyName, GlmPredictor
from indb.methods.flat_trees.forms import LARGE_TABLE
from indb.model.predictor import Predictor


def predictor_for(
    model: ForeignModel,
    target: Target,
    outputs: Sequence[int],
    features: list[Feature],
    rows: Rows,
    sample: Rows,
) -> Predictor:
    """`outputs` has the model's own number for each of the target's labels."""
    estimator, is_large = model.estimator, rows.count >= LARGE_TABLE
    if isinstance(estimator, Weights):
        encoding, weights = restate_weights(estimator, model.inputs, features, sample)
        if estimator.link == "logit":  # indb's margin is that of the positive class
            weights = weights if outputs[target.positive] == 1 else -weights
        elif outputs:
            weights = weights[list(outputs)]
        family: FamilyName = "logistic" if outputs else "poisson" if estimator.link == "log" else "linear"
        return GlmPredictor(
            target=target,
            features=features,
            family=family,
            encoding=encoding,
            weights=weights.tolist(),
            penalty=0,
        )
    if isinstance(estimator, AveragedTrees):
        kept = list(outputs[1:] if len(outputs) == 2 else outputs) or [0]
        trees = [replace(tree, values=tree.values[:, kept]) for tree in estimator.trees]
        flat = restate_trees(trees, model.inputs, features)
        return ForestPredictor(
            target=target,
            features=features,
            trees=flat.trees,
            gains=flat.gains,
            base=[0.0],
            large_tables=is_large,
        )
    boosted = _in_order_of_labels(estimator, outputs)
    flat = restate_trees(boosted.trees, model.inputs, features)
    return ImportedBoost(
        target=target,
        features=features,
        trees=flat.trees,
        gains=flat.gains,
        base=boosted.base,
        large_tables=is_large,
        link=boosted.link,
        trees_per_round=len(boosted.base),
        absent=flat.absent,
    )


def _in_order_of_labels(boosted: BoostedTrees, outputs: Sequence[int]) -> BoostedTrees:
    trees, base = boosted.trees, boosted.base
    if (
        boosted.link == "softmax" and len(outputs) == 2
    ):  # one margin is enough: the second class's less the first's
        signs = [1.0 if output == outputs[1] else -1.0 for output in range(2)]
        signed = [replace(tree, values=tree.values * signs[index % 2]) for index, tree in enumerate(trees)]
        return BoostedTrees(signed, [float(np.dot(signs, base))], "logit")
    if boosted.link == "softmax":
        ordered = [trees[start + output] for start in range(0, len(trees), len(base)) for output in outputs]
        return BoostedTrees(ordered, [base[output] for output in outputs], "softmax")
    if boosted.link == "logit" and outputs[1] == 0:
        return BoostedTrees([replace(tree, values=-tree.values) for tree in trees], [-base[0]], "logit")
    return boosted
