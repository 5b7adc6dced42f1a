"""What decides which derived columns a command tries."""

from dataclasses import dataclass, field
from typing import Annotated

from indb.core.errors import UsageError
from indb.core.options import Help, Options
from indb.data.rows.rows import Rows
from indb.sqlgen.kinds import Column


class DerivedOptions(Options, frozen=True, kw_only=True):
    """The user's options, for all the kinds."""

    no_date_parts: Annotated[bool, Help("Never add the weekday, month or hour of a date.")] = False
    words: Annotated[
        list[str], Help("Read these columns as text, whether or not their words seem to help.")
    ] = []
    no_words: Annotated[bool, Help("Read no column as text.")] = False

    def __post_init__(self) -> None:
        if self.words and self.no_words:
            raise UsageError("--words cannot go with --no-words.", "Choose one.")


@dataclass(frozen=True)
class Links:
    """The main table's part in --join and --as-of. With --join it is a `LinkGraph`, which knows the other tables."""

    keys: list[Column] = field(default_factory=list)
    """The main table's columns that links start from."""
    as_of: Column | None = None
    table_names: list[str] = field(default_factory=list)
    """The related tables. What is learned is shown only to those who may read them all."""
    notes: list[str] = field(default_factory=list)

    @property
    def main_columns(self) -> list[Column]:
        """The columns that must be read, whether or not they are features."""
        return list(dict.fromkeys([*self.keys, *filter(None, [self.as_of])]))


@dataclass(frozen=True)
class DeriveSettings:
    command: str
    """One of fit, rank, cluster, outliers and associate. `validate` and `compare` count as fit."""
    options: DerivedOptions = field(default_factory=DerivedOptions)
    time: Column | None = None
    """The --time-by column, unless the user's choice of columns rules out learning from it."""
    monotone: frozenset[str] = frozenset()
    """The columns in which the prediction must be monotone, case-folded."""
    links: Links = field(default_factory=Links)
    predicts_logarithm: bool = False
    """Whether the learner is linear in the logarithm of the target."""
    before_resampling: Rows | None = None
    """With --resample, the training rows as they were."""
