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
    if sys.argv[1:2] == ["count"] and sys.argv[2:] and sys.argv[2].endswith(".tflite"):
        _skip_the_index_of("tflite")
    from convcost.cli import main

    try:
        main(prog_name="convcost")
    except Exception:
        sys.excepthook(*sys.exc_info())
        sys.exit(2)  # Python's own 1 would read as a failed check


def _skip_the_index_of(package: str) -> None:
    """TFLite's schema imports 190 modules, and a file needs a dozen. No code of the user's runs in this process."""
    from importlib.util import find_spec, module_from_spec

    if spec := find_spec(package):
        sys.modules[package] = module_from_spec(spec)


if __name__ == "__main__":
    run()
