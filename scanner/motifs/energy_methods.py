"""The methods that fit an energy matrix: log-odds, QPMEME, regression and BEEML."""

import logging
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy import sparse
from scipy.optimize import minimize, nnls
from scipy.special import expit, log_expit

from scanner.core.bases import Codes
from scanner.core.compiling import kernel
from scanner.core.errors import ScanError
from scanner.formats.matrix_files import Matrix, log_odds

logger = logging.getLogger(__name__)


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
    count, width = letters.shape
    columns = (letters + alphabet * np.arange(width, dtype=np.int32)).ravel()
    layout = (np.ones(len(columns)), columns, width * np.arange(count + 1))
    return sparse.csr_array(layout, shape=(count, alphabet * width))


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


_QP_BATCH = 1000  # of the sites furthest above the threshold, which join the programme in one round
_QP_TOLERANCE = 1e-7


def qp(words: Codes, background: Matrix) -> FittedMotif:
    """QPMEME (Djordjevic, Sengupta and Shraiman 2003).

    Of all matrices that put every known site below a threshold, this one lets the fewest random
    sequences pass it: that of least variance, when the threshold is 1 below the mean.
    """
    sites = one_hot(words)
    shares = np.tile(background, words.shape[1])
    support, energies = np.zeros(0, int), np.zeros(len(shares))
    while (excess := sites @ energies + 1).max() > _QP_TOLERANCE:
        support = np.union1d(support, np.argsort(-excess)[:_QP_BATCH])
        # With x = −ε √p the variance is |x|², and the least x that meets linear bounds is a
        # non-negative least-squares problem (Lawson and Hanson's least-distance programming).
        bounds = (sites[support].toarray() - shares) / np.sqrt(shares)
        system = np.vstack([bounds.T, np.ones(len(support))])
        multipliers, residual = nnls(system, np.r_[0 * shares, 1], maxiter=100 * len(system))
        if residual < 1e-3:
            raise ScanError(
                "no matrix sets all these sites apart from random sequence; "
                "align them, remove doubtful ones, or use --method logodds"
            )
        energies = -(multipliers @ bounds) / residual**2 / np.sqrt(shares)
        support = support[multipliers > 0]
    # The programme has no unit. In this one, the sites below the threshold have about Boltzmann's
    # frequencies.
    variance = float(shares @ energies**2)
    energies, best = from_best_site(energies.reshape(-1, 4) / variance)
    quality = {"support_sites": len(support), "threshold_z": -(variance**-0.5)}
    return FittedMotif(energies, len(words), -1 / variance - best, quality)


_FOLDS = 10
# Too weak to bend a fit. Where the data leave a choice, single bases explain what they can.
_BASE_RIDGE, _PAIR_RIDGE = 1e-7, 1e-4


def regression(
    words: Codes, log_affinities: NDArray[np.float64], dinucleotide: bool
) -> FittedMotif:
    """Fit measured affinities by least squares on their logarithm."""
    width = words.shape[1]
    parts = [one_hot(words), *([one_hot(pairs(words), 16)] if dinucleotide else [])]
    design = sparse.hstack(parts, format="csr")
    ridge = np.diag(np.where(np.arange(design.shape[1]) < 4 * width, _BASE_RIDGE, _PAIR_RIDGE))
    measured = log_affinities.mean() - log_affinities
    folds = np.array_split(np.random.default_rng(0).permutation(len(words)), _FOLDS)
    grams = [(design[fold].T @ design[fold]).toarray() for fold in folds]
    gram, moments = sum(grams) + ridge, design.T @ measured
    terms = np.linalg.solve(gram, moments)

    held_out = np.empty(len(words))
    for fold, part in zip(folds, grams, strict=True):
        rows = design[fold]
        held_out[fold] = rows @ np.linalg.solve(gram - part, moments - rows.T @ measured[fold])
    errors = np.mean((design @ terms - measured) ** 2)
    quality = {
        "r2": 1 - errors / measured.var(),
        "r2_held_out": 1 - np.mean((held_out - measured) ** 2) / measured.var(),
        "rmse": np.sqrt(errors),
    }

    # A sum over columns cannot tell a constant added to one from the same added to another.
    covariance = gram[: 4 * width, : 4 * width] - ridge[: 4 * width, : 4 * width]
    if missing := 3 * width + 1 - np.linalg.matrix_rank(covariance, tol=1e-6):
        logger.warning(
            f"the sequences leave {missing} of the {3 * width} energies open; a base that was "
            "never measured gets its column's mean"
        )
    energies = terms[: 4 * width].reshape(width, 4)
    if dinucleotide:
        links = terms[4 * width :].reshape(-1, 4, 4) + energies[:-1, :, None]
        links[-1] += energies[-1]
        energies = links.reshape(-1, 16)
    return FittedMotif(from_best_site(energies)[0], len(words), None, quality)


Floats = NDArray[np.float64]
Likelihood = Callable[[Floats], tuple[float, Floats]]  # the logarithm, and its gradient

_BEEML_RIDGE = 0.02  # keeps the energy of a base that was never selected finite
_ENERGY_LIMIT = 12.0  # kT, either side of a column's middle
_UNSATURATED_MU, _IMPLAUSIBLE_MU = -2, 40
_SOLVER = {"maxiter": 1000, "maxcor": 30, "ftol": 1e-11, "gtol": 1e-7}
# 1 / (1 + e^x) = Re Σ weight × e^(−s x) for such x as a fit meets; a Mellin transform.
_STEP = 0.025
_S = 0.5 + 1j * _STEP * (np.arange(480) + 0.5)
_WEIGHTS = _STEP / np.sin(np.pi * _S)


