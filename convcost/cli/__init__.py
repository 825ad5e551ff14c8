"""The command line parses, calls the API and prints."""

import sys
from importlib import import_module
from typing import Any

import click

from convcost import __version__
from convcost.errors import ConvcostError
from convcost.numbers.formatting import printable

COMMANDS = ("list", "count", "compare", "verify", "check", "sweep", "export", "measure", "calibrate")


class _Commands(click.Group):
    """Loads only the command that runs."""

    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(COMMANDS)

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        return import_module(f"convcost.cli.{cmd_name}").command if cmd_name in COMMANDS else None

    def resolve_command(self, ctx: click.Context, args: list[str]) -> Any:
        if args[0] not in COMMANDS and not args[0].startswith("-") and not ctx.resilient_parsing:
            from convcost.errors import suggestion

            name = printable(args[0])
            ctx.fail(f"No such command '{name}'.{suggestion(name, COMMANDS, f'Try: convcost count {name}')}")
        return super().resolve_command(ctx, args)

    def invoke(self, ctx: click.Context) -> Any:
        try:
            return super().invoke(ctx)
        except ConvcostError as error:
            sys.stderr.write("Error: " + "\n".join(map(printable, str(error).split("\n"))) + "\n")
            ctx.exit(2)
        except OSError as error:  # such as a name that is too long
            sys.stderr.write(f"Error: {printable(str(error))}\n")
            ctx.exit(2)
        except KeyboardInterrupt:
            sys.stderr.write("Interrupted.\n")
            ctx.exit(130)


@click.group(cls=_Commands, context_settings={"help_option_names": ["-h", "--help"]})
@click.version_option(__version__, prog_name="convcost")
def main() -> None:
    """What a convolutional network costs, before you train it.

    \b
    A MODEL is one of:
      vgg16                  a built-in spec (see `convcost list`)
      net.yaml, -            a spec file, or standard input
      torchvision:resnet50   a library model; also timm:, hf: and ultralytics:
      net.py:make            a class, factory or instance in your code
      net.onnx, net.pt2      an ONNX file, or a program that torch saved
      MODEL@width=0.5        the same, with variables set

    \b
    Examples:
      convcost count vgg16
      convcost compare naive-inception bottleneck
      convcost verify googlenet

    Exit 0: done. Exit 1: a check, a limit or a verification failed. Exit 2: could not do the job.
    """
