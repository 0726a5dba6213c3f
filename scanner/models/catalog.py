"""Finding a model by its factor's name or its path."""

import difflib
import re
from collections.abc import Iterable
from pathlib import Path

from scanner.core.errors import ScanError, UsageError
from scanner.core.paths import PathLike, input_file, listed, safe_name
from scanner.models.model import Model
from scanner.models.model_files import read_model

Factors = str | Iterable[str] | None
ModelFiles = PathLike | Model | Iterable[PathLike | Model] | None

_FOLDER = Path(__file__).parent / "data"
_ALIASES = {
    "PU1": "SPI1",
    "NRSF": "REST",
    "CFOS": "FOS",
    "CJUN": "JUN",
    "CMYC": "MYC",
    "CEBPBETA": "CEBPB",
    "P300": "EP300",
    "GABP": "GABPA",
    "GR": "NR3C1",
    "ERALPHA": "ESR1",
    "P65": "RELA",
    "NFKB": "RELA",
    "FRA1": "FOSL1",
    "FRA2": "FOSL2",
    "HNF3A": "FOXA1",
    "HNF3B": "FOXA2",
    "OCT2": "POU2F2",
    "OCT4": "POU5F1",
    "COUPTFII": "NR2F2",
    "KAISO": "ZBTB33",
    "DEC1": "BHLHE40",
    "SCL": "TAL1",
}


def factor_key(name: str) -> str:
    """Return what the spellings and aliases of a factor have in common."""
    plain = re.sub(r"[\W_]", "", name).upper()
    return _ALIASES.get(plain, plain)


def _shipped_files() -> dict[str, Path]:
    return {factor_key(path.stem): path for path in sorted(_FOLDER.glob("*.safetensors"))}


def shipped_models() -> list[Model]:
    """Return the models that come with the package, by name."""
    return [read_model(path) for path in _shipped_files().values()]


def _shipped_model(name: str) -> Model:
    files = _shipped_files()
    if factor_key(name) in files:
        return read_model(files[factor_key(name)])
    near = [files[key].stem for key in difflib.get_close_matches(factor_key(name), files)]
    hint = f"did you mean {' or '.join(near)}? " if near else ""
    raise ScanError(f"no model for the factor {name!r}; {hint}`tfbs-scan models` lists them")


def load_model(source: PathLike) -> Model:
    """Load a shipped model by its factor's name, or a `.safetensors` or `.pth` file by its path."""
    if isinstance(source, str) and (
        factor_key(source) in _shipped_files() or not (Path(source).suffix or Path(source).exists())
    ):
        return _shipped_model(source)
    return read_model(input_file(source, "model"))


def factor_names(tf: Factors) -> list[str]:
    return [name.strip() for name in ",".join(listed(tf)).split(",") if name.strip()]


def choose_models(tf: Factors, model: ModelFiles) -> list[Model]:
    """Resolve the `--tf` and `--model` options to a model for each factor."""
    chosen: list[Model] = []
    for name in factor_names(tf):
        chosen += shipped_models() if name.lower() == "all" else [_shipped_model(name)]
    for source in listed(model):
        given = source if isinstance(source, Model) else read_model(input_file(source, "model"))
        chosen += given.factors
    if not chosen:
        raise UsageError(
            "name a factor with --tf, a model file with --model, or a matrix with --motif"
        )

    distinct: dict[str, Model] = {}
    for candidate in chosen:
        # Names pick output paths, and some file systems ignore case.
        first = distinct.setdefault(safe_name(candidate.name).casefold(), candidate)
        if first is not candidate and first.checksum != candidate.checksum:
            raise ScanError(f"two different models are named {first.name}; scan them separately")
    return list(distinct.values())
