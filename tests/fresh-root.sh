#!/usr/bin/env bash
# Runs commands in a clone of this checkout, inside a fresh Debian 12, as a newcomer's machine would.
#
# usage: tests/fresh-root.sh FOLDER [COMMAND ...]
#
# Each COMMAND is a line for bash; by default, the README's jobs/quickstart.sh and tests/run.sh.
# debootstrap makes the root in FOLDER, unless this script has made one there before. The clone, in
# /srv/stint, is brought to the checkout's last commit. It needs root. The machine's package sources,
# certificates and proxy variables are passed on.
set -euo pipefail
checkout=$(realpath "$(dirname "$0")/..")
# shellcheck source=jobs/packages.sh
source "$checkout/jobs/packages.sh"

if [[ ${1:--} == -* ]] || ((EUID != 0)); then
    sed -n '2,/^set /s/^# \?//p' "$0" >&2
    exit 2
fi
root=$(realpath -m "$1")
shift
(($# > 0)) || set -- jobs/quickstart.sh tests/run.sh

# The lines of a sources.list for what this machine takes from Debian 12 itself.
debian_sources() {
    # shellcheck disable=SC2016 # these are apt's fields
    apt-get indextargets --format 'deb $(REPO_URI) $(RELEASE) $(COMPONENT)' 'Origin: Debian' \
        'Identifier: Packages' | grep ' bookworm' | sort -u
}

make_root() {
    local mirror file

    if [[ -e $root && -n $(ls -A "$root") ]]; then
        say "$root is not empty; name a new folder"
        exit 2
    fi
    install_packages debootstrap git
    mirror=$(debian_sources | awk '$3 == "bookworm" { print $2; exit }') || true

    say "Making a Debian 12 root in $root"
    unshare --mount debootstrap --variant=minbase --include=ca-certificates bookworm "$root" \
        ${mirror:+"$mirror"} >/dev/null
    [[ -z $mirror ]] || debian_sources >"$root/etc/apt/sources.list"
    apt-config dump | { grep -E '^Acquire::(https?::|Check-)' || true; } \
        >"$root/etc/apt/apt.conf.d/90machine"
    for file in /etc/{hosts,pip.conf} /usr/local/share/ca-certificates; do
        [[ ! -e $file ]] || cp -RL --parents "$file" "$root"
    done
    chroot "$root" update-ca-certificates &>/dev/null
    echo force-unsafe-io >"$root/etc/dpkg/dpkg.cfg.d/throwaway"

    # Packages must not start their daemons, which would share this machine's network.
    printf '#!/bin/sh\nexit 101\n' >"$root/usr/sbin/policy-rc.d"
    chmod +x "$root/usr/sbin/policy-rc.d"
    git clone --quiet "file://$checkout" "$root/srv/stint"
}

[[ -d $root/srv/stint/.git ]] || make_root
git -C "$root/srv/stint" fetch --quiet "file://$checkout" HEAD
git -C "$root/srv/stint" checkout --quiet --detach FETCH_HEAD

variables=(HOME=/root PATH=/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin LANG=C.UTF-8)
for name in $(compgen -e); do
    case ${name^^} in
    *_PROXY | SSL_CERT_* | *_CA_BUNDLE | PIP_CERT | PIP_INDEX_URL | HF_HUB_* | HF_ENDPOINT | TERM)
        variables+=("$name=${!name}")
        ;;
    esac
done

# The root is a mount of its own, so that the commands can make mount namespaces in turn.
for command in "$@"; do
    say "In $root: $command"
    # shellcheck disable=SC2016
    unshare --mount bash -ec '
        mount --bind "$0" "$0"
        for folder in proc sys dev; do mount --rbind "/$folder" "$0/$folder"; done
        exec chroot "$0" "$@"' \
        "$root" env --ignore-environment --chdir=/srv/stint "${variables[@]}" bash -ec "$command"
done
