"""Progress messages that say which of many fits is running."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace

from indb.engines.base import Engine


@contextmanager
def within(engine: Engine, step: str) -> Iterator[None]:
    """Put `step` in front of every progress message during the block."""
    outer = engine.observer
    engine.observer = replace(outer, progress=lambda stage: outer.progress(f"{step}: {stage}"))
    try:
        yield
    finally:
        engine.observer = outer
