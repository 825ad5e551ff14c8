"""Counting, verifying and timing leave the caller's model and process exactly as they were."""

import copy
import functools
import gc
import random
import sys
import threading
import warnings
import weakref
from collections import deque
from concurrent.futures import ThreadPoolExecutor
from types import SimpleNamespace

import numpy
import pytest
import torch
import torch.nn.functional as F
from torch import nn
from torch_models import Net

import convcost

pytestmark = pytest.mark.filterwarnings("ignore")
RUNS = {
    "analyze": lambda model, inputs: convcost.analyze(model, inputs),
    "verify": lambda model, inputs: convcost.verify(model, inputs=inputs),
    "measure": lambda model, inputs: convcost.measure(model, inputs=inputs, seconds=0.001, on="cpu"),
}
IMAGE = torch.linspace(0, 1, 2 * 3 * 32 * 32).view(2, 3, 32, 32)


def unet():
    from diffusers import UNet2DModel

    blocks = {"down_block_types": ["DownBlock2D", "AttnDownBlock2D"], "up_block_types": ["AttnUpBlock2D", "UpBlock2D"]}
    model = UNet2DModel(32, block_out_channels=[8, 16], norm_num_groups=4, layers_per_block=1, **blocks)
    return model, {"sample": IMAGE, "timestep": torch.tensor(5)}


def segformer():
    from transformers import SegformerConfig, SegformerForSemanticSegmentation

    config = SegformerConfig(depths=[1] * 4, hidden_sizes=[8] * 4, num_attention_heads=[1] * 4, decoder_hidden_size=8)
    return SegformerForSemanticSegmentation(config), {"pixel_values": IMAGE}


def vit():
    from transformers import ViTConfig, ViTModel

    config = ViTConfig(hidden_size=96, num_hidden_layers=2, intermediate_size=64, image_size=32)
    return ViTModel(config), {"pixel_values": IMAGE, "output_hidden_states": True}


def levit():
    import timm

    return timm.create_model("levit_128s", img_size=32, depth=(1, 1, 1), num_classes=3), {"x": IMAGE}


def yolo():
    tasks = pytest.importorskip("ultralytics.nn.tasks")
    return tasks.DetectionModel("yolo11n.yaml", verbose=False), {"x": IMAGE}


class Adapted(nn.Linear):
    """As in loralib: `eval` folds the adapter into a weight that is too large to be cloned."""

    def __init__(self):
        super().__init__(128, 128)
        self.down, self.up = nn.Parameter(torch.randn(8, 128)), nn.Parameter(torch.randn(128, 8))
        self.is_folded = False

    def train(self, mode=True):
        if mode == self.is_folded:
            self.weight.data += (-1 if mode else 1) * (self.up @ self.down).data
            self.is_folded = not mode
        return super().train(mode)

    def forward(self, x):
        return super().forward(x) + (0 if self.is_folded else x @ self.down.T @ self.up.T)


def adapter():
    return Adapted(), {"x": torch.ones(10, 128)}


def state_of(model):
    """All that a user could notice, short of running it."""
    return [
        (name, module.training, sorted(vars(module)), len(module._forward_hooks), len(module._forward_pre_hooks))
        for name, module in model.named_modules()
    ], repr(getattr(model, "config", None))


def outputs_and_gradients(model, inputs):
    torch.manual_seed(1)
    result = model(**inputs)
    outputs = [each for each in torch.utils._pytree.tree_leaves(result) if isinstance(each, torch.Tensor)]
    sum(output.square().mean() for output in outputs).backward()
    return [*outputs, *(weight.grad for weight in model.parameters() if weight.grad is not None)]


@pytest.mark.parametrize("run", RUNS)
@pytest.mark.parametrize("make", [unet, segformer, vit, levit, yolo, adapter])
def test_a_model_ends_like_a_twin_that_was_never_counted(make, run):
    (model, inputs), (twin, _) = ((torch.manual_seed(0), make())[1] for _ in range(2))

    assert RUNS[run](model, inputs).passed

    assert state_of(model) == state_of(twin)
    torch.testing.assert_close(model.state_dict(), twin.state_dict(), rtol=0, atol=0)
    torch.testing.assert_close(*(outputs_and_gradients(each, inputs) for each in (model, twin)), rtol=0, atol=0)


def test_eval_is_the_models_own():
    assert convcost.analyze(Adapted(), ["10x128"]).macs == 10 * 128 * 128


