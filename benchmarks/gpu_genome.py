"""A genome of any size from a seed, with a real one's density of sites, repeats and gaps.

Uniformly random bases would give a flatter track and fewer peaks, and so flatter the writers.
"""

import functools
import gzip
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

SOURCE = Path(__file__).parents[1] / "tests/data/chr20_slice.fa.gz"
_LINE = 60
_PIECE = 1000 * _LINE
_GAP_SHARE = 0.07  # about hg19's
_MUTATED_SHARE = 0.02
_CONTIG_SIZES = np.linspace(5, 1, 24)  # relative, and about those of human chromosomes


@functools.cache
def _real_letters() -> NDArray[np.uint8]:
    return np.frombuffer(b"".join(gzip.decompress(SOURCE.read_bytes()).split(b"\n")[1:]), np.uint8)


def mosaic(length: int, rng: np.random.Generator) -> NDArray[np.uint8]:
    """Return letters made of real pieces, drawn at random and lightly mutated."""
    real = _real_letters()
    starts = rng.integers(len(real) - _PIECE, size=length // _PIECE + 1)
    letters = np.concatenate([real[start : start + _PIECE] for start in starts])[:length]
    places = rng.integers(length, size=int(length * _MUTATED_SHARE))
    letters[places] = rng.choice(np.frombuffer(b"ACGT", np.uint8), len(places))
    return letters


def write_genome(path: Path, bases: int, seed: int) -> None:
    """Write a FASTA file of about `bases`, each contig with a gap in its middle."""
    rng = np.random.default_rng(seed)
    with path.open("wb") as file:
        for number, share in enumerate(_CONTIG_SIZES / _CONTIG_SIZES.sum(), 1):
            letters = mosaic(max(round(bases * share / _LINE), 1) * _LINE, rng)
            letters[len(letters) // 2 :][: int(len(letters) * _GAP_SHARE)] = ord("N")
            file.write(f">chr{number}\n".encode())
            file.write(np.pad(letters.reshape(-1, _LINE), [(0, 0), (0, 1)], constant_values=10))
