"""The `convcost` program."""

import atexit
import gc


def run() -> None:
    # Modules and graphs live until the process ends, so searching them for garbage, as they load or at the
    # end, only costs time: half a second for torch.
    gc.set_threshold(500_000)
    atexit.register(gc.freeze)
    from convcost.cli import main

    main(prog_name="convcost")


if __name__ == "__main__":
    run()
