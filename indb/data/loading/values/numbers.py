"""Recognising and parsing numbers as people write them: decimal commas, thousands separators, signs and units."""

import re
from collections.abc import Collection
from dataclasses import dataclass

from indb.data.loading.values.tally import Parsing, ValueGroup, either, literally, matches, replaced, rows_of
from indb.data.profiling.numerals import are_few
from indb.data.spellings import CURRENCY, TYPED_POINT, UNIT, quoted, untyped
from indb.engines.reading import ColumnReading
from indb.sqlgen import expr as q

_WHOLE = "(?:0|[1-9][0-9]*)"
_LEAD = "[1-9][0-9]{0,2}"
_POWER = "[eE][-+]?[0-9]{1,3}"
_SPACED = f"{_LEAD}(?:[ '’][0-9]{{3}})+"


@dataclass(frozen=True)
class _Shape:
    pattern: str
    mark: str = ""
    """The decimal mark that a number of this shape must have."""
    fraction: bool = False
    """Whether it needs a DOUBLE."""
    grouped: bool = False
    ambiguous: str = ""
    """A mark that may be decimal, or may separate thousands."""


SHAPES = {
    "whole": _Shape("0|[1-9][0-9]{0,17}"),
    "long": _Shape("[1-9][0-9]{18,}", fraction=True),
    "code": _Shape("0[0-9]+"),
    "code, point": _Shape(r"0[0-9]+\.[0-9]+", ".", fraction=True),
    "code, comma": _Shape("0[0-9]+,[0-9]+", ",", fraction=True),
    "typed": _Shape(f"[0-9]+{TYPED_POINT}[0-9]+(?:{_POWER})?", fraction=True),
    "thousands or point": _Shape(rf"{_LEAD}\.[0-9]{{3}}", ambiguous="."),
    "thousands or comma": _Shape(f"{_LEAD},[0-9]{{3}}", ambiguous=","),
    "point": _Shape(rf"(?:{_WHOLE}\.[0-9]*|\.[0-9]+)(?:{_POWER})?", ".", fraction=True),
    "comma": _Shape(f"{_WHOLE},[0-9]+(?:{_POWER})?", ",", fraction=True),
    "power": _Shape(f"{_WHOLE}{_POWER}", fraction=True),
    "commas": _Shape(f"{_LEAD}(?:,[0-9]{{2,3}})+,[0-9]{{3}}", ".", grouped=True),
    "points": _Shape(rf"{_LEAD}(?:\.[0-9]{{3}}){{2,}}", ",", grouped=True),
    "spaces": _Shape(_SPACED, grouped=True),
    "groups, point": _Shape(rf"(?:{_SPACED}|{_LEAD}(?:,[0-9]{{2,3}})*,[0-9]{{3}})\.[0-9]+", ".", True, True),
    "groups, comma": _Shape(rf"(?:{_SPACED}|{_LEAD}(?:\.[0-9]{{3}})+),[0-9]+", ",", True, True),
}
"""The patterns of numbers, by name. A value has the first shape that matches its digits."""

_DIGITS = f"[.,]?[0-9](?:[0-9.,{TYPED_POINT}]|[ '’][0-9])*(?:{_POWER})?"
_SIGNED = f"(?:(?:{CURRENCY}) ?)?[-+]?#(?: ?(?:{UNIT}))?"
_FRAME = either([f"[-+]? ?{_SIGNED}", f"{_SIGNED}-", rf"(?:(?:{CURRENCY}) ?)?\({_SIGNED}\)"])
"""Matches a number's frame: the signs and unit around it, with # standing for the digits."""
_BARE = {"#", "-#", "+#"}
_FOREIGN, _ASCII = "０１２３４５６７８９．，−–－％", "0123456789.,---%"
_LARGEST = 2**63 - 1


def _in_ascii(text: q.Expr) -> q.Expr:
    return q.call("translate", text, q.literal(_FOREIGN), q.literal(_ASCII))


