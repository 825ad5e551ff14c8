from typing import Any

import click

from convcost import api
from convcost.cli import options
from convcost.cli.output import Output, models_kept_quiet, progress_bar
from convcost.readers.spec.catalog import builtin_names


@click.command("verify")
@options.model("models", nargs=-1, metavar="MODEL...")
@click.option("--all", "every_builtin", is_flag=True, help="Verify every built-in spec.")
@options.design
@options.until
@options.training
@options.output("verify")
def command(models: tuple[str, ...], every_builtin: bool, format: str | None, output: str | None, **given: Any) -> None:
    """Hold our counts against torch and fvcore, layer by layer.

    Needs the torch extra. Exits 1 if any figure differs.

    \b
    Examples:
      convcost verify vgg16 googlenet bottleneck
      convcost verify torchvision:vit_b_16
      convcost verify --all
    """
    destination = Output("verify", format, output)
    with models_kept_quiet(), progress_bar("Verifying") as progress:
        result = api.verify(*models, *(builtin_names() if every_builtin else ()), progress=progress, **given)
    destination.show(result)
