"""Writes TFLite files with the operators that today's converter no longer makes."""

from math import prod
from pathlib import Path

import flatbuffers
import numpy
import tflite

CONVERTED = Path(__file__).parent / "data" / "tflite"


def write_tflite(tensors, operators):
    """`tensors` gives each name its role (input, output, weight, state or between) and shape. All are float32.

    An operator is (name, inputs, outputs). A name that the schema lacks is a custom operator's.
    Options may follow: a dict by the schema's names, or a custom operator's bytes.
    """
    builder = flatbuffers.Builder()
    numbers = {name: number for number, name in enumerate(tensors)} | {None: -1}

    def table(kind, **fields):
        getattr(tflite, f"{kind}Start")(builder)
        for field, value in fields.items():
            getattr(tflite, f"{kind}Add{field}")(builder, value)
        return getattr(tflite, f"{kind}End")(builder)

    def tables(offsets):
        builder.StartVector(4, len(offsets), 4)
        for offset in reversed(offsets):
            builder.PrependUOffsetTRelative(offset)
        return builder.EndVector()

    def integers(values):
        return builder.CreateNumpyVector(numpy.array(list(values), "i4"))

    buffers, stored, codes, steps = [table("Buffer")], [], [], []
    for name, (role, shape) in tensors.items():
        data = {"Data": builder.CreateByteVector(bytes(4 * prod(shape)))} if role == "weight" else {}
        buffers.append(table("Buffer", **data))
        fields = {"Name": builder.CreateString(name), "Shape": integers(shape), "IsVariable": role == "state"}
        stored.append(table("Tensor", Buffer=len(buffers) - 1, **fields))
    for name, inputs, outputs, *options in operators:
        code = getattr(tflite.BuiltinOperator, name, tflite.BuiltinOperator.CUSTOM)
        codes.append(table("OperatorCode", BuiltinCode=code, CustomCode=builder.CreateString(name)))
        inputs, outputs = (integers(map(numbers.get, names)) for names in (inputs, outputs))
        own = {}
        if options and code == tflite.BuiltinOperator.CUSTOM:
            own = {"CustomOptions": builder.CreateByteVector(*options)}
        elif options:
            kind = f"{name.title().replace('_', '')}Options"
            own = {
                "BuiltinOptions": table(kind, **options[0]),
                "BuiltinOptionsType": getattr(tflite.BuiltinOptions, kind),
            }
        steps.append(table("Operator", OpcodeIndex=len(codes) - 1, Inputs=inputs, Outputs=outputs, **own))
    inputs, outputs = (integers(numbers[n] for n in tensors if tensors[n][0] == role) for role in ("input", "output"))
    graph = table("SubGraph", Tensors=tables(stored), Operators=tables(steps), Inputs=inputs, Outputs=outputs)
    model = table("Model", Version=3, OperatorCodes=tables(codes), Subgraphs=tables([graph]), Buffers=tables(buffers))
    builder.Finish(model, b"TFL3")
    Path("net.tflite").write_bytes(builder.Output())
    return "net.tflite"
