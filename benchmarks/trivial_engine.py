"""Replaces scoring with copying a real chunk's results, so that storing costs what it does in life.

Give it to `dask worker --preload`.
"""

import contextlib
import functools
import gzip
from pathlib import Path

import numpy as np

from scanner.core.bases import encode
from scanner.core.scores import NO_VALUE
from scanner.engines.base import create_engine
from scanner.models.catalog import load_model
from scanner.pipeline import chunks
from scanner.pipeline.scorers import HostScorer

SOURCE = Path(__file__).parents[1] / "tests/data/chr20_slice.fa.gz"


@functools.cache
def real_results():
    """Return the length of the slice of chr20, and CTCF's 10 bp track and peaks there."""
    codes = encode("".join(gzip.decompress(SOURCE.read_bytes()).decode().splitlines()[1:]))
    model, scorer = load_model("CTCF"), HostScorer(codes)
    scorer.score(create_engine("fused", model), "both")
    track = np.full(-(-len(codes) // 10), NO_VALUE, np.uint16)
    scorer.fill_bins(np.array([[0, len(codes), 0]]), 10, False, track)
    return len(codes), track, scorer.peaks(model)


class Replay:
    def __init__(self, codes):
        self._length = len(codes)

    def score(self, engine, strand):
        pass

    def select(self, row):
        pass

    def fill_bins(self, spans, size, use_max, track):
        track[:] = np.resize(real_results()[1], len(track))

    def peaks(self, motif):
        period, _, once = real_results()
        shifts = np.arange(0, self._length, period)
        peaks = np.tile(once, len(shifts))
        for column in ("start", "end", "summit"):
            peaks[column] += np.repeat(shifts, len(once))
        return peaks[peaks["end"] <= self._length]


def replay_for(packed, engine, may_skip):
    return contextlib.nullcontext(Replay(packed.codes))


def is_in_place():
    return chunks.scorer_for is replay_for


def dask_setup(worker):
    real_results()
    chunks.scorer_for = replay_for
