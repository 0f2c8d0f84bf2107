"""The `cudascout` command."""

import signal
import sys

from cudascout import _native


def main() -> int:
    # Python's own handler would only run once the command is over.
    if signal.getsignal(signal.SIGINT) is signal.default_int_handler:
        signal.signal(signal.SIGINT, signal.SIG_DFL)
    # Python ignores this one, and a program that `run` starts would inherit that.
    if sys.platform != "win32":
        signal.signal(signal.SIGXFSZ, signal.SIG_DFL)
    return _native.main(sys.argv[1:])


if __name__ == "__main__":
    # `python -m` puts the current directory first, and nothing is taken from there.
    if not (sys.flags.isolated or getattr(sys.flags, "safe_path", False)):
        del sys.path[0]
    sys.exit(main())
