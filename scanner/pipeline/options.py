"""The options of a scan."""

import functools
import inspect
from collections.abc import Callable
from dataclasses import KW_ONLY, dataclass
from typing import TYPE_CHECKING, Any, ParamSpec, TypeVar, get_args

from scanner.core.errors import UsageError, require_between, require_choice
from scanner.core.paths import PathLike, Source
from scanner.core.scores import DEFAULT_BIN
from scanner.core.threads import MAX_WORKERS
from scanner.engines.devices import DEVICE_CHOICES
from scanner.genome.regions import Selection
from scanner.models.catalog import Factors, ModelFiles
from scanner.models.cutoffs import CutOff
from scanner.store.records import BinStat, Strands

if TYPE_CHECKING:
    from distributed import Client

MAX_BIN = 1_000_000
MIN_CHUNK, MAX_CHUNK = 100, 100_000_000

Arguments = ParamSpec("Arguments")
Options = TypeVar("Options")
Outcome = TypeVar("Outcome")


@dataclass(frozen=True)
class ScanOptions:
    """Those of `tfbs-scan`, with `track=False` for `--no-track`."""

    genome: PathLike
    _: KW_ONLY
    tf: Factors = None
    network: str = "auto"
    model: ModelFiles = None
    accessibility: Source | None = None
    out: PathLike | None = None
    peaks: PathLike | None = None
    hits: PathLike | None = None
    store: PathLike | None = None
    bin: int = DEFAULT_BIN
    bin_stat: BinStat = "mean"
    regions: Selection = None
    exclude: Selection = None
    genes: Source | None = None
    contigs: str = "primary"
    assembly: str | None = None
    track: bool = True
    strand: Strands = "both"
    threshold: float | None = None
    precision: float | None = None
    p_value: float | None = None
    indirect: bool = False
    engine: str = "auto"
    device: str = "auto"
    workers: int | None = None
    scheduler: "PathLike | Client | None" = None
    chunk: int | None = None
    force: bool = False
    quiet: bool = False

    def __post_init__(self) -> None:
        require_choice("--bin-stat", self.bin_stat, get_args(BinStat))
        require_choice("--strand", self.strand, get_args(Strands))
        require_choice("--device", self.device, DEVICE_CHOICES)
        require_between("--bin", self.bin, 1, MAX_BIN)
        require_between("--chunk", self.chunk, MIN_CHUNK, MAX_CHUNK)
        require_between("--workers", self.workers, 1, MAX_WORKERS)
        if self.accessibility is not None and (self.hits or self.p_value):
            raise UsageError("--hits and --p-value describe the sequence; drop --accessibility")

    @property
    def cut_off(self) -> CutOff:
        return CutOff(self.threshold, self.precision, self.p_value, self.indirect)


def with_arguments_of(
    options: Callable[Arguments, Options],
) -> Callable[[Callable[[Options], Outcome]], Callable[Arguments, Outcome]]:
    """Let a function of an options object be called with that object's own arguments."""

    def decorate(function: Callable[[Options], Outcome]) -> Callable[Arguments, Outcome]:
        @functools.wraps(function)
        def call(*arguments: Any, **keywords: Any) -> Outcome:
            return function(options(*arguments, **keywords))

        returned = inspect.signature(function).return_annotation
        vars(call)["__signature__"] = inspect.signature(options).replace(return_annotation=returned)
        return call

    return decorate
