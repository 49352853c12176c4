#!/usr/bin/env bash
# A private Slurm on this machine, for tests and for rehearsing a preemption. It has its
# own configuration, munge key and loopback ports, so it never meets a site's cluster.
set -euo pipefail

readonly usage="usage: $0 start DIR [--nodes N] [--gpus N] [--grace SECONDS] [--conf LINE]
       $0 preempt DIR [SECONDS]
       $0 stop DIR

start     starts it in DIR, a new folder; 'source DIR/env' then points a shell at it.
          --nodes sets their number, from 1 to 9 (2); --gpus gives each N make-believe GPUs;
          --grace sets the grace time (60); each --conf adds a line to slurm.conf
preempt   takes all nodes with a job of higher priority, and returns when that has run
stop      ends its jobs and daemons, and leaves their logs in DIR"

PATH=$PATH:/usr/sbin:/sbin

fail() {
    echo "private-slurm: $*" >&2
    exit 1
}

misuse() {
    echo "$usage" >&2
    exit 2
}

# wait_until SECONDS COMMAND...
wait_until() {
    local deadline=$((SECONDS + $1))

    until "${@:2}"; do
        ((SECONDS < deadline)) || return 1
        sleep 0.1
    done
}

require_programs() {
    local program

    for program in munged slurmctld slurmd sbatch; do
        command -v "$program" >/dev/null || fail "$program is missing; on Debian and Ubuntu," \
            "install the packages slurmctld slurmd slurm-client munge"
    done
}

make_folder() {
    if [[ -e $dir/env && -L $dir/alias ]]; then
        [[ -z $(own_processes) ]] || fail "$dir holds a running cluster; stop it first"
        remove_alias
        rm -rf "${dir:?}"/{state,spool,gpus,munge.*,*.log}
    elif [[ -n $(ls -A "$dir") ]]; then
        fail "$dir is not empty; name a new folder"
    fi
    chmod 700 "$dir"
    mkdir -p "$dir"/{state,spool,gpus}

    # Slurm gets the folder under a short, plain name: a socket's path may have only 107 bytes. The
    # name also reserves the ports, against a cluster that is starting at the same time.
    until port=$(free_ports) && alias=/tmp/stint-slurm.$port && ln -sT "$dir" "$alias" 2>/dev/null; do
        [[ -w /tmp ]] || fail "cannot write in /tmp"
    done
    ln -sfT "$alias" "$dir/alias"
}

remove_alias() {
    [[ ! $alias -ef $dir ]] || rm "$alias"
}

# The first of ten ports in a row that nothing uses, below those that the kernel hands out.
free_ports() {
    local port pattern

    while true; do
        port=$((20000 + RANDOM % 1200 * 10))
        pattern=$(seq $port $((port + 9)) | xargs printf '|%04X')
        grep -qsE ":(${pattern#|}) " /proc/net/tcp /proc/net/tcp6 || break
    done
    echo "$port"
}

write_slurm_conf() {
    local host gres=
    host=$(hostname)
    ((gpus == 0)) || gres=Gres=gpu:$gpus

    cat >"$dir/slurm.conf" <<END
ClusterName=private
SlurmctldHost=${host%%.*}($host)
SlurmctldPort=$port
SlurmUser=$(id -un)
SlurmdUser=$(id -un)
CommunicationParameters=NoInAddrAny,NoCtldInAddrAny
# A requeued job waits for cred_expire seconds.
AuthInfo=socket=$alias/munge.socket,cred_expire=5
# Logs and run folders are named for job ids, so each cluster starts from another.
FirstJobId=${port}01

StateSaveLocation=$alias/state
SlurmdSpoolDir=$alias/spool/%n
TmpFS=$alias/spool/%n
SlurmctldPidFile=$alias/state/slurmctld.pid
SlurmdPidFile=$alias/state/%n.pid
SlurmctldLogFile=$alias/slurmctld.log
SlurmdLogFile=$alias/%n.log
MailProg=/bin/true

ProctrackType=proctrack/linuxproc
TaskPlugin=task/none
JobAcctGatherType=jobacct_gather/none
SelectType=select/cons_tres
SelectTypeParameters=CR_CPU
GresTypes=gpu
SlurmdParameters=config_overrides
SchedulerParameters=sched_interval=1,batch_sched_delay=0,bf_interval=1
PreemptType=preempt/partition_prio
PreemptMode=REQUEUE
KillWait=30
SlurmdTimeout=60
ReturnToService=2

NodeName=DEFAULT CPUs=4 RealMemory=16384 $gres
$(for ((node = 1; node <= nodes; node++)); do
        echo "NodeName=n$node NodeHostname=${host%%.*} NodeAddr=$host Port=$((port + node))"
    done)

PartitionName=DEFAULT      Nodes=n[1-$nodes] PriorityTier=1
PartitionName=low          PreemptMode=REQUEUE Default=YES
PartitionName=grace        PreemptMode=REQUEUE GraceTime=$grace
PartitionName=cancel       PreemptMode=CANCEL
PartitionName=cancel-grace PreemptMode=CANCEL GraceTime=$grace
PartitionName=high         PreemptMode=OFF PriorityTier=10
$lines
END
    # Otherwise slurmd wants a cgroup mount and systemd.
    echo CgroupPlugin=cgroup/v1 >"$dir/cgroup.conf"
}

