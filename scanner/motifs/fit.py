"""`fit_motif`: from binding data to an energy matrix, as a model that scans or in MEME format."""

import logging
import re
from pathlib import Path

import numpy as np

from scanner.core.errors import ScanError, UsageError, require_choice
from scanner.core.paths import PathLike, input_file, write_together
from scanner.formats.matrix_files import PSEUDOCOUNT, Matrix, MemeMotif, meme_text
from scanner.formats.text import readable
from scanner.models.networks.matrix import matrix_model
from scanner.motifs.energies import FittedMotif, frequencies, site_energies
from scanner.motifs.measurements import Measurements, read_measurements
from scanner.motifs.outputs import consensus, logos, output_paths
from scanner.motifs.windows import MAX_WIDTH, MIN_WIDTH

logger = logging.getLogger(__name__)

# The options that only some methods take.
METHODS = {
    "logodds": ("column",),
    "regression": ("column", "values", "dinucleotide"),
    "qp": (),
    "beeml": ("column", "input_column", "library", "width"),
}
VALUES = ("affinity", "kd", "log-affinity", "energy")
_COUNTS = r"(?<![a-z])(counts?|reads|occurrences|freq|frequency)(?![a-z])"
_DISSOCIATION = r"(?<![a-z])(k_?[di]|[ie]c_?50|dissociation)(?![a-z])"
_TRANSFORMED = r"energy|(?<![a-z])(ln|log|pk_?[da]|(d|δ|∆|delta.?)+g(?![a-z]))"


def fit_motif(
    data: PathLike,
    *,
    method: str,
    out: PathLike | None = None,
    name: str | None = None,
    column: str | int | None = None,
    values: str | None = None,
    dinucleotide: bool = False,
    input_column: str | int | None = None,
    library: str | None = None,
    width: int | None = None,
    gc: float = 0.5,
    force: bool = False,
) -> FittedMotif:
    """Fit aligned sites ("logodds", "qp"), affinities ("regression") or SELEX counts ("beeml").

    `out` is X.safetensors or X.meme; X.energies.tsv and X.svg are written beside it.
    """
    require_choice("--method", method, METHODS)
    require_choice("--values", values or VALUES[0], VALUES)
    require_choice("--library", library or "random", ("random", "listed"))
    options = {"column": column, "values": values, "dinucleotide": dinucleotide or None}
    options |= {"input_column": input_column, "library": library, "width": width}
    for option, value in options.items():
        if value is not None and option not in METHODS[method]:
            raise UsageError(f"--{option.replace('_', '-')} has no meaning for --method {method}")
    if not 0.05 <= gc <= 0.95:
        raise UsageError(f"--gc must be a share from 0.05 to 0.95, not {gc}")
    endings = (".safetensors",) if dinucleotide else (".safetensors", ".meme")
    paths = output_paths(out, endings, ".energies.tsv", force, [data])

    table = read_measurements(input_file(data, "data"))
    length = table.words.shape[1]
    if width is not None and not MIN_WIDTH <= width <= min(length, MAX_WIDTH):
        raise UsageError(f"--width must be from {MIN_WIDTH} to {min(length, MAX_WIDTH)}")
    if not MIN_WIDTH <= (width or length) <= MAX_WIDTH:
        raise ScanError(
            f"{table.path} has sites of {length} bp, but the limits are {MIN_WIDTH} and {MAX_WIDTH}"
        )
    background = np.array([1 - gc, gc, gc, 1 - gc]) / 2
    if method == "regression":
        motif = _from_affinities(table, column, values, dinucleotide)
    elif method == "beeml":
        from scanner.motifs.selex import from_counts

        motif = from_counts(table, column, input_column, library, width, background)
    else:
        motif = _from_sites(table, method, column, background)
    if paths:
        shares = frequencies(motif.energies, background)
        if method == "logodds":  # a MEME file's reader adds the pseudocount
            shares = (shares * (motif.sites + PSEUDOCOUNT) - PSEUDOCOUNT * background).clip(0)
        contents = _contents(motif, shares, paths[0], name or readable(paths[0].stem), background)
        write_together(zip(paths, contents, strict=True))
    return motif


def _from_sites(
    table: Measurements, method: str, column: str | int | None, background: Matrix
) -> FittedMotif:
    if column is None and (numeric := table.numeric_columns()):
        counting = [i + 1 for i in numeric if re.search(_COUNTS, table.title(i).lower())]
        if len(counting) > 1:
            cure = "choose with --column" if method == "logodds" else "keep one that counts sites"
            raise ScanError(f"{table.path}: {table.choices()}; {cure}")
        if counting:
            (column,) = counting
        else:
            logger.warning(f"{table.path}: each row counts as one site, whatever its numbers")
    weights = np.ones(len(table.words)) if column is None else table.counts(table.column(column))
    words, weights = table.complete(weights)
    if method == "qp":
        from scanner.motifs.qp import qp

        return qp(words[weights > 0], background)
    return FittedMotif(site_energies(words, weights, background), round(weights.sum()))


def _from_affinities(
    table: Measurements, wanted: str | int | None, values: str | None, dinucleotide: bool
) -> FittedMotif:
    from scanner.motifs.regression import regression

    column = table.column(wanted)
    # Spaces may have cut a title apart.
    title = (
        table.title(column) if len(table.header) == len(table.rows[0]) else " ".join(table.header)
    )
    if values is None:
        # Neither the base of a logarithm nor the unit of an energy can be guessed.
        if re.search(_TRANSFORMED, title.lower()):
            raise ScanError(
                f"{table.path}: is {title[:30]!r} a natural logarithm of affinity, or an energy in "
                "kT? Say which with --values"
            )
        values = "kd" if re.search(_DISSOCIATION, title.lower()) else "affinity"
        logger.info(f"taking {'lower' if values == 'kd' else 'higher'} values as tighter binding")
    numbers = table.numbers(column)
    if values in ("affinity", "kd"):
        fault = "has no logarithm; leave the cell empty, or see --values"
        table.refuse(numbers <= 0, column, fault)
        numbers = np.log(numbers)
    words, numbers = table.complete(-numbers if values in ("kd", "energy") else numbers)
    if not np.ptp(numbers):
        raise ScanError(f"{table.path}: all values are equal, so they say nothing of any base")
    return regression(words, numbers, dinucleotide)


def _contents(
    motif: FittedMotif, shares: Matrix, out: Path, name: str, background: Matrix
) -> tuple[str | bytes, str, str]:
    if out.suffix.lower() == ".meme":
        entry = MemeMotif(name, shares, motif.sites, alternate_name=consensus(shares))
        matrix: str | bytes = meme_text([entry], list(background))
    else:
        matrix = matrix_model(name, -motif.energies, mu=motif.mu, background=background).to_bytes()
    titles = "ACGT" if motif.energies.shape[1] == 4 else [a + b for a in "ACGT" for b in "ACGT"]
    rows = [["position", *titles]] + [
        [str(position), *(f"{energy:.4f}" for energy in row)]
        for position, row in enumerate(motif.energies, 1)
    ]
    return matrix, "".join("\t".join(row) + "\n" for row in rows), logos({name: shares})
