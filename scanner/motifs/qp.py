"""QPMEME (Djordjevic, Sengupta and Shraiman 2003).

Of all matrices that put every known site below a threshold, this is the one that lets the fewest
random sequences pass it: that of least variance, when the threshold is 1 below the mean.
"""

import numpy as np
from scipy.optimize import nnls

from scanner.core.bases import Codes
from scanner.core.errors import ScanError
from scanner.formats.matrix_files import Matrix
from scanner.motifs.energies import FittedMotif, from_best_site, one_hot

_BATCH = 1000  # of the sites furthest above the threshold, which join the programme in one round
_TOLERANCE = 1e-7


def qp(words: Codes, background: Matrix) -> FittedMotif:
    sites = one_hot(words)
    shares = np.tile(background, words.shape[1])
    support, energies = np.zeros(0, int), np.zeros(len(shares))
    while (excess := sites @ energies + 1).max() > _TOLERANCE:
        support = np.union1d(support, np.argsort(-excess)[:_BATCH])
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
