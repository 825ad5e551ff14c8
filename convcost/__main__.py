"""The `convcost` program."""

import atexit
import gc
import os
import sys


def run() -> None:
    # Modules and graphs live until the process ends, so searching them for garbage, as they load or at the
    # end, only costs time: half a second for torch.
    gc.set_threshold(500_000)
    atexit.register(gc.freeze)
    if sys.stderr is None:
        sys.stderr = open(os.devnull, "w")  # noqa: SIM115
    from convcost.cli import main

    try:
        main(prog_name="convcost")
    except Exception:
        sys.excepthook(*sys.exc_info())
        sys.exit(2)  # Python's own 1 would read as a failed check


if __name__ == "__main__":
    run()
