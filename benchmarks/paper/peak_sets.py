"""Sets cut from ChIP-seq peaks, in files named FACTOR__CELL__….narrowPeak.gz."""

from collections.abc import Iterable
from pathlib import Path
from typing import NamedTuple

import numpy as np

from scanner.core.bases import FLANK, WINDOW, Codes, N
from scanner.formats.contigs import Genome
from scanner.training.labelled_sequences import Labelled, with_shuffles
from scanner.training.peak_examples import read_summits

CELLS = ("GM12878", "K562", "HeLa-S3", "HepG2")
X_SHARE = 0.213  # as in the published task
_BLOCK = 1_000_000


class Split(NamedTuple):
    train: Labelled
    test: Labelled


def joined(sets: Iterable[Labelled]) -> Labelled:
    fields = zip(*((one.codes, one.bound, one.shuffled) for one in sets), strict=True)
    return Labelled(*map(np.concatenate, fields))


def cell_files(peaks: Path, factor: str, cell: str) -> list[Path]:
    return sorted(peaks.glob(f"{factor}__{cell}__*"))


def factors_in_all_cells(peaks: Path) -> list[str]:
    factors = sorted({path.name.split("__")[0] for path in peaks.glob("*__*")})
    return [name for name in factors if all(cell_files(peaks, name, cell) for cell in CELLS)]


def summit_windows(
    files: list[Path], genome: Genome, exclude: tuple[str, ...] = ()
) -> tuple[Codes, np.ndarray, np.ndarray]:
    """Return the windows that have sequence, their contigs, and which are for testing.

    Those lie in every fifth megabase, so no site that two cell lines share is on both sides.
    """
    summits = read_summits(files, genome, exclude=list(exclude))
    windows, contigs, held = [], [], []
    for contig, positions in summits.positions.items():
        positions = positions[summits.inside(contig)]
        read = [genome.read(contig, at - FLANK, at + FLANK + 1) for at in positions.tolist()]
        around = np.array(read, np.uint8).reshape(-1, WINDOW)
        clean = (around < N).all(axis=1)
        windows.append(around[clean])
        contigs.append(np.full(clean.sum(), contig))
        held.append(positions[clean] // _BLOCK % 5 == 0)
    return np.concatenate(windows), np.concatenate(contigs), np.concatenate(held)


def cell_set(peaks: Path, genome: Genome, factor: str, cell: str) -> Split:
    windows, _, held = summit_windows(cell_files(peaks, factor, cell), genome)
    rng = np.random.default_rng(0)
    return Split(with_shuffles(windows[~held], rng), with_shuffles(windows[held], rng))


def x_or_autosome(peaks: Path, genome: Genome, exclude: tuple[str, ...]) -> Split:
    """Return any factor's sites, labelled by whether they are on X, and with X's share fixed."""
    windows, contigs, held = summit_windows(sorted(peaks.glob("*__*")), genome, exclude)
    names = np.char.replace(contigs, "chr", "")
    on_x, rng, sets = names == "X", np.random.default_rng(0), []
    for side in (~held, held):
        x = np.flatnonzero(side & on_x)
        others = rng.permutation(np.flatnonzero(side & np.char.isdigit(names)))
        rows = np.r_[x, others[: round(len(x) * (1 - X_SHARE) / X_SHARE)]]
        sets.append(Labelled(windows[rows], on_x[rows], np.zeros(len(rows), bool)))
    return Split(*sets)
