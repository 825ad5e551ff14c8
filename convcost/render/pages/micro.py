"""What the pages say of a microcontroller."""

from convcost.commands.count import Report
from convcost.numbers import formatting
from convcost.render.page import Facts, Heading, Note, Page
from convcost.render.pages import notation
from convcost.runtimes.tflite_micro import Deployment

_LEFT_OUT = "The runtime's own code is not in the flash figure, nor its stack in the RAM."


def section(report: Report, deployment: Deployment) -> Page:
    return [Heading("TFLite Micro", _conditions(deployment)), Facts(facts(report, deployment))]


def _conditions(deployment: Deployment) -> str:
    return "as the file is" if deployment.is_converted else "as TensorFlow would convert it"


def facts(report: Report, deployment: Deployment) -> list[tuple[str, str]]:
    def worded(key: str) -> str:
        return notation.worded(report, key, notation.memory)

    peak = f", with its peak at {deployment.plan.peak_layer}" if deployment.plan.peak_layer else ""
    lines = [
        ("Arena", f"{worded('arena_bytes')} of RAM"),
        ("Planned", f"{worded('planned_bytes')} of that{peak}"),
        ("Persistent", f"{formatting.byte_size(deployment.persistent_bytes)}, for the records of tensors and channels"),
        ("Flash", f"{worded('flash_bytes')}. The runtime's own code is not in this figure."),
    ]
    if reasons := report.figures["arena_bytes"].reasons:
        lines.append(("In doubt", " and ".join(reasons)))
    return lines


def footnote(deployment: Deployment) -> Note:
    """For a page of several models or designs."""
    return Note(f"RAM is TFLite Micro's arena, {_conditions(deployment)}. {_LEFT_OUT}", "dim")
