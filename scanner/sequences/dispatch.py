"""`train` and `evaluate` each stand for two functions, one for peaks and one for sequences."""

import inspect
from collections.abc import Callable
from typing import Any, TypeVar

from scanner.core.errors import UsageError
from scanner.core.paths import PathLike
from scanner.models.model import Model
from scanner.sequences.evaluate import evaluate_on_sequences
from scanner.sequences.train import train_on_sequences
from scanner.training.evaluate import evaluate_on_peaks
from scanner.training.train import train_on_peaks

Result = TypeVar("Result")

_HARMLESS = {"workers", "force", "quiet"}


def train(genome: PathLike | None = None, **arguments: Any) -> Model:
    """Train on `peaks` along a `genome`, or on `sequences`; write the model to `out`.

    The other arguments are those of `train_on_peaks` or of `train_on_sequences`.
    """
    return _dispatch(train_on_peaks, train_on_sequences, {"genome": genome, **arguments})


def evaluate(genome: PathLike | None = None, **arguments: Any) -> dict[str, Any]:
    """Measure a model on `peaks` along a `genome`, or on `sequences`.

    The other arguments are those of `evaluate_on_peaks` or of `evaluate_on_sequences`.
    """
    return _dispatch(evaluate_on_peaks, evaluate_on_sequences, {"genome": genome, **arguments})


def _dispatch(
    on_peaks: Callable[..., Result], on_sequences: Callable[..., Result], arguments: dict[str, Any]
) -> Result:
    """Call the one that the arguments are meant for. None and () stand for an option left out."""
    given = {name: value for name, value in arguments.items() if value not in (None, ())}
    if ("peaks" in given) == ("sequences" in given):
        raise UsageError("give either --peaks and --genome, or --sequences")
    source, function, other = "sequences", on_sequences, on_peaks
    if "peaks" in given:
        source, function, other = "peaks", on_peaks, on_sequences
    own, others = (inspect.signature(each).parameters.keys() for each in (function, other))
    foreign = given.keys() & (others - own)
    if refused := foreign - _HARMLESS:
        raise UsageError(f"--{min(refused).replace('_', '-')} has no meaning with --{source}")
    if source == "peaks" and "genome" not in given:
        raise UsageError("--peaks needs --genome")
    return function(**{name: given[name] for name in given.keys() - foreign})
