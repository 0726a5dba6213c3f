"""Small files under the names that the manual's Python examples use."""

import gzip
import re
import shutil
from pathlib import Path

import numpy as np
from helpers import CTCF_SITE, REFERENCE_FILE, SLICE, fasta_text, planted

import scanner

START = 1_000_000  # chr20 is N before this, which takes no time to scan
SITES = range(500, 20_000, 1000)
BASES = planted(20_000, dict.fromkeys(SITES, CTCF_SITE))
GENOME = "hg19.fa"
_BESIDE = (".bed", ".zarr")  # what a scan writes with its track


def _genome():
    return fasta_text({"chr20": "N" * START + BASES})


def _sequences():
    return fasta_text({f"site{site}": BASES[site - 100 : site + 100] for site in SITES})


def _variants():
    rows = (f"chr20\t{START + at + 1}\t.\t{BASES[at]}\tT\t.\t.\t.\n" for at in SITES)
    return "##fileformat=VCFv4.2\n#CHROM\tPOS\tID\tREF\tALT\tQUAL\tFILTER\tINFO\n" + "".join(rows)


def _peaks():
    return "".join(f"chr20\t{START + site - 50}\t{START + site + 50}\n" for site in SITES)


def _genes():
    return f'chr20\t.\tgene\t{START + 1}\t{START + 5000}\t.\t+\t.\tgene_id "A";\n'


def _matrix():
    counts = np.where(np.array(list(CTCF_SITE)) == np.array(list("ACGT"))[:, None], 17, 1)
    rows = (
        f"{base} [ {' '.join(map(str, row))} ]\n" for base, row in zip("ACGT", counts, strict=True)
    )
    return ">MA0139.1 CTCF\n" + "".join(rows)


def _text(make):
    def write(path):
        content = make().encode()
        path.write_bytes(gzip.compress(content) if path.suffix == ".gz" else content)

    return write


def _store(path):
    provide(f'"{GENOME}"')
    factors = "CTCF" if path.stem == "ctcf" else "CTCF,RAD21,MAX"
    scanner.scan(GENOME, tf=factors, store=path, workers=1, quiet=True)


# The first pattern that matches a name makes its file.
MAKERS = {
    r"chr20_slice\.fa\.gz": lambda path: shutil.copy(SLICE, path),
    r"(hg\d+|genome|chr20)\.fa(\.gz)?": _text(_genome),
    r".+\.(fa|fasta)(\.gz)?": _text(_sequences),
    r".+\.vcf(\.gz)?": _text(_variants),
    r".+\.(bed|narrowPeak)(\.gz)?": _text(_peaks),
    r".+\.gtf": _text(_genes),
    r".+\.jaspar": _text(_matrix),
    r".+\.safetensors": lambda path: shutil.copy(REFERENCE_FILE, path),
    r".+\.zarr": _store,
}


def provide(code):
    """Make, in the working folder, each file that the code names and does not write itself."""
    written = re.findall(r'(?:out=|store=|save\()"([^"]+)"', code)
    beside_tracks = [name[:-3] + end for name in written if name[-3:] == ".bw" for end in _BESIDE]
    for name in re.findall(r'"([\w./-]+)"', code):
        path = Path(name)
        makers = [make for pattern, make in MAKERS.items() if re.fullmatch(pattern, path.name)]
        if makers and name not in written + beside_tracks and not path.exists():
            path.parent.mkdir(parents=True, exist_ok=True)
            makers[0](path)
