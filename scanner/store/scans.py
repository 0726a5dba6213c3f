"""One pass over the genome with one or more models: where it lies in a store, and filling it."""

import json
from collections.abc import Sequence
from datetime import UTC, datetime
from functools import cached_property
from typing import Any

import numpy as np
import zarr

from scanner.errors import ScanError
from scanner.models.model import Model
from scanner.models.reading import parse_model
from scanner.results import NO_VALUE, PEAK, Peaks, Track
from scanner.store.arrays import read_array, read_layout, write_array
from scanner.store.hits import HIT
from scanner.store.layout import Integers, Layout
from scanner.store.parts import Index, Parts
from scanner.store.peak_table import fill_table
from scanner.store.place import Place
from scanner.store.shards import packed_block, shard_of
from scanner.tasks import TaskMap

_MATRICES_PER_TABLE = 32  # making a table takes longer than scanning a small genome with one


def now() -> str:
    return datetime.now(UTC).isoformat(timespec="seconds")


def has_hits(listed_model: dict[str, Any]) -> bool:
    """Matrices do, but in a cell type they have peaks as networks do."""
    return "floor" in listed_model and "cell_type" not in listed_model


class ChunkTrack:
    """A chunk's track for each model in turn, compressed as it comes."""

    def __init__(self, chunk_bins: int) -> None:
        self.blocks: list[bytes] = []
        self.lowest = np.full(chunk_bins, NO_VALUE, np.uint16)

    def add(self, values: Track) -> None:
        np.minimum(self.lowest[: len(values)], values, out=self.lowest[: len(values)])
        self.blocks.append(packed_block(values, len(self.lowest), NO_VALUE))


