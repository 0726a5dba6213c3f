"""Genome files in each container, written without the package."""

import gzip
import re
import struct

import pysam


def _write_bgzip(path, content):
    with pysam.BGZFile(str(path), "wb") as file:
        file.write(content)


WRITERS = {
    "plain": lambda path, content: path.write_bytes(content),
    "gzip": lambda path, content: path.write_bytes(gzip.compress(content)),
    "bgzip": _write_bgzip,
}


def two_bit(contigs, order="<"):
    """The bytes of a 2bit file, with its soft-masking."""

    def words(*values):
        return struct.pack(f"{order}{len(values)}I", *values)

    def runs(pattern, bases):
        found = list(re.finditer(pattern, bases))
        return words(len(found), *(run.start() for run in found), *(len(run[0]) for run in found))

    index, records = words(0x1A412743, 0, len(contigs), 0), b""
    first_record = len(index) + sum(5 + len(name) for name in contigs)
    for name, bases in contigs.items():
        index += bytes([len(name)]) + name.encode() + words(first_record + len(records))
        digits = "".join(str(max("TCAG".find(base), 0)) for base in bases.upper())
        records += words(len(bases)) + runs("[^ACGTacgt]+", bases) + runs("[a-z]+", bases)
        records += words(0)
        records += bytes(int(digits[i : i + 4].ljust(4, "0"), 4) for i in range(0, len(bases), 4))
    return index + records


def write_sparse_fasta(path, name, length, last_bases):
    """A contig of any length that takes no disk space. Only its two ends can be read."""
    header = f">{name}\n".encode()
    with path.open("wb") as file:
        file.write(header + b"ACGT" * 2**16)
        file.seek(len(header) + length - len(last_bases))
        file.write(last_bases.encode() + b"\n")
    index = f"{name}\t{length}\t{len(header)}\t{length}\t{length + 1}\n"
    path.with_name(f"{path.name}.fai").write_text(index)
    return path
