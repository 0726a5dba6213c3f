"""Which devices a process can score on. A device is "cpu", or "cuda:N" as CUDA numbers them."""

import importlib.metadata
import importlib.util
import logging
import os
from collections.abc import Callable, Sequence
from functools import partial

from scanner.core.errors import ScanError, require_choice, require_extra
from scanner.engines.base import create_engine, engine_class, entry_for, resolve_engine
from scanner.models.model import Model

logger = logging.getLogger(__name__)

DEVICE_CHOICES = ("auto", "cpu", "cuda")

Notify = Callable[[int, str], None]  # takes a level of logging and a message

_CAPABILITY_MAJOR, _CAPABILITY_MINOR = 75, 76  # of CUDA's cudaDeviceAttr, which CuPy does not name
# Two CuPys overwrite each other's files, so installing the second is not enough.
_SWITCH = "pip uninstall cupy-cuda13x cupy-cuda12x, and then pip install '.[cuda12]'"


def choose_devices(
    request: str,
    engine: str,
    models: Sequence[Model],
    most: int | None = None,
    notify: Notify = logger.log,
) -> list[str]:
    """Turn `--device` into the GPUs, `most` at most, on which these models start, or the CPU."""
    require_choice("--device", request, DEVICE_CHOICES)
    networks = [it for it in models if any(entry.on_gpu for entry in it.kind.engines(it).values())]
    if models and not networks:
        if request == "cuda":
            notify(logging.INFO, f"using the CPU: a {models[0].architecture} needs no GPU")
        return ["cpu"]
    if request == "cpu" or (request == "auto" and importlib.util.find_spec("cupy") is None):
        return ["cpu"]
    require_extra("cupy", "cuda", "--device cuda")
    tried = trial_models(engine, networks)

    def start(gpu: str) -> None:
        for model in tried:
            create_engine(engine, model, gpu)

    return working_devices(request, partial(_fit_gpus, engine, networks), start, most, notify)


def trial_models(engine: str, models: Sequence[Model]) -> list[Model]:
    """Return each engine's largest model, which stands for the others in the choice of a device."""
    by_size = sorted(models, key=lambda model: sum(it.size for it in model.tensors.values()))
    return list({entry_for(engine, model): model for model in by_size}.values())


def working_devices(
    request: str,
    list_gpus: Callable[[], list[str]],
    start: Callable[[str], None],
    most: int | None = None,
    notify: Notify = logger.log,
) -> list[str]:
    """Return the listed GPUs that start. With none, `auto` gets the CPU and `cuda` an error."""
    gpus: list[str] = []
    faults = []
    try:
        _require_grant()
        listed = list_gpus()
    except ScanError as obstacle:
        if request == "cuda":
            raise ScanError(f"--device cuda: {obstacle}") from obstacle
        notify(logging.INFO, f"using the CPU: {obstacle}")
        return ["cpu"]
    for gpu in listed:
        try:
            start(gpu)
            gpus.append(gpu)
        except ScanError as fault:
            faults.append(str(fault))
        if len(gpus) == most:
            break
    if not gpus and request == "cuda":
        raise ScanError(f"--device cuda: {'. '.join(faults)}")
    for text in faults:
        notify(logging.WARNING, f"{'leaving out a GPU' if gpus else 'using the CPU'}: {text}")
    return gpus or ["cpu"]


def describe(devices: Sequence[str]) -> str:
    if list(devices) == ["cpu"]:
        return "the CPU"
    from scanner.engines.cuda.gpu import open_gpu

    return ", ".join(str(open_gpu(device)) for device in devices)


def _require_grant() -> None:
    """SLURM names a job's GPUs in the variable, and by default hides no GPU from the others."""
    if "SLURM_JOB_ID" in os.environ and "CUDA_VISIBLE_DEVICES" not in os.environ:
        raise ScanError(
            "this SLURM job was granted no GPU; ask for one with --gpus, "
            "or name the GPUs that are yours in CUDA_VISIBLE_DEVICES"
        )


def _fit_gpus(engine: str, networks: Sequence[Model]) -> list[str]:
    """List the GPUs that could run the networks, and open a context on none."""
    try:
        from scanner.engines.cuda.library import cuda_version, cupy

        attribute = cupy.cuda.runtime.deviceGetAttribute
        capabilities = [
            10 * attribute(_CAPABILITY_MAJOR, index) + attribute(_CAPABILITY_MINOR, index)
            for index in range(cupy.cuda.runtime.getDeviceCount())  # in CUDA_VISIBLE_DEVICES
        ]
        toolkit, _ = cupy.cuda.nvrtc.getVersion()
    except Exception as error:  # a broken installation fails in many ways
        cause = str(error.__cause__ or error).strip().partition("\n")[0]
        cure = "check nvidia-smi, CUDA_VISIBLE_DEVICES and the installation"
        if any(importlib.metadata.distributions(name="cupy-cuda13x")):
            cure += f"; for a driver older than 580, run {_SWITCH}"
        raise ScanError(f"CuPy finds no GPU to use ({cause}); {cure}") from error
    if toolkit > cuda_version():
        raise ScanError(
            f"CuPy is for CUDA {cuda_version()} but was given the compiler of CUDA {toolkit}, "
            "which another library had loaded or installed; run pip install '.[cuda12]' or "
            "'.[cuda12,torch]' in a new environment"
        )
    oldest = 75 if toolkit >= 13 else 70
    gpus = [f"cuda:{index}" for index, own in enumerate(capabilities) if own >= oldest]
    if not gpus:
        cure = f"; for this GPU, run {_SWITCH}" if max(capabilities, default=0) >= 70 else ""
        raise ScanError(
            f"no GPU has the compute capability {oldest / 10} that CUDA {toolkit} needs here{cure}"
        )
    for model in networks:
        _require_runs_on_gpus(resolve_engine(engine, model), model)
    return gpus


def _require_runs_on_gpus(engine: str, model: Model) -> None:
    if (on_gpu := entry_for(engine, model).on_gpu) is None:
        raise ScanError(f"--engine {engine} runs on no GPU")
    engine_class(on_gpu).require_runs(model)
