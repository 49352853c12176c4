#!/usr/bin/env bash
# Runs a command in a network namespace of its own, whose loopback carries RATE in all, with Open MPI
# kept to TCP. So ranks on one machine stand for ranks on several.
#
# usage: tests/bench/slow-link.sh RATE COMMAND...    such as 2gbit; it needs ip and tc
set -euo pipefail

if (($# < 2)); then
    echo "usage: $0 RATE COMMAND..." >&2
    exit 2
fi

export OMPI_MCA_pml=ob1 OMPI_MCA_btl=self,tcp
# shellcheck disable=SC2016 # the inner shell expands them
exec unshare --net --map-root-user bash -ec '
    ip link set lo up
    tc qdisc add dev lo root tbf rate "$1" burst 1mb latency 100ms
    exec "${@:2}"' - "$@"
