"""The rnnvm command."""

import signal
import sys

from rnnvm._core import run_command


def main() -> int:
    # Python's handler would wait until the command has finished.
    signal.signal(signal.SIGINT, signal.SIG_DFL)
    return run_command(sys.argv[1:])


if __name__ == "__main__":
    sys.exit(main())
