"""Device profiles: fitted prices for each term of work, or a roofline."""

import json
from math import isfinite
from os import PathLike
from pathlib import Path
from typing import Any, NamedTuple

from convcost.errors import ConvcostError, suggestion
from convcost.files import locate, read_text
from convcost.numbers import formatting
from convcost.numbers.exact import Number, approximate, largest
from convcost.numbers.units import BYTE_UNITS, COUNT_UNITS, TIME_UNITS, read_amount
from convcost.runtimes.eager.work import STAND_INS, TERMS

VERSION = 2  # which added `engine`, `channel_block` and `peak`
ENGINES = ("eager", "eager_cuda", "onnxruntime")
BYTES_PER_ELEMENT = {"float32": 4, "mixed": 2, "float16": 2, "bfloat16": 2, "int8": 1}
_FOLDER = Path(__file__).parent / "devices"
_SHARED_KEYS = ("schema", "name", "hardware", "precision", "source", "memory")
_FITTED_KEYS = ("runtime", "batch", "error", "nanoseconds", "training", "engine", "channel_block", "peak")
_NOT_ALWAYS_STORED = ("lower_bound", "memory", "training")
_ROOFLINE_KEYS = ("macs_per_second", "bytes_per_second", "overhead_per_layer")


class Roofline(NamedTuple):
    macs_per_second: float
    bytes_per_second: float
    overhead_ms: float


class Peak(NamedTuple):
    """What no layer can pass on this device."""

    macs_per_second: float
    bytes_per_second: float

    def least_milliseconds(self, macs: Number, bytes_moved: Number) -> Number:
        return largest(
            [approximate(macs) * (1000 / self.macs_per_second), bytes_moved * (1000 / self.bytes_per_second)]
        )


class Accuracy(NamedTuple):
    median: float  # relative error
    within_10_percent: float
    on: str

    @property
    def typical(self) -> str:
        return f"{max(1, round(100 * self.median))}%"


Prices = dict[str, dict[str, float]]  # nanoseconds, by kind and term


class TrainingPrices(NamedTuple):
    runtime: str
    precision: str
    error: Accuracy
    least_ms: float  # the shortest step that they hold for: in a shorter one, the GPU waits for its kernels to be sent
    least_ms_per_layer: float
    nanoseconds: Prices

    def holds_for(self) -> str:
        return f"{self.runtime}, {_in_words(self.precision)}; typical error {self.error.typical}"

    def summary(self) -> dict[str, Any]:
        return {key: value for key, value in self._asdict().items() if key != "nanoseconds"} | {
            "error": self.error._asdict()
        }


class Profile(NamedTuple):
    name: str
    hardware: str
    precision: str
    source: str = ""
    runtime: str = ""
    batch: tuple[int, int, int] | None = None  # least, usual and most; None: any
    error: Accuracy | None = None
    nanoseconds: Prices | None = None
    roofline: Roofline | None = None
    memory: int | None = None  # of a GPU, in bytes
    training: TrainingPrices | None = None
    engine: str = "eager"  # whose kernels the prices are for
    channel_block: int = 8  # of ONNX Runtime's float32 layout
    peak: Peak | None = None

    @property
    def roof(self) -> Peak | None:
        return Peak(*self.roofline[:2]) if self.roofline else self.peak

    def prices_of(self, kind: str) -> dict[str, float]:
        prices = self.nanoseconds or {}
        while not prices.get(kind) and kind in STAND_INS:
            kind = STAND_INS[kind]
        return prices.get(kind, {})

    def batches(self) -> str:
        if self.batch is None:
            return "any batch"
        least, _, most = self.batch
        return f"batch {least} to {most}" if most > least else f"batch {least}"

    def holds_for_batch(self, batch: Any) -> bool:
        return self.batch is None or bool(self.batch[0] <= batch <= self.batch[2])

    def holds_for(self) -> str:
        precision = _in_words(self.precision)
        if self.error is None:
            return f"a roofline for any runtime, {precision}, any batch; the real time is longer"
        return f"{self.runtime}, {precision}, {self.batches()}; typical error {self.error.typical}"

    def summary(self) -> dict[str, Any]:
        return {
            "name": self.name,
            "hardware": self.hardware,
            "runtime": self.runtime or None,
            "engine": None if self.roofline else self.engine,
            "precision": self.precision,
            "peak": self.roof and self.roof._asdict(),
            "batch": self.batch and dict(zip(("least", "usual", "most"), self.batch)),
            "error": self.error and self.error._asdict(),
            "lower_bound": self.roofline is not None,
            "memory": self.memory,
            "training": self.training and self.training.summary(),
        }

    def to_dict(self) -> dict[str, Any]:
        """The file of a fitted profile."""
        summary = {key: value for key, value in self.summary().items() if key not in _NOT_ALWAYS_STORED}
        table = {"schema": VERSION, **summary, "source": self.source, "nanoseconds": _rows(self.nanoseconds or {})}
        if self.engine == "onnxruntime":
            table["channel_block"] = self.channel_block
        if self.memory:
            table["memory"] = self.memory
        if self.training:
            table["training"] = self.training.summary() | {"nanoseconds": _rows(self.training.nanoseconds)}
        return table


