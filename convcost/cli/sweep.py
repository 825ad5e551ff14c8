from typing import Any

import click

from convcost import api
from convcost.cli import options
from convcost.cli.output import Output, models_kept_quiet, note, progress_bar


@click.command("sweep")
@options.model()
@options.assignments("--vary", "vary", "NAME=VALUES", "As 96,128,160 or start:stop:step, ends included. Repeatable.")
@options.limits
@click.option("--maximize", metavar="NAME", help="Pick the design with the most of a variable or metric.")
@click.option("--minimize", metavar="NAME", help="Pick the design with the least.")
@click.option("--pareto", metavar="NAME,NAME", help="Keep the designs that nothing beats on all of these.")
@options.design
@options.until
@options.hardware
@options.training
@options.samples
@options.unit
@options.caption
@options.output("sweep")
def command(model: str, format: str | None, output: str | None, **given: Any) -> None:
    """Count a grid of designs, and keep those that fit.

    Any spec variable or factory argument can vary, and so can `batch` and `input`. For a torch or ONNX model,
    `size` sets the input's height and width. Exits 1 if nothing fits.

    \b
    Examples:
      convcost sweep mobilenet_v2 --vary width=0.25:2:0.05 --limit macs=300M
      convcost sweep resnet18 --vary size=96:320:32 --pareto size,macs
      convcost sweep resnet50 --vary width=8:64:8 -o designs.csv
    """
    destination = Output("sweep", format, output)
    with models_kept_quiet(), progress_bar("Counting designs") as progress:
        result = api.sweep(model, progress=progress, **given)
    if destination.format == "csv" or destination.path:
        from convcost.render.pages.sweep import remarks

        for remark in remarks(result):  # a spreadsheet has no room for them, and a file is not seen at once
            note(remark.text)
    destination.show(result)
