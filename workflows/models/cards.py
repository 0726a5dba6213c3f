"""What a shipped model's card says beyond its measurements."""

import functools

import numpy as np
from corpus import Corpus
from pyjaspar import jaspardb

from scanner.genome.assemblies import recognise
from scanner.models.model import Motif
from scanner.motifs.matrix import Matrix, counts_of, log_odds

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


@functools.cache
def _jaspar() -> list:
    return jaspardb(release="JASPAR2024").fetch_motifs(
        collection="CORE", tax_group=["vertebrates"], all_versions=True
    )


def jaspar_matrices(tf: str) -> dict[str, Matrix]:
    return {m.matrix_id: log_odds(counts_of(m)) for m in _jaspar() if m.name.upper() == tf.upper()}


def _likeness(ours: Matrix, theirs: Matrix) -> float:
    """Return the cosine between two matrices' base preferences, at the best offset."""
    a, b = 2**ours / (2**ours).sum(axis=1, keepdims=True) - 0.25, 2**theirs / 4 - 0.25
    overlap = np.sum([np.correlate(*pair, "full") for pair in zip(a.T, b.T, strict=True)], axis=0)
    return overlap.max() / np.sqrt((a**2).sum() * (b**2).sum())


def as_published(motif: Motif | None, matrices: dict[str, Matrix]) -> Motif | None:
    """Turn a motif the way that JASPAR writes it, or drop it if it is only a partner's."""
    if motif is None or not matrices:
        return motif
    likeness, log_odds = max(
        (
            (_likeness(strand, matrix), strand)
            for strand in (motif.log_odds, motif.log_odds[::-1, ::-1])
            for matrix in matrices.values()
        ),
        key=lambda pair: pair[0],
    )
    return Motif(log_odds, motif.min_bits) if likeness >= MIN_LIKENESS else None
