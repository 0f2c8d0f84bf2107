# shellcheck shell=bash
# shellcheck disable=SC2154,SC1091 # Nix sets the inputs and outputs.

# A minimal mock of stdenv's setup script: only what a setup hook relies on.
set -euo pipefail
shopt -s inherit_errexit
[[ ! -e .attrs.sh ]] || source .attrs.sh
export PATH=/usr/bin:/bin NIX_CFLAGS_COMPILE='' NIX_LDFLAGS=''

declare -a inputs=() offsets=() nativeEnvHooks=() hostEnvHooks=()

addEnvHooks() {
    if (($1 < 0)); then nativeEnvHooks+=("$2"); else hostEnvHooks+=("$2"); fi
}

getAllOutputNames() {
    if [[ ${outputs@a} == A ]]; then echo "${!outputs[*]}"; else echo "$outputs"; fi
}

runHook() {
    local hook hooks="${1%Hook}Hooks[@]"
    eval "${!1-}"
    for hook in ${!hooks+"${!hooks}"}; do "$hook"; done
}

addInput() {
    local path=$1 offset=$2 index next
    for index in "${!inputs[@]}"; do
        [[ "${inputs[index]} ${offsets[index]}" != "$path $offset" ]] || return 0
    done
    inputs+=("$path") offsets+=("$offset")
    for next in $(listed "$path" propagated-build-inputs); do addInput "$next" "$offset"; done
    for next in $(listed "$path" propagated-native-build-inputs); do
        ((offset < 0)) || addInput "$next" -1
    done
}

listed() {
    [[ ! -e $1/nix-support/$2 ]] || cat "$1/nix-support/$2"
}

activate() {
    # shellcheck disable=SC2034 # The hooks read them.
    local hostOffset=$2 targetOffset=$(($2 + 1))
    if isFor "$2" -1; then PATH=$1/bin:$PATH; fi
    [[ ! -e $1/nix-support/setup-hook ]] || source "$1/nix-support/setup-hook"
}

isFor() {
    [[ -z ${strictDeps-} || $1 == "$2" ]]
}

addCompilerFlags() {
    [[ ! -d $1/include ]] || NIX_CFLAGS_COMPILE+=" -isystem $1/include"
    [[ ! -d $1/lib ]] || NIX_LDFLAGS+=" -L$1/lib -Wl,-rpath,$1/lib"
}
addEnvHooks 0 addCompilerFlags

# shellcheck disable=SC2048 # They are words in one string, or arrays.
for path in ${nativeBuildInputs[*]-}; do addInput "$path" -1; done
# shellcheck disable=SC2048
for path in ${buildInputs[*]-}; do addInput "$path" 0; done
for input in "${!inputs[@]}"; do activate "${inputs[input]}" "${offsets[input]}"; done
for input in "${!inputs[@]}"; do
    if isFor "${offsets[input]}" -1; then
        for hook in "${nativeEnvHooks[@]}"; do "$hook" "${inputs[input]}"; done
    fi
    if isFor "${offsets[input]}" 0; then
        for hook in "${hostEnvHooks[@]}"; do "$hook" "${inputs[input]}"; done
    fi
done
# As in nixpkgs, stdenv's own hooks are registered after those of the inputs.
propagateToDev() {
    [[ -z ${dev-} ]] || echo "$out" >"$dev/propagated"
}
postFixupHooks+=(propagateToDev)
if [[ ${outputs@a} == A ]]; then
    for output in "${!outputs[@]}"; do export "$output=${outputs[$output]}"; done
fi
runHook postHook
