"""The atlas's logits all along the training sequence, computed once for every factor."""

import contextlib
from pathlib import Path

import numpy as np
from corpus import Corpus
from filelock import FileLock, Timeout

from scanner.core.bases import FLANK, Codes
from scanner.core.errors import ScanError
from scanner.core.paths import written_whole
from scanner.engines.base import create_engine
from scanner.genome.regions import Regions
from scanner.models.model import Model, join_factors
from scanner.training.peak_examples import FRAGMENT, places_in, stretches_of

# A lesson's windows are centred up to `reach` from `place`, which is at `index` in the codes.
LESSON = np.dtype([("place", "i8"), ("index", "i8"), ("reach", "i2"), ("in_fragment", "?")])
_SPACING = 40
_SHORTEST = 150
_BLOCK = 20_000_000  # bases whose logits make one file


class Teacher:
    """`work` keeps the logits, so a second run goes on where the first stopped, or helps it."""

    def __init__(self, corpus: Corpus, atlas: Model, factors: list[str], work: Path) -> None:
        known = {factor.name: factor for factor in atlas.factors}
        if missing := set(factors) - known.keys():
            raise ScanError(f"the atlas does not know {min(missing)}; build one that does first")
        self.factors, self._genome = factors, corpus.genome
        (model,) = join_factors(known[tf] for tf in factors)
        self._engine = create_engine("auto", model)
        name = model.checksum[:8]
        blocks = {work / f"atlas-{name}-{n}": it for n, it in enumerate(_blocks(corpus.trained))}
        for timeout in (0, -1):  # first those that no other run is at
            for path, block in blocks.items():
                with contextlib.suppress(Timeout), FileLock(f"{path}.lock", timeout=timeout):
                    if not Path(f"{path}.logits.npy").exists():
                        self._write(path, *block)

        codes, lessons, self._logits = (
            [np.load(f"{path}.{part}.npy", "r") for path in blocks]
            for part in ("codes", "lessons", "logits")
        )
        self.codes: Codes = np.concatenate(codes)
        self.lessons = {name: np.concatenate([it[name] for it in lessons]) for name in LESSON.names}
        offsets = np.cumsum([0, *map(len, codes[:-1])])
        self.lessons["index"] += offsets.repeat(list(map(len, lessons)))
        self.bases = int(sum(np.diff(spans).sum() for _, spans in blocks.values()))

    def logits(self, tf: str) -> np.ndarray:
        return np.concatenate([it[self.factors.index(tf)] for it in self._logits], dtype=np.float32)

    def _write(self, path: Path, contig: str, spans: np.ndarray) -> None:
        first = int(spans[0, 0])
        codes = self._genome.read(contig, first, int(spans[-1, 1]))
        stretches = np.concatenate(
            [start + stretches_of(codes[start:end]) for start, end in spans - first]
        )
        stretches = stretches[np.diff(stretches)[:, 0] >= _SHORTEST]
        lengths = np.diff(stretches)[:, 0]
        whole, fragments = np.flatnonzero(lengths >= FRAGMENT), np.flatnonzero(lengths < FRAGMENT)
        parts = [self._along(codes, stretches, it) for it in whole]
        parts.append(self._in_fragments(codes, stretches, fragments))
        owner, centre, reach, logits = (np.concatenate(it, -1) for it in zip(*parts, strict=True))
        places = places_in(self._genome, contig, first + stretches[owner, 0] + centre)
        columns = (
            places,
            (lengths.cumsum() - lengths)[owner] + centre,
            reach,
            lengths[owner] < FRAGMENT,
        )
        arrays = {
            "codes": np.concatenate([codes[:0], *(codes[start:end] for start, end in stretches)]),
            "lessons": np.rec.fromarrays(columns, LESSON),
            "logits": logits,
        }
        for part, array in arrays.items():
            with written_whole(Path(f"{path}.{part}.npy")) as partial:
                np.save(partial, array)

    def _along(self, codes: Codes, stretches: np.ndarray, owner: int) -> tuple[np.ndarray, ...]:
        """Return each lesson's stretch, centre in that, reach, and logits."""
        logits, step = self._engine.logits(codes[slice(*stretches[owner])]), self._engine.step
        (steps,) = np.nonzero(~np.isnan(logits[0]))
        same = np.ones_like(steps)
        return (
            owner * same,
            steps * step + step // 2,
            step // 2 * same,
            logits[:, steps].astype("f2"),
        )

    def _in_fragments(
        self, codes: Codes, stretches: np.ndarray, owners: np.ndarray
    ) -> tuple[np.ndarray, ...]:
        """A fragment may be shorter than the atlas's view, which its other end then fills."""
        counts = -(-(np.diff(stretches[owners])[:, 0] - 2 * FLANK) // _SPACING)
        number = np.arange(counts.sum()) - (counts.cumsum() - counts).repeat(counts)
        owner, halves = owners.repeat(counts), 2 * counts.repeat(counts)
        start, length = stretches[owner, :1], np.diff(stretches[owner])
        room = length[:, 0] - 2 * FLANK
        centre = FLANK + room * (2 * number + 1) // halves
        around = np.arange(self._engine.window) - self._engine.window // 2
        logits = self._engine.view_logits(codes[start + (centre[:, None] + around) % length])
        return owner, centre, room // halves - 1, logits.astype("f2")


def _blocks(regions: Regions) -> list[tuple[str, np.ndarray]]:
    blocks = []
    for contig, spans in sorted(regions.items()):
        for low in range(0, spans[-1, 1], _BLOCK):
            inside = spans.clip(low, low + _BLOCK)
            if len(inside := inside[inside[:, 0] < inside[:, 1]]):
                blocks.append((contig, inside))
    return blocks
