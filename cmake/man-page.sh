#!/usr/bin/env bash
# man-page.sh STINT FILE: writes the man page, from what the program's help says.
set -euo pipefail
stint=$1

as_roff() {
    sed -e 's/\\/\\e/g' -e 's/-/\\-/g' -e "s/'/\\\\(aq/g" -e 's/^\./\\\&./'
}

describe_command() {
    printf '.SS %s\n' "$1"
    "$stint" help "$1" | as_roff | sed -e '1s/^usage: \(.*\)/\\fB\1\\fR/' -e '4s/.*/.PP\n.nf/'
    echo .fi
}

describe_keys() {
    "$stint" help config | tail -n +3 | tr -d '`' | as_roff | awk -F ' [|] ' '{
        sub(/^[|] /, "", $1)
        sub(/ [|]$/, "", $4)
        fallback = $3 == "" ? "" : $3 == "required" ? "; required" : "; default: " $3
        printf ".TP\n\\fB%s\\fR (%s%s)\n\\&%s\n", $1, $2, fallback, $4
    }'
}

help=$("$stint" help)
commands=$(sed -n 's/^  \([a-z]\+\) .*/\1/p' <<<"$help")
{
    printf '.TH STINT 1 "" "%s"\n.ad l\n.nh\n' "$("$stint" --version)"
    printf '%s\n' .SH\ NAME 'stint \- train neural networks as Slurm batch jobs'
    printf '%s\n' .SH\ SYNOPSIS '.B stint' 'COMMAND ...' .SH\ DESCRIPTION
    sed '/^$/,$d' <<<"$help" | as_roff
    echo .SH COMMANDS
    for command in $commands; do
        describe_command "$command"
    done
    echo .SH CONFIG KEYS
    describe_keys
    printf '%s\n' '.SH SEE ALSO' '.BR sbatch (1),' 'and the manual in share/doc/stint.'
} >"$2"
