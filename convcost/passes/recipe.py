"""How a model is trained."""

from typing import NamedTuple


class Optimizer(NamedTuple):
    """In tensors as large as each weight."""

    label: str
    states: int
    temporaries: int  # in a `foreach` step, which takes all the weights at once
    passes: int  # reads and writes in that step


OPTIMIZERS = {
    "adamw": Optimizer("AdamW", states=2, temporaries=1, passes=20),
    "sgd": Optimizer("SGD with momentum", states=1, temporaries=0, passes=8),
    "none": Optimizer("no optimizer", states=0, temporaries=0, passes=0),
}


class Recipe(NamedTuple):
    optimizer: str = "adamw"
    freeze: tuple[str, ...] = ()
    checkpoint: tuple[str, ...] = ()
    samples: int | None = None  # in the whole run
    memory_limit: int | None = None  # in bytes

    def as_typed(self) -> list[str]:
        """The options that decide what a step costs."""
        words = ["--train"] if self.optimizer == "adamw" else ["--train", "--optimizer", self.optimizer]
        for flag, patterns in (("--freeze", self.freeze), ("--checkpoint", self.checkpoint)):
            for pattern in sorted(patterns):
                words += [flag, pattern]
        return words
