import pytest

import convcost
from convcost.readers.spec.catalog import builtin_names

# Parameters and MACs of torchvision 0.29.1's models, by sum(p.numel()) and by FlopCounterMode, halved.
TORCHVISION = {
    "alexnet": (61_100_840, 714_188_480),
    "convnext_tiny": (28_589_128, 4_455_531_264),
    "densenet121": (7_978_856, 2_834_161_664),
    "efficientnet_b0": (5_288_548, 385_814_752),
    "efficientnet_b1": (7_794_184, 686_802_832),
    "efficientnet_b2": (9_109_994, 1_087_529_456),
    "efficientnet_b3": (12_233_232, 1_827_141_392),
    "efficientnet_b4": (19_341_616, 4_393_771_024),
    "efficientnet_b5": (30_389_784, 10_266_384_752),
    "efficientnet_b6": (43_040_704, 19_067_593_536),
    "efficientnet_b7": (66_347_960, 37_745_884_192),
    "mobilenet_v2": (3_504_872, 300_774_272),
    "mobilenet_v3_large": (5_483_032, 216_589_760),
    "resnet101": (44_549_160, 7_801_405_440),
    "resnet152": (60_192_808, 11_513_626_624),
    "resnet18": (11_689_512, 1_814_073_344),
    "resnet34": (21_797_672, 3_663_761_408),
    "resnet50": (25_557_032, 4_089_184_256),
    "resnext50_32x4d": (25_028_904, 4_230_479_872),
    "shufflenet_v2_x1_0": (2_278_604, 144_907_992),
    "squeezenet1_1": (1_235_496, 349_151_936),
    "vgg11": (132_863_336, 7_609_090_048),
    "vgg13": (133_047_848, 11_308_466_176),
    "vgg16": (138_357_544, 15_470_264_320),
    "vgg19": (143_667_240, 19_632_062_464),
    "inception_v3": (23_834_568, 5_713_216_096),  # without its auxiliary head
}

# Szegedy et al. 2015, table 1: side, channels in, 1x1, 3x3 reduce, 3x3, 5x5 reduce, 5x5, pool projection.
INCEPTION_MODULES = {
    "3a": (28, 192, 64, 96, 128, 16, 32, 32),
    "3b": (28, 256, 128, 128, 192, 32, 96, 64),
    "4a": (14, 480, 192, 96, 208, 16, 48, 64),
    "4b": (14, 512, 160, 112, 224, 24, 64, 64),
    "4c": (14, 512, 128, 128, 256, 24, 64, 64),
    "4d": (14, 512, 112, 144, 288, 32, 64, 64),
    "4e": (14, 528, 256, 160, 320, 32, 128, 128),
    "5a": (7, 832, 256, 160, 320, 32, 128, 128),
    "5b": (7, 832, 384, 192, 384, 48, 128, 128),
}


@pytest.mark.parametrize("name", TORCHVISION)
def test_counts_equal_torchvisions(name):
    report = convcost.analyze(name)
    assert (report.params, report.macs) == TORCHVISION[name]
    assert report.graph.reference == f"torchvision:{name}"


@pytest.mark.parametrize("name", sorted(TORCHVISION.keys() - {f"efficientnet_b{n}" for n in range(2, 8)}))
def test_a_spec_and_its_twin_agree_on_field_and_memory(name):
    ours, twin = convcost.analyze(name).totals(), convcost.analyze(f"torchvision:{name}").totals()
    for key in (
        "macs",
        "activations",
        "receptive_field",
        "receptive_field_global",
        "receptive_field_exact",
        "peak_memory_bytes",
    ):
        assert ours[key] == twin[key], key


def test_googlenet_follows_the_papers_table():
    report = convcost.analyze("GoogLeNet")
    assert (report.params, report.macs) == (6_998_552, 1_582_671_872)
    for name, (side, given, n1, r3, n3, r5, n5, pool) in INCEPTION_MODULES.items():
        layers = [layer for layer in report.layers if layer.name.startswith(f"inception_{name}.")]
        weights = given * (n1 + r3 + r5 + pool) + 9 * r3 * n3 + 25 * r5 * n5
        assert sum(layer.params for layer in layers) == weights + n1 + r3 + n3 + r5 + n5 + pool
        assert sum(layer.macs for layer in layers) == side * side * weights


@pytest.mark.parametrize(("width", "millions"), [(1, 569), (0.75, 325), (0.5, 149), (0.25, 41)])
def test_mobilenet_v1_follows_table_6_of_its_paper(width, millions):
    assert round(convcost.analyze("mobilenet_v1", variables={"width": width}).macs / 1e6) == millions


def test_compound_scaling_is_three_variables():
    report = convcost.analyze("efficientnet_b0@width=1.4,depth=1.8,size=380")
    assert (report.params, report.macs) == TORCHVISION["efficientnet_b4"]


