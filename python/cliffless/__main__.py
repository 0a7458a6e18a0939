"""The command, which a wheel holds beside its extension."""

import os
import signal
import sys

from . import llama


def main() -> None:
    if sys.argv[1:] == ["plug-in"]:
        try:
            print(llama.build())
        except (ImportError, OSError, RuntimeError) as error:
            print(f"cliffless: {error}", file=sys.stderr)
            sys.exit(2)
        return
    # Python ignores these, and the command and any program that it starts would inherit that.
    for number in (signal.SIGPIPE, signal.SIGXFSZ):
        signal.signal(number, signal.SIG_DFL)
    os.execv(llama.COMMAND, ["cliffless", *sys.argv[1:]])


if __name__ == "__main__":
    main()
