"""Choosing the terms that a model may know, and turning texts into a sparse matrix of those terms."""

from dataclasses import dataclass

import numpy as np
from scipy.sparse import csr_array, hstack

from indb.core.arrays import Array, Floats, Integers
from indb.derived.text.reading import Texts

MIN_SHARED = 3
"""A term must occur in this many different texts, and in as many entities, so that it discloses nobody's note."""
MAX_TERMS = 200_000


@dataclass(frozen=True)
class Vocabulary:
    """The terms are the words, followed by the pairs of neighbouring words."""

    words: list[str]
    pairs: Integers
    """Each pair as its first word's index times the number of words, plus its second word's index. They are sorted."""

    def term(self, index: int) -> str:
        if index < len(self.words):
            return self.words[index]
        first, second = divmod(int(self.pairs[index - len(self.words)]), len(self.words))
        return f"{self.words[first]} {self.words[second]}"

    def presence(self, texts: Texts) -> csr_array:
        """Return a matrix of the texts by the terms, with 1 where a text has a term."""
        index_of = {word: index for index, word in enumerate(self.words)}
        codes = np.array([index_of.get(word, -1) for word in texts.words], np.int32)[texts.codes]
        rows = _row_indexes(texts)
        pair_rows, pairs = _pairs(rows, codes, len(self.words))
        distinct, inverse = np.unique(pairs, return_inverse=True)
        positions = np.searchsorted(self.pairs, distinct)
        is_known = np.append(self.pairs, -1)[positions] == distinct
        pair_codes = np.where(is_known, positions + len(self.words), -1).astype(np.int32)[inverse]
        shape = len(texts.lengths), len(self.words) + len(self.pairs)
        return csr_array(_indicators(rows, codes, shape) + _indicators(pair_rows, pair_codes, shape))


def learn_vocabulary(texts: Texts, units: Floats | None) -> tuple[Vocabulary, csr_array]:
    """Return the terms that enough texts share, with their `presence`. `units` names each row's entity, if any."""
    rows, row_count = _row_indexes(texts), len(texts.lengths)
    by_word = _indicators(rows, texts.codes, (row_count, len(texts.words)))
    kept = _shared_columns(by_word, texts, units, MAX_TERMS // 2)
    code_of = np.full(len(texts.words), -1, np.int32)
    code_of[kept] = np.arange(len(kept))

    pair_rows, pairs = _pairs(rows, code_of[texts.codes], len(kept))
    distinct, pair_codes = np.unique(pairs, return_inverse=True)
    by_pair = _indicators(pair_rows, pair_codes.astype(np.int32), (row_count, len(distinct)))
    kept_pairs = _shared_columns(by_pair, texts, units, MAX_TERMS - len(kept))
    vocabulary = Vocabulary([texts.words[index] for index in kept.tolist()], distinct[kept_pairs])
    return vocabulary, hstack([by_word[:, kept], by_pair[:, kept_pairs]], format="csr")


def distinct_word_counts(texts: Texts) -> Integers:
    by_word = _indicators(_row_indexes(texts), texts.codes, (len(texts.lengths), len(texts.words)))
    return np.diff(by_word.indptr).astype(np.int64)


def column_counts(matrix: csr_array) -> Integers:
    return np.bincount(matrix.indices, minlength=matrix.shape[1])


def _shared_columns(presence: csr_array, texts: Texts, units: Floats | None, limit: int) -> Integers:
    """Return the indexes of the columns that enough texts and entities have. If there are too many, the commonest stay."""
    counts = column_counts(presence[np.unique(texts.checksums, return_index=True)[1]])
    if units is not None:
        distinct, unit_of = np.unique(units, return_inverse=True)
        members = _indicators(unit_of, np.arange(len(units)), (len(distinct), len(units)))
        counts = np.minimum(counts, column_counts(members @ presence))
    shared = np.flatnonzero(counts >= MIN_SHARED)
    return np.sort(shared[np.argsort(-counts[shared], kind="stable")[:limit]])


def _row_indexes(texts: Texts) -> Array:
    return np.repeat(np.arange(len(texts.lengths), dtype=np.int32), texts.lengths)


def _pairs(rows: Array, codes: Array, word_count: int) -> tuple[Array, Integers]:
    """Return the row and the number of each pair of neighbouring words. A code of -1 is a word that is not known."""
    is_pair = (rows[:-1] == rows[1:]) & (codes[:-1] >= 0) & (codes[1:] >= 0)
    return rows[1:][is_pair], codes[:-1][is_pair].astype(np.int64) * word_count + codes[1:][is_pair]


def _indicators(rows: Array, columns: Array, shape: tuple[int, int]) -> csr_array:
    """Return a matrix with 1 in each of these cells, however often it is named. A column of -1 is skipped."""
    is_named = columns >= 0
    cells = rows[is_named], columns[is_named]
    matrix = csr_array((np.ones(len(cells[0]), np.float32), cells), shape=shape)
    matrix.data[:] = 1
    return matrix
