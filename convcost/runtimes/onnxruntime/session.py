"""Runs an ONNX file in ONNX Runtime, with the optimizations that it makes by default."""

import json
import re
from collections import Counter, defaultdict
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from statistics import median
from tempfile import TemporaryDirectory

import numpy
import onnx
import onnxruntime

from convcost.errors import ConvcostError
from convcost.graph import Graph

Feed = dict[str, numpy.ndarray]
LAYOUT = "/layout"  # stands for the owner of the kernels that only change a tensor's layout
_WARM_UPS = 2
_PROFILED_RUNS = 5
_MOST_OVERHEAD = 4  # microseconds
# What its passes add to the name of the node, or of the tensor, that a new kernel replaces.
_ADDED = re.compile(
    r"^fused |(_kernel_time|(_mul|_bn)?_nchwc|_token_\d+|_quant|_(Deq|Q)uantizeLinear\w*|/duplicated|/\w+Fusion/?)$"
)


def runtime_name() -> str:
    return f"ONNX Runtime {'.'.join(onnxruntime.__version__.split('.')[:2])}"


def channel_block() -> int:
    """How many channels it packs together on this CPU, from how far it pads a convolution with one."""
    model = onnx.parser.parse_model(
        """<ir_version: 8, opset_import: ["": 17]>
        probe (float[1, 1, 4, 4] x) => (float[1, 1, 4, 4] y) <float[1, 1, 1, 1] w = {1}> { y = Conv(x, w) }"""
    )
    options = onnxruntime.SessionOptions()
    with TemporaryDirectory() as folder:
        options.optimized_model_filepath, options.log_severity_level = str(Path(folder, "probe.onnx")), 4
        onnxruntime.InferenceSession(model.SerializeToString(), options, ["CPUExecutionProvider"])
        return max(weight.dims[0] for weight in onnx.load(options.optimized_model_filepath).graph.initializer)


def feed_for(graph: Graph) -> Feed:
    """Whole numbers are 1, which is a valid index and a mask that hides nothing."""
    random = numpy.random.default_rng(0)
    return {
        name: (random.random(tensor.shape) if tensor.is_real_or_complex else numpy.ones(tensor.shape)).astype(
            tensor.dtype
        )
        for name, tensor, *_ in graph.inputs
    }


@contextmanager
def failures_named(model: str) -> Iterator[None]:
    try:
        yield
    except Exception as error:  # its errors share no base class
        raise ConvcostError(f"ONNX Runtime cannot run {model}: {str(error).strip()[:600]}") from None


def quantized(path: Path, feed: Feed, folder: Path, is_signed: bool = False) -> Path:
    """QDQ, with unsigned activations as ONNX Runtime advises for x86. Signed ones are its default."""
    from onnxruntime import quantization

    class OneInput(quantization.CalibrationDataReader):
        feeds = iter([feed])

        def get_next(self) -> Feed | None:
            return next(self.feeds, None)

    model = onnx.load(path)
    onnx.helper.set_model_props(model, {"onnx.quant.pre_process": "onnxruntime.quant"})  # or it logs advice
    kind = quantization.QuantType.QInt8 if is_signed else quantization.QuantType.QUInt8
    quantization.quantize_static(model, folder / "int8.onnx", OneInput(), activation_type=kind)
    return folder / "int8.onnx"


class Session:
    """Its first runs are profiled. Those after them are not, and so take the true time."""

    def __init__(self, path: Path, feed: Feed, threads: int) -> None:
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads, options.log_severity_level, options.enable_profiling = threads, 4, True
        with TemporaryDirectory() as folder:
            options.profile_file_prefix = str(Path(folder, "profile"))
            self._session = onnxruntime.InferenceSession(path, options, ["CPUExecutionProvider"])
            # An exporter leaves out an input that nothing reads.
            self._feed = {each.name: feed[each.name] for each in self._session.get_inputs()}
            for _ in range(_WARM_UPS + _PROFILED_RUNS):
                self.run()
            events = json.loads(Path(self._session.end_profiling()).read_bytes())
        self._kernels: dict[tuple[str, str], list[int]] = defaultdict(list)  # microseconds, in running order
        for event in events:
            if event["name"].endswith("_kernel_time"):
                self._kernels[event["name"], event["args"]["op_name"]].append(event["dur"])

    def run(self) -> None:
        self._session.run(None, self._feed)

    def milliseconds(self, clock: Callable[[], float]) -> float:
        """Of one more run."""
        start = clock()
        self.run()
        return 1000 * (clock() - start)

    def shares(self, owners: Mapping[str, str]) -> dict[str, float]:
        """Of the time, by owner. `owners` gives that of each node and tensor of the file, by its name."""
        times: Counter[str] = Counter()
        previous = LAYOUT
        typical = {key: median(runs[-_PROFILED_RUNS:]) for key, runs in self._kernels.items()}
        # The profiler adds about the same to every kernel, and that is nearly all that the shortest one takes.
        overhead = min(0.8 * min(typical.values(), default=0), _MOST_OVERHEAD)
        for (name, op_type), time in typical.items():
            while name not in owners and _ADDED.search(name):
                name = _ADDED.sub("", name)
            is_for_layout = op_type.startswith("Reorder") or (op_type == "Transpose" and name not in owners)
            previous = previous if is_for_layout else owners.get(name, previous)
            times[LAYOUT if is_for_layout else previous] += max(0.2, time - overhead)  # type: ignore[assignment]
        return {owner: time / times.total() for owner, time in times.items()}
