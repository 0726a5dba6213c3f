"""One pass over the genome with one or more models: where it lies in a store, and filling it."""

import json
import uuid
from collections.abc import Sequence
from functools import cached_property
from typing import Any, Self

import numpy as np
from msgspec.structs import replace

from scanner.core.bases import Integers
from scanner.core.errors import ScanError
from scanner.core.scores import HIT, NO_VALUE, PEAK, PEAK_FLOOR, TRACK_SCALE, Peaks, Track
from scanner.core.threads import TaskMap
from scanner.models.model import Model, join_factors
from scanner.models.model_files import parse_model
from scanner.store.arrays import (
    GROUP,
    DamagedFileError,
    Files,
    is_intact,
    packed_array,
    packed_block,
    shard_checksums,
    shard_of,
    sharded_metadata,
    small_metadata,
)
from scanner.store.layout import Layout
from scanner.store.peak_tables import ChunkBases, PartHeaders, Parts, PeakTable
from scanner.store.records import ListedModel, ScanRecord, now, read_record, write_record
from scanner.store.root import HEADER, LENGTHS, Root
from scanner.store.storage import Storage

MODEL_FILES, HIT_COUNTS = "model_files/c.0", "hit_counts/c.0"
NUMBERS, BASES_CHECKSUMS, FILLED_BINS = (
    f"chunks/{name}/c.0" for name in ("number", "checksum", "filled_bins")
)
_FORMAT1_WINDOW, _FORMAT1_MARGIN = 101, 461
# Making a table takes longer than scanning a small genome with a matrix or a factor of the atlas.
_FACTORS_PER_TABLE = 32


def track_file(chunk: int) -> str:
    return f"track/c.0.{chunk}"


