"""Choosing a few of auto's candidate models (entrants) to average, from their predictions of the validation rows. The
loss is the weighted squared error, which for classes is the Brier score.

With --by, every group gets the same blend, fitted to its own rows.
"""

from dataclasses import dataclass

import numpy as np

from indb.core.arrays import Floats
from indb.core.rounding import round_significant

WEIGHT_STEPS = 10
"""A blend's weights are multiples of one over this. Coarse weights overfit less."""
MAX_PARTS = 4
MIN_GAIN = 0.002
"""Another model joins the blend only if it lowers the loss by this share, since it costs a fit and lengthens the SQL."""
CLEARLY_WORSE = 1.5
"""An entrant is clearly worse if its loss exceeds the best by this many standard errors of the difference."""


@dataclass(frozen=True)
class Truth:
    actual: Floats
    """Shape (rows, outputs): the number, or 1 for the row's class and 0 for the other classes."""
    weights: Floats

    def losses(self, predicted: Floats) -> Floats:
        """Return each row's loss. An entrant that left the race early has predictions for the first rows only."""
        count = len(predicted)
        return np.asarray(((predicted - self.actual[:count]) ** 2).sum(axis=1) * self.weights[:count])

    def mean_loss(self, predicted: Floats) -> float:
        """Return the mean loss, rounded so that the order of a sum cannot change a ranking."""
        return round_significant(self.losses(predicted).sum() / self.weights[: len(predicted)].sum(), 9)

    def is_clearly_worse(self, predicted: Floats, best: Floats) -> bool:
        gaps = self.losses(predicted) - self.losses(best)
        gaps /= np.abs(gaps).max() or 1.0
        return bool(gaps.mean() > CLEARLY_WORSE * gaps.std() / np.sqrt(len(gaps)) + 1e-9)


def blend_weights(predictions: Floats, truth: Truth) -> Floats:
    """Return a weight for each entrant. Entrants join the blend one at a time, for as long as that lowers the loss.

    `predictions` has the shape (entrants, rows, outputs).
    """
    errors = ((predictions - truth.actual) * np.sqrt(truth.weights)[:, None]).reshape(len(predictions), -1)
    errors /= np.abs(errors).max() or 1.0
    gram = errors @ errors.T
    gram = np.round(gram / float(gram.diagonal().max() or 1.0), 10).astype(np.float64)
    parts, best, best_loss = list[int](), np.zeros(len(gram)), np.inf
    while len(parts) < min(MAX_PARTS, len(gram)):
        unused = [index for index in range(len(gram)) if index not in parts]
        tried = {index: _greedy_weights(gram, [*parts, index]) for index in unused}
        losses = {index: float(each @ gram @ each) for index, each in tried.items()}
        joining = min(losses, key=losses.__getitem__)
        if losses[joining] >= best_loss * (1 - MIN_GAIN):
            break
        parts, best, best_loss = [*parts, joining], tried[joining], losses[joining]
    return best


def _greedy_weights(gram: Floats, parts: list[int]) -> Floats:
    """Weigh these parts by Caruana's ensemble selection: each step of weight goes to the part that helps most."""
    counts = np.zeros(len(gram))
    for _ in range(WEIGHT_STEPS):
        counts[parts[int(np.argmin((2 * gram @ counts + gram.diagonal())[parts]))]] += 1
    return counts / WEIGHT_STEPS
