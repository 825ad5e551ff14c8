"""A network as a TFLite interpreter sees it: a flat list of kernels, each of which writes to memory of its own."""

from collections.abc import Mapping
from types import MappingProxyType
from typing import NamedTuple

from convcost.graph.tensor import Tensor
from convcost.numbers.exact import Number


class Instruction(NamedTuple):
    layer: str
    operator: str  # by TFLite's name, such as CONV_2D
    inputs: tuple[Tensor, ...]  # what is stored in the file, or kept from run to run, is a constant
    outputs: tuple[Tensor, ...]
    channels: Number = 0  # that a layer with weights gives
    has_channel_scales: bool = False  # its weight is quantized channel by channel


class Program(NamedTuple):
    instructions: tuple[Instruction, ...]
    inputs: tuple[Tensor, ...]
    outputs: tuple[Tensor, ...]
    tensors: int  # all that the file lists
    setup: tuple[str, ...] = ()  # the operators that run only once, or only in a loop or a branch
    state: tuple[Tensor, ...] = ()  # kept from run to run
    file_bytes: int | None = None  # None: it has not been converted yet
    places: Mapping[Tensor, int] = MappingProxyType({})  # in the file's list, where that is not the running order
    has_stale_shapes: bool = False  # some that the file stores are placeholders, which only a full runtime works out
