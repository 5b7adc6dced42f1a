"""Finding the texts that are nearly the same, by MinHash with one permutation and banding.

A text is taken as the set of its shingles, which are its runs of eight bytes. Shingles that many texts have are ignored,
so that a shared greeting or template makes no texts alike.

A quotation within a much longer reply can be missed.
"""

from collections.abc import Sequence

import numpy as np

from indb.core.arrays import Array, Flags, Integers

SHINGLE_BYTES = 8
MIN_RARE_SHINGLES = 24
"""Shorter texts, such as titles, often resemble each other without being copies."""
MIN_SIMILARITY = 0.45
"""The share of two texts' rare shingles that both must have."""
MIN_SIMILARITY_IF_LONG, MIN_BINS_IF_LONG = 0.2, 29
"""Of long texts, a smaller share is already a whole passage, such as the message that a reply quotes."""
COMMON_SHARE = 0.01
"""A shingle in this share of the texts belongs to their language or template."""
COMMON_FROM_ROWS, MAX_RARE_SHARE = 200, 0.05
"""In a small table, it must be in this many rows too, or in this larger share."""
TEXTS_AT_ONCE = 2_000
BIN_BITS = 5
TALLY_BITS = 20
EMPTY = np.iinfo(np.uint16).max
_MULTIPLIER = np.uint64(0x9E3779B97F4A7C15)


def _shingles(texts: Sequence[bytes]) -> tuple[Array, Array]:
    """Return a hash of the shingle that starts at each byte, and the index of its text."""
    padding = bytes(SHINGLE_BYTES - 1)
    joined, sizes = padding.join([*texts, b""]), np.array([len(each) for each in texts])
    windows: Array = np.ndarray((len(joined) - len(padding),), "<u8", joined, strides=(1,))
    hashes = windows * _MULTIPLIER
    hashes ^= hashes >> np.uint64(32)
    hashes *= _MULTIPLIER
    owners = np.repeat(np.arange(len(texts), dtype=np.int32), sizes + len(padding))[: len(windows)]
    starts_in_text = np.frombuffer(joined, np.uint8)[: len(windows)] != 0
    return (hashes >> np.uint64(32)).astype(np.uint32)[starts_in_text], owners[starts_in_text]


def rare_shingles(texts: Sequence[bytes], row_count: int) -> Flags:
    """Return whether a shingle is rare, for each value of its hash's first bits. `texts` are a sample of the rows."""
    max_count = max(len(texts) * min(max(COMMON_SHARE, COMMON_FROM_ROWS / row_count), MAX_RARE_SHARE), 5)
    tallies = np.bincount(_shingles(texts)[0] >> (32 - TALLY_BITS), minlength=2**TALLY_BITS)
    return np.asarray(tallies <= max_count)


def signatures(texts: Sequence[bytes], is_rare: Flags) -> Array:
    """Return a part of the smallest hash in each bin, in the shape (texts, bins). All is EMPTY for a short text."""
    hashes, owners = _shingles(texts)
    kept = is_rare[hashes >> (32 - TALLY_BITS)]
    hashes, owners = hashes[kept], owners[kept]
    smallest = np.full(len(texts) << BIN_BITS, np.iinfo(np.uint32).max, np.uint32)
    np.minimum.at(smallest, (owners << BIN_BITS) + (hashes % 2**BIN_BITS).astype(np.int32), hashes)
    found = (smallest >> BIN_BITS).astype(np.uint16).reshape(len(texts), -1)
    found[np.bincount(owners, minlength=len(texts)) < MIN_RARE_SHINGLES] = EMPTY
    return found


def similar_pairs(signed: Array) -> Integers:
    """Return pairs of similar texts, in the shape (pairs, 2). They link a set of such texts, but are not all its pairs."""
    found = []
    for first, second in zip(signed.T[::2], signed.T[1::2], strict=True):
        texts = np.flatnonzero((first != EMPTY) & (second != EMPTY))
        bands = first[texts].astype(np.uint64) << 48 | second[texts].astype(np.uint64) << 32
        ordered = np.sort(bands | texts.astype(np.uint64))
        shared = np.flatnonzero(ordered[1:] >> 32 == ordered[:-1] >> 32)
        left, right = (ordered[at].astype(np.uint32) for at in (shared, shared + 1))
        ours, theirs = signed[left], signed[right]
        is_used = (ours != EMPTY) | (theirs != EMPTY)
        are_long = ((ours != EMPTY) & (theirs != EMPTY)).sum(axis=1) >= MIN_BINS_IF_LONG
        needed = np.where(are_long, MIN_SIMILARITY_IF_LONG, MIN_SIMILARITY) * is_used.sum(axis=1)
        is_similar = (is_used & (ours == theirs)).sum(axis=1) >= needed
        found.append(np.unique(left[is_similar].astype(np.int64) << 32 | right[is_similar]))
    return np.column_stack(np.divmod(np.unique(np.concatenate(found)), 2**32))


class Comparison:
    """Takes texts in random parts, keeps only their signatures, and then finds the similar ones."""

    def __init__(self, row_count: int) -> None:
        self._row_count = row_count
        self._is_rare: Flags | None = None
        self._signed: list[Array] = [np.empty((0, 2**BIN_BITS), np.uint16)]

    def add(self, texts: Sequence[bytes]) -> None:
        for first in range(0, len(texts), TEXTS_AT_ONCE):
            part = texts[first : first + TEXTS_AT_ONCE]
            if self._is_rare is None:
                self._is_rare = rare_shingles(part, self._row_count)
            self._signed.append(signatures(part, self._is_rare))

    def pairs(self) -> Integers:
        return similar_pairs(np.concatenate(self._signed))


def components(count: int, pairs: Integers) -> Integers:
    """Return for each node of a graph the smallest node that the pairs connect it with."""
    labels = np.arange(count)
    while len(ends := labels[pairs]) and (ends[:, 0] != ends[:, 1]).any():
        np.minimum.at(labels, ends.max(axis=1), ends.min(axis=1))
        while (labels[labels] != labels).any():
            labels = labels[labels]
    return labels
