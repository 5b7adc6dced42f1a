"""Monotone constraints: reading `--monotone`, and making the values of a tree's leaves obey them."""

from collections.abc import Mapping, Sequence
from typing import Annotated

import numpy as np

from indb.core.arrays import Flags, Floats, Integers
from indb.core.errors import UsageError
from indb.core.options import Help, comma_separated
from indb.data.training import Training

Monotone = Annotated[
    list[str] | dict[str, str],
    Help("Columns along which the prediction may only rise or only fall, as debt=up,income=down."),
]
SIGNS = {"up": 1, "down": -1}


def constraints(given: Monotone) -> dict[str, int]:
    """Return 1 (up) or -1 (down) for each column, under the name that the user wrote."""
    if isinstance(given, dict):
        pairs = list(given.items())
    else:
        parts = (
            part for text in given for part in (comma_separated([text]) if text.count("=") != 1 else [text])
        )
        pairs = [(name.strip(), way.strip()) for name, _, way in (part.rpartition("=") for part in parts)]
    signs: dict[str, int] = {}
    for name, way in pairs:
        if not name or way.lower() not in SIGNS:
            cause = f'--monotone cannot be "{name}{"=" * bool(name)}{way}".'
            raise UsageError(cause, "Write it as debt=up,income=down.")
        if signs.setdefault(name, SIGNS[way.lower()]) != SIGNS[way.lower()]:
            raise UsageError(f'--monotone has "{name}" both up and down.', "Keep one of them.")
    return signs


def monotone_signs(training: Training, given: Monotone) -> Integers | None:
    """Return, for each feature, 1 or -1 if the number or the second class's probability must rise or fall, else 0."""
    if not given:
        return None
    target, features = training.target, training.features
    if target.classes > 2:
        cause = f'--monotone needs a number or two classes, but "{target.name}" has {target.classes}.'
        raise UsageError(cause, "Drop it, or predict one class against the rest.")
    signs, said = np.zeros(len(features), dtype=np.int64), []
    for asked, sign in constraints(given).items():
        name, index = training.named_feature(asked, "monotone")
        if index is None:  # it was left out, and so changes no prediction
            continue
        if features[index].is_category and not features[index].ordered:
            cause = f'--monotone needs an order, but "{name}" is a category without one.'
            raise UsageError(cause, f"Give it one, as --ordinal {name}=low,medium,high.")
        signs[index] = -sign if target.classes and not target.positive else sign
        said.append(f"never {'falls' if sign > 0 else 'rises'} as {name} rises")
    if said:
        subject = "The positive class's probability" if target.classes else "The prediction"
        training.notes.append(f"{subject} {', and '.join(said)}.")
    return signs


def ordered_pairs(reached: Mapping[int, Flags], signs: Integers, is_category: Sequence[bool]) -> Integers:
    """Return, in the shape (2, pairs), the pairs of leaves in which the first may not have the greater value.

    For each feature that the tree splits on, `reached` has the shape (leaves, codes), and says which codes can get to
    each leaf. A pair is two leaves that a row passes between when only a constrained feature moves up by one code.
    """
    pairs = [np.zeros((2, 0), dtype=np.int64)]
    for feature in (each for each in reached if signs[each]):
        # The first code is for missing values, and a category's last for unknown ones. Neither is in the order.
        ordered = reached[feature][:, 1 : -1 if is_category[feature] else None]
        ends, starts = ordered[:, :-1] & ~ordered[:, 1:], ordered[:, 1:] & ~ordered[:, :-1]
        for code in np.flatnonzero(ends.any(axis=0)).tolist():
            below, above = np.flatnonzero(ends[:, code]), np.flatnonzero(starts[:, code])
            meet = np.ones((len(below), len(above)), dtype=bool)
            for other in (codes for index, codes in reached.items() if index != feature):
                meet &= other[below].astype(np.float32) @ other[above].T.astype(np.float32) > 0
            first, second = np.nonzero(meet)
            pairs.append(np.array([below[first], above[second]])[:: signs[feature]])
    return np.hstack(pairs)


def isotonic(values: Floats, weights: Floats, pairs: Integers) -> Floats:
    """Return values that keep every pair in order, by pooling the worst violation until none is left."""
    values, weights, pool = values.copy(), np.maximum(weights, 1e-9), np.arange(len(values))
    lower, upper = pairs
    while len(lower) and (gaps := values[lower] - values[upper]).max() > 0:
        worst = np.argmax(gaps >= gaps.max() * (1 - 1e-9))
        members = (pool == pool[lower[worst]]) | (pool == pool[upper[worst]])
        values[members] = values[members] @ weights[members] / weights[members].sum()
        pool[members] = pool[lower[worst]]
    return values
