from torch import nn
from torch_models import Net

import convcost


def test_a_dtype_leaves_indices_as_they_are():
    net = Net(lambda s, tokens: s.table(tokens), table=nn.Embedding(20, 6))
    report = convcost.analyze(net, ["1x10:int64"], dtype="float16")
    assert (report.peak_memory_bytes, report.weight_bytes) == (8 * 10 + 2 * 60, 2 * 120)
