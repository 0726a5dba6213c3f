"""Matrices of counts: their log-odds, reading them from any layout, and writing MEME's."""

import itertools
import logging
import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike, NDArray

from scanner.core.errors import ScanError
from scanner.core.paths import PathLike, input_file, safe_name
from scanner.formats.matrix_cells import CutShortError, UnusableError, block_counts, decimal_mark
from scanner.formats.matrix_layouts import layout_of
from scanner.formats.text import BinaryFileError, read_text, readable

logger = logging.getLogger(__name__)

Matrix = NDArray[np.float64]  # width × ACGT

PSEUDOCOUNT = 1.0  # at each position, shared among the bases as the background is
UNIFORM = (0.25, 0.25, 0.25, 0.25)


def _frequencies(counts: Matrix, background: NDArray[np.float64], pseudocount: float) -> Matrix:
    shares = background if counts.shape[1] == 4 else np.outer(background, background).ravel()
    counts = counts + pseudocount * shares
    return counts / counts.sum(axis=1, keepdims=True)


def log_odds(
    counts: Matrix, background: ArrayLike = UNIFORM, pseudocount: float = PSEUDOCOUNT
) -> Matrix:
    """Return bits against the background. Counts of pairs give those of a Markov chain."""
    shares = np.asarray(background, np.float64)
    frequencies = _frequencies(counts, shares, pseudocount)
    if counts.shape[1] == 4:
        return np.log2(frequencies / shares)
    pairs = frequencies.reshape(-1, 4, 4)
    first = pairs.sum(axis=2, keepdims=True)
    first[0, :, 0] = shares  # each later pair's first base has been scored already
    return np.log2(pairs / first / shares).reshape(-1, 16)


def information_content(
    counts: Matrix, background: ArrayLike = UNIFORM, pseudocount: float = PSEUDOCOUNT
) -> float:
    """Return a site's mean log-odds in bits: the motif's relative entropy to the background."""
    frequencies = _frequencies(counts, np.asarray(background, np.float64), pseudocount)
    return float((frequencies * log_odds(counts, background, pseudocount)).sum())


MAX_FILE_LENGTH = 2**24
MAX_LINES = 1_000_000
MAX_LINE_LENGTH = 100_000
MAX_MATRICES = 50_000
_NOTICES = 5
_HOMER_TITLE = re.compile(r">([ACGTRYSWKMBDHVN]{4,}+)\s++([^\t]+?)\s++-?\d++(\.\d++)?(\s|$)")
_ENCODE_NAME = re.compile(r"_(known|disc)\d+$")


class Counts(NamedTuple):
    id: str  # such as MA0139.1
    factor: str  # such as CTCF; may be empty
    table: Matrix  # or (width − 1) × 16, of neighbouring pairs. Empty if there is a fault
    aliases: tuple[str, ...] = ()  # other words of its title that may name the factor
    fault: str = ""  # why it cannot be used, as a whole sentence

    @property
    def name(self) -> str:
        """Join factor and identifier: the first is not unique, and a network may have it."""
        return f"{self.factor}_{self.id}" if self.factor else self.id


def _named(title: str) -> tuple[str, str, tuple[str, ...]]:
    """Return a title's identifier, factor and aliases."""
    if homer := _HOMER_TITLE.match(title := title[:300]):
        name, _, guess = homer[2].partition(",BestGuess:")
        if re.fullmatch(rf"\d+-{homer[1]}", name):  # found anew, so its factor is at most a guess
            return name, "", (homer[1], guess)
        return homer[1], re.split(r"[(/\s]", name)[0], (name,)
    words = title.lstrip(">").replace('"', " ").replace(";", " ").split()
    identifier, factor, *_ = *(words[0].split(",") if len(words) == 1 else words), "", ""
    factor = factor.removeprefix(f"{identifier}.")  # as in JASPAR's MEME files
    if factor == identifier or _ENCODE_NAME.search(identifier) or "#" in factor:
        return identifier, "", (factor,)  # ENCODE's second word is the experiment
    return identifier, factor, ()


