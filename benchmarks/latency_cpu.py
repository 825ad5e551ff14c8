"""Calibrates this CPU on one thread, then holds its predictions against real CNNs at batch 1.

    python benchmarks/latency_cpu.py [--runtime onnxruntime [--dtype int8]] [--groups other timm]

No real network plays any part in a calibration, so every family is left out whole.
"""

import argparse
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
    # The common ones were looked at while the model's terms were chosen. The rest were not.
    "other": """vgg11_bn vgg13 resnet152 densenet169 densenet201 shufflenet_v2_x1_5 shufflenet_v2_x2_0 mnasnet0_5
        mnasnet1_3 efficientnet_b1 efficientnet_b3 efficientnet_v2_s regnet_x_400mf regnet_x_800mf regnet_y_800mf
        regnet_y_3_2gf convnext_small""",
    "timm": """dla34 ghostnet_100 res2net50_26w_4s cspresnet50 tf_efficientnet_lite0 ese_vovnet19b_dw lcnet_100
        hrnet_w18_small repvgg_a0 selecsls42 dpn68 fbnetc_100""",
}


def measure(model, settings):
    # A shared machine has slow spells, so in eager mode each network gets three turns. Its best median counts.
    return convcost.measure(model, on="cpu", threads=1, seconds=0.3, **settings).models[0]


def report(group, profile, settings):
    models = [f"{'timm' if group == 'timm' else 'torchvision'}:{name}" for name in GROUPS[group].split()]
    turns = [[measure(model, settings) for model in models] for _ in range(3 if settings["runtime"] == "eager" else 1)]
    timings = [min(each, key=lambda timing: timing.latency_ms) for each in zip(*turns)]
    measured = [timing.latency_ms for timing in timings]
    predicted = [convcost.analyze(model, device=profile, dtype=settings["dtype"]).latency_ms for model in models]
    for model, real, guess in zip(models, measured, predicted):
        print(f"  {model:34}{real:8.1f} ms{guess:8.1f} ms{guess / real - 1:+7.0%}")
    rate = median(timing.latency_ms / timing.report.macs for timing in timings)
    by_macs = [rate * timing.report.macs for timing in timings]
    for error in (accuracy(predicted, measured, "the profile"), accuracy(by_macs, measured, "MACs alone")):
        figures = f"median {error.median:.1%}, {error.within_10_percent:.0%} within 10%"
        print(f"{len(models)} {group} CNNs, by {error.on}: {figures}", flush=True)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--runtime", default="eager")
    parser.add_argument("--dtype")
    parser.add_argument("--groups", nargs="+", default=GROUPS)
    settings = vars(parser.parse_args())
    groups = settings.pop("groups")
    with tempfile.TemporaryDirectory() as folder:
        profile, start = Path(folder, "cpu.json"), time.perf_counter()
        print(convcost.calibrate(profile, threads=1, **settings))
        print(f"Calibrating took {time.perf_counter() - start:.0f} s")
        for group in groups:
            report(group, profile, settings)
