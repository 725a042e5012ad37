"""Other programs on the machine, for timing a run beside them."""

import subprocess
import sys
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager

# It spins until its input closes, which also happens if this process is killed.
_SPINNER = """
import threading, sys
(reader := threading.Thread(target=sys.stdin.read)).start()
while reader.is_alive(): pass
"""


@contextmanager
def busy_cores(count: int) -> Iterator[None]:
    with ExitStack() as stack:
        for _ in range(count):
            stack.enter_context(subprocess.Popen([sys.executable, "-c", _SPINNER], stdin=subprocess.PIPE))
        yield
