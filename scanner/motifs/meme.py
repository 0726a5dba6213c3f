"""Writing motifs in MEME's minimal format."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass

from scanner.files import safe_name
from scanner.motifs.matrix import Matrix


@dataclass(frozen=True, eq=False)
class MemeMotif:
    name: str
    probabilities: Matrix  # width × ACGT; counts will do
    sites: int = 20  # MEME's own default
    e_value: float = 0
    alternate_name: str = ""


def meme_text(motifs: Iterable[MemeMotif], background: Sequence[float] = (0.25,) * 4) -> str:
    """Return a whole file. The format's optional fields are all there, since readers want them."""
    shares = " ".join(f"{base} {share:.4f}" for base, share in zip("ACGT", background, strict=True))
    parts = ["MEME version 4", "ALPHABET= ACGT", "strands: + -"]
    parts += [f"Background letter frequencies\n{shares}", *map(_motif_text, motifs)]
    return "\n\n".join(parts) + "\n\n"


def _motif_text(motif: MemeMotif) -> str:
    rows = motif.probabilities / motif.probabilities.sum(axis=1, keepdims=True)
    return "\n".join(
        [
            f"MOTIF {safe_name(motif.name)} {safe_name(motif.alternate_name)}".rstrip(),
            f"letter-probability matrix: alength= 4 w= {len(rows)} "
            f"nsites= {motif.sites} E= {motif.e_value:.3g}",
            *(" " + "  ".join(f"{share:.6f}" for share in row) for row in rows),
        ]
    )
