"""What a store and each of its scans say of themselves: the attributes of their zarr groups."""

import json
from datetime import UTC, datetime
from typing import Annotated, Any, Literal, TypeVar

import msgspec

from scanner.genome.references import GenomeFile
from scanner.store.arrays import DamagedFileError, checksum
from scanner.store.storage import Storage

FORMAT = "tfbs-scan"
FORMAT_VERSION = 2
SCAN_ID = "[0-9a-f]{32}"

BinStat = Literal["mean", "max"]
Strands = Literal["both", "forward", "reverse"]

_OWN_CHECKSUM = "crc32c"
_Positive = Annotated[int, msgspec.Meta(gt=0)]


class Record(msgspec.Struct, frozen=True, kw_only=True, omit_defaults=True):
    def as_dict(self) -> dict[str, Any]:
        return msgspec.to_builtins(self)


class Scoring(Record, frozen=True):
    """The options that all of a store's scans share."""

    bin: _Positive
    bin_stat: BinStat
    strand: Strands
    accessibility: str | None = None  # the checksum of the open sites


class AccessibilityFile(Record, frozen=True):
    path: str
    sites: int
    ranked: bool


class PlannedOutput(Record, frozen=True):
    path: str
    factor: str
    threshold: float
    others: list[tuple[str, float]] = []
    indirect: bool = False


class Plan(Record, frozen=True):
    parts: _Positive
    scans: list[str]
    engine: str
    device: str
    genome: GenomeFile
    outputs: list[PlannedOutput]


class Header(Record, frozen=True):
    format: str
    format_version: int
    genome: GenomeFile
    assembly: str | None
    options: Scoring
    scans: list[Annotated[str, msgspec.Meta(pattern=f"^{SCAN_ID}$")]]
    exports: dict[str, str]
    accessibility: AccessibilityFile | None = None
    plan: Plan | None = None
    thresholds: dict[str, float] | None = None
    # From format 2 on:
    factors: dict[str, list[str]] = {}
    layout: str | None = None
    files: dict[str, str] | None = None


class ListedModel(Record, frozen=True):
    name: str
    checksum: str
    bytes: int
    floor: float | None = None
    cell_type: dict[str, Any] | None = None


class ScanRecord(Record, frozen=True):
    id: str
    models: Annotated[list[ListedModel], msgspec.Meta(min_length=1)]
    has_track: bool
    chunk_bins: _Positive
    peak_floor: float | None
    versions: dict[str, str]
    started: str
    finished: str | None
    engine: str | None = None
    device: str | None = None
    workers: int | None = None
    seconds: float | None = None
    resumed_at_bp: int | None = None
    # From format 2 on:
    window: _Positive | None = None
    step: _Positive | None = None
    margin: _Positive | None = None
    bin: _Positive | None = None
    marks_indirect: bool = False
    shares_peak_tables: bool = False
    known_bases: int | None = None
    rows: list[int] | None = None
    repairing: list[int] = []
    files: dict[str, str] | None = None


GroupRecord = TypeVar("GroupRecord", Header, ScanRecord)


def now() -> str:
    return datetime.now(UTC).isoformat(timespec="seconds")


def read_attributes(storage: Storage, key: str) -> dict[str, Any]:
    """Return a group's attributes unchecked, or none if its file cannot be made out."""
    try:
        return dict(json.loads(storage.read(key))["attributes"])
    except (KeyError, TypeError, ValueError):
        return {}


def write_attributes(storage: Storage, key: str, attributes: dict[str, Any]) -> None:
    group = {"zarr_format": 3, "node_type": "group", "attributes": attributes}
    storage.write(key, json.dumps(group, indent=1).encode())


def _own_checksum(attributes: dict[str, Any], kind: type[Record]) -> str:
    """Leave out the attributes that a user has added."""
    known = {name: attributes[name] for name in kind.__struct_fields__ if name in attributes}
    return checksum(json.dumps(known, sort_keys=True).encode())


def read_record(storage: Storage, key: str, kind: type[GroupRecord]) -> GroupRecord:
    attributes = read_attributes(storage, key)
    has_checksums = not attributes.keys().isdisjoint(("files", _OWN_CHECKSUM))
    if has_checksums and attributes.get(_OWN_CHECKSUM) != _own_checksum(attributes, kind):
        raise DamagedFileError(storage.location, key)
    try:
        return msgspec.convert(attributes, kind)
    except msgspec.ValidationError as error:
        raise DamagedFileError(storage.location, key) from error


def write_record(storage: Storage, key: str, record: Header | ScanRecord) -> None:
    ours = {_OWN_CHECKSUM, *record.__struct_fields__}
    users = {name: it for name, it in read_attributes(storage, key).items() if name not in ours}
    attributes = record.as_dict()
    if record.files is not None:
        attributes[_OWN_CHECKSUM] = _own_checksum(attributes, type(record))
    write_attributes(storage, key, users | attributes)
