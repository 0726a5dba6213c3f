"""A store: the genome's layout, the scans made of it, and their results by factor."""

from collections.abc import Iterator
from contextlib import contextmanager
from functools import cached_property, partial
from itertools import pairwise
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
import zarr
from numpy.typing import NDArray

from scanner.errors import ScanError
from scanner.files import PathLike
from scanner.genome.regions import read_regions
from scanner.models.catalog import Factors, factor_key, factor_names
from scanner.models.cutoff import CutOff
from scanner.results import probability
from scanner.store.arrays import read_layout
from scanner.store.layout import Layout
from scanner.store.place import Location, Place, Url, locate
from scanner.store.result import Result
from scanner.store.scans import Scan

if TYPE_CHECKING:
    from pandas import DataFrame

FORMAT = "tfbs-scan"
FORMAT_VERSION = 1


class Store:
    def __init__(self, place: Place, group: zarr.Group) -> None:
        self.place = place
        self.path = place.location
        self.group = group

    def __repr__(self) -> str:
        return f"<store {self.path}: {', '.join(self.factors) or 'no finished scan'}>"

    @property
    def header(self) -> dict[str, Any]:
        return self.group.metadata.attributes

    @property
    def record(self) -> dict[str, Any]:
        """The genome, the options, and each scan's models, versions and timings."""
        return {**self.header, "scans": [scan.record for scan in self.scans]}

    @cached_property
    def layout(self) -> Layout:
        return read_layout(self.group)

    @cached_property
    def scans(self) -> list[Scan]:
        return [Scan(self.place, name, self.layout) for name in self.header["scans"]]

    @property
    def results(self) -> dict[str, Result]:
        """The finished results by name. A later scan of a model is one that added its track."""
        return {
            name: Result(scan, index)
            for scan in self.scans
            if scan.finished
            for index, name in enumerate(scan.names)
        }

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
        raise ScanError(f"name a factor that is finished in {self.path}: {', '.join(results)}")

    def chosen(self, tf: Factors) -> list[Result]:
        """Resolve `--tf` among the store's factors; without it, take them all."""
        names = [name for name in factor_names(tf) if name.lower() != "all"]
        results = map(self.result, names) if names else self.results.values()
        return list(dict.fromkeys(results)) or [self.result()]

    def track(self, region: str, tf: str | None = None) -> NDArray[np.float32]:
        """Return the probability in each bin that `region` touches, NaN where there is none."""
        return self.result(tf).values(self._bins(region)[1])

    def dask_track(self, region: str | None = None, tf: str | None = None) -> Any:
        """Return `track` as a lazy Dask array, in the store's chunks.

        Without a region it holds all contigs end to end, in the order of `layout.names`.
        """
        import dask.array
        from dask.highlevelgraph import HighLevelGraph

        result = self.result(tf)
        result.require_track()
        bins = self._bins(region)[1] if region else slice(0, int(self.layout.first_bins[-1]))
        size = result.scan.record["chunk_bins"]
        edges = [bins.start, *range((bins.start // size + 1) * size, bins.stop, size), bins.stop]
        name = f"track-{result.scan.id}-{result.index}-{bins.start}-{bins.stop}"
        tasks = {
            (name, i): (partial(result.values, slice(*ends)),)
            for i, ends in enumerate(pairwise(edges))
        }
        graph = HighLevelGraph.from_collections(name, tasks)
        return dask.array.Array(graph, name, (tuple(np.diff(edges).tolist()),), np.float32)

    def frame(self, region: str, tf: Factors = None) -> "DataFrame":
        """Return the bins of `track` with their chrom, start and end, and a column a factor."""
        import pandas as pd

        layout, (contig, bins) = self.layout, self._bins(region)
        starts = (np.arange(bins.start, bins.stop) - layout.first_bins[contig]) * layout.bin
        ends = np.minimum(starts + layout.bin, layout.lengths[contig])
        tracks = {each.model.name: each.values(bins) for each in self.chosen(tf)}
        return pd.DataFrame({"chrom": layout.names[contig], "start": starts, "end": ends, **tracks})

    def _bins(self, region: str) -> tuple[int, slice]:
        """Return a region's contig, and the bins that it touches."""
        layout = self.layout
        regions = read_regions(region, layout.contig_lengths)
        if sum(map(len, regions.values())) != 1:
            raise ScanError(f"{region} is not one contig or range, such as chr20:1,001-2,000")
        ((name, ((start, end),)),) = regions.items()
        contig = layout.names.index(name)
        first, last = layout.first_bins[contig] + np.array([start, end - 1]) // layout.bin
        return contig, slice(int(first), int(last) + 1)

    def peaks(
        self,
        tf: str | None = None,
        threshold: float | None = None,
        precision: float | None = None,
        p_value: float | None = None,
    ) -> NDArray[np.void]:
        """Return the peaks as records of contig, start, end, summit, probability, logit, strand."""
        result = self.result(tf)
        given = CutOff(threshold, precision, p_value)
        given.require_use([result.model])
        peaks = result.peaks(given.for_model(result.model))
        columns = {
            "contig": np.array(self.layout.names)[peaks["contig"]],
            **{name: peaks[name] for name in ("start", "end", "summit")},
            "probability": probability(peaks["logit"]),
            "logit": peaks["logit"],
            "strand": np.array(list(".+-"))[peaks["strand"]],
        }
        return np.rec.fromarrays(
            [*columns.values()], [(name, c.dtype) for name, c in columns.items()]
        )


@contextmanager
def first_contact(location: Location) -> Iterator[None]:
    """Explain a server that is out of reach or refuses us. Its client has many kinds of error."""
    try:
        yield
    except Exception as error:
        if isinstance(location, Path) or isinstance(error, ScanError):
            raise
        raise ScanError(
            f"cannot use {location}: {error}; check the bucket, AWS_ENDPOINT_URL and credentials"
        ) from error


def open_root(place: Place) -> zarr.Group:
    """Open a store's root, of whatever format version."""
    try:
        group = place.group()
    except (FileNotFoundError, NotADirectoryError, TypeError, ValueError):
        group = None
    if group is None or group.attrs.get("format") != FORMAT:
        raise ScanError(
            f"{place.location} is not a tfbs-scan store; give another path for the store"
        )
    return group


def store_at(place: Place) -> Store:
    store = Store(place, open_root(place))
    if (version := store.header["format_version"]) != FORMAT_VERSION:
        raise ScanError(
            f"{store.path} has store format {version}, newer than {FORMAT_VERSION}; "
            "upgrade tfbs-scan"
        )
    return store


def open_store(path: PathLike | Url) -> Store:
    """Open the store of a scan, a folder or an `s3://` URL, for reading."""
    location = locate(path)
    if isinstance(location, Path) and not location.exists():
        raise ScanError(f"{location}: no such store; check the path")
    with first_contact(location):
        return store_at(Place(location, writable=False))
