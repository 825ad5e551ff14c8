import os
import re

import pytest
import torch
from random_graphs import Net

import convcost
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
    if measured and field.size and field.exact:
        assert field.size[net.long_axis] == measured
    elif measured and field.size:
        assert field.size[net.long_axis] >= measured

    built = convcost.build("net.yaml").eval()
    assert built(torch.rand(net.shape)).shape == net.x.shape
    assert convcost.analyze(built, [net.shape]).macs == report.macs


def test_the_graphs_use_every_op_and_most_fields_are_exact(write):
    nets = [Net(seed) for seed in range(120)]
    used = {word for net in nets for word in re.findall(r"-> (\w+)", net.spec())}
    assert used == set(LIBRARY)
    assert sum(convcost.analyze(write(net.spec())).field.exact for net in nets) > 90