@kernel
def _affinities(strands: Codes, factors: Matrix, slopes: Floats, gradient: Matrix) -> Floats:
    """Return Σ e^−E over each row's windows. Add to `gradient` that of Σ slope × the result."""
    width, totals = len(factors), np.zeros(len(strands))
    for row in range(len(strands)):
        for strand in range(strands.shape[1]):
            for start in range(strands.shape[2] - width + 1):
                affinity = 1.0
                for column in range(width):
                    affinity *= factors[column, strands[row, strand, start + column]]
                totals[row] += affinity
                for column in range(width if len(slopes) else 0):
                    gradient[column, strands[row, strand, start + column]] -= slopes[row] * affinity
    return totals


def _bound(strands: Codes, parameters: Floats) -> tuple[Floats, Callable[[Floats], Floats]]:
    """Return each row's log yield, and the function from slopes in those to a gradient."""
    factors = np.exp(-parameters[:-3]).reshape(-1, 4)
    activity, nonspecific = np.exp(parameters[-3:-1])
    gradient = np.zeros_like(factors)
    specific = activity * _affinities(strands, factors, np.zeros(0), gradient)
    odds = specific + nonspecific

    def back(slopes: Floats) -> Floats:
        by_odds = slopes / (odds * (1 + odds))
        _affinities(strands, factors, activity * by_odds, gradient)
        return np.r_[
            gradient.ravel(), by_odds @ specific, by_odds.sum() * nonspecific, slopes.sum()
        ]

    return parameters[-1] - np.log1p(1 / odds), back


def against_input(
    strands: Codes, selected: Floats, library: Floats, parameters: Floats
) -> tuple[float, Floats]:
    """The likelihood of how each sequence's reads divide between the two samples."""
    logits, back = _bound(strands, parameters)
    value = (selected + library) @ log_expit(logits) - library @ logits
    return value, back(selected - (selected + library) * expit(logits))


def against_random(
    strands: Codes, selected: Floats, background: Matrix, parameters: Floats
) -> tuple[float, Floats]:
    """The likelihood of aligned sites drawn from a library of all sequences.

    Their mean occupancy needs no sum over 4^width of them: the logistic function is a sum of
    exponentials, and the mean of an exponential is a product over columns.
    """
    logs, back = _bound(strands, parameters)
    mu, nonspecific, scale = parameters[-3:]
    floor = expit(nonspecific)
    terms = background * np.exp(-_S[:, None, None] * parameters[:-3].reshape(-1, 4))
    columns = terms.sum(axis=2, keepdims=True)
    waves = _WEIGHTS * np.exp(_S * (mu + np.log1p(-floor))) * columns.prod(axis=(1, 2))
    specific, by_mu = max(waves.sum().real, 0), (1 - floor) * (waves @ _S).real
    by_energy = -(1 - floor) * np.tensordot(waves * _S, terms / columns, 1).real
    mean = floor + (1 - floor) * specific
    slopes = np.r_[by_energy.ravel(), by_mu, floor * ((1 - floor) * (1 - specific) - by_mu), mean]
    total = selected.sum()
    return selected @ logs - total * (np.log(mean) + scale), back(selected) - total * slopes / mean


def beeml(
    strands: Codes, selected: Floats, library: Floats | None, start: Matrix, background: Matrix
) -> FittedMotif:
    """BEEML (Zhao, Granas and Stormo 2009): energies, μ and non-specific binding from SELEX counts.

    A sequence is selected in proportion to its share of the library times 1 / (1 + e^(E − μ)),
    where e^−E = e^−(its sites' energy) + e^−(the non-specific energy). Parameters are the flat
    energies, μ, the logit of non-specific binding alone, and the log of the yield. `strands` is
    rows × strands × length. Without a `library`'s counts, it is a random one.
    """
    total = selected.sum()
    likelihood: Likelihood = partial(against_random, strands, selected, background)
    if library is not None:
        likelihood = partial(against_input, strands, selected, library)

    def loss(parameters: Floats) -> tuple[float, Floats]:
        value, gradient = likelihood(parameters)
        pull = _BEEML_RIDGE * np.r_[parameters[:-3], 0, 0, 0]
        return (pull @ parameters / 2 - value) / total, (pull - gradient) / total

    def guess(energies: Matrix, saturation: float) -> Floats:
        """Begin with μ at `saturation` kT above the best site's energy."""
        point = np.r_[energies.ravel(), from_best_site(energies)[1] + saturation, -8, 0]
        if library is not None:
            point[-1] = np.log(total / (library @ np.exp(_bound(strands, point)[0])))
        return point

    start = (start - start.mean(axis=1, keepdims=True)).clip(-_ENERGY_LIMIT, _ENERGY_LIMIT)
    reach = _ENERGY_LIMIT * len(start)
    limits = [(-_ENERGY_LIMIT, _ENERGY_LIMIT)] * start.size + [
        (-reach, reach),
        (-30, 5),
        (None, None),
    ]
    solve = partial(minimize, loss, jac=True, method="L-BFGS-B", bounds=limits, options=_SOLVER)
    best = min(solve(guess(start, 0)), solve(guess(start, 3)), key=lambda result: result.fun)

    energies, lowest = from_best_site(best.x[:-3].reshape(-1, 4))
    mu, gain = best.x[-3] - lowest, loss(guess(0 * start, 0))[0] - best.fun
    if best.status == 1 or gain * total < start.size or mu > _IMPLAUSIBLE_MU:
        logger.warning("these counts do not settle the energies; do not rely on the matrix")
    elif mu < _UNSATURATED_MU:
        logger.warning("no site is near saturation, so μ is rough, and every occupancy will be low")
    quality = {"nonspecific_energy": mu - best.x[-2], "bits_per_read": gain / np.log(2)}
    return FittedMotif(energies, round(total), mu, quality)
