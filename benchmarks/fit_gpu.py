"""Fits the built-in GPU profiles, and prints their error with each family left out whole.

    python benchmarks/fit_gpu.py gpu-latency.csv [--write]

The file has the columns device, model, family, convolutional, input and ms_per_batch. docs/latency.md says where
its figures come from.
"""

import argparse
import csv
from collections import Counter
from functools import cache
from statistics import median, mode

import convcost
from convcost.commands.json_text import json_text
from convcost.runtimes.eager.forecast import Forecast
from convcost.runtimes.eager.work import PER_BATCH, Setting, float32_tensors, work_of
from convcost.runtimes.fit import accuracy, fit_prices
from convcost.runtimes.profiles import Profile, find_device, load_profile

HARDWARE = {"rtx3090": "NVIDIA GeForce RTX 3090", "rtx4090": "NVIDIA GeForce RTX 4090"}
SOURCE = "Fitted to benchmark results in huggingface/pytorch-image-models (Ross Wightman, Apache-2.0)"
LEAST_BATCH = 256  # below it the data has only a handful of very large models
# A few hundred whole-network times cannot tell these apart from the other terms, or from each other.
UNSEEN_TERMS = {"calls", "weights", "large_weights", "large_writes", "patches"}
UNSEEN_KINDS = {"strided_pointwise": "conv", "dense": "matmul"}
ONLY_TRAFFIC = {"simple", "merge", "hard", "smooth", "gelu"}


@cache
def report_of(model, image):
    return convcost.analyze(model, f"1x{image}")


def work_of_row(row):
    report, work = row["report"], Counter()
    setting = Setting(float32_tensors(report.as_read.nodes), row["batch"])
    for node in report.as_read.nodes:
        for (kind, term), amount in work_of(node, node.macs, setting).items():
            if term not in UNSEEN_TERMS and kind not in ONLY_TRAFFIC:
                work[UNSEEN_KINDS.get(kind, kind), term] += amount * (1 if term in PER_BATCH else row["batch"])
    return work


def read_rows(path):
    rows = []
    with open(path, newline="") as file:
        for row in csv.DictReader(file):
            batch, image = row["input"].split("x", 1)
            if int(batch) >= LEAST_BATCH:
                row |= {"batch": int(batch), "ms": float(row["ms_per_batch"]), "report": report_of(row["model"], image)}
                rows.append(row | {"work": work_of_row(row), "is_cnn": row["convolutional"] == "true"})
    return rows


def fit(name, rows):
    # A large family must not outvote the small ones, and transformers are there only to price matrix products.
    sizes = Counter(row["family"] for row in rows)
    importance = [sizes[row["family"]] ** -0.25 * (1 if row["is_cnn"] else 0.5) for row in rows]
    prices = fit_prices([row["work"] for row in rows], [row["ms"] for row in rows], importance)
    batches = [row["batch"] for row in rows]
    span = min(batches), mode(batches), max(batches)
    return Profile(name, HARDWARE[name], "mixed", SOURCE, "PyTorch 2.4 eager, NCHW", span, nanoseconds=prices)


def predict(profile, row):
    at_batch = profile._replace(batch=(row["batch"],) * 3)
    graph = row["report"].as_read
    forecast = Forecast(at_batch, graph, batch_was_given=False)
    return row["batch"] * sum(forecast.time(node).milliseconds for node in graph.nodes)


def cross_validate(name, rows, is_cnn):
    tested = [row for row in rows if row["is_cnn"] == is_cnn]
    without = {
        family: fit(name, [r for r in rows if r["family"] != family]) for family in {r["family"] for r in tested}
    }
    kind = "CNNs" if is_cnn else "transformers"
    on = f"{len(tested)} timm {kind}, with each of {len(without)} families left out in turn"
    return accuracy([predict(without[row["family"]], row) for row in tested], [row["ms"] for row in tested], on)


def by_macs_alone(rows):
    cnns = [row for row in rows if row["is_cnn"]]
    macs = [row["report"].macs * row["batch"] for row in cnns]
    rate = median(row["ms"] / each for row, each in zip(cnns, macs))
    return accuracy([rate * each for each in macs], [row["ms"] for row in cnns], "the same CNNs, from MACs alone")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("csv")
    parser.add_argument("--write", action="store_true", help="replace the profiles in convcost/runtimes/devices")
    arguments = parser.parse_args()
    everything = read_rows(arguments.csv)
    for name in HARDWARE:
        rows = [row for row in everything if row["device"] == name]
        errors = cross_validate(name, rows, True), by_macs_alone(rows), cross_validate(name, rows, False)
        for error in errors:
            print(f"{name}: median {error.median:.1%}, {error.within_10_percent:.0%} within 10%, on {error.on}")
        if arguments.write:
            old = load_profile(name)
            profile = fit(name, rows)._replace(error=errors[0], memory=old.memory, training=old.training)
            find_device(name).write_text(json_text(profile.to_dict()))


if __name__ == "__main__":
    main()
