"""Reading weight matrices and scoring with them."""

import io
import re
from typing import Any

import numpy as np
from numpy.typing import NDArray

from scanner.bases import Codes
from scanner.compiled import kernel
from scanner.errors import ScanError
from scanner.files import PathLike, input_file
from scanner.text import read_text

Matrix = NDArray[np.float64]  # width × ACGT

PSEUDOCOUNT = 0.25
MAX_FILE_LENGTH = 2**24
_SITES_BEHIND_FREQUENCIES = 100  # or the pseudocount would swamp them
_MEME_MOTIF = re.compile(
    r"^MOTIF\s+(\S+)(?s:.*?)^letter-probability matrix:(.*)\n((?:[ \t]*[\d.].*\n)+)", re.MULTILINE
)

Named = list[tuple[str | None, Matrix]]


def log_odds(counts: Matrix) -> Matrix:
    """Return bits against a uniform background."""
    counts = counts + PSEUDOCOUNT
    return np.log2(4 * counts / counts.sum(axis=1, keepdims=True))


def counts_of(motif: Any) -> Matrix:
    """Return the counts of one of Biopython's motifs."""
    return np.array([motif.counts[base] for base in "ACGT"], float).T


def _read_meme(text: str) -> Named:
    """Biopython would round the frequencies to whole counts, and wants optional lines."""
    found: Named = []
    for name, header, rows in _MEME_MOTIF.findall(text):
        sites = re.search(r"nsites=\s*([\d.]+)", header)
        # Converters write nsites=1 for a matrix of unknown depth.
        depth = float(sites[1]) if sites and float(sites[1]) > 1 else 1
        found.append((name, depth * np.loadtxt(rows.splitlines(), ndmin=2)))
    return found


def _read_plain(text: str) -> Named:
    """Read bare numbers, with a row for each base or for each position."""
    found: Named = []
    for name, rows in re.findall(r"(?:^>\s*(\S*).*\n)?((?:^[^>].*\n)+)", text, re.MULTILINE):
        counts = np.loadtxt(re.sub(r"(?m)^[ACGT]\s*[:|]?", "", rows).splitlines(), ndmin=2)
        if counts.shape == (4, 4) and np.ptp(counts.sum(axis=0)) == np.ptp(counts.sum(axis=1)):
            raise ValueError("in a bare 4 × 4 table, rows could be bases or positions")
        # Each position holds about the same number of sites.
        by_base = counts.shape[1] != 4 or (
            len(counts) == 4 and np.ptp(counts.sum(axis=0)) < np.ptp(counts.sum(axis=1))
        )
        found.append((name, counts.T if by_base else counts))
    return found


def _read_counts(text: str) -> Named:
    from Bio import motifs

    if re.search(r"(?m)^MEME version", text):
        return _read_meme(text)
    for mark, layout in ((r"(?m)^P[O0]\s", "transfac"), (r"\[", "jaspar")):
        if re.search(mark, text):
            parsed = motifs.parse(io.StringIO(text), layout, strict=False)
            return [(motif.name, counts_of(motif)) for motif in parsed]
    return _read_plain(text)


def read_matrices(source: PathLike) -> dict[str, Matrix]:
    """Return by name the log-odds of a JASPAR, MEME or TRANSFAC file, or of plain counts."""
    path = input_file(source, "matrix")
    with read_text(path) as file:
        text = "".join(
            f"{line.strip()}\n" for line in file.read(MAX_FILE_LENGTH).splitlines() if line.strip()
        )
        if file.read(1):
            raise ScanError(f"{path} is over the limit of 16 MB for a matrix file")
    fault = f"{path} holds no matrix that can be read; give a JASPAR, MEME or TRANSFAC file"
    try:
        found = _read_counts(text)
    except Exception as error:  # Biopython's parsers raise many kinds, plain Exception among them
        raise ScanError(f"{fault} ({error})") from error
    if not found or not all(c.size and c.shape[1] == 4 and (c >= 0).all() for _, c in found):
        raise ScanError(fault)
    matrices: dict[str, Matrix] = {}
    for number, (name, counts) in enumerate(found, 1):
        are_frequencies = np.allclose(counts.sum(axis=1), 1, atol=0.02)
        key = name if name and name not in matrices else f"{name or path.stem}_{number}"
        matrices[key] = log_odds(counts * (_SITES_BEHIND_FREQUENCIES if are_frequencies else 1))
    return matrices


@kernel
def _score(codes: Codes, table: NDArray[np.float32]) -> NDArray[np.float32]:
    scores = np.zeros(max(len(codes) - len(table) + 1, 0), np.float32)
    for start in range(0, len(scores), 4096):
        block = scores[start : start + 4096]
        for column, (a, c, g, t) in enumerate(table):
            bases = codes[start + column :]
            for i in range(len(block)):  # selects, which vectorise where a lookup does not
                code = bases[i]
                bits = (a if code == 0 else c) if code < 2 else (g if code == 2 else t)
                block[i] += bits if code < 4 else np.float32(np.nan)
    return scores


def match_scores(codes: Codes, matrix: Matrix) -> NDArray[np.float32]:
    """Score the forward match that begins at each base of a flat array; NaN where it holds an N."""
    return _score(np.require(codes, requirements=["C", "W"]), matrix.astype(np.float32, order="C"))


def centred_scores(codes: Codes, matrix: Matrix) -> NDArray[np.float32]:
    """Score the better strand of the match centred on each base."""
    best = np.maximum(match_scores(codes, matrix), match_scores(codes, matrix[::-1, ::-1]))
    scores = np.full(len(codes), np.nan, np.float32)
    scores[len(matrix) // 2 :][: len(best)] = best
    return scores
