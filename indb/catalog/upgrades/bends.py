"""Up to format 2, mlp and knn took the asinh of each scaled number. Now the encoding does, as the number's `bend`."""

from typing import Any


def add_bends(algorithm: str, predictor: dict[str, Any]) -> None:
    is_bent = "layers" in predictor
    if isinstance(metric := predictor.get("metric"), dict) and "squashes" in metric:
        is_bent = metric["is_learned"] = metric.pop("squashes")
    for number in predictor["encoding"]["numbers"] if is_bent else ():
        number["bend"] = {"low": number["centre"], "high": number["centre"], "unit": number["scale"]}
