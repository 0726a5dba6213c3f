"""Which files a command writes, and where."""

import os
import pkgutil
import re
from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Self

from scanner.core.errors import ScanError, UsageError
from scanner.core.paths import (
    PathLike,
    require_distinct,
    require_file_name,
    require_writable,
    safe_name,
)
from scanner.exports import PEAK_FORMATS, TABLE_ENDINGS, TRACK_FORMATS, Formats, endings_of
from scanner.exports.output_format import Format
from scanner.exports.tables import HitTable
from scanner.models.cutoffs import CutOff
from scanner.models.model import Model
from scanner.store.layout import Layout
from scanner.store.records import PlannedOutput
from scanner.store.storage import Location, locate

_FACTOR = "{tf}"


@dataclass(frozen=True)
class Target:
    path: Path
    format: Format
    factor: str
    threshold: float  # 0 for a track
    others: tuple[tuple[str, float], ...] = ()  # further factors in the file, with their thresholds
    part: Layout | None = None  # the regions to write, if not all
    indirect: bool = False

    def as_record(self) -> PlannedOutput:
        path = str(self.path.absolute())
        return PlannedOutput(path, self.factor, self.threshold, [*self.others], self.indirect)

    @classmethod
    def of_record(cls, record: PlannedOutput) -> Self:
        path, others = record.path, tuple(record.others)
        kind = _created(name) if (name := _split(path)[1]) else _hits_format(path)
        return cls(
            Path(path), kind, record.factor, record.threshold, others, indirect=record.indirect
        )

    @property
    def is_track(self) -> bool:
        return self.threshold == 0

    @property
    def thresholds(self) -> dict[str, float]:
        """The cut-off of each factor whose peaks or hits the file holds."""
        return {} if self.is_track else {self.factor: self.threshold, **dict(self.others)}

    @property
    def files(self) -> list[Path]:
        """The file, and then its index if it has one."""
        ending = self.format.index_ending
        return [self.path, Path(f"{self.path}{ending}")] if ending else [self.path]


def files_of(targets: Iterable[Target]) -> list[Path]:
    return [path for target in targets for path in target.files]


def thresholds_of(targets: Iterable[Target]) -> dict[str, float]:
    return {name: it for target in targets for name, it in target.thresholds.items()}


def _split(path: PathLike) -> tuple[str, str]:
    """Return a path without the ending that names its format, and that format's class, if any."""
    text = os.fspath(path)
    if Path(text).name.startswith(".") and not Path(text).suffix:
        raise UsageError(f"{text} has an ending but no name; is a shell variable empty?")
    for name, endings in (TRACK_FORMATS | PEAK_FORMATS).items():
        for ending in endings:
            if text.lower().endswith(ending.lower()):
                return text[: -len(ending)], name
    return text, ""


def _created(name: str) -> Format:
    return pkgutil.resolve_name(f"{__package__}.{name}")()


def file_targets(
    option: str,
    template: PathLike,
    allowed: Formats,
    models: Sequence[Model],
    cut_off: CutOff,
) -> list[Target]:
    """Return each model's track or peaks, in the format that the path's ending picks."""
    if (name := _split(template)[1]) not in allowed:
        raise UsageError(f"{option} {template} must end in one of {endings_of(allowed)}")
    return _expand(template, _created(name), models, cut_off if name in PEAK_FORMATS else None)


def _expand(
    template: PathLike, kind: Format, models: Sequence[Model], cut_off: CutOff | None
) -> list[Target]:
    """Return a target for each model, with its name in place of `{tf}`."""
    text = os.fspath(template)
    if len(models) > 1 and _FACTOR not in text:
        raise UsageError(f"with several factors, put {_FACTOR} in the path {text}")
    return [
        Target(
            Path(text.replace(_FACTOR, safe_name(model.name))).expanduser(),
            kind,
            model.name,
            cut_off.for_model(model) if cut_off else 0,
            indirect=bool(cut_off and cut_off.indirect and model.own_sites),
        )
        for model in models
    ]


def _hits_format(path: PathLike) -> HitTable:
    if not (name := os.fspath(path).lower()).endswith(TABLE_ENDINGS):
        raise UsageError(f"--hits {path} must end in one of {', '.join(TABLE_ENDINGS)}")
    return HitTable(compressed=name.endswith(".gz"))


def hit_targets(template: PathLike, models: Sequence[Model], cut_off: CutOff) -> list[Target]:
    """Return a table of hits for each matrix if the path holds `{tf}`, and else one for all."""
    if not (matrices := [model for model in models if model.kind.has_p_values]):
        raise UsageError("--hits is for weight matrices (--motif); a network has only peaks")
    kind = _hits_format(template)
    if _FACTOR in os.fspath(template):
        return _expand(template, kind, matrices, cut_off)
    first, *others = ((model.name, cut_off.for_model(model)) for model in matrices)
    return [Target(Path(template).expanduser(), kind, *first, tuple(others))]


def scan_targets(
    models: Sequence[Model],
    out: PathLike | None,
    peaks: PathLike | None,
    store: PathLike | None,
    track: bool,
    cut_off: CutOff,
    hits: PathLike | None = None,
    without_peaks: Collection[str] = (),
) -> tuple[list[Target], Location]:
    """Return a scan's files and its store. Those not given are named after those that are."""
    targets = []
    if out is not None and track:
        targets += file_targets("--out", out, TRACK_FORMATS, models, cut_off)
    if out is not None and peaks is None:
        stem, name = _split(out)
        peaks = out if name in PEAK_FORMATS else f"{stem}.bed"
    if peaks is not None:
        with_peaks = [model for model in models if model.name not in without_peaks]
        targets += file_targets("--peaks", peaks, PEAK_FORMATS, with_peaks, cut_off)
    if hits is not None:
        targets += hit_targets(hits, models, cut_off)
    if store is None:
        if not (named := out or peaks or re.sub(r"(?i)\.tsv(\.gz)?$", "", os.fspath(hits or ""))):
            raise UsageError("say where to write with --out, such as --out ctcf.bw")
        store = _store_beside(Path(_split(named)[0]))
    return targets, locate(store)


def _store_beside(stem: Path) -> Path:
    shared = next(folder for folder in stem.parents if _FACTOR not in str(folder))
    return shared / f"{stem.name.replace(_FACTOR, 'factors')}.zarr"


def check_targets(targets: Sequence[Target], store: Location, inputs: Iterable[object]) -> None:
    """Refuse outputs that cannot be written, or that would take the place of something in use."""
    folders = [store] if isinstance(store, Path) else []
    require_distinct([*folders, *files_of(targets)], inputs)
    for path in files_of(targets):
        if any(folder.resolve() in path.resolve().parents for folder in folders):
            raise ScanError(f"{path} lies inside the store; choose another output path")
        require_writable(path)
        require_file_name(path)
