"""Helpers that override how sqlglot writes some nodes of a dialect."""

import zlib
from collections.abc import Callable, Mapping
from typing import Any

from sqlglot import exp
from sqlglot.generator import Generator

Spellings = Mapping[type[exp.Expr], Callable[[Any, Any], str]]
"""Maps a node type to a function that takes the generator and a node, and returns the node's SQL."""


def with_spellings(generator: type[Generator], spellings: Spellings) -> type[Generator]:
    return type(generator.__name__, (generator,), {"TRANSFORMS": {**generator.TRANSFORMS, **spellings}})


def real_division(type_name: str) -> Callable[[Generator, exp.Div], str]:
    """Return a spelling of / that never does integer division. sqlglot's own modifies nodes, which indb shares."""
    return lambda self, node: f"CAST({self.sql(node.this)} AS {type_name}) / {self.sql(node.expression)}"


def renamed_types(names: Mapping[exp.DType, str], generator: type[Generator]) -> Callable[[Any, Any], str]:
    return lambda self, node: names.get(node.this) or generator.datatype_sql(self, node)


def fingerprint(text: str) -> str:
    """Return a short hash that keeps two names distinct after an engine's naming rules have made them alike."""
    return f"{zlib.crc32(text.encode()):08x}"