def test_the_teaching_specs():
    assert [convcost.analyze(name).params for name in ("conv5x5", "two-3x3", "conv7x7", "Three_3x3")] == [
        taps * 64 * 64 for taps in (25, 18, 49, 27)
    ]
    assert convcost.analyze("naive-inception").macs == 28 * 28 * 192 * (64 + 9 * 128 + 25 * 32 + 32)
    unprojected = convcost.analyze("naive-inception@project=false")
    assert unprojected.macs == 28 * 28 * 192 * (64 + 9 * 128 + 25 * 32)
    assert unprojected.layers[-1].output_shape == (1, 64 + 128 + 32 + 192, 28, 28)


@pytest.mark.parametrize("name", builtin_names())
def test_each_cites_its_paper_and_fits_the_screen(name, cli):
    graph = convcost.analyze(name).graph
    assert graph.description and graph.source and graph.kind
    assert "size" in graph.variables or graph.inputs[0].tensor.shape[2:] != graph.inputs[0].tensor.shape[-1:] * 2
    result = cli("count", name)
    lines = result.stdout.splitlines()
    assert len(lines) < 75 and max(map(len, lines)) <= 80
    assert sum("stride" in line.split()[-1:] and "MACs" in line for line in lines) == 1  # one table, not two
    assert not result.stderr


@pytest.mark.parametrize(
    ("model", "params", "macs"),
    [
        ("vit_b_16", 86_567_656, 17_563_828_224),  # these three are torchvision's, as above
        ("swin_t", 28_288_354, 4_490_566_656),
        ("deeplabv3_resnet50", 39_638_869, 168_731_205_888),
        ("mobilevit_s", 5_578_632, 2_000_831_488),  # timm's
        ("yolov8n", 3_157_200 - 16, 4_371_456_000),  # Ultralytics', without the 16 fixed weights that decode boxes
        ("ds_cnn", 24_908 - 2 * 9 * 64, 2_656_768),  # MLPerf Tiny's, without the running statistics that Keras counts
        ("resnet8", 78_666 - 2 * (3 * 16 + 2 * 32 + 2 * 64), 12_501_632),
    ],
)
def test_networks_with_attention_backbones_and_several_results(model, params, macs):
    report = convcost.analyze(model)
    assert (report.params, report.macs) == (params, macs)


@pytest.mark.parametrize(
    ("ours", "theirs"),
    [
        ("vit_b_16@size=384", "torchvision:vit_b_16@image_size=384,input=1x3x384x384"),
        ("swin_t", "torchvision:swin_t"),
        ("swin_t@size=200", "torchvision:swin_t@input=1x3x200x200"),
        ("mobilevit_s", "timm:mobilevit_s"),
        ("mobilevit_s@size=224", "timm:mobilevit_s@input=1x3x224x224"),
    ],
)
def test_transformers_agree_with_their_twins_at_any_size(ours, theirs):
    ours, theirs = convcost.analyze(ours).totals(), convcost.analyze(theirs).totals()
    for key in ("params", "macs", "activations", "receptive_field", "receptive_field_global"):
        assert ours[key] == theirs[key], key


def test_the_papers_counts_of_unet3d_and_cbam():
    norms, up_biases = 2 * (32 + 4 * 64 + 4 * 128 + 4 * 256 + 512), 512 + 256 + 128  # which the paper leaves out
    assert convcost.analyze("unet3d").params == 19_069_955 + norms + up_biases
    gates = sum(n * (2 * c * c // 16 + 2 * 7 * 7) for n, c in ((3, 256), (4, 512), (6, 1024), (3, 2048)))
    assert convcost.analyze("resnet50_cbam").params == TORCHVISION["resnet50"][0] + gates


def test_wavenets_field_doubles_with_each_layer():
    assert convcost.analyze("wavenet").field.size == (2 + 3 * (2**10 - 1),)


@pytest.mark.parametrize("name", ["vit_b_16", "swin_t", "mobilevit_s", "deeplabv3_resnet50", "yolov8n", "resnet8"])
def test_a_formula_and_a_sweep_give_the_plain_count(name):
    import sympy

    size = sympy.Symbol("size")
    formula = sympy.sympify(convcost.analyze(name, symbolic="size").totals()["macs"], locals={"size": size})
    for design in convcost.sweep(name, {"size": "96:256:32"}).designs:
        plain = convcost.analyze(name, variables=design["vars"])
        assert design["totals"] == plain.totals() and formula.subs(size, design["vars"]["size"]) == plain.macs


def test_the_list_is_grouped_by_kind(cli):
    firsts = [line.split()[0] for line in cli("list").stdout.splitlines() if line.strip()]
    assert firsts.index("lessons") < firsts.index("two-3x3") < firsts.index("transformers") < firsts.index("vit_b_16")
    assert set(builtin_names()) <= set(firsts)


def test_the_index_is_what_counting_gives(monkeypatch):
    counted = convcost.list_builtins().counted_afresh()
    monkeypatch.setattr("convcost.commands.listing.Listing.counted_afresh", lambda self: "the index is out of date")
    assert convcost.list_builtins().records == counted, "run: python -m convcost.commands.listing"
