"""What the GPU engines share."""

from abc import abstractmethod
from typing import ClassVar

import numpy as np

from scanner.bases import FLANK, Codes
from scanner.engines import Engine, Logits, create_engine
from scanner.engines.cuda import check
from scanner.engines.cuda.card import CardArray, open_card
from scanner.engines.cuda.logits import CardCodes, CardLogits
from scanner.errors import ScanError
from scanner.models.model import Model

# The kernels number the forward strand 0 and the reverse strand 1.
_STRANDS = {"both": range(2), "forward": range(1), "reverse": range(1, 2)}


class CardEngine(Engine):
    """One model on one card. A window's logit is `bias` plus `PARTS` shares."""

    PARTS: ClassVar[int] = 1
    bias = 0.0

    def __init__(self, model: Model, device: str) -> None:
        self.card, self._name = open_card(device), model.name
        self._on_cpu = create_engine("auto", model)
        try:
            with self.card.stream():
                self._load(model)
                trial = CardCodes(self.card, check.trial_codes())
                logits = self.score(trial, "both")
                self.require_right(logits, "both", slice(None))
                # A scan's spots may hold no peak, so `near` checks itself here too.
                logits.near(float(np.nanmedian(logits.download(trial.spot))), 0)
        except ScanError:
            raise
        except Exception as error:  # missing headers and libraries show only now, in many ways
            cause = str(error).strip().rpartition("\n")[2] or repr(error)
            raise ScanError(f"{device} could not start: {cause}; pass --device cpu") from error

    @staticmethod
    @abstractmethod
    def require_runs(model: Model) -> None:
        """Say what keeps the model off a card, before any is opened."""

    @abstractmethod
    def _load(self, model: Model) -> None: ...

    @abstractmethod
    def _fill_shares(self, codes: CardCodes, strands: range, shares: CardArray) -> None:
        """Fill `PARTS` × strands × windows, each strand in its own direction."""

    def score(self, codes: CardCodes, strand: str) -> CardLogits:
        """As `base_logits`, but from and to the card, inside its `stream`."""
        card, strands = self.card, _STRANDS[strand]
        shares = card.empty((self.PARTS, len(strands), codes.windows), np.float32)
        if codes.windows:
            self._fill_shares(codes, strands, shares)
        logits = card.empty(codes.length, np.float32)
        arguments = strands.start, len(strands), shares, self.PARTS, np.float32(self.bias), logits
        card.for_each("join_strands", codes.length, codes.array, codes.length, *arguments)
        return CardLogits(codes, logits)

    def require_right(self, logits: CardLogits, strand: str, part: slice) -> None:
        """Score the windows that lie within `part` again on the CPU."""
        expected = self._on_cpu.base_logits(logits.codes.on_host[part], strand)[FLANK:-FLANK]
        found, what = logits.download(part)[FLANK:-FLANK], f"logits of {self._name}"
        check.require_agreement(self.card.name, what, found, expected, check.LOGIT_TOLERANCE)

    def base_logits(self, codes: Codes, strand: str = "both") -> Logits:
        with self.card.stream():
            return self.score(CardCodes(self.card, codes), strand).download()

    def window_logits(self, codes: Codes) -> Logits:
        return self.base_logits(codes, "forward")[FLANK:-FLANK]
