"""Parsing dates by the patterns of Java's SimpleDateFormat, which ARFF files declare.

`strptime` cannot do this: it lacks named time zones and the hours `k` and `K`, and reads 2-digit years differently.
"""

import re
from datetime import date, datetime, timedelta

_TOKEN = re.compile(r"''|'(?:[^']|'')*'|([A-Za-z])\1*|.")
_NUMERIC = frozenset("yMLdDHkKhmsSuFW")
_OF_THE_CLOCK = frozenset("HkKhmsS")
_ZONE = "[A-Za-z]{1,4}|(?:GMT|UTC)?[-+][0-9]{1,2}(?::?[0-9]{2})?"
_WORDS = {"E": "[A-Za-z]+", "a": "[AP]M", "G": "AD", **dict.fromkeys("zZX", _ZONE)}
_MONTHS = "january february march april may june july august september october november december"
_MONTH_NUMBERS = {name[:size]: n for n, name in enumerate(_MONTHS.split(), 1) for size in (3, None)}
_ZONE_HOURS = {"Z": 0, "UTC": 0, "GMT": 0, "WET": 0, "WEST": 1, "BST": 1, "CET": 1, "CEST": 2, "EET": 2}
_ZONE_HOURS |= {"EEST": 3, "JST": 9, "EST": -5, "EDT": -4, "CST": -6, "CDT": -5, "MST": -7, "MDT": -6}
_ZONE_HOURS |= {"PST": -8, "PDT": -7}
YEARS_BACK = 80
"""Java puts a year of two digits in the century that began this long ago."""


def _is_numeric(token: str) -> bool:
    return token[:1] in _NUMERIC and not token.startswith(("MMM", "LLL"))


def _offset(zone: str) -> timedelta:
    if signed := re.search("([-+])([0-9]{1,2}?):?([0-9]{2})?$", zone):
        return int(f"{signed[1]}1") * timedelta(hours=int(signed[2]), minutes=int(signed[3] or 0))
    return timedelta(hours=_ZONE_HOURS[zone.upper()])


class JavaDateFormat:
    def __init__(self, pattern: str) -> None:
        """Raise ValueError if the pattern has a letter that is not supported."""
        tokens, parts = [match[0] for match in _TOKEN.finditer(pattern)], []
        self._fields: list[str] = []
        for token, following in zip(tokens, [*tokens[1:], ""], strict=True):
            if not (token.isascii() and token.isalpha()):
                parts.append(re.escape(re.sub("'('?)", r"\1", token)))
                continue
            if _is_numeric(token):
                # The count of letters matters only where two numbers have nothing between them.
                parts.append(f"([0-9]{{{len(token) if _is_numeric(following) else '1,9'}}})")
            elif token[0] in "ML":
                parts.append("([A-Za-z]+)")
            elif token[0] in _WORDS:
                parts.append(f"({_WORDS[token[0]]})")
            else:
                raise ValueError(token)
            self._fields.append({"L": "M", "Z": "z", "X": "z"}.get(token[0], token[0]))
        self._pattern = re.compile("".join(parts), re.IGNORECASE)
        self._has_short_year = "y" in tokens or "yy" in tokens
        self.has_time = not _OF_THE_CLOCK.isdisjoint(self._fields)
        self.has_zone = self.has_time and "z" in self._fields

    def iso(self, text: str) -> str | None:
        """Return the date or time in ISO format. Return None if the text does not fit the pattern."""
        if not (match := self._pattern.fullmatch(text)):
            return None
        fields = dict(zip(self._fields, match.groups(), strict=True))
        try:
            moment = self._moment(fields)
            if self.has_zone:
                return f"{(moment - _offset(fields['z'])).isoformat()}Z"
            return (moment if self.has_time else moment.date()).isoformat()
        except (ValueError, KeyError, OverflowError):
            return None

    def _moment(self, fields: dict[str, str]) -> datetime:
        numbers = {letter: int(text) for letter, text in fields.items() if text.isdecimal()}
        year = numbers.get("y", 1900)
        if self._has_short_year and len(fields["y"]) == 2:
            earliest = date.today().year - YEARS_BACK
            year = earliest + (year - earliest) % 100
        month = numbers["M"] if "M" in numbers else _MONTH_NUMBERS[fields.get("M", "jan").lower()]
        hour = numbers.get("h", numbers.get("K", 0))
        if fields.get("a", "").upper() == "PM":
            hour = hour + 12 if hour < 12 else hour
        elif numbers.get("h") == 12:
            hour = 0
        hour = 0 if numbers.get("k") == 24 else numbers.get("H", numbers.get("k", hour))
        fraction = int(fields.get("S", "").zfill(3).ljust(6, "0")[:6])
        clock = hour, numbers.get("m", 0), numbers.get("s", 0), fraction
        moment = datetime(year, month, numbers.get("d", 1), *clock)
        return moment if "M" in fields else moment + timedelta(numbers.get("D", 1) - 1)
