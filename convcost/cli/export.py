from typing import Any

import click

from convcost import api
from convcost.cli import options
from convcost.cli.output import Output


@click.command("export")
@options.model()
@click.option("-o", "--output", type=click.Path(), required=True, metavar="FILE", help="A .py or an .onnx file.")
@options.design
@options.until
@click.option("--force", is_flag=True, help="Replace the file if it exists.")
@options.format_option("export")
def command(model: str, output: str, format: str | None, **given: Any) -> None:
    """Write a spec as a PyTorch file to train, or as an ONNX file to run.

    \b
    Examples:
      convcost export mobilenet_v2 --set width=0.5 -o net.py
      convcost export vit_b_16@size=384 -o net.onnx
    """
    Output("export", format).show(api.export(model, output, **given))