def _in_words(precision: str) -> str:
    return "mixed precision" if precision == "mixed" else precision


def _rows(prices: Prices) -> list[dict[str, Any]]:
    return [{"kind": kind, **terms} for kind, terms in prices.items()]


def builtin_devices() -> list[str]:
    return sorted(path.stem for path in _FOLDER.glob("*.json"))


def find_device(device: "str | PathLike[str]", folder: Path = Path()) -> Path:
    folded = str(device).lower().replace("-", "").replace("_", "").replace(" ", "")
    if folded in builtin_devices():
        return _FOLDER / f"{folded}.json"
    path = locate(device, folder)
    if not path.suffix and not (len(folded) < 200 and path.is_file()):
        advice = (
            f"Use {', '.join(builtin_devices())}, tflite-micro, or a file from `convcost calibrate -o my-cpu.json`."
        )
        raise ConvcostError(f"Unknown device '{device}'. {advice}")
    return path


def load_profile(device: "str | PathLike[str]") -> Profile:
    path = find_device(device)
    try:
        table = json.loads(read_text(path))
    except (ValueError, RecursionError) as error:
        raise ConvcostError(f"The device profile {path} is not valid JSON: {error}.") from None
    try:
        return _parse(table, path.stem)
    except ConvcostError as error:
        raise ConvcostError(f"The device profile {path} {error}") from None


def _parse(table: Any, name: str) -> Profile:
    if not isinstance(table, dict):
        raise ConvcostError("must be a JSON object.")
    if (version := table.get("schema", VERSION)) not in (1, VERSION):
        is_newer = type(version) is int and version > VERSION
        advice = "Upgrade convcost." if is_newer else f'Write "schema": {VERSION}.'
        raise ConvcostError(f"has format {version!r}, but this convcost reads up to {VERSION}. {advice}")
    own_keys = _FITTED_KEYS if "nanoseconds" in table else _ROOFLINE_KEYS
    for key in table.keys() - {*_SHARED_KEYS, *own_keys}:
        advice = suggestion(key, (*own_keys, *_SHARED_KEYS), f"It takes {formatting.listed(own_keys)}.")
        raise ConvcostError(f"has the unknown key '{key}'.{advice}")
    precision = str(table.get("precision", "float32")).lower()
    if precision not in BYTES_PER_ELEMENT:
        raise ConvcostError(f"has the precision '{precision}'. Use {formatting.listed(BYTES_PER_ELEMENT)}.")
    name = str(table.get("name") or name)
    profile = Profile(name, str(table.get("hardware") or name), precision, str(table.get("source") or ""))
    if table.get("memory") is not None:
        if not (memory := read_amount(table["memory"], BYTE_UNITS)):
            raise ConvcostError(f'has {table["memory"]!r} for "memory". Write a number and a unit, as in "24GiB".')
        profile = profile._replace(memory=int(memory))
    return _with_prices(profile, table) if "nanoseconds" in table else profile._replace(roofline=_roofline(table))


