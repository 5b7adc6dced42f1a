"""Up to format 2, the limits of regressions and of m5 were not rounded, and so gave away two rows' values."""

from typing import Any


def mark_exact_limits(algorithm: str, predictor: dict[str, Any]) -> None:
    if algorithm in ("linear", "logistic", "poisson", "m5") and "parts" not in predictor:
        predictor.get("overall", predictor)["has_exact_limits"] = True
