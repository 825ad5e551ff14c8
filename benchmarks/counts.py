"""Holds parameters and MACs against torch's own counter, on every torchvision classifier and across timm.

    python benchmarks/counts.py [torchvision timm]

From timm it takes the first pretrained design, by name, of each family. The models run on the meta device.
"""

import sys
import warnings

import timm
import torch
import torchvision
from torch.nn.attention import SDPBackend, sdpa_kernel
from torch.utils.flop_counter import FlopCounterMode

import convcost


def names_in(library):
    if library == "torchvision":
        return torchvision.models.list_models(torchvision.models)
    families = (timm.list_models(module=module, pretrained=True) for module in timm.list_modules())
    return [family[0].partition(".")[0] for family in families if family]


def by_torch(library, name, shape, device="meta"):
    make = timm.create_model if library == "timm" else torchvision.models.get_model
    counter = FlopCounterMode(display=False)
    try:
        # With gradients on and no oneDNN, attention and LSTMs run as products that the counter knows.
        with torch.device(device), sdpa_kernel(SDPBackend.MATH), torch.backends.mkldnn.flags(enabled=False):
            model = make(name).eval()
            with counter:
                model(torch.zeros(shape))
    except (NotImplementedError, RuntimeError):
        if device == "cpu":
            raise
        return by_torch(library, name, shape, "cpu")  # a few models need real values
    return sum(weight.numel() for weight in model.parameters()), counter.get_total_flops() // 2


def main(libraries):
    for library in libraries:
        names, equal = names_in(library), 0
        for name in names:
            report = convcost.analyze(f"{library}:{name}")
            contractions = sum(layer.macs for layer in report.layers if layer.op == "contraction")  # which torch lacks
            ours = report.params, report.macs - contractions
            theirs = by_torch(library, name, report.graph.inputs[0].tensor.shape)
            equal += ours == theirs and report.complete
            if ours != theirs or not report.complete:
                print(f"  {name}: ours {ours}, torch's {theirs}, uncounted {report.uncounted}", flush=True)
        print(f"{library}: {equal} of {len(names)} are equal", flush=True)


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    main(sys.argv[1:] or ["torchvision", "timm"])
