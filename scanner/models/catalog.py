"""Finding a model by its factor's name or its path."""

import difflib
import functools
import itertools
import logging
import re
from collections.abc import Callable, Collection, Iterable, Mapping
from pathlib import Path
from typing import Any, NamedTuple

from scanner.core.errors import ScanError, UsageError, first_few, require_choice
from scanner.core.paths import PathLike, input_file, listed, safe_name
from scanner.models.families import factor_key, family_members, find_factor
from scanner.models.model import Model
from scanner.models.model_files import read_card, read_model

logger = logging.getLogger(__name__)

Factors = PathLike | Iterable[PathLike] | None
ModelFiles = PathLike | Model | Iterable[PathLike | Model] | None

NETWORKS = ("auto", "dssca", "atlas")

_FOLDER = Path(__file__).parent / "data"
ATLAS_FILE = _FOLDER / "atlas.safetensors"
_NOTABLE_GAIN = 1.2
_MAX_LIST_BYTES = 50_000_000
_LIST_ENDINGS = ".txt", ".tsv", ".csv", ".gz"
# Spaces part cells only where nothing else does: MAX's description is "MYC associated factor X".
_CELLS = {it: re.compile(f'(?:^|[\t{it}]) *("[^"]*"|[^\t{it}]*)') for it in "\t,;"}
_CELLS[""] = re.compile(r'"[^"]*"|[^\s,;"]+')


@functools.cache
def _dssca_files() -> dict[str, Path]:
    files = sorted(set(_FOLDER.glob("*.safetensors")) - {ATLAS_FILE})
    return {factor_key(path.stem): path for path in files}


@functools.cache
def atlas_cards() -> dict[str, dict[str, Any]]:
    """Return the card of each of the atlas's factors, by its key, without reading the weights."""
    return {factor_key(card["name"]): card for card in read_card(ATLAS_FILE)["factors"]}


@functools.cache
def _atlas_factors() -> dict[str, Model]:
    return {factor_key(factor.name): factor for factor in read_model(ATLAS_FILE).factors}


def _shipped_keys(network: str) -> list[str]:
    require_choice("--network", network, NETWORKS)
    dssca = _dssca_files() if network != "atlas" else {}
    return sorted({*dssca, *(atlas_cards() if network != "dssca" else ())})


def shipped_models(network: str = "dssca", family: str | None = None) -> list[Model]:
    """Return a model for each factor of a network that comes with the package, by name.

    "auto" gives each factor's D-SSCA, or its output of the atlas if it has none. `family` is a
    family's name, or that of one of its factors.
    """
    keys = _shipped_keys(network)
    if family is not None:
        members = set(map(factor_key, family_members(family)))
        if not (keys := [key for key in keys if key in members]):
            raise ScanError(f"no factor of the family {family} has such a model")
    return [_shipped_model(key, network) for key in keys]


def shipped_average_precisions(name: str) -> dict[str, float | None]:
    """Return a factor's figure with each network."""
    key, files = factor_key(name), _dssca_files()
    cards = {"dssca": key in files and read_card(files[key]), "atlas": atlas_cards().get(key)}
    return {network: average_precision(card or None) for network, card in cards.items()}


def _shipped_model(name: str, network: str) -> Model:
    key, files = factor_key(name), _dssca_files()
    if network != "atlas" and key in files:
        return read_model(files[key])
    if key in atlas_cards() and network != "dssca":
        return _atlas_factors()[key]
    if key in files or key in atlas_cards():
        other = "dssca" if key in files else "atlas"
        raise ScanError(f"{name} has no {network} model; leave out --network, or give it {other}")
    raise ScanError(f"no model for the factor {name!r} comes with tfbs-scan; {_advice(name)}")


def _advice(name: str) -> str:
    """Suggest a spelling only for what is no name of another factor, as SOX21 is beside SOX2."""
    key, letters = factor_key(name), re.compile(r"\d+")
    near = (
        [] if find_factor(name) else difflib.get_close_matches(key, _shipped_keys("auto"), 2, 0.75)
    )
    near = [it for it in near if letters.sub("", it) != letters.sub("", key)]
    otherwise = f"did you mean {' or '.join(near)}? If not, " * bool(near)
    return (
        f"{otherwise}scan with its weight matrix (--motif jaspar:{safe_name(name)}, or a file), or "
        "make a model from its peaks with `tfbs-scan train --start atlas`. "
        "`tfbs-scan models` lists the factors"
    )


def load_model(source: PathLike, network: str = "auto") -> Model:
    """Load a shipped model by its factor's name, or a `.safetensors` or `.pth` file by its path."""
    require_choice("--network", network, NETWORKS)
    if isinstance(source, str):
        is_path = bool(Path(source).suffix) or Path(source).exists()
        if not is_path or factor_key(source) in _shipped_keys("auto"):
            return _shipped_model(source, network)
    return read_model(input_file(source, "model"))


def factor_names(tf: Factors) -> list[str]:
    return [name.strip() for name in ",".join(map(str, listed(tf))).split(",") if name.strip()]


