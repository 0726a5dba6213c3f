"""How much of the machine a run may use."""

import os


def available_cores() -> int:
    """Count the cores that this job may use, by its affinity, its cgroup and SLURM."""
    from dask.system import cpu_count

    return min(cpu_count(), int(os.environ.get("SLURM_CPUS_PER_TASK") or cpu_count()))
