"""The conversions from each format to the next, and the loop that applies them."""

from collections.abc import Callable, Iterator
from typing import Any

import msgspec

from indb.catalog.format import FORMAT
from indb.catalog.upgrades.date_parts import derive_date_parts
from indb.catalog.upgrades.trees import unpack_trees

Conversion = Callable[[str, dict[str, Any]], None]
"""Takes an algorithm's name and the fields of its predictor, and changes the fields in place."""


def add_bends(algorithm: str, predictor: dict[str, Any]) -> None:
    """Up to format 2, mlp and knn took the asinh of each scaled number. Now the encoding does, as the number's `bend`."""
    is_bent = "layers" in predictor
    if isinstance(metric := predictor.get("metric"), dict) and "squashes" in metric:
        is_bent = metric["is_learned"] = metric.pop("squashes")
    for number in predictor["encoding"]["numbers"] if is_bent else ():
        number["bend"] = {"low": number["centre"], "high": number["centre"], "unit": number["scale"]}


def mark_exact_limits(algorithm: str, predictor: dict[str, Any]) -> None:
    """Up to format 2, regressions and m5 stored unrounded prediction limits, which revealed the smallest and largest target."""
    if algorithm in ("linear", "logistic", "poisson", "m5") and "parts" not in predictor:
        predictor.get("overall", predictor)["has_exact_limits"] = True


UPGRADES: dict[int, list[Conversion]] = {
    1: [],
    2: [unpack_trees, add_bends, mark_exact_limits, derive_date_parts],
}
"""For each earlier format, the conversions that turn a predictor into one of the next format."""


def _predictors(owner: dict[str, Any]) -> Iterator[tuple[str, dict[str, Any]]]:
    """Yield the algorithm and the fields of a model's predictor, after those of all its parts."""
    for part in owner["predictor"].get("parts", ()):
        yield from _predictors(part)
    yield owner["algorithm"], owner["predictor"]


def upgrade(text: str, version: int) -> bytes:
    """Return the JSON of a model of an earlier format in the current format."""
    if version not in UPGRADES:
        raise msgspec.ValidationError(f"There is no format {version}")
    model = msgspec.json.decode(text)
    try:
        for step in range(version, FORMAT):
            for convert in UPGRADES[step]:
                for algorithm, predictor in _predictors(model):
                    convert(algorithm, predictor)
    except (AttributeError, LookupError, OverflowError, TypeError, ValueError) as error:
        raise msgspec.ValidationError(f"It is not a model of format {version}") from error
    return msgspec.json.encode(model | {"format": FORMAT})
