"""Energies from measured affinities, by least squares on their logarithm."""

import logging

import numpy as np
from numpy.typing import NDArray
from scipy import sparse

from scanner.core.bases import Codes
from scanner.motifs.energies import FittedMotif, from_best_site, one_hot, pairs

logger = logging.getLogger(__name__)

_FOLDS = 10
# Too weak to bend a fit. Where the data leave a choice, single bases explain what they can.
_BASE_RIDGE, _PAIR_RIDGE = 1e-7, 1e-4


def regression(
    words: Codes, log_affinities: NDArray[np.float64], dinucleotide: bool
) -> FittedMotif:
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
