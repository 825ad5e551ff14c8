from typing import Any

import click

from convcost import api
from convcost.cli import options
from convcost.cli.output import Output, models_kept_quiet, progress_bar


@click.command("measure")
@options.model("models", nargs=-1, required=True, metavar="MODEL...")
@options.design
@options.until
@options.training
@options.threads
@options.runtime
@options.runtime_dtype
@click.option(
    "--on",
    type=click.Choice(["cpu", "cuda", "mps"], case_sensitive=False),
    help="Default: a GPU if there is one, unless --threads is given.",
)
@click.option("--seconds", type=float, default=2, show_default=True, help="How long to time each model.")
@options.output("measure")
def command(models: tuple[str, ...], format: str | None, output: str | None, **given: Any) -> None:
    """Time real inference on this machine. Needs the torch or the onnxruntime extra.

    \b
    Examples:
      convcost measure vgg16 googlenet --threads 1
      convcost measure net.onnx
      convcost measure torchvision:resnet50 --batch 8 --format json
    """
    destination = Output("measure", format, output)
    with models_kept_quiet(), progress_bar("Measuring") as progress:
        result = api.measure(*models, progress=progress, **given)
    destination.show(result)
