"""What a shipped model's card says beyond its measurements."""

import numpy as np
from corpus import Corpus
from scipy.special import softmax

from scanner.genome.assemblies import recognise
from scanner.models.model import Motif
from scanner.motifs.jaspar import Targets, factor_matrices

# Model-labelled from general knowledge: cofactors, chromatin proteins and general machinery that
# recognise no sequence of their own, and reach DNA through other factors.
RECRUITED = {
    *("BCL3", "BCLAF1", "BRCA1", "CBX3", "CCNT2", "CHD1", "CHD2", "EP300", "EZH2", "GTF2F1"),
    *("HDAC1", "HDAC2", "HMGN3", "KDM5B", "MTA3", "PHF8", "PML", "POLR2A", "RAD21", "RBBP5"),
    *("RCOR1", "SAP30", "SIN3A", "SMARCB1", "SMARCC1", "SMC3", "TAF1", "TBL1XR1", "TRIM28"),
    *("UBTF", "WRNIP1"),
}
MIN_LIKENESS = 0.7
NO_CELL_TYPE = "The model knows no cell type: it scores binding in any of its cell lines."


def provenance(corpus: Corpus, tf: str) -> dict:
    names = [path.name for path in corpus.files[tf]]
    return {
        "assembly": recognise(corpus.genome.lengths),
        "binds_dna": tf not in RECRUITED,
        "cell_lines": sorted({name.split("__")[1].split(".")[0] for name in names}),
        "sources": [corpus.original_names.get(name, name) for name in names],
        "credit": corpus.settings.get("credit"),
        "notes": [*corpus.settings.get("notes", ()), NO_CELL_TYPE],
    }


def as_published(motif: Motif | None, tf: str) -> Motif | None:
    """Turn a motif the way that JASPAR writes it, or drop it if it is only a partner's."""
    matrices = factor_matrices(tf, composites=False)  # a composite holds the partner's motif too
    if motif is None or not matrices:
        return motif
    theirs = Targets([softmax(matrix.tensors["weights"], axis=1) for matrix in matrices])
    likeness, _, is_reverse = theirs.align(softmax(np.log(2) * motif.log_odds, axis=1))
    if likeness.max() < MIN_LIKENESS:
        return None
    turned = Motif(motif.log_odds[::-1, ::-1], motif.min_bits)
    return turned if is_reverse[likeness.argmax()] else motif
