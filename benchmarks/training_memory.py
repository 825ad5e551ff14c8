"""Holds a training step's saved bytes, backward MACs and peak against real steps on the CPU, at batch 2.

python benchmarks/training_memory.py
"""

import sys
import warnings
from pathlib import Path
from statistics import median

import timm
import torch
import torchvision

import convcost

sys.path.insert(0, str(Path(__file__).parents[1] / "tests"))
from real_steps import real_peak

TORCHVISION = """alexnet convnext_tiny densenet121 efficientnet_b0 efficientnet_v2_s mnasnet1_0 mobilenet_v2
    mobilenet_v3_large regnet_x_400mf regnet_y_400mf resnet18 resnet50 resnext50_32x4d shufflenet_v2_x1_0 squeezenet1_1
    swin_t vgg11_bn vit_b_32""".split()
TIMM = """cspdarknet53 deit_tiny_patch16_224 dla34 edgenext_xx_small ghostnet_100 hrnet_w18_small mixer_s32_224
    mobilevit_xs poolformer_s12 repvgg_a0 res2net50_26w_4s seresnet18""".split()


def main():
    makers = [(torchvision.models.get_model, name) for name in TORCHVISION] + [
        (timm.create_model, name) for name in TIMM
    ]
    confirmed, errors = 0, []
    for make, name in makers:
        model, x = make(name), torch.rand(2, 3, 224, 224)
        verdict = convcost.verify(model, inputs=[x], train=True)
        ours = convcost.analyze(model, [x], train=True).totals()["train_memory_bytes"]
        confirmed += verdict.passed
        errors.append(abs(ours / real_peak(model, x) - 1))
        print(
            f"{name:24} {'equals' if verdict.passed else 'DIFFERS from'} autograd; peak off by {errors[-1]:.2%}",
            flush=True,
        )
    print(f"Saved bytes and backward MACs are exact on {confirmed} of {len(makers)}.")
    print(f"The peak's error has a median of {median(errors):.2%}, and is at most {max(errors):.2%}.")


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    main()
