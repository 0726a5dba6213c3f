"""Peaks from logits 40 bp apart."""

import numpy as np
import pytest
from helpers import CTCF_SITE, planted, real_sequence
from reference import reverse_complement

import scanner
from scanner.core.bases import N, encode
from scanner.kinds.motif_peaks import REACH, call_motif_peaks

MOTIF = scanner.load_model("CTCF").motif
FLOOR = -4.6


def hill(centre, height=2.0, steps=50):
    return np.maximum(height - ((np.arange(steps) * 40 + 20 - centre) / 50) ** 2, -9).astype("f4")


def test_without_a_motif_the_summit_is_the_hills_top():
    (peak,) = call_motif_peaks(hill(1013), 40, encode(planted(2000, {})), None, FLOOR)
    assert (peak["start"], peak["summit"], peak["end"], peak["strand"]) == (963, 1013, 1064, 0)


@pytest.mark.parametrize("shift", [-45, -1, 0, 17, 40])
def test_a_summit_follows_its_site_to_the_base(shift):
    def summit(site, at):
        (peak,) = call_motif_peaks(hill(1000), 40, encode(planted(2000, {at: site})), MOTIF, FLOOR)
        return peak["summit"] - at, peak["strand"]

    offset, strand = summit(CTCF_SITE, 1000)
    assert abs(offset) <= 3
    assert summit(CTCF_SITE, 1000 + shift) == (offset, strand)
    assert summit(reverse_complement(CTCF_SITE), 1000 + shift)[1] == -strand != 0


def test_peaks_are_apart_and_depend_on_nothing_beyond_the_reach():
    rng, codes = np.random.default_rng(0), encode(real_sequence()[:40_000]).copy()
    for start in rng.integers(39_000, size=600):
        codes[start : start + 19] = np.where(rng.random(19) < 0.9, encode(CTCF_SITE), 0)
    codes[9000:9100] = N
    logits = rng.normal(-3, 2.5, 1000).astype("f4")
    logits[222:230] = np.nan
    whole = call_motif_peaks(logits, 40, codes, MOTIF, FLOOR)
    assert len(whole) > 300
    assert (whole["end"][:-1] <= whole["start"][1:]).all()
    assert ((whole["start"] <= whole["summit"]) & (whole["summit"] < whole["end"])).all()
    for first in range(0, 960, 7):
        part = call_motif_peaks(logits[first:][:40], 40, codes[first * 40 :][:1600], MOTIF, FLOOR)
        for column in ("start", "end", "summit"):
            part[column] += first * 40
        own, expected = (
            it[abs(it["summit"] - first * 40 - 800) <= 800 - REACH] for it in (part, whole)
        )
        assert own.tolist() == expected.tolist()
