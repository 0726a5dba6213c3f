"""What the fitting methods share: their result, and sequences as rows of a design matrix."""

from dataclasses import dataclass, field
from typing import Any

import numpy as np
from numpy.typing import NDArray

from scanner.core.bases import Codes
from scanner.formats.matrix_files import Matrix, log_odds


@dataclass(frozen=True, eq=False)
class FittedMotif:
    """A site is occupied with probability 1 / (1 + e^(E − μ)), where E sums its energies."""

    energies: Matrix  # in kT: width × ACGT, or (width − 1) × (AA, AC, … TT). The best site has 0
    sites: int  # the sequences, or reads, behind it
    mu: float | None = None  # where the method tells it
    quality: dict[str, float] = field(default_factory=dict)

    def energy(self, words: Codes) -> NDArray[np.float64]:
        """Return E for sites × width codes."""
        letters = pairs(words) if self.energies.shape[1] == 16 else words
        return self.energies[np.arange(len(self.energies)), letters].sum(axis=1)


def pairs(words: Codes) -> Codes:
    return 4 * words[:, :-1] + words[:, 1:]


def one_hot(letters: Codes, alphabet: int = 4) -> Any:
    """Return a sparse matrix whose product with flat energies is each row's energy."""
    from scipy.sparse import csr_array

    count, width = letters.shape
    columns = (letters + alphabet * np.arange(width, dtype=np.int32)).ravel()
    layout = (np.ones(len(columns)), columns, width * np.arange(count + 1))
    return csr_array(layout, shape=(count, alphabet * width))


def from_best_site(energies: Matrix) -> tuple[Matrix, float]:
    """Count energies from the best site's, which is returned too."""
    if energies.shape[1] == 4:
        return energies - energies.min(axis=1, keepdims=True), float(energies.min(axis=1).sum())
    lowest = np.zeros(4)  # of a path that ends in each base
    for row in energies:
        lowest = (lowest[:, None] + row.reshape(4, 4)).min(axis=0)
    return energies - lowest.min() / len(energies), float(lowest.min())


def site_energies(words: Codes, weights: NDArray[np.float64], background: Matrix) -> Matrix:
    """Return minus the log-odds of aligned sites, which are their energies far from saturation."""
    counts = np.array([np.bincount(bases, weights, 4) for bases in words.T], float)
    return from_best_site(-np.log(2) * log_odds(counts, background))[0]


def frequencies(energies: Matrix, background: Matrix) -> Matrix:
    """Return each position's bases among the sites that are bound at a low concentration."""
    if energies.shape[1] == 4:
        weights = background * np.exp(-energies)
    else:
        links = (
            np.exp(energies.min(axis=1, keepdims=True) - energies).reshape(-1, 4, 4) * background
        )
        before, after = [background], [np.ones(4)]
        for forward, backward in zip(links, links[::-1], strict=True):
            before.append(before[-1] @ forward / before[-1].sum())
            after.append(backward @ after[-1] / after[-1].sum())
        weights = np.array(before) * after[::-1]
    return weights / weights.sum(axis=1, keepdims=True)
