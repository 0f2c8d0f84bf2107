"""The `cudascout` command."""

import signal
import sys

from cudascout import _native


def main() -> int:
    # Let Ctrl-C stop the command: Python's handler would only run after the native code returns.
    if signal.getsignal(signal.SIGINT) is signal.default_int_handler:
        signal.signal(signal.SIGINT, signal.SIG_DFL)
    # Python ignores SIGXFSZ, and a program that `cudascout run` starts would inherit that setting.
    if sys.platform != "win32":
        signal.signal(signal.SIGXFSZ, signal.SIG_DFL)
    return _native.main(sys.argv[1:])


if __name__ == "__main__":
    # `python -m` puts the current directory on `sys.path`, where cudascout must not look for CUDA.
    if not (sys.flags.isolated or getattr(sys.flags, "safe_path", False)):
        del sys.path[0]
    sys.exit(main())
