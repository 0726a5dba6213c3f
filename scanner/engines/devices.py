"""Which devices a process can score on. A device is "cpu", or "cuda:N" as CUDA numbers them."""

import importlib.util
import logging
from collections.abc import Sequence

from scanner.engine_table import ENGINES
from scanner.engines import engine_class, resolve_engine
from scanner.errors import ScanError, require_choice, require_extra
from scanner.models.model import Model

logger = logging.getLogger(__name__)

DEVICE_CHOICES = ("auto", "cpu", "cuda")


def choose_devices(request: str, engine: str, models: Sequence[Model]) -> list[str]:
    """Turn `--device` into every GPU that can run these models, or else the CPU."""
    require_choice("--device", request, DEVICE_CHOICES)
    networks = [model for model in models if not model.is_matrix]
    if models and not networks:
        if request == "cuda":
            logger.info("using the CPU: weight matrices need no GPU")
        return ["cpu"]
    if request == "cpu" or (request == "auto" and importlib.util.find_spec("cupy") is None):
        return ["cpu"]
    require_extra("cupy", "cuda", "--device cuda")
    try:
        cards = _usable_cards()
        for model in networks:
            _require_runs_on_cards(resolve_engine(engine, model), model)
    except ScanError as obstacle:
        if request == "cuda":
            raise ScanError(f"--device cuda: {obstacle}") from obstacle
        logger.info(f"using the CPU: {obstacle}")
        return ["cpu"]
    return cards


def describe(devices: Sequence[str]) -> str:
    if list(devices) == ["cpu"]:
        return "the CPU"
    from scanner.engines.cuda.card import open_card

    return ", ".join(str(open_card(device)) for device in devices)


def _usable_cards() -> list[str]:
    try:
        from scanner.engines.cuda.library import cupy

        count = cupy.cuda.runtime.getDeviceCount()  # of those in CUDA_VISIBLE_DEVICES
        capabilities = [int(cupy.cuda.Device(index).compute_capability) for index in range(count)]
        toolkit, _ = cupy.cuda.nvrtc.getVersion()
    except (ImportError, OSError, RuntimeError) as error:
        cause = str(error.__cause__ or error).strip().partition("\n")[0]
        raise ScanError(
            f"CuPy finds no GPU to use ({cause}); check nvidia-smi and CUDA_VISIBLE_DEVICES, and "
            "run pip install '.[cuda]', or '.[cuda12]' for a driver older than 580"
        ) from error
    oldest = 75 if toolkit >= 13 else 70
    if cards := [f"cuda:{index}" for index, own in enumerate(capabilities) if own >= oldest]:
        return cards
    raise ScanError(
        f"no GPU has the compute capability {oldest / 10} that CUDA {toolkit} needs here; "
        "for 7.0, replace CuPy by pip install '.[cuda12]'"
    )


def _require_runs_on_cards(engine: str, model: Model) -> None:
    if (on_card := ENGINES[engine].on_card) is None:
        raise ScanError(f"--engine {engine} runs on no GPU")
    engine_class(on_card).require_runs(model)