# Slurm takes any device for a GPU.
write_gres_conf() {
    local index

    for ((index = 0; index < gpus; index++)); do
        ln -s /dev/null "$dir/gpus/$index"
        echo "Name=gpu File=$alias/gpus/$index"
    done >"$dir/gres.conf"
}

write_env() {
    cat >"$dir/env" <<END
# Points a shell at the private cluster, and away from any other.
unset \$(env | sed -nE 's/^((SLURMD?|SBATCH|SRUN|SALLOC|SQUEUE|SINFO|SCANCEL|SCONTROL|PMIX?)_\w*)=.*/\1/p')
export SLURM_CONF=$(printf %q "$dir/slurm.conf")

# The nodes look like two hosts to Open MPI, but share this one's loopback and cores.
export OMPI_MCA_pml=ob1 OMPI_MCA_btl=self,tcp OMPI_MCA_mpi_yield_when_idle=1
export OMPI_MCA_btl_tcp_if_include=lo OMPI_MCA_oob_tcp_if_include=lo
# The same for MPICH.
export UCX_NET_DEVICES=lo FI_TCP_IFACE=lo
END
}

is_loopback() {
    [[ $(getent ahostsv4 "$1") == "127.0.0.1 "* ]]
}

# Slurm listens on the address of the host's name, and cannot be given another. Where that is not
# 127.0.0.1, as on Debian and in containers, nss_wrapper calls the host "localhost" for this cluster.
keep_to_loopback() {
    is_loopback localhost || fail "Slurm resolves no name on a machine whose only address is" \
        "127.0.0.1; give it another, as with 'ip address add 127.0.0.2/8 dev lo'"
    ! is_loopback "$(hostname)" || return 0
    [[ -z $(LD_PRELOAD=libnss_wrapper.so env true 2>&1) ]] ||
        fail "the name $(hostname) does not stand for 127.0.0.1, where Slurm must listen;" \
            "install nss_wrapper (on Debian and Ubuntu, the package libnss-wrapper)"

    echo 'export LD_PRELOAD=libnss_wrapper.so NSS_WRAPPER_HOSTNAME=localhost' >>"$dir/env"
}

enter_cluster() {
    [[ -e $dir/env && -L $dir/alias ]] || fail "$dir holds no private cluster"
    # shellcheck source=/dev/null
    source "$dir/env"
}

# Every daemon works in the cluster's folder, by which own_processes() knows it.
start_daemon() {
    (cd "$dir" && exec setsid "$@" </dev/null >>daemons.log 2>&1) &
    daemons+=($!)
}

daemons_alive() {
    local pid

    for pid in "${daemons[@]}"; do
        kill -0 "$pid" 2>/dev/null || fail "a daemon did not start:" \
            $'\n'"$(tail -n 8 "$dir/daemons.log")"
    done
}

munge_ready() {
    daemons_alive
    [[ -S $dir/munge.socket ]]
}

controller_ready() {
    daemons_alive
    grep -qs 'Running as primary' "$dir/slurmctld.log"
}

