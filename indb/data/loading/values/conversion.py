"""Choosing each column's type and conversions from its tally."""

import re
import unicodedata
from collections.abc import Sequence
from dataclasses import dataclass, field, replace

from sqlglot import exp

from indb.core.errors import DataError
from indb.core.sections import counted
from indb.data.loading.cells import Cells, cell
from indb.data.loading.values import dates, numbers
from indb.data.loading.values.conventions import Conventions
from indb.data.loading.values.survey import null_pattern
from indb.data.loading.values.tally import Cleaning, Family, Parsing, Tally, ValueGroup, cleaned, rows_of
from indb.data.profiling.numerals import are_few
from indb.data.spellings import MISSING, PLACE_CODE, quoted
from indb.engines.reading import ColumnReading
from indb.sqlgen import expr as q
from indb.sqlgen.kinds import Column, is_zoned

MIN_REGION_CODE_SHARE = 0.2
"""If this share of the values look like codes of countries or states, "NA" is such a code, and not missing."""

_FAMILIES: tuple[Family, ...] = ("number", "date", "time", "boolean")
_WANTED: dict[str, Family] = {"integer": "number", "real": "number", "date": "date", "timestamp": "date"}
_WANTED |= {"time": "time"}


@dataclass(frozen=True)
class Converted:
    value: q.Expr
    conversions: list[str] = field(default_factory=list)
    reading: ColumnReading = field(default_factory=ColumnReading)


