import pytest

import convcost


def names(path, **options):
    return [layer.name for layer in convcost.analyze(path, **options).layers]


def shape(path, **options):
    return convcost.analyze(path, **options).layers[-1].output_shape[1:]


@pytest.mark.parametrize(
    ("expression", "value"),
    [
        ("1 + 2 * 3", 7),
        ("2 ^ 3 ^ 2", 512),
        ("10 + -2 ** 2", 6),
        ("2 ^ -1 * 8", 4),
        ("7 // 2 + 7 % 4", 6),
        ("ceil(1.1 * 10)", 11),
        ("floor(0.29 * 100)", 29),
        ("round(2.5) + round(3.5)", 7),
        ("divisible(80 * 0.75, 8)", 64),
        ("divisible(3, 8)", 8),
        ("divisible(19, 8)", 24),  # 16 would be over 10% down
        ("max(1, min(9, 4), 3)", 4),
        ("[3, 4, 6][-1]", 6),
        ("5 if 1 < 2 < 3 and not false else 6", 5),
        ("5 if false or 3 != 3 else 6 if True else 7", 6),
        ("5 if true else 1 / 0", 5),
        ("010", 10),
        ("1e2 + 1_000", 1100),
        ("8 ^ (1/3)", 2),
        ("(2 * 3x5 + 1)[1]", 11),
        ("input.channels + input.height * input.width + input.size[0]", 3 + 32 * 32 + 32),
    ],
)
def test_expressions(spec, expression, value):
    assert shape(spec(f"conv({expression}, 1)"))[0] == value


@pytest.mark.parametrize(
    ("step", "expected"),
    [
        ("conv(8, 1x7)", (8, 32, 26)),
        ("conv(8, 3×3, padding='same') → relu()", (8, 32, 32)),
        ("conv(8, (5, 1), stride=3, padding=same)", (8, 11, 11)),
        ("conv(8, 3, padding=valid, bias=False)", (8, 30, 30)),
        ("conv_transpose(8, 3, stride=2, padding=same)", (8, 64, 64)),
        ("conv_transpose(8, 2, stride=3, padding=same)", (8, 96, 96)),
        ("maxpool(2, stride=1, padding=same)", (3, 32, 32)),
        ("maxpool(3, stride=2, ceil_mode=true)", (3, 16, 16)),
        ("pad(1)", (3, 34, 34)),
        ("upsample(1.5)", (3, 48, 48)),
        ("flatten -> reshape(12, 16x16)", (12, 16, 16)),
        ("conv(8, 3, repeat=0)", None),
    ],
)
def test_spellings_have_the_shape_that_torch_gives(spec, step, expected):
    import torch

    path = spec(step)
    built = convcost.build(path)(torch.rand(1, 3, 32, 32))
    assert tuple(built.shape[1:]) == (expected or (3, 32, 32))
    assert convcost.analyze(path).to_dict()["outputs"][0]["shape"] == list(built.shape)


def test_a_false_condition_passes_its_source_on(spec):
    assert shape(spec("main: conv(8, 1)", "add(input, main) if false")) == (8, 32, 32)
    path = spec("main: conv(3, 1)", "skip: input -> conv(1/0, 1) if false", "add(main, skip)")
    assert names(path) == ["main", "add"]


def test_repeat_evaluates_arguments_for_each_copy(spec):
    report = convcost.analyze(spec("conv(4 + index, 1, bias=false, repeat=3)"))
    assert [layer.params for layer in report.layers] == [3 * 4, 4 * 5, 5 * 6]


def test_blocks_take_values_tensors_and_ops(spec):
    head = "blocks:\n  unit(c, skip, act=relu, wide=2*c):\n    - a: conv(wide, 1) -> act\n    - concat(a, skip)\n"
    report = convcost.analyze(spec("unit(4, input, act=gelu)", head=head))
    assert [layer.op for layer in report.layers] == ["conv", "gelu", "concat"]
    assert report.layers[-1].output_shape == (1, 8 + 3, 32, 32)


def test_share_ties_weights_layer_by_layer_and_copy_by_copy(spec):
    head = "blocks:\n  pair: conv(3, 3, padding=1) -> conv(3, 1)\n"
    path = spec("pair(share=w, repeat=2)", "maxpool(2)", "pair(share=w, repeat=2)", head=head)
    report = convcost.analyze(path)
    assert report.params == 2 * (3 * 3 * 9 + 3 + 3 * 3 + 3)
    assert report.macs == 2 * (32 * 32 + 16 * 16) * (3 * 3 * 9 + 3 * 3)
    assert sum(p.numel() for p in convcost.build(path).parameters()) == report.params


def test_variables_see_overrides_in_any_order(spec):
    path = spec("conv(c, 1)", head="vars: {c: 2*base, base: 4}")
    assert shape(path)[0] == 8
    assert shape(path, variables={"base": 5})[0] == 10
    assert shape(f"{path}@base=max(6, 7)", variables={"base": 5})[0] == 14


def test_a_list_variable_keeps_its_commas():
    assert convcost.analyze("resnet50@depths=[3,4,23,3],size=224").params == 44_549_160  # torchvision's resnet101


