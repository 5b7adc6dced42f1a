"""Up to format 2, regressions and m5 stored unrounded prediction limits, which revealed the smallest and largest target."""

from typing import Any


def mark_exact_limits(algorithm: str, predictor: dict[str, Any]) -> None:
    if algorithm in ("linear", "logistic", "poisson", "m5") and "parts" not in predictor:
        predictor.get("overall", predictor)["has_exact_limits"] = True
