"""Holds the arena and flash that are predicted from a spec against the same network, converted and loaded for real.

    python benchmarks/micro_arena.py

Each spec is built in Keras and converted to int8. It needs the tflite extra, tensorflow and tflite-micro.
"""

import re
import subprocess
import sys
import tempfile
from pathlib import Path

import keras
import numpy
import tensorflow
import workloads

import convcost
from convcost.graph import ops
from convcost.graph.ops.spatial import same_padding

MODELS = [
    *(f"ds_cnn@width={width},depth={depth}" for width in (24, 64, 172) for depth in (2, 5)),
    *(f"resnet8@width={width},size={size}" for width in (8, 16, 24) for size in (32, 49)),
    *(f"mobilenet_v1@width={width},size={size},classes=2" for width in (0.25, 0.5) for size in (96, 128)),
    *(f"mobilenet_v2@width={width},size={size},classes=10" for width in (0.35, 0.5) for size in (64, 97)),
    *(f"resnet18@width={width},size={size},classes=10" for width, size in ((8, 64), (16, 48))),
    *(f"unet@width={width},size={size}" for width, size in ((4, 32), (8, 64))),
]


def windowed(node, x):
    op, layers = node.op, keras.layers
    if getattr(op, "transposed", False):
        return layers.Conv2DTranspose(op.channels, op.kernel, op.stride)(x)
    is_same = op.padding == tuple(map(same_padding, node.data.shape[2:], op.kernel, op.stride, op.dilation))
    if not is_same and any(map(any, op.padding)):
        x = layers.ZeroPadding2D(op.padding)(x)
    window = {"strides": op.stride, "padding": "same" if is_same else "valid"}
    if isinstance(op, ops.Pool):
        return (layers.MaxPooling2D if op.kind == "maxpool" else layers.AveragePooling2D)(op.kernel, **window)(x)
    weights = {"use_bias": node.operand("bias") is not None, "bias_initializer": "random_normal"}
    if op.is_depthwise(node):
        return layers.DepthwiseConv2D(op.kernel, **window, **weights)(x)
    return layers.Conv2D(op.channels, op.kernel, **window, **weights)(x)


def in_keras(graph):
    layers = keras.layers
    plain = {
        "batchnorm": lambda: layers.BatchNormalization(beta_initializer="random_normal"),
        "relu": layers.ReLU,
        "relu6": lambda: layers.ReLU(6),
        "dropout": layers.Identity,
        "global_avgpool": layers.GlobalAveragePooling2D,
        "flatten": layers.Flatten,
    }
    first = graph.inputs[0].tensor
    values = {first: keras.Input((*first.shape[2:], first.shape[1]), batch_size=1)}
    for node in graph.nodes:
        inputs = [values[tensor] for tensor in node.inputs if not tensor.is_constant]
        if isinstance(node.op, ops.Windowed):
            values[node.output] = windowed(node, inputs[0])
        elif node.op.kind == "linear":
            values[node.output] = layers.Dense(node.output.shape[1], bias_initializer="random_normal")(inputs[0])
        elif node.op.kind in ("add", "concat"):
            values[node.output] = (layers.Add if node.op.kind == "add" else layers.Concatenate)()(inputs)
        else:
            values[node.output] = plain[node.op.kind]()(inputs[0])
    return keras.Model(values[first], values[graph.outputs[0].tensor])


def converted(model):
    converter = tensorflow.lite.TFLiteConverter.from_keras_model(model)
    converter.optimizations = [tensorflow.lite.Optimize.DEFAULT]
    converter.representative_dataset = lambda: [[numpy.random.rand(*model.input_shape).astype("float32")]]
    converter.target_spec.supported_ops = [tensorflow.lite.OpsSet.TFLITE_BUILTINS_INT8]
    converter.inference_input_type = converter.inference_output_type = tensorflow.int8
    return converter.convert()


def allocations(path):
    """The planned bytes, and the whole arena. The runtime prints them from C, so it gets a process of its own."""
    script = workloads.LOAD_IN_TFLITE_MICRO % str(path)
    text = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True, check=True).stderr
    return [int(re.search(rf"Arena allocation {part} (\d+)", text)[1]) for part in ("head", "total")]


def main(path):
    errors = []
    for name in MODELS:
        report = convcost.analyze(name, dtype="int8", device="tflite-micro")
        path.write_bytes(converted(in_keras(report.as_read)))
        ours = [report.totals()[key] for key in ("planned_bytes", "arena_bytes", "flash_bytes")]
        errors.append([own / real - 1 for own, real in zip(ours, [*allocations(path), path.stat().st_size])])
        print(f"{name:48}", *(f"{error:+.1%}" for error in errors[-1]), flush=True)
    for title, column in zip(("planned bytes", "arena", "flash"), zip(*errors)):
        print(f"{title} on {len(errors)} networks: {min(column):+.1%} to {max(column):+.1%}")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        main(Path(folder) / "net.tflite")
