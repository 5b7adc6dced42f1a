"""Finding the words of a text in SQL, with the same result on every engine and in every locale.

The engines disagree on what a letter is and on how to lower its case, and PostgreSQL's answer depends on its locale.
So nothing here asks them. Letters are listed as ranges of characters, and are folded by an explicit table.
"""

import re
import unicodedata
from functools import cache

from sqlglot import exp

from indb.model.steps import ScoringSteps
from indb.sqlgen import expr as q
from indb.sqlgen.dialect import Dialect

MAX_CHARACTERS = 5_000
"""Only this many characters at the start of a text are read."""

# Each of these is the inside of a regular expression's character class.
_SPACED_LETTERS = (
    "a-z0-9"
    "\u00c0-\u00d6\u00d8-\u00f6\u00f8-\u02af\u0300-\u036f"  # Latin, and accents as separate characters
    "\u0370-\u037d\u0386\u0388-\u0481\u048a-\u0556\u0560-\u0588"  # Greek, Cyrillic and Armenian
    "\u05d0-\u05f2\u0620-\u0669\u066e-\u06d3\u06d5-\u06ff\u0710-\u07ff"  # Hebrew, Arabic and their neighbours
    "\u0900-\u0963\u0966-\u0dff"  # the scripts of India, with their vowel signs
    "\u0f20-\u0fbc\u10a0-\u11ff\u1200-\u135f\u13a0-\u166c\u1800-\u1fff"  # Tibetan, Georgian, Ethiopic and others
    "\u2c00-\u2dff\ua500-\uabff\ufb00-\ufdff\ufe70-\ufefc\U00010000-\U0001efff"  # rarer scripts and forms
)
UNSPACED_LETTERS = (
    "\u0e01-\u0e30\u0e32\u0e33\u0e40-\u0e46\u0e50-\u0e59\u0e81-\u0eb0\u0eb2\u0eb3\u0ebd-\u0ec6"  # Thai and Lao
    "\u1000-\u102a\u1780-\u17b3"  # Burmese and Khmer
    "\u3005\u3041-\u3096\u30a1-\u30fa\u30fc\u3131-\u318e\uac00-\ud7a3"  # Japanese kana and Korean
    "\u3400-\u4dbf\u4e00-\u9fff\uf900-\ufaff\U00020000-\U000323af"  # Chinese characters
)
"""Each of these letters counts as a word. Korean has spaces, but joins so many endings that syllables work better."""
_UNSPACED_MARKS = "\u0e31\u0e34-\u0e3a\u0e47-\u0e4e\u0eb1\u0eb4-\u0ebc\u0ec8-\u0ecd\u102b-\u103e\u17b4-\u17d3"
_SIGNS = "!?$%@#\u00a3\u00a5\u20a0-\u20bf\u061f\uff01\uff1f\u2600-\u27bf\u2b50\U0001f300-\U0001faff"
"""Signs that count as words: a few punctuation marks, currencies and emoji."""
_WORD = f"[{_SPACED_LETTERS}]+(?:'[{_SPACED_LETTERS}]+)*|[{UNSPACED_LETTERS}][{_UNSPACED_MARKS}]*|[{_SIGNS}]"

_MASKS = {
    "[a-z0-9._+-]+@[a-z0-9-]+(?:[.][a-z0-9-]+)+": " @ ",
    "[0-9](?:[ ().\u2010-\u2015-]?[0-9]){6,}": " # ",
}
"""E-mail addresses and long numbers name people, so each is replaced by a sign that only says one was there."""

