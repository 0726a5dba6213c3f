"""Genomes at and past the stated limits."""

import gzip
import os
import resource
import subprocess

import bbi
import numpy as np
import pyBigWig
import pytest
import reference
from browsing import EXECUTABLE
from genome_files import write_sparse_fasta
from helpers import CTCF_SITE, REFERENCE, REFERENCE_FILE, planted, read_rows, write_fasta

import scanner

MEMORY_CAP = 2**30


def write_repeated(path, start, piece, times):
    """Gigabytes of text in a small file, as gzip members."""
    path.write_bytes(gzip.compress(start) + gzip.compress(piece, 1) * times)


@pytest.mark.parametrize(
    "option, start, piece, message",
    [
        ("--genome", b"", b">r\nACGT\n", "over 2,000,000 contigs"),
        ("--genome", b">a\nACGT\n>", b"abcdefgh", "header over the limit of 1 MB"),
        ("--regions", b"chr2\t", b"12345678", "line 1 is over the limit of 1 MB"),
        ("--model", b"", b"", "over the 256 MB limit"),
    ],
    ids=["contigs", "header", "line", "model"],
)
def test_gigabytes_past_a_limit_are_refused_under_a_memory_cap(
    tmp_path, option, start, piece, message
):
    write_repeated(tmp_path / "huge", start, piece * 2**20, 256)
    if option == "--model":
        os.truncate(tmp_path / "huge", 2 * MEMORY_CAP)
    genome = write_fasta(tmp_path / "genome.fa", {"chr2": "ACGT"})
    options = {"--genome": genome, "--model": REFERENCE_FILE, "--threshold": "0.5", option: "huge"}
    run = subprocess.run(
        [EXECUTABLE, "--out", "out.bw", "--quiet", *(w for pair in options.items() for w in pair)],
        cwd=tmp_path,
        capture_output=True,
        text=True,
        preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_DATA, (MEMORY_CAP, MEMORY_CAP)),
    )
    assert run.returncode == 1
    assert message in run.stderr and len(run.stderr.splitlines()) == 1


def test_a_name_may_have_255_bytes(scan, tmp_path):
    bases = planted(300, {150: CTCF_SITE})
    result = scan(genome=write_fasta(tmp_path / "a.fa", {"x" * 255: bases}))
    assert read_rows(result.peaks)[0][0] == "x" * 255
    with pytest.raises(scanner.ScanError, match="over 255 bytes"):
        scan("b", genome=write_fasta(tmp_path / "b.fa", {"é" * 128: bases}))


def test_a_contig_past_31_bits_gives_peaks_or_names_the_formats_limit(scan, tmp_path):
    length = 2**31 + 5000
    genome = write_sparse_fasta(tmp_path / "g.fa", "big", length, planted(4000, {3500: CTCF_SITE}))
    options = {"genome": genome, "regions": f"big:{length - 999}-{length}"}
    with pytest.raises(scanner.ScanError, match="bigWig's limit of 2,147,483,647"):
        scan(**options)
    for ending, name in [(".bb", "bigBed"), (".bed.gz", "tabix")]:
        with pytest.raises(scanner.ScanError, match=f"{name}'s limit"):
            scan(track=False, peaks=tmp_path / f"out{ending}", **options)
    assert not (tmp_path / "out.zarr").exists()
    summits = [row[6] for row in read_rows(scan(track=False, **options).peaks)]
    assert min(abs(summit - (length - 500)) for summit in summits) < 20


def test_70_000_contigs_are_read_back_from_the_track_and_the_peaks(scan, tmp_path):
    """Most are too short to score, which keeps this quick and the files' indexes as large."""
    names = [f"scaffold_{number}" for number in range(70_000)]
    in_byte_order = sorted(names)
    chosen = [order[i] for order in (names, in_byte_order) for i in (0, 35_000, -1)]
    scored = {name: planted(200, {100: CTCF_SITE}, seed) for seed, name in enumerate(chosen)}
    genome = write_fasta(tmp_path / "many.fa", dict.fromkeys(names, "ACGT") | scored)
    result = scan(genome=genome, bin=1, peaks=tmp_path / "out.bb")
    assert len(list(result.store.path.rglob("*"))) < 100

    track, peaks = str(result.track), str(tmp_path / "out.bb")
    with pyBigWig.open(track) as other_track, pyBigWig.open(peaks) as other_peaks:
        for name, bases in scored.items():
            expected = reference.track(REFERENCE.tensors, bases)
            values = bbi.fetch(track, name, 0, 200, missing=np.nan)
            np.testing.assert_allclose(values, expected, atol=0.0015)
            np.testing.assert_array_equal(other_track.values(name, 0, 200), values)
            (row,) = bbi.fetch_intervals(peaks, name, 0, 200)
            assert row[1] < 100 < row[2]
            assert other_peaks.entries(name, 0, 200, withString=False) == [row[1:3]]
