"""Rebuild the genes that come with the package, from a folder with hg19.bed.gz and the others.

python workflows/genes/pack.py FOLDER
"""

import lzma
import sys
from pathlib import Path

import numpy as np

from scanner.formats.gene_files import read_genes
from scanner.genome.genes import ASSEMBLIES, packaged_file

CREDIT = "# GENCODE's genes, as listed by the Regulatory Genomics Toolbox; see GENCODE.txt."


def main(folder: Path) -> None:
    for assembly in ASSEMBLIES:
        genes = read_genes(folder / f"{assembly}.bed.gz")
        genes.sort(key=lambda gene: (gene.contig, gene.start))
        contigs, strands, names, starts, ends, _ = zip(*genes, strict=True)
        columns = contigs, strands, names, np.diff(starts, prepend=0), np.subtract(ends, starts)
        lines = [CREDIT, *(" ".join(map(str, column)) for column in columns), ""]
        packaged_file(assembly).write_bytes(lzma.compress("\n".join(lines).encode()))


if __name__ == "__main__":
    main(Path(sys.argv[1]))
