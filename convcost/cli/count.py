from typing import Any

import click

from convcost import api
from convcost.cli import options
from convcost.cli.output import Output, models_kept_quiet


@click.command("count")
@options.model()
@options.design
@options.until
@options.depth
@options.explain
@options.symbolic
@options.hardware
@options.training
@options.samples
@options.memory_limit
@click.option("--name", metavar="TEXT", help="What to call the model.")
@options.presentation
@options.output("count")
def command(model: str, depth: int | None, explain: bool, format: str | None, output: str | None, **given: Any) -> None:
    """Parameters, MACs, field and memory, layer by layer.

    \b
    Examples:
      convcost count vgg16
      convcost count bottleneck --explain
      convcost count densenet121 --top 5
      convcost count resnet50 --symbolic width
      convcost count resnet50 --train --batch 256 --dtype mixed --device rtx3090
      convcost count mobilenet_v2@width=0.5 --dtype int8 --format json
    """
    destination = Output("count", format, output)
    with models_kept_quiet():
        report = api.analyze(model, **given)
    destination.show(report, depth, explain)
