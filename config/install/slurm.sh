#!/usr/bin/env bash
# This example has not run under Slurm. Run `sbatch slurm.sh MODEL` from a folder that all hosts share.
# The first host runs the front and a prefill group, and every other host runs a decode group.
# Clients need the key in baton-JOB/api-keys, which only you can read.
#SBATCH --nodes=3 --ntasks-per-node=1 --exclusive --gpus-per-node=8 --signal=TERM@60
set -euo pipefail

umask 077
folder=$PWD/baton-$SLURM_JOB_ID
config=$folder/cluster.toml
mkdir "$folder"
head --bytes=32 /dev/urandom | base32 --wrap=0 | tr --delete = >"$folder/api-keys"
cat >"$config" <<END
model.path = "$1"
server.host = "0.0.0.0"
server.api_key_file = "api-keys"
cluster.state_dir = "$(mktemp --dry-run /tmp/baton-XXXXXXXXXXXX)"
END

role=prefill
for host in $(scontrol show hostnames "$SLURM_JOB_NODELIST"); do
  cat >>"$config" <<END
[[node]]
name = "$host"
host = "$host"
[[group]]
node = "$host"
role = "$role"
tp = 8
END
  role=decode
done

baton certs "$config"
# shellcheck disable=SC2016 # Each host's shell expands $SLURMD_NODENAME.
srun --no-kill --kill-on-bad-exit=0 sh -c 'exec baton up "$0" --node "$SLURMD_NODENAME"' "$config"
