import pytest
from torch import nn
from torch_models import Net

import convcost


def test_a_dtype_leaves_indices_as_they_are():
    net = Net(lambda s, tokens: s.table(tokens), table=nn.Embedding(20, 6))
    report = convcost.analyze(net, ["1x10:int64"], dtype="float16")
    assert (report.peak_memory_bytes, report.weight_bytes) == (8 * 10 + 2 * 60, 2 * 120)


def test_int8_folds_norms_and_keeps_biases_in_int32(spec):
    report = convcost.analyze(spec("conv(8, 3, bias=false) -> batchnorm -> relu"), dtype="int8")
    assert (report.params, report.weight_bytes) == (8 * 27 + 16, 8 * 27 + 4 * 8)
    assert str(report.types) == "int8 weights and activations, int32 biases"


@pytest.mark.filterwarnings("ignore")
def test_a_quantized_torch_model_is_labelled_by_its_own_types():
    quantization = pytest.importorskip("torch.ao.quantization")
    model = quantization.quantize_dynamic(nn.Sequential(nn.Linear(20, 6)))
    report = convcost.analyze(model, "1x20")
    assert (report.weight_bytes, report.to_dict()["types"]["weights"]) == (120 + 4 * 6, ["int8"])
    assert "in int8" in str(report)
