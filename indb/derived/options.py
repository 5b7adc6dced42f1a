"""What decides which derived columns a command tries."""

from dataclasses import dataclass, field
from typing import Annotated

from msgspec import Meta

from indb.core.options import Options
from indb.sqlgen.kinds import Column


class DerivedOptions(Options, frozen=True, kw_only=True):
    """The user's options, for all the kinds."""

    no_date_parts: Annotated[bool, Meta(description="Never add the weekday, month or hour of a date.")] = (
        False
    )


@dataclass(frozen=True)
class DeriveSettings:
    command: str
    """One of fit, rank, cluster, outliers and associate. `validate` and `compare` count as fit."""
    options: DerivedOptions = field(default_factory=DerivedOptions)
    time: Column | None = None
    """The --time-by column, unless the user's choice of columns rules out learning from it."""
    monotone: frozenset[str] = frozenset()
    """The columns in which the prediction must be monotone, case-folded."""
