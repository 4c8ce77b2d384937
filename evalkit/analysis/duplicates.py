"""Finds texts that are the same or nearly so, without comparing all pairs (MinHash: Broder 1997)."""

import zlib
from collections import defaultdict
from collections.abc import Iterator, Sequence
from enum import Enum
from itertools import chain, pairwise, product
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from evalkit.core.load.case import Case
from evalkit.core.load.values import as_list, wording
from evalkit.formatting import with_progress

NEAR = 0.75  # the share of words and word pairs that two near-duplicates have in common
# A signature has this many bands of this many hashes. A pair at NEAR meets in some band 99.9% of the time.
_BANDS = 20
_ROWS = 4
_SLACK = 0.15  # by how much two signatures may understate how alike their texts are
_CHUNK = 200_000  # characters that are hashed at once


class Relation(Enum):
    """The ways in which two cases repeat each other. The values are the audit's names for them."""

    CONFLICT = "conflicting_references"
    HELD_OUT_TWIN = "held_out_twin"
    NEAR_CONFLICT = "near_conflict"
    DUPLICATE = "duplicates"
    NEAR_DUPLICATE = "near_duplicates"


class Twins(NamedTuple):
    cases: list[Case]
    pairs: list[tuple[str, str]]  # the ids of some of them


def twins(cases: list[Case], multiple: set[str]) -> dict[Relation, Twins]:
    """The cases that repeat each other, by the way in which they do. `multiple` are the fields that hold a set."""
    by_text = defaultdict(list)
    for case in with_progress(cases, "Comparing texts"):
        by_text[wording(case.input)].append(case)
    texts = list(by_text)
    groups = list(by_text.values())
    samples = [_representatives(group) for group in groups]

    involved: dict[Relation, set[tuple[int, bool]]] = defaultdict(set)  # groups, each with a side of the line
    examples = defaultdict(list)
    repeated = ((number, number) for number, group in enumerate(groups) if len(group) > 1)
    for first, second in chain(repeated, likely_pairs(texts)):
        same_text = first == second
        for relation, a, b in _related_pairs(samples[first], samples[second], multiple, same_text=same_text):
            ends = {(first, a.held_out), (second, b.held_out)}
            is_new = not ends <= involved[relation]
            if is_new and (same_text or is_near(texts[first], texts[second])):
                involved[relation] |= ends
                examples[relation].append((a.id, b.id))

    found = {}
    for relation, pairs in examples.items():
        members = [case for number, side in involved[relation] for case in groups[number] if case.held_out == side]
        found[relation] = Twins(members, pairs)
    return found


def _related_pairs(
    first: list[Case], second: list[Case], multiple: set[str], *, same_text: bool
) -> list[tuple[Relation, Case, Case]]:
    """One pair of cases for each way in which two groups relate, on each side of the held-out line."""
    pairs = {}
    for b, a in product(second, first):
        if a is not b:
            relation = _relation(a, b, multiple, same_text=same_text)
            pairs[relation, b.held_out] = (relation, a, b)
    return list(pairs.values())


def _relation(a: Case, b: Case, multiple: set[str], *, same_text: bool) -> Relation:
    # Across the line, to say that references differ would give the held-out one away.
    if a.held_out != b.held_out:
        return Relation.HELD_OUT_TWIN
    if _agree(a, b, multiple):
        return Relation.DUPLICATE if same_text else Relation.NEAR_DUPLICATE
    return Relation.CONFLICT if same_text else Relation.NEAR_CONFLICT


def _agree(a: Case, b: Case, multiple: set[str]) -> bool:
    """Whether one answer could satisfy both."""
    for name in a.expected.keys() & b.expected.keys():
        if name in multiple:
            agree = a.expected[name] == b.expected[name]
        else:
            agree = not set(as_list(a.expected[name])).isdisjoint(as_list(b.expected[name]))
        if not agree:
            return False
    return True


def _representatives(cases: list[Case]) -> list[Case]:
    """Enough of one text's cases to show how they relate: two for each reference and side of the line."""
    if len(cases) == 1:
        return cases
    sides: dict[bool, dict[str, list[Case]]] = defaultdict(lambda: defaultdict(list))
    for case in cases:
        sides[case.held_out][repr(case.expected)].append(case)
    return [case for side in sides.values() for same in list(side.values())[:10] for case in same[:2]]


def _features(text: str) -> set[str]:
    parts = text.split()
    return {*parts, *map(" ".join, pairwise(parts))} or {""}


def is_near(a: str, b: str) -> bool:
    """Whether two texts are near-duplicates. Each is given as its words, joined by spaces."""
    first = _features(a)
    second = _features(b)
    return len(first & second) >= NEAR * len(first | second)


def _chunks(texts: Sequence[str]) -> Iterator[list[str]]:
    chunk = []
    size = 0
    for text in with_progress(texts, "Searching for near-duplicates"):
        chunk.append(text)
        size += len(text)
        if size >= _CHUNK:
            yield chunk
            chunk = []
            size = 0
    if chunk:
        yield chunk


def _signatures(texts: list[str]) -> NDArray[np.uint32]:
    """A row for each text: under each of many hash functions, the least hash of its words and word pairs."""
    odd_numbers = np.random.default_rng(0).integers(2**63, size=(2, _BANDS * _ROWS), dtype=np.uint64) | 1
    factors, shifts = odd_numbers
    # The words of all texts lie in one array, so that NumPy hashes them at once.
    word_lists = [text.encode().split() or [b""] for text in texts]
    starts = np.cumsum([0, *map(len, word_lists[:-1])])
    words = np.fromiter(map(zlib.crc32, chain.from_iterable(word_lists)), np.uint64)
    pairs = (np.roll(words, 1) * factors[0] + words * factors[1]) >> 32
    pairs[starts] = words[starts]  # a text's first word ends no pair
    features = np.column_stack([words, pairs]).ravel()  # two for each word
    least = [
        np.minimum.reduceat(features * factor + shift, 2 * starts)
        for factor, shift in zip(factors, shifts, strict=True)
    ]
    return np.asarray(np.column_stack(least) >> 32, np.uint32)


def likely_pairs(texts: Sequence[str]) -> Iterator[tuple[int, int]]:
    """Positions worth an `is_near`: at most one pair for each text and band, however alike the texts are."""
    signatures = np.concatenate([_signatures(chunk) for chunk in _chunks(texts)])
    codes = []  # each pair as one number, so that repeats are cheap to drop
    for band in range(_BANDS):
        # Sorted by this band and then the next, texts that are alike become neighbours.
        keys = signatures.take(range(band * _ROWS, (band + 2) * _ROWS), axis=1, mode="wrap")
        order = np.lexsort(keys.T[::-1])
        in_band = keys[order, :_ROWS]
        meets_next = (in_band[:-1] == in_band[1:]).all(axis=1)
        first = order[:-1][meets_next]
        second = order[1:][meets_next]
        is_close = (signatures[first] == signatures[second]).mean(axis=1) >= NEAR - _SLACK
        band_codes = np.minimum(first, second) * len(texts) + np.maximum(first, second)
        codes.append(band_codes[is_close])
    for code in np.unique(np.concatenate(codes)).tolist():
        yield divmod(code, len(texts))
