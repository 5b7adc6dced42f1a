"""The table of the kinds of derived column. Adding a kind takes a file or folder, and a line here."""

from collections.abc import Callable
from dataclasses import dataclass
from pkgutil import resolve_name
from typing import cast

from indb.core.errors import DataError
from indb.data.profiling.selection import BaseSelection
from indb.derived.options import DeriveSettings
from indb.derived.sources import date_columns, link_columns, text_columns
from indb.model.derivation import Derivation
from indb.sqlgen.kinds import Column


@dataclass(frozen=True)
class DerivedKind:
    """A kind's class and function are named as "module:name", and are imported only when they are used."""

    source_columns: Callable[[BaseSelection, DeriveSettings], list[Column]]
    """Returns the table's columns that the kind would read, which may be left out as features. If there are
    none, the kind does not apply. Every fit calls it, so it runs no query."""
    fit_function: str
    """It takes a `DeriveInput`, and returns a `FittedDerivation` for each derivation that is worth adding."""
    stored_class: str
    """A subclass of `Derivation`."""


DERIVED_KINDS = {
    "date_parts": DerivedKind(
        date_columns,
        "indb.derived.date_parts.fitting:fit_date_parts",
        "indb.derived.date_parts.calendar:DateParts",
    ),
    "related": DerivedKind(
        link_columns,
        "indb.derived.related.fitting:fit_related",
        "indb.derived.related.derivation:RelatedColumns",
    ),
    "text": DerivedKind(
        text_columns, "indb.derived.text.fitting:fit_text", "indb.derived.text.derivation:TextScores"
    ),
}


def derivation_class(kind: str) -> type[Derivation]:
    if kind not in DERIVED_KINDS:
        raise DataError(f'There is no kind of derived column "{kind}".', "Upgrade indb.")
    return cast(type[Derivation], resolve_name(DERIVED_KINDS[kind].stored_class))
