"""The four kinds of source that a command reads rows from. `data/loading/sources.py` opens them."""

from collections.abc import Mapping
from dataclasses import dataclass, field

Categories = Mapping[str, tuple[str, ...]]
"""The columns that are categorical whatever their type. An ordered one lists its levels, in order."""


@dataclass(frozen=True)
class Table:
    """A table or a view in the database."""

    name: str


@dataclass(frozen=True)
class File:
    """A data file, a glob, or a folder of Parquet files."""

    name: str


@dataclass(frozen=True)
class Query:
    """One SELECT, as the user wrote it."""

    text: str


@dataclass(frozen=True, eq=False)
class Frame:
    """A pandas or polars frame, an Arrow table or a DuckDB relation."""

    data: object
    categories: Categories = field(default_factory=dict)
    """Categorical columns that the frame's own types do not show to be so."""


DataSource = Table | File | Query | Frame
