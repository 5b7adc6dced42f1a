"""Standard errors for a fit without a penalty, and the terms that can have none."""

import numpy as np

from indb.core.arrays import Flags, Floats
from indb.core.errors import listed
from indb.core.sections import counted
from indb.learners.linear.design import Design
from indb.learners.linear.predictor import GlmPredictor
from indb.learners.linear.sandwich import MIN_CLUSTERS, Sandwich
from indb.methods.linear.coefficients import in_own_units, term_names


def add_standard_errors(
    predictor: GlmPredictor,
    design: Design,
    root: Floats | None,
    kept: Flags,
    unbounded: Flags | None = None,
    robust: Sandwich | None = None,
) -> None:
    """Store the standard errors and flaws in the predictor. `kept` and `unbounded` have the shape (outputs, terms).
    root.T @ root is the weights' covariance for independent rows; `root` is None if it cannot be estimated."""
    training, encoding = design.training, design.encoding
    unbounded = np.zeros_like(kept) if unbounded is None else unbounded
    repeating = design.free() & ~kept
    names = np.array(term_names(encoding, training.features), dtype=object)
    if repeating.any():
        repeats = listed(names[repeating.any(axis=0)])
        training.notes.append(f"These terms repeat others, and have no estimate: {repeats}.")
    if unbounded.any():
        training.notes.append(
            "Some rows are separated from the rest, or all but, so these terms have no finite estimate and no "
            f"standard error: {listed(names[unbounded.any(axis=0)])}. A --penalty above 0 bounds them."
        )
    predictor.flaws |= dict.fromkeys(np.flatnonzero(repeating).tolist(), "repeats other terms")
    predictor.flaws |= dict.fromkeys(np.flatnonzero(unbounded).tolist(), "no finite estimate")
    if root is None:
        return

    def errors_from(root: Floats) -> Floats:
        restated = in_own_units(encoding, training.features, root.reshape(-1, encoding.width))
        return np.asarray(np.hypot.reduce(restated.reshape(len(root), *kept.shape), axis=0))

    errors, valid = errors_from(root), kept & ~unbounded
    # In the columns' own units, the intercept takes a part of every dense term's weight.
    valid[:, 0] &= ~unbounded[:, 1 : len(encoding.dense_terms)].any(axis=1)
    if robust is not None:
        if 0 < robust.clusters < MIN_CLUSTERS:
            training.notes.append(
                f"There are no standard errors, because the rows form {counted(robust.clusters, 'group')}, "
                f"and valid ones take {MIN_CLUSTERS}."
            )
            return
        # The sandwich is too small for a term that rests on a few rows, whose residuals the fit absorbs.
        errors, scarce = np.maximum(errors, errors_from(robust.root)), robust.scarce.copy()
        for span in encoding.spans():
            if scarce[span.start]:  # the level that the others, and the intercept, are measured from
                scarce[span] = scarce[0] = True
        predictor.flaws |= dict.fromkeys(np.flatnonzero(valid & scarce).tolist(), "too few groups")
        valid &= ~scarce
        predictor.clusters = robust.clusters
    predictor.std_errors = np.ma.masked_array(errors, ~valid).tolist()
