"""Cut the tutorial's files in examples/ from the public data.

python workflows/examples/cut.py DATA

The genome is chr20 at its full length, so that positions and genes are hg19's. It is N but for the
stretches that the tutorial reads, which keeps it small.
"""

import gzip
import sys
from pathlib import Path

import pysam

EXAMPLES = Path(__file__).parents[2] / "examples"
AROUND_CD40 = (44_500_000, 45_000_000)  # also serves `enrich` as background
FLANK = 500  # more than any model reads beside a peak or a variant
PEAKS_FROM = 30_000_000  # the models are calibrated below this
LINE = 1000  # long lines of N compress far better
# Four variants in ChIP-seq peaks, and the factor whose reads were counted on each allele.
VARIANTS = {3_799_191: "CTCF", 16_555_620: "EBF1", 23_024_250: "CTCF", 23_338_704: "CTCF"}
PREFERRED = {"-1": "REF", "1": "ALT"}

PEAKS_HEADER = "# ATAC-seq peaks of GM12878 on hg19 (Buenrostro et al. 2013)\n"
VCF_HEADER = """\
##fileformat=VCFv4.2
##source=Shi, Fornes, Mathelier and Wasserman 2016
##contig=<ID=chr20,length=63025520>
##INFO=<ID=TF,Number=1,Type=String,Description="The factor of the ChIP-seq experiment">
##INFO=<ID=PREFERS,Number=1,Type=String,Description="The allele that had more of its reads">
#CHROM\tPOS\tID\tREF\tALT\tQUAL\tFILTER\tINFO
"""


def rows(path: Path) -> list[list[str]]:
    with gzip.open(path, "rt") as lines:
        return [line.split() for line in lines if line.startswith("chr20")]


def write_peaks(data: Path) -> list[tuple[int, int]]:
    every = {(int(row[1]), int(row[2])) for row in rows(data / "atac/GM12878.narrowPeak.gz")}
    peaks = sorted(peak for peak in every if peak[0] > PEAKS_FROM)
    lines = [f"chr20\t{start}\t{end}\n" for start, end in peaks]
    (EXAMPLES / "atac.bed").write_text(PEAKS_HEADER + "".join(lines))
    return peaks


def write_variants(data: Path) -> list[tuple[int, int]]:
    alleles = {row[0]: row[3:5] for row in rows(data / "alleles/variants.vcf.gz")}
    lines = {}
    for name, factor, effect in rows(data / "alleles/truth.tsv.gz"):
        position = int(name.split("_")[1])
        if VARIANTS.get(position) == factor:
            ref, alt = alleles[name]
            info = f"TF={factor};PREFERS={PREFERRED[effect]}"
            lines[position] = f"chr20\t{position}\t.\t{ref}\t{alt}\t.\t.\t{info}\n"
    (EXAMPLES / "variants.vcf").write_text(VCF_HEADER + "".join(lines[at] for at in VARIANTS))
    return [(position - 1, position) for position in VARIANTS]


def write_genome(data: Path, places: list[tuple[int, int]]) -> None:
    with pysam.FastxFile(str(data / "genome/chr20.fa.gz")) as records:
        bases = next(records).sequence.upper().encode()
    kept = bytearray(b"N" * len(bases))
    for start, end in places:
        kept[start - FLANK : end + FLANK] = bases[start - FLANK : end + FLANK]
    lines = [kept[start : start + LINE] + b"\n" for start in range(0, len(kept), LINE)]
    with pysam.BGZFile(str(EXAMPLES / "chr20.fa.gz"), "wb") as out:
        out.write(b">chr20 hg19, with N outside the tutorial's regions\n" + b"".join(lines))


if __name__ == "__main__":
    folder = Path(sys.argv[1])
    write_genome(folder, [AROUND_CD40, *write_peaks(folder), *write_variants(folder)])
