"""Telling text that is worth reading from names, addresses and identifiers, by a sample of its different values."""

import re
from collections.abc import Callable, Sequence

from indb.data.rows.naming import words_of
from indb.data.rows.rows import Rows
from indb.derived.text.words import UNSPACED_LETTERS, start_of
from indb.sqlgen import expr as q
from indb.sqlgen.kinds import Column

SCREENED_VALUES = 200
SCREENED_CHARACTERS = 200
MAX_NAME_WORDS, MAX_ADDRESS_WORDS = 6, 14
MIN_UNSPACED_LETTERS = 5
"""In a script without spaces, a value needs this many letters to be more than a name."""

_PERSONAL_NAMES = """
    mr mrs ms miss dr jr herr frau mme sra
    aaron adam ahmed aisha alan albert alex alexander ali alice amanda amy ana andrea andrew angela ann anna anne
    anthony antonio barbara ben benjamin betty bob brian carlos carmen carol catherine charles chris christopher claire
    daniel david deborah diana donald dorothy edward elena elizabeth emily emma eric eva fatima francesco francisco gary
    george giovanni giuseppe hannah hans hassan helen henry hiroshi ivan jacob james jan jane jason jean jeffrey
    jennifer jessica john jonathan jorge jose josé joseph joshua juan julia julie karen kenneth kevin kimberly lars laura
    linda lisa lucas luis manuel marco margaret maria maría marie martin mary matthew melissa michael michelle miguel
    mohamed mohammed muhammad nancy nicholas nicole olga olivia omar patricia patrick paul pedro peter pierre priya rahul
    raj rebecca richard robert ronald ryan samuel sandra sara sarah scott sharon sofia sophie stefan stephanie stephen
    steven susan thomas timothy tom wei william yuki
    adams allen anderson campbell chen clark davies davis dubois evans fernandez fischer garcia garcía gonzalez gupta
    harris hernandez huang ivanov jackson johnson jones khan kim kowalski kumar lee lewis li liu lopez martinez meyer
    miller moore müller nelson nguyen novak patel perez ramirez roberts robinson rodriguez rossi sanchez santos sato
    schmidt schneider sharma silva singh smith suzuki tanaka taylor thompson wang weber williams wilson wright yang zhang
    александр алексей анна андрей дмитрий елена иван мария михаил наталья ольга сергей محمد أحمد علي فاطمة
"""
_OCCUPATIONS = """
    accountant administrator agent analyst architect assistant associate chief clerk consultant coordinator designer
    developer director driver engineer executive junior lead manager nurse officer operator representative sales
    scientist senior specialist supervisor teacher technician worker
"""
_PERSON_HEADINGS = (
    "author contact customer employee firstname fullname lastname owner patient person surname user"
)
_THING_HEADINGS = "description item job occupation position product role subject title"
_STREET = re.compile(
    r"\b(?:st|street|rd|road|ave?|avenue|ln|lane|dr|drive|blvd|boulevard|way|ct|court|pl|place|square|terrace|close"
    r"|highway|apt|suite|box|rue|via|calle|avenida|rua|ul|ул|улица)\b|(?:straße|strasse|str\.|weg|platz|straat|gatan|vej)\b"
    r"|[路街道巷].*[号號]|丁目|番地|[로길] ?\d",
    re.IGNORECASE,
)
_HOUSE_NUMBER = re.compile(r"\d+[A-Za-z]?,? [A-Z]")
_POSTCODE = re.compile(r"[, ] ?(?:\d{4,6}|[A-Z]{1,2}\d[A-Z\d]? \d[A-Z]{2})\b")
_CODE = re.compile(r"[!-~]*(?:@|://|www\.|\d{3}|[A-Z]\d\d|\d[A-Z]+\d)[!-~]*")
"""Matches an e-mail address, a URL, a word with a long number in it, or a code such as GB52."""
_SEPARATED_WORD = re.compile(r"[^\s,;|]*[^\W\d_][^\s,;|]*")
_UNSPACED = re.compile(f"[{UNSPACED_LETTERS}]")


def sample_of_values(rows: Rows, column: Column) -> Sequence[str]:
    """Return the starts of some different values, chosen by their hash."""
    value = q.column("value")
    starts = rows.select(
        [q.named(start_of(q.column(column.name), SCREENED_CHARACTERS, rows.dialect), value.name)]
    )
    order, is_present = [rows.draw("screening", value), value], q.ne(value, q.literal(""))
    query = q.select(
        [value], starts, where=is_present, group_by=[value], order_by=order, limit=SCREENED_VALUES
    )
    return [each for (each,) in rows.engine.rows(query)]


def _share(values: Sequence[str], test: Callable[[str], object]) -> float:
    return sum(bool(test(value)) for value in values) / max(len(values), 1)


def _word_count(value: str) -> int:
    """Count the words that hold a letter and are no code. A run of a script without spaces counts by its length."""
    unspaced = len(_UNSPACED.findall(value))
    if unspaced:
        return unspaced // 2 if unspaced >= MIN_UNSPACED_LETTERS else 1
    return sum(not _CODE.fullmatch(word) for word in _SEPARATED_WORD.findall(value))


def has_words(values: Sequence[str], min_words: int = 2) -> bool:
    """Whether many values have several words. Codes, phone numbers, e-mail addresses and URLs do not."""
    return _share(values, lambda value: _word_count(value) >= min_words) >= 0.5


def personal_content(column_name: str, values: Sequence[str]) -> str | None:
    """Return what the values seem to be, if they identify people, such as "addresses"."""
    heading, counts = set(words_of(column_name)), [_word_count(value) for value in values]
    if sum(count <= MAX_ADDRESS_WORDS for count in counts) < 0.8 * len(counts):
        return None
    if _are_addresses(heading, values):
        return "addresses"
    is_short = sum(count <= MAX_NAME_WORDS for count in counts) >= 0.9 * len(counts)
    if is_short and _share(values, lambda value: re.search(r"\w@\w", value)) >= 0.5:
        return "e-mail addresses"
    return "names" if is_short and _are_names(heading, values) else None


def _are_addresses(heading: set[str], values: Sequence[str]) -> bool:
    if heading & {"address", "addr", "street"}:
        return True

    def is_address(value: str) -> bool:
        has_street = _STREET.search(value) and re.search(r"\d", value)
        return bool(has_street or (_HOUSE_NUMBER.match(value) and _POSTCODE.search(value)))

    is_numbered_place = (
        _share(values, lambda value: re.fullmatch(r"\d{2,5}(?: [A-Z][a-z]+){2,3}", value)) >= 0.8
    )
    return is_numbered_place or _share(values, is_address) >= 0.5


def _are_names(heading: set[str], values: Sequence[str]) -> bool:
    def share_with(listed: str) -> float:
        known = set(listed.split())
        return _share(values, lambda value: known.intersection(re.findall(r"\w+", value.lower())))

    def is_shaped_like_a_name(value: str) -> bool:
        words = [word for word in re.split(r"[ ,.]+", value) if len(word) > 1]  # without initials
        return len(words) == 2 and all(word[0].isupper() and not re.search(r"\d", word) for word in words)

    if share_with(_PERSONAL_NAMES) >= 0.25:
        return True
    if heading & set(_THING_HEADINGS.split()) or share_with(_OCCUPATIONS) >= 0.1:
        return False
    is_headed_so = heading - {"name", "full"} <= set(_PERSON_HEADINGS.split()) and bool(heading)
    has_few_words = _share(values, lambda value: _word_count(value) <= 3) >= 0.9
    return (is_headed_so and has_few_words) or _share(values, is_shaped_like_a_name) >= 0.7
