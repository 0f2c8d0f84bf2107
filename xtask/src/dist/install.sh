#!/bin/sh
# Installs the cudascout program and its man pages on Linux, without root.
#
#   CUDASCOUT_PREFIX        where bin/ and share/man/ go [default: ~/.local]
#   CUDASCOUT_DOWNLOAD_URL  where the release's files are, for a mirror
#
# `cargo xtask dist` fills in the two values below.
set -eu

url='@URL@'
checksums='@CHECKSUMS@'

fail() {
    printf 'error: %s\n' "$1" >&2
    exit 1
}

# All the work is in a function, so a script whose download was cut short does nothing.
main() {
    url=${CUDASCOUT_DOWNLOAD_URL:-$url}
    prefix=${CUDASCOUT_PREFIX:-$HOME/.local}
    archive=cudascout-$(uname -m)-unknown-linux-gnu.tar.gz
    checksum=$(echo "$checksums" | grep " $archive\$" || true)
    if [ -z "$checksum" ] || [ "$(uname -s)" != Linux ]; then
        fail "this release has no program for $(uname -sm)"
    fi

    work=$(mktemp -d)
    trap 'rm -rf "$work"' EXIT
    if [ -n "$url" ]; then
        curl --fail --silent --show-error --location --output "$work/$archive" "${url%/}/$archive" ||
            fail "cannot download $archive"
    else
        cp -- "$(dirname -- "$0")/$archive" "$work" ||
            fail "put $archive beside this script, or set CUDASCOUT_DOWNLOAD_URL"
    fi
    (cd "$work" && echo "$checksum" | sha256sum -c >/dev/null 2>&1) ||
        fail "$archive does not have the checksum of this release, so nothing was installed"

    tar -xzf "$work/$archive" -C "$work" --no-same-owner
    mkdir -p -- "$prefix/bin" "$prefix/share/man/man1"
    # Renaming replaces the old program in one step, even while a build is running it.
    cp -- "$work/cudascout" "$prefix/bin/.cudascout.$$"
    version=$("$prefix/bin/.cudascout.$$" --version) || {
        rm -- "$prefix/bin/.cudascout.$$"
        fail "the program does not start here; it needs glibc 2.17 or later"
    }
    mv -f -- "$prefix/bin/.cudascout.$$" "$prefix/bin/cudascout"
    cp -- "$work"/man/*.1 "$prefix/share/man/man1"

    printf 'installed %s in %s\n' "$version" "$prefix/bin"
    case :$PATH: in
    *:"$prefix/bin":*) ;;
    *) printf 'add %s to your PATH to use it\n' "$prefix/bin" ;;
    esac
}

main
