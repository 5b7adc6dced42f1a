"""The `indb` program. It imports only what Python has built in until it can catch Ctrl-C."""

import gc
import os
import sys

from indb.cli import INTERRUPTED


def main() -> None:
    try:
        _run()
    except KeyboardInterrupt:
        print("Interrupted.", file=sys.stderr)
        sys.exit(INTERRUPTED)
    finally:
        gc.freeze()


def _run() -> None:
    from indb.cli import interrupts

    # Imports and SQL trees make many objects and little garbage. Collecting it took a tenth of a short run.
    gc.set_threshold(700_000)
    # Idle BLAS threads would spin on the cores that the database needs.
    os.environ.setdefault("OPENBLAS_THREAD_TIMEOUT", "16")
    # Once it has freed a block this large, glibc reuses freed memory instead of fetching it anew each time.
    bytes(31 << 20)
    try:
        interrupts.exit_at_once(INTERRUPTED)
        from indb.cli.program import program

        program(sys.argv[1] if sys.argv[1:] else "")(prog_name="indb")
    finally:
        interrupts.ignore()
