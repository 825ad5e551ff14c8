"""Small ONNX files, exported from torch or written as text."""

import numpy
import onnx
import torch
import torch.nn.functional as F
from torch import nn


class Mixed(nn.Module):
    def __init__(self):
        super().__init__()
        self.stem = nn.Sequential(nn.Conv2d(3, 8, 3, 2, 1), nn.ReLU())
        self.spatial = nn.Conv2d(8, 8, 3, padding=1, groups=8)
        self.up = nn.ConvTranspose2d(8, 4, 4, 2, 1)
        self.mix = nn.Conv2d(12, 6, 1)
        self.fc = nn.Linear(6, 5)

    def forward(self, x):
        x = self.stem(x)
        x = x + self.spatial(self.spatial(x))
        x = self.mix(torch.cat([self.up(x), F.interpolate(x, scale_factor=2.0)], 1))
        return self.fc(F.max_pool2d(x, 3, 2, ceil_mode=True).mean((2, 3)).view(x.size(0), -1))


class Sequence(nn.Module):
    def __init__(self):
        super().__init__()
        self.rnn = nn.LSTM(4, 4, bidirectional=True, batch_first=True)
        self.gru = nn.GRU(8, 8, batch_first=True)
        self.block = nn.TransformerEncoderLayer(8, 2, 12, batch_first=True)

    def forward(self, x):
        x = self.block(self.gru(self.rnn(x)[0])[0])
        return torch.einsum("btc,bsc->bts", x, x)


def export(module, shape, **options):
    torch.onnx.export(module.eval(), (torch.rand(shape),), "net.onnx", verbose=False, **{"dynamo": False} | options)
    return "net.onnx"


def parse(text, opset=17, **weights):
    model = onnx.parser.parse_model(
        f'<ir_version: 9, opset_import: ["": {opset}, "com.microsoft": 1, "mine": 1]> {text}'
    )
    for name, value in weights.items():
        array = numpy.random.rand(*value).astype("f4") if isinstance(value, tuple) else value
        model.graph.initializer.append(onnx.numpy_helper.from_array(array, name))
    onnx.save(model, "net.onnx")
    return "net.onnx"
