"""Inputs of any size for `interfaces.py`, each made once, from chr20 beyond 30 Mb or a seed."""

import functools
import gzip
from pathlib import Path

import numpy as np
from filelock import FileLock

import scanner
from scanner.core.bases import decode
from scanner.models.catalog import atlas_cards

START, END = 30_000_000, 62_900_000  # past the region on which accuracy is tested
SCAFFOLD, SITE = 200, 200  # bp
SIXTEEN = "CTCF,RAD21,MAX,MYC,USF1,SPI1,REST,CEBPB,MAFK,FOS,JUND,GATA2,TAL1,FOXA1,NRF1,YY1"
ATLAS = len(atlas_cards())  # its factors


def region(bases: int) -> str:
    return f"chr20:{START + 1}-{min(START + bases, END)}"


def _made(ending: str):
    """Turn a method that yields lines, or fills the path it is given, into one that returns it."""

    def decorate(make):
        def path_of(self, *size):
            path = self.folder / ("-".join([make.__name__, *map(str, size)]) + ending)
            with FileLock(f"{path}.lock"):
                if not path.exists() and (lines := make(self, path, *size)):
                    zipped = functools.partial(gzip.open, compresslevel=1)
                    with (zipped if ending.endswith(".gz") else open)(path, "wt") as file:
                        file.writelines(lines)
            return path

        return path_of

    return decorate


class Inputs:
    def __init__(self, data: Path, folder: Path) -> None:
        self.data, self.folder = data.absolute(), folder.absolute()
        self.chr20 = self.data / "genome/chr20.fa.gz"
        self.partial = self.data / "genome/partial.fa.gz"
        self.yeast = self.data / "samples/sacCer2.2bit"
        self.ctcf_matrix = self.data / "motifs/MA0139.1.jaspar"
        self.ctcf_peaks = sorted(self.data.glob("peaks/CTCF__*"))

    @functools.cached_property
    def bases(self) -> str:
        from scanner.genome.references import open_genome

        return decode(open_genome(self.chr20).read("chr20", START, END))

    def _places(self, count: int) -> np.ndarray:
        return np.random.default_rng(0).integers(END - START - 1000, size=count)

    @_made(".bed")
    def yeast_part(self, path, bases):
        from scanner.genome.references import open_genome

        for name, length in open_genome(self.yeast).lengths.items():
            if bases > 0:
                yield f"{name}\t0\t{min(length, bases)}\n"
            bases -= length

    @_made(".fa")
    def records(self, path, count, length):
        for number, at in enumerate(self._places(count)):
            yield f">scaffold_{number}\n{self.bases[at : at + length]}\n"

    @_made(".fa.gz")
    def gzipped(self, path, bases):
        yield ">contig\n"
        yield from (self.bases[at : at + 60] + "\n" for at in range(0, bases, 60))

    @_made(".bed")
    def scattered(self, path, count):
        return (f"chr20\t{at}\t{at + SITE}\n" for at in START + self._places(count))

    @_made(".bed")
    def tiles(self, path, bases):
        """A region in every 5 kb, as open sites lie in an atlas of cell types."""
        return (f"chr20\t{at}\t{at + 500}\n" for at in range(START, START + bases - 500, 5000))

    @_made(".vcf")
    def variants(self, path, count, order):
        """Eight SNVs to an insertion and a deletion, at least one in 1,000 bp, as in a person."""
        places = self._places(count) % (1000 * count)
        yield "##fileformat=VCFv4.2\n#CHROM\tPOS\tID\tREF\tALT\tQUAL\tFILTER\tINFO\n"
        for number, at in enumerate(np.sort(places) if order == "sorted" else places):
            ref = self.bases[at : at + (4 if number % 10 == 0 else 1)]
            alt = {0: ref[0], 1: ref + "TG"}.get(number % 10, "C" if ref == "A" else "A")
            yield f"chr20\t{START + at + 1}\t.\t{ref}\t{alt}\t.\t.\t.\n"

    @_made(".jaspar")
    def jaspar(self, path, count):
        from scanner.motifs.jaspar import newest_matrices

        entries = newest_matrices()
        for entry in entries[:: len(entries) // count or 1][:count]:
            yield f">{entry.id} {entry.name}\n"
            for base, row in zip("ACGT", entry.counts.T, strict=True):
                yield f"{base} [ {' '.join(map(str, row))} ]\n"

    @_made(".narrowPeak")
    def open_sites(self, path, count):
        signals = np.random.default_rng(0).lognormal(3, 1, count)
        for at, signal in zip(START + self._places(count), signals, strict=True):
            yield f"chr20\t{at}\t{at + 150}\t.\t0\t.\t{signal:.2f}\t-1\t-1\t75\n"

    @_made(".bw")
    def coverage(self, path, bases):
        """Reads in bins of 10 bp, with 65 open sites a megabase."""
        import pybigtools

        from scanner.genome.references import open_genome

        rng = np.random.default_rng(0)
        values = rng.poisson(0.3, bases // 10).astype(np.float32)
        summits = rng.integers(7, len(values) - 7, (bases * 65 // 10**6 + 1, 1))
        values[summits + np.arange(-7, 8)] += rng.lognormal(3, 1, summits.shape)
        starts = START + 10 * np.flatnonzero(values)
        pairs = zip(starts.tolist(), values[values > 0].tolist(), strict=True)
        rows = (("chr20", start, start + 10, value) for start, value in pairs)
        pybigtools.open(str(path), "w").write(open_genome(self.chr20).lengths, rows)

    @_made(".fa")
    def planted(self, path, count):
        """Sequences of 100 bp, every second one with a site of AP-1."""
        for number, at in enumerate(self._places(count)):
            bases, offset = self.bases[at : at + 100], at % 90
            site = "GATGACTCAT" if number % 2 else bases[offset : offset + 10]
            yield f">{number}\n{bases[:offset]}{site}{bases[offset + 10 :]}\n"

    @_made(".tsv")
    def selected(self, path, count):
        """10-mers with the affinities of a random energy matrix, and as many reads as they earn."""
        rng = np.random.default_rng(0)
        energies, codes = rng.exponential(0.7, (10, 4)), rng.integers(4, size=(count, 10))
        affinities = np.exp(-energies[np.arange(10), codes].sum(axis=1))
        reads = rng.poisson(20 * affinities / affinities.mean())
        yield "sequence\taffinity\treads\n"
        for row, affinity, its_reads in zip(codes, affinities, reads, strict=True):
            yield f"{decode(row)}\t{affinity:.4g}\t{its_reads}\n"

    @_made(".data")
    def labelled(self, path, count):
        with gzip.open(self.data / "benchmark/STAT3__HeLa-S3/train.data.gz", "rt") as file:
            lines = file.readlines()
        return (lines[i] for i in np.random.default_rng(0).permutation(len(lines))[:count])

    @_made(".narrowPeak")
    def few_peaks(self, path, count):
        """As a weak experiment gives: so many of one set of CTCF, outside chr20."""
        with gzip.open(self.ctcf_peaks[0], "rt") as file:
            lines = [line for line in file if not line.startswith("chr20")]
        return (lines[i] for i in np.random.default_rng(0).permutation(len(lines))[:count])

    @_made(".zarr")
    def store(self, path, bases, factors):
        names = "all" if factors == ATLAS else SIXTEEN.split(",")[:factors]
        scanner.scan(self.chr20, tf=names, regions=region(bases), store=path, workers=1, quiet=True)
