"""Choosing each column's type and conversions from its tally."""

import re
import unicodedata
from collections.abc import Sequence
from dataclasses import dataclass, field, replace

from indb import expr as q
from indb.engines.relation import Column
from indb.errors import DataError
from indb.expr import Expr
from indb.features.numerals import are_few
from indb.loading import dates, numbers
from indb.loading.cells import Cells, cell
from indb.loading.options import SourceOptions
from indb.loading.spellings import MISSING, quoted
from indb.loading.survey import null_pattern
from indb.loading.tally import Family, Reading, Seen, Tally, Tidiness, rows_of, tidied
from indb.sections import counted

PLACES_FROM_SHARE = 0.2
"""Where this share of the values look like codes of places, NA is one too."""

_FAMILIES: tuple[Family, ...] = ("number", "date", "time", "boolean")
_WANTED: dict[str, Family] = {"integer": "number", "real": "number", "date": "date", "timestamp": "date"}
_WANTED |= {"time": "time"}


@dataclass(frozen=True)
class Converted:
    value: Expr
    conversions: list[str] = field(default_factory=list)


class Converter:
    """A column whose own values leave a doubt follows the options, or else the file's other columns."""

    def __init__(self, label: str, cells: Cells, tallies: Sequence[Tally], options: SourceOptions) -> None:
        self._label, self._cells, self._tallies = label, cells, tallies
        self._nulls = options.nulls
        self._has_own_marker = any(grid.declared for grid in cells.grids)

        def telling(family: Family) -> list[list[Seen]]:
            return [
                each.of(family) for each in tallies if 2 * rows_of(each.of(family)) > rows_of(each.present)
            ]

        marks = {numbers.proven_mark(values) for values in telling("number")} - {""}
        self._marks = dict.fromkeys(".,", *marks) if len(marks) == 1 else {}
        if options.decimal:
            self._marks = dict.fromkeys(".,", options.decimal)
        elif cells.decimal:
            # Where a point is the custom, another column's commas raise a doubt and do not settle it.
            self._marks["."] = "" if marks == {","} else cells.decimal
        orders = {dates.proven_order(values) for values in telling("date")} - {""}
        self._orders: list[str] = (
            [options.date_order] if options.date_order else list(orders) if len(orders) == 1 else []
        )

    def verbatim(self, place: int) -> Converted:
        return self._without(place, self._named_nulls(place), cell(place))

    def convert(self, place: int, name: str, wanted: Column | None) -> Converted:
        """`wanted` is the column as a model or the file itself declares it."""
        tally = self._tallies[place]
        if wanted and wanted.kind == "text":
            return self._as_text(place, wanted.known)
        if wanted and wanted.kind == "boolean":
            return self._as_boolean(place, name)
        required = _WANTED.get(wanted.kind) if wanted else None
        if wanted and required and not tally.present:
            return self._without(place, tally.spellings, q.cast(q.literal(None), wanted.type))
        family = required or max(_FAMILIES, key=lambda family: rows_of(tally.of(family)))
        if not required and 2 * rows_of(tally.of(family)) <= rows_of(tally.present):
            return self._as_text(place)
        if not required and (reason := numbers.code_reason(tally.of("number"))):
            return self._as_text(place, remark=reason)

        reading = self._reading(place, family)
        if odd := [each for each in tally.present if each not in reading.accepted]:
            return self._with_odd_values(place, name, family, reading, odd, required is not None)
        if reading.doubt:
            cause, remedy = reading.doubt
            raise DataError(f'{self._label}: the column "{name}" holds {cause}.', remedy)
        value = reading.value
        if wanted and wanted.kind == "real":
            value = q.cast(value, "FLOAT" if wanted.type == "FLOAT" else "DOUBLE")
        return self._without(place, tally.spellings, value, self._tidying(place) + reading.conversions)

    def _text(self, place: int) -> Expr:
        return tidied(cell(place), self._tallies[place].tidiness)

    def _reading(self, place: int, family: Family) -> Reading:
        text, values = self._text(place), self._tallies[place].of(family)
        if family == "number":
            return numbers.reading(text, values, self._marks)
        if family == "date":
            return dates.reading(text, values, self._orders)
        if family == "time":
            return Reading("TIME", dates.time_of_day(text), values)
        return Reading("BOOLEAN", q.try_cast(text, "BOOLEAN"), values)

    def _with_odd_values(
        self, place: int, name: str, family: Family, reading: Reading, odd: list[Seen], required: bool
    ) -> Converted:
        """Nothing is turned into NULL unasked. The column stays text, unless that would make it useless."""
        count, example = rows_of(odd), odd[0].example
        few = are_few(count, rows_of(reading.accepted))
        where = self._cells.whereabouts(place, example) if few or required else ""
        found = quoted(example) + where + (f" and {counted(count - 1, 'other')}" if count > 1 else "")
        # Training reads plain numbers that are held as text, and leaves out the odd ones.
        trains_anyway = family == "boolean" or (family == "number" and not reading.conversions)
        if not required and (trains_anyway or not few):
            return self._as_text(place, remark=f"kept as text, as it holds {found} among {family}s")
        problem = f"must hold {family}s, but has {found}" if required else f"has {found} among its {family}s"
        keep = "" if required else f", or keep the column as written with --text {quoted(name)}"
        raise DataError(
            f'{self._label}: the column "{name}" {problem}.',
            f"Correct the file, or make that value NULL with --null {quoted(example)}{keep}.",
        )

    def _named_nulls(self, place: int) -> list[str]:
        pattern = null_pattern(["", *self._nulls])
        return [spelling for spelling in self._tallies[place].spellings if re.fullmatch(pattern, spelling)]

    def _as_text(self, place: int, known: Sequence[str] = (), remark: str = "") -> Converted:
        tally, remarks = self._tallies[place], [remark] if remark else []
        usual = [] if self._nulls or self._has_own_marker else [s for s in MISSING if s not in known]
        missing = [spelling for spelling in tally.spellings if spelling in usual]
        places = rows_of(each for each in tally.present if each.shape == "place")
        if "NA" in missing and places >= max(1, PLACES_FROM_SHARE * rows_of(tally.present)):
            missing.remove("NA")
            remarks.append('"NA" kept as a value among codes')
        text = self._text(place)
        converted = self._without(
            place, missing + self._named_nulls(place), text, self._tidying(place) + remarks
        )
        # A model that was trained on a table may know values that tidying would change.
        untidy = [level for level in known if not level or level != _tidied(level)]
        if not untidy:
            return converted
        raw = q.coalesce(cell(place), q.literal(""))
        return replace(converted, value=q.when(q.one_of(raw, untidy), raw, converted.value))

    def _as_boolean(self, place: int, name: str) -> Converted:
        text = self._text(place)
        complaint = q.concat(q.literal(f'the column "{name}" must hold true or false, but has '), text)
        value = q.coalesce(q.try_cast(text, "BOOLEAN"), q.when(q.not_null(text), q.call("error", complaint)))
        return self._without(place, self._tallies[place].spellings, value)

    def _tidying(self, place: int) -> list[str]:
        tally = self._tallies[place]
        said = {Tidiness.SPACES: "spaces trimmed", Tidiness.UNUSUAL: "spaces and accents tidied"}
        return [said[tally.tidiness]] if tally.tidiness and tally.present else []

    def _without(
        self, place: int, missing: Sequence[str], value: Expr, conversions: Sequence[str] = ()
    ) -> Converted:
        """The value, or NULL for these spellings."""
        if not missing:
            return Converted(value, list(conversions))
        said = [
            f"{quoted(spelling) if spelling else 'blanks'} read as NULL" for spelling in sorted(set(missing))
        ]
        is_missing = q.one_of(self._text(place), missing)
        return Converted(q.when(is_missing, q.literal(None), value), [*said, *conversions])


def _tidied(text: str) -> str:
    return unicodedata.normalize("NFC", " ".join(re.split(r"[^\S\t\r\n]", text))).strip().strip("\0")
