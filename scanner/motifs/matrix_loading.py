"""`load_motifs`: from files of matrices, or JASPAR's names, to models that scan."""

import difflib
import functools
import logging
import math
import re
import tomllib
from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from pathlib import Path
from typing import NamedTuple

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
    read_matrices,
    report_faults,
)
from scanner.models.catalog import Factors, factor_names
from scanner.models.families import factor_key, find_factor
from scanner.models.model import Model
from scanner.models.weight_matrix import matrix_model
from scanner.motifs.jaspar import RELEASE, TAXA, core_matrices, newest_matrices

logger = logging.getLogger(__name__)

Background = float | str | Sequence[float] | None
Names = Callable[[Counts], list[str]]
Key = Callable[[str], str]

MAX_MOTIFS = 10_000
_FACTOR_FIRST = re.compile(r"(?:[A-Z]\$|\()?((?:(?!-primary|-secondary)[^\s_./()]|\.\d)++)")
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


@functools.cache
def _genes_of_proteins() -> dict[re.Pattern[str], str]:
    names = tomllib.loads((Path(__file__).with_name("data") / "uniprot_names.toml").read_text())
    return {re.compile(protein): gene for protein, gene in names.items()}


def _own_names(counts: Counts) -> list[str]:
    return [counts.id, counts.factor, counts.name, counts.id.rpartition(".")[0]]


def _factors_within(counts: Counts) -> list[str]:
    """Find the factor in CTCF_HUMAN.H11MO.0.A, CTCF_known1, V$CTCF_01, CTCF(Zf)/… and the like."""
    words = [counts.id, counts.factor, *counts.aliases]
    heads = [_FACTOR_FIRST.match(word) for word in words]
    factors = [head[1] for head in heads if head]
    for protein, gene in _genes_of_proteins().items():
        factors += [it.expand(gene) for name in factors if (it := protein.fullmatch(name.upper()))]
    return [*counts.aliases, *factors]


def _partners(counts: Counts) -> list[str]:
    return [partner for name in _factors_within(counts) for partner in re.split("[:+]", name)]


class Identity(NamedTuple):
    factor: str
    family: str


def identity_of(model: Model) -> Identity:
    """Tell by its name which factor a matrix or a network is for.

    A cofactor, an unknown factor, or a pair from two families is a family of its own.
    """
    name = model.card.get("factor") or model.name
    names = _partners(Counts(model.card.get("motif_id", ""), name, np.empty(0)))
    found = [whole] if (whole := find_factor(name)) else map(find_factor, names)
    known = {it.name: it.family for it in found if it}
    families = set(known.values())
    factor = next(iter(known)) if len(known) == 1 and ":" not in name else name
    shared = families.pop() if len(families) == 1 else None
    return Identity(factor, model.card.get("family") or shared or factor)


def _finder(found: list[Counts]) -> Callable[[str], list[Counts]]:
    """Return a function from a name to its matrices, by the strictest rule that finds any."""

    @functools.cache
    def index(names: Names, key: Key) -> dict[str, list[Counts]]:
        matrices = defaultdict(list)
        for counts in found:
            for spelling in set(map(key, names(counts))) - {""}:
                matrices[spelling].append(counts)
        return matrices

    # Exactly first: MA0139.1 and MA013.91 have one key, and so have Myc and c-Myc.
    rules: list[tuple[Names, Key]] = [(_own_names, str.casefold)]
    rules += [(names, factor_key) for names in (_own_names, _factors_within, _partners)]
    return lambda name: next(
        (hits for names, key in rules if (hits := index(names, key).get(key(name)))), []
    )


def _unknown(name: str, found: list[Counts], source: str) -> ScanError:
    known = {word.upper(): word for it in found for word in (it.id, *_factors_within(it))}
    near = [known[word] for word in difflib.get_close_matches(name.upper(), known)]
    hint = f"did you mean {' or '.join(near)}?" if near else f"the first is {found[0].name[:60]}"
    return ScanError(f"no motif in {source} is named {name!r}; {hint}")


def _from_jaspar(name: str) -> list[Counts]:
    """Return a taxon's matrices, or the one that an identifier or a factor stands for."""
    if name.lower() in TAXA:
        return [Counts(it.id, it.name, it.counts) for it in newest_matrices(name.lower())]
    is_versioned = re.fullmatch(r"(?i)MA\d+\.\d+", name)
    entries = core_matrices(None) if is_versioned else newest_matrices(None)
    taxa, found = {it.id: it.taxon for it in entries}, [Counts(*it[:3]) for it in entries]
    # A vertebrate's composite comes before the matrix of an insect's namesake.
    matches = _finder([it for it in found if taxa[it.id] == "vertebrates"])(name)
    matches += [it for it in _finder(found)(name) if taxa[it.id] != "vertebrates"]
    if not matches:
        raise _unknown(name, found, RELEASE)
    if len(matches) > 1:
        taken, *rest = (f"{it.id} ({taxa[it.id]})" for it in matches)
        logger.warning(f"jaspar:{name} is {taken}; for {' or '.join(rest)}, give the identifier")
    return matches[:1]


def _read(source: PathLike) -> list[Counts]:
    named = isinstance(source, str) and _JASPAR_NAMES.fullmatch(source)
    if not named or Path(source).is_file():
        return read_matrices(source)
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
    collections = [_read(file) for file in listed(source)]
    found = [counts for collection in collections for counts in collection]
    if wanted := factor_names(names):
        finders = list(map(_finder, collections))  # each spells a factor in its own way
        chosen = {name: [counts for find in finders for counts in find(name)] for name in wanted}
        if missing := [name for name in wanted if not chosen[name]]:
            raise _unknown(missing[0], found, files)
        found = [counts for name in wanted for counts in chosen[name]]
    if len(found) > MAX_MOTIFS:
        raise ScanError(f"{files}: over {MAX_MOTIFS:,} motifs, the limit; pick with --motif-name")

    distinct: dict[str, set[tuple[int, bytes]]] = {}
    models, faults = [], [counts.fault for counts in found if counts.fault]
    for counts in (it for it in found if not it.fault):
        namesakes = distinct.setdefault(safe_name(name := counts.name[:90]).casefold(), set())
        if (table := (len(counts.table), counts.table.tobytes())) in namesakes:
            continue
        namesakes.add(table)
        try:
            model = matrix_model(
                name if len(namesakes) == 1 else f"{name}_{len(namesakes)}",
                math.log(2) * log_odds(counts.table, shares, pseudocount),
                mu=mu,
                background=shares,
                motif_id=counts.id,
                factor=counts.factor,
                information=round(information_content(counts.table, shares, pseudocount), 3),
            )
        except ScanError as error:
            faults.append(str(error))
        else:
            models.append(model)
    report_faults(faults, len(models))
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
