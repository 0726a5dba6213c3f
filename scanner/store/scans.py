"""One pass over the genome with one or more models, as it lies in a store."""

import io
import uuid
from collections.abc import Iterator, Sequence
from datetime import UTC, datetime
from functools import cached_property
from typing import Any, Self

import numpy as np
import zarr
from zarr.codecs import BloscCodec
from zarr.core.buffer import default_buffer_prototype
from zarr.core.sync import collect_aiterator, sync

from scanner.models.model import Model
from scanner.models.reading import parse_model
from scanner.results import NO_VALUE, PEAK, PEAK_FLOOR, TRACK_SCALE, Peaks, Track
from scanner.store.arrays import read_array, write_array
from scanner.store.layout import Layout

_PEAK_ROWS = 2**17  # in a zarr chunk
_TRACK_CODEC = BloscCodec(cname="zstd", clevel=1, shuffle="shuffle")


def _now() -> str:
    return datetime.now(UTC).isoformat(timespec="seconds")


class Scan:
    """Chunks are written in any order by any process. A chunk is done once its part exists."""

    def __init__(self, group: zarr.Group, layout: Layout) -> None:
        self.group = group
        self.layout = layout
        self._parts = group.store_path / "parts"

    @classmethod
    def create(
        cls,
        group: zarr.Group,
        layout: Layout,
        models: Sequence[Model],
        chunk_bins: int,
        with_track: bool,
        details: dict[str, Any],
    ) -> Self:
        files = [model.to_bytes() for model in models]
        write_array(group, "model_files", np.frombuffer(b"".join(files), np.uint8))
        if with_track:
            group.create_array(
                "track",
                shape=(len(models), int(layout.first_bins[-1])),
                dtype=np.uint16,
                chunks=(1, chunk_bins),
                shards=(len(models), chunk_bins),
                compressors=_TRACK_CODEC,
                fill_value=NO_VALUE,
                dimension_names=("model", "bin"),
                attributes={"scale_factor": 1 / TRACK_SCALE, "missing_value": NO_VALUE},
            )
        listing = [
            {"name": model.name, "checksum": model.checksum, "bytes": len(file)}
            for model, file in zip(models, files, strict=True)
        ]
        group.update_attributes(
            {
                **details,
                "id": uuid.uuid4().hex,
                "models": listing,
                "has_track": with_track,
                "chunk_bins": chunk_bins,
                "peak_floor": PEAK_FLOOR,
                "started": _now(),
                "finished": None,
            }
        )
        return cls(group, layout)

    @property
    def record(self) -> dict[str, Any]:
        return self.group.attrs.asdict()

    @property
    def finished(self) -> bool:
        return self.record["finished"] is not None

    @property
    def names(self) -> list[str]:
        return [model["name"] for model in self.record["models"]]

    @cached_property
    def models(self) -> list[Model]:
        ends = np.cumsum([model["bytes"] for model in self.record["models"]])
        files = np.split(read_array(self.group, "model_files"), ends[:-1])
        return [parse_model(file.tobytes(), f"the model in {self.group.store}") for file in files]

    @cached_property
    def chunks(self) -> list[int]:
        return self.layout.chunks(self.record["chunk_bins"])

    @cached_property
    def track(self) -> Any:
        """The zarr array of models × bins."""
        return self.group["track"]

    def bins_of(self, chunk: int) -> slice:
        size = self.record["chunk_bins"]
        return slice(chunk * size, min((chunk + 1) * size, int(self.layout.first_bins[-1])))

    def write_chunk(
        self, chunk: int, track: Track | None, peaks: Sequence[Peaks], checksum: int
    ) -> None:
        """Store one chunk's results for all models. Doing so twice is harmless."""
        if track is not None:
            self.track[:, self.bins_of(chunk)] = track
        part = io.BytesIO()
        counts = [len(rows) for rows in peaks]
        np.savez(part, peaks=np.concatenate(peaks), counts=counts, checksum=checksum)
        content = default_buffer_prototype().buffer.from_bytes(part.getvalue())
        sync((self._parts / f"{chunk}.npz").set(content))

    def _read_part(self, chunk: int) -> Any:
        content = sync((self._parts / f"{chunk}.npz").get())
        if content is None:
            raise FileNotFoundError(f"{self._parts}/{chunk}.npz has gone")
        return np.load(io.BytesIO(content.to_bytes()))

    def missing_chunks(self) -> list[int]:
        if self.finished:
            return []
        parts = set(collect_aiterator(self.group.store.list_dir(self._parts.path)))
        return [chunk for chunk in self.chunks if f"{chunk}.npz" not in parts]

    def checksums(self) -> dict[int, int]:
        """Return the CRC-32 of the bases that each chunk done so far was scored from."""
        if self.finished:
            return dict(zip(self.chunks, read_array(self.group, "checksums").tolist(), strict=True))
        done = set(self.chunks).difference(self.missing_chunks())
        return {chunk: int(self._read_part(chunk)["checksum"]) for chunk in sorted(done)}

    def finish(self, details: dict[str, Any]) -> None:
        """Gather the parts into each model's table of peaks."""
        peaks = self.group.create_group("peaks", overwrite=True)
        tables = [_PeakTable(peaks.create_group(str(i))) for i in range(len(self.names))]
        checksums = []
        for part in map(self._read_part, self.chunks):
            checksums.append(part["checksum"])
            by_model = np.split(part["peaks"], np.cumsum(part["counts"])[:-1])
            for table, rows in zip(tables, by_model, strict=True):
                table.add(rows)
        for table in tables:
            table.flush()
        write_array(self.group, "checksums", np.array(checksums, np.uint32))
        self.group.update_attributes({**details, "finished": _now()})
        sync(self._parts.delete_dir())

    def peak_blocks(self, model: int) -> Iterator[Peaks]:
        """Yield a model's peak candidates in order, a block at a time."""
        columns: dict[str, Any] = {
            name: self.group[f"peaks/{model}/{name}"] for name in PEAK.names or ()
        }
        rows = columns["summit"].shape[0]
        for start in range(0, rows, _PEAK_ROWS):
            block = np.empty(min(_PEAK_ROWS, rows - start), PEAK)
            for name, column in columns.items():
                block[name] = column[start : start + _PEAK_ROWS]
            yield block


class _PeakTable:
    """Appends rows to one array per column, a zarr chunk at a time."""

    def __init__(self, group: zarr.Group) -> None:
        self._columns = {
            name: group.create_array(name, shape=(0,), dtype=PEAK[name], chunks=(_PEAK_ROWS,))
            for name in PEAK.names or ()
        }
        self._waiting = [np.empty(0, PEAK)]
        self._count = 0

    def add(self, rows: Peaks) -> None:
        self._waiting.append(rows.copy())  # a view would keep every model's rows alive
        self._count += len(rows)
        if self._count >= _PEAK_ROWS:
            self.flush()

    def flush(self) -> None:
        rows = np.concatenate(self._waiting)
        for name, column in self._columns.items():
            column.append(rows[name])
        self._waiting, self._count = [np.empty(0, PEAK)], 0
