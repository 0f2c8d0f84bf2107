#!/usr/bin/env bash
# The two steps of action.yml: `keys` names its caches, and `install` does the rest.
set -euo pipefail

command=$RUNNER_TOOL_CACHE/cudascout/command
export CUDASCOUT_DIR=$RUNNER_TOOL_CACHE/cudascout/data

case $1 in
keys)
    # A command that was built on one image may need a newer glibc than another has.
    machine=${ImageOS:-$RUNNER_OS}-$RUNNER_ARCH
    sources=$(cd "$GITHUB_ACTION_PATH" && find Cargo.* crates/*/Cargo.toml crates/*/src -type f -print0 | sort -z | xargs -0 cat | sha256sum)
    pinned=$(cat -- "$PROJECT"/cudascout.* | sha256sum)
    # In a container, this variable has the container's path, and `runner.tool_cache` the host's.
    echo "folder=$RUNNER_TOOL_CACHE/cudascout" >>"$GITHUB_OUTPUT"
    echo "command=cudascout-command-$machine-${sources%% *}" >>"$GITHUB_OUTPUT"
    echo "toolkit=cudascout-toolkit-$machine-${pinned%% *}" >>"$GITHUB_OUTPUT"
    # Each job of a matrix has its own, since only one job can save under a key.
    job=$(echo "${GITHUB_WORKFLOW:-} ${GITHUB_JOB:-} ${JOB_INDEX:-} $PROJECT" | sha256sum)
    echo "kernels=cudascout-kernels-$machine-${job%% *}-" >>"$GITHUB_OUTPUT"
    ;;
install)
    if [ -n "${PROGRAM:-}" ]; then
        program=$(type -P -- "$PROGRAM" || { [ -f "$PROGRAM" ] && echo "$PROGRAM"; }) || {
            echo "::error::the input \`program\` is neither a file nor a program on PATH" >&2
            exit 1
        }
        # Not the folder of the built command, which a later step of the job may cache.
        command=$RUNNER_TOOL_CACHE/cudascout/given
        # A downloaded artifact has lost its permission to run, and `install` gives that back.
        install -D -- "$program" "$command/bin/cudascout"
    elif [ ! -x "$command/bin/cudascout" ]; then
        # Away from the project, whose rust-toolchain.toml and Cargo settings may not build it.
        (cd / && cargo install --locked --root "$command" --path "$GITHUB_ACTION_PATH/crates/cudascout-cli")
    fi
    cudascout() { "$command/bin/cudascout" --project="$PROJECT" "$@"; }
    if [ -e "$PROJECT/cudascout.lock" ]; then
        cudascout install --locked
    else
        echo "::warning::$PROJECT has no cudascout.lock, so the toolkit may differ from run to run"
        cudascout install
    fi
    echo "$command/bin" >>"$GITHUB_PATH"
    echo "CUDASCOUT_DIR=$CUDASCOUT_DIR" >>"$GITHUB_ENV"
    options=()
    if [ "${CACHE:-}" = true ]; then
        echo "CUDASCOUT_CACHE_SIZE=${CUDASCOUT_CACHE_SIZE:-$CACHE_SIZE}" >>"$GITHUB_ENV"
        # Elsewhere, only build scripts and `cudascout compile` use the cache.
        [ "$RUNNER_OS" != Linux ] || options=(--cache)
    fi
    variables=$(cudascout env "${options[@]}" --shell github)
    # The runner builds PATH itself from GITHUB_PATH, where a later line comes first.
    grep -v '^PATH=' <<<"$variables" >>"$GITHUB_ENV"
    separator=$([ "$RUNNER_OS" = Windows ] && echo ';' || echo :)
    sed -n 's/^PATH=//p' <<<"$variables" | tr "$separator" '\n' | grep homes-v1 | tac >>"$GITHUB_PATH"
    echo "cuda-home=$(cudascout home)" >>"$GITHUB_OUTPUT"
    ;;
esac
