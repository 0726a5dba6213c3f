"""`load_motifs`: from files of matrices, or JASPAR's names, to models that scan."""

import difflib
import logging
import math
import re
from collections.abc import Iterable, Sequence
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from scanner.core.errors import ScanError, UsageError
from scanner.core.paths import PathLike, listed, safe_name
from scanner.formats.matrix_files import (
    PSEUDOCOUNT,
    UNIFORM,
    Counts,
    information_content,
    log_odds,
    read_counts,
)
from scanner.models.catalog import Factors, factor_key, factor_names
from scanner.models.model import Model
from scanner.models.weight_matrix import matrix_model
from scanner.motifs.jaspar import RELEASE, TAXA, core_matrices, newest_matrices

logger = logging.getLogger(__name__)

Background = float | str | Sequence[float] | None

MAX_MOTIFS = 10_000
_JASPAR_NAMES = re.compile(r"jaspar:.*|(MA\d{4}(\.\d+)?,?)+", re.IGNORECASE)


def _shares(background: Background) -> NDArray[np.float64]:
    """Read the GC content, or the shares of A, C, G and T."""
    given = background.split(",") if isinstance(background, str) else background
    try:
        shares = np.array(UNIFORM if given is None else given, np.float64).ravel()
    except ValueError:
        shares = np.empty(0)
    if len(shares) == 1:
        shares = np.concatenate([1 - shares, shares, shares, 1 - shares]) / 2
    if len(shares) != 4 or not (shares.min() >= 0.001 and abs(shares.sum() - 1) < 0.02):
        raise UsageError(
            "--background must be the GC content, such as 0.41, or the shares of A, C, G and T, "
            f"such as 0.3,0.2,0.2,0.3, not {background}"
        )
    return shares / shares.sum()


def _name(counts: Counts) -> str:
    """Join the factor and the identifier: the first is not unique, and a network may have it."""
    return f"{counts.factor}_{counts.id}" if counts.factor else counts.id


def _chosen(found: list[Counts], name: str, files: str) -> list[Counts]:
    def spellings(it: Counts) -> tuple[str, ...]:
        return it.id, it.factor, _name(it), it.id.rpartition(".")[0]

    # Exactly first: MA0139.1 and MA013.91 have one key, and so have Myc and c-Myc.
    for key in (str.casefold, factor_key):
        if chosen := [it for it in found if key(name) in map(key, filter(None, spellings(it)))]:
            return chosen
    known = {word.upper(): word for it in found for word in spellings(it)[:2]}
    near = [known[word] for word in difflib.get_close_matches(name.upper(), known)]
    hint = f"did you mean {' or '.join(near)}?" if near else f"the first is {_name(found[0])}"
    raise ScanError(f"no motif in {files} is named {name!r}; {hint}")


def _from_jaspar(name: str) -> list[Counts]:
    """Return a taxon's matrices, or the one that an identifier or a factor stands for."""
    if name.lower() in TAXA:
        return [Counts(it.id, it.name, it.counts) for it in newest_matrices(name.lower())]
    entries = (
        core_matrices(None) if re.fullmatch(r"(?i)MA\d+\.\d+", name) else newest_matrices(None)
    )
    entries = sorted(entries, key=lambda it: it.taxon != "vertebrates")
    first, *others = _chosen([Counts(it.id, it.name, it.counts) for it in entries], name, RELEASE)
    if others:
        taxa = {it.id: it.taxon for it in entries}
        taken, *rest = (f"{it.id} ({taxa[it.id]})" for it in (first, *others))
        logger.warning(f"jaspar:{name} is {taken}; for {' or '.join(rest)}, give the identifier")
    return [first]


def _read(source: PathLike) -> list[Counts]:
    named = isinstance(source, str) and _JASPAR_NAMES.fullmatch(source)
    if not named or Path(source).is_file():
        return read_counts(source)
    if not (names := factor_names(re.sub("(?i)jaspar:", "", named[0]))):
        raise UsageError("jaspar: needs a factor or an identifier after it, as in jaspar:TP53")
    return [counts for name in names for counts in _from_jaspar(name)]


def load_motifs(
    source: PathLike | Iterable[PathLike],
    names: Factors = None,
    *,
    background: Background = None,
    pseudocount: float = PSEUDOCOUNT,
    mu: float | None = None,
) -> list[Model]:
    """Load the matrices of files, or JASPAR's own, for `model=`.

    A source is a file, an identifier (`MA0106.3`, `MA0106`), `jaspar:TP53` or `jaspar:vertebrates`.
    `names` picks some by factor or identifier. `background` is the GC content, or the shares of
    A, C, G and T; it is uniform by default, whatever the file says. `pseudocount` is shared among
    a position's bases. `mu` is in nats; by default a site with a p-value of 1e-5 is half occupied.
    """
    shares, files = _shares(background), ", ".join(map(str, listed(source)))
    if not 0 < pseudocount < math.inf:
        raise UsageError(f"--pseudocount must be above 0, not {pseudocount}")
    found = [counts for file in listed(source) for counts in _read(file)]
    if wanted := factor_names(names):
        found = [counts for name in wanted for counts in _chosen(found, name, files)]
    if len(found) > MAX_MOTIFS:
        raise ScanError(f"{files}: over {MAX_MOTIFS:,} motifs, the limit; pick with --motif-name")

    distinct: dict[str, set[tuple[int, bytes]]] = {}
    models = []
    for counts in found:
        namesakes = distinct.setdefault(safe_name(name := _name(counts)[:90]).casefold(), set())
        if (table := (len(counts.table), counts.table.tobytes())) not in namesakes:
            namesakes.add(table)
            model = matrix_model(
                name if len(namesakes) == 1 else f"{name}_{len(namesakes)}",
                math.log(2) * log_odds(counts.table, shares, pseudocount),
                mu=mu,
                background=shares,
                motif_id=counts.id,
                factor=counts.factor,
                information=round(information_content(counts.table, shares, pseudocount), 3),
            )
            models.append(model)
    return models


def load_motif(
    source: PathLike,
    name: str | None = None,
    *,
    background: Background = None,
    pseudocount: float = PSEUDOCOUNT,
    mu: float | None = None,
) -> Model:
    """Load a file's only matrix, or the one of this name, as `load_motifs` does."""
    model, *others = load_motifs(
        source, name, background=background, pseudocount=pseudocount, mu=mu
    )
    if others:
        raise ScanError(
            f"{source} has {len(others) + 1} such motifs; name one, such as {model.name}"
        )
    return model
