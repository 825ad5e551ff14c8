from typing import Any

import click

from convcost import api
from convcost.cli import options
from convcost.cli.output import Output, models_kept_quiet, note, progress_bar


@click.command("calibrate")
@click.option("-o", "--output", type=click.Path(), required=True, metavar="FILE", help="Where to write the profile.")
@options.threads
@options.runtime
@options.runtime_dtype
@click.option("--batch", type=int, default=1, show_default=True, metavar="N", help="The batch that the profile is for.")
@click.option(
    "--seconds", type=float, default=api.CALIBRATION_SECONDS, show_default=True, help="How long to time layers."
)
@options.format_option("calibrate")
def command(output: str, format: str | None, **given: Any) -> None:
    """Fit a device profile to this CPU, in under 90 s. Needs the torch or the onnxruntime extra.

    Keep the machine otherwise idle while it runs.

    \b
    Examples:
      convcost calibrate -o my-cpu.json --threads 1
      convcost calibrate -o my-cpu-int8.json --runtime onnxruntime --dtype int8
      convcost count resnet50 --device my-cpu.json
    """
    destination = Output("calibrate", format)
    with models_kept_quiet(), progress_bar("Timing layers") as progress:
        result = api.calibrate(output, progress=progress, **given)
    note(f"Wrote {output}")
    destination.show(result)
