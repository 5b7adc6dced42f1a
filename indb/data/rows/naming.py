"""What a column's name suggests that it holds. The name is only a hint, which the values must confirm."""

import re
from dataclasses import dataclass
from functools import lru_cache
from typing import Literal

Subject = Literal["entity", "category", "measure"]

_NOUNS: dict[Subject, str] = {
    "entity": (
        "account acct acc applicant application booking borrower buyer card cardholder case claim client contract "
        "cust customer device donor driver emp employee guest household invoice lead loan member order participant "
        "passenger patient person player policy policyholder record respondent session student subject subscriber "
        "subscription ticket transaction txn user visit visitor"
    ),
    "category": (
        "agency airport article barcode branch brand campaign carrier category channel city class community component "
        "country county dealer "
        "department dept dest destination diagnosis district ean flight hospital isbn upc industry item location market mcc "
        "merchant model occupation office origin outlet plan post postal postcode product region route school "
        "sector segment shop site sku state station store supplier tract type vendor warehouse zip zipcode zone"
    ),
    "measure": (
        "age amount amt area balance cost count date day distance duration height hour income length minute month "
        "period population price quantity quarter revenue salary sale score second size sqft step t time timestamp "
        "total volume week weight year yr"
    ),
}
_SUBJECTS = {noun: subject for subject, nouns in _NOUNS.items() for noun in nouns.split()}
_ID_WORDS = ("id", "uuid", "guid", "key")
_SERIAL_WORDS = ("no", "nr", "nbr", "num", "number", "ref", "reference", "serial")
_ROW_NUMBER_WORDS = ("index", "idx", "row", "rownum")
_ENDINGS = (*_ID_WORDS, *_SERIAL_WORDS, "code", "hash", "name")
_POSTAL_WORDS = ("zip", "zipcode", "postcode")
_CODED_NOUNS = ("branch", "county", "department", "dept", "district", "mcc", "region", "shop", "sku", "store")
"""A column of just this name holds codes. Other nouns, such as campaign or class, may name a count or a rank."""
_PERIOD_WORDS = ("period", "snapshot", "asof", "year", "quarter", "month", "week", "wave", "yyyymm")

_WORD = re.compile(r"[A-Z]+(?![a-z])|[A-Z]?[a-z]+|[^\W\d_A-Za-z]+")
_ROW_ID = re.compile(r"(?i)(r|t|row)id")
_FRAME_INDEX = re.compile(r"(?i)column[01]|unnamed: ?0(\.\d)?|__index_level_\d__")


@dataclass(frozen=True)
class NameHint:
    """The evidence in a name such as customer_id, custNo, branch_code or annual_income."""

    subject: Subject | None = None
    says_id: bool = False
    says_serial: bool = False
    """Whether it ends like invoice_no. That is weaker evidence than an "id", because it could be a count."""
    says_row_number: bool = False
    """Whether it ends like row_index. Such a column is a key only if its values all differ."""
    says_period: bool = False
    says_code: bool = False
    """Whether whole numbers under this name are labels, as in store_id, branch_no or zip, and not amounts."""

    @property
    def says_key(self) -> bool:
        return self.says_id or self.says_row_number or (self.says_serial and self.subject == "entity")


def words_of(name: str) -> list[str]:
    """Split a name into lower-case words. A known noun is also split from its ending, as in "customerid"."""
    words = [word.lower() for word in _WORD.findall(re.sub("(?<=[a-z])Id$", "_id", name))]
    for ending in _ENDINGS if words else ():
        if words[-1].endswith(ending) and (noun := words[-1].removesuffix(ending)) in _SUBJECTS:
            return [*words[:-1], noun, ending]
    return words


@lru_cache(maxsize=10_000)
def name_hint(name: str) -> NameHint:
    if _ROW_ID.fullmatch(name):
        return NameHint(says_id=True)
    if _FRAME_INDEX.fullmatch(name):
        return NameHint(says_serial=True)
    words = words_of(name)
    if not words:
        return NameHint()
    if words[0] == "id" and len(words) == 2:  # id_customer
        words.reverse()
    last = words[-1]
    says_id = last in _ID_WORDS and not name[-1].isdigit()
    nouns = words[:-1] if last in _ENDINGS else words
    subject = _SUBJECTS.get(nouns[-1]) if nouns else "entity" if says_id and last != "key" else None
    if not says_id and any(_SUBJECTS.get(word.removesuffix("s")) == "measure" for word in nouns):
        subject = subject if subject == "category" else "measure"
    says_period = last in _PERIOD_WORDS or words[-2:] == ["as", "of"]
    says_serial, says_code = last in _SERIAL_WORDS, _says_code(words, subject, says_id)
    return NameHint(subject, says_id, says_serial, last in _ROW_NUMBER_WORDS, says_period, says_code)


def _says_code(words: list[str], subject: Subject | None, says_id: bool) -> bool:
    if subject == "measure" or not {"by", "in", "of", "per"}.isdisjoint(words):  # as in lines_of_code
        return False
    if says_id or words[-1] == "code":
        return True
    if any(_SUBJECTS.get(word.removesuffix("s")) == "measure" for word in words):
        return False
    noun, *rest = words
    is_numbered = noun in _CODED_NOUNS and set(rest) <= set(_SERIAL_WORDS)
    return is_numbered or words[-1] in _POSTAL_WORDS
