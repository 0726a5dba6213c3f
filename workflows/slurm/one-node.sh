#!/usr/bin/env bash
# Run a command beside a throw-away one-node SLURM, to try the workflows. Needs root, and Debian's
# slurm-wlm and iproute2. It has a network of its own with loopback only, and ends with the command.
#
#   sudo env PATH="$PATH" one-node.sh bash
set -euo pipefail

if [[ $$ != 1 ]]; then
    exec unshare --net --uts --pid --mount-proc --kill-child bash "$0" "$@"
fi
ip link set lo up
ip address add 127.0.0.2/8 dev lo # with 127.0.0.1 alone, glibc resolves no address for SLURM
hostname localhost
state=$(mktemp -d)
trap 'rm -rf "$state"' EXIT
chmod 755 "$state"

cores=$(nproc)
((cores >= 2)) || cores=2 # or the job that finishes a scan would wait for ever

export SLURM_CONF=$state/slurm.conf
cat > "$SLURM_CONF" << END
ClusterName=trial
SlurmctldHost=localhost(127.0.0.1)
CommunicationParameters=NoInAddrAny,NoCtldInAddrAny
AuthInfo=socket=$state/munge
StateSaveLocation=$state
SlurmdSpoolDir=$state/spool
SlurmctldPidFile=$state/slurmctld.pid
SlurmdPidFile=$state/slurmd.pid
ProctrackType=proctrack/linuxproc
SelectType=select/cons_tres
SelectTypeParameters=CR_Core
SlurmdParameters=config_overrides
NodeName=localhost NodeAddr=127.0.0.1 CPUs=$cores RealMemory=8000
PartitionName=trial Nodes=localhost Default=YES
END
mungekey --keyfile "$state/key"
munged --key-file "$state/key" --socket "$state/munge" --pid-file "$state/munged.pid" \
    --log-file "$state/munged.log" --seed-file "$state/seed" --force
slurmctld
slurmd
timeout 60 sh -c 'until sinfo --noheader --format %t | grep -qx idle; do sleep 1; done'
"$@"