class Named(NamedTuple):
    """What `--tf` asks for."""

    names: list[str]  # one by one
    in_bulk: list[str]  # the keys of those that "all" or a file stands for


def read_tf(
    tf: Factors, available: Callable[[], Collection[str]], every: Callable[[], Collection[str]]
) -> Named:
    """`available` gives the keys that a file may name, and `every` those of "all"."""
    named = Named([], [])
    for item in listed(tf):
        text, path = str(item), Path(item).expanduser()
        is_file = not isinstance(item, str) or "/" in text or (path.exists() and not path.is_dir())
        is_file |= "," not in text and path.suffix.lower() in _LIST_ENDINGS
        if is_file and text.lower() != "all" and factor_key(text) not in available():
            named.in_bulk.extend(_factors_in_file(input_file(item, "factor list"), available()))
            continue
        for name in factor_names(text):
            named.in_bulk.extend(every()) if name.lower() == "all" else named.names.append(name)
    return named


def _factors_in_file(path: Path, available: Collection[str]) -> list[str]:
    """Read a list of names, or the column of a table that holds the most factors."""
    from scanner.formats.text import read_text  # the engines' users need no file library

    with read_text(path) as file:
        if len(text := file.read(_MAX_LIST_BYTES + 1)) > _MAX_LIST_BYTES:
            raise ScanError(f"{path} is over the limit of 50 MB; give its column of genes alone")
    lines = [line for line in text.splitlines() if line.strip() and not line.startswith("#")]
    for separator, cell in _CELLS.items():
        if separator in text:
            names = _column_of_names([*filter(None, map(cell.findall, lines))], available)
            if found := [key for key in names if key in available]:
                break
    else:
        raise ScanError(
            f"{path} names no factor that is here; give genes' symbols, such as CTCF, one to a line"
        )
    if passed := len(names) - len(found):
        logger.warning(
            f"{path} names {len(found):,} of the factors; passing over {passed:,} other names"
        )
    return found


def _column_of_names(rows: list[list[str]], available: Collection[str]) -> list[str]:
    """Return the keys of the column with the most factors, or of all cells if they are a list."""
    cells = [cell for row in rows for cell in row]
    keys = {cell: factor_key(cell) for cell in set(cells)}
    # T is a factor, but far more often a base, a truth value or a statistic.
    telling = {cell for cell, key in keys.items() if key in available and len(key) > 1}
    columns = [*itertools.zip_longest(*rows, fillvalue="")] if len(rows) > 1 else [cells]
    counts = [len(telling.intersection(column)) for column in columns]
    # Only in a list of names, several to a line, are factors spread over the columns.
    is_list = 3 * (sum(counts) - max(counts)) >= sum(counts) > 2
    chosen = cells if is_list else columns[counts.index(max(counts))]
    return [key for key in dict.fromkeys(map(keys.get, chosen)) if key]


class Choice(NamedTuple):
    models: list[Model]  # one for each factor
    in_bulk: set[str]  # the names of those that were not asked for one by one


def choose(tf: Factors, model: ModelFiles, network: str = "auto") -> Choice:
    """Resolve `--tf`, `--network` and `--model`. Many factors at once come from the atlas."""
    require_choice("--network", network, NETWORKS)
    for_many = "atlas" if network == "auto" else network
    named = read_tf(tf, lambda: set(_shipped_keys(network)), lambda: _shipped_keys(for_many))
    chosen = [_shipped_model(name, network) for name in named.names]
    if network == "auto":
        _notice_better_atlas(chosen)
    for source in listed(model):
        given = source if isinstance(source, Model) else read_model(input_file(source, "model"))
        chosen += given.factors
    taken = {factor_key(it.name) for it in chosen}
    in_bulk = [
        _shipped_model(key, for_many if key in atlas_cards() else network)
        for key in dict.fromkeys(named.in_bulk)
        if key not in taken
    ]
    if not chosen + in_bulk:
        raise UsageError(
            "name a factor with --tf, a model file with --model, or a matrix with --motif"
        )
    distinct: dict[str, Model] = {}
    for candidate in in_bulk + chosen:
        # Names pick output paths, and some file systems ignore case.
        first = distinct.setdefault(safe_name(candidate.name).casefold(), candidate)
        if first is not candidate and first.checksum != candidate.checksum:
            raise ScanError(f"two different models are named {first.name}; scan them separately")
    return Choice(list(distinct.values()), {it.name for it in in_bulk})


def choose_models(tf: Factors, model: ModelFiles, network: str = "auto") -> list[Model]:
    return choose(tf, model, network).models


def average_precision(card: Mapping[str, Any] | None) -> float | None:
    return ((card or {}).get("measured") or {}).get("average_precision")


def _notice_better_atlas(models: Iterable[Model]) -> None:
    gains = {}
    for model in models:
        theirs = average_precision(atlas_cards().get(factor_key(model.name)))
        if theirs and (own := average_precision(model.card)) and theirs > _NOTABLE_GAIN * own:
            gains[model.name] = f"{model.name} ({theirs / own:.1f} times)"
    if gains:
        logger.warning(f"--network atlas is more accurate for {first_few(gains.values())}")