def test_a_label_hides_a_variable(spec):
    assert shape(spec("c: conv(c, 1)", "conv(2*c.channels, 1)", head="vars: {c: 5}"))[0] == 10


def test_extends_merges_vars_and_blocks_but_not_the_reference(write):
    write(
        "reference: torchvision:vgg16\nvars: {c: 4, k: 3}\ninput: [3, 9]\nblocks: {u: relu}\nlayers: ['conv(c, k)', u]",
        "a/base.yaml",
    )
    report = convcost.analyze(write("extends: base.yaml\nvars: {c: 6}\nblocks: {u: tanh}", "a/child.yaml"))
    assert (report.layers[-1].op, report.layers[-1].output_shape, report.graph.reference) == ("tanh", (1, 6, 7), "")


def test_several_inputs_and_outputs(spec):
    steps = "a: conv(4, 3)", "b: facts -> linear(4)", "c: mul(a, b)"
    path = spec(*steps, input="{image: [3, 8, 8], facts: [10]}", head="outputs: [c, b]")
    data = convcost.analyze(path, {"facts": (20,)}, batch=2).to_dict()
    assert [port["shape"] for port in data["inputs"] + data["outputs"]] == [[2, 3, 8, 8], [2, 20], [2, 4, 6, 6], [2, 4]]
    assert data["totals"]["macs"] == 2 * (6 * 6 * 4 * 27 + 20 * 4)


def test_names(spec):
    head = "blocks:\n  unit(c): conv(c, 1) -> relu\n  stage: unit(3, repeat=2) -> maxpool(2)\n"
    path = spec("a: stage", "relu", "b: conv(3, 1)", "relu", "tanh(repeat=1)", head=head)
    expected = ["a.0.conv", "a.0.relu", "a.1.conv", "a.1.relu", "a.maxpool", "relu", "b", "relu_2", "tanh.0"]
    assert names(path) == expected


def test_until_keeps_only_what_a_group_depends_on():
    report = convcost.analyze("bottleneck", until="branch5x5")
    assert report.macs == 28 * 28 * (16 * 192 + 32 * 25 * 16)
    assert report.to_dict()["outputs"][0]["shape"] == [1, 32, 28, 28]
    assert names("resnet50", until="layer2.0.main")[-1] == "layer2.0.main.conv_bn_3.batchnorm"


def test_the_batch_may_be_left_out_of_an_input():
    assert convcost.analyze("conv5x5", "64x8x8").macs == 8 * 8 * 64 * 25 * 64
    assert convcost.analyze("conv5x5", [(3, 64, 8, 8)]).macs == 3 * 8 * 8 * 64 * 25 * 64


def test_counts_have_no_limit(spec):
    assert convcost.analyze(spec("conv(2^62, 1, bias=false)", input="[2^62, 2^62]")).macs == 2**186


@pytest.mark.parametrize("encode", [lambda t: b"\xef\xbb\xbf" + t.encode(), lambda t: t.replace("\n", "\r\n").encode()])
def test_files_as_windows_saves_them(tmp_path, encode):
    (tmp_path / "Réseau.YML").write_bytes(encode("input: [3, 8, 8]\nlayers:\n  - entrée: conv(4, 3)\n"))
    assert names("Réseau.YML") == ["entrée"]


def test_a_variable_may_hold_an_op_or_a_word(spec, cli):
    path = spec(
        "conv(4, 3, padding=pad) -> act",
        "maxpool(2) if size == 'small'",
        head="vars: {act: relu, pad: same, size: small}",
    )
    assert shape(path) == (4, 16, 16) and shape(f"{path}@pad=valid,size=large") == (4, 30, 30)
    assert convcost.analyze(f"{path}@act=silu").layers[1].op == "silu"
    assert [each["vars"]["act"] for each in convcost.sweep(path, {"act": "relu,silu"}).designs] == ["relu", "silu"]
    assert "did you mean 'relu'?" in cli("count", f"{path}@act=rleu", code=2).text


def test_a_label_may_have_the_name_of_an_op_that_needs_arguments(spec):
    assert shape(spec("attention: conv(5, 1)", "mean: attention -> relu", "mean -> tanh")) == (5, 32, 32)


def test_a_spec_computes_in_the_type_of_its_input(spec, cli):
    report = convcost.analyze(spec("conv(4, 1, bias=false)"), "1x3x8x8:float16")
    assert (report.dtype, report.weight_bytes, report.peak_memory_bytes) == ("float16", 2 * 12, 2 * (3 + 4) * 64)
    assert convcost.verify("net.yaml", inputs="1x3x8x8:float16").passed
    assert "--dtype int8" in cli("count", "net.yaml", "--input", "1x3x8x8:int8", code=2).text


@pytest.mark.parametrize("word", ["mean", "relu", "u", "other"])
def test_a_word_may_be_the_name_of_an_op_or_a_block(spec, word):
    path = spec(f"conv(5, 1) if v == '{word}'", "relu", head="vars: {v: cls}\nblocks: {u: relu}")
    assert (shape(path)[0], shape(f"{path}@v={word}")[0]) == (3, 5)
    assert convcost.sweep(path, {"v": word}).to_dict()["designs"][0]["vars"] == {"v": word}