_CASELESS = (
    "\t\n\r -~\u00a0-\u00bf\u00d7\u00f7\u0900-\u109f\u2000-\u2125\u2190-\u23ff\u2500-\u2bff\u3000-\u9fff"
    "\uac00-\ud7a3\ufe00-\ufe6f\uff01-\uff0f\uff1a-\uff20\uff3b-\uff40\uff5b-\uff65\U0001f000-\U0001faff"
)
"""Characters that need no folding, apart from A to Z."""
_ALPHABETS = (
    "\u00c0-\u017f",  # the Latin letters of Europe
    "\u0400-\u045f\u0490\u0491",  # Cyrillic
    "\u0386-\u03ce",  # Greek
    "\u0591-\u06ff",  # Hebrew and Arabic
    "\uff10-\uff19\uff21-\uff3a\uff41-\uff5a",  # full-width letters and digits
    "\u00c0-\u021b\u0300-\u036f\u1ea0-\u1ef9",  # Vietnamese and Romanian, and accents as separate characters
)
"""Translating takes time in proportion to the table. A text in one of these alphabets gets only its part of it."""
_FOLDED_RANGES = (
    (0x41, 0x5A), (0xC0, 0x6FF), (0x10A0, 0x10FF), (0x1C90, 0x1CBF), (0x1E00, 0x1FFC),
    (0xFF10, 0xFF19), (0xFF21, 0xFF3A), (0xFF41, 0xFF5A), (0xFF66, 0xFF9D),
)  # fmt: skip
_SPECIAL_FOLDS = {"ß": "ß", "ẞ": "ß", "ı": "i", "İ": "i", "ё": "е", "Ё": "е", "ʼ": "'", "\u0640": ""}
"""A later step spells ß as ss. The last of these is the Arabic stroke that only stretches a word."""


def _folded(character: str) -> str:
    """Return a character in lower case, and without the marks that writers often leave out, as in Greek and Arabic.

    Such a mark by itself gives the empty text. Latin and Cyrillic accents stay, because they tell words apart.
    """
    if character in _SPECIAL_FOLDS:
        return _SPECIAL_FOLDS[character]
    bare = character
    if not unicodedata.name(character, "").startswith(("LATIN", "CYRILLIC", "COMBINING")):
        parts = unicodedata.normalize("NFKD", character)
        bare = "".join(each for each in parts if unicodedata.category(each) != "Mn")
    return bare.casefold() if len(bare.casefold()) <= 1 else character.lower()


@cache
def _fold_table() -> dict[str, str]:
    characters = (chr(code) for first, last in _FOLDED_RANGES for code in range(first, last + 1))
    return {each: folded for each in characters if (folded := _folded(each)) != each}


def _translated(text: q.Expr, alphabet: str | None) -> q.Expr:
    table = _fold_table()
    changed = re.findall(f"[A-Z{alphabet}]", "".join(table)) if alphabet else list(table)
    changed.sort(key=lambda each: not table[each])  # TRANSLATE deletes the characters at the end
    return q.call(
        "TRANSLATE", text, q.literal("".join(changed)), q.literal("".join(map(table.__getitem__, changed)))
    )


def _holds_only(text: q.Expr, characters: str) -> q.Expr:
    return q.negated(exp.RegexpLike(this=text, expression=q.literal(f"[^{characters}]")))


def _replaced(text: q.Expr, old: str, new: str) -> q.Expr:
    return q.call("REPLACE", text, q.literal(old), q.literal(new))


def start_of(column: q.Expr, characters: int, dialect: Dialect) -> q.Expr:
    """Return a text's first characters. NULL gives the empty text."""
    whole = dialect.text(q.coalesce(q.cast(column, "VARCHAR"), q.literal("")))
    return exp.Substring(this=whole, start=q.literal(1), length=q.literal(characters))


def add_words(steps: ScoringSteps, column: q.Expr) -> q.Expr:
    """Add the steps that find a text's words, and return the column that lists them. NULL has no words."""
    dialect = steps.dialect
    lists = dialect.word_lists()
    start = start_of(column, MAX_CHARACTERS, dialect)
    [text] = steps.add([_replaced(start, "\u2019", "'")], name="text")
    by_alphabet = [(_holds_only(text, _CASELESS + each), _translated(text, each)) for each in _ALPHABETS]
    folded = q.case(
        [(_holds_only(text, _CASELESS), q.call("LOWER", text)), *by_alphabet], _translated(text, None)
    )
    plain = _replaced(folded, "ß", "ss")
    for pattern, sign in _MASKS.items():
        plain = lists.replace_matches(plain, pattern, sign)
    [words] = steps.add([lists.matches(plain, _WORD)], name="words")
    return words


def shown_term(term: str) -> str:
    """Return a word or a pair as a reader would write it: without a space, in a script that has none."""
    return re.sub(f"(?<=[{UNSPACED_LETTERS}{_UNSPACED_MARKS}]) (?=[{UNSPACED_LETTERS}])", "", term)
