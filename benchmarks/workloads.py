"""The inputs and the peers' scripts that speed.py times."""

FLOOR = """
import click, yaml
from rich.console import Console
from rich.table import Table
table = Table("layer", "output", "params", "MACs", "field")
for row in range(40):
    table.add_row(f"layer{row}", "64x224x224", "36.9K", "1.85G", "212")
Console().print(table)
"""
FVCORE = """
import torch, torchvision
from fvcore.nn import FlopCountAnalysis, flop_count_table
print(flop_count_table(FlopCountAnalysis(torchvision.models.vgg16().eval(), torch.rand(1, 3, 224, 224))))
"""
BUILD_ON_META = """
import torch, torchvision
with torch.device("meta"):
    torchvision.models.get_model("%s")
"""
EXPORT_RESNET = """
import torch, torchvision
torch.onnx.export(torchvision.models.resnet50().eval(), (torch.rand(1, 3, 224, 224),), "resnet50.onnx", dynamo=False)
"""
ONNX_TOOL = """
import onnx_tool
onnx_tool.model_profile("resnet50.onnx")
"""


def _spec(steps, size=32):
    return f"input: [8, {size}, {size}]\nlayers:\n" + "".join(f"  - {step}\n" for step in steps)


def _chain(layers):
    return _spec(f"conv({8 + n % 61}, 3, 1, 1) -> relu" for n in range(layers // 2))


def _unet(levels):
    down = [f"d{n}: conv(8, 3, 1, 1) -> relu -> maxpool(2)" for n in range(levels)]
    coarser = [*(f"u{n + 1}" for n in range(levels - 1)), f"d{levels - 1}"]
    grow = "conv_transpose(8, 2, 2) -> conv(8, 3, 1, 1)"
    up = [f"u{n}: concat({coarser[n]}, d{n}) -> {grow}" for n in reversed(range(levels))]
    return _spec(down + up, 2**levels)


SPECS = {
    "10 layers": _chain(10),
    "5,000 layers, written out": _chain(5000),
    "50,000 layers, written out": _chain(50_000),
    "50,000 layers of residual blocks": "extends: resnet50\nvars: {depths: [1250, 1250, 1250, 1250]}",
    "a concat of 200 branches": _spec(
        [
            *(f"b{n}: input -> conv(4, {2 * (n % 9) + 1}, padding=same)" for n in range(200)),
            f"concat({', '.join(f'b{n}' for n in range(200))})",
        ]
    ),
    "a U-Net of 12 levels": _unet(12),
}
RESIDUAL_BLOCKS = """
vars: {k: 3, n: 64}
input: [16, n, n]
blocks:
  unit: conv(16, k, padding=k//2)
  residual: [main: unit -> relu -> unit, "add(input, main) -> relu"]
layers: [residual(repeat=100)]
"""
DENSE = _spec(
    f"c{n}: concat({', '.join(['input', *(f'c{k}' for k in range(n))])}) -> conv(4, 3, 1, 1) -> relu"
    for n in range(200)
)
PARETO = "sweep resnet50 --vary width=8:257 --vary size=64:%d --pareto size,macs,width,peak_memory -o out.csv"
CORNERS = {
    "list": "list",
    "--pareto with four goals, 50,000 designs": PARETO % 263,
    "the same, a million designs": PARETO % 4063,
    "100 residual blocks, with two symbols": "count residual.yaml --symbolic k --symbolic n",
    "HTML for 200 densely connected layers": "count dense.yaml -o out.html",
}
LOAD_IN_TFLITE_MICRO = """from tflite_micro.python.tflite_micro import runtime
recording = runtime.InterpreterConfig.kAllocationRecording
runtime.Interpreter.from_file(%r, arena_size=2**22, intrepreter_config=recording).print_allocations()"""
MICRO = "--dtype int8 --device tflite-micro --limit ram=1MiB --limit flash=4MiB"
SWEEPS = [
    ("resnet50 --vary width=8:257 --vary size=64:463", 250 * 400),
    ("resnet50 --vary width=8:257 --vary size=64:463 --train", 250 * 400),
    ("unet --vary size=64:2048:16 --vary batch=1:800 --limit train_memory=9TiB", 125 * 800),
    ("efficientnet_b0 --vary width=0.5:2:0.01 --vary size=64:456:8 --vary depth=1:2:0.1", 151 * 50 * 11),
    (f"resnet18 --vary width=8:407 --vary size=32:281 {MICRO}", 400 * 250),
    (f"mobilenet_v2 --vary width=0.1:2:0.001 --vary size=32:1024:32 {MICRO}", 1901 * 32),
    (f"mobilenet_v2 --vary width=0.1:1.09:0.01 --vary size=32:331 {MICRO}", 100 * 300),
]

RICH_TABLE = """
from rich.console import Console
from rich.table import Table
table = Table("layer", "op", "output", "params", "%%", "MACs", "%%", "field", "stride")
for row in range(%d):
    table.add_row(f"layer{row}", "conv 3x3", "64x224x224", "36.9K", "<1%%", "1.85G", "12%%", "212", "32")
Console(width=80).print(table)
"""
OUR_TABLE = """
from convcost.render.formats.terminal import render
from convcost.render.page import Column, Row, Table, View
columns = list(map(Column, ("layer", "op", "output", "params", "%%", "MACs", "%%", "field", "stride")))
cells = "conv 3x3", "64x224x224", "36.9K", "<1%%", "1.85G", "12%%", "212", "32"
print(render([Table(columns, [Row([f"layer{row}", *cells]) for row in range(%d)])], View()))
"""
TIMED = """
import convcost.cli.count, sys, time
start = time.perf_counter()
%s
print(time.perf_counter() - start, file=sys.stderr)
"""
