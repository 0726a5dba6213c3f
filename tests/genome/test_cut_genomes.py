"""A FASTA that is cut short is not taken for a shorter genome."""

import os
from pathlib import Path

import pysam
import pytest
from genome_files import WRITERS
from helpers import fasta_text, random_sequence, write_fasta

from scanner import ScanError
from scanner.genome.references import open_genome

TEXT = fasta_text({"one x": "ACGT" * 4, "two": "GATTACA", "three y": "ACGTTGCA" * 2}, width=6)
YEAST = {"chrI": 230_218, "chrIII": 316_620, "chrVI": 270_161}  # sacCer3's


def indexed(path, text):
    path.write_bytes(text.encode())
    pysam.faidx(str(path))
    return path


@pytest.mark.parametrize(
    "writer, newline", [("plain", "\n"), ("plain", "\r\n"), ("gzip", "\n"), ("bgzip", "\n")]
)
def test_a_cut_at_any_byte_is_refused_while_the_index_shows_it(tmp_path, writer, newline):
    text = TEXT.replace("\n", newline)
    path = indexed(tmp_path / "g.fa", text)
    for size in range(1, len(text.rstrip())):
        WRITERS[writer](path, text[:size].encode())
        os.utime(path, (0, size % 2 * 2**32))  # older than the index, and newer
        with pytest.raises(ScanError, match="no printable" if text[size - 1] == ">" else "cut sh"):
            open_genome(path)
    with pytest.raises(ScanError, match=r"three:15, with 38 of the 39 .* delete .*g\.fa\.fai"):
        open_genome(path)
    WRITERS[writer](path, text.rstrip().encode())
    assert open_genome(path).lengths == {"one": 16, "two": 7, "three": 16}


@pytest.mark.parametrize("writer", ["gzip", "bgzip"])
def test_a_cut_file_that_was_then_compressed_is_refused(tmp_path, writer):
    plain = indexed(tmp_path / "g.fa", TEXT)
    WRITERS[writer](packed := tmp_path / "g.fa.gz", TEXT[:-9].encode())
    assert open_genome(packed).lengths["three"] == 9  # the index is another file's
    plain.unlink()
    with pytest.raises(ScanError, match="cut short"):
        open_genome(packed)
    (tmp_path / "g.fa.fai").unlink()
    assert open_genome(packed).lengths["three"] == 9


def test_a_link_to_a_cut_file_is_refused_by_the_index_beside_that(tmp_path):
    indexed(tmp_path / "g.fa", TEXT).write_text(TEXT[:-9])
    (link := tmp_path / "link.fa").symlink_to("g.fa")
    with pytest.raises(ScanError, match=r"cut short.*g\.fa\.fai"):
        open_genome(link)


def test_the_cached_index_shows_a_cut_but_lets_a_file_be_written_anew(tmp_path):
    path = tmp_path / "g.fa"
    path.write_text(TEXT)
    open_genome(path)
    for lost in (3, 2):
        path.write_text(TEXT[:-lost])
        with pytest.raises(ScanError, match="cut short") as refusal:
            open_genome(path)
    Path(
        str(refusal.value).split("delete the index ")[1].removesuffix(" if that is meant")
    ).unlink()
    assert open_genome(path).lengths["three"] == 15
    path.write_text(TEXT[: TEXT.index(">two")])
    assert open_genome(path).lengths == {"one": 16}


def genome_text(lengths):
    return fasta_text({name: "A" * length for name, length in lengths.items()})


@pytest.mark.parametrize("writer", WRITERS)
def test_a_short_last_chromosome_of_a_known_assembly_is_refused(tmp_path, writer):
    text, path = genome_text(YEAST), tmp_path / "g.fa"
    for size, message in [(-1000, "chrVI, has 269,178 of its 270,161"), (text.rindex("V"), "no b")]:
        WRITERS[writer](path, text[:size].encode())
        with pytest.raises(ScanError, match=f"cut short: .* sacCer3's.*{message}"):
            open_genome(path)


def test_an_index_made_after_the_cut_does_not_hide_it(tmp_path):
    with pytest.raises(ScanError, match="cut short"):
        open_genome(indexed(tmp_path / "g.fa", genome_text(YEAST)[:-1000]))


@pytest.mark.parametrize(
    "lengths",
    [
        YEAST,
        {"chrI": 5000},
        {**YEAST, "chrIV_part": 5000},
        {**YEAST, "chrII": 5000, "chrIV": 5000},
        {**YEAST, "chrVI": 270_148},  # sacCer2's
    ],
)
def test_slices_and_borrowed_chromosomes_are_read(tmp_path, lengths):
    contigs = {name: random_sequence(10).ljust(length, "A") for name, length in lengths.items()}
    assert open_genome(write_fasta(tmp_path / "g.fa", contigs)).lengths == lengths
