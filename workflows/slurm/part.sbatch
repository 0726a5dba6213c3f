#!/usr/bin/env bash
#SBATCH --job-name=tfbs-part
#SBATCH --output=tfbs-part-%A-%a.log
#SBATCH --cpus-per-task=1
#SBATCH --mem=1G
#SBATCH --time=1:00:00
#SBATCH --requeue
exec tfbs-scan part -- "$1" "$SLURM_ARRAY_TASK_ID"
