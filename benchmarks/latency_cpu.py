"""Calibrates this CPU on one thread, then holds its predictions against torchvision's CNNs at batch 1.

    python benchmarks/latency_cpu.py

No real network plays any part in a calibration, so every family is left out whole.
"""

import tempfile
import time
from pathlib import Path
from statistics import median

import convcost
from convcost.runtimes.fit import accuracy

GROUPS = {
    "common": """alexnet vgg16 googlenet inception_v3 resnet18 resnet50 resnext50_32x4d wide_resnet50_2 densenet121
        squeezenet1_1 shufflenet_v2_x1_0 mobilenet_v2 mobilenet_v3_large mnasnet1_0 efficientnet_b0 regnet_y_400mf
        convnext_tiny""",
    # The common ones were looked at while the model's terms were chosen. These were not.
    "other": """vgg11_bn vgg13 resnet152 densenet169 densenet201 shufflenet_v2_x1_5 shufflenet_v2_x2_0 mnasnet0_5
        mnasnet1_3 efficientnet_b1 efficientnet_b3 efficientnet_v2_s regnet_x_400mf regnet_x_800mf regnet_y_800mf
        regnet_y_3_2gf convnext_small""",
}


def measure(name):
    return convcost.measure(f"torchvision:{name}", on="cpu", threads=1, seconds=0.3).models[0]


def report(group, names, profile):
    # A shared machine has slow spells, so each network gets three turns, far apart, and its best median counts.
    turns = [[measure(name) for name in names] for _ in range(3)]
    timings = [min(each, key=lambda timing: timing.latency_ms) for each in zip(*turns)]
    measured = [timing.latency_ms for timing in timings]
    predicted = [convcost.analyze(f"torchvision:{name}", device=profile).latency_ms for name in names]
    for name, real, guess in zip(names, measured, predicted):
        print(f"  {name:22}{real:8.1f} ms{guess:8.1f} ms{guess / real - 1:+7.0%}")
    rate = median(timing.latency_ms / timing.report.macs for timing in timings)
    by_macs = [rate * timing.report.macs for timing in timings]
    for error in (accuracy(predicted, measured, "the profile"), accuracy(by_macs, measured, "MACs alone")):
        figures = f"median {error.median:.1%}, {error.within_10_percent:.0%} within 10%"
        print(f"{len(names)} {group} CNNs, by {error.on}: {figures}")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        profile, start = Path(folder, "cpu.json"), time.perf_counter()
        print(convcost.calibrate(profile, threads=1))
        print(f"Calibrating took {time.perf_counter() - start:.0f} s")
        for group, names in GROUPS.items():
            report(group, names.split(), profile)
