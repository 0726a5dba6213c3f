"""Matrices of counts, and the files that hold them."""

import io
import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike, NDArray

from scanner.core.errors import ScanError
from scanner.core.paths import PathLike, input_file, safe_name
from scanner.formats.text import read_text, readable

Matrix = NDArray[np.float64]  # width × ACGT

PSEUDOCOUNT = 1.0  # at each position, shared among the bases as the background is
UNIFORM = (0.25, 0.25, 0.25, 0.25)


def counts_of(motif: Any) -> Matrix:
    """Return the counts of one of Biopython's motifs."""
    return np.array([motif.counts[base] for base in "ACGT"], float).T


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
_SITES_BEHIND_FREQUENCIES = 100  # or the pseudocount would swamp them
_LABEL = re.compile(r"\b[ACGT]{1,2}\b", re.IGNORECASE)
_COMMENT = re.compile(r"#(?!N/A|[A-Z/0]+[!?])")  # but no spreadsheet's error, which is a lost count
_MEME_MATRIX = re.compile(r"(?m)^letter-probability matrix:(.*)\n((?:[\d.].*\n)+)")


class Counts(NamedTuple):
    id: str  # such as MA0139.1
    factor: str  # such as CTCF; may be empty
    table: Matrix  # or (width − 1) × 16, of neighbouring pairs


def _entry(title: str, table: Matrix) -> Counts:
    identifier, factor, *_ = *title.split(), "", ""
    factor = factor.removeprefix(f"{identifier}.")  # as in JASPAR's MEME files
    return Counts(identifier, factor if factor != identifier else "", table)


def _read_meme(text: str) -> list[Counts]:
    """Biopython rounds to whole counts, needs optional lines, and takes a matrix cut short."""
    found = []
    for title, body in re.findall(r"(?m)^MOTIF\b(.*)\n((?:(?!MOTIF\b).*\n)*)", text):
        # MEME's own report goes on with the motif's width and sites.
        title = re.sub(r"\bwidth\s*=.*", "", title).strip()
        if not (matrix := _MEME_MATRIX.search(body)):
            raise ValueError(f"the motif {title[:40]!r} has no letter-probability matrix")
        table = np.loadtxt(matrix[2].splitlines(), ndmin=2)
        stated = dict(re.findall(r"(w|nsites)\s*=\s*([\d.]+)", matrix[1]))
        if table.shape != (float(stated.get("w", len(table))), 4):
            raise ValueError(f"the motif {title[:40]!r} is cut short, or is not of DNA")
        # Converters write nsites=1 for a matrix of unknown depth.
        found.append(_entry(title, max(float(stated.get("nsites", 1)), 1) * table))
    return found


def _by_position(table: Matrix) -> Matrix:
    """Turn a table so that its rows are positions, each of which holds about as many sites."""
    ways = [way for way in (table, table.T) if way.shape[1] in (4, 16)]
    if len(ways) < 2:
        return ways[0] if ways else table
    spreads = [round(np.ptp(way.sum(axis=1)) * len(way) / (table.sum() or 1), 3) for way in ways]
    if spreads[0] != spreads[1]:
        return ways[int(np.argmin(spreads))]
    if ways[0].shape == ways[1].shape:
        raise ValueError("in a bare square table, rows could be bases or positions")
    return max(ways, key=len)


def _read_plain(text: str) -> list[Counts]:
    """Read numbers, with a row for each base or for each position, under optional titles.

    Biopython reads no pairs, and passes over a row that lacks a number.
    """
    found = []
    for title, rows in re.findall(r"(?m)(?:^>(.*)\n)?((?:^[^>].*\n)+)", text):
        rows = re.sub(r"[,;:|\"]|(?i:\bpos(ition)?\b)", " ", rows)
        if not (numbers := _LABEL.sub("", rows).strip()):
            raise ValueError("it has no numbers")
        table = np.loadtxt(numbers.splitlines(), ndmin=2, comments=None)
        if labels := _LABEL.findall(rows.upper()):
            table = table if _LABEL.sub("", rows.partition("\n")[0]).split() else table.T
            if len(table) == len(labels) + 1 and (np.diff(table[0]) == 1).all():
                table = table[1:]  # the positions' numbers
            if not len(table) == len(set(labels)) == len(labels):
                raise ValueError("each base needs one row or column")
            table = table[np.argsort(labels)].T
        found.append(_entry(title, table if labels else _by_position(table)))
    return found


def _read_jaspar(text: str) -> list[Counts]:
    from Bio import motifs

    parsed = motifs.parse(io.StringIO(text), "jaspar")
    # Biopython passes over a last motif that lacks rows, and takes the rows as A, C, G, T.
    if "".join(re.findall(r"(?m)^([A-Z]?)\s*\[.*\]$", text)) not in ("ACGT" * len(parsed), ""):
        raise ValueError("each motif needs whole rows for A, C, G and T, in that order")
    return [_entry(f"{it.matrix_id or ''} {it.name or ''}", counts_of(it)) for it in parsed]


def _read_transfac(text: str) -> list[Counts]:
    from Bio import motifs

    if not text.endswith(("//\n", "XX\n")):
        raise ValueError("it is cut short: a TRANSFAC matrix ends with //")
    parsed = motifs.parse(io.StringIO(text), "transfac", strict=False)
    titles = (" ".join(filter(None, (it.get("AC"), it.get("ID"), it.get("NA")))) for it in parsed)
    return [_entry(title, counts_of(it)) for title, it in zip(titles, parsed, strict=True)]


def _parse(text: str) -> list[Counts]:
    if re.search(r"(?m)^MEME version", text):
        return _read_meme(text)
    if re.search(r"(?m)^P[O0]\s", text):
        return _read_transfac(text)
    return _read_jaspar(text) if re.search(r"(?m)^[^>].*\[|^\[", text) else _read_plain(text)


def read_counts(source: PathLike) -> list[Counts]:
    """Return a file's matrices. One without a title is named after the file."""
    path = input_file(source, "matrix")
    with read_text(path) as file:
        lines = map(str.strip, file.read(MAX_FILE_LENGTH).splitlines())
        text = "".join(f"{line}\n" for line in lines if line and not _COMMENT.match(line))
        if file.read(1):
            raise ScanError(f"{path} is over the limit of 16 MB for a matrix file")
    fault = f"{path} holds no matrix that can be read; give a JASPAR, MEME or TRANSFAC file"
    if "\0" in text:
        raise ScanError(f"{fault} as UTF-8 text, or a model file with --model")
    try:
        found = _parse(text)
    except Exception as error:  # Biopython's parsers raise many kinds, plain Exception among them
        raise ScanError(f"{fault} ({str(error).splitlines()[0][:150]})") from error
    if not found or not all(it.table.size and it.table.shape[1] in (4, 16) for it in found):
        raise ScanError(fault)
    for identifier, _, table in found:
        if not (np.isfinite(table) & (table >= 0)).all():
            raise ScanError(
                f"{fault} ({identifier[:40] or 'it'} has values that are no counts or frequencies)"
            )
        if np.allclose(table.sum(axis=1), 1, atol=0.02):
            table *= _SITES_BEHIND_FREQUENCIES
    return [
        it._replace(id=it.id or readable(path.name).partition(".")[0] or "motif") for it in found
    ]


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
