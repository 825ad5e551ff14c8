"""With fake clocks: nothing here depends on how fast the machine is."""

import json
from itertools import count

import pytest
import torch
from torch import nn

import convcost
from convcost.commands.calibrate import in_eager_mode as calibrate
from convcost.commands.count import Report
from convcost.commands.measure.in_eager_mode import measure_models
from convcost.commands.options import make_options, share_options
from convcost.runtimes.eager import machine
from convcost.runtimes.profiles import Profile
from convcost.runtimes.samples import sample_network

NOW = [0.0]
CALLS = []


class Slow(nn.Conv2d):
    def __init__(self, channels, milliseconds):
        super().__init__(3, channels, 1)
        self.milliseconds = milliseconds

    def forward(self, x):
        NOW[0] += self.milliseconds / 1000
        CALLS.append(self.milliseconds)
        return super().forward(x)


def test_measure_interleaves_and_sets_macs_beside_time():
    first, second = nn.Sequential(Slow(3, 30), Slow(37, 10)), nn.Sequential(Slow(4, 8))
    threads = torch.get_num_threads()
    models = share_options([first, second], make_options([(1, 3, 4, 4)]))
    result = measure_models(models, "cpu", threads + 1, 0.1, None, clock=lambda: NOW[0])

    slow, quick = result.to_dict()["models"]
    assert (slow["latency_ms"], quick["latency_ms"]) == pytest.approx((40, 8))
    assert [block["latency_ms"] for block in slow["blocks"]] == pytest.approx([30, 10])
    assert quick["macs_per_second"] == pytest.approx(16 * 3 * 4 / 0.008)
    assert "10.0x fewer MACs and runs 5.00x faster" in " ".join(str(result).split())
    assert CALLS[3 + 6 : 3 + 18] == [30, 10, 30, 10, 8, 8] * 2  # after the trace and the warm-ups
    assert (result.threads, torch.get_num_threads(), first.training) == (threads + 1, threads, True)


def test_measure_a_spec(cli, monkeypatch):
    ticks = count()
    monkeypatch.setattr("convcost.commands.measure.in_eager_mode.clock_for", lambda device: lambda: next(ticks) / 100)
    (model,) = json.loads(cli("measure", "lenet5", "--batch", "2", "--seconds", "0.2", "--format", "json").stdout)[
        "models"
    ]
    assert (model["batch"], model["latency_ms"]) == (2, pytest.approx(10))
    assert [block["name"] for block in model["blocks"]] == ["c1", "s2", "c3", "s4", "c5", "f6", "output"]


def test_a_gpu_clock_waits_for_the_gpu(monkeypatch):
    events = []
    monkeypatch.setattr(torch.cuda, "synchronize", lambda: events.append("wait"))
    monkeypatch.setattr(machine, "perf_counter", lambda: events.append("read"))
    machine.clock_for(torch.device("cuda"))()
    assert events == ["wait", "read"]


def test_ctrl_c_is_clean(cli, monkeypatch):
    def interrupt(*_):
        raise KeyboardInterrupt

    monkeypatch.setattr("convcost.commands.measure.in_eager_mode.take_turns", interrupt)
    assert cli("measure", "lenet5", code=130).stderr == "Interrupted.\n"


def total(sample):
    return sum(part.milliseconds for part in sample)


def made_up_sample(graph, clock=None):
    NOW[0] += 1
    return calibrate.sample_of(
        graph, [0.01 + layer.activations / 1e5 + layer.params / 1e6 for layer in Report(graph, make_options()).layers]
    )


def test_calibrate_keeps_to_its_time_and_writes_a_profile_that_predicts(monkeypatch):
    monkeypatch.setattr(calibrate, "time_layers", made_up_sample)
    start = NOW[0]
    result = calibrate.calibrate_cpu("mine", 1, 1, 40, None, clock=lambda: NOW[0])
    assert 38 < NOW[0] - start <= 40.001
    result.profile = result.profile._replace(peak=None)  # these times ignore MACs, so no rate is their limit
    result.save("mine.json")
    report = convcost.analyze("resnet18", device="mine.json")
    assert report.latency_ms == pytest.approx(total(made_up_sample(report.graph)), rel=0.05)
    assert "left out of the fit" in " ".join(str(result).split()) and result.profile.error.median < 0.05


def test_a_slow_spell_of_the_machine_does_not_move_the_prices():
    steady = [made_up_sample(sample_network(seed, 1)) for seed in range(50)]
    disturbed = steady[:18] + [
        [part._replace(milliseconds=1.5 * part.milliseconds) for part in each] for each in steady[18:]
    ]
    profile = calibrate.fit_profile(Profile("mine", "", "float32", batch=(1, 1, 1)), disturbed).profile
    report = Report(sample_network(0, 1), make_options()._replace(profile=profile))
    assert report.latency_ms == pytest.approx(total(steady[0]), rel=0.05)


def test_too_little_time_is_an_error(monkeypatch):
    monkeypatch.setattr(calibrate, "time_layers", made_up_sample)
    with pytest.raises(convcost.ConvcostError, match="a fit needs 10"):
        calibrate.calibrate_cpu("mine", 1, 1, 3, None, clock=lambda: NOW[0])


def test_layers_are_timed_in_place():
    graph, ticks = sample_network(0, 1), count()
    assert [part.milliseconds for part in calibrate.time_layers(graph, lambda: next(ticks))] == [1000] * len(
        graph.nodes
    )
