"""The stored form of a text's score: its terms and their weights, the SQL that applies them, and their description."""

from collections.abc import Sequence
from typing import ClassVar

import numpy as np
from msgspec import Struct, structs

from indb.core.sections import Cell, Section
from indb.data.columns.feature import Feature
from indb.derived.text.lookup import UNKNOWN_SLOT, TermTable, add_word_keys, pair_keys
from indb.derived.text.words import add_words, shown_term
from indb.model.derivation import Derivation
from indb.model.steps import ScoringSteps
from indb.sqlgen import expr as q
from indb.sqlgen.dialect import Dialect

MAX_WEIGHT = 9_999
"""Weights are whole numbers up to this size, so that their sum is exact in any order and on any engine."""
FAMILIAR_FROM_ROWS = 10
"""A word is familiar if this many training rows had it. Rarer words would make training rows look unlike new ones."""
WORDS_IN_A_REASON = 3
SHOWN_TERMS, SHOWN_TERMS_IN_BRIEF = 20, 6
CLASSES_IN_BRIEF = 6


class WordScore(Struct):
    """One score of a text: the log odds of a class, or the predicted number."""

    label: str | None
    """The class, or None for a number."""
    class_index: int
    intercept: float
    unit: float
    """What a weight of 1 adds to the score of a text of one word."""
    weights: list[int]


