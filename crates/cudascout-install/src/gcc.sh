#!/bin/sh
# @DRIVER@ from conda-forge, for a machine whose own compiler nvcc cannot use.
prefix=${0%/*}/..

# Objects from the system's compiler need its libraries, which are newer than ours. So it links.
case " $* " in
*" -c "* | *" -E "* | *" -S "* | *" -M "* | *" -MM "*) ;;
*" -o "*)
    # A wrapper such as ccache's may lead back here.
    if [ -z "${CUDASCOUT_LINKING-}" ]; then
        export CUDASCOUT_LINKING=1
        linker=$(command -v @DRIVER@)
        case $linker in
        "" | */cudascout-bin/*) ;;
        *) exec "$linker" "$@" ;;
        esac
    fi
    ;;
esac

# The sysroot has only the C library. Other libraries' headers are still the system's.
exec "$prefix/bin/@CONDA_TRIPLET@-@DRIVER@" "$@" \
    -idirafter /usr/local/include -idirafter /usr/include/@TRIPLET@ -idirafter /usr/include