def helper_columns(text: q.Expr) -> dict[str, q.Expr]:
    """Return the helper columns that `kinds` reads."""
    plain = _in_ascii(text)
    digits = q.call("regexp_extract", plain, q.literal(_DIGITS))
    frame = q.call("regexp_replace", plain, q.literal(_DIGITS), q.literal("#"))
    return {"digits": digits, "frame": frame, "foreign": q.ne(plain, text)}


def kinds(text: q.Expr) -> list[tuple[q.Expr, q.Expr, q.Expr]]:
    """Return SQL for each way to write a number: the condition that detects it, its shape and its frame."""
    digits, frame = q.column("digits"), q.column("frame")
    fits_bigint = q.all_of([matches(digits, "[1-9][0-9]{18}"), q.le(digits, q.literal(str(_LARGEST)))])
    branches = [(matches(digits, each.pattern), q.literal(name)) for name, each in SHAPES.items()]
    shape = q.case([(fits_bigint, q.literal("whole")), *branches])
    is_telephone = matches(text, r"\+[0-9 ]{9,}")
    is_number = q.all_of([matches(frame, _FRAME), q.not_null(shape), q.negated(is_telephone)])
    infinity = matches(text, "(?i)[-+]?inf(?:inity)?"), q.literal("power"), q.literal("#")
    marked_frame = q.when(q.column("foreign"), q.concat(frame, q.literal("~")), frame)
    return [infinity, (is_number, shape, marked_frame)]


def _frames(values: list[ValueGroup]) -> set[str]:
    return {each.detail.removesuffix("~") for each in values}


def _is_foreign(values: list[ValueGroup]) -> bool:
    return any(each.detail.endswith("~") for each in values)


def _unit(value: ValueGroup) -> str:
    return re.sub(r"[-+#()~ ]", "", value.detail)


def resembles(text: q.Expr, values: list[ValueGroup]) -> q.Expr:
    """Return the SQL condition that a text is a number written like these values, and so cannot change how they are parsed."""
    return matches(_in_ascii(text) if _is_foreign(values) else text, _pattern(values))


def pattern_without(barred: Collection[str], values: list[ValueGroup]) -> str:
    """Return a pattern of numbers that resemble these values, and hold none of the `barred` quotes or separators."""
    kept = [
        each
        for each in values
        if not set(barred) & set(each.example)
        and not ("," in barred and SHAPES[each.shape].grouped)
        and not _is_foreign([each])
    ]
    return _pattern(kept)


def _pattern(values: list[ValueGroup]) -> str:
    shapes = {each.shape for each in values} | {"whole"}
    if "point" in shapes:
        shapes |= {"power"}
    digits = [SHAPES[name].pattern for name in sorted(shapes)]
    digits += ["[1-8][0-9]{18}"] if any(len(each.example) >= 19 for each in values) else []
    frames = _frames(values) | ({"-#"} if "#" in _frames(values) else set())
    return either(map(literally, sorted(frames))).replace("#", either(digits))


def zero_padded(values: list[ValueGroup]) -> list[ValueGroup]:
    return [each for each in values if each.shape.startswith("code")]


def decimals(values: list[ValueGroup]) -> list[ValueGroup]:
    """Return the values that have a point or a comma, and no leading zero."""
    return [each for each in values if re.search("[.,]", untyped(each.example)) and not zero_padded([each])]


def code_reason(values: list[ValueGroup]) -> str | None:
    """Return why these digits are codes that must stay text, or None if they are numbers."""
    if (zeros := zero_padded(values)) and not any(map(_unit, zeros)):
        count, fractions = rows_of(zeros), rows_of(decimals(values))
        # Among decimals, a few leading zeros are typing slips. Real codes such as 250.4 come with others like 038.9.
        are_codes = count <= fractions and all(each.shape == "code" for each in zeros)
        are_slips = are_few(count, rows_of(values) - count) or are_codes
        if not (fractions and are_slips):
            return "kept as text for its leading zeros"
    shapes = {each.shape for each in values}
    return "kept as text, being too long for a number" if shapes - {"whole"} == {"long"} else None