def _text(path: Path) -> str:
    try:
        with read_text(path) as file:
            text = file.read(MAX_FILE_LENGTH + 1)
    except BinaryFileError as error:
        if error.start[8:10] == b'{"':
            raise ScanError(f"{path} looks like a model file; give it with --model") from error
        raise
    if len(text) > MAX_FILE_LENGTH or text.count("\n") > MAX_LINES:
        raise ScanError(
            f"{path} is over the limit of 16 MB or {MAX_LINES:,} lines for a matrix file; "
            "give a part of it"
        )
    if text.lstrip().startswith("<"):  # XML needs the commas that end its lines
        return text.lstrip()
    # A spreadsheet pads its lines with empty cells, and may quote a title.
    lines = (line.strip().strip(",; \t") for line in text.split("\n"))
    lines = (it.replace('"', "") if re.match(r'"(>|#|"|[^"]*+"$)', it) else it for it in lines)
    return "".join(f"{line if line.strip(',;') else ''}\n" for line in lines)


def read_matrices(source: PathLike) -> list[Counts]:
    """Return a file's matrices, usable or not. One without a title is named after the file."""
    path = input_file(source, "matrix")
    text, nothing = _text(path), f"{path} holds no matrix that can be read"
    if (layout := layout_of(text)) is None:
        raise ScanError(f"{nothing}; give counts or frequencies, as in a JASPAR or MEME file")
    if layout.read is None:
        raise ScanError(f"{nothing}: it looks like {layout.name}; {layout.cure}")
    if not text.startswith("<") and max(map(len, text.split("\n"))) > MAX_LINE_LENGTH:
        raise ScanError(f"{nothing}: a line is over the limit of {MAX_LINE_LENGTH:,} characters")
    try:
        blocks = list(itertools.islice(layout.read(text), MAX_MATRICES + 1))
    except UnusableError as error:
        raise ScanError(f"{nothing}: it looks like {layout.name}, but {error}") from error
    if not blocks:
        raise ScanError(f"{nothing}: it looks like {layout.name}, but has no motifs")
    if len(blocks) > MAX_MATRICES:
        raise ScanError(f"{path} is over the limit of {MAX_MATRICES:,} matrices; give a part of it")

    mark, directions = decimal_mark(blocks), {block.by_position() for block in blocks} - {None}
    by_position = directions.pop() if len(directions) == 1 else None
    found = []
    for block in blocks:
        identifier, factor, aliases = _named(block.title)
        identifier = identifier or readable(path.name).partition(".")[0] or "motif"
        counts = Counts(identifier, factor, np.empty((0, 4)), aliases + block.aliases)
        usual = (
            False if re.match(r"MA\d{4}", identifier) else None
        )  # JASPAR has a row for each base
        usual = True if _HOMER_TITLE.match(block.title[:300]) else usual
        try:
            found.append(counts._replace(table=block_counts(block, mark, by_position, usual)))
        except UnusableError as error:
            fault = f"{counts.name[:60]} {error}"
            if isinstance(error, CutShortError) and block is blocks[-1]:
                raise ScanError(
                    f"{path} looks like {layout.name} that is cut short: {fault}; copy it again"
                ) from error
            found.append(counts._replace(fault=f"{path}: {fault}"))
    return found


def report_faults(faults: Sequence[str], usable: int) -> None:
    """Name the matrices that are left out, or stop if none is left."""
    if faults and not usable:
        raise ScanError(faults[0])
    for fault in faults[:_NOTICES]:
        logger.warning(f"left out a matrix. {fault}")
    if len(faults) > _NOTICES:
        logger.warning(f"left out {len(faults) - _NOTICES:,} more matrices that cannot be used")


def read_counts(source: PathLike) -> list[Counts]:
    """Return a file's usable matrices, with a notice of the others."""
    found = read_matrices(source)
    usable = [it for it in found if not it.fault]
    report_faults([it.fault for it in found if it.fault], len(usable))
    return usable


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
