"""What the pages say of a training step."""

import shlex

from convcost.analysis.figures import Certainty
from convcost.commands.count import Report
from convcost.commands.training.remedies import Remedy
from convcost.commands.training.result import Training
from convcost.numbers import formatting
from convcost.numbers.exact import is_plain
from convcost.passes.recipe import OPTIMIZERS
from convcost.render.page import Cell, Column, Facts, Heading, Note, Page, Row, Table, View
from convcost.render.pages import notation

_MOMENTS = {"forward": "going forward through {}", "backward": "going backward through {}", "update": "in {}"}


def section(report: Report, training: Training, view: View) -> Page:
    parts: Page = [Heading("Training", conditions(report, training)), Facts(facts(report, training, view))]
    if report.remedies:
        columns = [Column("what would help", "left"), Column("memory"), Column("", "left", wraps=20)]
        parts.append(Table(columns, [_remedy_row(remedy, training) for remedy in report.remedies]))
    return parts


def conditions(report: Report, training: Training) -> str:
    return ", ".join([f"one step at {notation.batch(report.graph)}", *_settings(report, training)])


def _settings(report: Report, training: Training) -> list[str]:
    recipe = training.recipe
    words = [notation.dtype(report), OPTIMIZERS[recipe.optimizer].label]
    words += [f"freezing {' and '.join(recipe.freeze)}"] if recipe.freeze else []
    words += [f"checkpointing {' and '.join(recipe.checkpoint)}"] if recipe.checkpoint else []
    return words


def facts(report: Report, training: Training, view: View) -> list[tuple[str, str]]:
    def worded(key: str) -> str:
        return notation.worded(report, key)

    def work(key: str) -> str:
        return notation.worded(report, key, lambda macs: formatting.short(view.asked.in_unit(macs)))

    parts = [f"weights {formatting.byte_size(training.weight_bytes)}", f"gradients {worded('gradient_bytes')}"]
    parts += [f"optimizer {worded('optimizer_bytes')}", f"saved activations {worded('saved_bytes')}"]
    lines = [
        (view.asked.work, f"{work('forward_macs')} forward, {work('backward_macs')} backward"),
        ("Memory", ", ".join(parts)),
        ("Peak", _peak(report, training)),
    ]
    if training.has_budget:
        lines.append(("Fits", _verdict(report, training)))
    if training.profile:
        lines.append(("Time", _time(report, training)))
    if samples := training.recipe.samples:
        hours = f", and {worded('run_hours')}" if "run_hours" in report.figures and _has_time(report) else ""
        lines.append(("Whole run", f"{formatting.short(samples)} samples take {worded('run_flops')} FLOPs{hours}"))
    return lines


def _peak(report: Report, training: Training) -> str:
    peak = notation.formula_or_pointer(notation.worded(report, "train_memory_bytes"))
    if not (moment := training.peak_moment):
        return peak
    return f"{peak}, {_MOMENTS[moment[0]].format(moment[1])}"


def _verdict(report: Report, training: Training) -> str:
    places = []
    if training.profile and training.card_bytes and (training.fits or not training.fits_the_card):
        places.append(f"on {training.profile.name} ({formatting.byte_size(training.card_bytes)})")
    if training.recipe.memory_limit is not None and (
        training.fits or training.peak_bytes > training.recipe.memory_limit
    ):
        places.append(f"within {formatting.byte_size(training.recipe.memory_limit)}")
    answer = "no, not"
    if training.fits:
        answer = "perhaps," if training.is_a_bound else "yes,"
    largest = f"The largest batch is {notation.worded(report, 'max_batch', formatting.exact)}"
    if not training.max_batch:
        largest = "Not even a batch of 1 does"
    allowance = "allowing for workspace and the driver" if training.card_bytes else "counting tensors alone"
    return f"{answer} {' and '.join(places)}. {largest}, {allowance}."


def _has_time(report: Report) -> bool:
    return "step_ms" in report.figures and report.figures["step_ms"].certainty is not Certainty.UNKNOWN


def _time(report: Report, training: Training) -> str:
    assert training.profile is not None
    name, prices = training.profile.name, training.profile.training
    if prices is None:
        return f"unknown: {name} has no training prices"
    if not _has_time(report):
        return f"unknown on {name}: {' and '.join(report.figures['step_ms'].reasons)}"
    rate = training.samples_per_second or 0
    bound = "at most " if report.figures["step_ms"].certainty is Certainty.AT_LEAST else ""
    speed = f"{bound}{rate:,.{0 if rate >= 100 else 1}f} images a second"
    return f"{notation.worded(report, 'step_ms')} a step, {speed} ({prices.holds_for()})"


def _remedy_row(remedy: Remedy, training: Training) -> Row:
    verdict = "still does not fit"
    if remedy.fits:
        verdict = "may fit" if training.is_a_bound else "fits"
    if (extra := remedy.backward_macs - training.backward_macs) > 0:
        verdict += (
            f", with {formatting.share_in_words(extra, training.forward_macs + training.backward_macs)} more MACs"
        )
    size = ("≥" if training.is_a_bound else "") + formatting.byte_size(remedy.train_memory_bytes)
    return Row([shlex.join(remedy.options), size, Cell(verdict, "good" if remedy.fits else "dim")])


def footnote(report: Report, training: Training) -> Note:
    """For a page of several models or designs."""
    text = f"Training: {', '.join(_settings(report, training))}."
    if training.profile and not training.fits_the_card:
        subject = f"{report.model} at {notation.batch(report.graph)}"
        return Note(f"{text} With workspace and the driver, {subject} does not fit {training.profile.name}.", "warn")
    if training.profile and training.profile.training and _has_time(report):
        text += f" A step's time is predicted on {training.profile.name} ({training.profile.training.holds_for()})."
    return Note(text, "dim")


def table_of_models(names: list[str], reports: list[Report]) -> Table:
    titles = {"backward_macs": "backward MACs", "saved_bytes": "saved", "train_memory_bytes": "peak"}
    titles |= {"max_batch": "largest batch", "step_ms": "step", "run_flops": "run's FLOPs", "run_hours": "run"}
    keys = [key for key in titles if all(key in report.figures for report in reports)]
    if not all(is_plain(report.figures["train_memory_bytes"].value) for report in reports):
        keys.remove("train_memory_bytes")
    exactly = {"max_batch": formatting.exact}
    rows = [
        Row([name, *(notation.marked(report, key, exactly.get(key)) for key in keys)])
        for name, report in zip(names, reports)
    ]
    return Table([Column("training", "left", 20), *(Column(titles[key]) for key in keys)], rows)
