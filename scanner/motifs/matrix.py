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
_SITES_BEHIND_FREQUENCIES = 100
_LAYOUTS = {
    r"^MEME version": "minimal",
    r"^P[O0]\s": "transfac",
    r"\[": "jaspar",
    "": "pfm-four-rows",
}


def log_odds(counts: Matrix) -> Matrix:
    """Return bits against a uniform background."""
    counts = counts + PSEUDOCOUNT
    return np.log2(4 * counts / counts.sum(axis=1, keepdims=True))


def counts_of(motif: Any) -> Matrix:
    """Return the counts of one of Biopython's motifs."""
    return np.array([motif.counts[base] for base in "ACGT"], float).T


def read_matrices(source: PathLike) -> dict[str, Matrix]:
    """Return by name the log-odds of a JASPAR, MEME or TRANSFAC file, or of four plain rows."""
    from Bio import motifs

    path = input_file(source, "matrix")
    with read_text(path) as file:
        text = file.read(MAX_FILE_LENGTH).strip() + "\n"
        if file.read(1):
            raise ScanError(f"{path} is over the limit of 16 MB for a matrix file")
    layout = next(name for mark, name in _LAYOUTS.items() if re.search(mark, text, re.MULTILINE))
    fault = f"{path} holds no matrix that can be read; give a JASPAR, MEME or TRANSFAC file"
    try:
        parsed = motifs.parse(io.StringIO(text), layout, strict=False)
        found = [(motif.name, counts_of(motif)) for motif in parsed]
    except Exception as error:  # Biopython's parsers raise many kinds, plain Exception among them
        raise ScanError(f"{fault} ({error})") from error
    if not found or not all(len(counts) and (counts >= 0).all() for _, counts in found):
        raise ScanError(fault)
    matrices: dict[str, Matrix] = {}
    for number, (name, counts) in enumerate(found, 1):
        if np.allclose(
            counts.sum(axis=1), 1, atol=0.02
        ):  # frequencies, which a pseudocount would swamp
            counts = counts * _SITES_BEHIND_FREQUENCIES
        matrices[name if name and name not in matrices else f"{name or path.stem}_{number}"] = (
            log_odds(counts)
        )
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
