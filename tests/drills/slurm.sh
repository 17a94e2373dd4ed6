#!/usr/bin/env bash
# Run a study locally and on a one-host Slurm that listens on loopback, and compare the tables.
# For a disposable Debian machine, as root: ./run --extra slurm tests/drills/slurm.sh [CONFIG]
set -euo pipefail
study_config=$(realpath "${1:-$(dirname "$0")/small.yaml}")
slurm_config=/etc/slurm/slurm.conf
if [ -e "$slurm_config" ]; then
    echo "$slurm_config exists: this machine already has a Slurm installation." >&2
    exit 1
fi
if ! command -v slurmctld >/dev/null; then
    apt-get update -qq && apt-get install -y -qq slurmctld slurmd slurm-client munge >/dev/null
fi

scratch_directory=$(mktemp -d)
chmod 755 "$scratch_directory"
daemon_pids=()
stop_daemons() {
    kill "${daemon_pids[@]}" 2>/dev/null || true
    wait
    rm -rf "$slurm_config" "$scratch_directory"
}
trap stop_daemons EXIT
cd "$scratch_directory"

mkdir -p state spool /etc/slurm
cat > "$slurm_config" <<CONF
ClusterName=drill
SlurmctldHost=localhost(127.0.0.1)
CommunicationParameters=NoCtldInAddrAny,NoInAddrAny
SlurmUser=root
AuthInfo=socket=$scratch_directory/munge.socket
ProctrackType=proctrack/linuxproc
TaskPlugin=task/none
MpiDefault=none
SelectType=select/cons_tres
SelectTypeParameters=CR_CPU_Memory
StateSaveLocation=$scratch_directory/state
SlurmdSpoolDir=$scratch_directory/spool
SlurmctldPidFile=$scratch_directory/slurmctld.pid
SlurmdPidFile=$scratch_directory/slurmd.pid
NodeName=localhost NodeAddr=127.0.0.1 CPUs=$(nproc) RealMemory=4000
PartitionName=main Nodes=localhost Default=YES MaxTime=INFINITE State=UP
CONF
mungekey --create --keyfile munge.key
munged --foreground --force --key-file "$scratch_directory/munge.key" --socket "$scratch_directory/munge.socket" \
    --pid-file "$scratch_directory/munge.pid" --seed-file "$scratch_directory/munge.seed" >munged.log 2>&1 &
daemon_pids+=($!)
sleep 1
slurmctld -D >slurmctld.log 2>&1 &
daemon_pids+=($!)
slurmd -D -N localhost >slurmd.log 2>&1 &
daemon_pids+=($!)
timeout 60 sh -c 'until sinfo -h -o %t | grep -qx idle; do sleep 1; done' || { tail ./*.log; exit 1; }

# Run the study in the directory $1 with the remaining arguments, and write $1.sums.
run_study() {
    hiddentree init "$1"
    (cd "$1" && snakemake "${@:2}" --configfile "$study_config" >run.log 2>&1) || { tail -50 "$1/run.log"; exit 1; }
    (cd "$1" && find results reports -name '*.csv' | sort | xargs sha256sum) >"$1.sums"
}
run_study local --cores 2
run_study cluster --profile profiles/slurm
diff local.sums cluster.sums
echo "$(grep -c 'submitted with SLURM jobid' cluster/run.log) Slurm jobs wrote" \
    "$(wc -l <cluster.sums) tables, all equal to those of the local run."
