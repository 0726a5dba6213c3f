"""Any genome, however it is saved, cut into chunks and restricted, gives the reference's result."""

import functools
import itertools
import tempfile
from pathlib import Path

import numpy as np
import reference
from genome_files import WRITERS, two_bit
from helpers import CTCF_SITE, REFERENCE, random_sequence, read_rows, read_track, write_fasta
from hypothesis import given, settings
from hypothesis import strategies as st

import scanner

stretches = st.one_of(
    st.builds(random_sequence, st.integers(1, 160), st.integers(0, 99)),
    st.builds(random_sequence, st.sampled_from([100, 101]), st.integers(0, 99)).map(str.lower),
    st.sampled_from([CTCF_SITE, reference.reverse_complement(CTCF_SITE)]).map(
        lambda site: random_sequence(60, 1) + site + random_sequence(60, 2)
    ),
    st.sampled_from(["N", "n" * 70, "RY", "k"]),
)
genomes = st.dictionaries(
    st.from_regex(r"[A-Za-z0-9][A-Za-z0-9_.|:*-]{0,8}", fullmatch=True),
    st.lists(stretches, max_size=4).map("".join),
    min_size=1,
    max_size=3,
).filter(lambda contigs: any(len(bases) > 100 for bases in contigs.values()))


def save(draw, path, contigs):
    container = draw(st.sampled_from([*WRITERS, "2bit"]))
    if container == "2bit":
        return path.write_bytes(two_bit(contigs))
    widths = draw(st.lists(st.integers(1, 700), min_size=1, max_size=2))
    lines = []
    for name, bases in contigs.items():
        lines.append(f">{name}" + draw(st.sampled_from(["", " a description", "\tlength=>5"])))
        for width in itertools.cycle(widths):
            if not bases:
                break
            lines.append(bases[:width])
            bases = bases[width:]
        lines += [""] * draw(st.integers(0, 2))
    text = draw(st.sampled_from(["\n", "\r\n"])).join(lines)
    return WRITERS[container](path, text.encode(draw(st.sampled_from(["utf-8", "utf-8-sig"]))))


def select(draw, path, contigs):
    """Write a BED file, and return which bases it covers."""
    inside = {name: np.zeros(len(bases), bool) for name, bases in contigs.items() if bases}
    with path.open("w") as file:
        for name in draw(st.lists(st.sampled_from(list(inside)), min_size=1, max_size=4)):
            start = draw(st.integers(0, len(contigs[name]) - 1))
            end = start + draw(st.integers(1, 400) | st.just(1000))
            inside[name][start:end] = True
            print(name, start, end, sep="\t", file=file)
    return inside


@functools.cache
def reference_track(bases):
    return reference.track(REFERENCE.tensors, bases)


@settings(max_examples=30, derandomize=True, deadline=None, database=None)
@given(genomes, st.integers(100, 600), st.booleans(), st.data())
def test_scores_and_peaks_depend_on_the_bases_alone(contigs, chunk, has_regions, data):
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        scan = functools.partial(
            scanner.scan, model=REFERENCE, threshold=0.01, workers=1, quiet=True
        )
        clean = {name: bases.upper() for name, bases in contigs.items()}
        scan(write_fasta(folder / "clean.fa", clean), peaks=folder / "clean.bed", track=False)

        save(data.draw, folder / "genome", contigs)
        inside = {name: np.ones(len(bases), bool) for name, bases in contigs.items() if bases}
        regions = folder / "regions.bed" if has_regions else None
        if regions:
            inside = select(data.draw, regions, contigs)
        scan(folder / "genome", out=folder / "out.bw", bin=1, chunk=chunk, regions=regions)

        for contig, mask in inside.items():
            expected = np.where(mask, reference_track(clean[contig]), np.nan)
            np.testing.assert_allclose(read_track(folder / "out.bw", contig), expected, atol=0.0015)
        peaks = read_rows(folder / "out.bed")
        expected = [row for row in read_rows(folder / "clean.bed") if inside[row[0]][row[6]]]
        if not regions:
            assert peaks == expected
        assert [row[3:] for row in peaks] == [row[3:] for row in expected]
        for contig, start, end, *_ in peaks:
            assert 0 <= start < end <= len(clean[contig]) and inside[contig][start:end].all()
