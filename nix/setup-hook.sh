# shellcheck shell=bash
# shellcheck disable=SC2154 # stdenv sets the offsets, and cudascout the list to propagate.

# Lets a Nix build or shell treat CUDA's many store paths as one toolkit. It replaces nixpkgs'
# setupCudaHook, and shares that hook's run-once flag. The values of the variables are worked out by
# `cudascout env --shell nix`.

# Run only when the hook is in nativeBuildInputs.
((hostOffset == -1 && targetOffset == 0)) || return 0

cudascoutOffsets=
((${NIX_DEBUG:-0} < 1)) || cudascoutOffsets=" (hostOffset=$hostOffset, targetOffset=$targetOffset)"
if [[ -n ${cudaSetupHookOnce-} ]]; then
    echo "Skipping the cudascout hook$cudascoutOffsets: a CUDA hook was propagated more than once" >&2
    return 0
fi
echo "Sourcing the cudascout hook$cudascoutOffsets" >&2
declare -g cudaSetupHookOnce=1

export CUDASCOUT_NIX_INPUTS=
cudascoutRecordInput() {
    # Record only CUDA's inputs: a list of all inputs could exceed the size limit of a variable.
    if [[ -e $1/nix-support/include-in-cudatoolkit-root || -e $1/nix-support/cuda-component ]]; then
        CUDASCOUT_NIX_INPUTS+=" $1"
    fi
}
addEnvHooks "$targetOffset" cudascoutRecordInput

cudascoutSetup() {
    local name values script settings=(CUDASCOUT_NIX_CXX=@ccFullPath@)
    # Pass these variables explicitly. With __structuredAttrs they are not exported, and some are
    # arrays.
    for name in {b,nativeB,propagatedB,propagatedNativeB}uildInputs cmakeFlags NIX_DEBUG \
        CUDAToolkit_{ROOT,INCLUDE_DIR} CUDAHOSTCXX NVCC_PREPEND_FLAGS \
        dontSetupCUDAToolkitCompilers dontCompressFatbin nvccDontPrependCudartFlags; do
        values="${name}[*]"
        settings+=("$name=${!values-}")
    done
    script=$(env "${settings[@]}" @cudascout@ env --shell nix)
    eval "$script"
}
# Set up twice: at once, because a Nix shell runs no phases, and again before configuring, because
# the build's own preConfigure may have replaced the flags.
postHooks+=(cudascoutSetup)
preConfigureHooks+=(cudascoutSetup)

# Prints the other outputs that the output $1 may refer to. An output that refers to $1, directly or
# not, is left out, because Nix rejects a cycle among outputs.
cudascoutSiblings() {
    local output path barred=("$1") free=() before=0
    while ((before < ${#barred[@]})); do
        before=${#barred[@]} free=()
        for output in $(getAllOutputNames); do
            path=${!output}
            [[ " ${barred[*]} " != *" $path "* ]] || continue
            if cudascoutRefersTo "$path" "${barred[@]}"; then barred+=("$path"); else free+=("$path"); fi
        done
    done
    echo "${free[*]}"
}

cudascoutRefersTo() {
    local other
    for other in "${@:2}"; do
        grep -rqsF "${other##*/}" "$1" && return 0
        [[ -z $(find "$1" -lname "*${other##*/}*" -print -quit 2>/dev/null) ]] || return 0
    done
    return 1
}

cudascoutPropagate() {
    [[ -n ${cudaPropagateToOutput-} ]] || return 0
    local target=${!cudaPropagateToOutput} siblings
    ((${NIX_DEBUG:-0} < 1)) || echo "cudascout: propagating CUDA to $target" >&2
    read -ra siblings <<<"$(cudascoutSiblings "$target")"
    mkdir -p "$target/nix-support"
    echo " @setupCudaHook@" >>"$target/nix-support/propagated-native-build-inputs"
    echo " ${cudascoutPropagatedInputs[*]} ${siblings[*]}" >>"$target/nix-support/propagated-build-inputs"
}
# Propagation must run after stdenv's own fixup hooks, which add references between the outputs.
cudascoutPropagateLast() { postFixupHooks+=(cudascoutPropagate); }
postHooks+=(cudascoutPropagateLast)
