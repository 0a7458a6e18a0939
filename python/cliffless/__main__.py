"""The command, which a wheel holds beside its extension."""

import os
import signal
import sys
from pathlib import Path


def main() -> None:
    program = Path(__file__).with_name("cliffless")
    if not program.exists():
        sys.exit(
            "cliffless: this package was built without the command, which needs CLI11 and fmt. "
            "Install them (libcli11-dev and libfmt-dev), and then the package again."
        )
    # Python ignores it, and the command would inherit that.
    signal.signal(signal.SIGPIPE, signal.SIG_DFL)
    os.execv(program, ["cliffless", *sys.argv[1:]])


if __name__ == "__main__":
    main()
