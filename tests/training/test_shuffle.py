"""The dinucleotide shuffle, against a list of every answer that it may give."""

from collections import Counter
from itertools import pairwise, permutations

import numpy as np
import pytest
from scipy.stats import chisquare

from scanner.core.bases import encode
from scanner.training.labelled_sequences import dinucleotide_shuffle


@pytest.mark.parametrize("sequence", ["ACAGCCAT", "AACAGCGA", "ANCANNCA"])
def test_every_possible_shuffle_is_equally_likely(sequence):
    codes = tuple(encode(sequence).tolist())
    pairs = Counter(pairwise(codes))
    possible = {
        other
        for other in set(permutations(codes))
        if other[0] == codes[0] and Counter(pairwise(other)) == pairs
    }
    drawn = dinucleotide_shuffle(np.tile(codes, (6000, 1)), np.random.default_rng(0))
    counts = Counter(map(tuple, drawn.tolist()))
    assert counts.keys() == possible
    assert chisquare(list(counts.values())).pvalue > 0.001


@pytest.mark.parametrize("length", [0, 1, 2, 3, 101])
def test_pairs_are_kept_and_the_seed_decides(length):
    codes = np.random.default_rng(1).integers(0, 5, (200, length), np.uint8)
    before = codes.copy()
    first, again = (dinucleotide_shuffle(codes, np.random.default_rng(2)) for _ in range(2))
    assert np.array_equal(codes, before)
    assert np.array_equal(first, again)
    assert (first != codes).any() == (length > 3)
    for row, shuffled in zip(codes.tolist(), first.tolist(), strict=True):
        assert Counter(pairwise(row)) == Counter(pairwise(shuffled))
