"""Lets the suite tell the CPU time of the user's code from the engine's."""

import os
import sys
import time


def append() -> None:
    """If $CPU_LOG is set, adds this process's CPU seconds to that file and exits.

    It exits at once, since the time of the interpreter's own tidying would count as the engine's.
    """
    if path := os.environ.get("CPU_LOG"):
        sys.stdout.flush()
        with open(path, "a", encoding="ascii") as log:
            print(time.process_time(), file=log)
        os._exit(0)
