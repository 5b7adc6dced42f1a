"""Looking up a text's terms in a vocabulary, in constant time and within one SQL expression.

A join would lose the order of the rows and hold them all in memory, and the engines search their maps from end to
end. So the vocabulary is written as a perfect hash table of constant lists. A term's key picks a bucket, and the key
modulo that bucket's modulus is its slot. A stored fingerprint tells whether the slot really holds that term.
"""

import hashlib
from collections.abc import Sequence

import numpy as np

from indb.core.arrays import Array, Integers
from indb.model.steps import ScoringSteps
from indb.sqlgen import expr as q
from indb.sqlgen.lists import HASH_BYTES, ByteOrder

FINGERPRINT_MODULUS = 999_999_937
TERMS_PER_BUCKET = 3
MAX_LOAD = 0.75
UNKNOWN_SLOT = 1
"""The slot of every term that the vocabulary lacks. Slots count from 1, as SQL's lists do."""
_PAIR_FACTOR = 3
"""A pair's key is this many times its first word's key, plus its second word's."""


def add_word_keys(steps: ScoringSteps, words: q.Expr) -> q.Expr:
    lists = steps.dialect.word_lists()
    [keys] = steps.add([lists.mapped(words, lists.text_hash)], name="keys")
    return keys


def pair_keys(steps: ScoringSteps, word_keys: q.Expr) -> q.Expr:
    """Return the list of the keys of each word together with the next. The last word's key matches no term."""
    lists = steps.dialect.word_lists()

    def key(first: q.Expr, position: q.Expr) -> q.Expr:
        second = lists.element_or_null(word_keys, q.add(position, 1))
        return q.add(q.mul(first, _PAIR_FACTOR), q.coalesce(second, 0))

    return lists.mapped_with_position(word_keys, key)


class TermTable:
    """A perfect hash table of terms. A term is a word, or two words with a space between them."""

    def __init__(self, terms: Sequence[str], byte_order: ByteOrder) -> None:
        keys = _term_keys(terms, byte_order)
        self._moduli = _find_moduli(keys)
        self._slots = keys % self._moduli[keys % len(self._moduli)] + UNKNOWN_SLOT + 1
        self.size = int(self._moduli.max()) + UNKNOWN_SLOT
        self._fingerprints = self.by_slot(keys % FINGERPRINT_MODULUS)

    def by_slot(self, values: Array) -> Array:
        """Spread a value for each term over the slots. The other slots get 0, or the empty text."""
        spread = np.zeros(self.size, values.dtype)
        spread[self._slots - 1] = values
        return spread

    def add_slots(self, steps: ScoringSteps, keys: q.Expr) -> q.Expr:
        """Add the steps that find each key's slot, and return the column that lists the slots."""
        lists, constant = steps.dialect.word_lists(), steps.dialect.constant_list
        buckets = lists.mapped(keys, lambda key: q.add(q.mod(key, len(self._moduli)), 1))
        [moduli] = steps.add([lists.gathered(constant(self._moduli.tolist()), buckets)], name="moduli")

        def slot(key: q.Expr, position: q.Expr) -> q.Expr:
            return q.add(q.mod(key, lists.element(moduli, position)), UNKNOWN_SLOT + 1)

        [slots] = steps.add([lists.mapped_with_position(keys, slot)], name="slots")
        [stored] = steps.add([lists.gathered(constant(self._fingerprints.tolist()), slots)], name="stored")

        def confirmed(key: q.Expr, position: q.Expr) -> q.Expr:
            is_held = q.eq(q.mod(key, FINGERPRINT_MODULUS), lists.element(stored, position))
            return q.when(is_held, lists.element(slots, position), UNKNOWN_SLOT)

        [found] = steps.add([lists.mapped_with_position(keys, confirmed)], name="terms")
        return found


def _term_keys(terms: Sequence[str], byte_order: ByteOrder) -> Integers:
    parts = [term.partition(" ") for term in terms]
    words = {word for first, _, second in parts for word in (first, second)}
    hashes = {
        word: int.from_bytes(
            hashlib.md5(word.encode(), usedforsecurity=False).digest()[:HASH_BYTES], byte_order
        )
        for word in words
    }
    keys = [
        hashes[first] * _PAIR_FACTOR + hashes[second] if second else hashes[first]
        for first, _, second in parts
    ]
    return np.array(keys, np.int64)


def _find_moduli(keys: Integers) -> Integers:
    """Return a modulus for each bucket, so that no two different keys share a slot. The fullest buckets choose first."""
    keys = np.unique(keys)
    bucket_count, smallest = len(keys) // TERMS_PER_BUCKET + 1, int(len(keys) / MAX_LOAD) + 1
    keys = keys[np.argsort(keys % bucket_count, kind="stable")]
    sizes = np.bincount(keys % bucket_count, minlength=bucket_count)
    sizes_by_key = np.repeat(sizes, sizes)
    moduli, is_taken = np.full(bucket_count, smallest), np.zeros(smallest, bool)
    for size in np.unique(sizes_by_key)[::-1]:
        waiting, modulus = keys[sizes_by_key == size].reshape(-1, size), smallest
        while len(waiting):
            if modulus > len(is_taken):
                is_taken = np.pad(is_taken, (0, modulus))
            slots = waiting % modulus
            free = np.flatnonzero(~is_taken[slots].any(axis=1))
            # Of the keys that want the same slot in this round, the first one gets it.
            is_first = np.zeros(len(free) * size, bool)
            is_first[np.unique(slots[free], return_index=True)[1]] = True
            placed = free[is_first.reshape(-1, size).all(axis=1)]
            is_taken[slots[placed]] = True
            moduli[waiting[placed, 0] % bucket_count] = modulus
            waiting, modulus = np.delete(waiting, placed, axis=0), modulus + 1
    return moduli
