"""Keeping a locked store whole: finding damage, migrating format 1, and sweeping up."""

import contextlib
import re
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path

from scanner.store.arrays import DamagedFileError, checksum, shard_checksums
from scanner.store.queries import Store
from scanner.store.records import FORMAT_VERSION, SCAN_ID, ScanRecord, read_record
from scanner.store.results import Result
from scanner.store.root import HEADER
from scanner.store.scans import MODEL_FILES, Scan, track_file
from scanner.store.storage import PARTIAL, Storage

_TRACK_FILE = re.compile(r"track/c\.0\.(\d+)")
_TABLE_FILE = re.compile(r"(?:peaks|shared_peaks|hits)/(\d+)/.*")
_LOST = "lost"  # stands for the checksum of a file that was damaged before it had one


@dataclass(frozen=True)
class Damage:
    files: list[str] = field(default_factory=list)  # by key
    chunks: list[int] = field(default_factory=list)  # whose track can be mended where it lies
    factors: list[str] = field(default_factory=list)  # which need a new scan


def find_damage(scan: Scan) -> Damage:
    """Read all that a scan holds, but for an unfinished one's chunks, which resuming checks."""
    try:
        has_checksums = scan.record.files is not None
    except DamagedFileError as error:
        return Damage([*error.keys], [], scan.names)
    names = scan.files.damaged() if has_checksums else _unreadable_files(scan)
    chunks, factors = [], set[str]()
    for name in names:
        if track := _TRACK_FILE.fullmatch(name):
            chunks.append(int(track[1]))
        elif has_checksums and (table := _TABLE_FILE.fullmatch(name)):
            factors.update(scan.names[index] for index in scan.sharing_a_table(int(table[1])))
        else:
            factors.update(scan.names)
    return Damage([scan.files.prefix + name for name in names], sorted(chunks), sorted(factors))


def _unreadable_files(scan: Scan) -> list[str]:
    """Read a scan of format 1 as the exports would, and name the files at which they would stop."""
    names: dict[str, None] = {}

    def attempt(read: Callable[[], object]) -> None:
        try:
            read()
        except DamagedFileError as error:
            names.update(dict.fromkeys(key.removeprefix(scan.files.prefix) for key in error.keys))

    attempt(lambda: scan.models)
    if not scan.finished:
        return list(names)
    attempt(lambda: (scan.filled_bins, scan.bases_checksums()))
    for result in (Result(scan, index) for index in range(len(scan.names))):
        attempt(partial(sum, map(len, result.rows(1))))
        for chunk in scan.chunks:
            attempt(partial(result.chunk_track, chunk))
    return list(names)


def factors_without_header(storage: Storage) -> list[str]:
    """Name the factors of a store whose header is damaged, as far as its scans still can."""
    names = []
    for id in storage.names("scans"):
        with contextlib.suppress(DamagedFileError):
            names += [
                it.name for it in read_record(storage, f"scans/{id}/{HEADER}", ScanRecord).models
            ]
    return names


def migrate(store: Store) -> None:
    """Bring a store of format 1 to the present one, by adding checksums to what passes its checks.

    No result is rewritten and the header changes last, so at every step the store opens whole.
    A scan that is too damaged is tried again each time, as its files may have been restored.
    """
    for scan in store.scans:
        with contextlib.suppress(DamagedFileError):  # of a record, which its own command replaces
            if scan.finished and scan.record.files is None:
                damage = find_damage(scan)
                if not damage.factors:
                    _add_checksums(scan, damage.chunks)
    if (root := store.root).header.format_version != FORMAT_VERSION:
        factors = {scan.id: scan.names for scan in store.scans}
        root.write_arrays(root.layout, root.open_sites(), factors=factors)


def _add_checksums(scan: Scan, damaged_chunks: list[int]) -> None:
    filled = [chunk for chunk, bins in scan.filled_bins.items() if bins]
    shards = dict.fromkeys(map(track_file, set(filled) - set(damaged_chunks)), len(scan.names))
    for table in map(scan.table_of, scan.first_of_each_table):
        shards |= dict.fromkeys(table.file_names(), table.blocks_per_file)
    contents = scan.storage.read_all(scan.files.prefix + name for name in shards)
    checksums = {
        name: shard_checksums(content, blocks)
        for (name, blocks), content in zip(shards.items(), contents, strict=True)
    }
    checksums |= dict.fromkeys(map(track_file, damaged_chunks), _LOST)
    checksums[MODEL_FILES] = checksum(scan.storage.read(scan.files.prefix + MODEL_FILES))
    rows = [count for first in scan.first_of_each_table for count in scan.row_counts(first)]
    by_chunk = [*scan.bases_checksums().values()], [*scan.filled_bins.values()]
    scan.seal(checksums, rows, *by_chunk, bin=scan.layout.bin)


def sweep(store: Store) -> None:
    """Delete the scans that later ones replace, and what killed runs and stragglers have left.

    All that live tasks may need is spared.
    """
    storage, header, results = store.root.storage, store.root.header, store.results
    needed = {result.scan for result in results.values()} | set(store.latest_scans.values())
    store.scans = scans = [scan for scan in store.scans if scan in needed]
    ids = [scan.id for scan in scans]
    store.root.update(scans=ids, factors={id: it for id, it in header.factors.items() if id in ids})
    for name in storage.names("scans"):
        if re.fullmatch(SCAN_ID, name) and name not in ids:
            storage.delete(f"scans/{name}")
    busy = set(ids)
    for scan in scans:
        with contextlib.suppress(DamagedFileError):  # which its own command repairs
            if scan.is_complete:
                scan.parts.delete()
                busy.remove(scan.id)
    for name in storage.names():
        if name.startswith(PARTIAL):
            storage.delete(name)
    if isinstance(store.path, Path):
        for partial_file in store.path.rglob(f"{PARTIAL}*"):
            if busy.isdisjoint(partial_file.parts):
                partial_file.unlink(missing_ok=True)
