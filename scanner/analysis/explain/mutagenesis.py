"""What every single-base change does to a site."""

from dataclasses import dataclass
from typing import Self

import numpy as np
import pandas as pd
from numpy.lib.stride_tricks import sliding_window_view

from scanner.analysis.explain.channels import Floats
from scanner.analysis.shape_values import shape_rows
from scanner.bases import WINDOW, Codes, N, decode
from scanner.engines import Engine
from scanner.models.shapes import SHAPES
from scanner.motifs.matrix import Matrix
from scanner.results import probability

MARGIN = WINDOW - 1  # the bases on each side that share a window with a site's own


def allele_logits(engine: Engine, codes: Codes) -> Floats:
    """Return bases × ACGT, pooled over the windows that cover the base; NaN if none has a score."""
    width = engine.window
    spare = MARGIN - (width - 1)
    around = sliding_window_view(codes[spare : len(codes) - spare], 2 * width - 1)
    rows = np.full((len(around), 4, 2 * width), N, np.uint8)  # an N keeps each from the next
    rows[..., :-1] = around[:, None]
    rows[around[:, width - 1] < N, :, width - 1] = np.arange(4)
    logits = engine.base_logits(rows.ravel()).reshape(-1, 2 * width)
    counts = np.isfinite(logits).sum(axis=1)
    alleles = np.full(len(logits), np.nan)
    if counts.any():
        starts = (np.cumsum(counts) - counts)[counts > 0]
        alleles[counts > 0] = engine.pooled(logits[np.isfinite(logits)], starts)
    return alleles.reshape(-1, 4)


@dataclass(frozen=True)
class Site:
    contig: str
    start: int
    codes: Codes
    probability: Floats  # of the window centred on each base
    deltas: Floats  # bases × ACGT, in logits
    shapes: Floats  # bases × SHAPES
    asked: tuple[int, int] | None  # the range that the user named, if the site was widened

    @classmethod
    def of(
        cls,
        engine: Engine,
        contig: str,
        start: int,
        with_margins: Codes,
        asked: tuple[int, int] | None = None,
    ) -> Self:
        own = slice(MARGIN, -MARGIN)
        codes, alleles = with_margins[own], allele_logits(engine, with_margins)
        deltas = alleles - alleles[np.arange(len(codes)), codes % N, None]
        scores = probability(engine.base_logits(with_margins)[own])
        return cls(contig, start, codes, scores, deltas, shape_rows(with_margins)[own], asked)

    @property
    def name(self) -> str:
        return f"{self.contig}:{self.start + 1:,}-{self.start + len(self.codes):,}"

    @property
    def letters(self) -> list[str]:
        return list(decode(self.codes))

    def heights(self) -> Matrix:
        """Return a logo: each base is as tall as the mean loss from changing it."""
        losses = np.nan_to_num(-self.deltas.sum(axis=1, keepdims=True) / 3)
        return np.eye(N + 1)[self.codes, :N] * losses

    def table(self, number: int) -> pd.DataFrame:
        columns = {
            "site": number,
            "chrom": self.contig,
            "pos": self.start + 1 + np.arange(len(self.codes)),
            "ref": self.letters,
            "probability": self.probability,
        }
        columns |= {f"delta_{base}": its for base, its in zip("ACGT", self.deltas.T, strict=True)}
        return pd.DataFrame(columns | dict(zip(SHAPES, self.shapes.T, strict=True)))