def track_bin(store_bin: int, step: int) -> int:
    """A model is stored no finer than it scores."""
    return step if step % store_bin == 0 else store_bin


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

    def __init__(self, storage: Storage, id: str, root: Root | None = None) -> None:
        self.storage, self.id, self.key = storage, id, f"scans/{id}"
        self._root = root

    def __reduce__(self) -> tuple[Any, ...]:
        return Scan, (self.storage, self.id)

    @classmethod
    def create(
        cls,
        root: Root,
        models: Sequence[Model],
        chunk_bins: int,
        track: bool,
        versions: dict[str, str],
    ) -> Self:
        """Add an empty scan to a locked store, for factors of one kind."""
        scan, first, contents, listed = cls(root.storage, uuid.uuid4().hex, root), models[0], [], []
        for joined in (networks := join_factors(models)):
            contents.append(joined.to_bytes())
            for number, it in enumerate(joined.factors):
                size, fit = 0 if number else len(contents[-1]), it.card.get("cell_type")
                listed.append(
                    ListedModel(
                        it.name, it.checksum, size, it.card.get("floor"), dict(fit) if fit else None
                    )
                )
        floor = None if first.kind.keeps_hits(first) else PEAK_FLOOR
        scan.record = ScanRecord(
            *(scan.id, listed, track, chunk_bins, floor, versions, now(), None),
            window=min(model.window for model in models),
            step=first.step,
            margin=max(model.kind.margin(model) for model in models),
            bin=track_bin(root.header.options.bin, first.step),
            marks_indirect=any(model.own_sites for model in models),
            shares_peak_tables=any(len(it.factors) > _FACTORS_PER_TABLE for it in networks),
        )
        model_files = packed_array(np.frombuffer(b"".join(contents), np.uint8))
        scan.files.write(scan.metadata())
        scan.update(files=scan.files.write({MODEL_FILES: model_files}))
        factors = root.header.factors | {scan.id: [model.name for model in models]}
        root.update(scans=[*root.header.scans, scan.id], factors=factors)
        return scan

    @cached_property
    def root(self) -> Root:
        return self._root or Root.open(self.storage)

    @cached_property
    def layout(self) -> Layout:
        """The axis of its own track, whose bins may be wider than the store's."""
        return self.root.layout.with_bin(self.record.bin or self.root.layout.bin)

    def _read_record(self) -> ScanRecord:
        try:
            record = read_record(self.storage, f"{self.key}/{HEADER}", ScanRecord)
        except ScanError:
            if HEADER in self.storage.names() and self.id in Root.open(self.storage).header.scans:
                raise
            raise ScanError(
                f"{self.storage.location} was deleted, or started afresh by another run"
            ) from None
        if record.id != self.id:
            raise Files(self.storage, f"{self.key}/", None).damage(HEADER)
        return record

    @cached_property
    def record(self) -> ScanRecord:
        return self._read_record()

    def update(self, **changes: Any) -> None:
        record = replace(self.record, **changes)
        write_record(self.storage, f"{self.key}/{HEADER}", record)
        self.record = record

    @property
    def files(self) -> Files:
        return Files(self.storage, f"{self.key}/", self.record.files)

    @property
    def finished(self) -> bool:
        return self.record.finished is not None

    @property
    def is_complete(self) -> bool:
        """A finished scan may still have damaged chunks to scan again."""
        return self.finished and not self.record.repairing

    @property
    def window(self) -> int:
        """The shortest contig that it reads. Format 1 read all for matrices, which have a floor."""
        return self.record.window or (_FORMAT1_WINDOW if self.record.models[0].floor is None else 1)

    @property
    def margin(self) -> int:
        """The bases around a chunk that it is scored from."""
        return self.record.margin or _FORMAT1_MARGIN

    @property
    def holds_hits(self) -> bool:
        return self.record.peak_floor is None

    @property
    def row(self) -> np.dtype[np.void]:
        return HIT if self.holds_hits else PEAK

    @cached_property
    def names(self) -> list[str]:
        return self.root.header.factors.get(self.id) or [it.name for it in self.record.models]

    @cached_property
    def models(self) -> list[Model]:
        """One for each factor."""
        listed = self.record.models
        ends = np.cumsum([model.bytes for model in listed if model.bytes][:-1], dtype=int)
        contents = np.split(self.files.array(MODEL_FILES, np.uint8), ends)
        source = f"{self.storage.location}/{self.key}/{MODEL_FILES}"
        if self.record.files is not None:
            return [it for file in contents for it in parse_model(file.tobytes(), source).factors]
        damage = self.files.damage(MODEL_FILES, HEADER)
        try:
            models = [parse_model(content.tobytes(), source) for content in contents]
        except ScanError as error:
            raise damage from error
        found = [(it.name, it.format1_checksum, it.card.get("floor")) for it in models]
        if found != [(it.name, it.checksum, it.floor) for it in listed]:
            raise damage
        return models

    @cached_property
    def chunks(self) -> list[int]:
        return self.layout.chunks(self.record.chunk_bins)

    @property
    def chunks_to_scan(self) -> list[int]:
        return self.record.repairing if self.finished else self.chunks

    @cached_property
    def parts(self) -> Parts:
        return Parts(self.storage, f"{self.key}/parts", len(self.names), self.row)

    def bins_of(self, chunk: int) -> slice:
        size = self.record.chunk_bins
        return slice(chunk * size, min((chunk + 1) * size, int(self.layout.first_bins[-1])))

    def region_of(self, chunk: int) -> str:
        return self.layout.describe(self.bins_of(chunk))

    @cached_property
    def filled_bins(self) -> dict[int, int]:
        """How many bins of each chunk have a value."""
        files, chunks = self.files, self.chunks
        filled = files.array(FILLED_BINS, "<i8", len(chunks))
        if files.checksums is None:  # format 1 shows damage only where its files disagree
            if files.array(NUMBERS, "<i8", len(chunks)).tolist() != chunks:
                raise files.damage(NUMBERS, HEADER)
            bins = [len(self.names), self.layout.first_bins[-1]]
            if self.record.has_track and self._shape_of("track") != bins:
                raise DamagedFileError(self.storage.location, f"{self.key}/track/{HEADER}", LENGTHS)
            shards = set(self.storage.names(f"{self.key}/track"))
            if any(f"c.0.{chunk}" in shards for chunk in np.compress(filled == 0, chunks)):
                raise files.damage(FILLED_BINS, *[HEADER] * (not self.record.has_track))
        return dict(zip(chunks, filled.tolist(), strict=True))

    def bases_checksums(self) -> dict[int, int]:
        """Return the CRC-32 of the bases that each chunk done so far was scored from."""
        if not self.finished:
            headers = self.parts.headers(self.chunks)
            return dict(headers[["chunk", "bases_checksum"]].tolist())

        def is_sound(found: Integers) -> bool:
            return bool(found.any()) or not any(self.filled_bins.values())

        found = self.files.array(BASES_CHECKSUMS, "<u4", len(self.chunks), is_sound)
        return dict(zip(self.chunks, found.tolist(), strict=True))

    @property
    def _tables_name(self) -> str:
        """Shared tables have names of their own, lest a reader take one for a factor's peaks."""
        if self.holds_hits:
            return "hits"
        return "shared_peaks" if self.record.shares_peak_tables else "peaks"

    def sharing_a_table(self, index: int) -> range:
        """Return the factors whose rows lie in one table with this one's."""
        size = _FACTORS_PER_TABLE if self.holds_hits or self.record.shares_peak_tables else 1
        first = index - index % size
        return range(first, min(first + size, len(self.names)))

    def row_counts(self, index: int) -> list[int]:
        """Return the number of rows of each factor that shares a table with this one."""
        factors, files = self.sharing_a_table(index), self.files
        if self.record.rows is not None:
            return self.record.rows[factors.start : factors.stop]
        # Format 1 has the number only in the columns' metadata.
        columns = [f"{self._tables_name}/{factors[0]}/{it}" for it in ("summit", "logit")]
        (rows, *_), other = map(self._shape_of, columns)
        if [rows] != other:
            raise files.damage(*(f"{column}/{HEADER}" for column in columns))
        if not self.holds_hits:
            return [rows]
        counts = files.array(HIT_COUNTS, "<i8", len(self.names))[factors.start : factors.stop]
        if counts.sum() != rows or counts.min() < 0:
            raise files.damage(HIT_COUNTS)
        return counts.tolist()

    def _shape_of(self, array: str) -> list[int]:
        try:
            metadata = json.loads(self.storage.read(f"{self.key}/{array}/{HEADER}"))
            return [abs(int(metadata["shape"][0])), *metadata["shape"][1:]]
        except (LookupError, TypeError, ValueError) as error:
            raise self.files.damage(f"{array}/{HEADER}") from error

    def table_of(self, index: int, rows: int | None = None) -> PeakTable:
        rows = sum(self.row_counts(index)) if rows is None else rows
        name = f"{self._tables_name}/{self.sharing_a_table(index)[0]}"
        return PeakTable(name, self.row, rows, () if self.record.marks_indirect else ("indirect",))

    @property
    def first_of_each_table(self) -> range:
        return range(0, len(self.names), len(self.sharing_a_table(0)))

    def metadata(self) -> dict[str, bytes]:
        """Return the files that only zarr reads. They follow from the record."""
        record, factors = self.record, len(self.record.models)
        size = sum(model.bytes for model in record.models)
        files = {f"model_files/{HEADER}": small_metadata("uint8", size)}
        if record.has_track:
            files[f"track/{HEADER}"] = sharded_metadata(
                np.dtype("u2"),
                [factors, int(self.layout.first_bins[-1])],
                [factors, record.chunk_bins],
                [1, record.chunk_bins],
                fill_value=NO_VALUE,
                dimension_names=["model", "bin"],
                attributes={"scale_factor": 1 / TRACK_SCALE, "missing_value": NO_VALUE},
            )
        if not self.finished:
            return files
        files |= {f"{name}/{HEADER}": GROUP for name in ("chunks", self._tables_name)}
        for name, kind in (("number", "int64"), ("checksum", "uint32"), ("filled_bins", "int64")):
            files[f"chunks/{name}/{HEADER}"] = small_metadata(kind, len(self.chunks))
        if self.holds_hits:
            files[f"hit_counts/{HEADER}"] = small_metadata("int64", factors)
        for first in self.first_of_each_table:
            files |= self.table_of(first).metadata()
        return files

    def repair(self, damaged_chunks: list[int]) -> None:
        """Restore the metadata, and mark the chunks whose tracks must be scanned again."""
        if self.record.files is not None:
            self.files.restore(self.metadata())
        if damaged_chunks:
            self.update(repairing=sorted({*damaged_chunks, *self.record.repairing}))

    def _still_wants(self, chunk: int) -> bool:
        record = self._read_record()
        return record.finished is None or chunk in record.repairing

    def write_chunk(
        self, chunk: int, track: ChunkTrack | None, peaks: Sequence[Peaks], bases: ChunkBases
    ) -> None:
        """Store one chunk's results for all models. Doing so twice, or too late, is harmless."""
        if not self._still_wants(chunk):
            return
        filled_bins, checksums = int(np.count_nonzero(track.lowest != NO_VALUE)) if track else 0, ""
        if track and filled_bins:
            shard = shard_of(track.blocks, len(track.blocks))
            checksums = shard_checksums(shard, len(track.blocks))
            self.storage.write(f"{self.key}/{track_file(chunk)}", shard)
        self.parts.write(chunk, bases, filled_bins, checksums, peaks)

    def missing_chunks(self, among: Sequence[int] | None = None) -> list[int]:
        """Return the chunks that are not done, or whose files have changed since."""
        chunks = self.chunks_to_scan if among is None else among
        headers = self.parts.intact(self.parts.headers(chunks))
        done, tracks = set(headers["chunk"].tolist()), _track_checksums(headers)
        shards = self.storage.read_all(f"{self.key}/{track_file(chunk)}" for chunk in tracks)
        for (chunk, checksums), shard in zip(tracks.items(), shards, strict=True):
            if not is_intact(shard, checksums):
                done.remove(chunk)
        return [chunk for chunk in chunks if chunk not in done]

    def finish(self, map_tasks: TaskMap, **run: Any) -> None:
        """Take in the parts, and record how the `run` went. A repair brings only its tracks."""
        headers = self.parts.headers(self.chunks_to_scan)
        if lost := set(self.chunks_to_scan).difference(headers["chunk"].tolist()):
            raise ScanError(
                f"{self.storage.location} lacks the result for {self.region_of(min(lost))}; "
                "run the same command again"
            )
        checksums = dict(self.record.files or {})
        checksums |= {track_file(chunk): its for chunk, its in _track_checksums(headers).items()}
        if self.finished:
            self.update(files=checksums, repairing=[])
        else:
            tasks = [(first, self._ranges(headers, first)) for first in self.first_of_each_table]
            for of_table in map_tasks(self._gather, tasks):
                checksums |= of_table
            rows = headers["rows"].sum(axis=0).tolist()
            run["known_bases"] = int(headers["known_bases"].sum())
            self.seal(checksums, rows, headers["bases_checksum"], headers["filled_bins"], **run)
        self.parts.delete()

    def _ranges(self, headers: PartHeaders, first: int) -> Integers:
        """Return where in the parts a table's rows lie, as `Parts.peaks` takes it."""
        chunks, offsets, rows = headers["chunk"], headers["offsets"], headers["rows"]
        ranges = np.concatenate(
            [
                np.column_stack([chunks, offsets[:, index : index + 2], rows[:, index]])
                for index in self.sharing_a_table(first)
            ]
        )
        return ranges[ranges[:, -1] > 0]

    def _gather(self, task: tuple[int, Integers]) -> dict[str, str]:
        first, ranges = task
        table = self.table_of(first, int(ranges[:, -1].sum()))
        return table.fill(self.files, self.parts.peaks(ranges))

    def seal(
        self,
        checksums: dict[str, str],
        rows: list[int],
        bases_checksums: Any,
        filled_bins: Any,
        **run: Any,
    ) -> None:
        """Write the small arrays, and last the record that calls the scan finished."""
        arrays = {
            NUMBERS: np.array(self.chunks, "<i8"),
            BASES_CHECKSUMS: np.array(bases_checksums, "<u4"),
            FILLED_BINS: np.array(filled_bins, "<i8"),
        }
        if self.holds_hits:
            arrays[HIT_COUNTS] = np.array(rows, "<i8")
        written = self.files.write({name: packed_array(it) for name, it in arrays.items()})
        finished, files = self.record.finished or now(), dict(sorted((checksums | written).items()))
        self.record = replace(self.record, finished=finished, rows=rows, files=files, **run)
        self.files.restore(self.metadata())
        self.update()


def _track_checksums(headers: PartHeaders) -> dict[int, str]:
    pairs = headers[["chunk", "track_checksums"]].tolist()
    return {chunk: checksums.decode() for chunk, checksums in pairs if checksums}
