"""Fits the training prices of the rtx3090 profile, and prints their error and that of the memory verdict.

    python benchmarks/fit_training.py training-rtx3090.csv [--write]

The file has the columns model, family, input, ms_per_step and batch_that_failed. docs/training.md says where its
figures come from.
"""

import argparse
import csv
from collections import Counter
from statistics import median

import convcost
from convcost.commands.json_text import json_text
from convcost.runtimes.eager.step_time import layers_in, step_milliseconds
from convcost.runtimes.eager.step_work import work_of_step
from convcost.runtimes.fit import accuracy, fit_prices
from convcost.runtimes.profiles import TrainingPrices, find_device, load_profile

DEVICE = "rtx3090"
MARGIN = 0.75  # the prices are taken to hold for steps this much shorter than the shortest that was timed


def read_rows(path):
    with open(path, newline="") as file:
        rows = list(csv.DictReader(file))
    for row in rows:
        step = convcost.analyze(row["model"], row["input"], dtype="mixed", device=DEVICE, optimizer="sgd").training
        work = work_of_step(step.step, step.recipe, step.gradient_bytes)
        row |= {"step": step, "ms": float(row["ms_per_step"]), "work": {key: n / 3 for key, n in work.items()}}
    return rows


def fit(rows):
    sizes = Counter(row["family"] for row in rows)  # a large family must not outvote the small ones
    return fit_prices([r["work"] for r in rows], [r["ms"] for r in rows], [sizes[r["family"]] ** -0.25 for r in rows])


def cross_validate(rows):
    without = {family: fit([r for r in rows if r["family"] != family]) for family in {r["family"] for r in rows}}
    on = f"{len(rows)} timm CNNs, with each of {len(without)} families left out in turn"
    return accuracy([step_milliseconds(r["step"], without[r["family"]]) for r in rows], [r["ms"] for r in rows], on)


def by_macs_alone(rows):
    macs = [row["step"].forward_macs + row["step"].backward_macs for row in rows]
    rate = median(row["ms"] / each for row, each in zip(rows, macs))
    return accuracy([rate * each for each in macs], [row["ms"] for row in rows], "the same, from MACs alone")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("csv")
    parser.add_argument("--write", action="store_true", help="replace the prices in convcost/runtimes/devices")
    arguments = parser.parse_args()
    rows = read_rows(arguments.csv)
    cautious = sum(row["step"].max_batch < row["step"].batch for row in rows) / len(rows)
    hopeful = sum(row["step"].max_batch >= float(row["batch_that_failed"] or "inf") for row in rows) / len(rows)
    print(f"largest batch: {1 - cautious - hopeful:.1%} right, {hopeful:.1%} too hopeful, {cautious:.1%} too cautious")
    errors = cross_validate(rows), by_macs_alone(rows)
    for error in errors:
        print(f"step time: median {error.median:.1%}, {error.within_10_percent:.0%} within 10%, on {error.on}")
    if arguments.write:
        least = round(MARGIN * min(row["ms"] for row in rows))
        per_layer = round(MARGIN * min(row["ms"] / layers_in(row["step"]) for row in rows), 2)
        prices = TrainingPrices("PyTorch 1.12 eager, NCHW", "mixed", errors[0], least, per_layer, fit(rows))
        find_device(DEVICE).write_text(json_text(load_profile(DEVICE)._replace(training=prices).to_dict()))


if __name__ == "__main__":
    main()
