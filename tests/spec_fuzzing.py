"""Damaged specs. For a long run: python tests/spec_fuzzing.py 50000"""

import re
import sys
from contextlib import suppress

from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from convcost import ConvcostError
from convcost.commands.count import Report
from convcost.commands.options import make_options
from convcost.readers.request import Request
from convcost.readers.spec.catalog import find_builtin
from convcost.readers.spec.definition import load_spec
from convcost.readers.spec.expand import Expander
from convcost.readers.spec.library import LIBRARY
from convcost.readers.spec.source import Source

_TOKENS = r"\w+|->|\s+|."
_NAMES = "bottleneck lenet5 tcn unet shufflenet_v2_x1_0 vit_b_16 swin_t wavenet deeplabv3_resnet50 yolov8n mobilevit_s"
_SEEDS = [find_builtin(name).read_text() for name in _NAMES.split()]
_VALUES = ["0", "1", "2", "3", "-1", "0.5", "1e9", "2^62", "3x3", "1x2x3", "(1, 2)", "[1, 2]", "[]", "[input, input]"]
_VALUES += ["true", "same", "input", "index", "depthwise", "relu", "'x'", "input.size", "٣", "²", "bilinear"]
_VALUES += ["lenet5", "input.x", "self.w", "a.yaml"]
_PIECES = [
    *_VALUES,
    *LIBRARY,
    *"()[]{},:=-*/%^.#&!|>\"'\n\t\0é",
    " if ",
    " else ",
    " -> ",
    "repeat=",
    "share=",
    "*a",
    "&a ",
]
_KEYWORDS = ["", "", "", "repeat=", "share=", "stride=", "padding=", "size=", "groups=", "dilation=", "mode="]
_KEYWORDS += ["axis=", "window=", "shift=", "context=", "causal=", "relative=", "output_stride=", "until="]


@st.composite
def mutated_specs(draw):
    if draw(st.booleans()):  # well-formed calls with odd values
        argument = st.tuples(st.sampled_from(_KEYWORDS), st.sampled_from(_VALUES[:10] + _VALUES)).map("".join)
        call = st.tuples(st.sampled_from(sorted(LIBRARY)), st.lists(argument, max_size=3).map(", ".join))
        steps = "".join(
            f"  - {name}({arguments})\n" for name, arguments in draw(st.lists(call, min_size=1, max_size=2))
        )
        return f"input: {draw(st.sampled_from(['[4]', '[4, 8]', '[4, 8, 8]', '[8, 2, 1, 4]']))}\nlayers:\n{steps}"
    tokens = re.findall(_TOKENS, draw(st.sampled_from(_SEEDS)))
    for _ in range(draw(st.integers(1, 3))):
        at = draw(st.integers(0, len(tokens) - 1))
        tokens[at : at + draw(st.integers(0, 2))] = [draw(st.sampled_from(_PIECES) | st.text(max_size=3))]
    return "".join(tokens)


def read(text):
    """The report, rendered once, or None for our own error. Anything else is a bug."""
    with suppress(ConvcostError):
        report = Report(
            Expander(load_spec(Source("fuzz", text), None), Request((), None, {})).expand("fuzz"), make_options()
        )
        report.render(explain=len(report.layers) < 500)
        return report
    return None


if __name__ == "__main__":
    long_run = settings(
        max_examples=int(sys.argv[1]), deadline=None, database=None, suppress_health_check=list(HealthCheck)
    )
    long_run(given(mutated_specs())(lambda text: read(text) and None))()
