"""Keeping Python's garbage collector from slowing a command."""

import gc
from collections.abc import Iterator
from contextlib import contextmanager

NEW_OBJECTS_PER_COLLECTION = 100_000


@contextmanager
def rare_collections() -> Iterator[None]:
    """Collect garbage less often for a while. SQL trees are many short-lived objects, and frequent collections would age
    them, until Python searches every object of the user's program too."""
    usual, *older = gc.get_threshold()
    if (
        not 0 < usual < NEW_OBJECTS_PER_COLLECTION
    ):  # the program, or a command in another thread, has seen to it
        yield
        return
    gc.set_threshold(NEW_OBJECTS_PER_COLLECTION, *older)
    try:
        yield
    finally:
        gc.set_threshold(usual, *older)