class Scan:
    """Chunks are written in any order by any process. A chunk is done once its part exists.

    Its folder has a random name, so a straggler of a discarded scan cannot write into a new one.
    Pickled, it is only that name and the store's location.
    """

    def __init__(self, place: Place, id: str, layout: Layout | None = None) -> None:
        self.place, self.id, self.key = place, id, f"scans/{id}"
        self._layout = layout

    def __reduce__(self) -> tuple[Any, ...]:
        return Scan, (self.place, self.id)

    @cached_property
    def group(self) -> zarr.Group:
        try:
            return self.place.group(self.key)
        except FileNotFoundError as error:
            raise self._gone() from error

    @cached_property
    def layout(self) -> Layout:
        return self._layout or read_layout(self.place.group())

    @property
    def record(self) -> dict[str, Any]:
        return self.group.metadata.attributes

    @property
    def finished(self) -> bool:
        return self.record["finished"] is not None

    @property
    def of_matrices(self) -> bool:
        return "floor" in self.record["models"][0]

    @property
    def holds_hits(self) -> bool:
        return has_hits(self.record["models"][0])

    @property
    def row(self) -> np.dtype[np.void]:
        return HIT if self.holds_hits else PEAK

    @property
    def models_per_table(self) -> int:
        return _MATRICES_PER_TABLE if self.holds_hits else 1

    @property
    def _tables_name(self) -> str:
        """Hits have a name of their own, lest a reader of peaks take them for those."""
        return "hits" if self.holds_hits else "peaks"

    @property
    def names(self) -> list[str]:
        return [model["name"] for model in self.record["models"]]

    @cached_property
    def models(self) -> list[Model]:
        ends = np.cumsum([model["bytes"] for model in self.record["models"]])
        files = np.split(read_array(self.group, "model_files"), ends[:-1])
        source = f"the model in {self.place.location}"
        return [parse_model(file.tobytes(), source) for file in files]

    @cached_property
    def chunks(self) -> list[int]:
        return self.layout.chunks(self.record["chunk_bins"])

    @cached_property
    def parts(self) -> Parts:
        return Parts(self.place, f"{self.key}/parts", len(self.names), self.row)

    def bins_of(self, chunk: int) -> slice:
        size = self.record["chunk_bins"]
        return slice(chunk * size, min((chunk + 1) * size, int(self.layout.first_bins[-1])))

    def region_of(self, chunk: int) -> str:
        return self.layout.describe(self.bins_of(chunk))

    def track_key(self, chunk: int) -> str:
        return f"{self.key}/track/c.0.{chunk}"

    def table_key(self, first: int) -> str:
        """Name the table that begins with this model."""
        return f"{self.key}/{self._tables_name}/{first}"

    @cached_property
    def filled_bins(self) -> dict[int, int]:
        return self._by_chunk("filled_bins")

    @cached_property
    def hit_counts(self) -> list[int]:
        return read_array(self.group, "hit_counts").tolist()

    def _gone(self) -> ScanError:
        return ScanError(f"{self.place.location} was deleted, or started afresh by another run")

    def _is_finished_by_now(self) -> bool:
        if (metadata := self.place.read(f"{self.key}/zarr.json")) is None:
            raise self._gone()
        return json.loads(metadata)["attributes"]["finished"] is not None

    def write_chunk(
        self, chunk: int, track: ChunkTrack | None, peaks: Sequence[Peaks], checksum: int
    ) -> None:
        """Store one chunk's results for all models. Doing so twice, or too late, is harmless."""
        if self._is_finished_by_now():
            return
        filled_bins = int(np.count_nonzero(track.lowest != NO_VALUE)) if track else 0
        if track and filled_bins:
            self.place.write(self.track_key(chunk), shard_of(track.blocks, len(track.blocks)))
        self.parts.write(chunk, checksum, filled_bins, peaks)

    def _done(self, chunks: Sequence[int]) -> Index:
        """Describe the chunks that have a part, and a track where that says they have one."""
        index = self.parts.index(chunks)
        has_track = index.filled_bins > 0
        is_whole = ~has_track
        is_whole[has_track] = self.place.have_content(map(self.track_key, index.chunk[has_track]))
        return Index(*(column[is_whole] for column in index))

    def missing_chunks(self, among: Sequence[int] | None = None) -> list[int]:
        if self.finished:
            return []
        chunks = self.chunks if among is None else among
        done = set(self._done(chunks).chunk.tolist())
        return [chunk for chunk in chunks if chunk not in done]

    def checksums(self) -> dict[int, int]:
        """Return the CRC-32 of the bases that each chunk done so far was scored from."""
        if self.finished:
            return self._by_chunk("checksum")
        index = self.parts.index(self.chunks)
        return dict(zip(index.chunk.tolist(), index.checksum.tolist(), strict=True))

    def _by_chunk(self, column: str) -> dict[int, int]:
        values = read_array(self.group, f"chunks/{column}").tolist()
        return dict(zip(self.chunks, values, strict=True))

    def finish(self, details: dict[str, Any], map_tasks: TaskMap) -> None:
        """Gather the parts into tables of peaks or hits, a task for each table."""
        index = self._done(self.chunks)
        if lost := set(self.chunks).difference(index.chunk.tolist()):
            raise ScanError(
                f"{self.place.location} lacks the result for {self.region_of(min(lost))}; "
                "run the same command again"
            )
        self.group.create_group(self._tables_name, overwrite=True)
        together = self.models_per_table

        def task(first: int) -> tuple[int, Integers]:
            ranges = np.concatenate(
                [
                    np.column_stack([index.chunk, index.offsets[:, model : model + 2], its])
                    for model, its in enumerate(index.rows[:, first : first + together].T, first)
                ]
            )
            return first, ranges[ranges[:, -1] > 0]

        tasks = list(map(task, range(0, len(self.names), together)))
        if self.holds_hits:
            write_array(self.group, "hit_counts", index.rows.sum(axis=0))
        list(map_tasks(self._gather, tasks))
        write_array(self.group, "chunks/number", index.chunk)
        write_array(self.group, "chunks/checksum", index.checksum.astype(np.uint32))
        write_array(self.group, "chunks/filled_bins", index.filled_bins)
        self.group.update_attributes({**details, "finished": now()})
        self.parts.delete()

    def _gather(self, task: tuple[int, Integers]) -> None:
        first, ranges = task
        rows = int(ranges[:, -1].sum())
        fill_table(self.place, self.table_key(first), self.row, rows, self.parts.peaks(ranges))
