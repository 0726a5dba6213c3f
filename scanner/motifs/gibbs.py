"""The Gibbs site sampler, with phase shifts (Lawrence and others 1993)."""

import numpy as np

from scanner.motifs.alignment import SHIFTS, Floats, log_ratio, shifted, sweep
from scanner.motifs.windows import NO_SITE, Windows

_WINDOWS = 20_000  # in one chain's sequences; in many more, a chance likeness cannot take hold
_CHAINS = 20
_EFFORT = 1_000_000  # windows in all chains; sequences of many kb get fewer chains
_SWEEPS = 10  # between phase shifts
_PATIENCE = 12  # phase shifts without a better alignment
_MAX_SHIFTS = 60
_ODDS = 4.0  # of having a site. Learnt from a random alignment, they would fall to nothing


def _chain(windows: Windows, rng: np.random.Generator) -> Floats:
    sites = best = np.full(len(windows), NO_SITE)
    record, waited = -np.inf, 0
    for _ in range(_MAX_SHIFTS):
        sites = sweep(windows, sites, rng.random(_SWEEPS * len(windows)), _ODDS)
        # One site at a time, the sampler could never leave a motif that it holds off centre.
        phases = [sites, *(shifted(windows, sites, shift) for shift in SHIFTS)]
        ratios = np.array([log_ratio(windows.arrays, phase) for phase in phases])
        chosen = np.argmax(ratios + rng.gumbel(size=len(phases)))  # in proportion to e^ratio
        sites, waited = phases[chosen], waited + 1
        if ratios[chosen] > record:
            best, record, waited = sites, ratios[chosen], 0
        if waited == _PATIENCE:
            break
    return windows.counts(best)


def gibbs(windows: Windows, rng: np.random.Generator) -> list[Floats]:
    """Return the best alignment that each of several chains has visited."""
    chains = np.clip(_EFFORT // len(windows.sample(_WINDOWS, rng).codes), 2, _CHAINS)
    return [_chain(windows.sample(_WINDOWS, rng), rng) for _ in range(chains)]
