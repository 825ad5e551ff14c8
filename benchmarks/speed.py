"""Times convcost beside its peers and its floors, in one run.

    python benchmarks/speed.py [start tables commands scale corners torch training onnx tflite sweep]

It needs the dev extra, onnx-tool, ethos-u-vela and tflite-micro. Contenders take turns, and each figure is a median.
"""

import contextlib
import copy
import io
import os
import subprocess
import sys
import tempfile
import time
import warnings
from functools import partial
from pathlib import Path
from statistics import geometric_mean, median

import workloads

CONVCOST = str(Path(sys.executable).with_name("convcost"))
# Started by a small launcher, since Linux reports a child's peak memory as at least its parent's.
LAUNCHER = """import os, subprocess, sys, time
start = time.perf_counter()
child = subprocess.Popen(sys.argv[1:], stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)
_, status, usage = os.wait4(child.pid, 0)
print(time.perf_counter() - start, usage.ru_maxrss / 1024, os.waitstatus_to_exitcode(status))"""


def process(command):
    """Seconds and peak megabytes. A string is a convcost command line."""
    command = [CONVCOST, *command.split()] if isinstance(command, str) else command
    output = subprocess.run([sys.executable, "-S", "-c", LAUNCHER, *command], capture_output=True, text=True).stdout
    seconds, megabytes, code = map(float, output.split())
    assert code == 0, command
    return seconds, megabytes


def python(code):
    return [sys.executable, "-c", code]


def processes(commands, rounds):
    runs = [[process(command) for command in commands] for _ in range(rounds + 1)][1:]
    return [tuple(map(median, zip(*each))) for each in zip(*runs)]


def calls(functions, rounds):
    def seconds(function):
        start = time.perf_counter()
        function()
        return time.perf_counter() - start

    runs = [[seconds(function) for function in functions] for _ in range(rounds + 1)][1:]
    return [median(each) for each in zip(*runs)]


def table(*titles):
    print(f"\n| {' | '.join(titles)} |\n|---{'|--:' * (len(titles) - 1)}|")


def row(*cells):
    print(f"| {' | '.join(cells)} |", flush=True)


def start():
    commands = [
        "count vgg16",
        "count vgg16 --device rtx3090",
        "count resnet50 --train",
        "count efficientnet_b7",
        "count efficientnet_b7 --device rtx3090",
    ]
    floor, *ours = processes([python(workloads.FLOOR), *commands], 21)
    (fvcore,) = processes([python(workloads.FVCORE)], 3)
    table("Whole process", "Time", "Memory", "Against the floor")
    for name, (seconds, megabytes) in zip(["floor script", *commands, "fvcore on VGG-16"], [floor, *ours, fvcore]):
        row(name, f"{seconds:.3f} s", f"{megabytes:.0f} MB", f"{seconds / floor[0]:.2f}x")


def tables():
    """What it would add to each command, to draw its table with rich."""
    table("Drawing a table, imports included", "Ours", "rich")
    for rows in (30, 3000):
        scripts = [python(workloads.TIMED % (script % rows)) for script in (workloads.OUR_TABLE, workloads.RICH_TABLE)]
        runs = [[float(subprocess.run(each, capture_output=True).stderr) for each in scripts] for _ in range(5)]
        row(f"{rows:,} rows", *(f"{1000 * median(each):,.0f} ms" for each in zip(*runs)))


def commands():
    import convcost

    names = ["convnext_tiny", "densenet121", *(f"efficientnet_b{size}" for size in range(8))]
    Path("convcost.toml").write_text("".join(f'[models.{name}]\nmodel = "{name}"\n' for name in names))
    convcost.check(update=True)
    cases = {
        "list": lambda: str(convcost.list_builtins()),
        "compare resnet50 resnet101": lambda: str(convcost.compare("resnet50", "resnet101")),
        "check": lambda: str(convcost.check()),
        "count resnet50 --explain": lambda: convcost.analyze("resnet50").render(explain=True),
        "count resnet50 --symbolic size": lambda: str(convcost.analyze("resnet50", symbolic="size")),
        **{
            f"count resnet50 -o out.{suffix}": lambda suffix=suffix: convcost.analyze("resnet50").save(f"out.{suffix}")
            for suffix in ("json", "csv", "md", "tex", "mmd", "svg", "png", "pdf", "html")
        },
        **{
            f"export resnet50 -o {path} --force": partial(convcost.export, "resnet50", path, force=True)
            for path in ("net.py", "net.onnx")
        },
        "count timm:eva02_large_patch14_448": lambda: str(convcost.analyze("timm:eva02_large_patch14_448")),
        "verify resnet50": lambda: str(convcost.verify("resnet50")),
    }
    table("Command", "Whole process", "From Python, warm")
    for command, function in cases.items():
        row(command, f"{processes([command], 3)[0][0]:.2f} s", f"{calls([function], 3)[0]:.3f} s")


def scale():
    table("count, whole process", "Table", "JSON", "Memory")
    for name, text in workloads.SPECS.items():
        Path("big.yaml").write_text(text)
        (seconds, megabytes), (as_json, _) = processes(["count big.yaml", "count big.yaml --format json"], 3)
        row(name, f"{seconds:.2f} s", f"{as_json:.2f} s", f"{megabytes:.0f} MB")


def corners():
    Path("residual.yaml").write_text(workloads.RESIDUAL_BLOCKS)
    Path("dense.yaml").write_text(workloads.DENSE)
    table("Whole process", "Time", "Against the floor")
    for name, command in workloads.CORNERS.items():
        (seconds, _), (floor, _) = processes([command, python(workloads.FLOOR)], 3)
        row(name, f"{seconds:.2f} s", f"{seconds / floor:.1f}x")


