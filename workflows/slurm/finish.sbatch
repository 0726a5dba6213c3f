#!/usr/bin/env bash
#SBATCH --job-name=tfbs-finish
#SBATCH --output=tfbs-finish-%j.log
# Each core writes a factor's files at a time, so ask for more when there are many factors.
#SBATCH --cpus-per-task=2
#SBATCH --mem-per-cpu=1G
#SBATCH --time=4:00:00
#SBATCH --requeue
exec tfbs-scan finish -- "$1"
