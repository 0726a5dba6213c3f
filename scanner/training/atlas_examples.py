"""The windows that the atlas learns from, and what each says of every output."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from scanner.core.bases import Codes, N
from scanner.core.compiling import kernel
from scanner.formats.contigs import Genome
from scanner.genome.regions import Regions, contigs_of, places
from scanner.models.atlas_layout import VIEW, VIEW_FLANK

Integers = NDArray[np.int64]
Floats = NDArray[np.float32]

# A bound window counts in full up to the first distance from its summit, and not past the second.
SURELY_BOUND, MAYBE_BOUND = 50, 100
UNBOUND = 300
TILE = 128
_FRAGMENT = 1000  # shorter stretches between gaps are no fair sample of a genome
_SHORTEST = 150
_FRAGMENT_SHIFT = 24
_SUPPORT_POWER = 0.5

# A tile's windows are centred up to `shift` from `place`, which is at `index` in the codes.
TILE_TYPE = np.dtype([("place", "i8"), ("index", "i8"), ("shift", "i4"), ("in_fragment", "?")])


class Output(NamedTuple):
    """What one output learns."""

    name: str
    summits: dict[str, Integers]
    covered: frozenset[str]  # the contigs on which a place with no summit is unbound
    weight: float = 1
    support: dict[str, Integers] | None = None  # the peaks behind each summit


@dataclass(frozen=True)
class Examples:
    codes: Codes
    tiles: NDArray[np.void]
    summits: Integers  # the places of all outputs' summits, in order
    owners: Integers  # the output of each
    worths: Floats  # a site that many experiments found is surer, and says more of the sequence
    covered: NDArray[np.bool_]  # [contig, output]

    def of_output(self, output: int) -> Self:
        own = self.owners == output
        sites = self.summits[own], 0 * self.owners[own], self.worths[own]
        return type(self)(self.codes, self.tiles, *sites, self.covered[:, [output]])

    def random_shifts(self, rows: Integers, rng: np.random.Generator) -> Integers:
        reach = self.tiles["shift"][rows]
        return rng.integers(-reach, reach + 1)

    def windows(self, rows: Integers, shifts: Integers) -> Codes:
        every = np.lib.stride_tricks.sliding_window_view(self.codes, VIEW)
        return every[self.tiles["index"][rows] + shifts - VIEW_FLANK]

    def labels(
        self, rows: Integers, shifts: Integers, reach: tuple[int, int] = (SURELY_BOUND, MAYBE_BOUND)
    ) -> tuple[Floats, Floats, NDArray[np.bool_]]:
        """Return [window, output]: whether it is bound, its weight, and whether that is a guess.

        On a contig that an output does not cover, a window far from all summits is guessed unbound.
        """
        centres = self.tiles["place"][rows] + shifts
        distances = np.full((len(rows), self.covered.shape[1]), UNBOUND, np.float32)
        worths = np.zeros_like(distances)
        _nearest(centres, self.summits, self.owners, self.worths, distances, worths)
        is_far = distances == UNBOUND
        nearness = ((reach[1] - distances) / (reach[1] - reach[0])).clip(0, 1)
        covered = self.covered[contigs_of(centres)]
        is_guess = ~covered & is_far.all(axis=1, keepdims=True)
        return np.ceil(nearness), nearness * worths + (is_far & covered | is_guess), is_guess

    def summits_near(self, distance: int, outputs: NDArray[np.bool_] | None = None) -> Integers:
        """Count for each tile the summits near it, of all outputs or of some."""
        summits = self.summits if outputs is None else self.summits[outputs[self.owners]]
        centres = self.tiles["place"]
        return summits.searchsorted(centres + distance) - summits.searchsorted(centres - distance)


@kernel
def _nearest(
    centres: Integers,
    summits: Integers,
    owners: Integers,
    worths: Floats,
    distances: Floats,
    their_worths: Floats,
) -> None:
    for row, centre in enumerate(centres):
        for i in range(np.searchsorted(summits, centre - UNBOUND), len(summits)):
            if summits[i] >= centre + UNBOUND:
                break
            distance, owner = abs(summits[i] - centre), owners[i]
            if distance < distances[row, owner]:
                distances[row, owner] = distance
                their_worths[row, owner] = worths[i]


@kernel
def _tile(codes: Codes, stretches: Integers, padded: Codes, centres: Integers) -> int:
    """Copy each stretch with half a view of its other end on each side, and cut it into tiles.

    So a fragment that is shorter than a window still fills one, with bases of its own kind.
    """
    at = count = 0
    for start, end in stretches:
        length = end - start
        padded[at : at + VIEW_FLANK] = codes[end - VIEW_FLANK : end]
        padded[at + VIEW_FLANK : at + VIEW_FLANK + length] = codes[start:end]
        padded[at + VIEW_FLANK + length : at + 2 * VIEW_FLANK + length] = codes[
            start : start + VIEW_FLANK
        ]
        span = max(length - VIEW, 0) + 2 * _FRAGMENT_SHIFT
        tiles = -(-span // TILE)
        for tile in range(tiles):
            offset = (length - span) // 2 + span * (2 * tile + 1) // (2 * tiles)
            centres[count] = start + offset, at + VIEW_FLANK + offset, span // (2 * tiles), length
            count += 1
        at += length + 2 * VIEW_FLANK
    return count


def _sites_of(output: Output, contigs: list[str]) -> tuple[Integers, Floats]:
    """Return the places of an output's summits, and their worths, whose mean is 1."""
    summits: list[Integers] = [np.zeros(0, np.int64)]
    worths: list[Floats] = [np.zeros(0, np.float32)]
    for number, name in enumerate(contigs):
        if (own := output.summits.get(name)) is not None:
            summits.append(places(number, own))
            worths.append(
                (output.support[name] if output.support else 0 * own + 1) ** _SUPPORT_POWER
            )
    joined = np.concatenate(worths, dtype=np.float32)
    return np.concatenate(summits), joined * len(joined) / (joined.sum() or 1)


def gather_examples(genome: Genome, regions: Regions, outputs: Sequence[Output]) -> Examples:
    """Tile all the sequence of the regions."""
    contigs = sorted(regions)
    parts: list[Codes] = []
    tables, kept = [], 0
    for number, contig in enumerate(contigs):
        for start, end in regions[contig].tolist():
            codes = genome.read(contig, start, end)
            stretches = np.flatnonzero(np.diff(codes < N, prepend=False, append=False))
            stretches = stretches.reshape(-1, 2)[np.diff(stretches)[::2] >= _SHORTEST]
            padded = np.empty(np.diff(stretches).sum() + 2 * VIEW_FLANK * len(stretches), np.uint8)
            centres = np.empty((len(padded) // TILE, 4), np.int64)
            position, index, shift, length = centres[: _tile(codes, stretches, padded, centres)].T
            columns = places(number, start + position), kept + index, shift, length < _FRAGMENT
            tables.append(np.rec.fromarrays(columns, TILE_TYPE).view(TILE_TYPE, np.ndarray))
            parts.append(padded)
            kept += len(padded)
    by_output = [_sites_of(output, contigs) for output in outputs]
    summits, worths = (np.concatenate(it) for it in zip(*by_output, strict=True))
    order = summits.argsort(kind="stable")
    owners = np.repeat(np.arange(len(outputs)), [len(own) for own, _ in by_output])
    covered = np.array([[name in output.covered for output in outputs] for name in contigs])
    sites = summits[order], owners[order], worths[order]
    return Examples(np.concatenate(parts), np.concatenate(tables), *sites, covered)