nodes_ready() {
    daemons_alive
    [[ $(sinfo --noheader --partition=low --format='%D %t' 2>/dev/null) == "$nodes idle" ]]
}

start() {
    local nodes=2 gpus=0 grace=60 lines="" daemons=() port node

    while (($# > 0)); do
        [[ ${2-} =~ ^(0|[1-9][0-9]{0,3})$ || ($1 == --conf && ${2-} == *=*) ]] || misuse
        case $1 in
        --conf) lines+=$2$'\n' ;;
        --nodes) nodes=$2 ;;
        --gpus) gpus=$2 ;;
        --grace) grace=$2 ;;
        *) misuse ;;
        esac
        shift 2
    done
    ((nodes >= 1 && nodes <= 9)) || misuse
    require_programs
    mkdir -p "$dir"
    make_folder

    trap end_processes EXIT
    write_env
    keep_to_loopback
    enter_cluster
    write_slurm_conf
    write_gres_conf

    (umask 077 && head -c 128 /dev/urandom >"$dir/munge.key")
    # Without --force, munged insists on a socket that every user can reach.
    start_daemon munged --foreground --force --socket="$alias/munge.socket" \
        --key-file="$alias/munge.key" --pid-file="$alias/munge.pid" --seed-file="$alias/munge.seed"
    wait_until 60 munge_ready || fail "munged did not come up; see $dir/daemons.log"
    start_daemon slurmctld -D -c
    wait_until 60 controller_ready || fail "slurmctld did not come up; see $dir/slurmctld.log"
    for ((node = 1; node <= nodes; node++)); do
        mkdir "$dir/spool/n$node"
        start_daemon slurmd -D -N "n$node"
    done
    wait_until 60 nodes_ready || fail "the nodes did not come up; see $dir/n1.log"
    trap - EXIT

    echo "A private Slurm is up, with the nodes n[1-$nodes]. To use it:" \
        "source $(printf %q "$dir/env")" >&2
}

preempt() {
    [[ $# -le 1 && ${1-1} =~ ^[0-9]+$ ]] || misuse
    enter_cluster
    [[ -n $(own_processes) ]] || fail "the cluster in $dir is not running"
    srun --quiet --partition=high --job-name=urgent --exclusive \
        --nodes="$(grep -c '^NodeName=n' "$dir/slurm.conf")" sleep "${1-1}" </dev/null
}

# The ids of this cluster's daemons, and of its jobs' processes.
own_processes() {
    local process name

    for process in /proc/[0-9]*; do
        [[ $process/cwd -ef $dir ]] && read -r name <"$process/comm" &&
            [[ $name =~ ^(munged|slurm(ctl|script|step)?d)$ ]] && echo "${process#/proc/}"
    done 2>/dev/null
    grep -lszxF "SLURM_CONF=$dir/slurm.conf" /proc/[0-9]*/environ |
        xargs -r grep -lsz '^SLURMD_NODENAME=' | cut -d / -f 3 || true
}

# Sends a signal to whatever is left, and succeeds if nothing was.
none_left_for() {
    local pids
    mapfile -t pids < <(own_processes)

    ((${#pids[@]} > 0)) || return 0
    kill "-$1" "${pids[@]}" 2>/dev/null
    return 1
}

end_processes() {
    wait_until 3 none_left_for TERM || wait_until 30 none_left_for KILL ||
        fail "these processes would not end: $(own_processes | xargs)"
    remove_alias
}

queue_empty() {
    [[ -z $(timeout 5 squeue --noheader 2>/dev/null) ]]
}

stop() {
    (($# == 0)) || misuse
    enter_cluster

    # Cancelled jobs get the time to write a checkpoint.
    if [[ -S $dir/munge.socket ]] && timeout 5 scancel --user="$(id -un)" 2>/dev/null; then
        wait_until 30 queue_empty || true
    fi
    end_processes
}

[[ ${1-} != @(-h|--help) ]] || { echo "$usage" && exit; }
[[ ${1-} == @(start|preempt|stop) && ${2-} == [!-]* ]] || misuse
dir=$(realpath -m "$2")
alias=$(readlink "$dir/alias" || true)
"$1" "${@:3}"
