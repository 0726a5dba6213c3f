"""The counts in a JASPAR, MEME or TRANSFAC file, or in plain tables."""

import io
import re
from typing import NamedTuple

import numpy as np

from scanner.errors import ScanError
from scanner.files import PathLike, input_file
from scanner.motifs.matrix import Matrix, counts_of
from scanner.text import read_text, readable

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
