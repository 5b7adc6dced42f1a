"""How many rounds of a boosted model to use."""

from indb.core.errors import DataError, UsageError


def chosen_rounds(asked: int | None, stored: int) -> int:
    if not stored:
        raise DataError("The model has no trees.", "Train it, and save it again.")
    if asked and asked > stored:
        raise UsageError(
            f"--rounds is {asked:,}, but the model has only {stored:,}.", "Lower it, or drop it."
        )
    return asked or stored
