"""One pass over the genome with one or more models, as it lies in a store."""

import contextlib
import json
import uuid
from collections.abc import Callable, Iterator, Sequence
from datetime import UTC, datetime
from functools import cached_property, lru_cache, partial
from typing import Any, Self

import numpy as np
import zarr

from scanner.errors import ScanError
from scanner.models.model import Model
from scanner.models.reading import parse_model
from scanner.models.sites import Sites
from scanner.results import NO_VALUE, PEAK, PEAK_FLOOR, TRACK_SCALE, Peaks, Track
from scanner.store.arrays import read_array, read_layout, write_array
from scanner.store.hits import HIT, Hits, peaks_among
from scanner.store.layout import Integers, Layout
from scanner.store.parts import Index, Parts
from scanner.store.peak_table import count_rows, fill_table, read_block, read_rows
from scanner.store.place import Place
from scanner.store.shards import DamagedShardError, array_metadata, read_blocks, shard_of
from scanner.tasks import TaskMap

_MATRICES_PER_TABLE = 32  # making a table takes longer than scanning a small genome with one


def _now() -> str:
    return datetime.now(UTC).isoformat(timespec="seconds")


class Scan:
    """Chunks are written in any order by any process. A chunk is done once its part exists.

    Its folder has a random name, so a straggler of a discarded scan cannot write into a new one.
    Pickled, it is only that name and the store's location.
    """

    def __init__(self, place: Place, id: str, layout: Layout | None = None) -> None:
        self.place, self.id, self.key = place, id, f"scans/{id}"
        self._layout = layout
        # On a small genome, all the matrices of a table lie in one block.
        self._hit_block = lru_cache(maxsize=2)(self._read_block)

    def __reduce__(self) -> tuple[Any, ...]:
        return Scan, (self.place, self.id)

    @classmethod
    def create(
        cls,
        root: zarr.Group,
        place: Place,
        layout: Layout,
        models: Sequence[Model],
        chunk_bins: int,
        with_track: bool,
        details: dict[str, Any],
    ) -> Self:
        scan = cls(place, uuid.uuid4().hex, layout)
        files = [model.to_bytes() for model in models]
        listing = [
            {"name": model.name, "checksum": model.checksum, "bytes": len(file)}
            | ({"floor": model.card["floor"]} if model.is_matrix else {})
            | ({"cell_type": model.card["cell_type"]} if "cell_type" in model.card else {})
            for model, file in zip(models, files, strict=True)
        ]
        record = {
            **details,
            "id": scan.id,
            "models": listing,
            "has_track": with_track,
            "chunk_bins": chunk_bins,
            "peak_floor": PEAK_FLOOR
            if "cell_type" in listing[0] or not models[0].is_matrix
            else None,
            "started": _now(),
            "finished": None,
        }
        group = root.create_group(scan.key, attributes=record)
        write_array(group, "model_files", np.frombuffer(b"".join(files), np.uint8))
        if with_track:
            shape = [len(models), int(layout.first_bins[-1])]
            track = array_metadata(
                np.dtype("u2"), shape, [len(models), chunk_bins], [1, chunk_bins]
            )
            track |= {
                "fill_value": NO_VALUE,
                "dimension_names": ["model", "bin"],
                "attributes": {"scale_factor": 1 / TRACK_SCALE, "missing_value": NO_VALUE},
            }
            place.write(f"{scan.key}/track/zarr.json", json.dumps(track).encode())
        return scan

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
        """In a cell type, matrices have peaks as networks do."""
        return self.of_matrices and "cell_type" not in self.record["models"][0]

    @property
    def _row(self) -> np.dtype[np.void]:
        return HIT if self.holds_hits else PEAK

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
        return Parts(self.place, f"{self.key}/parts", len(self.names), self._row)

    def bins_of(self, chunk: int) -> slice:
        size = self.record["chunk_bins"]
        return slice(chunk * size, min((chunk + 1) * size, int(self.layout.first_bins[-1])))

    def region_of(self, chunk: int) -> str:
        return self.layout.describe(self.bins_of(chunk))

    def _gone(self) -> ScanError:
        return ScanError(f"{self.place.location} was deleted, or started afresh by another run")

    def _is_finished_by_now(self) -> bool:
        if (metadata := self.place.read(f"{self.key}/zarr.json")) is None:
            raise self._gone()
        return json.loads(metadata)["attributes"]["finished"] is not None

    def write_chunk(
        self, chunk: int, track: Track | None, peaks: Sequence[Peaks], checksum: int
    ) -> None:
        """Store one chunk's results for all models. Doing so twice, or too late, is harmless."""
        if self._is_finished_by_now():
            return
        filled_bins = 0 if track is None else np.count_nonzero(track.min(axis=0) != NO_VALUE)
        if track is not None and filled_bins:
            shard = shard_of(track, len(track), self.record["chunk_bins"], NO_VALUE)
            self.place.write(self._track_key(chunk), shard)
        self.parts.write(chunk, checksum, int(filled_bins), peaks)

    def _track_key(self, chunk: int) -> str:
        return f"{self.key}/track/c.0.{chunk}"

    def _done(self, chunks: Sequence[int]) -> Index:
        """Describe the chunks that have a part, and a track where that says they have one."""
        index = self.parts.index(chunks)
        has_track = index.filled_bins > 0
        is_whole = ~has_track
        is_whole[has_track] = self.place.have_content(map(self._track_key, index.chunk[has_track]))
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

        together = _MATRICES_PER_TABLE if self.holds_hits else 1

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
        self.group.update_attributes({**details, "finished": _now()})
        self.parts.delete()

    def _gather(self, task: tuple[int, Integers]) -> None:
        first, ranges = task
        rows = int(ranges[:, -1].sum())
        fill_table(self.place, self._table_key(first), self._row, rows, self.parts.peaks(ranges))

    @cached_property
    def _filled_bins(self) -> dict[int, int]:
        return self._by_chunk("filled_bins")

    @contextlib.contextmanager
    def _reading(self, what: Callable[[], str]) -> Iterator[None]:
        try:
            yield
        except DamagedShardError as error:
            raise ScanError(
                f"{self.place.location} has lost {what()}; "
                "copy the store again, or scan with --force"
            ) from error

    def _chunk_track(self, model: int, chunk: int) -> Track:
        bins = self.bins_of(chunk)
        values = np.full(bins.stop - bins.start, NO_VALUE, np.uint16)
        if filled := self._filled_bins.get(chunk):
            with self._reading(lambda: f"the track of {self.region_of(chunk)}"):
                shard, models = self._track_key(chunk), len(self.record["models"])
                read_blocks(self.place, {shard: values}, model, models)
                # A wider matrix has wider gaps.
                if np.count_nonzero(values != NO_VALUE) != filled and not self.of_matrices:
                    raise DamagedShardError
        return values

    def read_track(self, model: int, bins: slice) -> Track:
        size = self.record["chunk_bins"]
        chunks = range(bins.start // size, (bins.stop - 1) // size + 1)
        values = np.concatenate([self._chunk_track(model, chunk) for chunk in chunks])
        return values[bins.start % size :][: bins.stop - bins.start]

    def _table_key(self, first: int) -> str:
        """Name the table that begins with this model."""
        return f"{self.key}/{self._tables_name}/{first}"

    def _count_rows(self, first: int) -> int:
        with self._reading(lambda: f"peaks of {self.names[first]}"):
            return count_rows(self.place, self._table_key(first))

    def _read_block(self, first: int, rows: int, number: int) -> Peaks:
        with self._reading(lambda: f"peaks of {self.names[first]}"):
            return read_block(self.place, self._table_key(first), self._row, rows, number)

    @cached_property
    def _hit_counts(self) -> Integers:
        return read_array(self.group, "hit_counts")

    def hit_blocks(self, matrix: int) -> Iterator[Hits]:
        """Yield a matrix's hits in order, a block at a time."""
        if not self.holds_hits:
            raise ScanError(f"{self.place.location} holds no hits; scan without --accessibility")
        first = matrix - matrix % _MATRICES_PER_TABLE
        rows, counts = self._count_rows(first), self._hit_counts[first:][:_MATRICES_PER_TABLE]
        with self._reading(lambda: "its counts of hits"):
            if counts.sum() != rows:
                raise DamagedShardError
        start = int(counts[: matrix - first].sum())
        return read_rows(
            partial(self._hit_block, first, rows), start, start + int(counts[matrix - first])
        )

    def peak_blocks(self, model: int) -> Iterator[Peaks]:
        """Yield a model's peak candidates in order, a block at a time."""
        if self.holds_hits:
            width = Sites.of(self.models[model]).width
            return (peaks_among(hits, width, self.layout) for hits in self.hit_blocks(model))
        rows = self._count_rows(model)
        return read_rows(partial(self._read_block, model, rows), 0, rows)
