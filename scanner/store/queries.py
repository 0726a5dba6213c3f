"""A store: the genome's layout, the scans made of it, and their results by factor."""

import logging
from functools import cached_property, partial
from itertools import pairwise
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from scanner.core.errors import ScanError, first_few, listing, require_choice
from scanner.core.paths import PathLike, Source
from scanner.core.scores import probability
from scanner.genome.regions import read_regions
from scanner.models.catalog import NETWORKS, Factors, read_tf
from scanner.models.cutoffs import CutOff
from scanner.models.families import factor_key
from scanner.store.arrays import DamagedFileError
from scanner.store.layout import Layout
from scanner.store.records import Header
from scanner.store.results import Result
from scanner.store.root import Root
from scanner.store.scans import Scan
from scanner.store.storage import Url, explain_s3_errors, locate, storage_at

if TYPE_CHECKING:
    from pandas import DataFrame

logger = logging.getLogger(__name__)

_COLUMN_NAMES = {
    "bioframe": {"contig": "chrom"},
    "pyranges": {"contig": "Chromosome", "start": "Start", "end": "End", "strand": "Strand"},
}


class Store:
    def __init__(self, root: Root) -> None:
        self.root, self.path = root, root.storage.location

    def __repr__(self) -> str:
        return f"<store {self.path}: {', '.join(self.factors) or 'no finished scan'}>"

    @property
    def header(self) -> Header:
        return self.root.header

    @property
    def record(self) -> dict[str, Any]:
        """The genome, the options, and each scan's models, versions and timings."""
        header, *scans = (it.as_dict() for it in (self.header, *(it.record for it in self.scans)))
        for record in (header, *scans):
            record.pop("files", None)
        return header | {"scans": scans}

    @property
    def layout(self) -> Layout:
        return self.root.layout

    @cached_property
    def scans(self) -> list[Scan]:
        return [Scan(self.root.storage, id, self.root) for id in self.header.scans]

    @property
    def latest_scans(self) -> dict[str, Scan]:
        """The last scan that was begun for each factor."""
        return {name: scan for scan in self.scans for name in scan.names}

    @property
    def results(self) -> dict[str, Result]:
        """The finished results by name. Of two scans of a factor, the later counts."""
        return {
            name: Result(scan, index)
            for scan in self.scans
            if _has_results(scan)
            for index, name in enumerate(scan.names)
        }

    def scan_threshold(self, name: str) -> float | None:
        """Return the cut-off that the latest scan command was given for a factor, if any."""
        if self.header.thresholds is not None:
            return self.header.thresholds.get(name)
        # A store of format 1 has it only in the recipe of the first peaks that it wrote.
        if (result := self.results.get(name)) is None:
            return None
        for recipe in self.header.exports.values():
            words = recipe.split()
            if words[:2] == [result.scan.id, str(result.index)] and words[3] != "0":  # a track's
                return float(words[3].removesuffix(".tbi"))
        return None

    @property
    def factors(self) -> list[str]:
        return list(self.results)

    def result(self, tf: str | None = None) -> Result:
        """Find a factor's result. The name may be left out if there is only one."""
        results = self.results
        found = [name for name in results if tf is None or factor_key(name) == factor_key(tf)]
        if tf in results or len(found) == 1:
            return results[tf if tf in results else found[0]]
        if not results:
            raise ScanError(f"{self.path} is unfinished; run the same scan again to finish it")
        lacks = f"no result for {tf[:60]}; " if tf else ""
        raise ScanError(f"{lacks}name a factor that is finished in {self.path}: {listing(results)}")

    def chosen(
        self, tf: Factors, network: str = "auto", cut_off: CutOff | None = None
    ) -> list[Result]:
        """Resolve `--tf` and `--network` among the store's factors; without them, take all.

        Of those that are not named one by one, only the ones that can give `cut_off` count.
        """
        require_choice("--network", network, NETWORKS)
        held = {factor_key(name): name for name in self.results}
        named = read_tf(tf or "all", held.keys, held.keys)
        keys = set(named.in_bulk)
        in_bulk = [it for name, it in self.results.items() if factor_key(name) in keys]
        by_name = [*map(self.result, named.names)]
        if in_bulk and not by_name and (left := self.latest_scans.keys() - {*self.results}):
            logger.warning(f"leaving out {first_few(sorted(left))}, whose scan is unfinished")
        if network != "auto":
            in_bulk = [it for it in in_bulk if it.model.architecture == network]
            others = [it.model.name for it in by_name if it.model.architecture != network]
            if others or not (by_name or in_bulk):
                raise ScanError(
                    f"{self.path} holds no {network} scan of {first_few(others) or 'any factor'}; "
                    "leave out --network"
                )
        results = list(dict.fromkeys(in_bulk + by_name)) or [self.result()]
        if cut_off is None:
            return results
        cut_off.require_use(models := [it.model for it in results])
        unable = cut_off.too_imprecise(models, {it.model.name for it in {*in_bulk} - {*by_name}})
        cut_off.notice_imprecise(unable)
        return [it for it in results if it.model.name not in unable]

    def track(
        self, region: str, tf: str | None = None, *, genes: Source | None = None
    ) -> NDArray[np.float32]:
        """Return the probability in each bin that `region` touches, NaN where there is none."""
        return self.result(tf).values(self._bins(region, genes)[1])

    def dask_track(
        self, region: str | None = None, tf: str | None = None, *, genes: Source | None = None
    ) -> Any:
        """Return `track` as a lazy Dask array, in the store's chunks.

        Without a region it holds all contigs end to end, in the order of `layout.names`.
        """
        import dask.array
        from dask.highlevelgraph import HighLevelGraph

        result = self.result(tf)
        result.require_track()
        bins = self._bins(region, genes)[1] if region else slice(0, int(self.layout.first_bins[-1]))
        size = result.scan.record.chunk_bins * result.scan.layout.bin // self.layout.bin
        edges = [bins.start, *range((bins.start // size + 1) * size, bins.stop, size), bins.stop]
        name = f"track-{result.scan.id}-{result.index}-{bins.start}-{bins.stop}"
        tasks = {
            (name, i): (partial(result.values, slice(*ends)),)
            for i, ends in enumerate(pairwise(edges))
        }
        graph = HighLevelGraph.from_collections(name, tasks)
        return dask.array.Array(graph, name, (tuple(np.diff(edges).tolist()),), np.float32)

    def frame(self, region: str, tf: Factors = None, *, genes: Source | None = None) -> "DataFrame":
        """Return the bins of `track` with their chrom, start and end, and a column a factor."""
        import pandas as pd

        layout, (contig, bins) = self.layout, self._bins(region, genes)
        starts = (np.arange(bins.start, bins.stop) - layout.first_bins[contig]) * layout.bin
        ends = np.minimum(starts + layout.bin, layout.lengths[contig])
        tracks = {each.model.name: each.values(bins) for each in self.chosen(tf)}
        return pd.DataFrame({"chrom": layout.names[contig], "start": starts, "end": ends, **tracks})

    def _bins(self, region: str, genes: Source | None) -> tuple[int, slice]:
        """Return a region's contig, and the bins that it touches."""
        layout = self.layout
        regions = read_regions(region, layout.contig_lengths, genes)
        if sum(map(len, regions.values())) != 1:
            raise ScanError(f"{region} is not one contig, gene or range, such as chr20:1,001-2,000")
        ((name, ((start, end),)),) = regions.items()
        contig = layout.names.index(name)
        first, last = layout.first_bins[contig] + np.array([start, end - 1]) // layout.bin
        return contig, slice(int(first), int(last) + 1)

    def peaks(
        self,
        tf: Factors = None,
        threshold: float | None = None,
        precision: float | None = None,
        p_value: float | None = None,
        *,
        indirect: bool = False,
    ) -> NDArray[np.void]:
        """Return the peaks as records of contig, start, end, summit, probability, logit, strand.

        For a list of factors, one follows the other, and the records name their `factor` too.
        `indirect` adds the peaks that are no own sites, and a column of that name that marks them.
        """
        cut_off = CutOff(threshold, precision, p_value, indirect)
        is_one = tf is None or (isinstance(tf, str) and "," not in tf and tf.lower() != "all")
        results = [self.result(tf)] if is_one else self.chosen(tf, cut_off=cut_off)  # type: ignore[arg-type]
        columns = self._peak_columns(results, cut_off)
        if is_one:
            del columns["factor"]
        return np.rec.fromarrays(
            [*columns.values()], [(name, c.dtype) for name, c in columns.items()]
        )

    def peak_frame(
        self,
        tf: Factors = None,
        threshold: float | None = None,
        precision: float | None = None,
        p_value: float | None = None,
        columns: str = "bioframe",
        *,
        indirect: bool = False,
    ) -> "DataFrame":
        """Return the peaks of some or all factors, with the column names of either library."""
        import pandas as pd

        require_choice("columns", columns, _COLUMN_NAMES)
        cut_off = CutOff(threshold, precision, p_value, indirect)
        found = self._peak_columns(self.chosen(tf, cut_off=cut_off), cut_off)
        return pd.DataFrame(found).rename(columns=_COLUMN_NAMES[columns])

    def _peak_columns(self, results: list[Result], cut_off: CutOff) -> dict[str, NDArray[Any]]:
        cut_off.require_use([result.model for result in results])
        each = [it.peaks(cut_off.for_model(it.model), cut_off.indirect) for it in results]
        peaks = np.concatenate(each)
        return {
            "contig": np.array(self.layout.names)[peaks["contig"]],
            **{name: peaks[name] for name in ("start", "end", "summit")},
            "probability": probability(peaks["logit"]),
            "logit": peaks["logit"],
            "strand": np.array(list(".+-"))[peaks["strand"]],
            "factor": np.repeat([result.model.name for result in results], list(map(len, each))),
            **({"indirect": peaks["indirect"]} if cut_off.indirect else {}),
        }


def _has_results(scan: Scan) -> bool:
    try:
        return scan.finished
    except DamagedFileError:  # reading its factors names the damage, and the others can be read
        return True


def open_store(path: PathLike | Url) -> Store:
    """Open the store of a scan, a folder or an `s3://` URL, for reading."""
    location = locate(path)
    if isinstance(location, Path) and not location.exists():
        raise ScanError(f"{location}: no such store; check the path")
    with explain_s3_errors(location):
        return Store(Root.open(storage_at(location, writable=False)))