@dataclass(frozen=True)
class Converter:
    """Builds the SQL that converts one column's text to its type. `label` names the file in messages."""

    label: str
    name: str
    index: int
    tally: Tally
    cells: Cells
    nulls: Sequence[str]
    conventions: Conventions

    def verbatim(self) -> Converted:
        converted = self._with_nulls(self._named_nulls(), self._untyped(cell(self.index)))
        return replace(converted, reading=ColumnReading(is_nominal=True, is_verbatim=True))

    def convert(self, wanted: Column | None) -> Converted:
        """Convert the column. `wanted` is its type, if a model or the file itself declares one."""
        tally = self.tally
        if wanted and wanted.kind == "text":
            reading = ColumnReading(is_nominal=wanted.is_nominal)
            return replace(self._as_text(wanted.known_levels), reading=reading)
        if wanted and wanted.kind == "boolean":
            return self._as_boolean()
        required = _WANTED.get(wanted.kind) if wanted else None
        if wanted and required and not tally.present:
            return self._with_nulls(tally.spellings, q.cast(q.literal(None), wanted.type))
        family = required or max(_FAMILIES, key=lambda family: rows_of(tally.of(family)))
        if not required and 2 * rows_of(tally.of(family)) <= rows_of(tally.present):
            return self._as_text()
        if not required and (reason := numbers.code_reason(tally.of("number"))):
            return self._as_text(remark=reason)

        parsing = self._parsing(family)
        if odd := [each for each in tally.present if each not in parsing.accepted]:
            return self._with_odd_values(family, parsing, odd, required is not None)
        remembered = (
            self.conventions.column_reading(self.index, parsing) if family == "number" else parsing.reading
        )
        if wanted and family == "number" and not parsing.doubt:
            parsing = self.conventions.as_in_training(self.index, parsing)
        if family == "date":
            parsing = _with_zone(parsing, wanted)
        if parsing.doubt:
            cause, remedy = parsing.doubt
            raise DataError(f'{self.label}: the column "{self.name}" holds {cause}.', remedy)
        value = parsing.value
        if wanted and wanted.kind == "real":
            value = q.cast(value, "FLOAT" if wanted.type == "FLOAT" else "DOUBLE")
        converted = self._with_nulls(tally.spellings, value, self._cleaning_notes() + parsing.conversions)
        return replace(converted, reading=remembered)

    def _untyped(self, text: q.Expr) -> q.Expr:
        return numbers.with_points(text) if self.cells.grid.has_typed_numbers else text

    @property
    def _text(self) -> q.Expr:
        return cleaned(cell(self.index), self.tally.cleaning)

    def _parsing(self, family: Family) -> Parsing:
        text, values = self._text, self.tally.of(family)
        if family == "number":
            return numbers.choose_parsing(text, values, self.conventions.marks(self.index))
        if family == "date":
            return dates.choose_parsing(text, values, self.conventions.orders(self.index))
        if family == "time":
            return Parsing("TIME", dates.time_of_day(text), values)
        return Parsing("BOOLEAN", q.try_cast(text, "BOOLEAN"), values)

    def _with_odd_values(
        self, family: Family, parsing: Parsing, odd: list[ValueGroup], required: bool
    ) -> Converted:
        """Handle values that do not fit the column's type. They never become NULL unless the user asks for it.

        The column stays text, or if a model could not use it as text, the file is refused.
        """
        count, example = rows_of(odd), odd[0].example
        few = are_few(count, rows_of(parsing.accepted))
        where = self.cells.line_of(self.index, example) if few or required else ""
        found = quoted(example) + where + (f" and {counted(count - 1, 'other')}" if count > 1 else "")
        # Training can still read plain numbers from a text column, and takes the odd values as missing.
        trains_anyway = family == "boolean" or (family == "number" and not parsing.conversions)
        if not required and (trains_anyway or not few):
            return self._as_text(remark=f"kept as text, as it holds {found} among {family}s")
        problem = f"must hold {family}s, but has {found}" if required else f"has {found} among its {family}s"
        keep = "" if required else f", or keep the column as written with --text {quoted(self.name)}"
        remedy = f"Correct the file, or make that value NULL with --null {quoted(example)}{keep}."
        raise DataError(f'{self.label}: the column "{self.name}" {problem}.', remedy)

    def _named_nulls(self) -> list[str]:
        pattern = null_pattern(["", *self.nulls])
        return [spelling for spelling in self.tally.spellings if re.fullmatch(pattern, spelling)]

    def _as_text(self, known: Sequence[str] = (), remark: str = "") -> Converted:
        tally, remarks = self.tally, [remark] if remark else []
        usual = [] if self.nulls or self.cells.grid.declared else [s for s in MISSING if s not in known]
        missing = [spelling for spelling in tally.spellings if spelling in usual]
        codes = rows_of(each for each in tally.present if each.shape == "region code")
        could_be_code = not known or any(re.fullmatch(PLACE_CODE, level) for level in known)
        has_codes = codes >= max(1, MIN_REGION_CODE_SHARE * rows_of(tally.present))
        if "NA" in missing and could_be_code and has_codes:
            missing.remove("NA")
            remarks.append('"NA" kept as a value among codes')
        text = self._untyped(self._text)
        converted = self._with_nulls(missing + self._named_nulls(), text, self._cleaning_notes() + remarks)
        # A model that was trained on a table may know values that cleaning would change.
        unclean = [level for level in known if not level or level != _clean_level(level)]
        if not unclean:
            return converted
        raw = q.coalesce(cell(self.index), q.literal(""))
        return replace(converted, value=q.when(q.one_of(raw, unclean), raw, converted.value))

    def _as_boolean(self) -> Converted:
        text = self._text
        complaint = q.concat(q.literal(f'the column "{self.name}" must hold true or false, but has '), text)
        value = q.coalesce(q.try_cast(text, "BOOLEAN"), q.when(q.not_null(text), q.call("error", complaint)))
        return self._with_nulls(self.tally.spellings, value)

    def _cleaning_notes(self) -> list[str]:
        said = {Cleaning.TRIM: "spaces trimmed", Cleaning.NORMALIZE: "spaces and accents tidied"}
        return [said[self.tally.cleaning]] if self.tally.cleaning and self.tally.present else []

    def _with_nulls(
        self, missing: Sequence[str], value: q.Expr, conversions: Sequence[str] = ()
    ) -> Converted:
        """Make the value NULL where the cell has one of the `missing` spellings."""
        if not missing:
            return Converted(value, list(conversions))
        said = [f"{quoted(each) if each else 'blanks'} read as NULL" for each in sorted(set(missing))]
        return Converted(q.when(q.one_of(self._text, missing), q.literal(None), value), [*said, *conversions])


def _with_zone(parsing: Parsing, wanted: Column | None) -> Parsing:
    """Keep times with offsets as instants. A model that was trained without a zone gets them as plain times in UTC,
    because that is how indb 0.2 loaded them."""
    has_offsets, mixed = parsing.reading.has_offsets, dates.mixed_zones(parsing.accepted)
    if wanted and not is_zoned(wanted.type):
        moved = ["times moved to UTC"] if has_offsets or mixed else []
        return replace(parsing, conversions=[*parsing.conversions, *moved])
    if has_offsets:
        return replace(parsing, value=exp.AtTimeZone(this=parsing.value, zone=q.literal("UTC")))
    return replace(parsing, doubt=parsing.doubt or mixed)


def _clean_level(text: str) -> str:
    return unicodedata.normalize("NFC", " ".join(re.split(r"[^\S\t\r\n]", text))).strip().strip("\0")