def rough_size(values: list[ValueGroup]) -> float:
    """Return the largest of the groups' examples. Each is its group's last in text order, so under 2 means all values are."""
    examples = (untyped(each.example).replace(",", ".") for each in values)
    found = (re.search(r"[0-9]*\.?[0-9]+(?:[eE][-+]?[0-9]+)?", example) for example in examples)
    return max((float(match[0]) for match in found if match), default=0)


def proven_mark(values: list[ValueGroup]) -> str:
    """Return the decimal mark of most of the unambiguous values, or an empty text if there are none."""
    rows = {mark: rows_of(each for each in values if SHAPES[each.shape].mark == mark) for mark in ".,"}
    return max(rows, key=rows.__getitem__) if any(rows.values()) else ""


def choose_parsing(text: q.Expr, values: list[ValueGroup], marks: dict[str, str]) -> Parsing:
    """Choose how to parse a column of numbers. `marks` comes from `Conventions.marks`."""
    units = {_unit(each) for each in values} - {""}
    unit = max(sorted(units), key=lambda unit: rows_of(v for v in values if _unit(v) == unit), default="")
    # A bare 12 among values like $12 has the same unit, but a bare 0.5 among values like 50% is ambiguous.
    values = [v for v in values if _unit(v) == unit or (not _unit(v) and (unit != "%" or v.example == "0"))]
    ambiguous = next((each for each in values if SHAPES[each.shape].ambiguous), None)
    mark = told = proven_mark(values) or (marks.get(SHAPES[ambiguous.shape].ambiguous) if ambiguous else None)
    doubt = None
    if ambiguous and not mark:
        example = f"{quoted(ambiguous.example)}, whose mark may be decimal or may separate thousands"
        doubt = example, "Name the file's decimal mark: add --decimal . or --decimal ,"
    mark = mark or "."
    values = [each for each in values if SHAPES[each.shape].mark in ("", mark)]
    shapes = [SHAPES[each.shape] for each in values]
    fraction = any(shape.fraction or shape.ambiguous == mark for shape in shapes)
    grouped = any(shape.grouped or shape.ambiguous not in ("", mark) for shape in shapes)
    signs = {re.sub("[^-#()]", "", frame) for frame in _frames(values)} - _BARE
    changes = {
        "decimal commas read": fraction and mark == ",",
        "leading zeros dropped": bool(zero_padded(values)),
        "thousands separators removed": grouped,
        f'"{unit}" removed': bool(unit),
        "brackets read as minus": "(#)" in signs,
        "trailing minus read": "#-" in signs,
        "typographic digits or minus signs read": _is_foreign(values),
        "spaces after signs removed": not unit and any(" " in frame for frame in _frames(values)),
    }
    type_name = "DOUBLE" if fraction else "BIGINT"
    number = _in_ascii(text) if _is_foreign(values) else text
    is_framed = not _frames(values) <= _BARE
    digits = q.call("regexp_extract", number, q.literal(f"{_DIGITS}|(?i:inf)")) if is_framed else number
    if grouped:
        digits = replaced(digits, f"[ '’{'.' if mark == ',' else ','}]", "")
    if fraction and mark == ",":
        digits = q.call("replace", digits, q.literal(","), q.literal("."))
    if any(each.shape == "typed" for each in values):
        digits = with_points(digits)
    if is_framed:
        is_negative = q.call("regexp_matches", number, q.literal("^[^0-9]*[-(].*[0-9fF]|[0-9].*-$"))
        digits = q.when(is_negative, q.concat(q.literal("-"), digits), digits)
    conversions = [change for change, made in changes.items() if made]
    found = ColumnReading(decimal=told or None, unit=unit)
    return Parsing(type_name, q.try_cast(digits, type_name), values, conversions, doubt, found)


def with_points(text: q.Expr) -> q.Expr:
    """Turn the text of `typed_text` back into a number with an ordinary decimal point."""
    return q.call("replace", text, q.literal(TYPED_POINT), q.literal("."))


def agree(values: list[ValueGroup]) -> bool:
    """Whether one way of parsing accepts all of these values."""
    return not values or len(choose_parsing(q.literal(""), values, {}).accepted) == len(values)
