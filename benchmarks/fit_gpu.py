"""Fits the built-in GPU profiles, and prints their error on families that are left out whole.

    python benchmarks/fit_gpu.py TABLE... [--write]

A table is one of timm's published `results/benchmark-infer-amp-nchw-*.csv` for a card in CARDS, under its own name. It
may also be one file for all the cards, with the columns device, model, family, convolutional, input and ms_per_batch.
"""

import argparse
import csv
from collections import Counter
from functools import cache
from pathlib import Path
from statistics import median, mode
from typing import NamedTuple

import convcost
from convcost.commands.json_text import json_text
from convcost.runtimes import profiles
from convcost.runtimes.eager.cuda_work import loads_of
from convcost.runtimes.fit import accuracy, fit_prices
from convcost.runtimes.profiles import Peak, Profile, builtin_devices, load_profile


class Card(NamedTuple):
    hardware: str
    torch: str
    gibibytes: int
    peak: Peak  # from NVIDIA's architecture papers: dense float16 products with float32 sums, at the boost clock
    in_file_names: str


CARDS = {
    "rtx3090": Card("NVIDIA GeForce RTX 3090", "2.4", 24, Peak(35.6e12, 936e9), "3090"),
    "rtx4090": Card("NVIDIA GeForce RTX 4090", "2.4", 24, Peak(82.6e12, 1008e9), "4090"),
    "rtx5090": Card("NVIDIA GeForce RTX 5090", "2.9", 32, Peak(104.8e12, 1792e9), "5090"),
    "rtxpro6000": Card("NVIDIA RTX PRO 6000 Blackwell Max-Q", "2.9", 96, Peak(219.5e12, 1792e9), "pro6000"),
}
SOURCE = "Fitted to benchmark results in huggingface/pytorch-image-models (Ross Wightman, Apache-2.0)"
LEAST_BATCH = 256  # below it the data has only a handful of very large models
SHRINKING = 0.2


def is_kept_back(family):
    """About half of the families, by an arbitrary rule. Look only at the others when you change the terms."""
    return len(family) % 2 == 1


@cache
def graph_of(model, image):
    return convcost.analyze(model, f"1x{image}").as_read


@cache
def loads_in(model, image):
    return [(load, load.node.macs) for load in loads_of(graph_of(model, image))]


@cache
def is_convolutional(model, image):
    """Nine tenths of its MACs are in convolutions."""
    loads = loads_in(model, image)
    return sum(macs for load, macs in loads if load.node.op.window) >= 0.9 * sum(macs for _, macs in loads)


def published_rows(row, path):
    import timm

    if "device" in row:
        return [row]
    devices = [name for name, card in CARDS.items() if card.in_file_names in Path(path).name]
    if not timm.is_model(row["model"]) or row["model"].startswith("test_") or not row["infer_step_time"]:
        return []
    model, image = f"timm:{row['model']}", "3x{0}x{0}".format(row["infer_img_size"])
    table = {"device": devices[0], "model": model, "input": f"{row['infer_batch_size']}x{image}"}
    family = timm.models.model_entrypoint(row["model"]).__module__.rpartition(".")[2]
    return [table | {"family": family, "ms_per_batch": row["infer_step_time"]}]


def with_work(row):
    batch, image = row["input"].split("x", 1)
    batch, peak, loads, work = int(batch), CARDS[row["device"]].peak, loads_in(row["model"], image), Counter()
    for load, _ in loads:
        work.update({key: batch * amount for key, amount in load.work.items()})
    roof = batch * sum(peak.least_milliseconds(macs, load.bytes_moved) for load, macs in loads)
    is_cnn = row["convolutional"] == "true" if "convolutional" in row else is_convolutional(row["model"], image)
    figures = {"batch": batch, "ms": float(row["ms_per_batch"]), "macs": batch * sum(macs for _, macs in loads)}
    return row | figures | {"work": work, "roof": roof, "is_cnn": is_cnn}


def read_rows(path):
    with open(path, newline="") as file:
        table = [each for row in csv.DictReader(file) for each in published_rows(row, path)]
    rows = []
    for row in (row for row in table if int(row["input"].partition("x")[0]) >= LEAST_BATCH):
        try:
            rows.append(with_work(row))
        except convcost.ConvcostError as error:  # such as a model that is built for one size only
            print(f"Left out {row['model']}: {str(error).splitlines()[0]}")
    return rows


def fit(name, rows):
    sizes = Counter(row["family"] for row in rows)  # a large family must not outvote the small ones
    importance = [sizes[row["family"]] ** -0.25 for row in rows]
    works, times, roofs = ([row[key] for row in rows] for key in ("work", "ms", "roof"))
    batches, card = [row["batch"] for row in rows], CARDS[name]
    return Profile(
        name,
        card.hardware,
        "mixed",
        SOURCE,
        f"PyTorch {card.torch} eager, NCHW",
        (min(batches), mode(batches), max(batches)),
        nanoseconds=fit_prices(works, times, importance, roofs, SHRINKING),
        memory=card.gibibytes * 2**30,
        engine="eager_cuda",
        peak=card.peak,
    )


def predict(profile, row):
    priced = sum(amount * profile.prices_of(kind).get(term, 0) for (kind, term), amount in row["work"].items())
    return row["roof"] + priced / 1e6


def left_out_predictions(name, rows, tested):
    without = {each: fit(name, [r for r in rows if r["family"] != each]) for each in {r["family"] for r in tested}}
    return [predict(without[row["family"]], row) for row in tested]


def cross_validate(name, rows, is_cnn):
    tested = [row for row in rows if row["is_cnn"] == is_cnn and is_kept_back(row["family"])]
    kind, families = "CNNs" if is_cnn else "transformers", {row["family"] for row in tested}
    on = f"{len(tested)} timm {kind}, with each of {len(families)} kept-back families left out in turn"
    return accuracy(left_out_predictions(name, rows, tested), [row["ms"] for row in tested], on)


def by_macs_alone(rows):
    cnns = [row for row in rows if row["is_cnn"] and is_kept_back(row["family"])]
    rate = median(row["ms"] / row["macs"] for row in cnns)
    return accuracy([rate * row["macs"] for row in cnns], [row["ms"] for row in cnns], "the same, from MACs alone")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("tables", nargs="+")
    parser.add_argument("--write", action="store_true", help="replace the profiles in convcost/runtimes/devices")
    arguments = parser.parse_args()
    everything = [row for path in arguments.tables for row in read_rows(path)]
    for name in dict.fromkeys(row["device"] for row in everything):
        rows = [row for row in everything if row["device"] == name]
        errors = cross_validate(name, rows, True), by_macs_alone(rows), cross_validate(name, rows, False)
        for error in errors:
            print(f"{name}: median {error.median:.1%}, {error.within_10_percent:.0%} within 10%, on {error.on}")
        if arguments.write:
            training = load_profile(name).training if name in builtin_devices() else None
            profile = fit(name, rows)._replace(error=errors[0], training=training)
            (Path(profiles.__file__).parent / "devices" / f"{name}.json").write_text(json_text(profile.to_dict()))


if __name__ == "__main__":
    main()
