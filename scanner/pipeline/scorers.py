"""A chunk's logits, one model at a time, reduced to bins and peaks where they lie."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING, Any, cast

import numpy as np

from scanner.bases import Codes
from scanner.engines import Engine
from scanner.engines.cuda.check import LOGIT_TOLERANCE, SPOT, require_agreement
from scanner.engines.matrix import MatrixEngine
from scanner.models.model import Model, Motif
from scanner.pipeline.binning import fill_bins
from scanner.pipeline.peaks import FLOOR_LOGIT, FLOOR_REACH, Integers, call_peaks
from scanner.results import NO_VALUE, Peaks, Track

# Cell types and hits are imported when used, so that a GPU can be tried with no file library.
if TYPE_CHECKING:
    from scanner.accessibility.states import States
    from scanner.engines.cuda.engine import CardEngine
    from scanner.engines.cuda.logits import CardCodes, CardLogits


class HostScorer:
    def __init__(self, codes: Codes) -> None:
        self._codes = codes

    def score(self, engine: Engine, strand: str) -> None:
        self._logits = engine.base_logits(self._codes, strand)

    def fit_to_cell_type(self, model: Model, states: "States") -> None:
        from scanner.accessibility.fits import cell_type_logits

        self._logits = cell_type_logits(model, self._logits, states)

    def fill_bins(self, spans: Integers, size: int, use_max: bool, track: Track) -> None:
        fill_bins(self._logits, spans, size, use_max, track)

    def peaks(self, model: Model) -> Peaks:
        return call_peaks(self._logits, self._codes, model.motif)


class MatrixScorer(HostScorer):
    def score(self, engine: Engine, strand: str) -> None:
        super().score(engine, strand)
        self._engine, self._strand = cast(MatrixEngine, engine), strand

    def peaks(self, model: Model) -> Peaks:
        """Return every hit, of which some are peaks."""
        from scanner.pipeline.hits import call_hits

        return call_hits(self._logits, self._codes, self._engine, self._strand, model.card["floor"])


class CardScorer:
    """The host repeats each step on a spot of the chunk, so that a faulty card stops the scan."""

    def __init__(self, codes: "CardCodes") -> None:
        self._codes, self._card = codes, codes.card
        self._states: Any = None

    def score(self, engine: Engine, strand: str) -> None:
        on_card = cast("CardEngine", engine)
        self._logits = on_card.score(self._codes, strand)
        on_card.require_right(self._logits, strand, self._codes.spot)

    def fit_to_cell_type(self, model: Model, states: "States") -> None:
        from scanner.accessibility.fits import lines_for
        from scanner.accessibility.formula import KNOT, LOWEST, TOP, apply_lines
        from scanner.accessibility.states import STEP

        if self._states is None:  # all models share one upload
            self._states = self._card.upload(states)
        lines, spot = lines_for(model), self._codes.spot
        expected = self._logits.download(spot)
        apply_lines(expected, states[spot.start // STEP : spot.stop // STEP], lines)
        self._logits.apply_lines(self._states, STEP, lines, LOWEST, KNOT, TOP)
        found = self._logits.download(spot)
        require_agreement(self._card.name, "cell-type logits", found, expected, LOGIT_TOLERANCE)

    def fill_bins(self, spans: Integers, size: int, use_max: bool, track: Track) -> None:
        self._logits.fill_bins(spans, size, use_max, track)
        # The bins of one span, from the spot on or as near to it as there are any.
        spot = self._codes.spot
        for start, end, first in spans[max(spans[:, 0].searchsorted(spot.stop) - 1, 0) :][:1]:
            skipped = max(min(spot.start, end - 1) - start, 0) // size
            low = start + skipped * size
            logits = self._logits.download(slice(low, min(low + max(SPOT // size, 1) * size, end)))
            expected = np.full(-(-len(logits) // size), NO_VALUE, np.uint16)
            fill_bins(logits, np.array([[0, len(logits), 0]]), size, use_max, expected)
            found = track[first + skipped :][: len(expected)]
            require_agreement(self._card.name, "bins", found, expected, 1)

    def peaks(self, model: Model) -> Peaks:
        return call_card_peaks(self._logits, model.motif)


def call_card_peaks(logits: "CardLogits", motif: Motif | None) -> Peaks:
    """Call peaks from the only stretches that bear on them."""
    stretches = logits.near(FLOOR_LOGIT, FLOOR_REACH)
    peaks = call_peaks(stretches.logits, stretches.codes, motif)
    shifts = stretches.origins(peaks["summit"]) - peaks["summit"]
    for column in ("start", "end", "summit"):
        peaks[column] += shifts
    return peaks


@contextmanager
def scorer_for(
    codes: Codes, device: str, for_hits: bool = False
) -> Iterator[HostScorer | CardScorer]:
    if device == "cpu" or for_hits:
        yield MatrixScorer(codes) if for_hits else HostScorer(codes)
        return

    from scanner.engines.cuda.card import open_card
    from scanner.engines.cuda.logits import CardCodes

    card = open_card(device)
    with card.stream():
        yield CardScorer(CardCodes(card, codes))
