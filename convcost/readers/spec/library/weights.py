"""Dense layers, tables and learned tensors."""

from convcost.errors import ConvcostError
from convcost.graph import Tensor, ops
from convcost.readers.spec.arguments import (
    listed_sizes,
    whole,
)
from convcost.readers.spec.library.builtin import Use, builtin
from convcost.readers.spec.values import Value, show


@builtin
def linear(x: Tensor, features: Value, bias: Value = True) -> Use:
    if len(x.shape) != 2:
        raise ConvcostError(
            f"linear needs a flat input, but got {show(x)}. Put `flatten ->` before it. "
            f"For a dense layer at each position or token, write conv({show(features)}, 1)."
        )
    features = whole(features, "features")
    if type(bias) is int and bias > 1:
        raise ConvcostError(f"Input sizes are inferred. Write linear({bias}).")
    return Use.with_bias(ops.MatMul.linear(2), x, (features, x.shape[1]), features, bias)


@builtin
def embedding(x: Tensor, entries: Value, channels: Value) -> Use:
    if len(x.shape) > 4:
        raise ConvcostError(f"embedding takes indices with 1 to 3 axes, but got {show(x)}.")
    return Use(ops.MapEmbedding("embedding"), (x,), ((whole(entries, "entries"), whole(channels, "channels")),))


@builtin
def learned(x: Tensor, channels: Value, *size: Value) -> Use:
    shape = tuple(whole(each, "size") for each in listed_sizes("learned", channels, *size))
    return Use(ops.Learned("learned", sizes=(x.shape[0], *shape)), (), (shape,))
