"""How much of the machine a run may use."""

import os

from scanner.errors import require_between

MAX_WORKERS = 4096

# SLURM, Grid Engine, LSF, PBS Pro and Torque. Not every site enforces a grant with cgroups.
_GRANTS = (
    "SLURM_CPUS_PER_TASK",
    "SLURM_CPUS_ON_NODE",
    "NSLOTS",
    "LSB_DJOB_NUMPROC",
    "NCPUS",
    "PBS_NUM_PPN",
)


def available_cores() -> int:
    """Count the cores that this job may use, by its affinity, its cgroup and its batch system."""
    from dask.system import cpu_count

    granted = [int(text) for name in _GRANTS if (text := os.environ.get(name, "")).isdecimal()]
    return min([cpu_count(), *filter(None, granted)])


def thread_count(workers: int | None) -> int:
    """Check `--workers`, or give its default."""
    require_between("--workers", workers, 1, MAX_WORKERS)
    return int(workers or available_cores())