@pytest.mark.parametrize("run", RUNS)
@pytest.mark.parametrize("width", [4, 200])  # a small weight is cloned, and a large one borrowed
@pytest.mark.parametrize("reads_values", [False, True])
def test_whatever_forward_writes_stays_in_the_copy(run, width, reads_values):
    def forward(self, batch):
        self.calls += 1
        self.queue.append(batch.x)
        self.helper.log["seen"].append(batch.x)
        self.helper.array += 1
        self.cache = batch.x * 2
        self.bank += 1
        self.conv.weight.data *= 2
        self.conv.bias.data = self.conv.bias.data + 1
        if reads_values:
            self.conv.weight.detach().numpy()[0] = batch.x.sum().item()
        batch.x += random.random() + torch.rand(1).item() + numpy.random.rand()
        return F.batch_norm(self.conv(batch.x), self.bank[0], self.bank[1], training=True)

    helper = SimpleNamespace(log={"seen": []}, array=numpy.zeros(2), lock=threading.Lock())
    net = Net(forward, conv=nn.Conv2d(width, width, 1), calls=0, queue=deque(), helper=helper)
    net.register_buffer("bank", torch.ones(50, width))
    net.conv.eval()
    batch, state = SimpleNamespace(x=torch.zeros(2, width, 2, 2)), copy.deepcopy(net.state_dict())
    seeds = torch.get_rng_state().tolist(), random.getstate(), numpy.random.get_state()[1].tolist()

    assert RUNS[run](net, [batch]).passed

    torch.testing.assert_close(net.state_dict(), state, rtol=0, atol=0)
    assert (net.calls, len(net.queue), helper.log, helper.array.any()) == (0, 0, {"seen": []}, False)
    assert not hasattr(net, "cache") and not batch.x.any()
    assert [module.training for module in net.modules()] == [True, False]
    assert seeds == (torch.get_rng_state().tolist(), random.getstate(), numpy.random.get_state()[1].tolist())


SEEN = {}


@pytest.mark.parametrize("run", RUNS)
def test_hooks_and_lambdas_reach_the_copy(run):
    kept = []
    norm = nn.BatchNorm1d(3)
    net = Net(lambda self, x: norm(self.parent().fc(x)), fc=nn.Linear(2, 3), norm=norm)
    net.parent = weakref.ref(net)
    net.fc.register_forward_hook(lambda module, inputs, result: kept.append(result))
    net.fc.register_forward_hook(lambda module, inputs, result: SEEN.update(fc=result))
    RUNS[run](net, ["4x2"])
    assert (kept, SEEN, norm.num_batches_tracked) == ([], {}, 0)
    assert convcost.analyze(net, ["4x2"]).params == 9 + 6


@functools.cache
def grid(size, device):
    return torch.arange(size, device=device).outer(torch.arange(size, device=device)).float() / size


@pytest.mark.parametrize("size", [4, 400])
def test_a_tensor_in_a_global_cache_still_serves_training(size):
    net = Net(lambda self, x: self.conv(x) * grid(size, x.device), conv=nn.Conv2d(1, 1, 1))
    convcost.analyze(net, [(1, 1, size, size)])
    net(torch.ones(1, 1, size, size)).sum().backward()
    assert net.conv.bias.grad.item() == pytest.approx(sum(range(size)) ** 2 / size, rel=1e-4)
    assert not vars(grid(size, torch.device("cpu")))


def test_observers_of_quantization_aware_training_are_left_alone():
    net = nn.Sequential(nn.Conv2d(3, 4, 1), nn.Flatten(), nn.Linear(16, 5))
    net.qconfig = torch.ao.quantization.get_default_qat_qconfig()
    net = torch.ao.quantization.prepare_qat(net)
    for _ in range(2):
        state = copy.deepcopy(net.state_dict())
        report = convcost.analyze(net, ["1x3x2x2"])
        assert (report.params, report.macs, report.complete) == (16 + 85, 4 * 12 + 80, True)
        assert all(torch.equal(state[key], value) for key, value in net.state_dict().items())
        net(torch.rand(1, 3, 2, 2))


def test_a_lazy_model_stays_lazy():
    net = nn.LazyLinear(2)
    assert convcost.analyze(net, ["1x3"]).params == 8
    assert net.has_uninitialized_params()


def process_state():
    hooks = len(nn.modules.module._global_forward_hooks)
    return sys.stdout, list(warnings.filters), gc.isenabled(), list(sys.path), hooks, torch.is_grad_enabled()


def test_the_process_is_the_callers_during_a_count_and_after_many_at_once():
    during = []

    class Watcher(nn.Linear):
        def forward(self, x):
            during.append(process_state()[:5])
            return super().forward(x)

    net, before = nn.Sequential(Watcher(3, 2), nn.Dropout()), process_state()
    with ThreadPoolExecutor(4) as pool:
        macs = list(pool.map(lambda batch: convcost.analyze(net, [(batch, 3)]).macs, range(1, 21)))
    assert macs == [batch * 6 for batch in range(1, 21)]
    assert during == [before[:5]] * 20 and process_state() == before and net.training


def test_the_copy_borrows_large_weights():
    addresses = []

    class Watcher(nn.Linear):
        def forward(self, x):
            addresses.append(self.weight.data_ptr())
            return super().forward(x) * x.sum().item()

    net = Watcher(200, 200)
    convcost.analyze(net, ["1x200"])
    assert addresses == [net.weight.data_ptr()] * 2  # for shapes, then for real


def test_an_empty_cache_that_is_passed_in_stays_empty():
    class Cache:
        def __init__(self):
            self.keys = []

    cache = Cache()
    convcost.analyze(Net(lambda s, x, cache: cache.keys.append(x) or x + 1), {"x": (1, 4), "cache": cache})
    assert cache.keys == []
