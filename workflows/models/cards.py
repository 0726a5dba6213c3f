"""What a shipped model's card says beyond its measurements."""

from pathlib import Path

import numpy as np
from corpus import Corpus
from scipy.special import softmax

from scanner.genome.assemblies import recognise
from scanner.models.catalog import load_model
from scanner.models.families import find_factor
from scanner.models.model import Model, Motif
from scanner.motifs.jaspar import Targets

MIN_LIKENESS = 0.8
NO_CELL_TYPE = "The model knows no cell type: it scores binding in any of its cell lines."


def provenance(corpus: Corpus, tf: str) -> dict:
    names = [path.name for path in corpus.files[tf]]
    factor, other = find_factor(tf), corpus.cross_reactions.get(tf)
    left_out = [f"Peaks at {other}'s summits are left out: the usual antibody also binds {other}."]
    return {
        "assembly": recognise(corpus.genome.lengths),
        "binds_dna": factor is None or factor.binds_dna,
        "cell_lines": sorted({name.split("__")[1].split(".")[0] for name in names}),
        "sources": [corpus.original_names.get(name, name) for name in names],
        "credit": corpus.settings.get("credit"),
        "notes": [*corpus.settings.get("notes", ()), *(left_out if other else ()), NO_CELL_TYPE],
    }


def own_motif(learnt: Motif | None, tf: str, *, turn: bool = True) -> Motif | None:
    """Keep the motif learnt from a factor's summits only if it is like the table's, turned alike.

    A cofactor, or a factor that the table lacks, keeps whichever motif marks its summits.
    """
    factor = find_factor(tf)
    if factor is None or not factor.binds_dna:
        return learnt
    if learnt is None or factor.motif is None:
        return factor.motif
    own, query = (softmax(np.log(2) * it.log_odds, axis=1) for it in (factor.motif, learnt))
    (likeness,), _, (is_reverse,) = Targets([own]).align(query)
    if likeness < MIN_LIKENESS:
        return factor.motif
    return Motif(learnt.log_odds[::-1, ::-1], learnt.min_bits) if turn and is_reverse else learnt


def ship(model: Model, path: Path) -> None:
    """Save a model over an earlier one, whose stores then keep their scans."""
    if path.exists():
        earlier = load_model(path)
        replaces = {*earlier.card.get("replaces", ()), earlier.format1_checksum}
        model = model.with_card(replaces=sorted(replaces - {model.format1_checksum}))
    model.save(path)
