import torch
from torch import nn

from convcost.backends.torch.network import Network
from convcost.readers.pytorch.tracing import trace
from convcost.readers.request import make_request


class Net(nn.Module):
    """A forward function of `self` and the inputs, with modules and parameter shapes by name."""

    def __init__(self, function, **parts):
        super().__init__()
        self.function = function
        for name, part in parts.items():
            setattr(self, name, nn.Parameter(torch.randn(part)) if isinstance(part, tuple) else part)

    def forward(self, *inputs, **named):
        return self.function(self, *inputs, **named)


def figures(report):
    """Those that must not depend on the reader."""
    field = {"field": report.field.size, "global": bool(report.field.global_through), "exact": report.field.exact}
    return {"macs": report.macs, "peak": report.peak_memory_bytes, **field}


def exported(module, *inputs, dynamo=False, **options):
    torch.onnx.export(module.eval(), inputs, "net.onnx", verbose=False, dynamo=dynamo, **options)
    return "net.onnx"


def rebuilt(module, *inputs):
    """From nothing but its graph and its weights."""
    traced = trace(module, "net", make_request(list(inputs)), keeps_constants=True)
    return Network(traced.graph, traced.constants).eval()
