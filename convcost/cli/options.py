"""Options mean the same wherever they appear, so each is defined once."""

from collections.abc import Callable
from typing import Any

import click

from convcost.passes.precision import DTYPES
from convcost.passes.recipe import OPTIMIZERS
from convcost.readers.request import parse_assignments
from convcost.readers.spec.catalog import builtin_names
from convcost.render import FORMATS

Decorator = Callable[[Any], Any]


def _complete_model(ctx: click.Context, param: click.Parameter, typed: str) -> list[Any]:
    from click.shell_completion import CompletionItem

    names = [CompletionItem(name) for name in builtin_names() if name.startswith(typed)]
    return names or [CompletionItem(typed, type="file")]


def _assignments(ctx: click.Context, param: click.Parameter, values: tuple[str, ...]) -> dict[str, str]:
    return {} if ctx.resilient_parsing else parse_assignments(values)


def model(name: str = "model", **settings: Any) -> Decorator:
    return click.argument(name, shell_complete=_complete_model, **settings)


def assignments(flag: str, name: str, metavar: str, help: str) -> Decorator:
    return click.option(flag, name, multiple=True, metavar=metavar, callback=_assignments, help=help)


def combined(*decorators: Decorator) -> Decorator:
    def apply(function: Any) -> Any:
        for decorator in reversed(decorators):
            function = decorator(function)
        return function

    return apply


design = combined(
    assignments("--set", "variables", "NAME=VALUE", "Set a spec variable or a factory argument. Repeatable."),
    click.option(
        "--input", "inputs", multiple=True, metavar="SHAPE", help="As 1x3x224x224 or 1x128:int64. Once per input."
    ),
    click.option("--batch", type=int, metavar="N", help="Batch size."),
)
until = click.option("--until", metavar="LAYER", help="Keep only what this layer or group depends on.")
hardware = combined(
    click.option("--dtype", metavar="TYPE", help=f"The type that memory is counted in: {', '.join(DTYPES)}."),
    click.option(
        "--device", metavar="NAME_OR_FILE", help="A device profile, for latency; or tflite-micro, for RAM and flash."
    ),
)
training = combined(
    click.option("--train", is_flag=True, help="Add the cost of a training step. The next options imply it."),
    click.option("--optimizer", metavar="NAME", help=f"One of {', '.join(OPTIMIZERS)}. Default: adamw."),
    click.option(
        "--freeze", multiple=True, metavar="LAYER", help="A layer, group or glob that is not trained. Repeatable."
    ),
    click.option(
        "--checkpoint", multiple=True, metavar="LAYER", help="One that is run again, and keeps nothing. Repeatable."
    ),
)
samples = click.option("--samples", metavar="N", help="The samples in the whole run, as 115M, for its FLOPs and hours.")
memory_limit = assignments("--limit", "limits", "train_memory=SIZE", "Ask whether a training step fits, as in 80GB.")
symbolic = click.option("--symbolic", multiple=True, metavar="NAME", help="Leave a variable as a symbol. Repeatable.")
depth = click.option("--depth", type=click.IntRange(1, 10**6), metavar="N", help="Show names to N levels.")
explain = click.option("--explain", is_flag=True, help="Show each layer's arithmetic.")
limits = assignments("--limit", "limits", "METRIC=VALUE", "As macs=300M or peak_memory=1MiB. Repeatable.")
threads = click.option(
    "--threads", type=click.IntRange(1, 4096), metavar="N", help="CPU threads. Default: one for each core."
)
runtime = click.option(
    "--runtime",
    type=click.Choice(["eager", "onnxruntime"], case_sensitive=False),
    help="Default: onnxruntime for an ONNX file, or else PyTorch's eager mode.",
)
runtime_dtype = click.option("--dtype", metavar="TYPE", help="With onnxruntime: float32, or int8 to quantize first.")


unit = click.option("--unit", metavar="UNIT", help="Show work in macs, or in flops, which are twice as many.")
caption = click.option("--caption", metavar="TEXT", help="The caption of a table, or the title of a figure.")
presentation = combined(
    unit,
    click.option("--columns", metavar="NAME,NAME", help="The table's columns, as params,flops,field."),
    caption,
    click.option("--top", type=click.IntRange(1), metavar="N", help="Show the N most expensive layers, and any ties."),
    click.option("--chart", metavar="NAME", help="What a png, svg or pdf shows, such as field, memory or diagram."),
)


def format_option(page: str) -> Decorator:
    choices = click.Choice(FORMATS[page], case_sensitive=False)
    return click.option("--format", type=choices, metavar="FORMAT", help=f"One of {', '.join(FORMATS[page])}.")


def output(page: str) -> Decorator:
    file = click.option("-o", "--output", type=click.Path(), metavar="FILE", help="Write here, as the extension says.")
    return combined(format_option(page), file)
