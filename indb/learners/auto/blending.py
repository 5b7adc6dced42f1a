"""Judging predictions of the validation rows, and choosing a few to average.

`predictions` have the shape (entrants, rows, outputs), and `actual` the shape (rows, outputs): 1 for the row's class
and 0 for the others, or the number. The loss is the squared error, which for classes is the Brier score.
"""

import numpy as np

from indb.core.arrays import Floats

SHARES = 10
MAX_PARTS = 4
MIN_GAIN = 0.002
"""A further part must lower the loss by this share, to be worth its fit and its SQL."""
CLEARLY_WORSE = 1.5
"""In standard errors of the difference."""


def blend_weights(predictions: Floats, actual: Floats, weights: Floats) -> Floats:
    """Shape (entrants,). Parts join one at a time, for as long as that pays."""
    errors = ((predictions - actual) * np.sqrt(weights)[:, None]).reshape(len(predictions), -1)
    errors /= np.abs(errors).max() or 1.0
    products = errors @ errors.T
    products = np.round(products / float(products.diagonal().max() or 1.0), 10).astype(np.float64)
    parts, best, least = list[int](), np.zeros(len(products)), np.inf
    while len(parts) < min(MAX_PARTS, len(products)):
        tried = {at: _shares(products, [*parts, at]) for at in range(len(products)) if at not in parts}
        losses = {at: float(each @ products @ each) for at, each in tried.items()}
        joining = min(losses, key=losses.__getitem__)
        if losses[joining] >= least * (1 - MIN_GAIN):
            break
        parts, best, least = [*parts, joining], tried[joining], losses[joining]
    return best


def _shares(products: Floats, parts: list[int]) -> Floats:
    """Caruana's method: each share in turn goes to the part that helps most. Coarse shares are slow to fit noise."""
    counts = np.zeros(len(products))
    for _ in range(SHARES):
        counts[parts[int(np.argmin((2 * products @ counts + products.diagonal())[parts]))]] += 1
    return counts / SHARES


def is_clearly_worse(own: Floats, best: Floats, actual: Floats, weights: Floats) -> bool:
    gaps = (((own - actual) ** 2).sum(axis=1) - ((best - actual) ** 2).sum(axis=1)) * weights
    gaps /= np.abs(gaps).max() or 1.0
    return bool(gaps.mean() > CLEARLY_WORSE * gaps.std() / np.sqrt(len(gaps)) + 1e-9)


def figures(predicted: Floats, actual: Floats, weights: Floats) -> dict[str, float]:
    """The first is the loss, or follows it."""
    shares = weights / weights.sum()
    loss = float(((predicted - actual) ** 2).sum(axis=1) @ shares)
    if actual.shape[1] == 1:
        variance = float((actual[:, 0] - actual[:, 0] @ shares) ** 2 @ shares)
        return {"rmse": loss**0.5} | ({"r2": 1 - loss / variance} if variance else {})
    found = {"brier": loss / (2 if actual.shape[1] == 2 else 1)}
    found["accuracy"] = float(actual[np.arange(len(actual)), predicted.argmax(axis=1)] @ shares)
    if actual.shape[1] == 2 and actual.any(axis=0).all():
        rank = np.unique(predicted[:, 1].round(12), return_inverse=True)[1]
        others, events = (np.bincount(rank, each * shares) for each in actual.T)
        found["auc"] = float(events @ (np.cumsum(others) - others / 2) / events.sum() / others.sum())
    return found