def torch():
    import torch
    import torchvision
    from fvcore.nn import FlopCountAnalysis
    from torch.utils.flop_counter import FlopCounterMode

    import convcost
    from convcost.readers.pytorch.shapes import forget_shapes

    table("analyze, in process", "First time", "Again", "FlopCounterMode", "The same, on meta", "fvcore")
    ratios = []
    for name in ("resnet50", "vit_b_16", "efficientnet_b0", "densenet201", "mobilenet_v2", "swin_t"):
        model, x = torchvision.models.get_model(name).eval(), torch.rand(1, 3, 224, 224)
        with torch.device("meta"):
            hollow, nothing = torchvision.models.get_model(name).eval(), torch.empty(1, 3, 224, 224)

        def counter(model, x):
            with torch.no_grad(), FlopCounterMode(display=False):
                model(x)

        def fvcore(model=model, x=x):
            FlopCountAnalysis(model, x).unsupported_ops_warnings(False).uncalled_modules_warnings(False).total()

        def ours(model=model, x=x):
            convcost.analyze(model, [x])

        counters = partial(counter, model, x), partial(counter, hollow, nothing)
        times = calls([lambda ours=ours: (forget_shapes(), ours()), ours, *counters, fvcore], 7)
        ratios.append([seconds / times[1] for seconds in times[2:]])
        row(name, *(f"{1000 * seconds:.0f} ms" for seconds in times))
    row("against Again, geometric mean", "", "", *(f"{geometric_mean(each):.1f}x" for each in zip(*ratios)))

    table("count, whole process", "Time", "Memory", "Against importing and building on meta")
    for name in ("resnet18", "densenet201", "vit_h_14"):
        ours, floor = processes([f"count torchvision:{name}", python(workloads.BUILD_ON_META % name)], 5)
        row(f"torchvision:{name}", f"{ours[0]:.2f} s", f"{ours[1]:.0f} MB", f"{ours[0] / floor[0]:.2f}x")


def training():
    import torch
    import torchvision
    from torch._subclasses.fake_tensor import FakeCopyMode, FakeTensorMode
    from torch.distributed._tools.mem_tracker import MemTracker

    import convcost

    def tracked(model, x, optimizer, mode):
        """One step, which leaves out the optimizer's state that a second would find."""
        tracker = MemTracker()
        tracker.track_external(model, optimizer)
        with mode, tracker:
            model(x).sum().backward()
            optimizer.step()
            optimizer.zero_grad()

    table("A training step at batch 32, in process", "analyze", "MemTracker, on fake tensors", "Faster by")
    for name in ("resnet50", "vit_b_16", "efficientnet_b0", "densenet201", "mobilenet_v2", "swin_t"):
        model = torchvision.models.get_model(name)
        mode = FakeTensorMode()
        with FakeCopyMode(mode):
            fake = copy.deepcopy(model)
        with mode:
            x = torch.empty(32, 3, 224, 224)
            optimizer = torch.optim.AdamW(fake.parameters(), foreach=True)

        def ours(model=model):
            convcost.analyze(model, [(32, 3, 224, 224)], train=True).totals()

        mine, theirs = calls([ours, partial(tracked, fake, x, optimizer, mode)], 5)
        row(name, f"{1000 * mine:.0f} ms", f"{1000 * theirs:,.0f} ms", f"{theirs / mine:.1f}x")


def onnx():
    import convcost

    subprocess.run(python(workloads.EXPORT_RESNET), check=True, capture_output=True)

    def peer():
        with contextlib.redirect_stdout(io.StringIO()):
            exec(workloads.ONNX_TOOL)

    inside = calls([lambda: convcost.analyze("resnet50.onnx"), peer], 11)
    whole = [seconds for seconds, _ in processes(["count resnet50.onnx", python(workloads.ONNX_TOOL)], 7)]
    table("ResNet-50 as ONNX, with weights", "convcost", "onnx-tool", "Faster by")
    for name, (ours, theirs) in (("in process", inside), ("whole process", whole)):
        row(name, f"{ours:.3f} s", f"{theirs:.3f} s", f"{theirs / ours:.1f}x")


def tflite():
    path = str(Path(__file__).parents[1] / "tests" / "data" / "tflite" / "dense_int8.tflite")
    contenders = {
        "count --device tflite-micro": [CONVCOST, "count", path, "--device", "tflite-micro"],
        "TFLite Micro's Python runtime": python(workloads.LOAD_IN_TFLITE_MICRO % path),
        "Vela": [str(Path(sys.executable).with_name("vela")), path],
    }
    times = [seconds for seconds, _ in processes(list(contenders.values()), 11)]
    table("A small TFLite file, whole process", "Time", "Against convcost")
    for name, seconds in zip(contenders, times):
        row(name, f"{seconds:.3f} s", f"{seconds / times[0]:.2f}x")


def sweep():
    table("sweep to CSV, whole process", "Designs", "A second", "Memory")
    for arguments, designs in workloads.SWEEPS:
        ((seconds, megabytes),) = processes([f"sweep {arguments} -o out.csv"], 3)
        row(arguments, f"{designs:,}", f"{designs / seconds:,.0f}", f"{megabytes:.0f} MB")


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    with tempfile.TemporaryDirectory() as folder:
        os.chdir(folder)
        for part in sys.argv[1:] or "start tables commands scale corners torch training onnx tflite sweep".split():
            globals()[part]()
