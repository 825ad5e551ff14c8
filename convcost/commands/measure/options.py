"""The options that `measure` and `calibrate` share."""

from collections.abc import Sequence

from convcost.commands.options import Options
from convcost.errors import ConvcostError
from convcost.readers import Model
from convcost.readers.onnx import OnnxModel


def check_threads(threads: int | None) -> None:
    if threads is not None and (type(threads) is not int or threads < 1):
        raise ConvcostError(f"The number of threads must be a whole number of at least 1, not {threads!r}.")


def choose_runtime(name: str | None, models: Sequence[Model], options: Options, on: str | None) -> str:
    """With an ONNX file among `models`, all of them run in ONNX Runtime, so that their times compare."""
    name = name or ("onnxruntime" if any(isinstance(model, OnnxModel) for model in models) else "eager")
    if name not in ("eager", "onnxruntime"):
        raise ConvcostError(f"Unknown runtime '{name}'. Use eager or onnxruntime.")
    if name == "eager" and options.dtype:
        raise ConvcostError("In eager mode a model runs in its own types. `dtype` needs --runtime onnxruntime.")
    if options.dtype not in (None, "float32", "int8"):
        raise ConvcostError(f"For ONNX Runtime, --dtype is float32 or int8, not {options.dtype}.")
    if name == "onnxruntime" and (options.recipe or on not in (None, "cpu")):
        raise ConvcostError("ONNX Runtime is timed at inference on the CPU, so it takes neither --train nor --on.")
    return name
