"""With any one byte changed, a model file is counted or refused, and never ends in a traceback."""

import random
from collections import Counter
from pathlib import Path

import pytest
from onnx_files import Mixed, Sequence, export
from tflite_files import CONVERTED

import convcost

pytestmark = pytest.mark.filterwarnings("ignore")


def outcomes_of_changing(original):
    generator, outcomes = random.Random(0), Counter()
    data, path = original.read_bytes(), Path(f"changed{original.suffix}")
    for _ in range(300):
        changed = bytearray(data)
        changed[generator.randrange(len(data))] = generator.choice((0, 1, 255, generator.randrange(256)))
        path.write_bytes(changed)
        try:
            report = convcost.analyze(path, device=generator.choice((None, "tflite-micro")))
            outcomes["counted"] += bool(str(report) and report.to_dict())
        except convcost.ConvcostError:
            outcomes["refused"] += 1
    return outcomes


@pytest.mark.parametrize("name", ["dilated_1d", "transposed", "conv_3d", "loop"])
def test_tflite(name):
    outcomes = outcomes_of_changing(CONVERTED / f"{name}.tflite")
    assert outcomes["counted"] and outcomes["refused"]


@pytest.mark.parametrize(("module", "shape"), [(Mixed, (1, 3, 16, 16)), (Sequence, (2, 5, 4))])
def test_onnx(module, shape):
    outcomes = outcomes_of_changing(Path(export(module(), shape)))
    assert outcomes["counted"] and outcomes["refused"]
