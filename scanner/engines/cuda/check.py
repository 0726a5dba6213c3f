"""The trial that a GPU engine must pass before it scores anything."""

import numpy as np

from scanner.bases import Codes, N
from scanner.engines import Engine, create_engine
from scanner.engines.cuda.source import SEGMENT
from scanner.errors import ScanError
from scanner.models.model import Model

# Logits are compared, since few random windows have a probability far from 0. This much moves a
# probability by 0.00075 at most.
LOGIT_TOLERANCE = 0.003


def trial_codes() -> Codes:
    """Return random bases for more than one block of the fused kernels, with repeats and a gap."""
    codes = np.random.default_rng(0).integers(N, size=SEGMENT + 321, dtype=np.uint8)
    codes[500:620] = 0
    codes[620:740] = [1, 2] * 60
    codes[1000] = N
    return codes


def require_agreement(engine: Engine, model: Model, device: str) -> None:
    codes = trial_codes()
    logits, expected = engine.base_logits(codes), create_engine("auto", model).base_logits(codes)
    agrees = np.isclose(logits, expected, rtol=1e-4, atol=LOGIT_TOLERANCE, equal_nan=True)
    if not agrees.all():
        base = agrees.argmin()
        raise ScanError(
            f"{device} and the CPU disagree on {model.name} at {(~agrees).sum():,} of "
            f"{len(codes):,} trial bases (logit {logits[base]:.4f}, not {expected[base]:.4f}); "
            "pass --device cpu, and report this with the output of nvidia-smi"
        )