class TextScores(Derivation, kw_only=True, dict=True):
    """The scores of one text column, followed by one more column: the share of its words that are familiar.

    A score is its intercept, plus the sum of the weights of the text's distinct terms, divided by the square root of the
    number of its distinct words. A text without words has NULL in every column.
    """

    terms: list[str]
    row_counts: list[int]
    """The number of training rows that had each term."""
    scores: list[WordScore]
    other_label: str | None = None
    """With two classes there is one score, and its negative weights point to this class."""
    familiar_share: Feature
    """The last column as it was in training. Only `monitor` and the input check read it."""
    has_giveaways: bool = False
    """Whether a few terms alone all but tell a class, as "refunded" may in a note that was written afterwards."""

    reads_unseen_levels: ClassVar[bool] = True

    def __post_init__(self) -> None:
        sizes = {len(self.terms), len(self.row_counts), *(len(each.weights) for each in self.scores)}
        if len(self.inputs) != 1 or not self.scores or len(self.names) != len(self.scores) + 1:
            raise ValueError("the scores of a text do not match its columns")
        if len(sizes) > 1 or not self.terms:
            raise ValueError("the weights of a text do not match its terms")

    def _table(self, dialect: Dialect, only_familiar: bool = False) -> TermTable:
        """Return the hash table of the terms, or of the familiar words. It is built once, when it is first needed."""
        key = dialect.word_lists().HASH_BYTE_ORDER, only_familiar
        tables: dict[object, TermTable] = vars(self).setdefault("tables", {})
        if key not in tables:
            counted = zip(self.terms, self.row_counts, strict=True)
            familiar = (term for term, rows in counted if rows >= FAMILIAR_FROM_ROWS and " " not in term)
            tables[key] = TermTable(list(familiar) if only_familiar else self.terms, key[0])
        return tables[key]

    def values(self, steps: ScoringSteps, indexes: Sequence[int]) -> list[q.Expr]:
        keys, words = self._add_keys(steps)
        scores = [self.scores[index] for index in indexes if index < len(self.scores)]
        values = []
        if scores:
            slots, length = self._add_slots(steps, keys, words), q.call("SQRT", _count(steps, words))
            for score in scores:
                total = q.cast(steps.dialect.word_lists().total(self._weights(steps, score, slots)), "DOUBLE")
                values.append(q.add(score.intercept, q.div(q.mul(total, score.unit), length)))
        if len(scores) < len(indexes):
            values.append(self._share_of_familiar_words(steps, words))
        return values

    def _add_keys(self, steps: ScoringSteps) -> tuple[q.Expr, q.Expr]:
        """Return the columns that list the keys of the text's words: all of them in order, and the distinct ones."""
        keys = add_word_keys(steps, add_words(steps, q.column(self.inputs[0].name)))
        [distinct] = steps.add([steps.dialect.word_lists().distinct(keys)], name="keys")
        return keys, distinct

    def _add_slots(self, steps: ScoringSteps, keys: q.Expr, words: q.Expr) -> q.Expr:
        lists = steps.dialect.word_lists()
        [terms] = steps.add([lists.concatenated(words, lists.distinct(pair_keys(steps, keys)))], name="keys")
        return self._table(steps.dialect).add_slots(steps, terms)

    def _weights(self, steps: ScoringSteps, score: WordScore, slots: q.Expr) -> q.Expr:
        by_slot = self._table(steps.dialect).by_slot(np.array(score.weights)).tolist()
        return steps.dialect.word_lists().gathered(steps.dialect.constant_list(by_slot), slots)

    def _share_of_familiar_words(self, steps: ScoringSteps, words: q.Expr) -> q.Expr:
        lists = steps.dialect.word_lists()
        slots = self._table(steps.dialect, only_familiar=True).add_slots(steps, words)
        known = lists.total(lists.mapped(slots, lambda slot: q.when(q.eq(slot, UNKNOWN_SLOT), 0, 1)))
        return q.div(q.cast(known, "DOUBLE"), _count(steps, words))

    def source_name(self, index: int) -> str:
        return self.inputs[0].name if index < len(self.scores) else self.names[index]

    def can_leak(self) -> bool:
        """A text may well determine its class, as a message does that is spam. Only giveaways suggest a leak."""
        return self.has_giveaways or self.scores[0].label is None

    def monitored_names(self) -> list[str]:
        return self.names[-1:]

    def watched(self, feature: Feature) -> list[Feature]:
        """Watch the words, and not the score, whose training values came from other weights than the model's."""
        return [structs.replace(self.familiar_share, name=self.names[-1])]

    def reason_value(self, steps: ScoringSteps, index: int, chosen: q.Expr) -> q.Expr:
        """Return the row's terms that push most toward the chosen class. For a number, they push as the whole text does."""
        lists, table = steps.dialect.word_lists(), self._table(steps.dialect)
        slots = self._add_slots(steps, *self._add_keys(steps))
        by_class = [(each.class_index, self._weights(steps, each, slots)) for each in self.scores]
        [weights] = steps.add(
            [q.switch(chosen, by_class) if by_class[1:] else by_class[0][1]], name="weights"
        )
        is_for = (
            q.eq(chosen, by_class[0][0]) if self.other_label is not None else q.ge(lists.total(weights), 0)
        )
        [sign] = steps.add([q.literal(1) if by_class[1:] else q.when(is_for, 1, -1)], name="direction")
        # Ties go to the term that is stored first. The order of the slots differs between engines.
        span, no_term = len(self.terms) + 2, 1
        by_slot = steps.dialect.constant_list(table.by_slot(np.arange(no_term + 1, span)).tolist())
        [places] = steps.add([lists.gathered(by_slot, slots)], name="places")

        def rank(place: q.Expr, position: q.Expr) -> q.Expr:
            """Pack a term's weight and place into one number, which is smaller the harder the term pushes."""
            push = q.cast(q.mul(lists.element(weights, position), sign), "BIGINT")
            return q.add(q.mul(q.sub(MAX_WEIGHT, push), span), q.when(q.gt(push, 0), place, no_term))

        [ranks] = steps.add([lists.mapped_with_position(places, rank)], name="ranks")
        [first] = steps.add([lists.smallest(ranks, lambda each: each, WORDS_IN_A_REASON)], name="ranks")
        terms = lists.split(q.literal("|".join(["", *map(shown_term, self.terms)])), "|")
        [named] = steps.add(
            [lists.gathered(terms, lists.mapped(first, lambda each: q.mod(each, span)))], name="terms"
        )
        joined = lists.joined(lists.mapped(named, lambda each: q.call("NULLIF", each, q.literal(""))), ", ")
        return q.call("NULLIF", joined, q.literal(""))

    def describe(self, brief: bool) -> list[Section]:
        first, count = self.scores[0], SHOWN_TERMS_IN_BRIEF if brief else SHOWN_TERMS
        sides = [
            (each.label or "high", each, 1) for each in self.scores[: CLASSES_IN_BRIEF if brief else None]
        ]
        if len(self.scores) == 1:
            sides.append((self.other_label or "low", first, -1))
        rows: list[list[Cell]] = [
            [label, self._strongest_terms(score, sign, count)] for label, score, sign in sides
        ]
        title = (
            f"The most influential words in {self.inputs[0].name} (of {len(self.terms):,} words and pairs)"
        )
        return [Section(title, [self._meaning()], header=["toward", "words"], rows=rows)]

    def _meaning(self) -> str:
        """Say what the columns are that the model's rules or coefficients name."""
        if len(self.scores) > 1:
            return f"Each class has a score of the words, such as {self.names[0]}."
        return (
            f"The words in the first row raise the score {self.names[0]}, and those in the second lower it."
        )

    def _strongest_terms(self, score: WordScore, sign: int, count: int) -> str:
        """List the terms that push hardest, without a pair beside one of its own words."""
        # Of two terms with the same weight, the commoner is more surely right.
        pushes = sign * np.array(score.weights) * np.log(self.row_counts)
        listed: list[str] = []
        for index in np.argsort(-pushes, kind="stable"):
            if pushes[index] <= 0 or len(listed) == count:
                break
            term = self.terms[index]
            if not any(term in each.split() or each in term.split() for each in listed):
                listed.append(term)
        return ", ".join(map(shown_term, listed))

    def catalog_rows(self, dialect: Dialect) -> dict[str, list[list[object]]]:
        rows: list[list[object]] = [
            [self.inputs[0].name, term, score.label, weight * score.unit, row_count]
            for score in self.scores
            for term, weight, row_count in zip(self.terms, score.weights, self.row_counts, strict=True)
            if weight
        ]
        return {"words": rows}

    def single_row_parts(self) -> list[str]:
        """There are none, because every term is shared by several rows, texts and entities."""
        return []


def _count(steps: ScoringSteps, words: q.Expr) -> q.Expr:
    """Return the number of words as a double, or NULL if there are none."""
    return q.cast(q.call("NULLIF", steps.dialect.word_lists().length(words), 0), "DOUBLE")
