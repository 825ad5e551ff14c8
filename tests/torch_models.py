import torch
from torch import nn


class Net(nn.Module):
    """A forward function of `self` and the inputs, with modules and parameter shapes by name."""

    def __init__(self, function, **parts):
        super().__init__()
        self.function = function
        for name, part in parts.items():
            setattr(self, name, nn.Parameter(torch.randn(part)) if isinstance(part, tuple) else part)

    def forward(self, *inputs, **named):
        return self.function(self, *inputs, **named)
