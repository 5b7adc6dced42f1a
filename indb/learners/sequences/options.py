"""The options of sequential patterns."""

from typing import Annotated

from indb.core.options import Help, Options

MAX_SIZE = 50


class EventOptions(Options, frozen=True, kw_only=True):
    entity: Annotated[str | None, Help("The column that says whose event a row is, such as a customer.")] = (
        None
    )
    order_by: Annotated[str | None, Help("The column with the event's date, time or number.")] = None
    item: Annotated[str | None, Help("The column that says what happened.")] = None
    where: Annotated[str | None, Help("Use only rows that meet this SQL condition.")] = None


class SequenceOptions(Options, frozen=True, kw_only=True):
    support: (
        Annotated[
            float,
            Help("The least share of the entities; by default, what gives up to 5,000 patterns.", gt=0, le=1),
        ]
        | None
    ) = None
    max_gap: Annotated[
        str | float | None, Help("The longest wait from one step to the next, as in 30d, 12h or 5min.")
    ] = None
    max_span: Annotated[
        str | float | None, Help("The longest time from a pattern's first step to its last.")
    ] = None
    max_size: (
        Annotated[int, Help("The most items in a pattern; 3 if there is no --support.", ge=1, le=MAX_SIZE)]
        | None
    ) = None
    max_patterns: Annotated[
        int, Help("Refuse a support that is forecast to give more patterns.", ge=1, le=1_000_000)
    ] = 100_000
    confidence: Annotated[float, Help("A rule's least confidence.", ge=0, le=1)] = 0.0
    significance: Annotated[
        float, Help("The accepted risk that any rule is due to chance; 1 for no test.", gt=0, le=1)
    ] = 0.05
