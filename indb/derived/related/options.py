"""The options that link other tables to the main one. Every fit imports this module."""

from typing import Annotated

from indb.core.errors import UsageError
from indb.core.options import Help, Options


class RelatedOptions(Options, frozen=True, kw_only=True):
    join: Annotated[
        list[str],
        Help("Link two tables, as payments.customer_id=customers.customer_id. May be repeated."),
    ] = []
    known_at: Annotated[
        list[str],
        Help("When a related table's rows became known, as payments.paid_on. May be repeated."),
    ] = []
    as_of: Annotated[
        str | None,
        Help("The column that says when each prediction is made. Only earlier related rows count."),
    ] = None
    always_known: Annotated[
        list[str],
        Help("A related table whose rows may all be used, although it has dates. May be repeated."),
    ] = []
    exact_times: Annotated[
        list[str],
        Help(
            "A related table whose --known-at is exact, though it looks like the start of a period. May be repeated."
        ),
    ] = []

    def __post_init__(self) -> None:
        if (self.known_at or self.always_known) and not self.join:
            option = "--known-at" if self.known_at else "--always-known"
            raise UsageError(f"{option} needs --join.", "Say how that table is linked to the main one.")
        if self.exact_times and not self.known_at:
            raise UsageError("--exact-times needs --known-at.", "Say when that table's rows became known.")
        if self.known_at and not self.as_of:
            raise UsageError(
                "--known-at needs --as-of.", "Name the column that says when each prediction is made."
            )
