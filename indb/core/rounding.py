"""Rounding to significant digits."""


def round_significant(value: float, digits: int) -> float:
    """Round to this many significant digits.

    The last bits of a parallel sum differ from run to run. Rounding them off keeps a model reproducible.
    """
    return float(f"{value:.{digits}g}")
