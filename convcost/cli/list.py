import click

from convcost import api
from convcost.cli import options
from convcost.cli.output import Output


@click.command("list")
@options.output("list")
def command(format: str | None, output: str | None) -> None:
    """The built-in specs and devices.

    \b
    Examples:
      convcost list
      convcost list --format json
    """
    Output("list", format, output).show(api.list_builtins())
