import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from spec_fuzzing import mutated_specs, read

import convcost


def test_an_error_shows_its_place_line_and_fix(spec, cli):
    assert cli("count", spec("conv(8, 3) -> rleu"), code=2).stderr == (
        "Error: net.yaml:3:19: Unknown op, block or label 'rleu'. Did you mean 'relu'?\n"
        "      - conv(8, 3) -> rleu\n"
        "                      ^\n"
    )


@pytest.mark.parametrize(
    ("steps", "head", "message"),
    [
        (["Conv2d(64, 3)"], "", "Write conv(channels, kernel)"),
        (["nn.ReLU()"], "", "Did you mean 'relu'?"),
        (["conv(8, kernel_size=3)"], "", "Did you mean 'kernel'?"),
        (["conv(8, k: 3)"], "", "Write: conv(8, k=3)"),
        (["a: conv(8, k: 3)"], "", "conv(8, k=3)"),
        (["conv: {channels: 64, kernel: 3}"], "", "Write: conv(channels=64, kernel=3)"),
        (["conv(8)"], "", "conv needs `kernel`"),
        (["conv(8, 3, padding=smae)"], "", "Did you mean 'same'?"),
        (["conv(widht, 3)"], "vars: {width: 8}", "Did you mean 'width'?"),
        (["conv(8, 3, bias=no)"], "", "Write false"),
        (["conv(8.5, 3)"], "", "whole number, but is 8.5"),
        (["conv(8, 0x3)"], "", "at least 1, but is 0"),
        (["conv(8, 33)"], "", "it spans 33 but the height is 32"),
        (["conv(8, 3x3x3)"], "", "two spatial axes"),
        (["conv(8, 3, groups=2)"], "", "groups=2 does not divide the 3 input channels"),
        (["linear(10)"], "", "Put `flatten ->` before it"),
        (["a: conv(8, 1)", "add(a, input)"], "", "8x32x32 and 3x32x32 differ in channels"),
        (["a: conv(8, 1x3)", "concat(a, input)"], "", "8x32x30 and 3x32x32 differ in width"),
        (["a: relu", "a: tanh"], "", "'a' is repeated"),
        (["add(input, b)", "b: relu"], "", "'b' is not defined yet"),
        (["relu: tanh", "relu -> tanh"], "", "both a tensor and an op"),
        (["a: conv(8, 1)", "input -> relu"], "", "result of a reaches no output"),
        (["conv(8, 1, share=w)", "conv(8, 1, share=w)"], "", "8x8x1x1 + 8 and the first were 8x3x1x1 + 8"),
        (["a"], "blocks: {a: b, b: a}", "calls itself (a -> b -> a)"),
        (["a(a)"], "blocks: {a(f): f(f)}", "Does one call itself?"),
        (["u(repeat=2)"], "blocks:\n  u: conv(index + 1, 1)", "`index` exists only"),
        (["relu"], "vars: {a: b, b: a}", "depend on each other"),
        (["relu"], "vars: {a: max(b, c)}", 'Put it in quotes: "max(b, c)"'),
        (["relu"], "vars: {s: [1], a: s[0]}", 'in quotes: "s[0]"'),
        (["relu"], "ouputs: [a]", "Did you mean 'outputs'?"),
        (["relu"], "input: [1]", "'input' is repeated"),
        (["relu"], "vars:\n\ta: 1", "tabs"),
        (["relu"], "reference: evil.py:run", "a spec runs no code"),
        (["relu"], "description: !!python/object/apply:os.getcwd []", "no YAML tags"),
        (["conv(__import__('os'), 1)"], "", "is not a function"),
        (["relu"], "extends: /etc/hostname", "must end in .yaml"),
        (["relu"], "extends: net.yaml", "goes round in a loop"),
        (["relu(repeat=10^9)"], "", "limit of 100,000 layers"),
        (["conv(9^9^9, 1)"], "", "limit of 2^63"),
        (["upsample(2^40, repeat=2)"], "", "limit of 2^63"),
        ([f"conv({'(' * 200}1{')' * 200}, 1)"], "", "100 levels"),
        (["relu"], f"vars: {'[' * 5000}", "100 levels"),
        (["relu"], "# " + "x" * 10**6, "limit of 1 MB"),
        (["a(repeat=99999)"], "blocks:\n  a: b(repeat=99999)\n  b: relu if false", "more work"),
    ],
    ids=lambda value: str(value)[:30],
)
def test_bad_specs(spec, cli, steps, head, message):
    assert message in cli("count", spec(*steps, head=head), code=2).text


def test_an_alias_bomb_is_refused(spec, cli):
    levels = "".join(f"  a{n + 1}: &a{n + 1} [{', '.join([f'*a{n}'] * 9)}]\n" for n in range(12))
    assert "Aliases expand" in cli("count", spec("relu", head="vars:\n  a0: &a0 [1]\n" + levels), code=2).text


def test_lists_cannot_double_without_bound(spec, cli):
    levels = "".join(f"  a{n + 1}: [a{n}, a{n}]\n" for n in range(60))
    assert "100,000 items" in cli("count", spec("relu", head="vars:\n  a0: [1]\n" + levels), code=2).text


def test_deep_but_legal_nesting_counts(spec):
    blocks = "".join(f"  b{n + 1}: b{n}\n" for n in range(98))
    path = spec("b98", head=f"blocks:\n  b0: conv({'(' * 98}4{')' * 98}, 1)\n{blocks}")
    assert convcost.analyze(path).params == 3 * 4 + 4


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["vg16"], "Did you mean 'vgg16'?"),
        (["missing.yaml"], "Cannot read missing.yaml"),
        (["vgg16", "--set", "szie=3"], "Did you mean 'size'?"),
        (["vgg16", "--set", "size"], "NAME=VALUE"),
        (["vgg16", "--until", "stage9"], "no layer or group 'stage9'"),
        (["vgg16", "--input", "3x224"], "has 2 axes"),
        (["vgg16", "--input", "big"], "Write it like 1x3x224x224"),
        (["vgg16", "--batch", "0"], "at least 1"),
        (["vgg16", "-o", "table.xlsx"], "Cannot tell a format"),
        (["vgg16", "-o", "nowhere/table.csv"], "there is no folder"),
    ],
)
def test_bad_options(cli, arguments, message):
    assert message in cli("count", *arguments, code=2).text


@settings(max_examples=300, derandomize=True, deadline=None, database=None)
@given(st.data())
def test_any_text_gives_a_result_or_our_error(data):
    report = read(data.draw(mutated_specs()))
    assert report is None or report.macs == sum(layer["macs"] for layer in report.to_dict()["layers"])


def test_an_error_in_a_repeated_line_points_at_its_own_line(spec, cli):
    assert "net.yaml:5:5" in cli("count", spec("conv(3, 15)", "conv(3, 15)", "conv(3, 15)"), code=2).text
