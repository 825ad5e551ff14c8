"""From a model and the caller's options to a report."""

from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any, NamedTuple

from convcost.errors import ConvcostError, suggestion
from convcost.graph import Graph
from convcost.readers import Model, find_model
from convcost.readers.request import Request, make_request
from convcost.report import DTYPES, Report

if TYPE_CHECKING:
    from convcost.latency.profile import Profile


class Options(NamedTuple):
    """What the commands' shared options ask for, checked once."""

    request: Request
    until: str | None = None
    dtype: str | None = None
    profile: "Profile | None" = None
    symbolic: tuple[str, ...] = ()

    def with_variables(self, variables: Mapping[str, Any]) -> "Options":
        return self._replace(request=self.request._replace(variables=variables))


def make_options(
    inputs: Any = None,
    batch: int | None = None,
    variables: Mapping[str, Any] | None = None,
    until: str | None = None,
    dtype: Any = None,
    device: Any = None,
    symbolic: str | Sequence[str] = (),
    **unknown: Any,
) -> Options:
    for name in unknown:
        raise ConvcostError(f"Unknown option '{name}'.{suggestion(name, make_options.__annotations__)}")
    if dtype is not None and (dtype := str(dtype).lower().removeprefix("torch.")) not in DTYPES:
        raise ConvcostError(f"Unknown dtype '{dtype}'.{suggestion(dtype, DTYPES, 'Use ' + ', '.join(DTYPES) + '.')}")
    symbols = (symbolic,) if isinstance(symbolic, str) else tuple(dict.fromkeys(symbolic))
    profile = None
    if device is not None:
        from convcost.latency.profile import load_profile

        if symbols:
            raise ConvcostError("Latency needs numbers: --device cannot be combined with --symbolic.")
        profile = load_profile(device)
    return Options(make_request(inputs, batch, variables), until, dtype, profile, symbols)


def read_graph(model: Model, options: Options) -> Graph:
    if options.symbolic:
        from convcost.lifted.symbols import read_with_symbols

        if model.kind != "spec":
            raise ConvcostError(f"--symbolic needs a spec with variables, but {model.name} is not a spec.")
        variables = model.settle(options.request).variables
        graph = read_with_symbols(
            lambda symbols: model._replace(variables={}).read(
                options.request._replace(variables={**variables, **symbols})
            ),
            options.symbolic,
        )
    else:
        graph = model.read(options.request)
    return graph if options.until is None else graph.until(options.until)


def count(model: Model, options: Options) -> Report:
    return report_on(read_graph(model, options), options)


def report_on(graph: Graph, options: Options) -> Report:
    forecast = None
    if options.profile:
        from convcost.latency.predict import Forecast

        forecast = Forecast(options.profile, graph, batch_was_given=options.request.batch is not None)
    return Report(graph, options.dtype, options.symbolic, forecast)


def share_options(models: Sequence[Any], options: Options) -> list[tuple[Model, Options]]:
    """Each model with the variables that it has. One that none of them has is left for the reader to refuse."""
    found = [find_model(model) for model in models]
    variables = options.request.variables
    unknown = {name for name in (*variables, *options.symbolic) if not any(m.has_variable(name) for m in found)}

    def own(model: Model) -> Options:
        kept = {name: value for name, value in variables.items() if name in unknown or model.has_variable(name)}
        # A value given with the model wins over a symbol that is meant for the others.
        symbols = [s for s in options.symbolic if s in unknown or (model.has_variable(s) and s not in model.variables)]
        return options.with_variables(kept)._replace(symbolic=tuple(symbols))

    return [(model, own(model)) for model in found]
