"""One operator of a TFLite file, as a rule sees it."""

from typing import Any, NamedTuple

from convcost.graph import Op, Tensor
from convcost.numbers.exact import Shape
from convcost.readers.tflite.file import StoredOperator, StoredTensor


class NotStored(Exception):
    """A setting is computed as the model runs."""


PREVIOUS = Tensor(())  # as an operand: the result of the op before, of the same operator


class Said(NamedTuple):
    op: Op
    operands: list[Tensor | None]


class OperatorCall(NamedTuple):
    operator: StoredOperator
    stored: list[StoredTensor | None]  # its inputs
    tensors: list[Tensor | None]  # the same in the graph, where a constant may stand for the weight behind it
    results: list[StoredTensor]

    def option(self, name: str, default: Any = 0) -> Any:
        return getattr(self.operator.options, name)() if hasattr(self.operator.options, name) else default

    def shape(self, place: int = 0) -> Shape:
        return self.tensors[place].shape  # type: ignore[union-attr]

    @property
    def rank(self) -> int:
        return len(self.shape())

    def values(self, place: int) -> list[Any]:
        stored = self.stored[place]
        if stored is None or stored.values is None:
            raise NotStored
        return stored.values

    def operand(self, place: int, is_weight: bool = False) -> Tensor | None:
        """A constant is a parameter only by where it is used."""
        tensor = self.tensors[place] if place < len(self.tensors) else None
        return (
            tensor
            if is_weight or tensor is None or not tensor.parameters
            else Tensor.constant(tensor.shape, tensor.dtype)
        )

    def data(self, place: int = 0) -> list[Tensor | None]:
        return [self.operand(place)]

    def with_weights(self, *places: int) -> list[Tensor | None]:
        return [self.operand(place, is_weight=True) for place in places]

    def with_learned(self) -> list[Tensor | None]:
        """For a sum or a join, where the file does not say: a constant of several numbers was learned."""
        present = [(place, tensor) for place, tensor in enumerate(self.tensors) if tensor]
        return [
            self.operand(place, each.elements > 1 and each.dtype not in ("int32", "int64", "bool"))
            for place, each in present
        ]
