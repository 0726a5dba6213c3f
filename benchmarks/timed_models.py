"""The models whose speed is reported: CTCF, the median shipped model and the worst weights."""

import time
import timeit

import numpy as np

import scanner
from scanner.engines.base import create_engine
from scanner.models.model import Model
from scanner.models.networks.dssca import Sizes, tensor_sizes

_CODES = np.random.default_rng(0).integers(4, size=50_000).astype(np.uint8)


def windows_per_second(model: Model, repeat: int = 3) -> float:
    engine = create_engine("fused", model)
    timer = timeit.Timer(lambda: engine.window_logits(_CODES), timer=time.process_time)
    return (len(_CODES) - 100) / min(timer.repeat(repeat, number=1))


def worst_weights() -> Model:
    """Return a network of the published size that leaves the command no work to skip.

    Every filter, hidden unit and gate is always at work, and half the batch-norm scales are
    negative. The scores lie around 0.5, so there are peaks everywhere, placed by CTCF's motif.
    """
    rng = np.random.default_rng(0)
    tensors = {key: rng.normal(0, 0.01, size) for key, size in tensor_sizes(Sizes()).items()}
    for key, tensor in tensors.items():
        if key.endswith(("bias", "var")):
            tensor[:] = 1
        elif key.endswith("_1.2.weight"):
            tensor[:] = (-1) ** np.arange(len(tensor))
    tensors["convolution_shape_1.0.bias"] += 20
    tensors = {key: tensor.astype(np.float32) for key, tensor in tensors.items()}
    card = {"name": "worst", "threshold": 0.5, "motif": scanner.load_model("CTCF").card["motif"]}
    logits = create_engine("fused", Model(tensors, card)).base_logits(_CODES)
    tensors["output.2.bias"] -= np.nanmean(logits)
    for key in ("output.2.weight", "output.2.bias"):
        tensors[key] /= np.nanstd(logits)
    return Model(tensors, card)


def timed_models() -> dict[str, Model]:
    shipped = sorted(scanner.shipped_models(), key=windows_per_second)
    median = shipped[len(shipped) // 2]
    return {
        "CTCF": scanner.load_model("CTCF"),
        f"median model ({median.name})": median,
        "worst weights": worst_weights(),
    }
