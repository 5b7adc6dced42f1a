"""Fitting with `--l1`, which sets the weights of needless terms to exactly 0."""

from dataclasses import replace

import numpy as np

from indb.core.arrays import Floats
from indb.core.sections import figure
from indb.learners.linear.design import Design
from indb.learners.linear.lasso import ElasticNet
from indb.learners.linear.predictor import GlmPredictor
from indb.methods.linear import newton


def sparse_solution(
    design: Design,
    passes: newton.Passes,
    start: Floats,
    *,
    has_dispersion: bool,
    is_costly: bool = False,
    max_steps: int = newton.MAX_STEPS,
) -> tuple[Design, newton.Solution]:
    """Fit the elastic net. Return the design with the penalty that was used, and the solution."""
    share, penalty = design.options.l1, design.options.penalty
    net = trial = ElasticNet(passes, design.free(), share, 1 - share)
    if penalty is None:
        if is_costly:
            start = newton.minimise(design.objective(passes), start, newton.LARGE_TABLE_TOLERANCE).weights
            trial = replace(net, passes=newton.Quadratic(start, passes.sums(start, True), passes.rows))
        penalty = trial.choose_penalty(start, has_dispersion)
        design.training.notes.append(
            f"The information criterion (BIC) chose a penalty of {figure(penalty)}; --penalty sets another."
        )
    return replace(design, penalty=penalty), net.minimise(penalty, start, max_steps=max_steps)


def choose_zero_references(predictor: GlmPredictor) -> None:
    """Make each category's reference level one whose weight is 0, so that other zero weights are shown as zeros."""
    weights, encoding = np.array(predictor.weights), predictor.encoding
    for category, span in zip(encoding.categories, encoding.spans(), strict=True):
        first = int(np.argmax(~weights[:, span].any(axis=0) * np.array(category.shares)))
        order = [first, *(i for i in range(len(category.codes)) if i != first)]
        weights[:, span] = weights[:, span][:, order]
        category.codes = [category.codes[i] for i in order]
        category.shares = [category.shares[i] for i in order]
    predictor.weights = weights.tolist()
