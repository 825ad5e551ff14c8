from typing import Any

import click

from convcost import api
from convcost.cli import options
from convcost.cli.output import Output, models_kept_quiet


@click.command("compare")
@options.model("models", nargs=-1, required=True, metavar="MODEL MODEL...")
@options.design
@options.until
@options.depth
@options.explain
@options.symbolic
@options.hardware
@options.training
@options.samples
@options.memory_limit
@click.option("--name", multiple=True, metavar="TEXT", help="What to call a model. Once for each, in order.")
@options.presentation
@options.output("compare")
def command(
    models: tuple[str, ...], depth: int | None, explain: bool, format: str | None, output: str | None, **given: Any
) -> None:
    """Totals and matching blocks side by side, against the first.

    \b
    Examples:
      convcost compare naive-inception bottleneck
      convcost compare conv5x5 two-3x3 --symbolic C
      convcost compare resnet50 resnet50@width=32 --format markdown
      convcost compare resnet50 vit_b_16 --name ResNet-50 --name ViT-B/16 --unit flops -o table.tex
    """
    destination = Output("compare", format, output)
    with models_kept_quiet():
        comparison = api.compare(*models, depth=depth, **given)
    destination.show(comparison, depth, explain)
