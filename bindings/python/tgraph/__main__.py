"""The tgraph command."""

import os
import signal
import sys

from . import _core


def main() -> int:
    signal.signal(signal.SIGINT, signal.SIG_DFL)  # Python's own handler would wait for the command to end.
    return _core.run_command([os.fsencode(word) for word in sys.argv])


if __name__ == "__main__":
    sys.exit(main())
