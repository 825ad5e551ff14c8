import pytest

import convcost


@pytest.mark.parametrize(
    ("name", "dtype", "peak"),
    [
        ("vgg16", "float32", 4 * 2 * 64 * 224 * 224),
        ("resnet18", "int8", 64 * 112 * 112 + 64 * 56 * 56),
        ("mobilenet_v2", "int8", 96 * 112 * 112 + 96 * 56 * 56),
    ],
)
def test_peaks(name, dtype, peak):
    assert convcost.analyze(name, dtype=dtype).peak_memory_bytes == peak


def test_dtype_and_batch_scale_activations_but_the_batch_not_weights():
    report = convcost.analyze("conv5x5", dtype="bfloat16", batch=3)
    assert report.peak_memory_bytes == 2 * 3 * 2 * 64 * 56 * 56
    assert report.weight_bytes == 2 * 25 * 64 * 64
    assert report.activations == 3 * 64 * 56 * 56
    assert report.peak_layer == "conv.conv"


@pytest.mark.parametrize(
    ("steps", "head", "tensors"),
    [
        (["relu -> batchnorm -> flatten"], "", 1),
        (["a: relu", "add(a, input)"], "", 2),  # the input is still needed, so relu cannot overwrite it
        (["v: slice(0, 4)", "a: input -> relu", "add(a, v)"], "", 2),  # nor while a view of it lives
        (["a: conv(4, 1)", "b: conv(4, 1)", "c: conv(4, 1)"], "outputs: [a, b, c]", 3),
        (["concat(input, input)"], "", 3),
    ],
)
def test_lifetimes(spec, steps, head, tensors):
    assert convcost.analyze(spec(*steps, input="[4, 10]", head=head), dtype="int8").peak_memory_bytes == tensors * 40
