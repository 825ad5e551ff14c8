from typing import Any

import click

from convcost import api
from convcost.cli import options
from convcost.cli.output import Output, models_kept_quiet


@click.command("check")
@options.model(required=False)
@click.option("--update", is_flag=True, help="Accept today's figures as the baseline.")
@click.option("--against", metavar="GIT_REF", help="Also show what changed since that commit's baseline.")
@click.option(
    "--config", type=click.Path(), metavar="FILE", help="Default: convcost.toml or pyproject.toml, here or above."
)
@options.limits
@options.design
@options.until
@options.hardware
@options.training
@options.samples
@options.output("check")
def command(model: str | None, format: str | None, output: str | None, **given: Any) -> None:
    """Fail when a model exceeds a limit or its baseline.

    \b
    Examples:
      convcost check mobilenet_v2 --limit macs=350M --limit params=4M
      convcost check --update
      convcost check --against origin/main --format markdown >> "$GITHUB_STEP_SUMMARY"
    """
    destination = Output("check", format, output)
    with models_kept_quiet():
        result = api.check(model, **given)
    destination.show(result)
