"""What every engine provides, choosing one, and laying short sequences out for it."""

import pkgutil
from abc import ABC, abstractmethod
from collections.abc import Sequence
from itertools import repeat
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from scanner.core.bases import WINDOW, Codes, N, reverse_complement
from scanner.core.errors import ScanError, require_choice, require_extra
from scanner.engines import ENGINES, Entry
from scanner.models.model import Model

Logits = NDArray[np.float32]

# A window's logit is the same to the last bit in every call whose codes begin and end at multiples
# of ALIGNMENT along the contig and hold the CONTEXT bases on both sides of the window's centre.
# TorchScript on a GPU is the exception: its rounding may follow the size of the batch.
ALIGNMENT = 80
CONTEXT = 140


class Engine(ABC):
    """One model, ready to score its factors. Threads may share it."""

    window: int
    context = 0  # bases beyond each end of a window that its score also uses, where there are any
    step = 1

    @abstractmethod
    def logits(self, codes: Codes, strand: str = "both") -> Logits:
        """Return factors × whole steps, NaN where a window leaves `codes` or holds an N or above.

        The window of step i is centred on base i × `step` + `step` // 2.
        """

    def base_logits(self, codes: Codes, strand: str = "both") -> Logits:
        """Return the first factor's logit at each base, which is that of the base's step."""
        logits = self.logits(codes, strand)[0].repeat(self.step)
        return np.pad(logits, (0, len(codes) - len(logits)), constant_values=np.nan)

    def window_logits(self, codes: Codes) -> Logits:
        """Return the first factor's forward logit of every whole window."""
        windows = max(len(codes) - self.window + 1, 0)
        return self.base_logits(codes, "forward")[self.window // 2 :][:windows]

    def strand_logits(self, codes: Codes) -> tuple[Logits, NDArray[np.bool_]]:
        """Return the logits of both strands together, and where the forward one scores higher."""
        forward, reverse = (self.logits(codes, strand) for strand in ("forward", "reverse"))
        return (forward + reverse) / 2, forward >= reverse

    def pooled(self, logits: Logits, starts: NDArray[np.intp]) -> NDArray[np.float64]:
        """Return alleles' logits from those of the windows that cover them: here, their mean.

        Along the last axis, an allele's windows run from its entry in `starts` to the next one.
        """
        counts = np.diff(starts, append=logits.shape[-1])
        return np.add.reduceat(logits, starts, axis=-1, dtype=float) / counts

    def site_logits(self, logits: Logits, starts: NDArray[np.intp]) -> Logits:
        """Return the best of each allele's windows instead, which is how high a peak there is.

        The outer windows, whose `context` was not scored with them, are left out.
        """
        counts = np.diff(starts, append=logits.shape[-1])
        outer = np.minimum(self.context // self.step, (counts - 1) // 2)
        if outer.any():
            place = np.arange(logits.shape[-1]) - (starts + outer).repeat(counts)
            logits = logits[..., (place >= 0) & (place < (counts - 2 * outer).repeat(counts))]
            starts = starts - 2 * (outer.cumsum() - outer)
        return np.maximum.reduceat(logits, starts, axis=-1)


class BaseByBaseEngine(Engine):
    """One factor, and the window centred on every base.

    A subclass gives `window_logits`, or `base_logits` if it treats both strands at once.
    """

    window = WINDOW

    def logits(self, codes: Codes, strand: str = "both") -> Logits:
        return self.base_logits(codes, strand)[None]

    def base_logits(self, codes: Codes, strand: str = "both") -> Logits:
        """Return the logit of the window centred on each base, NaN where there is none."""
        strands = []
        if strand != "reverse":
            strands.append(self.window_logits(codes))
        if strand != "forward":
            strands.append(self.window_logits(reverse_complement(codes))[::-1])
        logits = np.full(len(codes), np.nan, np.float32)
        logits[self.window // 2 :][: len(strands[0])] = (strands[0] + strands[-1]) / 2
        return logits


def resolve_engine(name: str, *models: Model) -> str:
    """Check that `--engine` suits the models. Return the one that runs them all, or else `name`."""
    require_choice("--engine", name, ["auto", *ENGINES])
    chosen = {model.kind.choose_engine(model, name) for model in models}
    if "torchscript" in chosen:
        require_extra("torch", "torch", "--engine torchscript")
    return chosen.pop() if len(chosen) == 1 else name


def engine_class(path: str) -> Any:
    return pkgutil.resolve_name(f"scanner.{path}")


def entry_for(name: str, model: Model) -> Entry:
    return model.kind.engines(model)[resolve_engine(name, model)]


def create_engine(name: str, model: Model, device: str = "cpu") -> Engine:
    """Make an engine on a device from `devices.choose_devices`. Some have only a CPU form."""
    entry = entry_for(name, model)
    if device == "cpu" or entry.on_gpu is None:
        return engine_class(entry.on_cpu)(model)
    return engine_class(entry.on_gpu)(model, device)


# With this many N at each end of a slot, the fused engine's rounding feels no other slot. It skips
# the windows that hold an N, so the room between sequences costs next to nothing.
_MARGIN = 19
_GAP = bytes([N])


class Slots(NamedTuple):
    codes: Codes
    starts: NDArray[np.intp]
    lengths: NDArray[np.intp]


def fill_slots(sequences: Sequence[bytes], step: int = 1) -> Slots:
    """Lay sequences of codes apart, each in a whole number of the engines' blocks or steps.

    A window is centred on each one's middle base, whatever the step.
    """
    lengths = np.fromiter(map(len, sequences), np.intp, len(sequences))
    if step == 1:
        sizes = -(-(lengths + 2 * _MARGIN) // ALIGNMENT) * ALIGNMENT
        leads = (sizes - lengths) // 2
    else:  # the atlas pays for every N, and one keeps its sequences apart
        leads = (step // 2 - lengths // 2) % step
        sizes = ((leads + lengths) // step + 1) * step
    led = map(bytes.rjust, sequences, (leads + lengths).tolist(), repeat(_GAP))
    filled = b"".join(map(bytes.ljust, led, sizes.tolist(), repeat(_GAP)))
    return Slots(np.frombuffer(filled, np.uint8), sizes.cumsum() - sizes + leads, lengths)


def engine_for_sequences(name: str, model: Model) -> Engine:
    """Return an engine for slots, which even a network that cannot scan a genome has."""
    own = model.kind.engine_for_sequences(model) if name == "auto" else None
    return own or create_engine(name, model)


_BATCH_BASES = 25_000


def sequence_logits(model: Model, sequences: Codes, strand: str = "both") -> Logits:
    """Return the best window's logit in each row of sequences × length, NaN where none is clean."""
    require_choice("--strand", strand, ("both", "forward", "reverse"))
    length = sequences.shape[1]
    if length < model.window or model.kind.sequence_length(model) not in (None, length):
        raise ScanError(f"{model.name} reads {model.window} bases, not {length}")
    engine, size = engine_for_sequences("auto", model), max(1, _BATCH_BASES // length)
    best = []
    for rows in np.split(sequences, range(size, len(sequences), size)):
        codes, starts, _ = fill_slots([row.tobytes() for row in rows], engine.step)
        best.append(np.fmax.reduceat(engine.base_logits(codes, strand), starts))
    return np.concatenate(best)
