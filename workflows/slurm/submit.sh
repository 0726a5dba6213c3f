#!/usr/bin/env bash
# Submit one scan as a SLURM job array, and a job that finishes it. Run it again to resume.
#
#   submit.sh all.zarr --tf all --genome hg19.fa --out '{tf}.bw' [--parts N] [other scan options]
#
# Set the jobs' size in part.sbatch and finish.sbatch, and the rest by SBATCH_PARTITION and its kin.
set -euo pipefail

store=${1:?give the store, and then the options of tfbs-scan plan}
shift
here=$(dirname "$0")

forecast=$(tfbs-scan plan --store "$store" "$@")
echo "$forecast"
parts=$(awk '$1 == "parts" { print $2 }' <<< "$forecast")

array=$(sbatch --parsable --array "1-$parts" "$here/part.sbatch" "$store")
array=${array%%;*}
# After any outcome, so that its log lists the parts that failed.
finish=$(sbatch --parsable --dependency "afterany:$array" "$here/finish.sbatch" "$store")
echo "submitted the array $array, and job ${finish%%;*} to finish it"
