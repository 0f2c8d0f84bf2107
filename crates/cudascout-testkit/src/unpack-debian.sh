#!/bin/bash
# Usage: unpack-debian.sh ROOT PACKAGE...
# Unpacks Debian 12's non-free packages, and leaves this machine's own sources as they are.
set -euo pipefail
root=$1
mkdir -p "$root"/apt/{none,lists/partial,archives/partial}
cd "$root/apt"

# shellcheck disable=SC2016 # The variable is apt's.
mirror=$(apt-get indextargets --no-release-info --format '$(REPO_URI)' 'Release: bookworm' | sed -n 1p)
keys=/usr/share/keyrings/debian-archive-keyring.gpg
echo "deb [signed-by=$keys] ${mirror:?this is not Debian 12} bookworm non-free contrib" >sources.list
apt=(apt-get -qq -o "Dir::Etc::SourceList=$PWD/sources.list" -o "Dir::Etc::SourceParts=$PWD/none"
    -o "Dir::State::Lists=$PWD/lists" -o "Dir::Cache=$PWD")
"${apt[@]}" update
"${apt[@]}" download "${@:2}"

# The static maths libraries would take 2.7 GB.
for package in *.deb; do
    dpkg --fsys-tarfile "$package" | tar -xC "$root" --exclude 'lib[cn][upv][bfrspj]*_static*.a'
done
rm -r "$root/apt"