def _roofline(table: dict[str, Any]) -> Roofline:
    def amount(key: str, units: dict[str, Any], example: str, default: Any = None) -> float:
        value = read_amount(str(table.get(key, default)).removesuffix("/s"), units)
        if value is None or (value == 0 and default is None):
            found = f"has {table[key]!r} for" if key in table else "lacks"
            raise ConvcostError(f'{found} "{key}". Write a number and a unit, as in "{example}".')
        return float(value)

    overhead = table.get("overhead_per_layer") or "0us"
    return Roofline(
        amount("macs_per_second", COUNT_UNITS, "2T"),
        amount("bytes_per_second", BYTE_UNITS, "25GB"),
        0 if overhead == "0us" else amount("overhead_per_layer", TIME_UNITS, "5us", overhead),
    )


def _with_prices(profile: Profile, table: dict[str, Any]) -> Profile:
    try:
        least, usual, most = (table["batch"][key] for key in ("least", "usual", "most"))
        if not all(type(size) is int for size in (least, usual, most)) or not 1 <= least <= usual <= most:
            raise ValueError("the batch range is not three whole numbers in order")
        error, prices = _fitted(table)
        profile = profile._replace(
            runtime=str(table["runtime"]), batch=(least, usual, most), error=error, nanoseconds=prices
        )
        profile = _with_engine_and_peak(profile, table)
        if steps := table.get("training"):
            error, prices = _fitted(steps)
            shortest = float(steps["least_ms"]), float(steps["least_ms_per_layer"])
            training = TrainingPrices(str(steps["runtime"]), str(steps["precision"]), error, *shortest, prices)
            profile = profile._replace(training=training)
        return profile
    except (KeyError, TypeError, ValueError, AttributeError) as cause:
        reason = f"{cause} is missing" if isinstance(cause, KeyError) else cause
        raise ConvcostError(f"is damaged: {reason}. Make it again with `convcost calibrate`.") from None


def _with_engine_and_peak(profile: Profile, table: dict[str, Any]) -> Profile:
    engine, block = table.get("engine", profile.engine), table.get("channel_block", profile.channel_block)
    if engine not in ENGINES or type(block) is not int or block < 1:
        raise ValueError("its engine or its channel block is not known")
    peak = Peak(*(float(table["peak"][key]) for key in Peak._fields)) if table.get("peak") else None
    if not all(isfinite(rate) and rate > 0 for rate in peak or ()) or (engine == "eager_cuda" and not peak):
        raise ValueError("a peak rate is not a positive number")
    return profile._replace(engine=engine, channel_block=block, peak=peak)


def _fitted(table: dict[str, Any]) -> tuple[Accuracy, Prices]:
    error = Accuracy(float(table["error"]["median"]), float(table["error"]["within_10_percent"]), table["error"]["on"])
    prices = {
        str(row["kind"]): {term: float(price) for term, price in row.items() if term != "kind"}
        for row in table["nanoseconds"]
    }
    numbers = [error.median, *(price for terms in prices.values() for price in terms.values())]
    if not all(isfinite(number) and number >= 0 for number in numbers):
        raise ValueError("a price is negative or not finite")
    if unknown := {term for terms in prices.values() for term in terms} - TERMS.keys():
        raise ValueError(f"there is no term '{unknown.pop()}'")
    for kind in ("conv", "pointwise_conv", "depthwise"):
        if table.get("engine") != "eager_cuda" and not any(prices[kind].values()):  # there, the roof costs
            raise ValueError(f"{kind} costs nothing")
    return error, prices
