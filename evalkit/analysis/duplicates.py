"""Finds texts that are the same or nearly so, without comparing all pairs (MinHash: Broder 1997)."""

import re
import zlib
from collections.abc import Iterator, Sequence
from itertools import pairwise

import numpy as np
from numpy.typing import NDArray

from evalkit.suite.values import fold

NEAR = 0.75  # the share of words and word pairs that two near-duplicates have in common
_BANDS, _ROWS = 20, 4  # a pair at NEAR meets in some band 99.9% of the time
_CHUNK = 2_000
# Chinese and Japanese have no spaces, so there a character is a word.
_WORD = re.compile(r"[\u3040-\u9fff]|[^\W\u3040-\u9fff]+")


def words(text: str) -> list[str]:
    return _WORD.findall(fold(text))


def _features(text: str) -> set[str]:
    parts = text.split()
    return {*parts, *map(" ".join, pairwise(parts))} or {""}


def is_near(a: str, b: str) -> bool:
    """Of two texts given as their words, joined by spaces."""
    first, second = _features(a), _features(b)
    return len(first & second) >= NEAR * len(first | second)


def _signatures(texts: Sequence[str]) -> NDArray[np.uint32]:
    factors, shifts = np.random.default_rng(0).integers(2**63, size=(2, _BANDS * _ROWS), dtype=np.uint64) | 1
    signatures = np.empty((len(texts), _BANDS * _ROWS), np.uint32)
    for at in range(0, len(texts), _CHUNK):
        sets = [_features(text) for text in texts[at : at + _CHUNK]]
        hashes = np.array([zlib.crc32(feature.encode()) for found in sets for feature in found], np.uint64)
        starts = np.cumsum([0, *map(len, sets[:-1])])
        for column, (factor, shift) in enumerate(zip(factors, shifts, strict=True)):
            signatures[at : at + _CHUNK, column] = np.minimum.reduceat(hashes * factor + shift, starts) >> 32
    return signatures


def likely_pairs(texts: Sequence[str]) -> Iterator[tuple[int, int]]:
    """Positions worth an `is_near`: at most one pair for each text and band, however alike the texts are."""
    signatures = _signatures(texts)
    found = []
    for band in range(_BANDS):
        # Sorted by this band and then the next, texts that are alike become neighbours.
        keys = signatures.take(range(band * _ROWS, (band + 2) * _ROWS), axis=1, mode="wrap")
        order = np.lexsort(keys.T[::-1])
        a, b = order[:-1], order[1:]
        met = (keys[a, :_ROWS] == keys[b, :_ROWS]).all(axis=1)
        a, b = a[met], b[met]
        close = (signatures[a] == signatures[b]).mean(axis=1) >= NEAR - 0.15
        found.append((np.minimum(a, b) * len(texts) + np.maximum(a, b))[close])
    for pair in np.unique(np.concatenate(found)).tolist():
        yield divmod(pair, len(texts))
