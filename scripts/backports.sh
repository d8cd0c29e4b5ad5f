# SPDX-License-Identifier: MIT
# shellcheck shell=bash
# Debian 13 and its backports, through the mirror that apt is set up with. Sourced after cache.sh.
# The lists and downloads go into ./apt.

release=trixie
backports=$release-backports

# backports_apt PROGRAM ARGUMENT...: to this apt nothing is installed, so it gets all of a package's
# dependencies.
backports_apt() {
    local program=$1
    shift
    private_apt "$program" -o Dir::Etc::SourceList="$PWD/apt/sources.list" \
        -o Dir::State::Lists="$PWD/apt/lists" -o Dir::Cache="$PWD/apt/cache" \
        -o Dir::State::status=/dev/null "$@"
}

update_backports_apt() {
    local mirror
    update_private_apt
    # shellcheck disable=SC2154 # from cache.sh
    mirror=$(awk -v suite="$(os_release VERSION_CODENAME)" '$3 == suite { print $2; exit }' \
        "$cache/apt/sources.list")
    mkdir -p apt/lists/partial apt/cache/archives/partial
    printf '%s main\n' "deb $mirror $release" "deb $mirror $backports" "deb-src $mirror $backports" \
        >apt/sources.list
    logged "reading the package lists of $backports" backports_apt apt-get update --error-on=any
}
