"""How a result is to be shown. None of it changes a figure."""

from collections.abc import Sequence
from typing import Any, NamedTuple, TypedDict

from convcost.analysis.metrics import BY_KEY, BY_LIMIT
from convcost.errors import ConvcostError, suggestion
from convcost.numbers.formatting import in_a_sentence

SHAPE_COLUMNS = ("op", "input", "output", "stride")
CHARTS = ("costs", "field", "memory", "roofline", "training", "arena", "diagram", "overview", "totals", "blocks")
# By the name that people type: the key of a metric, or one of the columns above.
_COLUMNS = {key: key for key in (*SHAPE_COLUMNS, *BY_KEY)} | {name: metric.key for name, metric in BY_LIMIT.items()}
_COLUMNS |= {"parameters": "params", "field": "receptive_field", "memory": "peak_memory_bytes"}
_USUAL_COLUMNS = "input, output, params, macs, flops, field, activations, weight_memory, peak_memory and latency"


class PresentationOptions(TypedDict, total=False):
    unit: str | None
    columns: str | Sequence[str] | None
    caption: str | None
    top: int | None
    chart: str | None


class Presentation(NamedTuple):
    unit: str = "macs"  # or flops: the key of the metric that work is shown in
    columns: tuple[str, ...] = ()
    caption: str = ""
    top: int | None = None
    chart: str | None = None

    @property
    def work(self) -> str:
        """MACs or FLOPs."""
        return BY_KEY[self.unit].label

    @property
    def columns_in_unit(self) -> list[str]:
        """`macs` stands for the work in `unit`, unless both were asked for."""
        return [self.unit if key == "macs" and "flops" not in self.columns else key for key in self.columns]

    def in_unit(self, macs: Any) -> Any:
        return 2 * macs if self.unit == "flops" else macs

    def changed(self, given: PresentationOptions) -> "Presentation":
        for name in given.keys() - set(self._fields):
            raise ConvcostError(f"There is no option '{name}'.{suggestion(name, self._fields)}")
        checked = {name: _CHECKS[name](value) for name, value in given.items() if value is not None}
        return self._replace(**checked)


def _choice(noun: str, choices: Sequence[str], given: Any, advice: str = "") -> str:
    name = str(given).strip().lower().replace("-", "_")
    if name not in choices:
        otherwise = f"Use {advice or in_a_sentence(choices, 'or')}."
        raise ConvcostError(f"Unknown {noun} '{given}'.{suggestion(name, choices, otherwise)}")
    return name


def _columns(given: str | Sequence[str]) -> tuple[str, ...]:
    names = [name for text in ([given] if isinstance(given, str) else given) for name in str(text).split(",")]
    wanted = [name for name in names if name.strip().lower() not in ("", "model", "name", "layer")]  # always first
    return tuple(dict.fromkeys(_COLUMNS[_choice("column", list(_COLUMNS), name, _USUAL_COLUMNS)] for name in wanted))


def _top(given: Any) -> int:
    if type(given) is not int or given < 1:
        raise ConvcostError(f"`top` is a whole number of at least 1, not {given!r}.")
    return given


_CHECKS: dict[str, Any] = {
    "unit": lambda given: _choice("unit", ("macs", "flops"), given),
    "columns": _columns,
    "caption": str,
    "top": _top,
    "chart": lambda given: _choice("chart", CHARTS, given),
}
