import os
import re

import pytest
import torch
from random_graphs import Net
from random_tokens import TokenNet
from torch_models import exported, figures, rebuilt

import convcost
from convcost.commands.verify.autograd_witness import backward_macs_by_autograd, saved_by_autograd
from convcost.readers.pytorch.inputs import make_arguments
from convcost.readers.pytorch.subject import ModelCopy
from convcost.readers.request import Input
from convcost.readers.spec.library import LIBRARY

SEEDS = range(int(os.environ.get("CONVCOST_TEST_GRAPHS", "120")))


@pytest.mark.parametrize("seed", SEEDS)
def test_agrees_with_torch_and_gradients(seed, write):
    net = Net(seed)
    report = convcost.analyze(write(net.spec()), batch=net.shape[0])
    layers = {layer.name: layer for layer in report.layers}

    assert {name: layer.output_shape for name, layer in layers.items()} == {
        name: tuple(tensor.shape) for name, tensor in net.real.items() if name != "input"
    }
    assert {name: layer.params for name, layer in layers.items()} == net.params
    assert report.macs == net.macs

    field, measured = layers[net.last_local].field, net.field_by_gradient()
    assert field.size
    if measured is None:  # the gradient met a border, which fields ignore; the last test keeps that rare
        return
    if field.exact:
        assert field.size[net.long_axis] == measured
    else:
        assert field.size[net.long_axis] >= measured


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("seed", SEEDS)
def test_every_reader_gives_one_answer(seed, write):
    net = Net(seed)
    expected = figures(convcost.analyze(write(net.spec()), batch=net.shape[0]))
    built, x = convcost.build("net.yaml").eval(), torch.rand(net.shape)
    traced = figures(convcost.analyze(built, [x]))
    if not re.search("conv|pool|upsample|instancenorm|pixel_", net.spec()):  # nothing tells a tracer the axes
        expected["field"] = None
    assert traced == expected
    with torch.no_grad():
        torch.testing.assert_close(rebuilt(built, x)(x.clone()), built(x.clone()))
    if "adaptive_avgpool" not in net.spec():  # torch exports it only for some sizes
        assert figures(convcost.analyze(exported(built, x))) == expected


def test_the_graphs_use_every_op_and_most_fields_are_measured(write):
    nets = [Net(seed) for seed in range(120)]
    with_tokens = [*nets, *map(TokenNet, range(40))]
    used = {word for net in with_tokens for word in re.findall(r"-> (\w+)", net.spec())}
    assert used == set(LIBRARY) - {"embedding", "include"}  # which only start a network
    assert sum(convcost.analyze(write(net.spec())).field.exact for net in nets) > 90
    assert sum(net.field_by_gradient() is not None for net in nets) > 100


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("seed", SEEDS)
def test_a_training_step_is_that_of_autograd(seed, write):
    net = Net(seed)
    shape = (2, *net.shape[1:])
    if not any(net.params.values()):
        with pytest.raises(convcost.ConvcostError, match="nothing to train"):
            convcost.analyze(write(net.spec()), train=True)
        return
    totals = convcost.analyze(write(net.spec()), batch=2, train=True).totals()
    copy = ModelCopy.of_our_own(convcost.build("net.yaml"))
    arguments = make_arguments(copy, [Input(shape)], copy.home)
    assert totals["saved_bytes"] == saved_by_autograd(copy, arguments, has_checkpoints=False).total()
    contractions = any(layer.op == "contraction" for layer in convcost.analyze("net.yaml").layers)
    assert contractions or totals["backward_macs"] == backward_macs_by_autograd(copy, arguments).total()


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("seed", SEEDS[::2])
def test_ops_along_any_axis_agree_with_torch(seed, write):
    net = TokenNet(seed)
    report = convcost.analyze(write(net.spec()), batch=net.shape[0])
    shapes = {layer.name.partition(".")[0]: layer.output_shape for layer in report.layers}
    assert shapes == {name: tuple(tensor.shape) for name, tensor in net.real.items() if name != "input"}
    assert (report.params, report.macs) == (sum(net.params.values()), net.macs)
    verdict = convcost.verify("net.yaml", batch=2, train=report.params > 0)
    assert verdict.passed, verdict
