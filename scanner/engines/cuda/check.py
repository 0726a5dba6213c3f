"""A GPU's results against the host's: in a trial as an engine starts, and in every chunk."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np
from numpy.typing import NDArray

from scanner.core.bases import Codes, N
from scanner.core.errors import ScanError
from scanner.engines.base import ALIGNMENT
from scanner.engines.cuda.source import SEGMENT

# Logits are compared, since few windows have a probability far from 0. This much moves a
# probability by 0.00075 at most.
LOGIT_TOLERANCE = 0.003
SPOT = 4 * ALIGNMENT  # bases; their windows pass through every thread of the fused kernels
_STRIDE = 1009  # between the places that a spot may have; a prime, so they differ within a block


@contextmanager
def starting(device: str) -> Iterator[None]:
    try:
        yield
    except ScanError:
        raise
    except Exception as error:  # missing headers and libraries show only now, in many ways
        cause = str(error).strip().rpartition("\n")[2] or repr(error)
        raise ScanError(f"{device} could not start: {cause}; pass --device cpu") from error


def trial_codes() -> Codes:
    """Return random bases for more than one block of the fused kernels, with repeats and a gap."""
    codes = np.random.default_rng(0).integers(N, size=SEGMENT + 321, dtype=np.uint8)
    codes[500:620] = 0
    codes[620:740] = [1, 2] * 60
    codes[1000] = N
    return codes


def spot_in(codes: Codes) -> slice:
    """Pick the bases to check, outside the gaps. A second attempt picks the same."""
    places = np.flatnonzero(codes[::_STRIDE] < N) * _STRIDE
    seed = int(codes[places].sum())
    centre = int(np.random.default_rng(seed).choice(places)) if len(places) else 0
    start = max(min(centre - SPOT // 2, len(codes) - SPOT), 0) // ALIGNMENT * ALIGNMENT
    return slice(start, start + SPOT)


def require_agreement(
    device: str, what: str, found: NDArray[Any], expected: NDArray[Any], tolerance: float
) -> None:
    agrees = np.isclose(found, expected, rtol=1e-4, atol=tolerance, equal_nan=True)
    if not agrees.all():
        first = agrees.argmin()
        raise ScanError(
            f"{device} and the CPU disagree on {(~agrees).sum():,} of {len(agrees):,} {what} "
            f"({found[first]:.5g}, not {expected[first]:.5g}); pass --device cpu, with --force if "
            "this GPU has scanned any chunk, and report this with the output of nvidia-smi"
        )
