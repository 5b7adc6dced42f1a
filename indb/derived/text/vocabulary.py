"""Choosing the terms that a model may know, and turning texts into a sparse matrix of those terms."""

from dataclasses import dataclass

import numpy as np
from scipy.sparse import csc_array, csr_array, hstack

from indb.core.arrays import Array, Flags, Floats, Integers
from indb.data.profiling.profile import MIN_LEVEL_ROWS
from indb.derived.text.reading import Texts

MIN_SHARED = 3
"""A term must occur in this many different texts, and in as many entities, so that it discloses nobody's note."""
MAX_TERMS = 200_000
PAIRS_OF_A_PASSAGE = 4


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
        """Return a matrix of the texts by the terms, which is true where a text has a term."""
        index_of = {word: index for index, word in enumerate(self.words)}
        indexes = np.array([index_of.get(word, -1) for word in texts.words], np.int32)
        codes = indexes[texts.codes]
        words, by_word = _occurrences(codes, texts.lengths)
        pairs, by_pair = _occurrences(_pair_codes(codes, texts.lengths, len(self.words)), texts.lengths)
        is_known = np.isin(pairs, self.pairs)
        terms = np.concatenate([words, len(self.words) + np.searchsorted(self.pairs, pairs[is_known])])
        found = _side_by_side(by_word, by_pair[:, is_known])
        shape = len(texts.lengths), len(self.words) + len(self.pairs)
        return csr_array((found.data, terms.astype(np.int32)[found.indices], found.indptr), shape=shape)


def learn_vocabulary(texts: Texts, units: Floats | None) -> tuple[Vocabulary, csr_array]:
    """Return the terms that enough texts share, with their `presence`. `units` names each row's entity, if any."""
    is_case = texts.is_stock_phrase.copy()  # other copies of a text count once
    is_case[np.unique(texts.checksums, return_index=True)[1]] = True
    words, by_word = _shared_terms(texts.codes, texts, is_case, units, MAX_TERMS // 2)
    indexes = np.full(len(texts.words), -1, np.int32)
    indexes[words] = np.arange(len(words))
    pair_codes = _pair_codes(indexes[texts.codes], texts.lengths, len(words))
    pairs, by_pair = _shared_terms(pair_codes, texts, is_case, units, MAX_TERMS - len(words))
    keeps_word, keeps_pair = _outside_rare_passages(by_word, by_pair)
    firsts, seconds = np.divmod(pairs, max(len(words), 1))
    keeps_pair &= keeps_word[firsts] & keeps_word[seconds]
    words, places = words[keeps_word], np.cumsum(keeps_word) - 1
    pairs = (places[firsts] * len(words) + places[seconds])[keeps_pair]
    vocabulary = Vocabulary([texts.words[index] for index in words.tolist()], pairs)
    by_word, by_pair = by_word[:, keeps_word], by_pair[:, keeps_pair]
    return vocabulary, _side_by_side(by_word, by_pair)


def _outside_rare_passages(by_word: csc_array, by_pair: csc_array) -> tuple[Flags, Flags]:
    """Return which words and pairs are not peculiar to a passage that a few texts share, as a forwarded note is.

    Such a passage shows as several pairs that occur in exactly the same few rows.
    """
    marks = np.random.default_rng(0).integers(2**40, size=by_word.shape[0])

    def row_sets(presence: csc_array) -> Integers:
        """Return a number for each rare term that stands for its set of rows, and -1 for the others."""
        is_rare, numbers = np.diff(presence.indptr) < MIN_LEVEL_ROWS, np.full(presence.shape[1], -1)
        numbers[is_rare] = presence[:, is_rare].T @ marks
        return numbers

    of_words, of_pairs = row_sets(by_word), row_sets(by_pair)
    sets, sizes = np.unique(of_pairs[of_pairs >= 0], return_counts=True)
    passages = sets[sizes >= PAIRS_OF_A_PASSAGE]
    return ~np.isin(of_words, passages), ~np.isin(of_pairs, passages)


def distinct_word_counts(texts: Texts) -> Integers:
    return np.diff(_occurrences(texts.codes, texts.lengths)[1].tocsr().indptr).astype(np.int64)


def column_counts(matrix: csr_array) -> Integers:
    return np.asarray(matrix.T @ np.ones(matrix.shape[0], np.float32), np.int64)


def _shared_terms(
    codes: Array, texts: Texts, is_case: Flags, units: Floats | None, limit: int
) -> tuple[Integers, csc_array]:
    """Return the `_occurrences` of the terms that enough texts and entities have. Of too many, the commonest stay."""
    terms, presence = _occurrences(codes, texts.lengths)
    is_possible = np.diff(presence.indptr) >= MIN_SHARED
    terms, presence = terms[is_possible], presence[:, is_possible]
    counts = presence.T @ is_case.astype(np.int32)
    if units is not None:
        unit_of = np.unique(units, return_inverse=True)[1].astype(np.int32)
        by_unit = csc_array(
            (presence.data.copy(), unit_of[presence.indices], presence.indptr.copy()), presence.shape
        )
        by_unit.sum_duplicates()
        counts = np.minimum(counts, np.diff(by_unit.indptr))
    shared = np.flatnonzero(counts >= MIN_SHARED)
    kept = np.sort(shared[np.argsort(-counts[shared], kind="stable")[:limit]])
    return terms[kept], presence[:, kept]


def _pair_codes(codes: Array, lengths: Integers, word_count: int) -> Integers:
    """Return the number of the pair that each word starts. It is -1 at a text's end, and beside a code of -1."""
    pairs = codes.astype(np.int64)
    pairs *= word_count
    pairs[:-1] += codes[1:]
    pairs[:-1][(codes[:-1] < 0) | (codes[1:] < 0)] = -1
    pairs[np.cumsum(lengths) - 1] = -1
    return pairs


def _occurrences(codes: Array, lengths: Integers) -> tuple[Integers, csc_array]:
    """Return the distinct codes other than -1, and a matrix of the texts by those codes that says which occur.

    `codes` has all the texts end to end. Sorting each code together with its row takes far less memory than an argsort.
    """
    row_count = len(lengths)
    cells = np.multiply(codes, row_count, dtype=np.int64)
    cells += np.repeat(np.arange(row_count, dtype=np.int32), lengths)
    cells.sort()
    cells = cells[_is_new(cells) & (cells >= 0)]
    rows = np.remainder(cells, row_count, out=np.empty(len(cells), np.int32), casting="unsafe")
    cells //= row_count
    starts = np.flatnonzero(_is_new(cells))
    bounds = np.append(starts, len(cells)).astype(np.int32)
    return cells[starts], csc_array((np.ones(len(rows), bool), rows, bounds), shape=(row_count, len(starts)))


def _is_new(ordered: Integers) -> Flags:
    is_new = np.ones(len(ordered), bool)
    is_new[1:] = ordered[1:] != ordered[:-1]
    return is_new


def _side_by_side(by_word: csc_array, by_pair: csc_array) -> csr_array:
    return csr_array(hstack([by_word, by_pair], format="csc"))
