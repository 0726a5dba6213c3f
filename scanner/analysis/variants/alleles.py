"""From a record's alleles to the two sequences that are scored. Sequences are bytes of codes."""

import re
from typing import NamedTuple

from scanner.core.bases import CODE_OF_LETTER, N
from scanner.engines.base import ALIGNMENT
from scanner.formats.contigs import Genome

OK = "ok"
BAD_ALLELE = "bad_allele"
REF_MISMATCH = "ref_mismatch"
NEAR_GAP = "near_gap"
NEAR_END = "near_contig_end"
PAST_END = "past_contig_end"

_NO_SEQUENCE = {".": "no_alt", "*": "spanning_deletion"}
_SYMBOLIC = re.compile(r"[<\[\]]|^\.|\.$")  # <DEL>, and breakends
_BEHIND, _AHEAD = 512, 2048  # read beyond what is asked for, since a read costs more than its bases


class Edit(NamedTuple):
    """An allele, trimmed and left-aligned, between flanks that hold all its windows."""

    contig: str
    low: int  # where the flanks begin and end
    high: int
    origin: int  # where `around` begins
    around: bytes  # the reference, in whole blocks of the engine's and one more on each side
    alt: bytes  # from flank to flank

    @property
    def ref(self) -> bytes:
        return self.around[self.low - self.origin : self.high - self.origin]


Edits = list[list[Edit | str]]  # by record and ALT: what to score, or the reason for no score


class Contig:
    """One contig's bases, for reads that mostly move forward."""

    def __init__(self, genome: Genome, name: str) -> None:
        self._genome, self.name, self.length = genome, name, genome.lengths[name]
        self._start, self._held = 0, b""

    def read(self, start: int, end: int) -> bytes:
        if start < self._start or end > self._start + len(self._held):
            self._start = start - _BEHIND
            self._held = self._genome.read(self.name, self._start, end + _AHEAD).tobytes()
        return self._held[start - self._start : end - self._start]


def without_sequence(alt: str) -> str | None:
    """Give the status of an ALT that spells no bases."""
    if alt.isalpha():
        return None
    return _NO_SEQUENCE.get(alt) or ("symbolic_allele" if _SYMBOLIC.search(alt) else BAD_ALLELE)


def to_codes(allele: str) -> bytes:
    return allele.encode("ascii", "replace").translate(CODE_OF_LETTER)


def check_ref(contig: Contig, start: int, ref: bytes) -> str:
    if start + len(ref) > contig.length:
        return PAST_END
    if start < 0:
        return NEAR_END
    actual = contig.read(start, start + len(ref))
    if N not in actual:
        return OK if actual == ref else REF_MISMATCH
    # A gap or a mask in the genome says nothing against the file.
    agrees = all(base in (given, N) for base, given in zip(actual, ref, strict=True))
    return NEAR_GAP if agrees else REF_MISMATCH


def edit(contig: Contig, start: int, ref: bytes, alt: bytes, flank: int) -> Edit | str:
    """Return what to score for an allele whose REF is right, or else the reason for no score."""
    if N in alt:
        return "ambiguous_allele"
    if ref == alt:
        return "same_as_ref"
    if len(ref) + len(alt) > 2:
        start, ref, alt = normalise(contig, start, ref, alt)
    low, high = start - flank, start + len(ref) + flank
    if low < 0 or high > contig.length:
        return NEAR_END
    origin = low - low % ALIGNMENT - ALIGNMENT
    around = contig.read(origin, high + -high % ALIGNMENT + ALIGNMENT)
    inside = around[low - origin : high - origin]
    if N in inside:
        return NEAR_GAP
    edited = inside[:flank] + alt + inside[flank + len(ref) :]
    return Edit(contig.name, low, high, origin, around, edited)


def normalise(contig: Contig, start: int, ref: bytes, alt: bytes) -> tuple[int, bytes, bytes]:
    """Trim and left-align as bcftools and vt do: an indel keeps the one base before it."""
    shared = _common_suffix(ref, alt)
    ref, alt = ref[: len(ref) - shared], alt[: len(alt) - shared]
    shared = _common_suffix(ref[::-1], alt[::-1])
    start, ref, alt = start + shared, ref[shared:], alt[shared:]
    if ref and alt:
        return start, ref, alt

    # The indel slides left for as long as the sequence that holds it repeats at its length.
    size, reach = len(ref or alt), 32
    while True:
        before = contig.read(start - reach, start)
        longer = before + (ref or alt)
        if (shift := _common_suffix(before, longer)) < reach:
            break
        reach *= 4
    anchor = reach - shift - 1
    short, long = longer[anchor : anchor + 1], longer[anchor : anchor + 1 + size]
    return (start - shift - 1, long, short) if ref else (start - shift - 1, short, long)


def _common_suffix(one: bytes, other: bytes) -> int:
    size = min(len(one), len(other))
    ends = (int.from_bytes(each[len(each) - size :], "little") for each in (one, other))
    return size - ((next(ends) ^ next(ends)).bit_length() + 7) // 8
