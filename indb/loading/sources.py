"""What `--table` names: a table, a view or a file."""

from collections.abc import Sequence

from indb.engines.base import Engine
from indb.engines.relation import Column, Relation
from indb.loading.files import is_file_name, read_file
from indb.options import Options


class SourceOptions(Options, frozen=True, kw_only=True):
    """How to read a file."""


def open_source(
    engine: Engine, name: str, options: SourceOptions, expected: Sequence[Column] = ()
) -> Relation:
    """`expected` are the columns that a model will read, with the types that they had in training."""
    if is_file_name(name):
        return engine.find(name) or read_file(engine, name)
    return engine.relation(name)
