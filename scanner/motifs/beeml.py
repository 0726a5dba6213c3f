"""BEEML (Zhao, Granas and Stormo 2009): energies, μ and non-specific binding from SELEX counts.

A sequence is selected in proportion to its share of the library times 1 / (1 + e^(E − μ)), where
e^−E = e^−(its sites' energy) + e^−(the non-specific energy). Parameters are the flat energies, μ,
the logit of non-specific binding alone, and the log of the yield.
"""

import logging
from collections.abc import Callable
from functools import partial

import numpy as np
from numpy.typing import NDArray
from scipy.optimize import minimize
from scipy.special import expit, log_expit

from scanner.core.bases import Codes
from scanner.core.compiling import kernel
from scanner.formats.matrix_files import Matrix
from scanner.motifs.energies import FittedMotif, from_best_site

logger = logging.getLogger(__name__)

Floats = NDArray[np.float64]
Likelihood = Callable[[Floats], tuple[float, Floats]]  # the logarithm, and its gradient

_RIDGE = 0.02  # keeps the energy of a base that was never selected finite
_LIMIT = 12.0  # kT, either side of a column's middle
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
    """Fit rows × strands × length codes. Without a `library`'s counts, it is a random one."""
    total = selected.sum()
    likelihood: Likelihood = partial(against_random, strands, selected, background)
    if library is not None:
        likelihood = partial(against_input, strands, selected, library)

    def loss(parameters: Floats) -> tuple[float, Floats]:
        value, gradient = likelihood(parameters)
        pull = _RIDGE * np.r_[parameters[:-3], 0, 0, 0]
        return (pull @ parameters / 2 - value) / total, (pull - gradient) / total

    def guess(energies: Matrix, saturation: float) -> Floats:
        """Begin with μ at `saturation` kT above the best site's energy."""
        point = np.r_[energies.ravel(), from_best_site(energies)[1] + saturation, -8, 0]
        if library is not None:
            point[-1] = np.log(total / (library @ np.exp(_bound(strands, point)[0])))
        return point

    start = (start - start.mean(axis=1, keepdims=True)).clip(-_LIMIT, _LIMIT)
    reach = _LIMIT * len(start)
    limits = [(-_LIMIT, _LIMIT)] * start.size + [(-reach, reach), (-30, 5), (None, None)]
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
