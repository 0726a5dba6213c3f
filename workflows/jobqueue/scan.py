"""Scan on Dask workers that SLURM starts, and stop them afterwards.

It needs dask-jobqueue and cryptography.

\b
    python scan.py --jobs 20 --cores 8 --interface ib0 -- --tf all --genome hg19.fa --out '{tf}.bw'

The words after -- are options of tfbs-scan. Set the partition and the account in Dask's
jobqueue.yaml, or by SBATCH_PARTITION and SBATCH_ACCOUNT.
"""

import signal
import sys

import click
import dask
from dask_jobqueue import SLURMCluster
from scanner.cli.main import main as tfbs_scan


@click.command(help=__doc__)
@click.option("--jobs", default=4, show_default=True, help="Jobs to keep running.")
@click.option("--cores", default=8, show_default=True, help="For each job, with 1 GB each.")
@click.option("--gpus", default=0, show_default=True, help="For each job.")
@click.option("--walltime", default="01:00:00", show_default=True, help="For each job.")
@click.option("--interface", required=True, help="The network that the nodes share, such as ib0.")
@click.argument("words", nargs=-1, required=True)
def main(jobs: int, cores: int, gpus: int, walltime: str, interface: str, words: list[str]) -> None:
    signal.signal(signal.SIGTERM, signal.default_int_handler)  # so that the jobs are cancelled
    with SLURMCluster(
        cores=cores,
        processes=1,
        memory=f"{cores}GiB",
        walltime=walltime,
        job_extra_directives=[f"--gpus={gpus}"] if gpus else [],
        interface=interface,
        # Without TLS, anyone who can reach the scheduler could run code as you.
        security=True,
        shared_temp_directory=".",  # for the keys, which only you can read
        scheduler_options={"dashboard": False, "dashboard_address": "127.0.0.1:0"},
        worker_extra_args=["--no-dashboard", "--dashboard-address", "127.0.0.1:0"],
    ) as cluster:
        cluster.adapt(minimum_jobs=jobs, maximum_jobs=jobs)
        tls = {
            "ca-file": cluster.security.tls_ca_file,
            "client.cert": cluster.security.tls_client_cert,
            "client.key": cluster.security.tls_client_key,
        }
        dask.config.set({f"distributed.comm.tls.{name}": value for name, value in tls.items()})
        sys.exit(tfbs_scan([*words, "--scheduler", cluster.scheduler_address]))


if __name__ == "__main__":
    main()
